"""Images without labels, as a trained model takes them."""

import dataclasses
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from .dataset import Split
from .decoding import intensity
from .decoding.files import FileFacts, decode_files
from .decoding.resize import resize, with_channels
from .decoding.rule import Decoding, flat_note, flat_rows
from .pixel_arrays import as_array, as_images, image_layout
from .sources import cells
from .sources.listing import Reading, understood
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
    paths, notes, stated = [], [], dict[str, str]()
    for source in sources:
        source = source if isinstance(source, pd.DataFrame) else Path(source).expanduser()
        if isinstance(source, Path) and source.is_dir():
            items, _, more = images_below(str(source))
        elif isinstance(source, Path) and source.suffix.lower() not in cells.SUFFIXES:
            paths.append(str(source))
            continue
        else:
            listing = list_table(source, reading, labelled=False)
            items, more = (
                listing.items,
                [f"Read with {understood(listing.inferred)}", *listing.notes],
            )
        paths += [str(Path(item.path)) for item in items]
        stated |= {str(Path(item.path)): item.patient for item in items}
        notes += more
    if not paths:
        raise InputError(f"There are no images in {', '.join(map(str, sources)) or 'that list'}.")
    decoded = decode_files(paths, rule, skip_bad=reading.skip_bad, verbose=reading.verbose)
    names = [paths[row] for row in decoded.kept]
    patients = [stated.get(n) or f.patient for n, f in zip(names, decoded.files, strict=True)]
    return Inputs(decoded.images, names, notes + decoded.notes, decoded.files, patients)


def _from_array(source: Any, rule: Decoding) -> Inputs:
    names = None
    if isinstance(source, Split):
        source, names = source.images, source.names()
    elif isinstance(source, tuple) and len(source) == 2 and np.ndim(source[1]) < np.ndim(source[0]):
        source = source[0]  # Of (images, labels).
    if not isinstance(source, Store):
        source = as_array("The images", source)
        if source.ndim == 2 or (source.ndim == 3 and source.shape[-1] in (1, 3)):
            source = source[None]
        source = windowed(source, rule)
    converted, notes = as_images({"The image array": source})
    images = rule.conform(*converted.values())
    names = names or [f"row {row}" for row in range(len(images))]
    return Inputs(images, names, notes + flat_note([names[row] for row in flat_rows(images)]))


def windowed(images: np.ndarray, rule: Decoding) -> np.ndarray:
    """Deep arrays for a model that was trained on deep files, read as those files were."""
    if not rule.deep or images.dtype == np.uint8:
        return images
    layout = image_layout("The image array", images.shape, images.dtype)
    images = images.transpose(0, 2, 3, 1) if layout.channels_first else images.reshape(layout.shape)
    if not np.isfinite(images).all():
        raise InputError("The image array holds NaN or infinite pixels. Repair those images.")

    def convert(image: np.ndarray) -> np.ndarray:
        window = rule.window or intensity.own_window(*intensity.value_range(image))
        return intensity.apply_window(resize(image, rule.shape[:2]), window)

    return with_channels(np.stack(list(map(convert, images))), rule.shape[2])
