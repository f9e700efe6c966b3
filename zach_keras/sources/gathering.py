"""Which files belong together: their kind of input, and the slices of a series."""

import collections
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..decoding import formats, series, video, volumes
from ..decoding.pixels import BadImage
from ..decoding.rule import Decoding, Shape, Size
from ..decoding.source import Source
from ..errors import InputError, arg, listed
from ..inputs import CASE, IMAGE, KINDS, VOLUME, kind_of
from ..inputs.kind import InputKind
from .case_names import name_cases
from .listing import Item, Listing, Reading
from .sequences import join_sequences
from .walk import images_below, is_named_as_mask, left_out

_SAMPLE = 9


def asked_kind(reading: Reading, size: Size) -> InputKind | None:
    """That of a model's input, or else the user's."""
    asked = CASE if reading.case_by else KINDS.get(reading.input or "")
    if not isinstance(size, Decoding | Shape) or len(size.shape) < 3:
        return asked
    if asked not in (None, required := kind_of(size.shape)):
        option = arg("case_by" if reading.case_by else "input")
        raise InputError(f"The model takes one {required.name} at a time. Leave out {option}.")
    return required


class Gathered(NamedTuple):
    kind: InputKind
    case_by: str | None = None


def gather(listing: Listing, reading: Reading, size: Size) -> Gathered:
    """The kind of input, and what joins a case. Series become one item; cases get names."""
    asked = asked_kind(reading, size)
    if not (kind := asked or _inferred(listing)).is_flat and not asked:
        listing.notes.append(
            f"The files were read as {kind.name}s. If each is an image of its own, give "
            f"{arg('input', 'image')}."
        )
    if not kind.is_flat:
        listing.inferred["input"] = f"{kind.name}s"
    model = size if isinstance(size, Decoding) else None
    if model and bool(model.mask_column) != all(Source(item.path).mask for item in listing.items):
        raise InputError(
            f"The model was trained on regions. Give a table of images and masks, and name the "
            f"masks' column with {arg('mask_column')}."
            if model.mask_column
            else f"The model was trained on whole images. Leave out {arg('mask_column')}."
        )
    if kind.is_flat:
        _leave_out(listing, _is_stray_clip, "clips, among flat images")
    if kind.axes == 3:
        listing.items = _with_series([file for item in listing.items for file in _scans_in(item)])
        _leave_out(listing, _is_segmentation, "segmentation maps, by their names and their voxels")
        join_sequences(listing, reading, model)
    return Gathered(kind, name_cases(listing, reading, model) if kind.joins_files else None)


def _leave_out(listing: Listing, test: Callable[[Item], bool], why: str) -> None:
    """Unless that is all of them: decoding then says what is wrong."""
    if not all(flags := list(map(test, listing.items))):
        listing.notes += left_out(list(itertools.compress(listing.items, flags)), why)
        listing.items = [item for item, flag in zip(listing.items, flags, strict=True) if not flag]


def _is_stray_clip(item: Item) -> bool:
    """One that was found in a folder. A still GIF is an image."""
    is_named, path = item.listed or item.name == Path(item.path).as_posix(), item.path.lower()
    if is_named or not path.endswith(video.SUFFIXES):
        return False
    return not path.endswith(".gif") or _has_frames(item.path)


def _is_segmentation(item: Item) -> bool:
    return not item.listed and is_named_as_mask(item.path) and volumes.is_map(item.path)


def _scans_in(item: Item) -> list[Item]:
    """For a listed folder of NIfTI files, or a listed id with several, each of them."""
    paths = list(Source(item.path).sequences.values()) if item.row else []
    if os.path.isdir(item.path):
        files = (file.path for file in images_below(item.path)[0])
        paths = [path for path in files if path.lower().endswith(formats.NIFTI)]
    mask = Source(item.path).mask
    return [dataclasses.replace(item, path=Source(p, mask=mask), listed=False) for p in paths] or [
        item
    ]


def _some(values: Sequence) -> Sequence:
    return values[:: max(1, len(values) // _SAMPLE)]


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _by_folder(items: Sequence[Item]) -> dict[str, list[Item]]:
    by_folder = collections.defaultdict(list)
    for item in items:
        by_folder[os.path.dirname(item.path)].append(item)
    return by_folder


def _has_frames(path: str) -> bool:
    try:
        return formats.read_size(path)[0] > 1
    except BadImage:
        return False


def _is_whole_scan(path: str) -> bool:
    if path.lower().endswith(formats.SUFFIXES + video.SUFFIXES) or not os.path.isfile(path):
        return path.lower().endswith(formats.NIFTI)
    return path.lower().endswith(formats.NIFTI) or series.is_volume_file(path)


def _inferred(listing: Listing) -> InputKind:
    paths = [item.path for item in _some(listing.items)]
    if _mostly(list(map(_is_whole_scan, paths))):
        return VOLUME
    if _mostly(list(map(os.path.isdir, paths))):
        inner = ([item.path for item in images_below(p)[0]] for p in filter(os.path.isdir, paths))
        scans = (series.is_series(files) or any(map(_is_whole_scan, files[:1])) for files in inner)
        return VOLUME if _mostly(list(scans)) else CASE
    # A class's own folder is no series: its slices are what was labelled.
    if "class" in (roles := listing.inferred.get("layout", "").split("/")):
        depth, folders = roles.index("class") + 1, _by_folder(listing.items)
        sample = (folders[os.path.dirname(path)] for path in paths)
        deeper = ([i.path for i in some if i.name.count("/") > depth] for some in sample)
        if _mostly(list(map(series.is_series, deeper))):
            return VOLUME
    return CASE if _mostly(list(map(_has_frames, paths))) else IMAGE


def _with_series(items: Sequence[Item]) -> list[Item]:
    """The files in each folder, other than whole scans, as one item."""

    @functools.cache
    def holds_whole_scans(folder: str) -> bool:
        """Judged by a few files, since a series has hundreds."""
        return any(_is_whole_scan(item.path) for item in _some(by_folder[folder]))

    def is_slice(item: Item) -> bool:
        is_whole = holds_whole_scans(os.path.dirname(item.path)) and _is_whole_scan(item.path)
        return os.path.isfile(item.path) and not is_whole

    by_folder = _by_folder(items)
    flags = list(map(is_slice, items))
    by_series = _by_folder(list(itertools.compress(items, flags)))
    joined = []
    for item, is_part in zip(items, flags, strict=True):
        if not is_part:
            joined.append(item)
        elif (slices := by_series[folder := os.path.dirname(item.path)])[0] is item:
            if len({(one.label, tuple(one.marks), one.split) for one in slices}) > 1:
                heading = f"The slices of the series {folder} differ in their label or split."
                raise InputError(listed(heading, [f"{s.name}: {s.label}" for s in slices], 10))
            name = item.name.rpartition("/")[0] or os.path.basename(folder)
            joined.append(
                dataclasses.replace(
                    item, path=Source(folder or ".", mask=Source(item.path).mask), name=name
                )
            )
    return joined
