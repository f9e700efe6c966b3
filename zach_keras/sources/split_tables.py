"""A folder for each split, with its images and a table of their labels."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

from ..errors import InputError
from . import cells
from .findings import UNSETTLED
from .listing import Item, Listing, Reading, split_named
from .table import list_table
from .walk import is_generic, is_hidden, left_out


def split_tables(root: Path) -> dict[Path, str]:
    """The split of each table. There are none if the splits' images lie in folders of classes."""
    tables: dict[Path, str] = {}
    for folder in sorted(
        path for path in root.iterdir() if path.is_dir() and split_named(path.name)
    ):
        entries = [path for path in folder.iterdir() if not is_hidden(path.name)]
        if sum(path.is_dir() and not is_generic(path.name) for path in entries) > 1:
            return {}
        listings = [p for p in entries if p.suffix.lower() in set(cells.SUFFIXES) - {".txt"}]
        if listings[1:]:
            raise InputError(f"{folder} holds several tables. Keep the one that has the labels.")
        tables |= dict.fromkeys(listings, str(split_named(folder.name)))
    return tables


def list_splits(
    root: Path, tables: Mapping[Path, str], reading: Reading, known: Sequence[str]
) -> Listing:
    """If any table holds findings, all do."""
    reading.refuse(["image_root"], "a table in each split's folder")
    reading = dataclasses.replace(reading, split_column="none")
    parts = [list_table(path, reading, known) for path in tables]
    if len({bool(part.findings) for part in parts}) > 1:
        reading = dataclasses.replace(reading, task="multilabel")
        parts = [list_table(path, reading, known) for path in tables]
    whole = dataclasses.replace(parts[0], items=[], notes=[])
    whole.findings = list(dict.fromkeys(name for part in parts for name in part.findings))
    for (path, split), part in zip(tables.items(), parts, strict=True):
        unnamed = "0" if "label column" in part.inferred else UNSETTLED
        for item in part.items:
            marks = dict(zip(part.findings, item.marks, strict=True))
            item.marks = [marks.get(name, unnamed) for name in whole.findings]
            item.name, item.row = (f"{path.parent.name}/{text}" for text in (item.name, item.row))
            item.split = split
        whole.items += part.items
        whole.notes += [note for note in part.notes if note not in whole.notes]
    whole.inferred = {**whole.inferred, "image root": str(root), "splits": "a table in each folder"}
    folders = {path for path in root.iterdir() if path.is_dir() and not is_hidden(path.name)}
    others = sorted(folders - {path.parent for path in tables})
    whole.notes += left_out([Item(str(path), path.name) for path in others], "no table", "folder")
    return whole
