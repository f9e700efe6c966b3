"""HEIC and HEIF photographs, as phones save them. They need the `heic` extra."""

from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from ..errors import require
from .pixels import SEVERAL_PICTURES, Pixels, check_size
from .plain import from_pillow
from .quirks import Quirks

SUFFIXES = (".heic", ".heif", ".hif")
BRANDS = {b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1"}


def _opened(file: IO[bytes]) -> Any:
    """Read the header. libheif joins the tiles and turns the picture upright by itself."""
    heif = require("pillow_heif", "heic").open_heif(file, hdr_to_16bit=False)
    check_size(*heif.size[::-1])
    return heif


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    width, height = _opened(file).size
    return 1, height, width


def read_frames(file: IO[bytes], quirks: Quirks) -> Iterator[Pixels]:
    heif = _opened(file)
    if ";" in heif.mode:  # Deep grey keeps its depth, and Pillow has no mode for it.
        pixels = Pixels(np.atleast_3d(heif)[..., :1], "HEIC", heif.info["bit_depth"])
    else:
        pixels = from_pillow(heif.to_pillow(), "HEIC")
    if len(heif) > 1:
        pixels.remarks += (SEVERAL_PICTURES,)
    yield pixels
