"""Images without labels, as a trained model takes them."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..decoding import intensity
from ..decoding.resize import with_channels
from ..decoding.rule import Decoding
from ..errors import InputError
from ..inputs import conform, kind_of
from ..inputs.levels import flat_note, flat_rows
from ..inputs.pixel_arrays import as_array, as_images, case_lengths, image_layout
from ..inputs.stores import Store
from ..notes import reading as say
from ..sources.cases import keep_apart
from ..sources.gathering import gather
from ..sources.listing import list_unlabelled
from ..sources.manifest import CASES, Manifest
from ..sources.patient_rivals import separate_sites
from ..sources.patients import find_patients
from ..sources.reading import Reading
from .dataset import Split
from .reader import Inputs, decode, in_rows
from .streams import drained, is_stream


def load_inputs(
    source: Any, decoding: Decoding, reading: Reading, known: Sequence[str] = ()
) -> Inputs:
    """Read files, folders, tables or a `Manifest`, or else an array of images or a single image.

    `known` are a model's classes, by which their folders are told from others.
    """
    if isinstance(source, Manifest):
        own = source.reading.replace(skip_bad=reading.skip_bad, verbose=reading.verbose)
        return _from_files(dataclasses.replace(source, reading=own, notes=[]), decoding)
    if is_stream(source):
        return _from_stream(source, decoding, reading)
    several = source if isinstance(source, list | tuple | pd.Series) else [source]
    if isinstance(source, np.ndarray) and source.dtype.kind in "UO" and source.ndim == 1:
        several = list(source)
    if not all(isinstance(item, str | os.PathLike | pd.DataFrame) for item in several):
        return _from_array(source, decoding)
    manifest = list_unlabelled(list(several), _lenient(reading), known, decoding.mask_column)
    return _from_files(manifest, decoding)


def _lenient(reading: Reading) -> Reading:
    """Let `group_by` apply only where it fits: new images need not name their patients."""
    if not reading.group_by:
        return reading
    return reading.replace(group_by=None, stored={**reading.stored, "group_by": reading.group_by})


def _from_files(manifest: Manifest, decoding: Decoding) -> Inputs:
    if manifest.kind is None:
        gather(manifest, decoding)
    items, decoded = decode(manifest, manifest.items, decoding)
    # Patients only keep cases apart here, so nothing is said about them.
    unnoted = dataclasses.replace(manifest, reading=_lenient(manifest.reading), notes=[])
    find_patients(unnoted)
    separate_sites(unnoted)
    if CASES in manifest.roles:
        keep_apart(manifest, lambda item: item.patient, "patients")
    inputs = in_rows(manifest, items, decoded)
    of_tables = {header for item in items if item.row for header in item.columns}
    columns = {header: cells for header, cells in inputs.columns.items() if header in of_tables}
    if CASES in manifest.roles:
        inputs.notes.append(say.cases_joined(len(inputs.names), str(manifest.roles[CASES])))
        return dataclasses.replace(inputs, columns=columns)
    return dataclasses.replace(inputs, names=[str(Path(i.path)) for i in items], columns=columns)


def _from_stream(stream: Any, decoding: Decoding, reading: Reading) -> Inputs:
    """Read a Keras data set. Its `file_paths` name the rows, if it has them."""
    images, _, varies = drained(stream)
    paths = list(getattr(stream, "file_paths", ()))
    if varies and len(paths) != len(images):
        raise InputError(
            "This data set gives another order, or other images, on each pass, so the rows could "
            "not be matched to it. Leave out its shuffling and augmentation, or use evaluate."
        )
    if varies:
        inputs = load_inputs(paths, decoding, reading)
        inputs.notes.append(say.stream_reshuffles())
        return inputs
    inputs = _from_array(images, decoding)
    return dataclasses.replace(inputs, names=paths) if len(paths) == len(images) else inputs


def _from_array(source: Any, decoding: Decoding) -> Inputs:
    if isinstance(source, Split):
        images, notes = source.decoded_again(decoding)
        files = None if source.files is None else list(source.files)
        flat = flat_note([source.names()[row] for row in flat_rows(images)])
        columns = {header: list(cells) for header, cells in source.columns.items()}
        patients = list(source.patients)
        return Inputs(images, source.names(), notes or flat, files, (), patients, columns)
    if isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) < _axes(source[0]):
        source = source[0]  # It is a pair of images and labels.
    if not isinstance(source, Store):
        source = windowed(source if case_lengths(source) else _as_batch(source, decoding), decoding)
    converted, notes = as_images({"The image array": source})
    images = conform(converted["The image array"], decoding)
    if decoding.spacing and not isinstance(source, Store):
        notes.append(say.array_without_spacing())
    if decoding.mask_column and not isinstance(source, Store):
        notes.append(say.array_without_mask())
    names = [f"row {row}" for row in range(len(images))]
    return Inputs(images, names, notes + flat_note([names[row] for row in flat_rows(images)]))


def _axes(values: Any) -> int:
    return 1 + np.ndim(values[0]) if case_lengths(values) else np.ndim(values)


def _as_batch(source: Any, decoding: Decoding) -> np.ndarray:
    """Make a batch of one from a single image, case or volume."""
    array, axes = as_array("The images", source), len(decoding.shape)
    single = array.ndim == axes - 1 or (
        array.ndim == axes and array.shape[-1] in (1, 3, decoding.shape[-1])
    )
    array = array[None] if single else array
    return array[..., None] if array.ndim == axes > 3 else array


def windowed(images: Any, decoding: Decoding) -> Any:
    """Bring arrays of over 8 bits to 0-255, as a model's training files of that depth were."""
    if decoding.high_bit_depth and case_lengths(images):
        return [windowed(case, decoding.replace(shape=decoding.shape[1:])) for case in images]
    if not decoding.high_bit_depth or not isinstance(images, np.ndarray) or images.dtype == "uint8":
        return images
    layout = image_layout("The image array", images.shape, images.dtype)
    images = np.moveaxis(images, 1, -1) if layout.channels_first else images.reshape(layout.shape)
    if not np.isfinite(images).all():
        raise InputError("The image array holds NaN or infinite pixels. Repair those images.")
    kind = kind_of(decoding.shape)

    def convert(row: np.ndarray) -> np.ndarray:
        window = decoding.window or intensity.own_window(*intensity.value_range(row))
        fits = row.ndim > kind.axes  # If not, `conform` will say what the model takes.
        return intensity.apply_window(kind.resized(row, decoding) if fits else row, window)

    return with_channels(np.stack(list(map(convert, images))), decoding.shape[-1])
