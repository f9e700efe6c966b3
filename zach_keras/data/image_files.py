"""A data set from a folder or a table of image files: listed, then decoded."""

import collections
import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from ..errors import arg, counted, listed
from .dataset import SPLITS, Dataset, Split, content_checksum
from .decoding.files import decode_files
from .decoding.rule import Size
from .sources.folder import list_folder
from .sources.labels import classes_for, refuse_joined_findings
from .sources.listing import Listing, Reading
from .sources.patients import patients_of
from .sources.table import list_table
from .sources.walk import left_out, named_after_another


def _column(values: Sequence[object]) -> np.ndarray:
    return np.fromiter(values, object, len(values))


def load_files(
    source: Path | pd.DataFrame,
    size: Size,
    reading: Reading,
    known: Sequence[str] = (),
) -> Dataset:
    """`known` are a model's classes, which settle a layout and a spelling."""
    if is_folder := isinstance(source, Path) and source.is_dir():
        name, listing = source.resolve().name, list_folder(source, reading, known)
    else:
        name = source.stem if isinstance(source, Path) else "table"
        listing = list_table(source, reading)
    classes, notes = classes_for(
        collections.Counter(i.label for i in listing.items), reading, known
    )
    listing.notes += notes
    listed_names = sorted(set(filter(None, classes.values())))
    if not is_folder and not set(listed_names) <= set(known):
        refuse_joined_findings(listed_names, source if isinstance(source, Path) else "The table")
    listing.items = [item for item in listing.items if classes[item.label]]
    decoded = decode_files(
        [item.path for item in listing.items],
        size,
        training=[item.split == "train" for item in listing.items],
        intensity_rule=reading.intensity,
        skip_bad=reading.skip_bad,
        verbose=reading.verbose,
    )
    listing.items = [listing.items[row] for row in decoded.kept]
    listing.notes += decoded.notes
    rows = _without_masks(listing, [facts.few_values for facts in decoded.files], is_folder)
    items, files = listing.items, [decoded.files[row] for row in rows]
    names = sorted({str(classes[item.label]) for item in items})
    if lost := sorted(set(listed_names) - set(names)):
        listing.notes.append(f"No usable image is left of: {', '.join(lost)}.")
    index = {label: names.index(new) for label, new in classes.items() if new in names}
    headers = dict.fromkeys(header for item in items for header in item.columns)
    whole = Split(
        decoded.images.view(np.array(rows)),
        np.array([index[item.label] for item in items]),
        _column([item.name for item in items]),
        patients_of(listing, [facts.patient for facts in files], reading),
        {header: _column([item.columns.get(header, "") for item in items]) for header in headers},
        _column(files),
    )
    parts = [[row for row, item in enumerate(items) if item.split == side] for side in SPLITS]
    train, val, test = (whole.take(part) if part else None for part in parts)
    return Dataset(
        name,
        tuple(names),
        content_checksum(train, val, test, class_names=names),
        train,
        val,
        test,
        notes=tuple(listing.notes),
        decoding=decoded.decoding.as_dict(),
        inferred=listing.inferred,
    )


def _without_masks(listing: Listing, few_values: list[bool], is_folder: bool) -> list[int]:
    """Take out the masks that only their pixels give away, and return the rows that stay."""
    items = listing.items
    masks = named_after_another(items, few_values) if is_folder else [False] * len(items)
    listing.notes += left_out(list(itertools.compress(items, masks)), "masks, by their pixels")
    rows = [row for row, is_mask in enumerate(masks) if not is_mask]
    listing.items = [items[row] for row in rows]
    if 0 < len(odd := [items[row].path for row in rows if few_values[row]]) < len(rows):
        heading = (
            f"As few pixel values as a mask has, unlike the rest: {counted(len(odd), 'image')}. "
            f"If they are masks, move them, or leave out their class with {arg('ignore_label')}."
        )
        listing.notes.append(listed(heading, odd, 10))
    return rows
