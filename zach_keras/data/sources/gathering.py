"""Which files belong together: the slices of a series, and the images of a case."""

import collections
import dataclasses
import os
from collections.abc import Sequence

from ...errors import InputError, arg, counted, listed
from ..decoding import formats, scans
from ..decoding.pixels import BadImage
from ..decoding.rule import Decoding, Shape, Size
from ..kinds import CASE, IMAGE, KINDS, VOLUME, InputKind, check_case_length, kind_of
from .columns import header_key
from .listing import Item, Listing, Reading
from .patients import NOBODY, matched, patient_key
from .walk import images_below

FOLDER = "folder"

_SAMPLE = 9


def asked_kind(reading: Reading, size: Size) -> InputKind | None:
    """That of a model's input, or else the user's."""
    asked = CASE if reading.case_by else KINDS.get(reading.input or "")
    if not isinstance(size, Decoding | Shape) or len(size.shape) < 3:
        return asked
    if asked not in (None, own := kind_of(size.shape)):
        option = arg("case_by" if reading.case_by else "input")
        raise InputError(f"The model takes one {own.name} at a time. Leave out {option}.")
    return own


def gather(listing: Listing, reading: Reading, size: Size) -> tuple[InputKind, str | None]:
    """The kind of input, and what joins a case. Series become one item; cases get names."""
    asked = asked_kind(reading, size)
    if (kind := asked or _inferred(listing)) is not IMAGE and not asked:
        listing.notes.append(
            f"The files were read as {kind.name}s. If each is an image of its own, give "
            f"{arg('input', 'image')}."
        )
    if kind is not IMAGE:
        listing.inferred["input"] = f"{kind.name}s"
    if kind is VOLUME:
        listing.items = _with_series(listing.items)
    if kind is not CASE:
        return kind, None
    stored = size.case_by if isinstance(size, Decoding) else None
    return kind, _name_cases(listing, reading.case_by or stored, given=bool(reading.case_by))


def _some(values: Sequence) -> Sequence:
    return values[:: max(1, len(values) // _SAMPLE)]


def _mostly(flags: Sequence[bool]) -> bool:
    return 2 * sum(flags) > len(flags)


def _by_folder(items: Sequence[Item]) -> dict[str, list[Item]]:
    found = collections.defaultdict(list)
    for item in items:
        found[os.path.dirname(item.path)].append(item)
    return found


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
    found = []
    for item in items:
        if not is_slice(item):
            found.append(item)
        elif (slices := series[folder := os.path.dirname(item.path)])[0] is item:
            if len({(one.label, tuple(one.marks), one.split) for one in slices}) > 1:
                heading = f"The slices of the series {folder} differ in their label or split."
                raise InputError(listed(heading, [f"{s.name}: {s.label}" for s in slices], 10))
            name = item.name.rpartition("/")[0] or os.path.basename(folder)
            found.append(dataclasses.replace(item, path=folder or ".", name=name))
    return found


def _name_cases(listing: Listing, by: str | None, given: bool) -> str | None:
    if any(os.path.isdir(item.path) for item in listing.items):
        listing.items = [file for item in listing.items for file in _files_of(item)]
        by = by if given else None
    items = listing.items
    if by is None or (len(items) == 1 and not given):
        source, names = "each file or listed folder", [item.case or item.name for item in items]
        by = FOLDER if any(item.case for item in items) else by
    else:
        source, names = _case_names(items, by)
    keys = list(map(patient_key, names))
    if lacking := [item.name for item, key in zip(items, keys, strict=True) if key in NOBODY]:
        whose = arg("case_by", by) if given else f"The model's images are joined by {by!r}, which"
        heading = (
            f"{whose} finds no case for {counted(len(lacking), 'image')}. Give {arg('case_by')} a "
            f"column, a level of folders, a pattern on the path, or the word {FOLDER}."
        )
        raise InputError(listed(heading, lacking, 10))
    keys = names if by in (None, FOLDER) else keys
    spelled = dict(zip(keys[::-1], names[::-1], strict=True))
    for item, key in zip(items, keys, strict=True):
        item.case = spelled[key]
    name, count = collections.Counter(item.case for item in items).most_common(1)[0]
    check_case_length(count, f"The case {name}")
    listing.inferred["cases"] = source
    return by


def _files_of(item: Item) -> list[Item]:
    if not os.path.isdir(item.path):
        return [item]
    if not (files := images_below(item.path)[0]):
        raise InputError(f"The case {item.name} has no images in {item.path}.")
    return [
        dataclasses.replace(item, path=file.path, name=f"{item.name}/{file.name}", case=item.name)
        for file in files
    ]


def _case_names(items: Sequence[Item], by: str) -> tuple[str, list[str]]:
    headers = {header_key(header): header for header in items[0].columns}
    if header := by if by in items[0].columns else headers.get(header_key(by)):
        return f"the column {header}", [item.columns.get(header, "") for item in items]
    if by.lower() == "patient" and any(item.patient for item in items):
        return "the patient", [item.patient for item in items]
    if by.lower() == FOLDER:
        return "each folder", [
            i.name.rpartition("/")[0] or os.path.dirname(i.path) or "." for i in items
        ]
    if by.isidentifier():  # As a pattern, it would join every image whose path holds the word.
        return by, [""] * len(items)
    return f"the pattern {by}", matched("case_by", by, items)
