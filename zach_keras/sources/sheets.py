"""Finding a table's header and rows in a CSV file, a workbook or a DataFrame."""

import collections
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from ..errors import InputError, arg
from ..files import FORMULA
from ..notes import reading as notes
from . import cells
from .cells import Row, Sheet
from .columns import LABEL, PATH, header_key
from .manifest import Manifest, Role, split_named
from .reading import Reading

_HEADER_SEARCH_ROWS = 50


class _Candidate(NamedTuple):
    """A sheet with its likeliest header, ranked by the usual names in it and then by its width."""

    rank: tuple[int, int]
    title: str
    header: Row
    rows: Iterator[Row]


def _with_header(sheet: Sheet, reading: Reading) -> _Candidate | None:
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
    if not top:
        return None
    widths = collections.Counter(sum(map(bool, row.cells)) for row in top)
    usual_width = max(widths, key=lambda width: (widths[width], width))

    def rank(row: Row) -> tuple[int, int]:
        keys, width = set(map(header_key, row.cells)), sum(map(bool, row.cells))
        named = sum(bool(keys & names) for names in wanted)
        # A title such as "Images" has a usual name too, but is narrower than the table.
        return named * (named == 2 or width >= min(usual_width, 2)), min(width, usual_width)

    index = max(range(len(top)), key=lambda index: rank(top[index]))
    rows = itertools.chain(top[index + 1 :], sheet.rows)
    return _Candidate(rank(top[index]), sheet.name, top[index], rows)


def open_table(source: Path | pd.DataFrame, name: str, manifest: Manifest) -> tuple[Row, list[Row]]:
    """Return the header and the rows below it. The manifest is told the sheet and the encoding."""
    if isinstance(source, Path) and source.suffix.lower() == ".jsonl":
        source = cells.json_lines(source)
    if isinstance(source, pd.DataFrame):
        header, *rows = cells.frame_sheet(source).rows
    else:
        header, rows = _best_sheet(source, name, manifest)
    # Files that were joined repeat their header.
    rows = [row for row in rows if any(row.cells) and row.cells != header.cells]
    for row in (header, *rows):
        row.cells[:] = map(_unescaped, row.cells)
    return header, rows


def _unescaped(cell: str) -> str:
    """Remove the apostrophe that keeps a spreadsheet from running a cell as a formula."""
    return cell[1:] if cell.startswith("'") and re.match(FORMULA, cell[1:]) else cell


def _best_sheet(path: Path, name: str, manifest: Manifest) -> tuple[Row, list[Row]]:
    reading = manifest.reading
    if path.suffix.lower() in cells.WORKBOOKS:
        sheets = cells.workbook_sheets(path, reading)
    else:
        reading.refuse(["sheet"], "a CSV file")
        text, encoding = cells.read_text(path, reading.encoding)
        sheets = cells.csv_sheets(text, path)
        if not encoding.startswith("utf") and not text.isascii():
            manifest.roles["encoding"] = Role(encoding, reading.origin("encoding"))
            manifest.notes.append(notes.table_encoding(encoding, is_given=bool(reading.encoding)))
    candidates = list(filter(None, (_with_header(sheet, reading) for sheet in sheets)))
    if not candidates:
        raise InputError(f"{name} needs a header row with the columns path and label. It is empty.")
    best = max(candidates, key=lambda candidate: candidate.rank)
    if best.title:
        manifest.roles["sheet"] = Role(best.title, reading.origin("sheet"))
        rivals = [one for one in candidates if one.rank[0] == best.rank[0]]
        if len(rivals) > 1:
            return _joined(rivals, name)
        if others := [one.title for one in candidates if one is not best]:
            manifest.notes.append(notes.other_sheets(best.title, others))
    return best.header, list(best.rows)


def _joined(sheets: Sequence[_Candidate], name: str) -> tuple[Row, list[Row]]:
    """Make one table of sheets that have one header and are each named after a split."""
    header, titles = sheets[0].header, [sheet.title for sheet in sheets]
    if not all(map(split_named, titles)) or any(s.header.cells != header.cells for s in sheets):
        raise InputError(
            f"{name} has several sheets that could list the images: {', '.join(titles)}. "
            f"Choose one with {arg('sheet')}."
        )
    rows = [Row(row.number, [sheet.title, *row.cells]) for sheet in sheets for row in sheet.rows]
    return Row(header.number, ["sheet", *header.cells]), rows
