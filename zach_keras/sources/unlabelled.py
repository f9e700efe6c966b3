"""Listing the files, folders and tables that a trained model is given."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from . import cells
from .folder import read_levels
from .listing import Item, Listing, Reading, understood
from .table import list_table
from .walk import companions, folders_of, images_below, left_out, shared_length


def list_unlabelled(sources: Sequence[Any], reading: Reading, known: Sequence[str]) -> Listing:
    """Files that are given one by one are treated as those of their common folder would be."""
    every, single_files = Listing(), []
    for number, source in enumerate(sources):
        source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        if isinstance(source, Path) and source.is_dir():
            items, _, notes = images_below(str(source))
            for item in items:
                item.relative = item.name
                item.name = Path(item.path).as_posix() if sources[1:] else item.name
        elif isinstance(source, Path) and source.suffix.lower() not in cells.SUFFIXES:
            items, notes = [Item(str(source), source.as_posix())], []
            single_files += items
        else:
            table = list_table(source, reading, labelled=False)
            items, notes = table.items, [f"Read with {understood(table.inferred)}", *table.notes]
            every.inferred |= table.inferred
        for item in items:
            item.source = number
            if not item.listed:
                read_levels(item, reading, known)
        every.items += items
        every.notes += notes
    masks = _masks_among(single_files)
    every.items = [item for item in every.items if id(item) not in masks]
    every.notes += left_out(list(masks.values()), "masks or thumbnails")
    if not every.items:
        raise InputError(f"There are no images in {', '.join(map(str, sources)) or 'that list'}.")
    if any(item.patient for item in every.items):
        every.inferred.setdefault("patient key", "the folders' names")
    return every


def _masks_among(files: Sequence[Item]) -> dict[int, Item]:
    """By their identity. Each file is given its path below the common folder."""
    shared = shared_length(map(folders_of, files))
    for item in files:
        item.relative = "/".join([*folders_of(item)[shared:], os.path.basename(item.path)])
    masks = companions([item.relative for item in files])
    return {id(item): item for item in files if item.relative in masks}
