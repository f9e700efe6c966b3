"""`load_dataset`: from anything that names data to a `Dataset`."""

import dataclasses
import difflib
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from ..errors import InputError
from ..files import PathLike
from .dataset import Dataset, Split, content_checksum
from .decoding.files import Decoding
from .decoding.resize import conform
from .image_files import FileOptions, load_files
from .sources import medmnist, natural
from .sources import table as spreadsheet


def load_dataset(
    source: Any,
    size: int | Decoding | None = None,
    data_dir: PathLike | None = None,
    **file_options: Any,
) -> Dataset:
    """Open a data set. Large ones stay on disk, and are read as they are used.

    Args:
        source: A MedMNIST name; "digits"; "cifar10", "cifar100", "flowers102" or "food101"; a
            `.npz`; a folder; a CSV file; or one or several `medmnist` dataset objects. A name wins
            over a folder called the same: write `./digits` for the folder.
        size: The side of the images. For a MedMNIST name it picks the file; other data is resized.
            A model's `Decoding` gives the images that this model expects.
        data_dir: Where downloads are kept. Default for MedMNIST: `~/.medmnist`.
        **file_options: For a folder or a CSV; see `FileOptions`.
    """
    if isinstance(size, int) and size < 1:
        raise InputError(f"The image size must be at least 1, not {size}.")
    options = FileOptions(**file_options)
    objects = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Dataset):
        dataset = source
    elif objects and all(hasattr(item, "imgs") and hasattr(item, "flag") for item in objects):
        dataset = medmnist.load_objects(*objects)
    elif not isinstance(source, str | os.PathLike):
        raise InputError(f"Cannot read data from a {type(source).__name__}. Give a name or a path.")
    elif isinstance(source, str) and source.lower() in _names():
        dataset = _named(source.lower(), size, data_dir)
    else:
        dataset = _from_path(Path(source).expanduser(), size, options)
    if options.group_by and any(split.groups is None for _, split in dataset.splits()):
        raise InputError(f"{dataset.name} names no patients. --group-by needs a folder or a CSV.")
    if isinstance(size, Decoding):
        return resized(dataset, size.shape)
    return resized(dataset, (size, size, dataset.image_shape[2])) if size else dataset


def _names() -> list[str]:
    return ["digits", *medmnist.catalogue(), *medmnist.VOLUME_SETS, *natural.SOURCES]


def _named(name: str, size: int | Decoding | None, data_dir: PathLike | None) -> Dataset:
    if name == "digits":
        return _digits()
    if name in medmnist.VOLUME_SETS:
        raise InputError(f"{name} is a 3D set. Only 2D images are supported.")
    side = size.shape[0] if isinstance(size, Decoding) else size
    if name in natural.SOURCES:
        return natural.load_official(name, side, data_dir)
    if isinstance(size, Decoding):
        side = medmnist.nearest_size(size.shape[0])
    return medmnist.load_official(name, side or 28, data_dir)


def _from_path(path: Path, size: int | Decoding | None, options: FileOptions) -> Dataset:
    if not path.exists():
        close = difflib.get_close_matches(str(path).lower(), _names(), 1)
        hint = (
            f"Did you mean {close[0]}?" if close else f"The names are: {', '.join(_names()[:13])}."
        )
        raise InputError(f"{path} is not a file, a folder or the name of a data set. {hint}")
    if path.is_dir() or path.suffix.lower() in spreadsheet.SUFFIXES:
        dataset = load_files(path, size, options)
    elif path.suffix.lower() == ".npz":
        dataset = medmnist.load_npz(path)
    else:
        raise InputError(f"{path} is not a folder, a .csv or a .npz file. Save it as one of those.")
    if not dataset.official and re.sub(r"_\d+$", "", dataset.name.lower()) in _names()[1:]:
        note = "This is not the official file of that name: its checksum differs."
        name = f"{dataset.name}-unofficial"
        return dataclasses.replace(dataset, name=name, notes=(*dataset.notes, note))
    return dataset


def resized(dataset: Dataset, shape: tuple[int, ...]) -> Dataset:
    """The data at another (height, width, channels). An official set then stops being official."""
    if dataset.image_shape == tuple(shape):
        return dataset
    splits: dict[str, Any] = {
        name: dataclasses.replace(split, images=conform(split.images, shape))
        for name, split in dataset.splits()
    }
    name = f"{dataset.name}-resized" if dataset.official else dataset.name
    return dataclasses.replace(dataset, name=name, official=False, **splits)


def _digits() -> Dataset:
    """scikit-learn's 8 px digits, rescaled from 0-16 to 0-255, in a fixed 60/10/30 split."""
    digits = load_digits()
    whole = Split(np.rint(digits.images * (255 / 16)).astype("uint8")[..., None], digits.target)
    rows = np.arange(len(whole))
    train, rest = train_test_split(rows, train_size=0.6, stratify=whole.labels, random_state=0)
    val, test = train_test_split(rest, train_size=0.25, stratify=whole.labels[rest], random_state=0)
    train, val, test = (whole.take(np.sort(part)) for part in (train, val, test))
    names, checksum = tuple(str(digit) for digit in range(10)), content_checksum(train, val, test)
    return Dataset("digits", names, checksum, train, val, test, licence="CC BY 4.0")
