"""From the manifest of labelled data to a `Dataset`, whether its pixels are in files or arrays."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..decoding.rule import Size
from ..errors import InputError, arg
from ..notes import reading as notes
from ..sources import patient_rivals
from ..sources.cases import settle_cases
from ..sources.gathering import gather
from ..sources.labels import encode_labels, label_name, map_labels
from ..sources.manifest import ABSENT, CASES, PRESENT, UNSETTLED, Item, Manifest
from ..sources.patients import find_patients, group_items
from ..sources.reading import TABLE_OPTIONS, Reading, StoredReading, is_none
from ..tasks import DEFAULT_TASK, UNKNOWN, Task
from .covariates import header_in
from .dataset import SPLITS, Dataset, Split, content_checksum, objects
from .reader import decode, in_rows

_MARKS = {1: PRESENT, 0: ABSENT, UNKNOWN: UNSETTLED}


def from_files(manifest: Manifest, name: str, size: Size, known: Sequence[str]) -> Dataset:
    """Resolve a manifest, and decode its labelled files. `known` are a model's classes."""
    gather(manifest, size)
    map_labels(manifest, known)
    items, decoded = decode(manifest, manifest.labelled_items, size)
    _drop_empty_classes(manifest)
    task, labels = encode_labels(manifest, items, known)
    _resolve_patients(manifest, task.strata(labels))
    if manifest.findings:  # The images of a case have pooled their findings since.
        labels = encode_labels(manifest, items)[1]
    rows = in_rows(manifest, items, decoded)
    firsts, place = [some[0] for some in rows.items], {item: n for n, item in enumerate(items)}
    groups, patients = [item.group for item in firsts], set(rows.patients) - {""}
    has_groups = patients or len(set(groups)) < len(groups)
    whole = Split(
        rows.images,
        labels[[place[item] for item in firsts]],
        objects(rows.names),
        objects(groups) if has_groups else None,
        {header: objects(cells) for header, cells in rows.columns.items()},
        objects(rows.files or ()),
        task.name,
        manifest.decoding,
        anonymous=np.array([group not in patients for group in groups]) if has_groups else None,
        items=objects(list(map(tuple, rows.items))),
    )
    if count := manifest.count_unlabelled():
        manifest.notes.append(notes.unlabelled_pool(count, whole.kind.name))
    sides = np.array(_sides(manifest, firsts))
    train, val, test = (whole.take(np.flatnonzero(sides == s)) or None for s in SPLITS)
    checksum = content_checksum(train, val, test, class_names=task.names)
    dataset = Dataset(name, task.names, checksum, train, val, test, task=task.name)
    return _described(dataset, manifest)


def _drop_empty_classes(manifest: Manifest) -> None:
    present = {item.label for item in manifest.items}
    if not manifest.findings and (lost := [n for n in manifest.classes if n not in present]):
        manifest.notes.append(notes.classes_lost(lost))
        manifest.classes = [name for name in manifest.classes if name in present]


def _resolve_patients(manifest: Manifest, strata: np.ndarray) -> None:
    """Find the patients, and group the items. `strata` are the labelled items' classes."""
    find_patients(manifest)
    patient_rivals.drop_counter(manifest, strata)
    patient_rivals.separate_sites(manifest, strata)
    if CASES in manifest.roles:
        settle_cases(manifest)
    group_items(manifest.items)
    patient_rivals.ask_about_rivals(manifest, strata)


def _sides(manifest: Manifest, items: Sequence[Item]) -> list[str]:
    """Return each item's split. One that has none follows its group, or else is trained on."""
    of_group = {item.group: item.split for item in items if item.split}
    sides = [item.split or of_group.get(item.group, "train") for item in items]
    blank = [(item.name, side) for item, side in zip(items, sides, strict=True) if not item.split]
    if of_group and blank:
        held_out = sum(side != "train" for _, side in blank)
        manifest.notes.append(notes.blank_splits([name for name, _ in blank], held_out))
    return sides


def _described(dataset: Dataset, manifest: Manifest) -> Dataset:
    """Add the manifest to a data set, with all that it says about how the data was read."""
    reading = manifest.reading
    for answer in reading.number_answers.get("missing_code", ()):
        if column := answer.rpartition("=")[0]:
            header_in({label_name(manifest): (), **dataset.columns}, column, arg("missing_code"))
    settings: StoredReading = {**manifest.settings, **reading.number_answers}
    settings["relabelled"] = settings.get("relabelled", {}) | reading.relabelling
    return dataclasses.replace(
        dataset,
        notes=tuple(dict.fromkeys(manifest.notes)),
        inferred={name: str(role) for name, role in manifest.roles.items()},
        reading=settings,
        manifest=manifest,
    )


def from_arrays(source: Dataset, reading: Reading, known: Sequence[str]) -> Dataset:
    """Apply the options to data whose pixels are at hand. `known` are a model's classes."""
    reading.refuse((*TABLE_OPTIONS, "layout", "case_by"), "arrays")
    if is_none(reading.group_by):
        source = source.with_splits(lambda split: dataclasses.replace(split, groups=None))
    elif reading.group_by and source.groups is None:
        raise InputError(
            f"{source.name} names no patients. {arg('group_by')} needs a folder or a table."
        )
    source = _with_items(source)
    manifest = _manifest_of(source, reading)
    if not source.target.has_classes:  # Its numbers need no mapping, and text would round them.
        if reading.task not in (None, source.task):
            raise InputError(
                f"{source.name} is for {source.task}, so the task cannot be {reading.task}."
            )
        return _described(source, manifest)
    as_given = [(item.label, item.marks) for item in manifest.items]
    map_labels(manifest, known)
    is_unchanged = [(item.label, item.marks) for item in manifest.items] == as_given
    is_unchanged &= tuple(manifest.classes) == source.class_names
    task, labels = encode_labels(manifest, manifest.labelled_items, known)
    place = {item: number for number, item in enumerate(manifest.labelled_items)}

    def relabelled(split: Split) -> Split | None:
        numbers = np.array([place.get(items[0], -1) for items in split.listed_items])
        if (numbers < 0).any():
            split, numbers = split.take(np.flatnonzero(numbers >= 0)), numbers[numbers >= 0]
        changes = {"labels": labels[numbers], "task": task.name}
        return dataclasses.replace(split, **changes) if len(split) else None

    changes: dict[str, Any] = {"class_names": task.names, "task": task.name}
    if not is_unchanged or task.names != source.class_names:
        how = repr([task.names, reading.relabelling])
        changes["checksum"] = content_checksum(class_names=[source.checksum, how])
    if source.official and not is_unchanged:
        changes |= {"name": f"{source.name}-relabelled", "official": False}
    return _described(source.with_splits(relabelled, **changes), manifest)


def _with_items(dataset: Dataset) -> Dataset:
    """Give each row items of its own, with its present label, split and patient."""
    is_split = list(dict(dataset.splits())) != ["train"]
    splits: dict[str, Any] = {}
    for side, split in dataset.splits():
        rows = _copied_items(split, side)
        for items, patient in zip(rows, split.patients, strict=True):
            for item in items:
                item.patient, item.split = patient, side if is_split else ""
        _write_labels(rows, split.labels, dataset.target)
        splits[side] = dataclasses.replace(split, items=objects(rows))
    return dataclasses.replace(dataset, **splits)


def _copied_items(split: Split, side: str) -> list[tuple[Item, ...]]:
    """Copy the items of each row, or make one if the split does not come from a manifest."""
    if split.items is not None:
        return [tuple(map(dataclasses.replace, items)) for items in split.items]
    prefix = f"{side} " if split.paths is None else ""
    items = [Item("", f"{prefix}{name}") for name in split.names()]
    for header, cells in split.columns.items():
        for item, cell in zip(items, cells, strict=True):
            item.columns[header] = str(cell)
    return [(item,) for item in items]


def _write_labels(rows: Sequence[Sequence[Item]], labels: np.ndarray, task: Task) -> None:
    """Give the items of each row its label as text, or its marks."""
    if task.several_labels:
        typed = [("", tuple(map(_MARKS.__getitem__, row))) for row in labels.tolist()]
    else:
        typed = [(text, ()) for text in task.texts(labels)]
    for items, (label, marks) in zip(rows, typed, strict=True):
        for item in items:
            item.label, item.marks = label, marks


def _manifest_of(dataset: Dataset, reading: Reading) -> Manifest:
    """List a data set's rows. One that was read from files keeps its roles and its pool."""
    items = [item for _, split in dataset.splits() for row in split.listed_items for item in row]
    earlier, task = dataset.manifest or Manifest([]), dataset.target
    return Manifest(
        items + earlier.unlabelled().items,
        reading.replace(group_by=reading.group_by or earlier.reading.group_by),
        dict(earlier.roles),
        list(dataset.notes),
        dataset.reading.copy(),
        classes=task.names if task.has_classes else (),
        findings=task.names if task.several_labels else (),
        task=None if task.name == DEFAULT_TASK else task.name,
        kind=dataset.kind,
        decoding=earlier.decoding,
    )
