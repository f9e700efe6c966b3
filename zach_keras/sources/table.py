"""The manifest of a CSV file, a workbook or a DataFrame. Every cell stays text."""

import itertools
import os
from collections.abc import Collection, Sequence
from pathlib import Path

import pandas as pd

from ..decoding.source import Source
from ..errors import InputError, arg, counted, listed
from ..notes import reading as notes
from .cells import Row
from .columns import Columns, header_key, mark
from .locate import Locator, as_path
from .manifest import (
    IMAGE_ROOT,
    LABEL_COLUMN,
    LABEL_COLUMNS,
    PATH_COLUMN,
    PATIENT,
    REGIONS,
    SPLIT_COLUMN,
    Basis,
    Item,
    Manifest,
    Role,
)
from .manifest_file import READ_WITH, with_stated
from .reading import Origin, Reading
from .sheets import open_table
from .votes import one_row_each
from .walk import refuse_formats

_NO_SPLIT = {"", "NA"}
"""R writes NA for a blank cell."""
Faults = dict[int, str]
"""What is wrong with a row, by its index. The header has the index -1."""


def list_table(
    source: Path | pd.DataFrame,
    reading: Reading,
    known: Sequence[str] = (),
    labelled: bool = True,
    masks: str | None = None,
) -> Manifest:
    """List a table's rows, and find their files.

    Args:
        source: The table.
        reading: The user's options.
        known: A model's classes.
        labelled: Whether to read labels and splits. Otherwise they are columns like any other.
        masks: The column of masks that a model was trained with.
    """
    reading.refuse(["layout"], "a table")
    name = str(source) if isinstance(source, Path) else "The DataFrame"
    folder = source.parent if isinstance(source, Path) else ""
    root = os.path.expanduser(reading.image_root or folder) or "."
    if not os.path.isdir(root):
        raise InputError(f"{arg('image_root')} must be a folder, and {root} is not one.")
    manifest, locator = Manifest([], reading), Locator(root, confined=bool(reading.image_root))
    header, rows = open_table(source, name, manifest)
    path_column = reading.path_column or _stored_paths(reading, header)
    header, rows = _row_for_each_image(header, rows, name, path_column)
    if any("." in cell and locator.direct(cell) for cell in header.cells):
        raise InputError(f"{name} starts with an image. Add a header row, such as path,label.")
    if not rows:
        raise InputError(f"{name} has no rows below its header.")
    table = Columns.of_rows(name, header, rows, reading)
    manifest.reading, manifest.stated = with_stated(reading, table.pop(READ_WITH), name)
    manifest.classes = manifest.stated.get("classes", ())
    table.reading = manifest.reading.replace(
        path_column=path_column, mask_column=manifest.reading.mask_column or masks
    )

    path = _list_paths(table, rows, locator, manifest)
    faults = {
        index: fault
        for index, row in enumerate([header, *rows], -1)
        if (fault := _row_fault(row, len(header.cells), path, locator))
    }
    if labelled:
        _read_labelled(table, path, manifest, faults)
    else:
        _describe(table, manifest, table.patient([path]), {path})
    _check_rows(manifest, [*rows, header], faults, name)
    _find_files(manifest, locator, name)
    if table.reading.mask_column:
        column = table.given(table.reading.mask_column, "mask_column")
        _add_masks(manifest, table.header[column], root)
    if labelled:
        one_row_each(manifest, known)
        if not manifest.labelled_items:
            raise InputError(f"{name} has no row with both an image and a label.")
    return manifest


def _stored_paths(reading: Reading, header: Row) -> str | None:
    """Return the path columns of a model's training, if the table has them."""
    stored, keys = reading.stored.get("path_column", ""), set(map(header_key, header.cells))
    fits = header_key(stored) in keys or set(map(header_key, stored.split(","))) <= keys
    return stored if stored and fits else None


def _row_for_each_image(
    header: Row, rows: list[Row], name: str, path_column: str | None
) -> tuple[Row, list[Row]]:
    """Stack several path columns, such as one for each eye, into one."""
    table = Columns.of_rows(name, header, [], Reading())
    if not path_column or "," not in path_column or table.lookup(path_column):
        return header, rows
    columns = [table.given(part.strip(), "path_column") for part in path_column.split(",")]

    def with_path(row: Row, path: str) -> Row:
        return Row(row.number, [path, *(c for i, c in enumerate(row.cells) if i not in columns)])

    stacked = []
    for row in rows:
        if len(row.lines) > 1:
            raise InputError(
                f"In {name}, a cell spans lines from line {row.number}. Check its quotes."
            )
        paths = [cell for i, cell in enumerate(row.cells) if i in columns and cell]
        stacked += [with_path(row, path) for path in paths or [""]]
    return with_path(header, path_column), stacked


def _list_paths(table: Columns, rows: Sequence[Row], locator: Locator, manifest: Manifest) -> int:
    """Make an item of each row, and return the column of paths."""
    stated_rows = table.pop(manifest.stated.get("row_column", ""))
    path, given = table.path(locator), table.reading.path_column
    origin = manifest.reading.origin("path_column", stored=bool(given))
    manifest.roles[PATH_COLUMN] = Role(table.header[path], origin)
    if given:
        manifest.settings["path_column"] = given
    for index, cell in enumerate(table.cells[path]):
        item = Item("", as_path(cell), listed=True)
        same_row = index > 0 and rows[index].number == rows[index - 1].number
        item.row = manifest.items[-1].row if same_row else item.name
        if stated_rows:
            item.row = stated_rows[index] or item.name
        manifest.items.append(item)
    return path


def _row_fault(row: Row, width: int, path: int, locator: Locator) -> str | None:
    """Say what is wrong with a row. A cell may span lines, but not lines that name images."""
    image_cell = row.cells[path : path + 1]
    for line in row.lines:
        named = line[path : path + 1]
        if named != image_cell and any(named) and locator.find(as_path(named[0])):
            return "opens quotes that swallow the rows below it; close or remove them"
    if any(row.cells[width:]):
        return "has more cells than the header; quote those with commas"
    return None


def _check_rows(manifest: Manifest, rows: Sequence[Row], faults: Faults, name: str) -> None:
    """Refuse faulty rows by their line. With `skip_bad`, rows without a path are left out."""

    def lines(some: Faults) -> list[str]:
        return [f"line {rows[index].number} {some[index]}" for index in sorted(some)]

    fault = f"has a blank {manifest.roles[PATH_COLUMN]}"
    blank = {index: fault for index, item in enumerate(manifest.items) if not item.name}
    if not manifest.reading.skip_bad:
        faults = blank | faults
    if faults:
        fix = f" {arg('skip_bad', True)} leaves out those with blanks." if blank else ""
        heading = f"{name} has {counted(len(faults), 'row')} to correct or remove.{fix}"
        raise InputError(listed(heading, lines(faults), 50))
    if blank:
        manifest.notes.append(notes.rows_skipped(lines(blank)))
        manifest.items = [item for item in manifest.items if item.name]
    if not manifest.items:
        raise InputError(f"{name} has no row with an image.")


def _read_labelled(table: Columns, path: int, manifest: Manifest, faults: Faults) -> None:
    """Give each item its label, its split, its patient and its other cells."""
    reading, labels = table.reading, table.named_labels()
    split = table.split([path, *labels])
    patient = table.patient([path, split, *labels])
    if not labels:
        labels = table.remaining_labels([path, split, patient])
        manifest.notes.append(notes.labels_guessed([table.header[column] for column in labels]))
    names = [table.header[column] for column in labels]
    is_stored = names == reading.stored.get("label_columns")
    origin = reading.origin("label_column", "label_columns", stored=is_stored)
    manifest.roles[LABEL_COLUMNS if len(names) > 1 else LABEL_COLUMN] = Role(
        ", ".join(names), origin
    )
    if origin is Origin.GIVEN or is_stored:
        manifest.settings["label_columns"] = names
        manifest.settings["label_passed_over"] = bool(set(table.lookup("label")) - set(labels))
    elif len(names) == 1:
        manifest.settings["inferred_label"] = names[0]
    rows = list(zip(*(table.cells[column] for column in labels), strict=True))
    if len(names) > 1:
        _read_marks(manifest, rows, names, faults)
    else:
        for item, (label,) in zip(manifest.items, rows, strict=True):
            item.label = label
    for index, item in enumerate(manifest.items):
        if any(character in item.name + item.label for character in "\n\r\0"):
            faults.setdefault(index, "starts a cell that spans lines; check its quotes")
    if split is not None and set(table.cells[split]) - _NO_SPLIT:
        _read_splits(table, split, manifest, faults)
    _describe(table, manifest, patient, {path, split, *labels})


def _read_marks(
    manifest: Manifest, rows: Sequence[Sequence[str]], names: Sequence[str], faults: Faults
) -> None:
    """Read yes-or-no columns, as findings or else as one-hot classes.

    A wholly blank row is unlabelled if the table writes 0 for "no". If the table never does, a
    blank is its "no", and such a row is an image without findings.
    """
    reading, distinct = manifest.reading, set(rows)
    has_zeros = any(cell and mark(cell) is False for row in distinct for cell in row)
    has_several = any(sum(map(bool, map(mark, row))) > 1 for row in distinct)
    if reading.several_labels or (has_several and reading.task is None):
        manifest.findings = names
        for item, row in zip(manifest.items, rows, strict=True):
            item.marks = row if any(row) or not has_zeros else ()
        return
    as_findings = f"give {arg('task', 'multilabel')}"
    for index, (item, row) in enumerate(zip(manifest.items, rows, strict=True)):
        marks = list(map(mark, row))
        marked = list(itertools.compress(names, marks))
        if None in marks:
            column = marks.index(None)
            faults.setdefault(index, f"has {row[column]!r} under {names[column]}, not 0 or 1")
        elif len(marked) > 1:
            faults.setdefault(index, f"is multi-label ({' and '.join(marked)}); {as_findings}")
        elif marked:
            item.label = marked[0]
        elif any(row):
            faults.setdefault(index, f"marks no class; if it has no finding, {as_findings}")
        elif not has_zeros and reading.task is None:
            unlabelled = f"if it is unlabelled, {arg('task', 'multiclass')}"
            faults.setdefault(index, f"is blank; if it has no finding, {as_findings}; {unlabelled}")


def _read_splits(table: Columns, column: int, manifest: Manifest, faults: Faults) -> None:
    reading, header, sides = table.reading, table.header[column], table.sides(column)
    origin = reading.origin("split_column", stored=header == reading.stored.get("split_column"))
    manifest.roles[SPLIT_COLUMN] = Role(header, origin)
    if origin is Origin.GIVEN:
        manifest.settings["split_column"] = header
    elif header_key(header) != "split":
        manifest.notes.append(notes.splits_guessed(header))
    for index, (item, cell) in enumerate(zip(manifest.items, table.cells[column], strict=True)):
        item.split = sides[cell] or ""
        if cell not in _NO_SPLIT and not item.split and item.is_labelled and item.name:
            fix = f"{arg('split_column', 'none')} ignores splits"
            faults.setdefault(index, f"has the split {cell!r}, not train, val or test; {fix}")


def _describe(
    table: Columns, manifest: Manifest, patient: int | None, used: Collection[int | None]
) -> None:
    """Give each item its patient, and its cells in the columns that are not `used`."""
    kept: dict[str, list[str]] = {}
    for column, header in enumerate(table.header):
        while header in kept:
            header = f"_{header}"
        if header and column not in used:
            kept[header] = table.cells[column]
    for index, item in enumerate(manifest.items):
        item.patient = "" if patient is None else table.cells[patient][index]
        item.columns = {header: cells[index] for header, cells in kept.items()}
    if patient is not None:
        is_stored = patient in table.lookup(table.reading.stored.get("group_by", "/"))
        origin = table.reading.origin("group_by", stored=is_stored)
        manifest.roles[PATIENT] = Role(table.header[patient], origin, Basis.COLUMN)


def _find_files(manifest: Manifest, locator: Locator, source: str) -> None:
    searched, unclear, lost = [], [], []
    owners: dict[str, Item] = {}
    for item in manifest.items:
        direct = locator.direct(item.name)
        paths = [direct] if direct else locator.find(item.name)
        item.path = paths[0] if paths else os.path.join(locator.root, item.name)
        first = owners.setdefault(item.path, item)
        lost += [] if paths else [item]
        if len(paths) > 1:
            unclear.append(f"{item.name}: {', '.join(paths[:4])}")
        elif first.name.casefold() != item.name.casefold():
            unclear.append(f"{first.name} and {item.name}: both are {item.path}")
        elif paths and not direct:
            searched.append(item)
    root = arg("image_root")
    if unclear:
        heading = (
            f"{source} has {counted(len(unclear), 'id')} that do not name one file each. Write "
            f"their folders and suffixes in the table, or give the one right folder with {root}."
        )
        raise InputError(listed(heading, unclear, 10))
    if len(lost) == len(manifest.items):
        refuse_formats(locator.namesakes(item.name for item in manifest.items))
        raise InputError(
            f"All images of {source} are missing below {locator.root}, such as "
            f"{manifest.items[0].name}. Give their folder with {root}, or another column than "
            f"{manifest.roles[PATH_COLUMN].name!r} with {arg('path_column')}."
        )
    # Decoding reports missing files, but it never sees the pool. A row of totals would join that.
    if manifest.labelled_items and (stray := [item for item in lost if not item.is_labelled]):
        manifest.remove(stray)
        manifest.notes.append(notes.unlabelled_missing([item.name for item in stray]))
    folder = locator.root
    if searched:
        folder = os.path.commonpath([os.path.dirname(item.path) for item in searched]) or "."
        manifest.notes.append(notes.found_by_name([(item.name, item.path) for item in searched]))
    if searched or not all(os.path.isabs(item.name) for item in manifest.items):
        manifest.roles[IMAGE_ROOT] = Role(folder, manifest.reading.origin("image_root"))


def _add_masks(manifest: Manifest, header: str, root: str) -> None:
    locator, faults = Locator(root, masks=True), []
    for item in manifest.items:
        cell = as_path(item.columns.get(header, ""))
        files = [path for path in locator.find(cell) if path != item.path] if cell else []
        if len(files) > 1:
            faults.append(f"{item.name}: {', '.join(files)}")
        # A mask that is not found is reported when it is decoded, with all other bad files.
        mask = files[0] if files else os.path.join(root, cell or "(blank)")
        item.path = Source(item.path, mask=mask)
    if faults:
        raise InputError(listed(f"Some cells under {header} name several files.", faults, 10))
    origin = manifest.reading.origin("mask_column", stored=True)
    manifest.roles[REGIONS] = Role(header, origin, Basis.COLUMN)
