"""One file as small frames, with the facts of what it held."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..common import ceil_div
from ..files import PathLike
from . import formats, intensity, scans, volumes
from .pixels import BadImage, Pixels
from .resize import to_bytes
from .rule import Decoding

_MASK_VALUES = 8


class FileFacts(NamedTuple):
    """What a file held before it was resized.

    Attributes:
        span: The range of its values, if it is deep: it has more than 8 bits and no window.
        few_values: Whether it has as few different values as a mask.
        frames: The number of its images or, once resampled, of its slices.
        others: The other files of its case.
    """

    path: PathLike
    height: int
    width: int
    format: str
    bits: int
    span: intensity.Window | None
    few_values: bool
    patient: str
    remarks: tuple[str, ...]
    frames: int = 1
    others: tuple[Any, ...] = ()

    def frame_names(self) -> list[str]:
        """Of each image of its case."""
        return [
            f"{file.path}, frame {frame}" if file.frames > 1 else str(file.path)
            for file in (self, *self.others)
            for frame in range(1, file.frames + 1)
        ]


Small = tuple[np.ndarray, FileFacts]


def header_size(path: PathLike) -> tuple[int, int] | None:
    try:
        return formats.read_size(path)[1:]
    except BadImage:
        return None


def _few_values(pixels: Pixels) -> bool:
    if isinstance(pixels.values, np.ndarray):
        return len(np.unique(pixels.sample(ceil_div(max(pixels.size), 32)))) <= _MASK_VALUES
    return pixels.format != "JPEG" and pixels.values.getcolors(_MASK_VALUES) is not None


def small_frames(path: PathLike, decoding: Decoding, several: bool) -> Small:
    """The resized frames, in float32 if they have a high bit depth."""

    def use(pixels: Pixels) -> Small:
        values, span = decoding.shrink(pixels), None
        if values.dtype != np.uint8 and (corner := pixels.part(0, 1, 0, 1)).dtype != np.uint8:
            if not np.isfinite(values).all():
                raise BadImage("it holds NaN or infinite pixels")
            step = max(1, math.isqrt(math.prod(pixels.size) * corner.size // 2**18))
            span = intensity.value_range(pixels.sample(step))
        kind = *pixels.size, pixels.format, pixels.bits
        facts = FileFacts(path, *kind, span, _few_values(pixels), pixels.patient, pixels.remarks)
        return values if span else to_bytes(values), facts

    frames = formats.read_frames(path, use, decoding.revision > 1, several)
    values, facts = zip(*frames, strict=True)
    if len({(one.shape, one.dtype) for one in values}) > 1:
        raise BadImage("its pages differ in bit depth or in colour")
    spans = np.array([one.span for one in facts if one.span]).T.tolist()
    span = (min(spans[0]), max(spans[1])) if spans else None
    return np.array(values), facts[0]._replace(span=span, frames=len(frames))


def small_volume(path: PathLike, decoding: Decoding) -> Small:
    with formats.faults():
        scan = scans.open_scan(path)
        values, span, remarks, like_a_map = volumes.resampled(
            scan, decoding.shape[:3], decoding.spacing
        )
    _, height, width = volumes.own_grid(scan).shape
    kind = height, width, scan.format, scan.bits
    return values, FileFacts(path, *kind, span, like_a_map, scan.patient, remarks, len(values))
