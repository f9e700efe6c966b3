"""Labels, splits and patients from the names of folders."""

import collections
import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, arg, listed
from ..text import clean, spelling_key
from . import layout
from .cells import SUFFIXES, checked_encoding
from .listing import TABLE_OPTIONS, Item, Listing, Reading, split_named
from .walk import folders_of, images_below, left_out


def list_folder(root: Path, reading: Reading, known: Sequence[str] = ()) -> Listing:
    """List the images below a folder. Folders deeper than the layout belong to their class."""
    reading.refuse(TABLE_OPTIONS, "a folder")
    images, others, notes = images_below(str(root))
    by_folder = collections.defaultdict(list)
    for item in images:
        by_folder[item.name.rpartition("/")[0]].append(item)
    encoding = checked_encoding(reading.encoding or "utf-8")
    parts = {
        folder: tuple(_text(name, encoding) for name in folder.split("/") if name)
        for folder in by_folder
    }
    parts, suffixes = layout.with_label_levels(
        parts, reading.layout or reading.stored.get("layout")
    )
    known = known or suffixes
    counts: collections.Counter[tuple[str, ...]] = collections.Counter()
    for folder, items in by_folder.items():
        counts[parts[folder]] += len(items)
    if not reading.layout and layout.fits(stored := reading.stored.get("layout"), counts, known):
        reading = dataclasses.replace(reading, layout=stored)
    if reading.layout:
        roles = layout.parse(reading.layout)
    else:
        roles = layout.infer(counts, known, root) if images else []
        while roles and roles[-1] == layout.ANY:
            roles.pop()
    splits = _splits(counts, roles, root) if "split" in roles and "class" in roles else {}
    loose = []
    for folder, items in by_folder.items():
        levels = dict(zip(roles, parts[folder], strict=False))
        levels.pop(layout.ANY, None)
        label, patient = levels.pop("class", ""), levels.pop("patient", "")
        split = splits.get(levels.pop("split", ""), "") if splits else "train"
        if not label or not split:
            loose += items
        for item in items if label and split else ():
            item.label, item.split, item.patient, item.columns = label, split, patient, levels
    if not (kept := [item for item in images if item.label]):
        raise _no_classes(root, len(images), others, reading)
    inferred = {"layout": "/".join(roles)}
    if "patient" in roles:
        inferred["patient key"] = "the folders' names"
    notes += left_out(loose, f"outside the layout {inferred['layout']}")
    notes += _layout_notes(counts, roles, reading)
    if any(name.encode(errors="ignore").decode() != name for name in by_folder) and (
        not reading.encoding
    ):
        notes.append(
            "Some folder names are not UTF-8, and are shown with escapes. "
            f"Give their encoding, as in {arg('encoding', 'cp1252')}."
        )
    listing = Listing(kept, inferred, notes)
    if reading.layout:
        listing.settings["layout"] = reading.layout
    if len(depths := {item.name.count("/") for item in kept}) == 1:
        listing.settings["levels"] = [*roles, *[layout.ANY] * max(depths)][: max(depths)]
    return listing


def read_levels(item: Item, reading: Reading, known: Sequence[str]) -> None:
    """Give a file without a label its patient and other levels, counted from the file upwards.

    The levels of the class and the split may be missing.
    """
    roles = layout.parse(reading.layout) if reading.layout else []
    stored = reading.stored.get("levels", [])
    roles = stored if stored[: len(roles)] == roles else roles
    if set(roles) <= {layout.ANY, "class", "split"}:
        return
    folders = list(folders_of(item)[1:])
    for role in reversed(roles):
        name = clean(folders[-1]) if folders else ""
        is_class = spelling_key(name) in map(spelling_key, known)
        if not name or (role == "class" and not is_class):
            continue
        if role == "split" and not split_named(name):
            continue
        folders.pop()
        if role == "patient":
            item.patient = name
        elif role not in (layout.ANY, "class", "split"):
            item.columns[role] = name


def _text(name: str, encoding: str) -> str:
    """A name that is not Unicode arrives as surrogates, which no file or page can hold."""
    if name.encode(errors="ignore").decode() != name:
        name = os.fsencode(name).decode(encoding, "backslashreplace")
    return clean(name)


def _splits(counts: layout.Folders, roles: Sequence[str], root: Path) -> dict[str, str]:
    level = roles.index("split")
    names = sorted({parts[level] for parts in counts if len(parts) > level})
    splits = {name: split for name in names if (split := split_named(name))}
    if not splits:
        raise InputError(f"The folders {', '.join(names[:6])} are not train, val and test.")
    above = {parts[:level] for parts in counts}
    if (
        "fold" in roles[:level]
        and len({parts[roles.index("fold")] for parts in above if parts}) > 1
    ):
        raise InputError(
            f"Each fold in {root} has splits of its own, so an image that one trains on, another "
            f"tests on. Give one fold's folder, such as {root.joinpath(*max(above))}."
        )
    for parent in above:
        siblings = {p[level] for p in counts if p[:level] == parent and p[level:]} & set(splits)
        if len({splits[name] for name in siblings}) < len(siblings):
            shown = ", ".join(sorted(siblings))
            raise InputError(f"Two of the folders {shown} name one split. Merge them, or move one.")
    if level > roles.index("class") and "train" not in splits.values():
        splits[""] = "train"  # A class's own images, beside its test folder.
    return splits


def _layout_notes(counts: layout.Folders, roles: Sequence[str], reading: Reading) -> list[str]:
    if reading.layout:
        return []
    pattern, notes = "/".join(roles), []
    if pattern not in ("class", "split/class"):
        notes.append(f"The folders were read as {pattern}. If not, give {arg('layout')}.")
    deeper = sorted({"/".join(parts) for parts in counts if len(parts) > len(roles)})
    pooled = len({parts[len(roles)] for parts in counts if len(parts) > len(roles)}) > 1
    if pooled and "patient" not in roles and not reading.group_by:
        heading = (
            "Subfolders were pooled into their class. If each is a patient, "
            f"give {arg('layout', pattern + '/patient')}."
        )
        notes.append(listed(heading, deeper, 5))
    return notes


def _no_classes(root: Path, images: int, others: Sequence[Item], reading: Reading) -> InputError:
    if images and reading.layout:
        return InputError(f"No image in {root} lies as deep as {arg('layout', reading.layout)}.")
    tables = [item.path for item in others if item.path.lower().endswith(SUFFIXES)]
    example = f", such as {tables[0]}" if tables else " with the columns path and label"
    content = f"{images} images outside any class folder" if images else "no images"
    return InputError(
        f"{root} holds {content}. Put each class in a folder of its own, or give a table{example}."
    )
