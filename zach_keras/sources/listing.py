"""From the folders, tables and files that a user gives to one `Manifest`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from ..errors import InputError
from ..notes import reading as notes
from . import cells
from .folder import list_folder, read_levels
from .manifest import (
    ABSENT,
    IMAGE_ROOT,
    LABEL_COLUMN,
    PATIENT,
    UNSETTLED,
    WAY_OUT,
    Basis,
    Item,
    Manifest,
    Role,
    split_named,
)
from .reading import Origin, Reading
from .table import list_table
from .walk import (
    companions,
    folders_of,
    images_below,
    is_generic,
    is_hidden,
    left_out,
    refuse_formats,
    shared_length,
)


def list_labelled(
    source: Path | pd.DataFrame, reading: Reading, known: Sequence[str], masks: str | None = None
) -> Manifest:
    """List a table, a folder of classes, or a folder for each split with a table in it.

    Args:
        source: The table or the folder.
        reading: The user's options.
        known: A model's classes, which settle a layout.
        masks: The column of masks that a model was trained with.
    """
    if not (isinstance(source, Path) and source.is_dir()):
        return list_table(source, reading, known, masks=masks)
    if not reading.layout and (tables := _split_tables(source)):
        return _list_splits(source, tables, reading, known, masks)
    return list_folder(source, reading, known)


def _split_tables(root: Path) -> dict[Path, str]:
    """Return the split of each table, or none if the splits' images lie in folders of classes."""
    tables: dict[Path, str] = {}
    for folder in sorted(root.iterdir()):
        if not (folder.is_dir() and (split := split_named(folder.name))):
            continue
        entries = [path for path in folder.iterdir() if not is_hidden(path.name)]
        if sum(path.is_dir() and not is_generic(path.name) for path in entries) > 1:
            return {}
        found = [path for path in entries if path.suffix.lower() in set(cells.SUFFIXES) - {".txt"}]
        if len(found) > 1:
            raise InputError(
                f"{folder} holds several tables. Keep the one that has the labels. {WAY_OUT}"
            )
        tables |= dict.fromkeys(found, split)
    return tables


def _list_splits(
    root: Path,
    tables: Mapping[Path, str],
    reading: Reading,
    known: Sequence[str],
    masks: str | None,
) -> Manifest:
    """Join the splits' tables. If any of them holds findings, all are read as findings."""
    reading.refuse(["image_root"], "a table in each split's folder")
    reading = reading.replace(split_column="none")
    parts = [list_table(path, reading, known, masks=masks) for path in tables]
    if len({bool(part.findings) for part in parts}) > 1:
        reading = reading.replace(task="multilabel")
        parts = [list_table(path, reading, known, masks=masks) for path in tables]
    findings = list(dict.fromkeys(name for part in parts for name in part.findings))
    whole = Manifest([], parts[0].reading, parts[0].roles, [], parts[0].settings, findings=findings)
    for (path, split), part in zip(tables.items(), parts, strict=True):
        # A cell that lists findings denies all others. A missing column says nothing.
        unnamed = ABSENT if LABEL_COLUMN in part.roles else UNSETTLED
        for item in part.items:
            if item.marks:
                marks = dict(zip(part.findings, item.marks, strict=True))
                item.marks = [marks.get(name, unnamed) for name in findings]
            item.name, item.row = (f"{path.parent.name}/{text}" for text in (item.name, item.row))
            item.split = split
        whole.items += part.items
        whole.notes += [note for note in part.notes if note not in whole.notes]
    whole.roles[IMAGE_ROOT] = Role(str(root), Origin.GUESSED)
    whole.roles["splits"] = Role("a table in each folder", Origin.GUESSED)
    folders = {path for path in root.iterdir() if path.is_dir() and not is_hidden(path.name)}
    if others := sorted(folders - {path.parent for path in tables}):
        whole.notes.append(notes.folders_without_table(others))
    return whole


def list_unlabelled(
    sources: Sequence[Any], reading: Reading, known: Sequence[str], masks: str | None = None
) -> Manifest:
    """List the files, folders and tables that a trained model is given, and ignore any labels.

    Files that are given one by one are treated as those of their common folder would be. The
    arguments are those of `list_labelled`.
    """
    whole, single_files, unread = Manifest([], reading), [], []
    for number, source in enumerate(sources):
        source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        if isinstance(source, Path) and source.is_dir():
            items, others, folder_notes = images_below(str(source))
            unread += others
            whole.notes += folder_notes
            for item in items:
                item.relative = item.name
                item.name = Path(item.path).as_posix() if len(sources) > 1 else item.name
        elif isinstance(source, Path) and source.suffix.lower() not in cells.SUFFIXES:
            items = [Item(str(source), source.as_posix())]
            single_files += items
        else:
            table = list_table(source, reading, labelled=False, masks=masks)
            items = table.items
            whole.notes += [notes.read_with(table.understood(True), table.understood())]
            whole.notes += table.notes
            whole.roles |= table.roles
            whole.reading = table.reading if table.stated else whole.reading
        for item in items:
            item.source = number
            if not item.listed:
                read_levels(item, reading, known)
        whole.items += items
    extra = _companions_among(single_files)
    whole.remove(extra)
    whole.notes += left_out(extra, notes.masks_left_out)
    if not whole.items:
        refuse_formats(item.path for item in unread)
        raise InputError(f"There are no images in {', '.join(map(str, sources)) or 'that list'}.")
    if any(item.patient for item in whole.items):
        whole.roles.setdefault(PATIENT, Role("patient", Origin.STORED, Basis.FOLDERS))
    return whole


def _companions_among(files: Sequence[Item]) -> list[Item]:
    """Give each file its path below the common folder, and return the masks and thumbnails."""
    shared = shared_length(map(folders_of, files))
    for item in files:
        item.relative = "/".join([*folders_of(item)[shared:], os.path.basename(item.path)])
    extra = companions([item.relative for item in files])
    return [item for item in files if item.relative in extra]
