"""Many files to one store of equal-sized 8-bit images. Each file is decoded once."""

import collections
import contextlib
import dataclasses
import itertools
import math
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any, NamedTuple

import numpy as np

from ...common import ceil_div, cpu_cores
from ...errors import WARNING, InputError, arg, counted, listed
from ...files import PathLike
from ...progress import progress
from ..dataset import Split
from ..kinds import CASE, IMAGE, VOLUME, InputKind, parts_of
from ..stores import DiskImages, Images, Stacks
from . import formats, intensity, scans, volumes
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


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The images of `paths[kept]`, the rule that made them, and what to tell the user."""

    images: DiskImages | Stacks
    kept: np.ndarray
    files: list[FileFacts]
    decoding: Decoding
    notes: list[str]


def _size(path: PathLike) -> tuple[int, int] | None:
    try:
        return formats.read_size(path)[1:]
    except BadImage:
        return None


def _shape(asked: int | Shape | Area | None, sizes: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """For a new model, given the sizes of some files. None is enlarged unless that is asked."""
    if isinstance(asked, int | Shape):
        return (asked, asked, 3) if isinstance(asked, int) else (*asked.sides, 3)
    most = asked.side if asked else DEFAULT_SIDE
    if len(set(sizes)) == 1 and max(sizes[0]) <= max(KEPT_SIDE, most):
        return *sizes[0], 3
    side = min(most, round(float(np.median(np.sqrt(np.prod(sizes, axis=1))))))
    aspect = float(np.exp(np.median(np.log([width / height for height, width in sizes]))))
    if asked is None or 1 / NEARLY_SQUARE < aspect < NEARLY_SQUARE:
        return side, side, 3
    height, width = (max(4, 4 * round(side * aspect**power / 4)) for power in (-0.5, 0.5))
    return height, width, 3


def _volume_rule(asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
    grids = []
    for path in paths:
        with contextlib.suppress(BadImage), formats.faults():
            grids.append(volumes.own_grid(scans.open_scan(path)))
    if isinstance(asked, Shape) and len(asked.shape) < 4:
        raise InputError(f"For volumes, {arg('image_size')} is N or DEPTHxHEIGHTxWIDTH.")
    sides = asked.shape[:3] if isinstance(asked, Shape) else asked
    grids = grids or [volumes.Grid((1, 1, 1), (1, 1, 1))]
    grid = volumes.shared_grid(grids, None if isinstance(sides, Area) else sides)
    return Decoding((*grid.shape, 1), revision=REVISION, spacing=grid.spacing)


def _few_values(pixels: Pixels) -> bool:
    if isinstance(pixels.values, np.ndarray):
        return len(np.unique(pixels.sample(ceil_div(max(pixels.size), 32)))) <= _MASK_VALUES
    return pixels.format != "JPEG" and pixels.values.getcolors(_MASK_VALUES) is not None


def _small(path: PathLike, rule: Decoding) -> Small | str:
    """The resized frames, in float32 if they are deep, or why the file cannot be used."""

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
        if rule.kind is VOLUME:
            return _small_volume(path, rule)
        frames = formats.read_frames(path, use, rule.revision > 1, several=rule.kind is CASE)
    except BadImage as error:
        return str(error)
    values, facts = zip(*frames, strict=True)
    if len({(one.shape, one.dtype) for one in values}) > 1:
        return "its pages differ in bit depth or in colour"
    spans = np.array([one.span for one in facts if one.span]).T.tolist()
    span = (min(spans[0]), max(spans[1])) if spans else None
    return np.array(values), facts[0]._replace(span=span, frames=len(frames))


def _small_volume(path: PathLike, rule: Decoding) -> Small:
    with formats.faults():
        scan = scans.open_scan(path)
        values, span, remarks, like_a_map = volumes.resampled(scan, rule.shape[:3], rule.spacing)
    _, height, width = volumes.own_grid(scan).shape
    kind = height, width, scan.format, scan.bits
    return values, FileFacts(path, *kind, span, like_a_map, scan.patient, remarks, len(values))


def _chunks(paths: Sequence[PathLike], rule: Decoding, threads: int) -> Iterator[list[Small | str]]:
    """Results in order. Very large images are left to this thread, one at a time."""

    def unless_large(path: PathLike) -> Small | str | None:
        large = math.prod(_size(path) or ()) * threads > _PIXELS_AT_ONCE
        return None if large else _small(path, rule)

    size = _CHUNK if rule.kind is IMAGE else threads
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(paths), size):
            chunk = paths[start : start + size]
            done = list(pool.map(unless_large, chunk)) if threads > 1 else [None] * len(chunk)
            yield [item or _small(path, rule) for item, path in zip(done, chunk, strict=True)]


def _is_colour(values: np.ndarray) -> bool:
    return values.shape[-1] == 3 and bool((values[..., 1:] != values[..., :1]).any())


def decode_files(
    paths: Sequence[PathLike],
    size: Size = None,
    *,
    kind: InputKind = IMAGE,
    training: Sequence[bool] | None = None,
    intensity_rule: str = "auto",
    skip_bad: bool = False,
    verbose: bool = False,
) -> Decoded:
    """Decode files into a temporary store on disk.

    Args:
        paths: The files.
        size: A side, a `Shape`, an `Area`, a model's `Decoding`, or None to choose from the images.
        kind: What each path is, unless `size` is a `Decoding`. A case is a file's frames.
        training: Which files may decide the size, the channels and the window. Default: all.
        intensity_rule: For deep images; one of `intensity.RULES`.
        skip_bad: Leave out files that cannot be used. Otherwise they are all listed in an error.
        verbose: Show progress.
    """
    if intensity_rule not in intensity.RULES:
        raise InputError(f"{arg('intensity')} must be one of {', '.join(intensity.RULES)}.")
    decides = list(training) if training and any(training) else [True] * len(paths)
    deciding = list(itertools.compress(paths, decides))
    sample = [deciding[row] for row in np.random.RandomState(0).permutation(len(deciding))]
    sizes = list(filter(None, map(_size, sample[:_SAMPLED_HEADERS]))) or [(1, 1)]
    if isinstance(size, Decoding):
        rule = size
    elif kind is VOLUME:
        rule = _volume_rule(size, sample[:_SAMPLED_HEADERS])
    else:
        length: tuple = (None,) if kind is CASE else ()
        rule = Decoding((*length, *_shape(size, sizes)), revision=REVISION)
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
                    waiting.append((values.tobytes(), len(values), files[row].span))
                row += 1
            pickle.dump(waiting, scratch)
            report(row, len(paths))
        if bad and not (skip_bad and files):
            fix = f" Repair them, or leave them out with {arg('skip_bad', True)}." if files else ""
            heading = f"{len(bad)} of {len(paths)} images cannot be used.{fix}"
            raise InputError(listed(heading, bad, None if files else 20))
        if not isinstance(size, Decoding):
            spans = [facts.span for row, facts in files.items() if decides[row]]
            colour = size.shape[-1] == 3 if isinstance(size, Shape) and size.shape[2:] else colour
            rule = _settled(rule, colour, spans, intensity_rule)
        frames, flat = _finished(scratch, rule)
    kept = list(files.values())
    lengths, ragged = [facts.frames for facts in kept], rule.kind is CASE
    images = frames if rule.kind is IMAGE else Stacks.of_lengths(frames, lengths, ragged)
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
        shape=(*rule.shape[:-1], 3 if colour else 1),
        window=intensity.shared_window(deep, len(deep) < len(spans), intensity_rule),
        deep=bool(deep) if len(deep) in (0, len(spans)) else None,
    )


def _finished(scratch: IO[bytes], rule: Decoding) -> tuple[DiskImages, list[bool]]:
    """Apply the window and the channels to what is waiting, and find the flat files."""

    def finish(data: bytes, frames: int, span: intensity.Window | None) -> np.ndarray:
        values = np.frombuffer(data, "float32" if span else "uint8")
        values = values.reshape(frames, *rule.sides, -1)
        if span:
            values = intensity.apply_window(values, rule.window or intensity.own_window(*span))
        return with_channels(values, rule.shape[-1])

    images, flat, end = DiskImages(rule.shape[-3:]), [], scratch.tell()
    scratch.seek(0)
    while scratch.tell() < end:
        if files := list(itertools.starmap(finish, pickle.load(scratch))):
            images.extend(batch := np.concatenate(files))
            starts = np.cumsum([0, *map(len, files[:-1])])
            flat += np.logical_and.reduceat(is_flat(batch), starts).tolist()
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
            heading = (
                f"{WARNING}{len(odd)} of {len(files)} images are nearly flat in the window for "
                "more than 8 bits, or mostly outside it."
            )
            notes.append(listed(heading, odd, 10))
    if others := [f.path for f in files if rule.deep not in (None, bool(f.span))]:
        theirs, ours = ("8 bits", "more") if rule.deep else ("more than 8 bits", "8")
        heading = (
            f"{WARNING}{len(others)} of {len(files)} images have {theirs}, and the training images "
            f"have {ours}. Their range of brightness may mean something else, and the model's "
            "answers may be wrong. Use files of the training images' depth."
        )
        notes.append(listed(heading, others, 10))
    return notes


def original(facts: FileFacts, rule: Decoding, longest: int) -> np.ndarray | None:
    """A file for a person to look at: whole, at its own shape, and through the model's window."""
    if rule.kind is not IMAGE:
        return None
    share = min(1, longest / max(facts.height, facts.width))
    shape = max(1, round(facts.height * share)), max(1, round(facts.width * share)), 3
    try:
        return decode_files(
            [facts.path], dataclasses.replace(rule, shape=shape, square=False)
        ).images[0]
    except InputError:  # It has been moved since.
        return None


def decoded_again(split: Split, rule: Decoding) -> tuple[Images, list[str]]:
    """A split's images as a model takes them, and notes. Under another rule, files are reread."""
    own = Decoding.from_dict(split.details.get("decoding"), split.images.shape[1:])
    if own.same_pixels(rule) or split.files is None or split.kind is not rule.kind:
        return rule.conform(split.images), []
    rows = [[first, *first.others] for first in split.files]
    decoded = decode_files([facts.path for row in rows for facts in row], rule)
    if rule.kind is CASE:
        return CASE.rebuilt(split.images, parts_of(decoded.images).images), decoded.notes
    return decoded.images, decoded.notes


def read_again(split: Split, rule: Decoding) -> Images:
    return decoded_again(split, rule)[0]
