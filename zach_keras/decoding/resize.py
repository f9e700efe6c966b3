"""Stretching images to a model's size: bilinear, with anti-aliasing."""

import functools
from collections.abc import Sequence

import numpy as np
import scipy  # It loads a submodule on first use, and most files need none.
from PIL import Image

from .pixels import Pixels, as_pillow

LUMA = (0.299, 0.587, 0.114)

_BAND_PIXELS = 2**20


@functools.lru_cache(maxsize=64)
def _weights(source: int, target: int) -> "scipy.sparse.csr_array":
    """Build the matrix that resizes one axis.

    In float32 and in this order, results equal `tf.image.resize(antialias=True)` to the bit.
    """
    one = np.float32(1)
    step = one / (np.float32(target) / np.float32(source))
    centres = (np.arange(target, dtype="float32") + 0.5) * step
    distances = np.arange(source, dtype="float32") + 0.5 - centres[:, None]
    weights = np.maximum(0, 1 - np.abs(distances * (one / max(step, one))))
    return scipy.sparse.csr_array(weights * (one / weights.cumsum(axis=1)[:, -1:]))


def _along(values: np.ndarray, axis: int, target: int) -> np.ndarray:
    moved = np.moveaxis(values, axis, 0).astype("float32", order="C")
    flat = _weights(len(moved), target) @ moved.reshape(len(moved), -1)
    return np.moveaxis(flat.reshape(target, *moved.shape[1:]), 0, axis)


def resize(images: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """Stretch the axes before the channels, in float32: two for images, or three for volumes."""
    for axis, side in enumerate(size, -1 - len(size)):
        images = _along(images, axis, side)
    return images


def shrink(pixels: Pixels, size: Sequence[int], in_bytes: bool, square: bool) -> np.ndarray:
    """Resize one image. It is converted in bands, so that no second copy of it is made.

    Args:
        pixels: The image to resize.
        size: The new height and width.
        in_bytes: Leave 8-bit images to Pillow, which is faster and rounds after each axis.
        square: Keep only the central square.
    """
    (height, width), top, left = pixels.size, 0, 0
    if square:
        side = min(height, width)
        height, width, top, left = side, side, (height - side) // 2, (width - side) // 2
    elif in_bytes and pixels.tone is None and isinstance(pixels.values, Image.Image):
        return _in_pillow(pixels.values, size)
    bottom, right = top + height, left + width
    if in_bytes and pixels.part(0, 1, 0, 1).dtype == np.uint8:
        step = max(1, _BAND_PIXELS // width)
        rows = (
            pixels.part(y, min(y + step, bottom), left, right) for y in range(top, bottom, step)
        )
        narrow = [_in_pillow(as_pillow(band), (len(band), size[1])) for band in rows]
        return _in_pillow(as_pillow(np.concatenate(narrow)), size)
    if pixels.release:  # A mapped file is read in its own order.
        step, weights = max(1, _BAND_PIXELS // width), _weights(height, size[0]).tocsc()
        bands = (
            (y, _along(pixels.part(top + y, min(top + y + step, bottom), left, right), 1, size[1]))
            for y in range(0, height, step)
        )
        total = sum(weights[:, y : y + step] @ band.reshape(len(band), -1) for y, band in bands)
        return np.reshape(total, (*size, -1))
    step = max(1, _BAND_PIXELS // height)
    columns = (pixels.part(top, bottom, x, min(x + step, right)) for x in range(left, right, step))
    return _along(np.hstack([_along(band, 0, size[0]) for band in columns]), 1, size[1])


def _in_pillow(image: Image.Image, size: Sequence[int]) -> np.ndarray:
    small = image.resize((size[1], size[0]), Image.Resampling.BILINEAR)
    return np.frombuffer(small.tobytes(), "uint8").reshape(size[0], size[1], -1)


def to_bytes(values: np.ndarray) -> np.ndarray:
    return values if values.dtype == np.uint8 else np.rint(np.clip(values, 0, 255)).astype("uint8")


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    """Convert uint8 images between grey and RGB, if they lack this number of channels."""
    if images.shape[-1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=-1)
    return to_bytes(images @ np.array(LUMA, "float32")[:, None])
