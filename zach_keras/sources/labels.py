"""From labels as they were typed to those of a task. Every source's labels are mapped here."""

import collections
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from ..errors import InputError, arg
from ..notes import Note
from ..notes import reading as notes
from ..quantities import NumberColumn
from ..tasks import DEFAULT_TASK, TASKS, UNKNOWN, Task, inferred_task
from ..tasks.task import LABEL_UNIT
from ..text import spelling_key
from . import findings
from .manifest import ABSENT, LAYOUT, PRESENT, UNSETTLED, Item, Manifest, Role
from .manifest_file import label_name
from .reading import Reading

_MISSING = {"na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown", "unlabelled", "unlabeled"}
_MISSING |= {"-1", "#ref!", "#value!", "#name?", "#div/0!"}
_NUMBER_OF_MARK = {PRESENT: 1, ABSENT: 0, UNSETTLED: UNKNOWN}


def map_labels(manifest: Manifest, known: Sequence[str] = ()) -> None:
    """Settle each item's class or findings, and remove the items whose class is ignored.

    Args:
        manifest: The manifest to change. Its `classes` become those that are left.
        known: A model's classes, whose spelling wins.
    """
    if manifest.findings:
        _map_findings(manifest, findings.marks_from_columns(manifest), known)
        return
    # Arrays state each different label as a class, even one that lists findings.
    stated = [name for name in manifest.classes if manifest.stated or not re.search("[|;]", name)]
    whole = [*known, *stated]
    if manifest.reading.several_labels or not _map_classes(manifest, known, whole):
        _map_findings(manifest, findings.marks_from_labels(manifest, whole), known)


def _map_classes(manifest: Manifest, known: Sequence[str], whole: Sequence[str]) -> bool:
    """Leave out, rename and join classes, and return True; or False if they are lists of findings.

    The `whole` names are known to be no lists.
    """
    items = manifest.labelled_items
    counts = dict.fromkeys(manifest.classes, 0) | collections.Counter(i.label for i in items)
    classes, said = _classes_for(counts, manifest.reading, known)
    names = list(dict.fromkeys(filter(None, classes.values())))
    are_numbers = not TASKS[_task_of(manifest)].has_classes or inferred_task(names)
    may_be_lists = LAYOUT not in manifest.roles and not are_numbers
    if may_be_lists and findings.are_joined(names, manifest.reading, whole):
        return False
    manifest.remove(item for item in items if not classes[item.label])
    for item in items:
        item.label = classes[item.label] or ""
    in_order = list(dict.fromkeys(filter(None, map(classes.get, manifest.classes))))
    manifest.classes = [*in_order, *sorted(set(names) - set(in_order))]
    manifest.notes += said
    return True


def _task_of(manifest: Manifest) -> str:
    return manifest.reading.task or manifest.task or DEFAULT_TASK


def _map_findings(manifest: Manifest, ignored_cells: Iterable[str], known: Sequence[str]) -> None:
    """Leave out, rename and join findings as the user asked."""
    reading, items, names = manifest.reading, manifest.labelled_items, manifest.findings
    if reading.task and not reading.several_labels:
        raise InputError(f"The data is multi-label, so the task cannot be {reading.task}.")
    if not (reading.task or manifest.task):
        manifest.notes.append(notes.findings_inferred())
    rows = collections.Counter(tuple(item.marks) for item in items)
    counts = dict.fromkeys(ignored_cells, 0)
    for column, name in enumerate(names):
        counts[name] = sum(count for row, count in rows.items() if row[column] == PRESENT)
    classes, said = _classes_for(counts, reading, known)
    kept = list(dict.fromkeys(filter(None, map(classes.get, names))))
    if len(kept) < 2:
        raise InputError(
            f"The multilabel task needs at least two findings, not: {', '.join(kept) or 'none'}."
        )

    def joined(row: Sequence[str], new: str) -> str:
        marks = {one for one, old in zip(row, names, strict=True) if classes[old] == new}
        return next(one for one in (PRESENT, UNSETTLED, ABSENT) if one in marks)

    mapped = {row: tuple(joined(row, name) for name in kept) for row in rows}
    for item in items:
        item.marks = mapped[tuple(item.marks)]
    manifest.findings = manifest.classes = kept
    manifest.task = next(name for name, task in TASKS.items() if task.several_labels)
    manifest.notes += said
    if unknown := sum(mapped[row].count(UNSETTLED) * count for row, count in rows.items()):
        manifest.notes.append(notes.unknown_findings(unknown, len(items) * len(kept)))


def encode_labels(
    manifest: Manifest, items: Sequence[Item], known: Sequence[str] = ()
) -> tuple[Task, np.ndarray]:
    """Settle the task, and return it with the labels of these items as a `Split` holds them."""
    reading, classes = manifest.reading, manifest.classes
    if manifest.findings:
        numbers = {row: list(map(_NUMBER_OF_MARK.get, row)) for row in {i.marks for i in items}}
        rows = np.array([numbers[item.marks] for item in items], "int64")
        return TASKS[str(manifest.task)](tuple(classes)), rows
    task = TASKS[_task_of(manifest)]
    if not (reading.task or manifest.task) and (inference := inferred_task(classes)):
        task = inference[0]
        manifest.notes.append(inference[1])
    is_stated_order = task.name in (manifest.task, manifest.stated.get("task"))
    order = known or (manifest.stated.get("classes", classes) if is_stated_order else ())
    column = NumberColumn.answered(label_name(manifest), reading.number_answers)
    names, values, inferred = task.converted(classes, order, reading.class_order, column)
    origin = reading.origin("class_order", stored=bool(order))
    manifest.roles |= {name: Role(text, origin) for name, text in inferred.items()}
    if LABEL_UNIT in inferred:
        manifest.settings["label_unit"] = inferred[LABEL_UNIT]
    manifest.task, manifest.classes = task.name, names if task.has_classes else ()
    index = {name: number for number, name in enumerate(classes)}
    return task(names), values[[index[item.label] for item in items]]


def _by_key(names: Iterable[str]) -> Mapping[str, str]:
    """Index names by `spelling_key`. The last spelling wins."""
    return {spelling_key(name): name for name in names}


def _check_stored_renames(
    reading: Reading, present: Mapping[str, str], known: Sequence[str]
) -> None:
    """Ask if the labels are all the model's classes, and so may have been renamed already."""
    if not present.keys() <= _by_key(known).keys():
        return
    for old, new in reading.stored.get("relabelled", {}).items():
        is_renamed = new and spelling_key(old) in present and spelling_key(old) != spelling_key(new)
        if is_renamed and old not in reading.given_relabelling:
            raise InputError(
                f"In training, the label {old!r} was renamed to {new!r}, and the model has a class "
                f"{old!r} too. Say which is meant here: {arg('rename_label', f'{old}={new}')}, or "
                f"{arg('rename_label', f'{old}={old}')}."
            )


def _classes_for(
    counts: Mapping[str, int], reading: Reading, known: Sequence[str]
) -> tuple[dict[str, str | None], list[Note]]:
    """Return the class of each spelling, or None if it is left out, and notes on what was done.

    Args:
        counts: The number of images with each spelling.
        reading: For the labels to ignore and to rename.
        known: A model's classes.
    """
    requests, present, said = reading.relabelling, _by_key(counts), []
    _check_stored_renames(reading, present, known)
    for label, new in reading.given_relabelling.items():
        if spelling_key(label) not in present:
            said.append(notes.label_not_found(label, new is None, list(counts)))
    fixed = [*filter(None, requests.values()), *known]
    # Otherwise the most common spelling names a class, and the shortest that of a number.
    by_rank = sorted(counts, key=lambda s: (len(s) * s[-1:].isdigit(), -counts[s], s), reverse=True)
    spellings, asked = _by_key([*by_rank, *fixed]), _by_key(requests)
    classes: dict[str, str | None] = {}
    merged = collections.defaultdict(list)
    for spelling, count in counts.items():
        key = spelling_key(spelling)
        request = spelling if spelling in requests else asked.get(key)
        if request is not None:
            classes[spelling] = requests[request]
            said += [notes.relabelled(spelling, requests[request], count)] if count else []
        elif spelling in fixed or spelling == spellings[key]:
            classes[spelling] = spelling
        else:
            classes[spelling] = spellings[key]
            merged[spellings[key]].append(spelling)
    said += [notes.label_spellings(name, others) for name, others in merged.items()]
    for name in dict.fromkeys(filter(None, classes.values())):
        if name.casefold() in _MISSING and name not in fixed:
            said.append(notes.class_may_mean_missing(name))
    if not any(classes.values()):
        raise InputError(f"{arg('ignore_label')} leaves no images.")
    return classes, said
