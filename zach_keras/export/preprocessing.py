"""A model's `Decoding` as TensorFlow operations, so that what is served is what was tested."""

from ..common import Tensor, tf
from ..decoding.intensity import FULL_SCALES, PERCENTILES
from ..decoding.pixels import ORIENTATION, PIXEL_LIMIT
from ..decoding.resize import LUMA
from ..decoding.rule import Decoding

_PNG_BIT_DEPTH = 24
_TIFF_HEADERS = (b"II*\0", b"MM\0*")


def _weights(source: Tensor, target: int) -> Tensor:
    """Make the matrix (target, source) of bilinear stretching with anti-aliasing."""
    length = tf.cast(source, "float32")
    centres = (tf.range(target, dtype="float32") + 0.5) * (length / target)
    distances = tf.cast(tf.range(source), "float32") + 0.5 - centres[:, None]
    weights = tf.maximum(0.0, 1 - tf.abs(distances) / tf.maximum(length / target, 1.0))
    return weights / tf.reduce_sum(weights, axis=1, keepdims=True)


def _stretched(image: Tensor, decoding: Decoding, high_bit_depth: bool) -> Tensor:
    """Stretch an image of any size by matrix products alone, which every export format has."""
    (height, width), channels = decoding.shape[:2], image.shape[-1]
    rows, columns = tf.shape(image)[0], tf.shape(image)[1]
    if decoding.square:
        side = tf.minimum(rows, columns)
        image = tf.slice(image, [(rows - side) // 2, (columns - side) // 2, 0], [side, side, -1])
        rows = columns = side
    across = tf.reshape(tf.transpose(image, (1, 0, 2)), (columns, -1))
    narrow = tf.matmul(_weights(columns, width), across)
    if not decoding.quirks.shrinks_in_floats and not high_bit_depth:
        narrow = tf.floor(narrow + 0.5)
    down = tf.reshape(
        tf.transpose(tf.reshape(narrow, (width, rows, channels)), (1, 0, 2)), (rows, -1)
    )
    return tf.reshape(tf.matmul(_weights(rows, height), down), (height, width, channels))


def _own_window(image: Tensor) -> tuple[Tensor, Tensor]:
    """Compute `intensity.own_window` of the image's `intensity.value_range` in a graph."""
    is_grey = tf.reduce_max(tf.abs(image - image[..., :1])) <= 0
    image = tf.gather(image, tf.range(tf.where(is_grey, 1, image.shape[-1])), axis=2)
    step = tf.maximum(1, tf.cast(tf.sqrt(tf.cast(tf.size(image) // 2**18, "float32")), "int32"))
    for axis in (0, 1):
        image = tf.gather(image, tf.range(0, tf.shape(image)[axis], step), axis=axis)
    values = tf.reshape(image, (-1,))
    place = tf.cast(tf.size(values) - 1, "float32") * (PERCENTILES[0] / 100)
    count = tf.minimum(tf.cast(place, "int32") + 2, tf.size(values))

    def from_top(values: Tensor) -> Tensor:
        top = tf.math.top_k(values, count).values
        outer, inner = tf.gather(top, tf.cast(place, "int32")), tf.gather(top, count - 1)
        return outer + (inner - outer) * (place - tf.floor(place))

    low, high = -from_top(-values), from_top(values)
    low, high = (
        tf.where(high > low, low, tf.reduce_min(values)),
        tf.where(high > low, high, tf.reduce_max(values)),
    )
    scales = tf.constant(FULL_SCALES, "float32")
    full = tf.reduce_min(tf.where(high <= scales, scales, scales[-1]))
    fills = (high <= full) & (low >= 0) & ((high - low >= full / 2) | (high <= low))
    return tf.where(fills, 0.0, low), tf.where(fills, full, tf.where(high > low, high, low + 1))


def to_input(image: Tensor, decoding: Decoding, high_bit_depth: bool) -> Tensor:
    """Turn one upright float32 image (height, width, 1 or 3) into the model's input."""
    small = _stretched(image, decoding, high_bit_depth)
    if high_bit_depth:
        low, high = decoding.window or _own_window(image)
        small = (small - low) * (255 / (high - low))
    small = tf.floor(tf.clip_by_value(small, 0.0, 255.0) + 0.5)
    if small.shape[-1] > decoding.shape[2]:
        small = tf.floor(tf.reduce_sum(small * LUMA, axis=-1, keepdims=True) + 0.5)
    return tf.concat([small] * (decoding.shape[2] // small.shape[-1]), axis=-1)


def _after(data: Tensor, *patterns: bytes) -> Tensor:
    """Find the place just after the first match of any pattern, or 0."""
    ends = []
    for pattern in patterns:
        starts = tf.where(data[: -len(pattern)] == pattern[0])
        candidates = tf.gather(data, starts + tf.range(len(pattern), dtype="int64"))
        ends.append(starts[tf.reduce_all(candidates == list(pattern), axis=1)][:, 0] + len(pattern))
    every = tf.cast(tf.concat(ends, axis=0), "int32")
    return tf.where(tf.size(every) > 0, tf.reduce_min(every), 0)


def _at(data: Tensor, places: Tensor) -> Tensor:
    return tf.cast(tf.gather(data, tf.clip_by_value(places, 0, tf.size(data) - 1)), "int32")


def _orientation(data: Tensor) -> Tensor:
    """Read the orientation from EXIF's first directory, or else from XMP, as Pillow does."""
    marks = [mark + header for mark in (b"Exif\0\0", b"eXIf") for header in _TIFF_HEADERS]
    end = _after(data, *marks)
    start, big_endian = end - 4, _at(data, end - 1) > 0

    def short(place: Tensor) -> Tensor:
        first, second = _at(data, place), _at(data, place + 1)
        return tf.where(big_endian, 256 * first + second, first + 256 * second)

    directory = start + short(tf.where(big_endian, start + 6, start + 4))
    entries = directory + 2 + 12 * tf.range(tf.where(end > 0, short(directory), 0))
    values = short(entries[short(entries) == ORIENTATION] + 8)
    xmp = _after(data, b'tiff:Orientation="', b"tiff:Orientation>")
    return tf.concat([values, [tf.where(xmp > 0, _at(data, xmp) - ord("0"), 1)]], axis=0)[0]


def _upright(image: Tensor, orientation: Tensor) -> Tensor:
    def among(*values: int) -> Tensor:
        return tf.reduce_any(orientation == values)

    turned = tf.cond(among(5, 6, 7, 8), lambda: tf.transpose(image, (1, 0, 2)), lambda: image)
    mirrored = tf.cond(among(2, 3, 6, 7), lambda: turned[:, ::-1], lambda: turned)
    return tf.cond(among(3, 4, 7, 8), lambda: mirrored[::-1], lambda: mirrored)


def decode(content: Tensor, decoding: Decoding) -> Tensor:
    """Decode a PNG or JPEG file as `predict` does. Any other is an InvalidArgument error."""
    data = tf.io.decode_raw(content, "uint8")
    is_jpeg, bits = tf.io.is_jpeg(content), _at(data, _PNG_BIT_DEPTH)
    is_png = tf.strings.substr(content, 0, 4) == b"\x89PNG"

    def refuse(condition: Tensor, message: str) -> Tensor:
        return tf.debugging.Assert(~condition, [message])

    def finish(image: Tensor, high_bit_depth: bool) -> Tensor:
        upright = tf.ensure_shape(_upright(image, _orientation(data)), (None, None, 3))
        return to_input(upright, decoding, high_bit_depth)

    def png(high_bit_depth: bool) -> Tensor:
        rgba = tf.cast(
            tf.io.decode_png(content, 4, "uint16" if high_bit_depth else "uint8"), "float32"
        )
        # Below 8 bits, TensorFlow makes up an alpha channel that is nearly clear.
        real = ((bits >= 8) | (_after(data, b"tRNS") > 0)) & (tf.reduce_max(rgba[..., 3]) > 0)
        shown = rgba[..., :3] * tf.where(
            real, rgba[..., 3:] / (65535 if high_bit_depth else 255), 1.0
        )
        return finish(shown if high_bit_depth else tf.round(shown), high_bit_depth)

    def jpeg() -> Tensor:
        image = tf.io.decode_jpeg(content, channels=3, dct_method="INTEGER_ACCURATE")
        return finish(tf.cast(image, "float32"), high_bit_depth=False)

    def png_size() -> Tensor:
        digits = tf.cast(tf.reshape(_at(data, tf.range(16, 24)), (2, 4)), "int64")
        return tf.reduce_sum(digits * [2**24, 2**16, 2**8, 1], axis=1)

    with tf.control_dependencies([refuse(~is_jpeg & ~is_png, "Send a PNG or JPEG file.")]):
        size = tf.cond(is_jpeg, lambda: tf.io.extract_jpeg_shape(content, "int64")[:2], png_size)
    checks = [
        refuse(tf.reduce_prod(size) > PIXEL_LIMIT, f"The image is above {PIXEL_LIMIT:,} pixels."),
        refuse(is_png & (_after(data, b"\0\0\0\x08acTL") > 0), "Send one frame, not an animation."),
        refuse(
            is_png & (_after(data, b"Raw profile type exif") > 0),
            "This PNG keeps EXIF as text. Turn it upright, and save it without.",
        ),
    ]
    with tf.control_dependencies(checks):
        image = tf.cond(
            is_jpeg, jpeg, lambda: tf.cond(bits == 16, lambda: png(True), lambda: png(False))
        )
    return tf.ensure_shape(image, decoding.shape)
