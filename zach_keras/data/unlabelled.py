"""Images without labels, as a trained model takes them."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..decoding import intensity
from ..decoding.files import FileFacts
from ..decoding.resize import with_channels
from ..decoding.rule import Decoding
from ..errors import InputError, counted
from ..inputs import IMAGE, conform, kind_of
from ..inputs.levels import flat_note, flat_rows
from ..inputs.pixel_arrays import as_array, as_images, case_lengths, image_layout
from ..inputs.stores import Images, Store
from ..sources.case_names import keep_apart
from ..sources.gathering import gather
from ..sources.listing import Item, Listing, Reading, StoredReading
from ..sources.patients import patients_of
from ..sources.unlabelled import list_unlabelled
from .cases import Cases
from .dataset import Split
from .reader import read_listed
from .streams import drained, is_stream


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """Decoded images, what to call each, and what the user should be told.

    Attributes:
        items: For each row, how its files were listed.
        patients: For each row. An unknown one is blank.
        columns: The other columns of the tables that listed them.
    """

    images: Images
    names: list[str]
    notes: list[str]
    files: Sequence[FileFacts] | None = None
    items: Sequence[Sequence[Item]] = ()
    patients: Sequence[str] = ()
    columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)


def load_inputs(
    source: Any, decoding: Decoding, reading: Reading, known: Sequence[str] = ()
) -> Inputs:
    """Read files, folders and tables, or else an array of images or a single image.

    `known` are a model's classes, by which their folders are told from others.
    """
    if is_stream(source):
        return _from_stream(source, decoding, reading)
    several = source if isinstance(source, list | tuple | pd.Series) else [source]
    if isinstance(source, np.ndarray) and source.dtype.kind in "UO" and source.ndim == 1:
        several = list(source)
    if not all(isinstance(item, str | os.PathLike | pd.DataFrame) for item in several):
        return _from_array(source, decoding)
    if reading.group_by:  # New images need not name their patients as the labelled ones did.
        stored: StoredReading = {**reading.stored, "group_by": reading.group_by}
        reading = dataclasses.replace(reading, group_by=None, stored=stored)
    reading = dataclasses.replace(reading, mask_column=reading.mask_column or decoding.mask_column)
    return read_inputs(list_unlabelled(list(several), reading, known), decoding, reading)


def read_inputs(listing: Listing, decoding: Decoding, reading: Reading) -> Inputs:
    """The listed files, as a model with this rule takes them."""
    kind = gather(listing, reading, decoding).kind
    files = read_listed(listing, decoding, kind, reading)
    items, unnoted = listing.items, dataclasses.replace(listing, notes=[])
    groups = patients_of(unnoted, [facts.patient for facts in files.facts], reading)
    patients = [""] * len(items) if groups is None else ["" if p[:1] == "(" else p for p in groups]
    headers = dict.fromkeys(header for item in items if item.row for header in item.columns)
    columns = {header: [item.columns.get(header, "") for item in items] for header in headers}
    if not kind.joins_files:
        names, each = [str(Path(item.path)) for item in items], [[item] for item in items]
        return Inputs(files.images, names, listing.notes, files.facts, each, patients, columns)
    for item, patient in zip(items, patients, strict=True):
        item.patient = patient
    keep_apart(listing, lambda item: item.patient, "patients")
    cases = Cases.of(items)
    return Inputs(
        cases.images(files.images),
        cases.names,
        [*listing.notes, f"{counted(len(cases.names), 'case')}, by {listing.inferred['cases']}."],
        cases.files(files.facts),
        [[items[row] for row in rows] for rows in cases.rows],
        [max(patients[row] for row in rows) for rows in cases.rows],
        {header: cases.shared(cells) for header, cells in columns.items()},
    )


def _from_stream(stream: Any, decoding: Decoding, reading: Reading) -> Inputs:
    """Rows are named by its `file_paths`, if it has them."""
    images, _, varies = drained(stream)
    paths = list(getattr(stream, "file_paths", ()))
    if varies and len(paths) != len(images):
        raise InputError(
            "This data set gives another order, or other images, on each pass, so the rows could "
            "not be matched to it. Leave out its shuffling and augmentation, or use evaluate."
        )
    if varies:
        inputs = load_inputs(paths, decoding, reading)
        inputs.notes.append("The data set reshuffles, so its files were read. Match rows by path.")
        return inputs
    inputs = _from_array(images, decoding)
    return dataclasses.replace(inputs, names=paths) if len(paths) == len(images) else inputs


def _from_array(source: Any, decoding: Decoding) -> Inputs:
    if isinstance(source, Split):
        images, notes = source.decoded_again(decoding)
        files = None if source.files is None else list(source.files)
        flat = flat_note([source.names()[row] for row in flat_rows(images)])
        columns = {header: list(cells) for header, cells in source.columns.items()}
        patients = [] if source.groups is None else list(map(str, source.groups))
        return Inputs(images, source.names(), notes or flat, files, (), patients, columns)
    if isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) < _axes(source[0]):
        source = source[0]  # Of (images, labels).
    if not isinstance(source, Store):
        source = windowed(source if case_lengths(source) else _as_batch(source, decoding), decoding)
    converted, notes = as_images({"The image array": source})
    images = conform(converted["The image array"], decoding)
    if decoding.spacing and not isinstance(source, Store):
        notes.append("An array has no spacing, so it is taken to span the model's field of view.")
    if decoding.mask_column and not isinstance(source, Store):
        notes.append("An array has no mask, so it is taken to be cropped to its region already.")
    names = [f"row {row}" for row in range(len(images))]
    return Inputs(images, names, notes + flat_note([names[row] for row in flat_rows(images)]))


def _axes(values: Any) -> int:
    return 1 + np.ndim(values[0]) if case_lengths(values) else np.ndim(values)


def _as_batch(source: Any, decoding: Decoding) -> np.ndarray:
    """One image, case or volume becomes a batch of one."""
    array, axes = as_array("The images", source), len(decoding.shape)
    single = array.ndim == axes - 1 or (
        array.ndim == axes and array.shape[-1] in (1, 3, decoding.shape[-1])
    )
    array = array[None] if single else array
    return array[..., None] if array.ndim == axes > 3 else array


def windowed(images: Any, decoding: Decoding) -> Any:
    """Arrays of over 8 bits, for a model that was trained on such files, read as those were."""
    if decoding.high_bit_depth and case_lengths(images):
        return [windowed(case, decoding.replace(shape=decoding.shape[1:])) for case in images]
    if not decoding.high_bit_depth or not isinstance(images, np.ndarray) or images.dtype == "uint8":
        return images
    layout = image_layout("The image array", images.shape, images.dtype)
    images = np.moveaxis(images, 1, -1) if layout.channels_first else images.reshape(layout.shape)
    if not np.isfinite(images).all():
        raise InputError("The image array holds NaN or infinite pixels. Repair those images.")
    kind = kind_of(decoding.shape) if images.ndim == 5 else IMAGE

    def convert(row: np.ndarray) -> np.ndarray:
        window = decoding.window or intensity.own_window(*intensity.value_range(row))
        return intensity.apply_window(kind.resized(row, decoding), window)

    return with_channels(np.stack(list(map(convert, images))), decoding.shape[-1])
