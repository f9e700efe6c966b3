"""`load_dataset`: from anything that names data to a `Dataset`."""

import dataclasses
import difflib
import os
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..decoding import formats
from ..decoding.rule import Area, Decoding, Shape, Size, as_size
from ..errors import InputError, arg
from ..files import PathLike
from ..inputs.case import as_cases
from ..inputs.pixel_arrays import as_array, case_lengths
from ..inputs.stores import Store
from ..quantities import NumberColumn
from ..sources import cells, findings
from ..sources.gathering import asked_kind
from ..sources.labels import classes_for, requests_of
from ..sources.listing import TABLE_OPTIONS, Reading, StoredReading, is_none
from ..tasks import DEFAULT_TASK, TASKS, inferred_task, marks
from ..tasks.task import LABEL_UNIT
from . import medmnist, natural
from .arrays import load_arrays
from .dataset import Dataset, Split, content_checksum
from .image_files import load_files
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
        dataset = load_files(source, size, reading, known_classes)
    else:
        as_published = isinstance(source, Dataset) and not source.reading.get("relabelled")
        if not (as_published or isinstance(source, Path | str)):  # It is in the model's terms.
            reading = dataclasses.replace(reading, stored={})
        dataset = _from_arrays(source, size, data_dir, known_classes, reading)
        dataset = _as_read(_in_kind(dataset, reading, size), reading, known_classes)
        if relabelled := requests_of(reading):
            earlier = dataset.reading.get("relabelled", {})
            settings: StoredReading = {**dataset.reading, "relabelled": earlier | relabelled}
            dataset = dataclasses.replace(dataset, reading=settings)
    dataset = _with_task(dataset, reading, known_classes)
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
    """`load_dataset`, but at any side of a MedMNIST set: from the nearest of its files."""
    entry = medmnist.catalogue().get(data.lower()) if isinstance(data, str) else None
    if entry and isinstance(side, int):
        data = medmnist.load_official(entry.name, entry.nearest_size(side), options.get("data_dir"))
    return load_dataset(data, side, **options)


def _from_arrays(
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
        if (
            (kind := asked_kind(reading, size))
            and kind.joins_files
            and not isinstance(images, Store)
        ):
            images = images if case_lengths(images) else _with_channels(images)
        return windowed(images, size) if isinstance(size, Decoding) else images

    return load_arrays(source, known, prepared)


def _with_channels(cases: Any) -> np.ndarray:
    """Cases of two or three grey images would be taken for images with their channels first."""
    array = as_array("The images", cases)
    return array[..., None] if array.ndim == 4 and array.shape[-1] not in (1, 3) else array


def _in_kind(dataset: Dataset, reading: Reading, size: Size) -> Dataset:
    """Rows of an array with five axes are volumes, unless cases are asked for."""
    reading.refuse(["case_by"], "arrays")
    if (kind := asked_kind(reading, size)) and kind.joins_files:
        return dataset.with_splits(lambda s: dataclasses.replace(s, images=as_cases(s.images)))
    if kind not in (None, dataset.kind):
        raise InputError(
            f"{dataset.name} holds {dataset.kind.name}s of shape {dataset.image_shape}, and "
            f"{kind.name}s are expected."
        )
    return dataset


def _with_task(dataset: Dataset, reading: Reading, known: Sequence[str]) -> Dataset:
    """Convert a source's classes to the labels of the task that is asked for, or inferred."""
    task, notes = TASKS[reading.task or dataset.task], dataset.notes
    settings: StoredReading = {**dataset.reading, **reading.number_answers}
    dataset = dataclasses.replace(dataset, reading=settings)
    if (current := dataset.target).several_labels or not current.has_classes:
        if task.name != current.name:
            what = "multi-label" if current.several_labels else f"for {current.name}"
            raise InputError(f"{dataset.name} is {what}, so the task cannot be {task.name}.")
        return dataset
    is_open = reading.task is None and dataset.task == DEFAULT_TASK
    if is_open and (inference := inferred_task(dataset.class_names)):
        task, notes = inference[0], (*notes, inference[1])
    known = known or (dataset.class_names if dataset.task == task.name else ())
    column = NumberColumn.answered(dataset.inferred.get("label column", "label"), settings)
    names, labels, inferred = task.converted(
        dataset.class_names, known, reading.class_order, column
    )
    if LABEL_UNIT in inferred:
        settings = {**settings, "label_unit": inferred[LABEL_UNIT]}
    checksum = dataset.checksum
    if names != dataset.class_names:
        checksum = content_checksum(class_names=[checksum, *names])
    return dataset.with_labels(
        labels[dataset.labels],
        class_names=names,
        task=task.name,
        checksum=checksum,
        inferred={**dataset.inferred, **inferred},
        notes=notes,
        reading=settings,
    )


def _relabelled(dataset: Dataset, change: Callable, names: tuple[str, ...], how: str) -> Dataset:
    return dataset.with_splits(
        change,
        name=f"{dataset.name}-relabelled" if dataset.official else dataset.name,
        class_names=names,
        checksum=content_checksum(class_names=[dataset.checksum, how]),
        official=False,
    )


def _as_findings(
    dataset: Dataset, labels: np.ndarray, reading: Reading, known: Sequence[str]
) -> Dataset:
    names = dataset.class_names
    if labels.ndim > 1 or not re.search("[|;]", "".join(names)):
        table = findings.renamed(marks(labels, len(names)), names, reading, known)
    else:
        table = findings.from_cells([names[label] for label in labels], reading, known)
    inferred = () if reading.task or dataset.official else (findings.INFERRED,)
    notes = tuple(dict.fromkeys((*dataset.notes, *inferred, *table.notes)))
    dataset = dataclasses.replace(dataset, notes=notes)
    if labels.ndim > 1 and table.names == names:
        return dataset
    parts = iter(np.split(table.rows, np.cumsum([len(split) for _, split in dataset.splits()])))
    return _relabelled(
        dataset,
        lambda split: dataclasses.replace(split, labels=next(parts)),
        table.names,
        repr([table.names, table.notes]),
    )


def _as_read(dataset: Dataset, reading: Reading, known: Sequence[str]) -> Dataset:
    """Apply the options on patients and labels to data that is not a list of files."""
    reading.refuse((*TABLE_OPTIONS, "layout"), "arrays")
    if is_none(reading.group_by):
        dataset = dataset.with_splits(lambda split: dataclasses.replace(split, groups=None))
    elif reading.group_by and any(split.groups is None for _, split in dataset.splits()):
        raise InputError(
            f"{dataset.name} names no patients. {arg('group_by')} needs a folder or a table."
        )
    if not dataset.target.has_classes:
        return dataset
    labels = dataset.labels
    piped = (name for name in dataset.class_names if "|" in "".join(dataset.class_names))
    if labels.ndim > 1 or findings.are_several(piped, reading, known, dataset.name):
        return _as_findings(dataset, labels, reading, known)
    counts = np.bincount(labels, minlength=dataset.num_classes).tolist()
    classes, notes = classes_for(
        dict(zip(dataset.class_names, counts, strict=True)), reading, known
    )
    names = tuple(dict.fromkeys(filter(None, classes.values())))
    dataset = dataclasses.replace(dataset, notes=tuple(dict.fromkeys((*dataset.notes, *notes))))
    if names == dataset.class_names:
        return dataset
    numbers = {name: number for number, name in enumerate(names)}
    index = np.array([numbers[new] if new else -1 for new in classes.values()])

    def relabelled(split: Split) -> Split | None:
        split = split.take(np.flatnonzero(index[split.labels] >= 0))
        return dataclasses.replace(split, labels=index[split.labels]) if len(split) else None

    return _relabelled(dataset, relabelled, names, repr(classes))


def _names() -> list[str]:
    return ["digits", *medmnist.catalogue(), *natural.SOURCES]


def _named(name: str, size: Size, data_dir: PathLike | None) -> Dataset:
    size = None if isinstance(size, Area) else size
    if name == "digits":
        return _digits()
    side = size.sides[0] if isinstance(size, Shape | Decoding) else size
    if name in natural.SOURCES:
        return natural.load_official(name, side, data_dir)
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
        raise InputError(f"{path} is not a folder, or a .csv, .xlsx or .npz file. Save it as one.")
    return path


def _unless_official(dataset: Dataset) -> Dataset:
    """Other data must not be reported under an official set's name."""
    if dataset.official or re.sub(r"_\d+$", "", dataset.name.lower()) not in _names()[1:]:
        return dataset
    notes = (*dataset.notes, "This is not the official file of that name: its checksum differs.")
    return dataclasses.replace(dataset, name=f"{dataset.name}-unofficial", notes=notes)


def resized(dataset: Dataset, decoding: Decoding) -> Dataset:
    """The data as a rule reads it. An official set of another shape stops being official."""
    has_files = any(split.files is not None for _, split in dataset.splits())
    if dataset.image_shape == decoding.shape and (
        not has_files or dataset.read_by.same_pixels(decoding)
    ):
        return dataset
    read = {name: split.decoded_again(decoding) for name, split in dataset.splits()}
    splits: dict[str, Any] = {
        name: dataclasses.replace(split, images=read[name][0]) for name, split in dataset.splits()
    }
    notes = [note for note in dataset.notes if not has_files or "more than 8 bits" not in note]
    return dataclasses.replace(
        dataset,
        **splits,
        name=f"{dataset.name}-resized" if dataset.official else dataset.name,
        official=False,
        decoding=decoding.as_dict() if has_files else dataset.decoding,
        notes=tuple(dict.fromkeys([*notes, *(note for _, some in read.values() for note in some)])),
    )


def _digits() -> Dataset:
    """scikit-learn's 8 px digits, rescaled from 0-16 to 0-255, in a fixed 60/10/30 split."""
    from sklearn.datasets import load_digits  # A second, which `predict` need not wait.
    from sklearn.model_selection import train_test_split

    digits = load_digits()
    whole = Split(np.rint(digits.images * (255 / 16)).astype("uint8")[..., None], digits.target)
    rows = np.arange(len(whole))
    train, rest = train_test_split(rows, train_size=0.6, stratify=whole.labels, random_state=0)
    val, test = train_test_split(rest, train_size=0.25, stratify=whole.labels[rest], random_state=0)
    train, val, test = (whole.take(np.sort(part)) for part in (train, val, test))
    names, checksum = tuple(str(digit) for digit in range(10)), content_checksum(train, val, test)
    return Dataset("digits", names, checksum, train, val, test, licence="CC BY 4.0")
