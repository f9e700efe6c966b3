"""Which files belong together: their kind of input, and the slices of a series."""

import collections
import dataclasses
import functools
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from ..decoding import formats, series, video, volumes
from ..decoding.pixels import BadImage
from ..decoding.rule import Decoding, Shape, Size
from ..decoding.source import Source
from ..errors import InputError, arg, listed
from ..inputs import CASE, IMAGE, KINDS, VOLUME, kind_of
from ..inputs.kind import InputKind
from ..notes import Note
from ..notes import reading as notes
from .cases import name_cases
from .manifest import LAYOUT, WAY_OUT, Item, Manifest, Role
from .reading import Reading
from .sequences import join_sequences
from .walk import images_below, is_named_as_mask, left_out

_SAMPLE = 9
"""The kind of input is judged by about so many files."""


def asked_kind(reading: Reading, size: Size) -> InputKind | None:
    """Return the kind of a model's input, or else the one that the user asked for, if any."""
    asked = CASE if reading.case_by else KINDS.get(reading.input or "")
    if not isinstance(size, Decoding | Shape) or len(size.shape) < 3:
        return asked
    required = kind_of(size.shape)
    if asked not in (None, required):
        option = "case_by" if reading.case_by else "input"
        fix = f"Leave out {arg(option)}."
        if option in reading.from_manifest:
            fix = "The table's column read_with says otherwise. Clear it."
        raise InputError(f"The model takes one {required.name} at a time. {fix}")
    return required


def gather(manifest: Manifest, size: Size) -> None:
    """Settle the kind of input, and make the items fit it. `size` may be a model's `Decoding`."""
    asked = asked_kind(manifest.reading, size)
    manifest.kind = kind = asked or _guessed_kind(manifest)
    if kind is not IMAGE:
        origin = manifest.reading.origin("input", "case_by", stored=bool(asked))
        manifest.roles["input"] = Role(f"{kind.name}s", origin)
        manifest.notes += [] if asked else [notes.kind_guessed(kind.name)]
    model = size if isinstance(size, Decoding) else None
    if model and bool(model.mask_column) != all(item.mask for item in manifest.items):
        raise InputError(
            f"The model was trained on regions. Give a table of images and masks, and name the "
            f"masks' column with {arg('mask_column')}."
            if model.mask_column
            else f"The model was trained on whole images. Leave out {arg('mask_column')}."
        )
    _GATHERERS[kind.name](manifest, model)


def _gather_images(manifest: Manifest, model: Decoding | None) -> None:
    _leave_out(manifest, _is_stray_clip, notes.clips_left_out)


def _gather_volumes(manifest: Manifest, model: Decoding | None) -> None:
    manifest.items = _with_series([file for item in manifest.items for file in _scans_in(item)])
    _leave_out(manifest, _is_segmentation, notes.segmentations_left_out)
    join_sequences(manifest, model)


_GATHERERS: dict[str, Callable[[Manifest, Decoding | None], None]] = {
    IMAGE.name: _gather_images,
    CASE.name: name_cases,
    VOLUME.name: _gather_volumes,
}


def _leave_out(manifest: Manifest, test: Callable[[Item], bool], note: Callable[..., Note]) -> None:
    """Remove the items that pass a test. If all do, they stay, and decoding says what is wrong."""
    unwanted = list(filter(test, manifest.items))
    if len(unwanted) < len(manifest.items):
        manifest.remove(unwanted)
        manifest.notes += left_out(unwanted, note)


def _is_stray_clip(item: Item) -> bool:
    """Say whether an item is a clip that was only found in a folder. A still GIF is an image."""
    is_named, path = item.listed or item.name == Path(item.path).as_posix(), item.path.lower()
    if is_named or not path.endswith(video.SUFFIXES):
        return False
    return not path.endswith(".gif") or _has_frames(item.path)


def _is_segmentation(item: Item) -> bool:
    return not item.listed and is_named_as_mask(item.path) and volumes.is_map(item.path)


def _scans_in(item: Item) -> list[Item]:
    """Return an item for each scan of a listed folder, or of a listed id that has several."""
    paths = list(Source(item.path).sequences.values()) if item.row else []
    if os.path.isdir(item.path):
        files = (file.path for file in images_below(item.path)[0])
        paths = [path for path in files if path.lower().endswith(formats.VOLUMES)]
    scans = [dataclasses.replace(item, path=Source(p, mask=item.mask), listed=False) for p in paths]
    return scans or [item]


def _some(values: Sequence) -> Sequence:
    return values[:: max(1, len(values) // _SAMPLE)]


def _mostly(flags: Iterable[bool]) -> bool:
    counts = collections.Counter(flags)
    return counts[True] > counts[False]


def _by_folder(items: Iterable[Item]) -> dict[str, list[Item]]:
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
    if path.lower().endswith(formats.VOLUMES):
        return True
    could_be_dicom = not path.lower().endswith(formats.SUFFIXES + video.SUFFIXES)
    return could_be_dicom and os.path.isfile(path) and series.is_volume_file(path)


def _guessed_kind(manifest: Manifest) -> InputKind:
    paths = [item.path for item in _some(manifest.labelled_items or manifest.items)]
    if _mostly(map(_is_whole_scan, paths)):
        return VOLUME
    if _mostly(map(os.path.isdir, paths)):
        inner = ([item.path for item in images_below(p)[0]] for p in filter(os.path.isdir, paths))
        scans = (series.is_series(files) or any(map(_is_whole_scan, files[:1])) for files in inner)
        return VOLUME if _mostly(scans) else CASE
    # A class's own folder is no series: its slices are what was labelled.
    levels = str(manifest.roles.get(LAYOUT, "")).split("/")
    if "class" in levels:
        depth, folders = levels.index("class") + 1, _by_folder(manifest.items)
        sample = (folders[os.path.dirname(path)] for path in paths)
        deeper = ([i.path for i in some if i.name.count("/") > depth] for some in sample)
        if _mostly(map(series.is_series, deeper)):
            return VOLUME
    return CASE if _mostly(map(_has_frames, paths)) else IMAGE


def _with_series(items: Sequence[Item]) -> list[Item]:
    """Make one item of the slices in each folder, or one for each of its regions."""
    by_folder = _by_folder(items)

    @functools.cache
    def holds_whole_scans(folder: str) -> bool:
        """Judge by a few files, since a series has hundreds."""
        return any(_is_whole_scan(item.path) for item in _some(by_folder[folder]))

    def is_slice(item: Item) -> bool:
        is_whole = holds_whole_scans(os.path.dirname(item.path)) and _is_whole_scan(item.path)
        return os.path.isfile(item.path) and not is_whole

    parts: dict[Any, list[Item]] = collections.defaultdict(list)
    for item in items:
        parts[(os.path.dirname(item.path), item.mask) if is_slice(item) else item].append(item)
    return [key if isinstance(key, Item) else _series(some) for key, some in parts.items()]


def _series(slices: Sequence[Item]) -> Item:
    """Join the slices of one folder. A table may label only some of them."""
    labelled = [item for item in slices if item.is_labelled] or slices
    first, folder = labelled[0], os.path.dirname(slices[0].path)
    if len({(item.label, tuple(item.marks), item.split) for item in labelled}) > 1:
        heading = f"The slices of the series {folder} differ in their label or split. {WAY_OUT}"
        raise InputError(listed(heading, [f"{s.name}: {s.label}" for s in labelled], 10))
    name = first.name.rpartition("/")[0] or os.path.basename(folder)
    path = Source(folder or ".", mask=first.mask)
    return dataclasses.replace(first, path=path, name=name, row=first.row and name)
