"""The one dataset type, which every source returns."""

import dataclasses
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .stores import Images, batches

SPLITS = ("train", "val", "test")


@dataclasses.dataclass(frozen=True, eq=False)
class Split:
    """Labelled images.

    Attributes:
        images: uint8 (count, height, width, channels): an array, or a store that reads rows from
            disk when indexed.
        labels: Class indices (count,). For a multi-label set, indicators (count, classes).
        paths: The file of each image, if it has one.
        groups: The patient or other unit that each image belongs to, if known.
    """

    images: Images
    labels: np.ndarray
    paths: np.ndarray | None = None
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Sequence[int] | np.ndarray) -> "Split":
        """These rows as a split. Images on disk stay there."""
        rows = np.asarray(rows, dtype="int64")
        images = self.images
        return Split(
            images[rows] if isinstance(images, np.ndarray) else images.view(rows),
            self.labels[rows],
            None if self.paths is None else self.paths[rows],
            None if self.groups is None else self.groups[rows],
        )

    def at_most(self, count: int) -> "Split":
        """A fixed random sample of up to `count` images, in their order."""
        return self.take(np.sort(np.random.RandomState(0).permutation(len(self))[:count]))

    def in_memory(self) -> "Split":
        return dataclasses.replace(self, images=np.asarray(self.images))


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    """Up to three splits that share their classes.

    Attributes:
        name: An official name such as "pathmnist" only if `official` is true.
        class_names: The name of each class index.
        checksum: Identifies the content.
        official: Whether the checksum is the publisher's.
        notes: What a user should know about the data, such as files that were left out.
        decoding: The rule that turned files into 8-bit images; see `decode.Decoding`.
    """

    name: str
    class_names: tuple[str, ...]
    checksum: str
    train: Split | None = None
    val: Split | None = None
    test: Split | None = None
    official: bool = False
    licence: str | None = None
    notes: tuple[str, ...] = ()
    decoding: dict[str, Any] | None = None

    def splits(self) -> Iterator[tuple[str, Split]]:
        """The splits that exist, by name."""
        for name in SPLITS:
            if (split := getattr(self, name)) is not None:
                yield name, split

    def split(self, name: str) -> Split:
        """One split, or an error that says which exist."""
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

    def require_single_label(self) -> None:
        if any(split.labels.ndim > 1 for _, split in self.splits()):
            raise multi_label_error(self.name)


def multi_label_error(name: str) -> InputError:
    return InputError(
        f"{name} is multi-label: an image can have several classes. "
        "Choose a data set with one class an image."
    )


def content_checksum(*splits: Split | None, class_names: Sequence[str] = ()) -> str:
    """A digest of pixels, labels and groups, for data that is not one file."""
    digest = hashlib.sha256(ascii(list(class_names)).encode())
    for split in splits:
        digest.update(repr(split and split.images.shape).encode())
        if split is not None:
            digest.update(split.labels.astype("int64").tobytes())
            digest.update(repr(None if split.groups is None else split.groups.tolist()).encode())
            for batch in batches(split.images):
                digest.update(batch.tobytes())
    return f"sha256:{digest.hexdigest()}"
