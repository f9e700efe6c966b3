"""`load_dataset`: from anything that names data to a `Dataset`."""

import dataclasses
import difflib
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..common import from_benchmarks
from ..decoding import formats
from ..decoding.rule import Area, Decoding, Shape, Size, as_size
from ..decoding.unsupported import refusal
from ..errors import InputError
from ..files import PathLike
from ..inputs.pixel_arrays import as_array, case_lengths
from ..inputs.stores import Store
from ..notes import reading as notes
from ..notes.pixels import DEPTH_CODES
from ..sources import cells
from ..sources.gathering import asked_kind
from ..sources.listing import list_labelled
from ..sources.reading import Reading
from . import medmnist
from .arrays import load_arrays
from .dataset import Dataset, Split, content_checksum
from .labelled import from_arrays, from_files
from .unlabelled import windowed


def load_dataset(
    source: Any,
    size: Any = None,
    data_dir: PathLike | None = None,
    *,
    known_classes: Sequence[str] = (),
    **file_options: Any,
) -> Dataset:
    """Open a data set. Large ones stay on disk, and are read as they are used.

    Args:
        source: A folder; a CSV file, a workbook or a DataFrame; `(images, labels)`, or a
            `tf.data.Dataset` or `PyDataset` that yields them; a `.npz`; a
            MedMNIST name; "digits"; "cifar10", "cifar100", "flowers102" or "food101"; or one or
            several `medmnist` dataset objects. A name wins over a folder called the same: write
            `./digits` for the folder.
        size: The side of the images, or (height, width). For a MedMNIST name it picks the file;
            other data is resized. A model's `Decoding` gives the images that it expects.
        data_dir: Where downloads are kept. Default for MedMNIST: `~/.medmnist`.
        known_classes: A model's classes, which settle an unclear layout or spelling.
        **file_options: The fields of `Reading`, such as `label_column` and `group_by`.

    Example:
        >>> data = zk.load_dataset("digits", ignore_label=[8, 9])
        >>> data.num_classes, data.image_shape
        (8, (8, 8, 1))
    """
    size = as_size(size)
    reading = Reading.of(file_options)
    if isinstance(source, os.PathLike) or (
        isinstance(source, str) and source.lower() not in _names()
    ):
        source = _existing(Path(source).expanduser())
    if isinstance(source, pd.DataFrame) or (isinstance(source, Path) and not _is_archive(source)):
        masks = size.mask_column if isinstance(size, Decoding) else None
        manifest = list_labelled(source, reading, known_classes, masks)
        dataset = from_files(manifest, _name_of(source), size, known_classes)
    else:
        # Arrays, and data that was relabelled when it was loaded, are in a model's terms already.
        as_published = isinstance(source, Dataset) and not source.reading.get("relabelled")
        if not (as_published or isinstance(source, Path | str)):
            reading = reading.replace(stored={})
        dataset = _open_arrays(source, size, data_dir, known_classes, reading)
        dataset = from_arrays(_in_kind(dataset, reading, size), reading, known_classes)
    if isinstance(source, Path):
        dataset = _unless_official(dataset)
    if isinstance(size, Decoding):
        return resized(dataset, size)
    if isinstance(size, int | Shape):
        shape = dataset.image_shape
        if isinstance(size, Shape):
            shape = size.shape if size.shape[2:] else (*shape[:-3], *size.shape, shape[-1])
        elif not dataset.read_by.spacing:  # Scans keep their proportions.
            shape = dataset.kind.at_side(shape, size)
        return resized(dataset, dataset.read_by.at(shape))
    return dataset


def load_for_training(data: Any, side: Any, **options: Any) -> Dataset:
    """Call `load_dataset`, but resize a MedMNIST set to any side from the nearest of its files."""
    entry = medmnist.catalogue().get(data.lower()) if isinstance(data, str) else None
    if entry and isinstance(side, int):
        data = medmnist.load_official(entry.name, entry.nearest_size(side), options.get("data_dir"))
    return load_dataset(data, side, **options)


def _name_of(source: Path | pd.DataFrame) -> str:
    if isinstance(source, pd.DataFrame):
        return "table"
    return source.resolve().name if source.is_dir() else source.stem


def _open_arrays(
    source: Any,
    size: Size,
    data_dir: PathLike | None,
    known: Sequence[str],
    reading: Reading,
) -> Dataset:
    objects = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Dataset):
        return source
    if isinstance(source, Path):
        return medmnist.load_npz(source)
    if isinstance(source, str):
        return _named(source.lower(), size, data_dir)
    if objects and all(hasattr(item, "imgs") and hasattr(item, "flag") for item in objects):
        return medmnist.load_objects(*objects)

    def prepared(images: Any) -> Any:
        is_array = not isinstance(images, Store) and not case_lengths(images)
        if is_array and (kind := asked_kind(reading, size)):
            images = kind.with_channel_axis(as_array("The images", images))
        return windowed(images, size) if isinstance(size, Decoding) else images

    return load_arrays(source, known, prepared)


def _in_kind(dataset: Dataset, reading: Reading, size: Size) -> Dataset:
    """Rows of an array with five axes are volumes, unless cases are asked for."""
    kind = asked_kind(reading, size)
    if kind is None or kind is dataset.kind:
        return dataset
    dataset = dataset.with_splits(lambda s: dataclasses.replace(s, images=kind.accepted(s.images)))
    if kind is not dataset.kind:
        raise InputError(
            f"{dataset.name} holds {dataset.kind.name}s of shape {dataset.image_shape}, and "
            f"{kind.name}s are expected. Give an array with five axes for cases or volumes."
        )
    return dataset


_NATURAL_IMAGES = ("cifar10", "cifar100", "flowers102", "food101")
"""The sets of the MDMLP paper, which `benchmarks.natural` opens."""


def _names() -> list[str]:
    return ["digits", *medmnist.catalogue(), *_NATURAL_IMAGES]


def _named(name: str, size: Size, data_dir: PathLike | None) -> Dataset:
    size = None if isinstance(size, Area) else size
    if name == "digits":
        return _digits()
    side = size.sides[0] if isinstance(size, Shape | Decoding) else size
    if name in _NATURAL_IMAGES:
        return from_benchmarks("natural", name).load_official(name, side, data_dir)
    if isinstance(size, Shape | Decoding):
        side = medmnist.catalogue()[name].nearest_size(size.sides[0])
    return medmnist.load_official(name, side or 28, data_dir)


def _is_archive(path: Path) -> bool:
    return path.suffix.lower() == ".npz" and not path.is_dir()


def _existing(path: Path) -> Path:
    if not path.exists():
        close = difflib.get_close_matches(str(path).lower(), _names(), 1)
        hint = (
            f"Did you mean {close[0]}?" if close else f"The names are: {', '.join(_names()[:19])}."
        )
        raise InputError(f"{path} is not a file, a folder or the name of a data set. {hint}")
    if path.is_file() and path.name.lower().endswith(formats.ARCHIVES):
        raise InputError(f"{path} is an archive. Unpack it, and give its folder.")
    if not (path.is_dir() or path.suffix.lower() in (".npz", *cells.SUFFIXES)):
        if reason := refusal(path):
            raise InputError(f"{path}: {reason}.")
        raise InputError(f"{path} is not a folder, or a .csv, .xlsx or .npz file. Save it as one.")
    return path


def _unless_official(dataset: Dataset) -> Dataset:
    """Rename data that only looks official, so that it is not reported under that set's name."""
    if dataset.official or re.sub(r"_\d+$", "", dataset.name.lower()) not in _names()[1:]:
        return dataset
    said = (*dataset.notes, notes.not_official())
    return dataclasses.replace(dataset, name=f"{dataset.name}-unofficial", notes=said)


def resized(dataset: Dataset, decoding: Decoding) -> Dataset:
    """Return the data as a rule reads it. An official set of another shape stops being official."""
    has_files = any(split.files is not None for _, split in dataset.splits())
    if dataset.image_shape == decoding.shape and (
        not has_files or dataset.read_by.same_pixels(decoding)
    ):
        return dataset
    read = {name: split.decoded_again(decoding) for name, split in dataset.splits()}
    splits: dict[str, Any] = {
        name: dataclasses.replace(split, images=read[name][0]) for name, split in dataset.splits()
    }
    kept = [note for note in dataset.notes if not has_files or note.code not in DEPTH_CODES]
    return dataclasses.replace(
        dataset,
        **splits,
        name=f"{dataset.name}-resized" if dataset.official else dataset.name,
        official=False,
        decoding=decoding.as_dict() if has_files else dataset.decoding,
        notes=tuple(dict.fromkeys([*kept, *(note for _, some in read.values() for note in some)])),
    )


def _digits() -> Dataset:
    """Load scikit-learn's 8 px digits, rescaled from 0-16 to 0-255, in a fixed 60/10/30 split."""
    from sklearn.datasets import load_digits  # This takes a second, which `predict` is spared.
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    whole = Split(np.rint(digits.images * (255 / 16)).astype("uint8")[..., None], digits.target)
    rows = np.arange(len(whole))
    train, rest = train_test_split(rows, train_size=0.6, stratify=whole.labels, random_state=0)
    val, test = train_test_split(rest, train_size=0.25, stratify=whole.labels[rest], random_state=0)
    train, val, test = (whole.take(np.sort(part)) for part in (train, val, test))
    names, checksum = tuple(str(digit) for digit in range(10)), content_checksum(train, val, test)
    return Dataset("digits", names, checksum, train, val, test, licence="CC BY 4.0")
