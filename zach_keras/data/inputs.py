"""Images without labels, as a trained model takes them."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, counted
from .cases import Cases
from .dataset import Split
from .decoding import intensity
from .decoding.files import FileFacts, decoded_again
from .decoding.resize import resize, resize_volume, with_channels
from .decoding.rule import Decoding, flat_note, flat_rows
from .kinds import CASE, IMAGE, VOLUME
from .pixel_arrays import as_array, as_images, case_lengths, image_layout
from .reader import read_listed
from .sources.case_names import keep_apart
from .sources.gathering import gather
from .sources.listing import Item, Listing, Reading, StoredReading
from .sources.patients import patients_of
from .sources.unlabelled import list_unlabelled
from .stores import Images, Store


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


def load_inputs(source: Any, rule: Decoding, reading: Reading, known: Sequence[str] = ()) -> Inputs:
    """Read files, folders and tables, or else an array of images or a single image.

    `known` are a model's classes, by which their folders are told from others.
    """
    several = source if isinstance(source, list | tuple | pd.Series) else [source]
    if isinstance(source, np.ndarray) and source.dtype.kind in "UO" and source.ndim == 1:
        several = list(source)
    if not all(isinstance(item, str | os.PathLike | pd.DataFrame) for item in several):
        return _from_array(source, rule)
    if reading.group_by:  # New images need not name their patients as the labelled ones did.
        stored: StoredReading = {**reading.stored, "group_by": reading.group_by}
        reading = dataclasses.replace(reading, group_by=None, stored=stored)
    return read_inputs(list_unlabelled(list(several), reading, known), rule, reading)


def read_inputs(listing: Listing, rule: Decoding, reading: Reading) -> Inputs:
    """The listed files, as a model with this rule takes them."""
    gather(listing, reading, rule)
    files = read_listed(listing, rule, rule.kind, reading)
    items, unnoted = listing.items, dataclasses.replace(listing, notes=[])
    groups = patients_of(unnoted, [facts.patient for facts in files.facts], reading)
    patients = [""] * len(items) if groups is None else ["" if p[:1] == "(" else p for p in groups]
    headers = dict.fromkeys(header for item in items if item.row for header in item.columns)
    columns = {header: [item.columns.get(header, "") for item in items] for header in headers}
    if rule.kind is not CASE:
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


def _from_array(source: Any, rule: Decoding) -> Inputs:
    if isinstance(source, Split):
        images, notes = decoded_again(source, rule)
        files = None if source.files is None else list(source.files)
        flat = flat_note([source.names()[row] for row in flat_rows(images)])
        patients = [] if source.groups is None else list(map(str, source.groups))
        return Inputs(images, source.names(), notes or flat, files, patients=patients)
    if isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) < _axes(source[0]):
        source = source[0]  # Of (images, labels).
    if not isinstance(source, Store):
        source = windowed(source if case_lengths(source) else _as_batch(source, rule), rule)
    converted, notes = as_images({"The image array": source})
    images = rule.conform(*converted.values())
    if rule.spacing and not isinstance(source, Store):
        notes.append("An array has no spacing, so it is taken to span the model's field of view.")
    names = [f"row {row}" for row in range(len(images))]
    return Inputs(images, names, notes + flat_note([names[row] for row in flat_rows(images)]))


def _axes(values: Any) -> int:
    return 1 + np.ndim(values[0]) if case_lengths(values) else np.ndim(values)


def _as_batch(source: Any, rule: Decoding) -> np.ndarray:
    """One image, case or volume becomes a batch of one."""
    array, axes = as_array("The images", source), len(rule.shape)
    single = array.ndim == axes - 1 or (array.ndim == axes and array.shape[-1] in (1, 3))
    array = array[None] if single else array
    return array[..., None] if rule.kind is not IMAGE and array.ndim == axes else array


def windowed(images: Any, rule: Decoding) -> Any:
    """Deep arrays for a model that was trained on deep files, read as those files were."""
    if rule.deep and case_lengths(images):
        return [windowed(case, dataclasses.replace(rule, shape=rule.shape[1:])) for case in images]
    if not rule.deep or not isinstance(images, np.ndarray) or images.dtype == np.uint8:
        return images
    layout = image_layout("The image array", images.shape, images.dtype)
    images = np.moveaxis(images, 1, -1) if layout.channels_first else images.reshape(layout.shape)
    if not np.isfinite(images).all():
        raise InputError("The image array holds NaN or infinite pixels. Repair those images.")

    def convert(image: np.ndarray) -> np.ndarray:
        window = rule.window or intensity.own_window(*intensity.value_range(image))
        if rule.kind is VOLUME and image.ndim == 4:
            return intensity.apply_window(resize_volume(image, rule.shape[:3]), window)
        return intensity.apply_window(resize(image, rule.sides), window)

    return with_channels(np.stack(list(map(convert, images))), rule.shape[-1])
