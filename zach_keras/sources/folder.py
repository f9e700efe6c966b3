"""Labels, splits and patients from the names of folders."""

import collections
import os
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, arg
from ..notes import Note
from ..notes import reading as notes
from ..text import clean, spelling_key
from . import layout
from .cells import SUFFIXES, checked_encoding
from .manifest import LAYOUT, PATIENT, WAY_OUT, Basis, Item, Manifest, Role, split_named
from .reading import TABLE_OPTIONS, Reading
from .walk import folders_of, images_below, left_out, refuse_formats


def list_folder(root: Path, reading: Reading, known: Sequence[str] = ()) -> Manifest:
    """List the images below a folder. Folders deeper than the layout belong to their class."""
    reading.refuse(TABLE_OPTIONS, "a folder")
    images, others, said = images_below(str(root))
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
    stated = reading.layout
    if not stated and layout.fits(reading.stored.get("layout"), counts, known):
        stated = reading.stored["layout"]
    if stated:
        roles = layout.parse(stated)
    else:
        roles = layout.infer(counts, known, root) if images else []
        while roles and roles[-1] == layout.ANY:
            roles.pop()
    splits = _splits(counts, roles, root) if "split" in roles and "class" in roles else {}
    for folder, items in by_folder.items():
        levels = dict(zip(roles, parts[folder], strict=False))
        levels.pop(layout.ANY, None)
        label, patient = levels.pop("class", ""), levels.pop("patient", "")
        split = splits.get(levels.pop("split", ""), "")
        for item in items if split or not splits else ():
            item.label, item.split, item.patient, item.columns = label, split, patient, levels
    manifest = Manifest([item for item in images if item.label], reading, notes=said)
    if not manifest.items:
        refuse_formats(item.path for item in others if not images)
        raise _no_classes(root, len(images), others, stated)
    origin = reading.origin("layout", stored=bool(stated))
    manifest.roles[LAYOUT] = Role("/".join(roles), origin)
    if "patient" in roles:
        manifest.roles[PATIENT] = Role("patient", origin, Basis.FOLDERS)
    loose = [item for item in images if not item.label]
    manifest.notes += left_out(loose, notes.outside_layout, "/".join(roles))
    if stated:
        manifest.settings["layout"] = stated
    else:
        manifest.notes += _layout_notes(counts, roles, reading)
    if not reading.encoding and not all(map(_is_unicode, by_folder)):
        manifest.notes.append(notes.folder_encoding())
    depths = {item.name.count("/") for item in manifest.items}
    if len(depths) == 1:
        manifest.settings["levels"] = [*roles, *[layout.ANY] * max(depths)][: max(depths)]
    return manifest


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


def _is_unicode(name: str) -> bool:
    return name.encode(errors="ignore").decode() == name


def _text(name: str, encoding: str) -> str:
    """Decode a name that is not Unicode. It arrives as surrogates, which no page can hold."""
    if not _is_unicode(name):
        name = os.fsencode(name).decode(encoding, "backslashreplace")
    return clean(name)


def _splits(counts: layout.Folders, roles: Sequence[str], root: Path) -> dict[str, str]:
    level = roles.index("split")
    names = sorted({parts[level] for parts in counts if len(parts) > level})
    splits = {name: split for name in names if (split := split_named(name))}
    if not splits:
        raise InputError(
            f"The folders {', '.join(names[:6])} are not train, val and test. {WAY_OUT}"
        )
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
            raise InputError(f"Two of the folders {shown} name one split. Merge them. {WAY_OUT}")
    has_own_images = any(len(parts) == level for parts in counts)
    if level > roles.index("class") and "train" not in splits.values() and has_own_images:
        raise InputError(
            f"In {root}, images lie beside their class's folder {names[0]}, in no split. Move "
            f"them into a folder called train. {WAY_OUT}"
        )
    return splits


def _layout_notes(counts: layout.Folders, roles: Sequence[str], reading: Reading) -> list[Note]:
    pattern = "/".join(roles)
    said = [] if pattern in ("class", "split/class") else [notes.layout_guessed(pattern)]
    deeper = [parts for parts in counts if len(parts) > len(roles)]
    are_pooled = len({parts[len(roles)] for parts in deeper}) > 1
    if are_pooled and "patient" not in roles and not reading.group_by:
        said.append(notes.subfolders_pooled(sorted(map("/".join, deeper)), pattern))
    return said


def _no_classes(root: Path, images: int, others: Sequence[Item], stated: str | None) -> InputError:
    if images and stated:
        return InputError(f"No image in {root} lies as deep as {arg('layout', stated)}.")
    tables = [item.path for item in others if item.path.lower().endswith(SUFFIXES)]
    example = f", such as {tables[0]}" if tables else " with the columns path and label"
    content = f"{images} images outside any class folder" if images else "no images"
    return InputError(
        f"{root} holds {content}. Put each class in a folder of its own, or give a table{example}."
    )
