"""Images and labels that are arrays in memory."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, abbreviated
from ..inputs import kind_in
from ..inputs.pixel_arrays import as_array, as_images
from ..notes.reading import numbers_index_classes
from ..sources.cells import as_text
from ..tasks import UNKNOWN, task_type
from .dataset import SPLITS, Dataset, Split, check_labels, content_checksum, headers_of
from .streams import is_stream, labelled_pair


def read_labels(
    arrays: Mapping[str, np.ndarray], names: Sequence[str] = (), multi_label: bool = False
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """Turn the label arrays of all splits into class indices, and name the classes.

    Args:
        arrays: Numbers, text, or one-hot rows. If any row has no mark or several, all stay
            as rows of findings, in which NaN and -1 are unknown.
        names: For numbers: one for each from 0, or one for each that occurs, in order. By default
            a class is named by its number.
        multi_label: Keep indicator rows, even if they are one-hot.
    """
    flat = {}
    for name, labels in arrays.items():
        flat[name] = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
        if labels.ndim not in (1, 2) or labels.dtype.kind not in "buifUS":
            raise InputError(
                f"{name} is {labels.dtype} with shape {labels.shape}. Store one label an image."
            )
    if len({(labels.shape[1:], labels.dtype.kind in "US") for labels in flat.values()}) > 1:
        raise InputError(f"{', '.join(flat)} are not all in one form. Store class indices in each.")
    floats = (labels for labels in flat.values() if labels.dtype.kind == "f" and labels.ndim == 1)
    if any((labels % 1 > 0).any() for labels in floats):  # Decimals are read as a table's are.
        flat = {name: np.array(list(map(as_text, labels)), str) for name, labels in flat.items()}
    first = next(iter(flat.values()))
    if first.dtype.kind in "US" and first.ndim == 1:
        texts = {name: np.array(list(map(as_text, labels)), str) for name, labels in flat.items()}
        distinct = np.unique(np.concatenate(list(texts.values())))
        if "" in distinct:
            raise InputError(f"{', '.join(flat)}: some labels are blank. Label every image.")
        return {n: np.searchsorted(distinct, t) for n, t in texts.items()}, tuple(distinct.tolist())
    if first.ndim == 2 and first.dtype.kind not in "US":
        every = np.concatenate(list(flat.values()))
        if (every == UNKNOWN).any() and not (every == 0).any():
            raise InputError(f"{', '.join(flat)}: -1 means unknown. Write 0 for an absent finding.")
        flat = {name: np.where(np.isnan(rows), UNKNOWN, rows) for name, rows in flat.items()}
    for name, labels in flat.items():
        whole = (
            first.dtype.kind not in "US" and np.isfinite(labels).all() and not (labels % 1).any()
        )
        if not whole or (first.ndim == 2 and not np.isin(labels, (0, 1, UNKNOWN)).all()):
            raise InputError(f"{name} must hold numbers, one-hot rows or text, and no NaN.")
    numbers = {name: labels.astype("int64") for name, labels in flat.items()}
    if first.ndim == 1:
        values = np.unique(np.concatenate(list(numbers.values())))
        if len(values) and values[0] >= 0 and values[-1] < len(names):
            values = np.arange(len(names))
        numbers = {name: np.searchsorted(values, labels) for name, labels in numbers.items()}
    else:
        values = np.arange(first.shape[1])
        every = np.concatenate(list(numbers.values()))
        if not multi_label and (every.sum(axis=1) == 1).all() and (every >= 0).all():
            numbers = {name: rows.argmax(axis=1) for name, rows in numbers.items()}
    if len(names) and (len(names) != len(values) or len(set(names)) < len(names)):
        raise InputError(
            f"The labels hold {len(values)} classes, from {values[0]} to {values[-1]}, so "
            f"class_names needs {len(values)} different names, not: {', '.join(names)}."
        )
    return numbers, tuple(names) or tuple(map(str, values))


def _is_pair(source: Any) -> bool:
    return isinstance(source, tuple | list) and len(source) == 2


def _is_split(part: Any) -> bool:
    return is_stream(part) or (isinstance(part, tuple) and _is_pair(part))


def _pairs(source: Any) -> dict[str, Any]:
    if isinstance(source, Mapping) and source and set(source) <= set(SPLITS):
        pairs = dict(source)
    elif isinstance(source, tuple) and all(map(_is_split, source)):
        pairs = dict(zip(SPLITS if len(source) == 3 else ("train", "test"), source, strict=False))
    else:
        pairs = {"train": source}
    pairs = {name: labelled_pair(p) if is_stream(p) else p for name, p in pairs.items()}
    if not pairs or not all(map(_is_pair, pairs.values())):
        raise InputError(
            f"Cannot read data from a {type(source).__name__}. "
            "Give a name, a path, a DataFrame, or (images, labels)."
        )
    return pairs


def _label_array(labels: Any) -> np.ndarray:
    values = as_array("The labels", labels)
    if values.dtype == object and values.shape[1:] > (1,):  # Findings, with gaps.
        return pd.DataFrame(values).apply(pd.to_numeric).to_numpy(float, na_value=np.nan)
    if values.dtype == object:  # As pandas holds text, and numbers with gaps.
        values = np.array(list(map(as_text, values.ravel())), str).reshape(values.shape)
    return values


def _from_split(split: Split, known: Sequence[str]) -> Dataset:
    """A split that names its classes keeps them. Plain numbers are read as those of arrays are."""
    names, task = split.class_names, task_type(split.labels, split.task)
    is_numbered = split.files is None and all(name.isdecimal() for name in names)
    if not task.has_classes:
        names = task.converted((), (), None).names
    elif known and not names:
        check_labels(split.labels, names := tuple(known))
    elif not names or (known and is_numbered):
        numbers = split.labels
        if names and numbers.ndim == 1:
            numbers = np.array(names, int)[numbers]
        indexed = _indexed_by([numbers], known)
        labels, names = read_labels({"The label array": numbers}, indexed, task.several_labels)
        split = dataclasses.replace(split, labels=labels["The label array"])
    elif not known and split.labels.ndim == 1:
        present, indices = np.unique(split.labels, return_inverse=True)
        split, names = dataclasses.replace(split, labels=indices), tuple(names[i] for i in present)
    checksum = content_checksum(split, class_names=names)
    return Dataset("arrays", names, checksum, split, task=task.name, reading=split.reading)


def _indexed_by(arrays: Collection[np.ndarray], known: Sequence[str]) -> Sequence[str]:
    """Return a model's classes, if these labels index them and do not name classes themselves."""
    if any(labels.shape[1:] > (1,) for labels in arrays):
        return known
    are_numbers = all(labels.dtype.kind not in "US" for labels in arrays)
    named_by_numbers = any(name.lstrip("-").isdecimal() for name in known)
    return known if are_numbers and not named_by_numbers else ()


def _by_header(pairs: dict[str, Any]) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Put the columns of DataFrames of labels in one order, and return their headers too."""
    headers = {name: headers_of(labels) for name, (_, labels) in pairs.items()}
    if not (first := next(filter(None, headers.values()), ())):
        return pairs, ()
    ordered = {}
    for name, (images, labels) in pairs.items():
        if (columns := headers[name]) and sorted(columns) != sorted(set(first)):
            raise InputError(
                f"The {name} labels have the columns {abbreviated(columns)}. Each split needs "
                f"each of these once: {abbreviated(sorted(set(first)))}."
            )
        ordered[name] = (
            images,
            labels.iloc[:, list(map(columns.index, first))] if columns else labels,
        )
    return ordered, first


def load_arrays(
    source: Any, known: Sequence[str] = (), prepare: Callable[[Any], Any] = lambda images: images
) -> Dataset:
    """Read a `Split`, `(images, labels)`, or such pairs by split, in a dictionary or a tuple.

    Args:
        source: The images and labels to read.
        known: A model's classes. Numbers index them, unless they are named by numbers themselves.
            The columns of a DataFrame go by their headers.
        prepare: Applied to each array of images first.
    """
    if isinstance(source, Split):
        return _from_split(source, known)
    pairs, headers = _by_header(_pairs(source))
    images, notes = as_images({f"The {n} image array": prepare(p[0]) for n, p in pairs.items()})
    given = {f"The {name} label array": _label_array(pair[1]) for name, pair in pairs.items()}
    indexed = _indexed_by(given.values(), known)
    unnamed = list(known) == list(map(str, range(len(headers))))  # Trained on a plain array.
    if headers and (set(headers) & set(known) or not unnamed):
        indexed = ()
    labels, names = read_labels(given, indexed or headers)
    if indexed:
        notes.append(numbers_index_classes(known))
    # If the cases of one split differ in length, those of the others are no volumes either.
    for kind in set(map(kind_in, images.values())):
        images = {name: kind.accepted(values) for name, values in images.items()}
    if len({values.shape[1:] for values in images.values()}) > 1:
        raise InputError("The splits differ in image size. Give them all one size.")
    splits = dict(zip(pairs, map(Split, images.values(), labels.values()), strict=True))
    train, val, test = map(splits.get, SPLITS)
    checksum = content_checksum(train, val, test, class_names=names)
    return Dataset("arrays", names, checksum, train, val, test, notes=tuple(notes))
