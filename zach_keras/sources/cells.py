"""CSV files, workbooks and DataFrames as rows of text."""

import codecs
import csv
import datetime
import io
import itertools
import math
import re
import warnings
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import charset_normalizer
import pandas as pd

from ..errors import InputError, arg
from ..text import clean
from .reading import Reading

WORKBOOKS = (".xlsx", ".xlsm")
SUFFIXES = (".csv", ".tsv", ".txt", ".jsonl", *WORKBOOKS)

_DELIMITERS = ",;\t|"
_GUESSED = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
"""A few labels cannot tell one code page from another, so other code pages must be named."""

_MOST_CHAOS = 0.25


class Row(NamedTuple):
    """If a quoted cell spans several `lines`, they are kept too, split regardless of quotes."""

    number: int
    cells: list[str]
    lines: tuple[list[str], ...] = ()


class Sheet(NamedTuple):
    """One way to see a table: a workbook's sheet, or a CSV file under one delimiter."""

    name: str
    rows: Iterator[Row]


def checked_encoding(name: str) -> str:
    try:
        b"0000".decode(name, "replace")
    except LookupError as error:
        raise InputError(f"{arg('encoding')} does not know {name!r}. Try cp1252.") from error
    return codecs.lookup(name).name


def read_text(path: Path, encoding: str | None) -> tuple[str, str]:
    """Return a file's text and its encoding."""
    data = path.read_bytes()
    fix = f"Save it as CSV UTF-8, or name its encoding, as in {arg('encoding', 'cp1251')}."
    if encoding:
        try:
            return data.decode(name := checked_encoding(encoding)).removeprefix("\ufeff"), name
        except UnicodeError as error:
            raise InputError(f"{path} is not in {encoding}. {fix}") from error
    matches = charset_normalizer.from_bytes(data, threshold=math.inf, cp_isolation=_GUESSED)
    # The library's own ranking prefers mojibake to valid UTF-8 that is rich in symbols.
    best = min(matches, key=lambda m: ("\0" in str(m), m.encoding != "utf_8", m), default=None)
    if best is None or (best.encoding != "utf_8" and not best.bom and best.chaos > _MOST_CHAOS):
        raise InputError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. {fix}")
    return str(best), checked_encoding(best.encoding)


def csv_sheets(text: str, path: Path) -> list[Sheet]:
    lines = io.StringIO(text, newline="").readlines()
    return [Sheet("", _csv_rows(lines, delimiter, path)) for delimiter in _DELIMITERS]


def _csv_rows(lines: list[str], delimiter: str, path: Path) -> Iterator[Row]:
    reader, done = csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 0
    try:
        for cells in reader:
            spanned = lines[done : reader.line_num] if reader.line_num > done + 1 else ()
            plain = tuple([c.strip(' "\r\n') for c in line.split(delimiter)] for line in spanned)
            if any(cells := [_stripped(cell) for cell in cells]):
                yield Row(done + 1, cells, plain)
            done = reader.line_num
    except csv.Error as error:
        raise InputError(f"{path}, line {done + 1}: {error}. Check its quotes.") from error


def _stripped(cell: str) -> str:
    """Strip a cell, and unwrap `="007"`, by which Excel keeps leading zeros."""
    cell = cell.strip() if cell.isascii() else clean(cell)
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell


def as_text(value: Any) -> str:
    """Write a value as its owner sees it: 1.0 is "1", and a missing value is blank."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, str):
        return _stripped(value)
    if pd.api.types.is_scalar(value) and pd.isna(value):
        return ""
    if pd.api.types.is_float(value) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return str(value)


def frame_sheet(frame: pd.DataFrame) -> Sheet:
    if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
        frame = frame.reset_index(drop=all(name in frame for name in frame.index.names))
    rows = itertools.chain([frame.columns], frame.itertuples(index=False))
    return Sheet("", (Row(n, list(map(as_text, row))) for n, row in enumerate(rows, 1)))


def json_lines(path: Path) -> pd.DataFrame:
    try:
        return pd.read_json(
            path, lines=True, dtype=False, convert_dates=False, encoding="utf-8-sig"
        )
    except ValueError as error:
        raise InputError(f"{path} does not hold one JSON object a line: {error}.") from error


def workbook_sheets(path: Path, reading: Reading) -> list[Sheet]:
    import openpyxl  # It takes a fifth of a second, which most commands need not pay.

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About styles and extensions, which do not matter.
            book = openpyxl.load_workbook(path, data_only=True)
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError, OSError) as error:
        raise InputError(
            f"{path} is damaged, locked with a password, or not a workbook. Save it as .xlsx again."
        ) from error
    sheets = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    if reading.sheet:
        sheets = [s for s in book.worksheets if s.title.casefold() == reading.sheet.casefold()]
        if not sheets:
            names = ", ".join(book.sheetnames)
            raise InputError(f"{path} has no sheet {reading.sheet!r}. It has: {names}.")
    return [Sheet(sheet.title, _sheet_rows(sheet)) for sheet in sheets]


def _sheet_rows(sheet: Any) -> Iterator[Row]:
    merged = {
        (row, span.min_col): span.start_cell
        for span in sheet.merged_cells.ranges
        for row in range(span.min_row, span.max_row + 1)
    }

    def shown(cell: Any) -> str:
        cell = merged.get((cell.row, cell.column), cell)
        text = as_text(cell.value)
        padded = text.isdecimal() and re.fullmatch("0+", cell.number_format)
        return text.zfill(len(cell.number_format)) if padded else text

    for number, row in enumerate(sheet.iter_rows(), 1):
        if any(cells := list(map(shown, row))):
            yield Row(number, cells)
