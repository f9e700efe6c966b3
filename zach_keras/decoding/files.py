"""One file as small frames, with the facts of what it held."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from ..common import ceil_div
from ..files import PathLike
from . import formats, intensity, volumes
from .pixels import BadImage, Pixels
from .regions import cropped_image, image_box
from .resize import to_bytes
from .rule import Decoding
from .source import Source

_MASK_VALUES = 8


class FileFacts(NamedTuple):
    """What a file held before it was resized.

    Attributes:
        span: The range of its values, if it has more than 8 bits and no window.
        few_values: Whether it has as few different values as a mask.
        frames: The number of its images or, once resampled, of its slices.
        others: The other files of its case.
        sampled: For a clip, the index of each frame that was read.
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
    sampled: tuple[int, ...] = ()

    def frame_names(self) -> list[str]:
        """Name each image of its case."""
        return [
            f"{file.path}, frame {frame + 1}" if file.frames > 1 else str(file.path)
            for file in (self, *self.others)
            for frame in file.sampled or range(file.frames)
        ]


Small = tuple[np.ndarray, FileFacts]


def header_size(path: PathLike) -> tuple[int, int] | None:
    """Return the height and the width of a file or of its region, or None if it is broken."""
    try:
        size = formats.read_size(path)[1:]
        if mask := Source(path).mask:
            down, across, _ = image_box(mask, size)
            return down.stop - down.start, across.stop - across.start
        return size
    except BadImage:
        return None


def _few_values(pixels: Pixels) -> bool:
    if isinstance(pixels.values, np.ndarray):
        return len(np.unique(pixels.sample(ceil_div(max(pixels.size), 32)))) <= _MASK_VALUES
    return pixels.format != "JPEG" and pixels.values.getcolors(_MASK_VALUES) is not None


def _in_stain_order(values: np.ndarray, stains: tuple[str, ...], decoding: Decoding) -> np.ndarray:
    """Put each named stain in the channel that it had in training."""
    if not stains or not decoding.stains:
        return values
    if sorted(stains) == sorted(decoding.stains):
        order = [stains.index(name) for name in decoding.stains]
        return values[..., order + list(range(len(order), values.shape[-1]))]
    moved = [
        n for n in stains if n in decoding.stains and stains.index(n) != decoding.stains.index(n)
    ]
    if moved or len(stains) != len(decoding.stains):
        raise BadImage(f"its stains are {', '.join(stains)}, not {', '.join(decoding.stains)}")
    return values


def small_frames(path: PathLike, decoding: Decoding, several: bool) -> Small:
    """Read a file's frames at the model's size, in float32 if they have a high bit depth."""
    mask, box_in = Source(path).mask, functools.cache(image_box)

    def use(pixels: Pixels) -> Small:
        pixels = (
            cropped_image(pixels, box_in(mask, pixels.size, decoding.quirks)) if mask else pixels
        )
        values, span = _in_stain_order(decoding.shrink(pixels), pixels.stains, decoding), None
        if values.dtype != np.uint8 and (corner := pixels.part(0, 1, 0, 1)).dtype != np.uint8:
            if not np.isfinite(values).all():
                raise BadImage("it holds NaN or infinite pixels")
            step = max(1, math.isqrt(math.prod(pixels.size) * corner.size // 2**18))
            span = intensity.value_range(pixels.sample(step))
        kind = *pixels.size, pixels.format, pixels.bits
        facts = FileFacts(path, *kind, span, _few_values(pixels), pixels.patient, pixels.remarks)
        sampled = () if pixels.frame is None else (pixels.frame,)
        return values if span else to_bytes(values), facts._replace(sampled=sampled)

    frames = formats.read_frames(path, use, decoding.quirks, several)
    values, facts = zip(*frames, strict=True)
    if len({(one.shape, one.dtype) for one in values}) > 1:
        raise BadImage("its pages differ in bit depth or in colour")
    spans = np.array([one.span for one in facts if one.span]).T.tolist()
    span = (min(spans[0]), max(spans[1])) if spans else None
    sampled = tuple(index for one in facts for index in one.sampled)
    return np.array(values), facts[0]._replace(span=span, frames=len(frames), sampled=sampled)


def small_volume(path: PathLike, decoding: Decoding) -> Small:
    """Read a scan on the model's grid.

    MRI sequences have no scale in common, so each is brought to 8 bits by its own range.
    """
    source = Source(path)
    paths = [Source(source.sequences[name], mask=source.mask) for name in decoding.sequences]
    with formats.faults():
        scans = [volumes.open_scan(one, decoding.quirks) for one in paths or [source]]
        if scans[1:] and not volumes.on_one_grid(scans):
            raise BadImage("its sequences are not on one grid; register them to one another")
        channels = [volumes.resampled(scan, decoding.shape[:3], decoding.spacing) for scan in scans]
    values, span, _, like_a_map = channels[0]
    if paths:
        windows = ((one.voxels, one.span and intensity.widened(*one.span)) for one in channels)
        scaled = [intensity.apply_window(v, window) if window else v for v, window in windows]
        values, span = np.concatenate(scaled, axis=-1), None
    remarks = tuple(dict.fromkeys(remark for one in channels for remark in one.remarks))
    _, height, width = volumes.own_grid(scans[0]).shape
    kind = height, width, scans[0].format, scans[0].bits
    return values, FileFacts(path, *kind, span, like_a_map, scans[0].patient, remarks, len(values))
