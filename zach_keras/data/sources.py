"""`load_dataset`: from anything that names data to a `Dataset`."""

import dataclasses
import difflib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

from ..errors import InputError
from ..files import PathLike
from . import medmnist
from .dataset import Dataset, Split, content_checksum


def load_dataset(source: Any, size: int | None = None, data_dir: PathLike | None = None) -> Dataset:
    """Open a data set."""
    objects = source if isinstance(source, list | tuple) else [source]
    if isinstance(source, Dataset):
        return source
    if objects and all(hasattr(item, "imgs") and hasattr(item, "flag") for item in objects):
        return medmnist.load_objects(*objects)
    name, path = str(source).lower(), Path(source).expanduser()
    if name == "digits":
        return _digits()
    if name in medmnist.catalogue():
        return medmnist.load_official(name, size or 28, data_dir)
    return medmnist.load_npz(path)


def _digits() -> Dataset:
    """scikit-learn's 8 px digits, rescaled from 0-16 to 0-255, in a fixed 60/10/30 split."""
    digits = load_digits()
    whole = Split(np.rint(digits.images * (255 / 16)).astype("uint8")[..., None], digits.target)
    rows = np.arange(len(whole))
    train, rest = train_test_split(rows, train_size=0.6, stratify=whole.labels, random_state=0)
    val, test = train_test_split(rest, train_size=0.25, stratify=whole.labels[rest], random_state=0)
    splits = [whole.take(np.sort(part)) for part in (train, val, test)]
    names = tuple(str(digit) for digit in range(10))
    return Dataset("digits", names, content_checksum(*splits), *splits, licence="CC BY 4.0")
