"""CSV files of paths and labels, as spreadsheets save them. Every cell stays text."""

import codecs
import csv
import io
import os
import re
import unicodedata
from collections.abc import Sequence
from pathlib import Path

from ...errors import InputError
from ..decoding.files import listed
from .folder import SPLIT_NAMES, Item, clean

SUFFIXES = (".csv", ".tsv", ".txt")

PATH_HEADERS = ("path", "filepath", "imagepath", "file", "filename", "image", "imagename", "img")
LABEL_HEADERS = ("label", "labels", "class", "classname", "category", "diagnosis", "target")

_HEADER_SEARCH_ROWS = 50

Row = tuple[int, list[str]]


def _key(header: str) -> str:
    return re.sub(r"[\s_-]+", "", header).casefold()


def _text(path: Path) -> str:
    data = path.read_bytes()
    try:
        if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return data.decode("utf-16")
        if data[:200].count(0) > len(data[:200]) // 4:
            return data.decode("utf-16-be" if data[0] == 0 else "utf-16-le")
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError:
            return data.decode("cp1252")
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as CSV UTF-8."
        ) from error


def _rows(path: Path, text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check its quotes.") from error
    return [(line, cells) for line, cells in rows if any(cells)]


def _table(path: Path, wanted: Sequence[Sequence[str]]) -> tuple[list[str], list[Row]]:
    """The first row that names every wanted column, under any delimiter, and the rows below."""
    text = _text(path)
    for delimiter in ",;\t|":
        rows = _rows(path, text, delimiter)
        for index, (_, cells) in enumerate(rows[:_HEADER_SEARCH_ROWS]):
            if all(set(map(_key, cells)) & set(names) for names in wanted):
                return cells, rows[index + 1 :]
    first = next((line for line in text.splitlines() if line.strip()), None)
    raise InputError(
        f"{path} needs a header row with the columns {' and '.join(n[0] for n in wanted)}. "
        + (f"It starts with {first[:100]!r}. " if first else "It is empty. ")
        + "Name other columns with --path-column and --label-column."
    )


def _column(path: Path, header: Sequence[str], names: Sequence[str]) -> int | None:
    """The column with the first of these names, or else the only one with any of them."""
    keys = list(map(_key, header))
    found = [i for i, key in enumerate(keys) if key == names[0]]
    found = found or [i for i, key in enumerate(keys) if key in names]
    if len(found) > 1:
        raise InputError(
            f"{path} has several columns that could be the {names[0]}: "
            f"{', '.join(header[i] for i in found)}. Rename all but one."
        )
    return found[0] if found else None


def _locate(folder: Path, name: str) -> Path:
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next((folder / s for s in spellings if os.path.exists(folder / s)), folder / name)


def list_csv(
    path: Path,
    path_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
) -> list[Item]:
    """Read paths (relative to the file) and labels, with `split` and group columns if present."""
    wanted = [
        [_key(path_column)] if path_column else PATH_HEADERS,
        [_key(label_column)] if label_column else LABEL_HEADERS,
    ]
    header, rows = _table(path, wanted)
    wanted += [["split"], [_key(group_column)] if group_column else ["\0"]]
    columns = [_column(path, header, names) for names in wanted]
    width = max(index for index, name in enumerate(header) if name) + 1
    items, faults = [], []
    for line, cells in rows:
        if cells[:width] == header[:width]:  # The header again, from files that were joined.
            continue
        padded = cells + [""] * width
        name, label, split, group = (None if i is None else padded[i] for i in columns)
        blank = [header[i] for i in columns if i is not None and not padded[i]]
        if any(cells[len(header) :]):
            faults.append(f"line {line} has more cells than the header; quote those with commas")
        elif blank or not name or not label:
            faults.append(f"line {line} has a blank {' and '.join(blank)}: {name or label or ''}")
        elif any("\n" in cell or "\r" in cell or "\0" in cell for cell in (name, label)):
            faults.append(f"line {line} ends a cell that spans lines; check its quotes")
        elif split and split.lower() not in SPLIT_NAMES:
            faults.append(f"line {line} has the split {split!r}, not train, val or test")
        else:
            name, split = name.replace("\\", "/"), SPLIT_NAMES[(split or "train").lower()]
            items.append(Item(_locate(path.parent, name), name, clean(label), split, group))
    if faults:
        raise InputError(listed(f"{path} has {len(faults)} rows to correct or remove.", faults))
    if not items:
        raise InputError(f"{path} has no rows below its header.")
    return items
