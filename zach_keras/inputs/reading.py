"""Many files to one store of equal-sized 8-bit images. Each file is decoded once."""

import collections
import contextlib
import contextvars
import dataclasses
import itertools
import math
import os
import pickle
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO

import numpy as np

from ..common import cpu_cores
from ..decoding import formats, intensity
from ..decoding.files import FileFacts, Small, header_size
from ..decoding.pixels import BadImage, are_blank
from ..decoding.resize import with_channels
from ..decoding.rule import Decoding, Shape, Size
from ..decoding.scans import UNORIENTED
from ..errors import InputError, arg, counted, listed
from ..files import PathLike
from ..notes import Note
from ..notes import pixels as pixel_notes
from ..progress import progress
from . import IMAGE, kind_of
from .kind import InputKind
from .levels import flat_note
from .stores import DiskImages, Store

_SAMPLED_HEADERS = 200
_CHUNK = 64
_MOST_THREADS = 4
_THREADED_PIXELS = 200**2
"""Smaller images gain nothing from threads: most of their time is spent in Python."""

_PIXELS_AT_ONCE = 36_000_000
_SMALL_FILE = 2**15
"""A file of fewer bytes is decoded without first parsing its header for its size."""

_watcher: contextvars.ContextVar[Callable[[np.ndarray], None] | None] = contextvars.ContextVar(
    "watcher", default=None
)


@contextlib.contextmanager
def watching(watcher: Callable[[np.ndarray], None]) -> Iterator[None]:
    """Show a function the flat 8-bit images that a model's rule decodes, a chunk at a time.

    Deeper images are not shown, since their window is applied once all have been read.
    """
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def _show(chunk: Sequence[Small | BadImage], decoding: Decoding) -> None:
    watcher = _watcher.get()
    if watcher and kind_of(decoding.shape) is IMAGE:
        usable = (item for item in chunk if not isinstance(item, BadImage))
        plain = (values.reshape(1, *decoding.sides, -1) for values, f in usable if not f.span)
        if images := [with_channels(values, decoding.shape[-1]) for values in plain]:
            watcher(np.concatenate(images))


class UnusableFiles(InputError):
    """Some files cannot be used. `faults` pairs the path of each with the reason."""

    def __init__(self, message: str, faults: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(message)
        self.faults = faults


@dataclasses.dataclass(frozen=True)
class Decoded:
    """The images of `paths[kept]`, the rule that made them, and what to tell the user."""

    images: Store
    kept: np.ndarray
    files: list[FileFacts]
    decoding: Decoding
    notes: list[Note]


def _small(path: PathLike, decoding: Decoding) -> Small | BadImage:
    """Return a file's frames, or the reason why it cannot be used."""
    try:
        return kind_of(decoding.shape).read(path, decoding)
    except BadImage as error:
        return error.with_traceback(None)  # Its frames would keep the pixels in memory.


def _chunks(
    paths: Sequence[PathLike], decoding: Decoding, threads: int
) -> Iterator[list[Small | BadImage]]:
    """Yield results in order. Very large images are left to this thread, one at a time."""

    def unless_large(path: PathLike) -> Small | BadImage | None:
        is_small_file = os.path.isfile(path) and os.path.getsize(path) < _SMALL_FILE
        large = not is_small_file and math.prod(header_size(path) or ()) * threads > _PIXELS_AT_ONCE
        return None if large else _small(path, decoding)

    size = max(threads, kind_of(decoding.shape).rows_at_once(_CHUNK))
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(paths), size):
            chunk = paths[start : start + size]
            done = list(pool.map(unless_large, chunk)) if threads > 1 else [None] * len(chunk)
            yield [item or _small(path, decoding) for item, path in zip(done, chunk, strict=True)]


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
        paths: The files to decode.
        size: A side, a `Shape`, an `Area`, a model's `Decoding`, or None to choose from the images.
        kind: What each path is, unless `size` is a `Decoding`. A case is a file's frames.
        training: Which files may decide the size, the channels and the window. Default: all.
        intensity_rule: How images of over 8 bits get their window: one of `intensity.RULES`.
        skip_bad: Leave out files that cannot be used. Otherwise they are all listed in an error.
        verbose: Show progress.
    """
    if intensity_rule not in intensity.RULES:
        raise InputError(f"{arg('intensity')} must be one of {', '.join(intensity.RULES)}.")
    decides = list(training) if training and any(training) else [True] * len(paths)
    deciding = list(itertools.compress(paths, decides))
    sample = [deciding[row] for row in np.random.RandomState(0).permutation(len(deciding))]
    sample = sample[:_SAMPLED_HEADERS]
    sizes = list(filter(None, map(header_size, sample[:20]))) or [(1, 1)]
    decoding = size if isinstance(size, Decoding) else kind.new_decoding(size, sample)
    if sample and not isinstance(size, Decoding):
        decoding = decoding.replace(stains=formats.read_stains(sample[0]))
    threaded = np.prod(sizes, axis=1).mean() >= _THREADED_PIXELS
    threads = min(cpu_cores(), _MOST_THREADS) if threaded else 1
    files: dict[int, FileFacts] = {}
    faults, bad, colour, row = [], [], False, 0
    with tempfile.TemporaryFile() as scratch, progress("Reading images", verbose) as report:
        for chunk in _chunks(paths, decoding, threads):
            if isinstance(size, Decoding):
                _show(chunk, decoding)
            waiting = []
            for item in chunk:
                if isinstance(item, BadImage):
                    faults.append((str(paths[row]), item.reason))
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
            raise UnusableFiles(listed(heading, bad, None if files else 20), faults)
        if not isinstance(size, Decoding):
            spans = [facts.span for row, facts in files.items() if decides[row]]
            colour = size.shape[-1] == 3 if isinstance(size, Shape) and size.shape[2:] else colour
            decoding = _settled(decoding, colour, spans, intensity_rule)
        decoding = _with_orientation(decoding, list(files.values()), not isinstance(size, Decoding))
        frames, flat = _finished(scratch, decoding)
    kept = list(files.values())
    images = kind_of(decoding.shape).stacked(frames, [facts.frames for facts in kept])
    notes = [pixel_notes.skipped_images(bad)] if bad else []
    notes += flat_note([facts.path for facts in itertools.compress(kept, flat)])
    notes += _remarks(kept) + _depth_notes(kept, decoding)
    return Decoded(images, np.array(list(files), "int64"), kept, decoding, notes)


def _settled(
    decoding: Decoding, colour: bool, spans: Sequence[intensity.Window | None], intensity_rule: str
) -> Decoding:
    """Give the rule the channels and the window that the deciding images call for."""
    wide = [span for span in spans if span]
    return dataclasses.replace(
        decoding,
        shape=(*decoding.shape[:-1], len(decoding.sequences) or (3 if colour else 1)),
        window=intensity.shared_window(wide, len(wide) < len(spans), intensity_rule),
        high_bit_depth=bool(wide) if len(wide) in (0, len(spans)) else None,
    )


def _with_orientation(decoding: Decoding, files: Sequence[FileFacts], is_new: bool) -> Decoding:
    """Settle whether scans are reoriented.

    Scans that state their orientation cannot be lined up with scans that do not.
    """
    unknown = [facts.path for facts in files if UNORIENTED in facts.remarks]
    decoding = decoding.replace(unoriented=len(unknown) == len(files)) if is_new else decoding
    if len(unknown) != len(files) * decoding.unoriented:
        odd = [f.path for f in files if (UNORIENTED in f.remarks) != decoding.unoriented]
        heading = (
            f"{counted(len(odd), 'scan')} state {'an' if decoding.unoriented else 'no'} "
            f"orientation (qform or sform), unlike the {'others' if is_new else 'training scans'}, "
            "so some might be mirrored. Set it in all their headers."
        )
        raise InputError(listed(heading, odd, 10))
    return decoding


def _finished(scratch: IO[bytes], decoding: Decoding) -> tuple[DiskImages, list[bool]]:
    """Apply the window and the channels to what is waiting, and find the flat files."""

    def finish(data: bytes, frames: int, span: intensity.Window | None) -> np.ndarray:
        values = np.frombuffer(data, "float32" if span else "uint8")
        values = values.reshape(frames, *decoding.sides, -1)
        if span:
            values = intensity.apply_window(values, decoding.window or intensity.own_window(*span))
        return with_channels(values, decoding.shape[-1])

    images, flat, end = DiskImages(decoding.shape[-3:]), [], scratch.tell()
    scratch.seek(0)
    while scratch.tell() < end:
        if files := list(itertools.starmap(finish, pickle.load(scratch))):
            images.extend(batch := np.concatenate(files))
            starts = np.cumsum([0, *map(len, files[:-1])])
            flat += np.logical_and.reduceat(are_blank(batch), starts).tolist()
    return images, flat


def _remarks(files: Sequence[FileFacts]) -> list[Note]:
    paths = collections.defaultdict(list)
    for facts in files:
        for remark in facts.remarks:
            paths[remark].append(facts.path)
    return [pixel_notes.decoder_remark(remark, some, len(files)) for remark, some in paths.items()]


def _depth_notes(files: Sequence[FileFacts], decoding: Decoding) -> list[Note]:
    deep, window = [facts for facts in files if facts.span], decoding.window
    notes = [pixel_notes.deep_images(len(deep), len(files), window)] if deep else []
    outside = [f.path for f in deep if f.span and window and intensity.fits_badly(f.span, window)]
    if outside:
        notes.append(pixel_notes.outside_window(outside, len(files)))
    others = [f.path for f in files if decoding.high_bit_depth not in (None, bool(f.span))]
    if others:
        notes.append(pixel_notes.other_bit_depth(others, len(files), bool(decoding.high_bit_depth)))
    return notes


def original(facts: FileFacts, decoding: Decoding, longest: int) -> np.ndarray | None:
    """Read a file for a person to look at: at its own shape, and through the model's window."""
    if kind_of(decoding.shape) is not IMAGE:
        return None
    share = min(1, longest / max(facts.height, facts.width))
    shape = max(1, round(facts.height * share)), max(1, round(facts.width * share)), 3
    try:
        return decode_files(
            [facts.path], dataclasses.replace(decoding, shape=shape, square=False)
        ).images[0]
    except InputError:  # It has been moved since.
        return None
