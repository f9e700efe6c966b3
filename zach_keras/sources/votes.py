"""One label for an image from a table that has several rows for it, or lists in its cells."""

import ast
import collections
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..errors import InputError, arg, counted, listed
from ..tasks import DEFAULT_TASK, TASKS
from ..text import clean, spelling_key
from .cells import as_text
from .columns import header_key, mark
from .findings import NO_FINDING, UNSETTLED
from .listing import Item, Listing, Reading

_READER = re.compile(
    r"(rad|radiologist|reader|rater|annotator|grader|observer|labell?er|reviewer|expert|pathologist)"
    r"(id|name|no)?"
)
_BOX = re.compile(r"[xy](min|max|1|2|center|centre)|bbox.*|box(es)?|encodedpixels|rle")
_NAME_KEYS = ("label", "labels", "name", "class", "category", "finding", "findings", "choices")
_OFTEN = 0.1
"""If a smaller share of the images have rows that differ, those are taken for mistakes."""
Marks = dict[str, bool]
"""By finding, whether it is present."""


def _names_in(value: Any) -> Marks:
    """From a list of names or of objects, or from an object of yes and no."""
    if isinstance(value, list | tuple | set):
        return {name: mark for item in value for name, mark in _names_in(item).items()}
    if not isinstance(value, dict):
        return {text: True} if (text := as_text(value)) else {}
    if keys := [key for key in value if header_key(str(key)) in _NAME_KEYS]:
        return _names_in(value[keys[0]])
    if None in (flags := [mark(as_text(cell)) for cell in value.values()]):
        raise InputError(f"It is not clear which findings the label {value} names. List them.")
    return {clean(str(name)): bool(flag) for name, flag in zip(value, flags, strict=True)}


def listed_names(cell: str) -> Marks | None:
    """Of a cell that holds JSON or a Python list."""
    for parse in (json.loads, ast.literal_eval) if cell[:1] in ("[", "{", "(") else ():
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        return _names_in(value) if isinstance(value, list | tuple | set | dict) else None
    return None


def by_image(items: Sequence[Item], reading: Reading) -> list[list[Item]]:
    rows = collections.defaultdict(list)
    for item in items:
        case = item.columns.get(reading.case_by or "")
        rows[item.name, item.patient, item.split, item.row, case].append(item)
    return list(rows.values())


def settle(listing: Listing, reading: Reading, known: Sequence[str]) -> None:
    """Give all the rows of an image the same label, or the same marks."""
    items, images = listing.items, by_image(listing.items, reading)
    lists = {cell: listed_names(cell) for cell in {item.label for item in items} - set(known)}
    has_lists = any(names is not None for names in lists.values())
    differing = [
        rows for rows in images if len({(spelling_key(i.label), *i.marks) for i in rows}) > 1
    ]
    if not has_lists and not differing:
        return
    headers = list(items[0].columns)
    reader = next((header for header in headers if _READER.fullmatch(header_key(header))), "")

    def said(item: Item) -> Marks:
        if (names := lists.get(item.label)) is None:
            names = {item.label: True} if item.label and item.label != "nan" else {}
        return names

    def positives(rows: Sequence[Item]) -> set[str]:
        return {spelling_key(name) for item in rows for name, yes in said(item).items() if yes}

    readings = [some for rows in images for some in _by_reader(rows, reader)]
    labels = positives(items)
    several = sum(len(positives(rows)) > 1 for rows in readings)
    is_shown = (
        has_lists or any(map(_BOX.fullmatch, map(header_key, headers))) or labels & NO_FINDING
    )
    is_often = several >= max(2, _OFTEN * len(images)) and len(labels) > 2
    empty = any(names is not None and not any(names.values()) for names in lists.values())
    are_findings = (several and (is_shown or is_often)) or empty
    if listing.findings:
        _vote_on_columns(listing, differing, reader)
    elif reading.several_labels or (reading.task is None and are_findings):
        _vote_on_findings(listing, images, reader, said, lists)
    elif TASKS[reading.task or DEFAULT_TASK].has_classes:
        for item in items:
            item.label = "|".join(name for name, yes in said(item).items() if yes)
        if reader or len(differing) >= max(2, _OFTEN * len(images)):
            _vote_on_class(listing, differing, reading)


def _by_reader(rows: Sequence[Item], reader: str) -> list[list[Item]]:
    readers = collections.defaultdict(list)
    for item in rows:
        readers[item.columns.get(reader)].append(item)
    return list(readers.values())


def _majority(votes: Sequence[bool]) -> str:
    """As a cell of a yes-or-no column. A tie is unknown."""
    return UNSETTLED if 2 * sum(votes) == len(votes) else str(int(2 * sum(votes) > len(votes)))


def _note_disagreement(listing: Listing, names: Sequence[str], rule: str) -> None:
    heading = f"The readers disagree on {counted(len(names), 'image')}. {rule}"
    listing.notes += [listed(heading, names, 10)] if names else []


_BY_MAJORITY = "A finding counts if most of an image's readers saw it, and a tie is unknown."


def _vote_on_findings(
    listing: Listing,
    images: Sequence[Sequence[Item]],
    reader: str,
    said: Callable[[Item], Marks],
    lists: Mapping[str, Marks | None],
) -> None:
    """A reader saw all that their rows name, and nothing else."""

    def parts(item: Item) -> Marks:
        if lists.get(item.label) is not None:
            return said(item)
        return {clean(part): True for name in said(item) for part in re.split("[|;]", name) if part}

    counts = collections.Counter(name for item in listing.items for name in parts(item))
    spelled = {spelling_key(name): name for name, _ in counts.most_common()[::-1]}
    keys, disputed = sorted(spelled.keys() - NO_FINDING, key=spelled.__getitem__), []
    for rows in images:
        judged = [item for item in rows if said(item) or lists.get(item.label) is not None]
        seen = [
            {spelling_key(name) for item in some for name, yes in parts(item).items() if yes}
            for some in _by_reader(judged, reader)
        ]
        disputed += [rows[0].name] if any(one != seen[0] for one in seen) else []
        cells = [_majority([key in one for one in seen]) for key in keys]
        for item in rows:
            item.label, item.marks = "", cells
    listing.findings = [spelled[key] for key in keys]
    _note_disagreement(listing, disputed, _BY_MAJORITY)


def _vote_on_columns(listing: Listing, differing: Sequence[Sequence[Item]], reader: str) -> None:
    """Without a column of readers, an image's rows add up."""
    for rows in differing:
        cells = []
        for column, first in enumerate(rows[0].marks):
            marked = ([mark(i.marks[column]) for i in some] for some in _by_reader(rows, reader))
            votes = [any(flags) for flags in marked if set(flags) != {None}]
            cells.append(
                _majority(votes) if any(item.marks[column] != first for item in rows) else first
            )
        for item in rows:
            item.marks = cells
    _note_disagreement(listing, [rows[0].name for rows in differing if reader], _BY_MAJORITY)


def _vote_on_class(listing: Listing, differing: Sequence[Sequence[Item]], reading: Reading) -> None:
    ties = []
    for rows in differing:
        labels = {spelling_key(item.label): item.label for item in rows}
        votes = collections.Counter(spelling_key(item.label) for item in rows if item.label)
        (first, most), (_, second) = [*votes.most_common(2), ("", 0)][:2]
        ties += [f"{rows[0].name}: {', '.join(labels.values())}"] if most == second else []
        for item in rows:
            item.label = "" if most == second else labels[first]
    if ties and not reading.skip_bad:
        heading = (
            f"The rows of {counted(len(ties), 'image')} disagree, with no majority. Settle them, "
            f"or leave them out with {arg('skip_bad', True)}. If each row is a finding, give "
            f"{arg('task', 'multilabel')}."
        )
        raise InputError(listed(heading, ties, 10))
    _note_disagreement(
        listing, [rows[0].name for rows in differing], "The most frequent label counts."
    )
