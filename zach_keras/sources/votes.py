"""One label for an item from a table that has several rows for it, or lists in its cells."""

import ast
import collections
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from ..errors import InputError, arg, counted, listed
from ..notes import reading as notes
from ..tasks import DEFAULT_TASK, TASKS
from ..text import clean, spelling_key
from .cells import as_text
from .columns import header_key, mark
from .findings import NO_FINDING
from .manifest import ABSENT, PRESENT, UNSETTLED, Item, Manifest

_READER = re.compile(
    r"(rad|radiologist|reader|rater|annotator|grader|observer|labell?er|reviewer|expert|pathologist)"
    r"(id|name|no)?"
)
_BOX = re.compile(r"[xy](min|max|1|2|center|centre)|bbox.*|box(es)?")
_MASK = re.compile(r"(masks?|roi|seg|segmentation|region)(path|file|filename|name)?")
_OFTEN = 0.1
"""If a smaller share of the images have rows that differ, those are taken for mistakes."""

Lists = Mapping[str, list[str] | None]
"""For each label, the names that it lists; or None if it is not a list."""


def _listed_names(cell: str) -> list[str] | None:
    """Return the names in a cell that holds a JSON or Python list, and None for any other cell."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith(("[", "{", "(")) else ():
        try:
            value = parse(cell)
        except (ValueError, SyntaxError, TypeError, RecursionError):
            continue
        if not isinstance(value, list | tuple | set | dict):
            return None
        if isinstance(value, dict) or any(isinstance(one, dict | list) for one in value):
            raise InputError(
                f"The label {cell[:80]} is nested JSON. Write each label as a class, or as "
                "findings such as Edema|Mass, as manifest.csv does."
            )
        return list(filter(None, map(as_text, value)))
    return None


def _by_item(manifest: Manifest) -> list[list[Item]]:
    """Group the rows that are about the same file and region."""
    rows = collections.defaultdict(list)
    case_by = manifest.reading.case_by or ""
    for item in manifest.items:
        place = item.patient, item.split, item.row, item.columns.get(case_by)
        rows[item.name, item.mask, place].append(item)
    return list(rows.values())


def one_row_each(manifest: Manifest, known: Sequence[str]) -> None:
    """Make one item of each image's rows. Those that differ by mistake stay, and are reported."""
    labelled = {(item.name, item.mask) for item in manifest.labelled_items}
    manifest.remove(i for i in manifest.items if not i.is_labelled and (i.name, i.mask) in labelled)
    images = _by_item(manifest)
    _settle(manifest, [rows for rows in images if rows[0].is_labelled], known)
    repeated = [
        rows for rows in images if len(rows) > 1 and len({(i.label, *i.marks) for i in rows}) == 1
    ]
    if repeated:
        manifest.remove(item for rows in repeated for item in rows[1:])
        manifest.notes.append(notes.rows_joined(len(repeated)))


def _settle(manifest: Manifest, images: Sequence[Sequence[Item]], known: Sequence[str]) -> None:
    """Give all the rows of an image the same label, or the same marks."""
    reading, items = manifest.reading, manifest.labelled_items
    whole = {*known, *manifest.classes}
    lists = {cell: _listed_names(cell) for cell in {item.label for item in items} - whole}
    has_lists = any(names is not None for names in lists.values())
    differing = [
        rows for rows in images if len({(spelling_key(i.label), *i.marks) for i in rows}) > 1
    ]
    if not has_lists and not differing:
        return
    reader = _header_like(_READER, manifest.headers)
    are_many = len(differing) >= max(2, _OFTEN * len(images))
    if not (reader or reading.several_labels):
        _ask_about_regions(manifest, differing)
    if manifest.findings:
        _vote_on_columns(manifest, differing, reader)
    elif reading.several_labels or (
        reading.task is None and _are_findings(manifest, images, reader, lists)
    ):
        _vote_on_findings(manifest, images, reader, lists)
    elif TASKS[reading.task or DEFAULT_TASK].has_classes:
        for item in items:
            item.label = "|".join(_said(item, lists))
        if reader:
            _vote_on_class(manifest, differing)
        elif are_many:
            raise InputError(_disagreement(differing))


def _header_like(pattern: re.Pattern[str], headers: Iterable[str]) -> str:
    return next((header for header in headers if pattern.fullmatch(header_key(header))), "")


def _ask_about_regions(manifest: Manifest, differing: Sequence[Sequence[Item]]) -> None:
    """Refuse to join rows whose labels may each be about a mask of its own."""
    header = _header_like(_MASK, manifest.headers)
    if any(len({item.columns.get(header) for item in rows}) > 1 for rows in differing):
        raise InputError(
            f"Some images have several rows, which differ in their label and under {header}. If "
            f"each row is a lesion, give {arg('mask_column', header)}. If the labels are findings "
            f"of the whole image, give {arg('task', 'multilabel')}."
        )


def _disagreement(differing: Sequence[Sequence[Item]]) -> str:
    heading = (
        f"The rows of {counted(len(differing), 'image')} disagree. If each row is a finding, give "
        f"{arg('task', 'multilabel')}, and if it is a lesion, {arg('mask_column')}. If each is a "
        "reader's opinion, add a column called reader. Otherwise keep one row for each image."
    )
    lines = [f"{rows[0].name}: {', '.join(item.label for item in rows)}" for rows in differing]
    return listed(heading, lines, 10)


def _said(item: Item, lists: Lists) -> list[str]:
    names = lists.get(item.label)
    return [item.label] if names is None else names


def _are_findings(
    manifest: Manifest, images: Sequence[Sequence[Item]], reader: str, lists: Lists
) -> bool:
    """Say whether the different labels of one image add up, and are not rival opinions."""

    def labels_of(rows: Iterable[Item]) -> set[str]:
        return {spelling_key(name) for item in rows for name in _said(item, lists)}

    if [] in lists.values():
        return True
    several = sum(len(labels_of(some)) > 1 for rows in images for some in _by_reader(rows, reader))
    labels = labels_of(manifest.labelled_items)
    has_lists = any(names is not None for names in lists.values())
    is_shown = has_lists or _header_like(_BOX, manifest.headers) or labels & NO_FINDING
    is_often = several >= max(2, _OFTEN * len(images)) and len(labels) > 2
    return bool(several and (is_shown or is_often))


def _by_reader(rows: Sequence[Item], reader: str) -> list[list[Item]]:
    readers = collections.defaultdict(list)
    for item in rows:
        readers[item.columns.get(reader)].append(item)
    return list(readers.values())


def _majority(votes: Sequence[bool]) -> str:
    if 2 * sum(votes) == len(votes):
        return UNSETTLED
    return PRESENT if 2 * sum(votes) > len(votes) else ABSENT


def _vote_on_findings(
    manifest: Manifest, images: Sequence[Sequence[Item]], reader: str, lists: Lists
) -> None:
    """Take it that a reader saw all that their rows name, and nothing else."""

    def findings_of(item: Item) -> list[str]:
        if (names := lists.get(item.label)) is not None:
            return names
        return [clean(part) for part in re.split("[|;]", item.label) if part]

    counts = collections.Counter(name for item in manifest.items for name in findings_of(item))
    spelled = {spelling_key(name): name for name, _ in reversed(counts.most_common())}
    keys, disputed = sorted(spelled.keys() - NO_FINDING, key=spelled.__getitem__), []
    for rows in images:
        seen = [
            {spelling_key(name) for item in some for name in findings_of(item)}
            for some in _by_reader(rows, reader)
        ]
        if any(one != seen[0] for one in seen):
            disputed.append(rows[0].name)
        marks = [_majority([key in one for one in seen]) for key in keys]
        for item in rows:
            item.label, item.marks = "", marks
    manifest.findings = [spelled[key] for key in keys]
    if disputed:
        manifest.notes.append(notes.readers_disagree_on_findings(disputed))


def _vote_on_columns(manifest: Manifest, differing: Sequence[Sequence[Item]], reader: str) -> None:
    """Vote on each finding. Without a column of readers, an image's rows add up."""
    for rows in differing:
        cells = []
        for column, first in enumerate(rows[0].marks):
            marked = ([mark(i.marks[column]) for i in some] for some in _by_reader(rows, reader))
            votes = [any(flags) for flags in marked if set(flags) != {None}]
            is_disputed = any(item.marks[column] != first for item in rows)
            cells.append(_majority(votes) if is_disputed else first)
        for item in rows:
            item.marks = cells
    if reader and differing:
        manifest.notes.append(notes.readers_disagree_on_findings([r[0].name for r in differing]))


def _vote_on_class(manifest: Manifest, differing: Sequence[Sequence[Item]]) -> None:
    """Take the most frequent label. With `skip_bad`, a tie leaves an image unlabelled."""
    ties = []
    for rows in differing:
        labels = {spelling_key(item.label): item.label for item in rows}
        votes = collections.Counter(spelling_key(item.label) for item in rows)
        (first, most), (_, second) = [*votes.most_common(2), ("", 0)][:2]
        if most == second:
            ties.append(f"{rows[0].name}: {', '.join(labels.values())}")
        for item in rows:
            item.label = "" if most == second else labels[first]
    if ties and not manifest.reading.skip_bad:
        heading = (
            f"The rows of {counted(len(ties), 'image')} disagree, with no majority. Settle them, "
            f"or leave them out with {arg('skip_bad', True)}. If each row is a finding, give "
            f"{arg('task', 'multilabel')}."
        )
        raise InputError(listed(heading, ties, 10))
    if differing:
        manifest.notes.append(notes.readers_disagree_on_class([r[0].name for r in differing]))
