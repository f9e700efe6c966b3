"""The one dataset type, which every source returns."""

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..decoding.rule import Decoding
from ..decoding.source import Source
from ..errors import InputError
from ..inputs import conform, kind_in, kind_of, parts_of
from ..inputs.kind import InputKind
from ..inputs.pixel_arrays import Layout, as_array, image_layout, pixel_scale
from ..inputs.reading import decode_files
from ..inputs.stores import Images, Store, batches, taken
from ..notes import Note
from ..notes.reading import read_with
from ..sources.manifest import Item, Manifest
from ..sources.reading import StoredReading
from ..tasks import DEFAULT_TASK, TASKS, Task, marks, task_type

SPLITS = ("train", "val", "test")


def objects(values: Sequence[object]) -> np.ndarray:
    """Return a flat array of these objects, even if they are tuples."""
    return np.fromiter(values, object, len(values))


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Labelled images.

    Attributes:
        images: uint8 (count, height, width, channels): an array, or a store that reads rows from
            disk when indexed. Cases and volumes have one more axis; see `inputs`.
        labels: Class indices (count,). For several findings, rows of 1, 0, and -1 for unknown.
        paths: The file of each image, if it has one.
        groups: The unit that each image belongs to, such as its patient. A group stays on one
            side of every split, and intervals allow for it.
        columns: The other cells of each image's row in a table, as text.
        files: For each image that came from a file, its `FileFacts`.
        task: A key of `tasks.TASKS`. Default: by the form of the labels.
        decoding: How its files became pixels, for a model to store.
        reading: How its files were listed, for a model to store.
        anonymous: Marks the images whose group is not a patient, but only a file or a table's row.
        items: For each row, a tuple of the manifest's items behind it. A case has several.
        class_names: What the labels stand for, if a data set or their headers say. Replacing the
            labels forgets it.

    Example:
        >>> split = zk.Split(np.zeros((4, 8, 8), "uint8"), [0, 1, 0, 1])
        >>> split.take([0, 3]).images.shape
        (2, 8, 8, 1)
    """

    images: Images
    labels: np.ndarray
    paths: np.ndarray | None = None
    groups: np.ndarray | None = None
    columns: Mapping[str, np.ndarray] = dataclasses.field(default_factory=dict)
    files: np.ndarray | None = None
    task: str | None = None
    decoding: Decoding | None = dataclasses.field(default=None, repr=False)
    reading: StoredReading = dataclasses.field(default_factory=StoredReading, repr=False)
    anonymous: np.ndarray | None = dataclasses.field(default=None, repr=False)
    items: np.ndarray | None = dataclasses.field(default=None, repr=False)
    class_names: tuple[str, ...] = dataclasses.field(default=(), init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "class_names", headers_of(self.labels))
        labels = as_array("The labels", self.labels)
        labels = labels[:, 0] if labels.shape[1:] == (1,) else labels
        task = task_type(labels, self.task)
        object.__setattr__(self, "task", task.name if task.is_implied_by(labels) else self.task)
        checked = {"images": _checked_images(self.images), "labels": task.checked_array(labels)}
        for name in ("paths", "groups"):
            if (values := getattr(self, name)) is not None:
                checked[name] = np.asarray(values)
        for name, values in (*checked.items(), *self.columns.items()):
            if len(values) != (count := len(checked["images"])):
                raise InputError(f"There are {count} images but {len(values)} {name}.")
        for name, values in checked.items():
            object.__setattr__(self, name, values)
        if self.items is not None and len(self.items) != len(self):  # The rows were replaced.
            object.__setattr__(self, "items", None)

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Split":
        """Return these rows as a split. Images on disk stay there."""
        rows = np.asarray(rows, dtype="int64")
        return Split(
            taken(self.images, rows),
            self.labels[rows],
            None if self.paths is None else self.paths[rows],
            None if self.groups is None else self.groups[rows],
            {name: values[rows] for name, values in self.columns.items()},
            None if self.files is None else self.files[rows],
            self.task,
            self.decoding,
            self.reading,
            None if self.anonymous is None else self.anonymous[rows],
            None if self.items is None else self.items[rows],
        ).named(self.class_names)

    def named(self, class_names: Sequence[str], **changes: Any) -> "Split":
        """Return a copy with these class names, and with these other fields."""
        split = dataclasses.replace(self, **changes)
        object.__setattr__(split, "class_names", tuple(class_names))
        return split

    @property
    def patients(self) -> np.ndarray:
        """The id of each image's patient, as text. It is blank where the patient is unknown."""
        if self.groups is None:
            return np.full(len(self), "", object)
        ids = np.array(list(map(str, self.groups)), object)
        return ids if self.anonymous is None else np.where(self.anonymous, "", ids)

    @property
    def has_patients(self) -> bool:
        return any(self.patients)

    @property
    def listed_items(self) -> list[tuple[Item, ...]]:
        """The `items` of each row. A row that no manifest lists has none."""
        return [()] * len(self) if self.items is None else list(self.items)

    @property
    def masks(self) -> list[str]:
        """The file of each row's region, which tells two regions of one image apart; or a blank."""
        if self.files is None:
            return [""] * len(self)
        return [Source(facts.path).mask or "" for facts in self.files]

    def names(self) -> list[str]:
        """Return what to call each image: its path, or else its row."""
        return [f"row {n}" for n in range(len(self))] if self.paths is None else list(self.paths)

    def at_most(self, count: int) -> "Split":
        """Return a fixed random sample of up to `count` images, in their order."""
        return self.take(np.sort(np.random.RandomState(0).permutation(len(self))[:count]))

    def in_memory(self) -> "Split":
        """Load the images into memory. Cases and volumes stay on disk, since they can be large."""
        return self.named(self.class_names, images=self.kind.in_memory(self.images))

    @property
    def kind(self) -> InputKind:
        return kind_in(self.images)

    @property
    def read_by(self) -> Decoding:
        """The split's `decoding` at the shape of its images. Arrays have the plainest one."""
        shape = tuple(self.images.shape[1:])
        return self.decoding.replace(shape=shape) if self.decoding else Decoding(shape)

    def as_classes(self, names: Sequence[str]) -> "Split":
        """Return a copy with the labels and names of `Task.as_classes`, given the task's names."""
        classes = task_type(self.labels, self.task)(tuple(names)).as_classes(self.labels)
        return self.named(classes.names, labels=classes.labels, task=None)

    def decoded_again(self, decoding: Decoding) -> tuple[Images, list[Note]]:
        """Return the images as a model takes them, and notes. Files may be read again for that."""
        same_kind = self.kind is kind_of(decoding.shape)
        if self.read_by.same_pixels(decoding) or self.files is None or not same_kind:
            return conform(self.images, decoding), []
        paths = [file.path for first in self.files for file in (first, *first.others)]
        decoded = decode_files(paths, decoding)
        return self.kind.rebuilt(self.images, parts_of(decoded.images).images), decoded.notes

    def images_by(self, decoding: Decoding) -> Images:
        return self.decoded_again(decoding)[0]

    def counts(self, classes: int) -> np.ndarray:
        """Count the images of each class, or with each finding."""
        return (marks(self.labels, classes) == 1).sum(axis=0)


def headers_of(labels: Any) -> tuple[str, ...]:
    """Return the headers of a DataFrame with a column for each class, unless they are 0, 1, 2."""
    if not isinstance(labels, pd.DataFrame) or labels.shape[1] < 2:
        return ()
    numbered = list(labels.columns) == list(range(labels.shape[1]))
    return () if numbered else tuple(map(str, labels.columns))


def _checked_images(images: Any) -> Images:
    if isinstance(images, Store):
        return images
    images = as_array("The images", images)
    # A model of the user's own may take any number of channels.
    if images.ndim != 4 or (images.shape[1] in (1, 3) and images.shape[3] > 4):
        layout = image_layout("The image array", images.shape, images.dtype)
    else:
        layout = Layout(images.shape)
    if images.dtype != np.uint8 and images.size and pixel_scale({"The image array": [images]}) > 1:
        raise InputError(
            "The pixels run from 0 to 1, and a Split holds raw pixels from 0 to 255. "
            "Multiply them by 255."
        )
    return (
        images
        if (images.dtype, images.shape) == ("uint8", layout.shape)
        else layout.convert(images)
    )


def check_labels(labels: np.ndarray, names: Sequence[str]) -> None:
    if labels.ndim == 1 and labels.dtype.kind == "i" and labels.max(initial=-1) >= len(names):
        raise InputError(
            f"The labels go up to {labels.max()}, but {len(names)} class names cover only 0 to "
            f"{len(names) - 1}. Number the classes from 0, and name each."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Up to three splits that share their classes.

    Attributes:
        name: An official name such as "pathmnist" only if `official` is true.
        class_names: The name of each class index.
        checksum: Identifies the content.
        official: Whether the checksum is the publisher's.
        notes: What a user should know about the data, such as files that were left out.
        decoding: The `Decoding` that turned files into 8-bit images, as JSON.
        inferred: How the source was understood, such as its layout or its label column.
        task: A key of `tasks.TASKS`. Labels of a form that implies a task always have that one.
        reading: How its files were listed; see `StoredReading`.
        manifest: Every item and how it was read, with the unlabelled ones that no split holds.

    Example:
        >>> data = zk.Dataset("mine", ("a", "b", "c"), "", train=zk.Split(images, labels))
        >>> data.image_shape
        (8, 8, 3)
    """

    name: str
    class_names: tuple[str, ...]
    checksum: str
    train: Split | None = None
    val: Split | None = None
    test: Split | None = None
    official: bool = False
    licence: str | None = None
    notes: tuple[Note, ...] = ()
    decoding: dict[str, Any] | None = None
    inferred: Mapping[str, str] = dataclasses.field(default_factory=dict)
    task: str = DEFAULT_TASK
    reading: StoredReading = dataclasses.field(default_factory=StoredReading)
    manifest: Manifest | None = dataclasses.field(default=None, repr=False)

    def __post_init__(self) -> None:
        # A user's own data set may come with plain text.
        notes = (note if isinstance(note, Note) else Note("user", note) for note in self.notes)
        object.__setattr__(self, "notes", tuple(notes))
        for _, split in self.splits():
            check_labels(split.labels, self.class_names)
            object.__setattr__(self, "task", task_type(split.labels, self.task).name)
            stored = split.decoding.as_dict() if split.decoding else None
            object.__setattr__(self, "decoding", self.decoding or stored)
        for name, split in self.splits():
            rule = self.decoding and Decoding.from_dict({"shape": self.image_shape} | self.decoding)
            shared: dict[str, Any] = {"task": self.task, "reading": self.reading}
            object.__setattr__(self, name, split.named(self.class_names, decoding=rule, **shared))

    def reading_notes(self) -> list[Note]:
        """Return a note on how the source was understood, if there was anything to understand."""
        if self.manifest is None or not self.manifest.roles:
            return []
        return [read_with(self.manifest.understood(shareable=True), self.manifest.understood())]

    @property
    def target(self) -> Task:
        """The data set's task over its classes."""
        return TASKS[self.task](self.class_names)

    @property
    def read_by(self) -> Decoding:
        return next(self.splits())[1].read_by

    @property
    def labels(self) -> np.ndarray:
        """The labels of all the splits."""
        return np.concatenate([split.labels for _, split in self.splits()])

    @property
    def columns(self) -> dict[str, np.ndarray]:
        """The other columns that all the splits have."""
        first, *rest = splits = [split for _, split in self.splits()]
        shared = (header for header in first.columns if all(header in s.columns for s in rest))
        return {header: np.concatenate([s.columns[header] for s in splits]) for header in shared}

    @property
    def groups(self) -> np.ndarray | None:
        return self._joined("groups")

    def _joined(self, field: str) -> np.ndarray | None:
        parts = [getattr(split, field) for _, split in self.splits()]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    def merged(self) -> "Dataset":
        """Return a copy with all the splits as one train split."""
        first, *rest = (split for _, split in self.splits())
        images = functools.reduce(self.kind.joined, (split.images for split in rest), first.images)
        paths, files = self._joined("paths"), self._joined("files")
        whole = Split(images, self.labels, paths, self.groups, self.columns, files, self.task)
        whole = dataclasses.replace(
            whole, anonymous=self._joined("anonymous"), items=self._joined("items")
        )
        return dataclasses.replace(self, train=whole, val=None, test=None)

    def with_labels(self, labels: np.ndarray, **fields: Any) -> "Dataset":
        """Return a copy with other `labels`, and with these other fields."""
        parts = iter(np.split(labels, np.cumsum([len(split) for _, split in self.splits()])))
        task = fields.get("task")
        return self.with_splits(
            lambda split: dataclasses.replace(split, labels=next(parts), task=task), **fields
        )

    def as_classes(self) -> "Dataset":
        """Return a copy with the labels and the names of `Task.as_classes`."""
        labels, names = self.target.as_classes(self.labels)
        return self.with_labels(labels, class_names=names, task=DEFAULT_TASK)

    def with_splits(self, change: Callable[[Split], Split | None], **fields: Any) -> "Dataset":
        """Return a copy with each split changed, and with these other fields."""
        changed: dict[str, Any] = {name: change(split) for name, split in self.splits()}
        return dataclasses.replace(self, **changed, **fields)

    def splits(self) -> Iterator[tuple[str, Split]]:
        """Yield the splits that exist, each after its name."""
        for name in SPLITS:
            if (split := getattr(self, name)) is not None:
                yield name, split

    def split(self, name: str) -> Split:
        """Return one split, or raise an error that says which exist."""
        present = dict(self.splits())
        if name not in present:
            raise InputError(f"{self.name} has no {name} split. It has: {', '.join(present)}.")
        return present[name]

    @property
    def num_classes(self) -> int:
        return len(self.class_names)

    @property
    def image_shape(self) -> tuple[int, ...]:
        return tuple(next(self.splits())[1].images.shape[1:])

    @property
    def kind(self) -> InputKind:
        return next(self.splits())[1].kind


def content_checksum(*splits: Split | None, class_names: Sequence[str] = ()) -> str:
    """Return a digest of pixels, labels and groups, for data that is not one file."""
    digest = hashlib.sha256(ascii(list(class_names)).encode())
    for split in splits:
        digest.update(repr(split and split.images.shape).encode())
        if split is not None:
            digest.update(split.labels.astype(f"{split.labels.dtype.kind}8").tobytes())
            digest.update(repr(None if split.groups is None else split.groups.tolist()).encode())
            for batch in batches(split.images):
                digest.update(batch.tobytes())
    return f"sha256:{digest.hexdigest()}"
