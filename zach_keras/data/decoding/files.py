"""Many image files to one store of equal-sized 8-bit images. Each file is decoded once."""

import dataclasses
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from ...errors import InputError
from ...progress import progress
from ..stores import DiskImages
from . import dicom, intensity
from . import plain as formats
from .plain import BadImage
from .resize import resize, to_bytes, with_channels

KEPT_SIDE = 64
"""Images that all have one size keep it, if no side is longer than this."""

DEFAULT_SIDE = 56

_THREADS = 4

T = TypeVar("T")


@dataclasses.dataclass(frozen=True)
class Decoding:
    """How files become a model's input. It is stored with the model.

    Attributes:
        shape: (height, width, channels).
        window: The values of deep images that become 0 and 255. None gives each its own.
    """

    shape: tuple[int, ...]
    window: intensity.Window | None = None

    def as_dict(self) -> dict[str, Any]:
        return {"shape": list(self.shape), "window": self.window and list(self.window)}


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The images of `paths[kept]`, the rule that made them, and what to tell the user."""

    images: DiskImages
    kept: np.ndarray
    decoding: Decoding
    notes: list[str]


def listed(heading: str, items: Sequence[Any], limit: int | None = None) -> str:
    """A heading, then one indented line an item. A shared report keeps the heading alone."""
    lines = [f"  {item}" for item in items[:limit]]
    more = [f"  and {len(items) - len(lines)} more"] if len(lines) < len(items) else []
    return "\n".join([heading, *lines, *more])


def _each(work: Callable[[Any, Path], T], paths: Sequence[Path]) -> Iterator[T | BadImage]:
    def guarded(path: Path) -> T | BadImage:
        try:
            with formats.reading(path):
                return work(dicom if dicom.is_dicom(path) else formats, path)
        except BadImage as error:
            return BadImage(str(error))  # Without its traceback, which holds the pixels.

    with ThreadPoolExecutor(_THREADS) as pool:
        for start in range(0, len(paths), 64):
            yield from pool.map(guarded, paths[start : start + 64])


def default_size(paths: Sequence[Path]) -> tuple[int, int]:
    found = _each(lambda reader, path: reader.read_size(path), paths)
    sizes = [size for size in found if not isinstance(size, BadImage)] or [(1, 1)]
    if len(set(sizes)) == 1 and max(sizes[0]) <= KEPT_SIDE:
        return sizes[0]
    side = min(DEFAULT_SIDE, round(float(np.median(np.sqrt(np.prod(sizes, axis=1))))))
    return side, side


def _small(reader: Any, path: Path, size: Sequence[int]) -> tuple[np.ndarray, Any, str]:
    """The resized image, its range if it is deep, and any remark."""
    pixels = reader.read_pixels(path)
    values, deep = pixels.values, pixels.values.dtype != np.uint8
    if deep and not np.isfinite(values).all():
        raise BadImage("it holds NaN or infinite pixels")
    own = intensity.value_range(values) if deep else None
    if values.shape[:2] != tuple(size):
        values = np.asarray(resize(values[None], size))[0]
    if (values == values[..., :1]).all():
        values = values[..., :1]
    return values if deep else to_bytes(values), own, pixels.remark


def decode_files(
    paths: Sequence[Path],
    size: int | Decoding | None = None,
    *,
    training: Sequence[bool] | None = None,
    intensity_rule: str = "auto",
    skip_bad: bool = False,
    verbose: bool = False,
) -> Decoded:
    """Decode files into a temporary store on disk.

    Args:
        paths: The files.
        size: A side, a model's `Decoding`, or None to choose from the images.
        training: Which files may decide the size, the channels and the window. Default: all.
        intensity_rule: For deep images; one of `intensity.RULES`.
        skip_bad: Leave out files that cannot be used. Otherwise they are all listed in an error.
        verbose: Show progress.
    """
    if intensity_rule not in intensity.RULES:
        raise InputError(f"The intensity rule must be one of {', '.join(intensity.RULES)}.")
    decides = np.array(training if training and any(training) else [True] * len(paths))
    if isinstance(size, Decoding):
        target = size.shape[:2]
    else:
        target = (
            (size, size)
            if size
            else default_size([paths[i] for i in np.flatnonzero(decides).tolist()])
        )
    ranges: dict[int, intensity.Window | None] = {}
    bad, remarks, colour = [], [], False
    with tempfile.TemporaryFile() as scratch, progress("Reading images", verbose) as report:
        for row, item in enumerate(_each(lambda reader, path: _small(reader, path, target), paths)):
            report(row + 1, len(paths))
            if isinstance(item, BadImage):
                bad.append(f"{paths[row]}: {item}")
                continue
            values, ranges[row], remark = item
            np.save(scratch, values)
            colour |= decides[row] and values.shape[-1] == 3
            remarks += [f"{paths[row]}: {remark}"] if remark else []
        if bad and not (skip_bad and ranges):
            fix = " Repair them, or leave them out with --skip-bad." if ranges else ""
            raise InputError(listed(f"{len(bad)} of {len(paths)} images cannot be used.{fix}", bad))
        if not isinstance(size, Decoding):
            deciding = [own for row, own in ranges.items() if decides[row]]
            deep = [own for own in deciding if own]
            window = intensity.shared_window(deep, len(deep) < len(deciding), intensity_rule)
            size = Decoding((*target, 3 if colour else 1), window)
        images = DiskImages(size.shape)
        scratch.seek(0)
        for own in ranges.values():
            values = np.load(scratch)
            if own:
                values = intensity.apply_window(values, size.window or intensity.own_window(*own))
            images.extend(to_bytes(with_channels(values, size.shape[2]))[None])
    notes = [listed(f"Skipped {len(bad)} images that cannot be used.", bad)] if bad else []
    notes += [listed(f"{len(remarks)} images were read in part.", remarks, 10)] if remarks else []
    notes += _window_notes({paths[row]: own for row, own in ranges.items() if own}, size.window)
    return Decoded(images, np.array(list(ranges), "int64"), size, notes)


def _window_notes(deep: dict[Path, intensity.Window], window: intensity.Window | None) -> list[str]:
    if not deep:
        return []
    if window is None:
        return [f"{len(deep)} images have more than 8 bits. Each was scaled to 0-255 on its own."]
    span = f"{window[0]:g} to {window[1]:g}"
    notes = [f"{len(deep)} images have more than 8 bits. Values from {span} became 0-255."]
    if odd := [path for path, own in deep.items() if intensity.fits_badly(own, window)]:
        heading = f"{len(odd)} images are nearly flat in that window, or lie mostly outside it."
        notes.append(listed(heading, odd, 10))
    return notes
