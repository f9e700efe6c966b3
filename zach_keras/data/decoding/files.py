"""Many image files to one store of equal-sized 8-bit images. Each file is decoded once."""

import collections
import dataclasses
import itertools
import math
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, NamedTuple

import numpy as np

from ...common import ceil_div, cpu_cores
from ...errors import InputError, arg, counted, listed
from ...files import PathLike
from ...progress import progress
from ..dataset import Split
from ..stores import DiskImages, Images
from . import formats, intensity
from .pixels import BadImage, Pixels
from .resize import to_bytes, with_channels
from .rule import REVISION, Area, Decoding, Shape, Size, flat_note, is_flat

KEPT_SIDE = 64
"""Images that all have one size keep it, if no side is longer than this."""

DEFAULT_SIDE = 56

NEARLY_SQUARE = 1.4
"""Images of a lower aspect become squares, which alone can be given quarter turns."""

_SAMPLED_HEADERS = 200
_CHUNK = 64
_MOST_THREADS = 4
_THREADED_PIXELS = 200**2
"""Smaller images gain nothing from threads: most of their time is spent in Python."""

_PIXELS_AT_ONCE = 36_000_000
_MASK_VALUES = 8


class FileFacts(NamedTuple):
    """What a file held before it was resized.

    Attributes:
        span: The range of its values, if it is deep: it has more than 8 bits and no window.
        few_values: Whether it has as few different values as a mask.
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


Small = tuple[np.ndarray, FileFacts]


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The images of `paths[kept]`, the rule that made them, and what to tell the user."""

    images: DiskImages
    kept: np.ndarray
    files: list[FileFacts]
    decoding: Decoding
    notes: list[str]


def _size(path: PathLike) -> tuple[int, int] | None:
    try:
        return formats.read_size(path)
    except BadImage:
        return None


def _shape(asked: int | Shape | Area | None, sizes: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """For a new model, given the sizes of some files. None is enlarged unless that is asked."""
    if isinstance(asked, int | Shape):
        return (asked, asked, 3) if isinstance(asked, int) else (*asked.shape[:2], 3)
    most = asked.side if asked else DEFAULT_SIDE
    if len(set(sizes)) == 1 and max(sizes[0]) <= max(KEPT_SIDE, most):
        return *sizes[0], 3
    side = min(most, round(float(np.median(np.sqrt(np.prod(sizes, axis=1))))))
    aspect = float(np.exp(np.median(np.log([width / height for height, width in sizes]))))
    if asked is None or 1 / NEARLY_SQUARE < aspect < NEARLY_SQUARE:
        return side, side, 3
    height, width = (max(4, 4 * round(side * aspect**power / 4)) for power in (-0.5, 0.5))
    return height, width, 3


def _few_values(pixels: Pixels) -> bool:
    if isinstance(pixels.values, np.ndarray):
        return len(np.unique(pixels.sample(ceil_div(max(pixels.size), 32)))) <= _MASK_VALUES
    return pixels.format != "JPEG" and pixels.values.getcolors(_MASK_VALUES) is not None


def _small(path: PathLike, rule: Decoding) -> Small | str:
    """The resized image, in float32 if it is deep, or why the file cannot be used."""

    def use(pixels: Pixels) -> Small:
        values, span = rule.shrink(pixels), None
        if values.dtype != np.uint8 and (corner := pixels.part(0, 1, 0, 1)).dtype != np.uint8:
            if not np.isfinite(values).all():
                raise BadImage("it holds NaN or infinite pixels")
            step = max(1, math.isqrt(math.prod(pixels.size) * corner.size // 2**18))
            span = intensity.value_range(pixels.sample(step))
        kind = *pixels.size, pixels.format, pixels.bits
        facts = FileFacts(path, *kind, span, _few_values(pixels), pixels.patient, pixels.remarks)
        return values if span else to_bytes(values), facts

    try:
        return formats.read_pixels(path, use, hide_padding=rule.revision > 1)
    except BadImage as error:
        return str(error)


def _chunks(paths: Sequence[PathLike], rule: Decoding, threads: int) -> Iterator[list[Small | str]]:
    """Results in order. Very large images are left to this thread, one at a time."""

    def unless_large(path: PathLike) -> Small | str | None:
        large = math.prod(_size(path) or ()) * threads > _PIXELS_AT_ONCE
        return None if large else _small(path, rule)

    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(paths), _CHUNK):
            chunk = paths[start : start + _CHUNK]
            done = list(pool.map(unless_large, chunk)) if threads > 1 else [None] * len(chunk)
            yield [item or _small(path, rule) for item, path in zip(done, chunk, strict=True)]


def _is_colour(values: np.ndarray) -> bool:
    return values.shape[-1] == 3 and bool((values[..., 1:] != values[..., :1]).any())


def decode_files(
    paths: Sequence[PathLike],
    size: Size = None,
    *,
    training: Sequence[bool] | None = None,
    intensity_rule: str = "auto",
    skip_bad: bool = False,
    verbose: bool = False,
) -> Decoded:
    """Decode files into a temporary store on disk.

    Args:
        paths: The files.
        size: A side, a `Shape`, an `Area`, a model's `Decoding`, or None to choose from the images.
        training: Which files may decide the size, the channels and the window. Default: all.
        intensity_rule: For deep images; one of `intensity.RULES`.
        skip_bad: Leave out files that cannot be used. Otherwise they are all listed in an error.
        verbose: Show progress.
    """
    if intensity_rule not in intensity.RULES:
        raise InputError(f"{arg('intensity')} must be one of {', '.join(intensity.RULES)}.")
    decides = list(training) if training and any(training) else [True] * len(paths)
    deciding = list(itertools.compress(paths, decides))
    sampled = np.random.RandomState(0).permutation(len(deciding))[:_SAMPLED_HEADERS]
    sizes = list(filter(None, (_size(deciding[row]) for row in sampled))) or [(1, 1)]
    rule = size if isinstance(size, Decoding) else Decoding(_shape(size, sizes), revision=REVISION)
    threaded = np.prod(sizes, axis=1).mean() >= _THREADED_PIXELS
    threads = min(cpu_cores(), _MOST_THREADS) if threaded else 1
    files: dict[int, FileFacts] = {}
    bad, colour, row = [], False, 0
    with tempfile.TemporaryFile() as scratch, progress("Reading images", verbose) as report:
        for chunk in _chunks(paths, rule, threads):
            waiting = []
            for item in chunk:
                if isinstance(item, str):
                    bad.append(f"{paths[row]}: {item}")
                else:
                    values, files[row] = item
                    colour = colour or (decides[row] and _is_colour(values))
                    waiting.append((values.tobytes(), files[row].span))
                row += 1
            pickle.dump(waiting, scratch)
            report(row, len(paths))
        if bad and not (skip_bad and files):
            fix = f" Repair them, or leave them out with {arg('skip_bad', True)}." if files else ""
            heading = f"{len(bad)} of {len(paths)} images cannot be used.{fix}"
            raise InputError(listed(heading, bad, None if files else 20))
        if not isinstance(size, Decoding):
            spans = [facts.span for row, facts in files.items() if decides[row]]
            colour = size.shape[2] == 3 if isinstance(size, Shape) and size.shape[2:] else colour
            rule = _settled(rule, colour, spans, intensity_rule)
        images, flat = _finished(scratch, ceil_div(len(paths), _CHUNK), rule)
    kept = list(files.values())
    skipped = f"Skipped {counted(len(bad), 'image')} that cannot be used."
    notes = [listed(skipped, bad)] if bad else []
    notes += flat_note([facts.path for facts in itertools.compress(kept, flat)])
    notes += _remarks(kept) + _depth_notes(kept, rule)
    return Decoded(images, np.array(list(files), "int64"), kept, rule, notes)


def _settled(
    rule: Decoding, colour: bool, spans: Sequence[intensity.Window | None], intensity_rule: str
) -> Decoding:
    """The rule, with the channels and the window that the deciding images call for."""
    deep = [span for span in spans if span]
    return dataclasses.replace(
        rule,
        shape=(*rule.shape[:2], 3 if colour else 1),
        window=intensity.shared_window(deep, len(deep) < len(spans), intensity_rule),
        deep=bool(deep) if len(deep) in (0, len(spans)) else None,
    )


def _finished(scratch: IO[bytes], chunks: int, rule: Decoding) -> tuple[DiskImages, list[bool]]:
    """Apply the window and the channels to what is waiting, and find the flat images."""

    def finish(data: bytes, span: intensity.Window | None) -> np.ndarray:
        values = np.frombuffer(data, "float32" if span else "uint8").reshape(*rule.shape[:2], -1)
        if span:
            values = intensity.apply_window(values, rule.window or intensity.own_window(*span))
        return with_channels(values, rule.shape[2])

    images, flat = DiskImages(rule.shape), []
    scratch.seek(0)
    for _ in range(chunks):
        if waiting := pickle.load(scratch):
            images.extend(batch := np.array(list(itertools.starmap(finish, waiting))))
            flat += is_flat(batch).tolist()
    return images, flat


def _remarks(files: Sequence[FileFacts]) -> list[str]:
    paths = collections.defaultdict(list)
    for facts in files:
        for remark in facts.remarks:
            paths[remark].append(facts.path)
    return [
        listed(f"{len(some)} of {len(files)} images {remark}.", some, 10)
        for remark, some in paths.items()
    ]


def _depth_notes(files: Sequence[FileFacts], rule: Decoding) -> list[str]:
    deep, notes = [facts for facts in files if facts.span], []
    start = f"{len(deep)} of {len(files)} images have more than 8 bits."
    if deep and rule.window is None:
        notes.append(f"{start} Each was scaled to 0-255 on its own.")
    elif deep and (window := rule.window):
        notes.append(f"{start} Values from {window[0]:g} to {window[1]:g} became 0-255.")
        if odd := [f.path for f in deep if f.span and intensity.fits_badly(f.span, window)]:
            heading = f"Nearly flat in that window, or mostly outside it: {len(odd)} of them."
            notes.append(listed(heading, odd, 10))
    if others := [f.path for f in files if rule.deep not in (None, bool(f.span))]:
        theirs, ours = ("8 bits", "more") if rule.deep else ("more than 8 bits", "8")
        heading = (
            f"{len(others)} of {len(files)} images have {theirs}, and the training images have "
            f"{ours}. Their range of brightness may mean something else, and the model's answers "
            "may be wrong. Use files of the training images' depth."
        )
        notes.append(listed(heading, others, 10))
    return notes


def original(facts: FileFacts, rule: Decoding, longest: int) -> np.ndarray | None:
    """A file for a person to look at: whole, at its own shape, and through the model's window."""
    share = min(1, longest / max(facts.height, facts.width))
    shape = max(1, round(facts.height * share)), max(1, round(facts.width * share)), 3
    try:
        return decode_files(
            [facts.path], dataclasses.replace(rule, shape=shape, square=False)
        ).images[0]
    except InputError:  # It has been moved since.
        return None


def read_again(split: Split, rule: Decoding) -> Images:
    """A split's images as another model takes them: from their files, if they have any."""
    if split.files is None:
        return rule.conform(split.images)
    return decode_files([facts.path for facts in split.files], rule).images
