"""Images and labels from a CSV file, a workbook or a DataFrame. Every cell stays text."""

import collections
import dataclasses
import itertools
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import pandas as pd

from ..decoding.source import Source
from ..errors import InputError, arg, counted, listed
from . import cells, findings
from .cells import Row, Sheet
from .columns import LABEL, PATH, PATIENT, Columns, header_key, mark
from .listing import Item, Listing, Reading, split_named
from .locate import Locator
from .votes import by_image, settle

_HEADER_SEARCH_ROWS = 50

Header = tuple[tuple[int, int], str, Row, Iterator[Row]]


def _header(sheet: Sheet, reading: Reading) -> Header | None:
    """The likeliest header, ranked by the names that it has and then by its width."""
    paths = reading.stored.get("path_column", "").split(",")
    labels = reading.stored.get("label_columns", [])
    wanted = [
        {header_key(given)}
        if given
        else {*itertools.chain(*usual), *map(header_key, stored)} - {""}
        for given, usual, stored in (
            (reading.path_column, PATH, paths),
            (reading.label_column, LABEL, labels),
        )
    ]
    top = list(itertools.islice(sheet.rows, _HEADER_SEARCH_ROWS))
    widths = collections.Counter(sum(map(bool, row.cells)) for row in top)
    usual_width = max(widths, key=lambda width: (widths[width], width), default=0)

    def rank(row: Row) -> tuple[int, int]:
        keys, width = set(map(header_key, row.cells)), sum(map(bool, row.cells))
        named = sum(bool(keys & names) for names in wanted)
        return named * (named == 2 or width >= min(usual_width, 2)), min(width, usual_width)

    if not top:
        return None
    index = max(range(len(top)), key=lambda index: rank(top[index]))
    return rank(top[index]), sheet.name, top[index], itertools.chain(top[index + 1 :], sheet.rows)


def _open(
    source: Path | pd.DataFrame, name: str, reading: Reading, listing: Listing
) -> tuple[Row, list[Row]]:
    """The header and the rows below it."""
    if isinstance(source, Path) and source.suffix.lower() == ".jsonl":
        source = cells.json_lines(source)
    if isinstance(source, pd.DataFrame):
        rows = cells.frame_sheet(source).rows
        return next(rows), [row for row in rows if any(row.cells)]
    if source.suffix.lower() in cells.WORKBOOKS:
        sheets = cells.workbook_sheets(source, reading)
    else:
        reading.refuse(["sheet"], "a CSV file")
        text, encoding = cells.read_text(source, reading.encoding)
        sheets = cells.csv_sheets(text, source)
        if not encoding.startswith("utf") and not text.isascii():
            listing.inferred["encoding"] = encoding
            fix = f" If any letter looks wrong, give {arg('encoding')}."
            listing.notes.append(
                f"The table was read as {encoding}.{'' if reading.encoding else fix}"
            )
    if not (headers := list(filter(None, (_header(sheet, reading) for sheet in sheets)))):
        raise InputError(f"{name} needs a header row with the columns path and label. It is empty.")
    rank, title, header, rows = max(headers, key=lambda item: item[0])
    if title:
        listing.inferred["sheet"] = title
        if len(rivals := [item for item in headers if item[0][0] == rank[0]]) > 1:
            return _joined(rivals, name)
        if others := [item[1] for item in headers if item[1] != title]:
            listing.notes.append(f"Only the sheet {title!r} was read, not: {', '.join(others)}.")
    return header, list(rows)


def _joined(sheets: Sequence[Header], name: str) -> tuple[Row, list[Row]]:
    """Sheets with one header, each named after a split, as one table."""
    header, titles = sheets[0][2], [title for _, title, _, _ in sheets]
    if not all(map(split_named, titles)) or any(item[2].cells != header.cells for item in sheets):
        raise InputError(
            f"{name} has several sheets that could list the images: {', '.join(titles)}. "
            f"Choose one with {arg('sheet')}."
        )
    rows = [Row(row.number, [title, *row.cells]) for _, title, _, some in sheets for row in some]
    return Row(header.number, ["sheet", *header.cells]), rows


def _with_stored_paths(reading: Reading, header: Row) -> Reading:
    """Take the path columns of a model's training, if the table has them."""
    stored, keys = reading.stored.get("path_column"), set(map(header_key, header.cells))
    if reading.path_column or not stored:
        return reading
    fits = header_key(stored) in keys or set(map(header_key, stored.split(","))) <= keys
    return dataclasses.replace(reading, path_column=stored) if fits else reading


def _stacked(header: Row, rows: list[Row], name: str, reading: Reading) -> tuple[Row, list[Row]]:
    """With several path columns, such as one for each eye, a row for each image."""
    table, given = (
        Columns(name, header.cells, [[]] * len(header.cells), reading),
        reading.path_column,
    )
    if not given or "," not in given or table.lookup(given):
        return header, rows
    columns = [table.given(part.strip(), "path_column") for part in given.split(",")]

    def with_path(row: Row, path: str) -> Row:
        return Row(row.number, [path, *(c for i, c in enumerate(row.cells) if i not in columns)])

    stacked = []
    for row in (row for row in rows if row.cells != header.cells):
        if row.lines[1:]:
            raise InputError(
                f"In {name}, a cell spans lines from line {row.number}. Check its quotes."
            )
        paths = [cell for i, cell in enumerate(row.cells) if i in columns and cell]
        stacked += [with_path(row, path) for path in paths or [""]]
    return with_path(header, given), stacked


def list_table(
    source: Path | pd.DataFrame, reading: Reading, known: Sequence[str] = (), labelled: bool = True
) -> Listing:
    """List a table's rows. Unless `labelled`, only their images are looked for."""
    reading.refuse(["layout"], "a table")
    name = str(source) if isinstance(source, Path) else "The DataFrame"
    folder = source.parent if isinstance(source, Path) else ""
    root = os.path.expanduser(reading.image_root or folder) or "."
    if not os.path.isdir(root):
        raise InputError(f"{arg('image_root')} must be a folder, and {root} is not one.")
    listing, locator = Listing(), Locator(root, confined=bool(reading.image_root))
    header, rows = _open(source, name, reading, listing)
    reading = _with_stored_paths(reading, header)
    header, rows = _stacked(header, rows, name, reading)
    if any("." in cell and locator.direct(cell) for cell in header.cells):
        raise InputError(f"{name} starts with an image. Add a header row, such as path,label.")
    # The header again, from files that were joined.
    rows = [row for row in rows if row.cells != header.cells]
    if not rows:
        raise InputError(f"{name} has no rows below its header.")
    width = len(header.cells)
    padded = ((row.cells + [""] * width)[:width] for row in rows)
    table = Columns(name, header.cells, list(map(list, zip(*padded, strict=True))), reading)
    path = table.path(locator)
    listing.inferred["path column"] = table.header[path]
    ids = [cell.replace("\\", "/") for cell in table.cells[path]]
    listing.items = [Item("", name, listed=True) for name in ids]
    if reading.path_column:
        listing.settings["path_column"] = reading.path_column
    for row, item in enumerate(listing.items):
        same_row = row and rows[row].number == rows[row - 1].number
        item.row = listing.items[row - 1].row if same_row else item.name
    faults = {
        index: fault
        for index, row in enumerate([header, *rows], -1)
        if (fault := _row_fault(row, width, path, locator))
    }
    unlabelled = _label(table, path, listing, faults) if labelled else set()
    if labelled and not faults:
        settle(listing, reading, known)
        unlabelled = {
            n for n, i in enumerate(listing.items) if not (i.label or i.marks) or not i.split
        }
    texts = (item.label for item in listing.items)
    single = "label column" in listing.inferred
    if unlabelled and single and findings.are_several(texts, reading, known, name):
        unlabelled = {row for row in unlabelled if not listing.items[row].split}
    blank = {row: table.header[path] for row, cell in enumerate(ids) if not cell}
    if labelled:
        blank |= dict.fromkeys(unlabelled, listing.inferred.get("label column", "label"))
    else:
        named = table.lookup(reading.stored.get("group_by") or "patient_id")
        _describe(table, listing, next(iter([*named, *_patient_columns(table)]), None), {path})
    skipped = {row: f"has a blank {what}: {ids[row]}" for row, what in blank.items()}
    if not reading.skip_bad:
        faults = skipped | faults
    elif skipped:
        lines = [f"line {rows[row].number} {fault}" for row, fault in sorted(skipped.items())]
        listing.notes.append(
            listed(f"Skipped {counted(len(lines), 'row')} with blanks.", lines, 10)
        )
    if faults:
        fix = f" {arg('skip_bad', True)} leaves out those with blanks." if skipped else ""
        if unlabelled and "label columns" in listing.inferred:
            fix += f" If an image can have no finding, give {arg('task', 'multilabel')}."
        lines = [
            f"line {(header if n < 0 else rows[n]).number} {faults[n]}" for n in sorted(faults)
        ]
        heading = f"{name} has {counted(len(lines), 'row')} to correct or remove.{fix}"
        raise InputError(listed(heading, lines, 50))
    listing.items = [item for row, item in enumerate(listing.items) if row not in blank]
    if not listing.items:
        raise InputError(f"{name} has no row with both an image and a label.")
    _find_files(listing, locator, name)
    if reading.mask_column:
        _add_masks(listing, table.header[table.given(reading.mask_column, "mask_column")], root)
    return _one_row_each(listing, reading) if labelled else listing


def _one_row_each(listing: Listing, reading: Reading) -> Listing:
    """An image's rows become one, if they have been given the same label."""
    images = by_image(listing.items, reading)
    if repeated := [
        rows for rows in images if rows[1:] and len({(i.label, *i.marks) for i in rows}) == 1
    ]:
        later = {id(item) for rows in repeated for item in rows[1:]}
        listing.items = [item for item in listing.items if id(item) not in later]
        listing.notes.append(f"Joined the several rows of {counted(len(repeated), 'image')}.")
    return listing


def _add_masks(listing: Listing, header: str, root: str) -> None:
    locator, faults = Locator(root, masks=True), []
    for item in listing.items:
        cell = item.columns.get(header, "").replace("\\", "/")
        files = [path for path in locator.find(cell) if path != item.path] if cell else []
        faults += [f"{item.name}: {', '.join(files)}"] if files[1:] else []
        item.path = Source(
            item.path, mask=files[0] if files else os.path.join(root, cell or "(blank)")
        )
    if faults:
        raise InputError(listed(f"Some cells under {header} name several files.", faults, 10))
    listing.inferred["regions"] = f"the column {header}"


def _row_fault(row: Row, width: int, path: int, locator: Locator) -> str | None:
    """A cell may span lines, but not lines that name images: those are rows that it swallowed."""
    image_cell = row.cells[path : path + 1]
    for line in row.lines:
        named = line[path : path + 1]
        if named != image_cell and any(named) and locator.find(named[0].replace("\\", "/")):
            return "opens quotes that swallow the rows below it; close or remove them"
    if any(row.cells[width:]):
        return "has more cells than the header; quote those with commas"
    return None


def _label(table: Columns, path: int, listing: Listing, faults: dict[int, str]) -> set[int]:
    """Give each item its label, split, patient and other cells. Return the rows without a label."""
    reading, inferred, items = table.reading, listing.inferred, listing.items
    labels = table.named_labels()
    split, read_split = table.split([path, *labels]) or (None, split_named)
    patient = table.patient([path, split, *labels])
    if not labels:
        labels = table.remaining_labels(
            [
                path,
                split,
                patient,
                *_patient_columns(table),
                *table.lookup(reading.case_by or ""),
                *table.lookup(reading.mask_column or ""),
            ]
        )
        shown = ", ".join(table.header[column] for column in labels)
        listing.notes.append(
            f"The labels were taken from: {shown}. If not, give {arg('label_column')}."
        )
    names = [table.header[column] for column in labels]
    inferred["label columns" if labels[1:] else "label column"] = ", ".join(names)
    if (
        reading.label_column
        or reading.label_columns
        or names == reading.stored.get("label_columns")
    ):
        listing.settings["label_columns"] = names
        listing.settings["label_passed_over"] = bool(set(table.lookup("label")) - set(labels))
    elif not labels[1:]:
        listing.settings["inferred_label"] = names[0]
    if split is not None and reading.split_column:
        listing.settings["split_column"] = table.header[split]
    if split is not None:
        inferred["split column"] = table.header[split]
        sides = {cell: read_split(cell) for cell in set(table.cells[split])}
        if not reading.split_column and header_key(table.header[split]) != "split":
            listing.notes.append(
                f"The splits were taken from the column {table.header[split]!r}. "
                f"{arg('split_column', 'none')} draws new ones."
            )
    _describe(table, listing, patient, {path, split, *labels})
    rows = list(zip(*(table.cells[column] for column in labels), strict=True))
    several = any(sum(map(bool, map(mark, label_cells))) > 1 for label_cells in set(rows))
    if labels[1:] and (reading.several_labels or (several and reading.task is None)):
        listing.findings = names
    for row, (item, label_cells) in enumerate(zip(items, rows, strict=True)):
        if listing.findings:
            item.marks, fault = label_cells, None
        else:
            item.label, fault = (
                _one_hot(label_cells, names) if labels[1:] else (label_cells[0], None)
            )
        if split is not None:
            item.split = sides[cell := table.cells[split][row]] or ""
            if not item.split and (item.label or item.marks) and item.name:
                fix = arg("split_column", "none")
                fault = f"has the split {cell!r}, not train, val or test; {fix} ignores splits"
        if any(character in item.name + item.label for character in "\n\r\0"):
            fault = "starts a cell that spans lines; check its quotes"
        if fault:
            faults.setdefault(row, fault)
    blank = {row for row, item in enumerate(items) if not item.label and not item.marks}
    return blank - set(faults)


def _describe(table: Columns, listing: Listing, patient: int | None, used: set[int | None]) -> None:
    """Give each item its patient, and its cells in the columns that are not `used`."""
    if patient is not None:
        listing.inferred["patient key"] = f"the column {table.header[patient]}"
    kept: dict[str, list[str]] = {}
    for column, header in enumerate(table.header):
        while header in kept:
            header = f"_{header}"
        if header and column not in used:
            kept[header] = table.cells[column]
    for row, item in enumerate(listing.items):
        item.patient = "" if patient is None else table.cells[patient][row]
        item.columns = {header: cells[row] for header, cells in kept.items()}


def _patient_columns(table: Columns) -> list[int]:
    return [column for name in itertools.chain(*PATIENT) for column in table.lookup(name)]


def _one_hot(label_cells: Sequence[str], names: Sequence[str]) -> tuple[str, str | None]:
    marks = list(map(mark, label_cells))
    if None in marks:
        return (
            "",
            f"has {label_cells[marks.index(None)]!r} under {names[marks.index(None)]}, not 0 or 1",
        )
    if len(marked := list(itertools.compress(names, marks))) > 1:
        return "", f"is multi-label ({' and '.join(marked)}); give {arg('task', 'multilabel')}"
    return "".join(marked), None


def _find_files(listing: Listing, locator: Locator, source: str) -> None:
    searched, unclear, lost = [], [], 0
    owners: dict[str, Item] = {}
    for item in listing.items:
        direct = locator.direct(item.name)
        paths = [direct] if direct else locator.find(item.name)
        item.path = paths[0] if paths else os.path.join(locator.root, item.name)
        first = owners.setdefault(item.path, item)
        lost += not paths
        if paths[1:]:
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
    if lost == len(listing.items):
        raise InputError(
            f"All images of {source} are missing below {locator.root}, such as "
            f"{listing.items[0].name}. Give their folder with {root}, or another column than "
            f"{listing.inferred['path column']!r} with {arg('path_column')}."
        )
    listing.inferred["image root"] = locator.root
    if searched:
        folder = os.path.commonpath([os.path.dirname(item.path) for item in searched])
        listing.inferred["image root"] = folder or "."
        count = counted(len(searched), "image")
        heading = f"Found by name, since the table has no path that exists here: {count}."
        listing.notes.append(listed(heading, [f"{i.name} is {i.path}" for i in searched], 3))
