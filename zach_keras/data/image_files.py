"""A data set from a folder or a table of image files: listed, then decoded."""

import collections
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..decoding.rule import Decoding, Size
from ..sources import findings
from ..sources.folder import list_folder
from ..sources.gathering import gather
from ..sources.labels import classes_for, requests_of
from ..sources.listing import Item, Listing, Reading
from ..sources.patients import patients_of
from ..sources.split_tables import list_splits, split_tables
from ..sources.table import list_table
from ..tasks import task_type
from .cases import Cases
from .dataset import SPLITS, Dataset, Split, content_checksum
from .reader import read_listed


def _column(values: Sequence[object]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def load_files(
    source: Path | pd.DataFrame,
    size: Size,
    reading: Reading,
    known: Sequence[str] = (),
) -> Dataset:
    """`known` are a model's classes, which settle a layout and a spelling."""
    if isinstance(size, Decoding):
        reading = dataclasses.replace(reading, mask_column=reading.mask_column or size.mask_column)
    is_folder = isinstance(source, Path) and source.is_dir()
    if isinstance(source, Path) and is_folder:
        name, tables = source.resolve().name, {} if reading.layout else split_tables(source)
        is_folder = not tables
        listing = (
            list_splits(source, tables, reading, known)
            if tables
            else list_folder(source, reading, known)
        )
    else:
        name = source.stem if isinstance(source, Path) else "table"
        listing = list_table(source, reading, known)
    kind, case_by = gather(listing, reading, size)
    table = "" if is_folder else str(source) if isinstance(source, Path) else "The table"
    labels, names = _labels(listing, reading, known, table)
    decoded = read_listed(listing, size, kind, reading)
    items, files = listing.items, decoded.facts
    if (labels := labels[decoded.rows]).ndim == 1:
        present, labels = np.unique(labels, return_inverse=True)
        if lost := [names[index] for index in np.setdiff1d(np.arange(len(names)), present)]:
            listing.notes.append(f"No usable image is left of: {', '.join(lost)}.")
        names = tuple(names[index] for index in present)
    headers = dict.fromkeys(header for item in items for header in item.columns)
    whole = Split(
        decoded.images,
        labels,
        _column([item.name for item in items]),
        patients_of(listing, [facts.patient for facts in files], reading),
        {header: _column([item.columns.get(header, "") for item in items]) for header in headers},
        _column(files),
    )
    if kind.joins_files:
        whole, items = _in_cases(whole, items, names)
    if whole.groups is not None:
        whole = dataclasses.replace(whole, anonymous=np.array([g[0] == "(" for g in whole.groups]))
    parts = [[row for row, item in enumerate(items) if item.split == side] for side in SPLITS]
    train, val, test = (whole.take(part) if part else None for part in parts)
    return Dataset(
        name,
        names,
        content_checksum(train, val, test, class_names=names),
        train,
        val,
        test,
        notes=tuple(listing.notes),
        decoding=decoded.decoding.replace(
            case_by=case_by, mask_column=reading.mask_column
        ).as_dict(),
        inferred=listing.inferred,
        reading={**listing.settings, "relabelled": requests_of(reading)},
    )


def _labels(
    listing: Listing, reading: Reading, known: Sequence[str], table: str
) -> tuple[np.ndarray, tuple[str, ...]]:
    """Each item's label, and the classes. Items whose class is ignored are taken out."""
    cells, several = [item.label for item in listing.items], None
    if listing.findings:
        marks = [item.marks for item in listing.items]
        several = findings.from_columns(marks, listing.findings, reading, known)
    elif findings.are_several(cells if table else (), reading, known, table):
        several = findings.from_cells(cells, reading, known)
    if several:
        listing.notes += several.notes if reading.task else [findings.INFERRED, *several.notes]
        return several.rows, several.names
    classes, notes = classes_for(collections.Counter(cells), reading, known)
    names = tuple(sorted(set(filter(None, classes.values()))))
    numbers = {name: number for number, name in enumerate(names)}
    index = {label: numbers[new] for label, new in classes.items() if new}
    listing.notes += notes
    listing.items = [item for item in listing.items if item.label in index]
    return np.array([index[item.label] for item in listing.items]), names


def _in_cases(files: Split, items: list[Item], names: Sequence[str]) -> tuple[Split, list[Item]]:
    """One row a case, and its first item. A finding is known if any of its images says."""
    cases, labels = Cases.of(items), files.labels
    texts = task_type(labels)(tuple(names)).texts(labels)

    def conflict(rows: list[int]) -> bool:
        return bool(((labels[rows] != labels[rows].max(axis=0)) & (labels[rows] >= 0)).any())

    cases.check_same(items, "label", texts, conflict)
    cases.check_same(items, "split", [item.split for item in items])
    groups = None
    if files.groups is not None:
        known = ["" if patient.startswith("(") else patient for patient in files.groups]
        cases.check_same(items, "patient", known)
        groups = _column(
            [max(known[n] for n in rows) or files.groups[rows[0]] for rows in cases.rows]
        )

    whole = Split(
        cases.images(files.images),
        np.array([labels[rows].max(axis=0) for rows in cases.rows]),
        _column(cases.names),
        groups,
        {header: _column(cases.shared(cells)) for header, cells in files.columns.items()},
        _column(cases.files(np.asarray(files.files).tolist())),
    )
    return whole, [items[row] for row in cases.firsts]
