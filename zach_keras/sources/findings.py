"""Several findings an image: from cells such as `Edema|Mass`, or from a column for each."""

import collections
import re
from collections.abc import Collection, Sequence

from ..errors import InputError, arg, listed
from ..notes import reading as notes
from ..tasks import inferred_task
from ..text import clean, spelling_key
from .columns import mark
from .manifest import ABSENT, PRESENT, UNSETTLED, Manifest
from .reading import Reading

_NO_FINDING_SPELLINGS = ("No Finding", "none", "nothing", "No Findings", "[]")
NO_FINDING = set(map(spelling_key, _NO_FINDING_SPELLINGS))
_LIST = re.compile(r"\[.*\]|\(.*,.*\)|\{.*\}")
_DOUBTFUL = ("[;,+/&]| and ", r"\s")
"""Separators that may just as well be part of one finding's name."""


def as_cell(marks: Sequence[str], names: Sequence[str]) -> str:
    """Write marks as `Edema|Mass?`, where the question mark says that a finding is unknown."""
    if not marks:
        return ""
    pairs = zip(names, marks, strict=True)
    parts = [name if one == PRESENT else f"{name}?" for name, one in pairs if one != ABSENT]
    taken = set(map(spelling_key, names))
    nothing = next(text for text in _NO_FINDING_SPELLINGS if spelling_key(text) not in taken)
    return "|".join(parts) or nothing


def _pieces(cell: str, pattern: str) -> list[str]:
    inner = cell[1:-1] if _LIST.fullmatch(cell) else cell
    return list(filter(None, (clean(clean(p).strip("'\"")) for p in re.split(pattern, inner))))


def _as_other_labels(cell: str, keys: set[str]) -> list[str]:
    """Return the parts of a cell if each is a label of its own, and otherwise nothing."""
    for pattern in _DOUBTFUL:
        parts = _pieces(cell, pattern)
        if len(parts) > 1 and set(map(spelling_key, parts)) <= keys:
            return parts
    return []


def _joining_labels(names: Collection[str]) -> list[str]:
    """Return the labels that look like several others, joined."""
    keys = set(map(spelling_key, names))
    piped = collections.Counter(spelling_key(part) for name in names for part in name.split("|"))

    def is_joined(name: str) -> bool:
        if "|" in name:
            return any(piped[spelling_key(part)] > 1 for part in name.split("|"))
        return bool(re.fullmatch(r"\[.+,.+\]", name) or _as_other_labels(name, keys))

    return list(filter(is_joined, names))


def could_be_misread(classes: Sequence[str]) -> bool:
    """Say whether plain classes, in a table, could be taken for findings, lists or numbers."""
    has_brackets = any(name.startswith(("[", "(", "{")) for name in classes)
    return bool(has_brackets or _joining_labels(classes) or inferred_task(classes))


def are_joined(names: Collection[str], reading: Reading, whole: Sequence[str]) -> bool:
    """Say whether these labels are lists of findings. Lists that may be names are an error.

    Args:
        names: The different labels.
        reading: For the task that was asked for.
        whole: Labels that are known to be one class each.
    """
    joined = sorted(set(_joining_labels(names)) - set(whole))
    if not joined:
        return False
    if reading.task is None and all(re.search(r"[|;]|\D,|^\[", name) for name in joined):
        return True
    heading = (
        "The data looks multi-label: some labels join others. If an image can have several "
        f"findings, give {arg('task', 'multilabel')}. If not, leave these out with "
        f"{arg('ignore_label')}, or give each a name of its own with {arg('rename_label')}."
    )
    raise InputError(listed(heading, joined, 10))


def _ignored(reading: Reading) -> set[str]:
    return {spelling_key(label) for label, new in reading.relabelling.items() if new is None}


def _split_cells(
    cells: Collection[str], reading: Reading, whole: Sequence[str]
) -> dict[str, list[str]]:
    """Return the findings that each cell names. The `whole` names are never split."""
    unsplit = set(map(spelling_key, [*whole, *reading.relabelling]))
    text = "".join(cells)
    separator = next((marks for marks in ("[|;]", ",") if re.search(marks, text)), "$^")

    def first_split(cell: str) -> list[str]:
        if cell in whole:
            return [cell]
        if all(part.removesuffix("?") in whole for part in cell.split("|")):
            return cell.split("|")
        return _pieces(cell, "[|;,]" if cell.startswith("[") else separator)

    pieces = {cell: first_split(cell) for cell in cells}
    keys = unsplit | {spelling_key(piece) for some in pieces.values() for piece in some}

    def split_again(piece: str) -> list[str]:
        """Split at someone else's separator, such as the comma of `A, B` beside `A|B`."""
        inner = _pieces(piece, _DOUBTFUL[0])
        if unsplit & {spelling_key(piece), spelling_key(piece.removesuffix("?"))} or not inner:
            return [piece]
        if others := _as_other_labels(piece, keys):
            return others
        if len(inner) > 1 and keys & set(map(spelling_key, inner)):
            raise InputError(
                f"The label {piece!r} may be one finding or several. Separate findings by |, or "
                f"keep it as one with {arg('rename_label', f'{piece}={piece}')}."
            )
        return [piece]

    def findings_in(cell: str) -> list[str]:
        names = (name for piece in pieces[cell] for name in split_again(piece))
        return [name for name in names if spelling_key(name) not in NO_FINDING or name in whole]

    return {cell: findings_in(cell) for cell in cells}


def marks_from_labels(manifest: Manifest, whole: Sequence[str]) -> set[str]:
    """Turn each item's label into marks, and return the labels that were ignored as a whole.

    What a label does not name is absent. An ignored label leaves every finding unknown.
    """
    items, ignored = manifest.labelled_items, _ignored(manifest.reading)
    cells = dict.fromkeys(item.label for item in items)
    unknown = {cell for cell in cells if spelling_key(cell) in ignored}
    named = _split_cells([cell for cell in cells if cell not in unknown], manifest.reading, whole)
    doubtful = {f"{name}?" for name in whole} - set(whole)
    spellings = {part for parts in named.values() for part in parts} - doubtful | set(whole)
    stated = [name for name in manifest.classes if name in spellings]
    manifest.findings = [*stated, *sorted(spellings - set(stated))]

    def mark_of(cell: str, name: str) -> str:
        if cell in unknown or (f"{name}?" in named[cell] and f"{name}?" in doubtful):
            return UNSETTLED
        return PRESENT if name in named[cell] else ABSENT

    marks = {cell: tuple(mark_of(cell, name) for name in manifest.findings) for cell in cells}
    for item in items:
        item.label, item.marks = "", marks[item.label]
    if empty := [cell for cell, parts in named.items() if not parts]:
        manifest.notes.append(notes.read_as_no_finding(empty))
    if len(items) < len(manifest.items):
        manifest.notes.append(notes.blank_is_not_no_finding())
    return unknown


def marks_from_columns(manifest: Manifest) -> set[str]:
    """Turn each item's typed cells into marks, and return the cells that were ignored."""
    items, names, ignored = manifest.labelled_items, manifest.findings, _ignored(manifest.reading)
    rows = dict.fromkeys(tuple(item.marks) for item in items)
    by_column, unknown, without_zeros = [], set(), []
    for name, cells in zip(names, map(set, zip(*rows, strict=True)), strict=True):
        unknown |= {cell for cell in cells if spelling_key(cell) in ignored}
        marks = dict.fromkeys(cells, UNSETTLED)
        for cell in cells - unknown - {"", UNSETTLED}:
            if mark(cell) is None:
                raise InputError(
                    f"The column {name} holds {cell!r}, not 0 or 1. If that means unknown, give "
                    f"{arg('ignore_label', cell)}."
                )
            marks[cell] = PRESENT if mark(cell) else ABSENT
        if "" in cells and PRESENT in marks.values() and ABSENT not in marks.values():
            marks[""] = ABSENT
            without_zeros.append(name)
        by_column.append(marks)
    settled = {row: tuple(map(dict.__getitem__, by_column, row)) for row in rows}
    for item in items:
        item.marks = settled[tuple(item.marks)]
    if without_zeros:
        manifest.notes.append(notes.blank_read_as_absent(without_zeros))
    return unknown
