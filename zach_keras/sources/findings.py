"""Several findings an image: from cells such as `Edema|Mass`, or from a column for each."""

import collections
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from ..errors import InputError, abbreviated, arg, counted, listed
from ..tasks import DEFAULT_TASK, TASKS, UNKNOWN, inferred_task
from ..text import clean, spelling_key
from .columns import mark
from .labels import classes_for, requests_of
from .listing import Reading

INFERRED = "Some images have several findings, so the task is multilabel."

NO_FINDING = {"no finding", "no findings", "none", "nothing", "[]"}
UNSETTLED = "(unsettled)"
"""In a yes-or-no column, where an image's readers are tied, or where it has none."""
_LIST = re.compile(r"\[.*\]|\(.*,.*\)|\{.*\}")
_DOUBTFUL = ("[;,+/&]| and ", r"\s")


class Findings(NamedTuple):
    rows: np.ndarray
    names: tuple[str, ...]
    notes: list[str]


def _pieces(cell: str, pattern: str) -> list[str]:
    inner = cell[1:-1] if _LIST.fullmatch(cell) else cell
    return list(filter(None, (clean(clean(p).strip("'\"")) for p in re.split(pattern, inner))))


def _of_others(cell: str, keys: set[str]) -> list[str]:
    """The parts of a cell, if each is a label of its own."""
    readings = (_pieces(cell, pattern) for pattern in _DOUBTFUL)
    return next((p for p in readings if p[1:] and set(map(spelling_key, p)) <= keys), [])


def are_several(cells: Iterable[str], reading: Reading, known: Sequence[str], source: str) -> bool:
    """Whether these labels are findings. Lists that may be names are an error."""
    if reading.several_labels:
        return True
    counts = collections.Counter(filter(None, cells))
    if (
        not counts
        or not TASKS[reading.task or DEFAULT_TASK].has_classes
        or inferred_task([*counts])
    ):
        return False
    names = sorted(set(filter(None, classes_for(counts, reading, known)[0].values())))
    keys = set(map(spelling_key, names))
    piped = collections.Counter(spelling_key(part) for name in names for part in name.split("|"))

    def is_joined(name: str) -> bool:
        if "|" in name:
            return any(piped[spelling_key(part)] > 1 for part in name.split("|"))
        return bool(re.fullmatch(r"\[.+,.+\]", name) or _of_others(name, keys))

    if not (joined := [name for name in names if name not in known and is_joined(name)]):
        return False
    if reading.task is None and all(re.search(r"[|;]|\D,|^\[", name) for name in joined):
        return True
    heading = (
        f"{source} looks multi-label: some labels join others. If an image can have several "
        f"findings, give {arg('task', 'multilabel')}. If not, leave these out with "
        f"{arg('ignore_label')}, or give each a name of its own with {arg('rename_label')}."
    )
    raise InputError(listed(heading, joined, 10))


def _ignored(reading: Reading) -> set[str]:
    return {spelling_key(label) for label, new in requests_of(reading).items() if new is None}


def from_cells(cells: Sequence[str], reading: Reading, known: Sequence[str]) -> Findings:
    """What a cell does not name is absent, unless the cell is blank or ignored as a whole."""
    distinct, ignored = collections.Counter(cells), _ignored(reading)
    whole = set(map(spelling_key, [*known, *requests_of(reading)]))
    text = "".join(distinct)
    separator = next((marks for marks in ("[|;]", ",") if re.search(marks, text)), "$^")
    pieces = {
        cell: [cell] if cell in known else _pieces(cell, "[|;,]" if cell[:1] == "[" else separator)
        for cell in distinct
    }
    keys = whole | {spelling_key(piece) for some in pieces.values() for piece in some}

    def split_again(piece: str) -> list[str]:
        """Someone else's separator, such as the comma of `Edema, Mass` beside `Edema|Mass`."""
        if spelling_key(piece) in whole or not (inner := _pieces(piece, _DOUBTFUL[0])):
            return [piece]
        if others := _of_others(piece, keys):
            return others
        if inner[1:] and keys & set(map(spelling_key, inner)):
            raise InputError(
                f"The label {piece!r} may be one finding or several. Separate findings by |, or "
                f"keep it as one with {arg('rename_label', f'{piece}={piece}')}."
            )
        return [piece]

    def parts(cell: str) -> list[str]:
        names = (name for piece in pieces[cell] for name in split_again(piece))
        return [name for name in names if spelling_key(name) not in NO_FINDING or name in known]

    named = {cell: parts(cell) for cell in distinct if cell and spelling_key(cell) not in ignored}
    spellings = sorted({part for some in named.values() for part in some} | set(known))
    patterns = {
        cell: [int(name in named[cell]) if cell in named else UNKNOWN for name in spellings]
        for cell in distinct
    }
    rows = np.array([patterns[cell] for cell in cells], "int64").reshape(len(cells), -1)
    findings = renamed(rows, spellings, reading, known, set(distinct) - set(named))
    if empty := [repr(cell) for cell, some in named.items() if not some]:
        findings.notes.append(f"Read as having no finding: {', '.join(empty)}.")
    if "" in distinct:
        findings.notes.append(
            "A blank label is unknown. Write No Finding for an image that has none."
        )
    return findings


def from_columns(
    cells: Sequence[Sequence[str]], names: Sequence[str], reading: Reading, known: Sequence[str]
) -> Findings:
    ignored, values = _ignored(reading), {}
    for row in cells:
        for name, cell in zip(names, row, strict=True):
            if cell in values:
                continue
            unknown = cell in ("", UNSETTLED) or spelling_key(cell) in ignored
            if not unknown and mark(cell) is None:
                raise InputError(
                    f"The column {name} holds {cell!r}, not 0 or 1. If that means unknown, give "
                    f"{arg('ignore_label', cell)}."
                )
            values[cell] = UNKNOWN if unknown else int(bool(mark(cell)))
    rows = np.array([[values[cell] for cell in row] for row in cells], "int64")
    blank = np.array(cells, object) == ""
    unstated = (rows == 1).any(axis=0) & ~(rows == 0).any(axis=0) & blank.any(axis=0)
    rows[blank & unstated] = 0
    ignored = {cell for cell in values if values[cell] == UNKNOWN} - {UNSETTLED}
    findings = renamed(rows, names, reading, known, ignored)
    if absent := list(itertools.compress(names, unstated)):
        findings.notes.append(
            f"A blank was read as absent under {abbreviated(absent)}: they have no 0."
        )
    return findings


def renamed(
    rows: np.ndarray,
    names: Sequence[str],
    reading: Reading,
    known: Sequence[str],
    unknown: Iterable[str] = (),
) -> Findings:
    """Findings left out, renamed and joined as asked. `unknown` are cells that were ignored."""
    counts = dict(zip(names, (rows == 1).sum(axis=0).tolist(), strict=True))
    classes, notes = classes_for(dict.fromkeys(filter(None, unknown), 0) | counts, reading, known)
    notes = [note for note in notes if not note.endswith(": 0 images.")]
    kept = tuple(dict.fromkeys(filter(None, map(classes.get, names))))
    if len(kept) < 2:
        raise InputError(
            f"The multilabel task needs at least two findings, not: {', '.join(kept) or 'none'}."
        )
    columns = []
    for name in kept:
        merged = rows[:, [classes[old] == name for old in names]]
        columns.append(np.where((merged == 1).any(axis=1), 1, merged.min(axis=1)))
    if count := int((np.array(columns) == UNKNOWN).sum()):
        notes.append(
            f"Unknown, and so left out of the loss and the scores: {counted(count, 'label')} of "
            f"{len(rows) * len(kept):,}."
        )
    return Findings(np.stack(columns, axis=1), kept, notes)
