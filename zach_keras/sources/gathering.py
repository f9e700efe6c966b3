"""Which files belong together: their kind of input, and the slices of a series."""

import collections
import dataclasses
import os
from collections.abc import Sequence

from ..decoding import formats, scans
from ..decoding.pixels import BadImage
from ..decoding.rule import Decoding, Shape, Size
from ..errors import InputError, arg, listed
from ..inputs import CASE, IMAGE, KINDS, VOLUME, kind_of
from ..inputs.kind import InputKind
from .case_names import name_cases
from .listing import Item, Listing, Reading
from .walk import images_below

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


def gather(listing: Listing, reading: Reading, size: Size) -> tuple[InputKind, str | None]:
    """The kind of input, and what joins a case. Series become one item; cases get names."""
    asked = asked_kind(reading, size)
    if not (kind := asked or _inferred(listing)).is_flat and not asked:
        listing.notes.append(
            f"The files were read as {kind.name}s. If each is an image of its own, give "
            f"{arg('input', 'image')}."
        )
    if not kind.is_flat:
        listing.inferred["input"] = f"{kind.name}s"
    if kind.axes == 3:
        listing.items = _with_series(listing.items)
    if not kind.joins_files:
        return kind, None
    return kind, name_cases(listing, reading, size if isinstance(size, Decoding) else None)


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


def _inferred(listing: Listing) -> InputKind:
    paths = [item.path for item in _some(listing.items)]
    if _mostly([path.lower().endswith(formats.NIFTI) for path in paths]):
        return VOLUME
    if _mostly(list(map(os.path.isdir, paths))):
        inner = ([item.path for item in images_below(p)[0]] for p in filter(os.path.isdir, paths))
        return VOLUME if _mostly(list(map(scans.is_series, inner))) else CASE
    # A class's own folder is no series: its slices are what was labelled.
    if "class" in (roles := listing.inferred.get("layout", "").split("/")):
        depth, folders = roles.index("class") + 1, _by_folder(listing.items)
        sample = (folders[os.path.dirname(path)] for path in paths)
        deeper = ([i.path for i in some if i.name.count("/") > depth] for some in sample)
        if _mostly(list(map(scans.is_series, deeper))):
            return VOLUME
    return CASE if _mostly(list(map(_has_frames, paths))) else IMAGE


def _with_series(items: Sequence[Item]) -> list[Item]:
    """The files in each folder, other than NIfTI files, as one item."""

    def is_slice(item: Item) -> bool:
        return os.path.isfile(item.path) and not item.path.lower().endswith(formats.NIFTI)

    series = _by_folder(list(filter(is_slice, items)))
    joined = []
    for item in items:
        if not is_slice(item):
            joined.append(item)
        elif (slices := series[folder := os.path.dirname(item.path)])[0] is item:
            if len({(one.label, tuple(one.marks), one.split) for one in slices}) > 1:
                heading = f"The slices of the series {folder} differ in their label or split."
                raise InputError(listed(heading, [f"{s.name}: {s.label}" for s in slices], 10))
            name = item.name.rpartition("/")[0] or os.path.basename(folder)
            joined.append(dataclasses.replace(item, path=folder or ".", name=name))
    return joined
