"""Images without labels, as a trained model takes them."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, counted
from .cases import Cases
from .dataset import Split
from .decoding import intensity
from .decoding.files import FileFacts, decode_files
from .decoding.resize import resize, resize_volume, with_channels
from .decoding.rule import Decoding, flat_note, flat_rows
from .kinds import CASE, IMAGE, VOLUME
from .pixel_arrays import as_array, as_images, case_lengths, image_layout
from .sources import cells
from .sources.gathering import gather
from .sources.listing import Item, Listing, Reading, understood
from .sources.table import list_table
from .sources.walk import images_below
from .stores import Images, Store


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """Decoded images, what to call each, and what the user should be told."""

    images: Images
    names: list[str]
    notes: list[str]
    files: Sequence[FileFacts] | None = None
    patients: Sequence[str] = ()


def load_inputs(source: Any, rule: Decoding, reading: Reading) -> Inputs:
    """Read files, folders and tables, or else an array of images or a single image."""
    several = source if isinstance(source, list | tuple | pd.Series) else [source]
    if isinstance(source, np.ndarray) and source.dtype.kind in "UO" and source.ndim == 1:
        several = list(source)
    if all(isinstance(item, str | os.PathLike | pd.DataFrame) for item in several):
        return _from_files(list(several), rule, reading)
    return _from_array(source, rule)


def _from_files(sources: Sequence[Any], rule: Decoding, reading: Reading) -> Inputs:
    every = Listing()
    for source in sources:
        source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        if isinstance(source, Path) and source.is_dir():
            items, _, more = images_below(str(source))
            for item in items if len(sources) > 1 and rule.kind is CASE else ():
                item.name = Path(item.path).as_posix()  # Or two folders' cases could be joined.
        elif isinstance(source, Path) and source.suffix.lower() not in cells.SUFFIXES:
            items, more = [Item(str(source), source.as_posix())], []
        else:
            listing = list_table(source, reading, labelled=False)
            items, more = (
                listing.items,
                [f"Read with {understood(listing.inferred)}", *listing.notes],
            )
        every.items += items
        every.notes += more
    if not every.items:
        raise InputError(f"There are no images in {', '.join(map(str, sources)) or 'that list'}.")
    gather(every, reading, rule)
    paths = [str(Path(item.path)) for item in every.items]
    decoded = decode_files(paths, rule, skip_bad=reading.skip_bad, verbose=reading.verbose)
    items, notes = [every.items[row] for row in decoded.kept], every.notes + decoded.notes
    patients = [i.patient or f.patient for i, f in zip(items, decoded.files, strict=True)]
    if rule.kind is not CASE:
        names = [paths[row] for row in decoded.kept]
        return Inputs(decoded.images, names, notes, decoded.files, patients)
    cases = Cases.of(items)
    notes.append(f"{counted(len(cases.names), 'case')}, by {every.inferred['cases']}.")
    files, patients = cases.files(decoded.files), [patients[row] for row in cases.firsts]
    return Inputs(cases.images(decoded.images), cases.names, notes, files, patients)


def _from_array(source: Any, rule: Decoding) -> Inputs:
    names = None
    if isinstance(source, Split):
        source, names = source.images, source.names()
    elif isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) < _axes(source[0]):
        source = source[0]  # Of (images, labels).
    if not isinstance(source, Store):
        source = windowed(source if case_lengths(source) else _as_batch(source, rule), rule)
    converted, notes = as_images({"The image array": source})
    images = rule.conform(*converted.values())
    if rule.spacing and not isinstance(source, Store):
        notes.append("An array has no spacing, so it is taken to span the model's field of view.")
    names = names or [f"row {row}" for row in range(len(images))]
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
