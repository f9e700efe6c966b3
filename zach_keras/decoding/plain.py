"""PNG, JPEG, BMP, WebP and AVIF, which Pillow reads."""

import functools
from collections.abc import Iterator
from typing import IO

import numpy as np
from imagecodecs import png_decode
from PIL import Image

from .pixels import (
    EMPTY_ALPHA,
    ORIENTATION,
    SEVERAL_PICTURES,
    TRANSPARENT,
    Pixels,
    check_size,
    over_black,
    upright,
)
from .quirks import Quirks

_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "AVIF")
AVIF_BRANDS = {b"avif", b"avis"}
_PNG_BIT_DEPTH = 24
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    image = Image.open(file, formats=_FORMATS)
    height, width = check_size(image.height, image.width)
    turned = "exif" in image.info and _orientation(image) in (5, 6, 7, 8)
    return (1, width, height) if turned else (1, height, width)


def _orientation(image: Image.Image) -> int:
    tagged = any("exif" in key or "xmp" in key for key in map(str, image.info))
    return image.getexif().get(ORIENTATION, 1) if tagged else 1


def read_frames(file: IO[bytes], quirks: Quirks) -> Iterator[Pixels]:
    yield read_pixels(file)


def read_pixels(file: IO[bytes]) -> Pixels:
    start = file.read(32)
    image: Image.Image = Image.open(file, formats=_FORMATS)
    # Cameras append previews to a JPEG, which Pillow then calls MPO.
    camera = image.format == "MPO"
    kind = "JPEG" if camera else str(image.format)
    check_size(image.height, image.width, 1 if camera else getattr(image, "n_frames", 1))
    image.load()
    orientation = _orientation(image)
    if kind == "PNG" and start[_PNG_BIT_DEPTH] == 16:  # Pillow would keep 8 bits of colour.
        del image
        return _deep_png(file, orientation)
    if orientation in _TURNS:
        image = image.transpose(_TURNS[orientation])
    pixels = from_pillow(image, kind)
    if camera:
        pixels.remarks += (SEVERAL_PICTURES,)
    return pixels


def from_pillow(image: Image.Image, kind: str) -> Pixels:
    mode = "L" if image.mode in ("1", "L", "LA") else "RGB"
    pixels = Pixels(image, kind, 1 if image.mode == "1" else 8)
    if image.mode != mode:
        pixels.tone = lambda part: part.convert(mode)
    if image.has_transparency_data:
        layered = image if image.mode.endswith("A") else image.convert("RGBA")
        least, most = layered.getchannel("A").getextrema()
        if most == 0:
            pixels.remarks = (EMPTY_ALPHA,)
        elif least != 255:
            pixels.tone, pixels.remarks = functools.partial(_on_black, mode=mode), (TRANSPARENT,)
    return pixels


def _on_black(part: Image.Image, mode: str) -> Image.Image:
    layered, black = part.convert("RGBA"), Image.new("RGB", part.size)
    black.paste(layered, mask=layered)
    return black.convert(mode)


def _deep_png(file: IO[bytes], orientation: int) -> Pixels:
    file.seek(0)
    values = upright(np.atleast_3d(png_decode(file.read())), orientation)
    if values.shape[-1] in (1, 3):
        return Pixels(values, "PNG", 16)
    if not values[..., -1].any():
        return Pixels(values[..., :-1], "PNG", 16, remarks=(EMPTY_ALPHA,))
    remarks = (TRANSPARENT,) if values[..., -1].min() < 65535 else ()
    return Pixels(values, "PNG", 16, functools.partial(over_black, opaque=65535), remarks)
