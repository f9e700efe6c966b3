"""Collections of images that stay on disk, and read rows when indexed."""

import abc
import math
import tempfile
import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

BATCH_BYTES = 2**24
"""The size of a batch when images are read through in order."""


class Store(abc.ABC):
    """uint8 images, cases or volumes, which index like an array on the first axis."""

    shape: tuple[int, ...]
    dtype = np.dtype("uint8")
    random_access = True
    """False if reading a row costs as much as reading all the rows before it."""

    @abc.abstractmethod
    def read(self, rows: np.ndarray) -> np.ndarray:
        """Return the images at these non-negative row numbers."""

    def stream(self, size: int) -> Iterator[np.ndarray]:
        """Yield all images in order, `size` at a time."""
        for start in range(0, len(self), size):
            yield self.read(np.arange(start, min(start + size, len(self))))

    def view(self, rows: np.ndarray) -> "Store":
        return Rows(self, rows)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        index, *rest = index if isinstance(index, tuple) else (index,)
        plain = isinstance(index, np.ndarray) and index.dtype.kind == "i" and (index >= 0).all()
        rows = index if plain and (index < len(self)).all() else np.arange(len(self))[index]
        images = self.read(np.atleast_1d(rows))[(slice(None), *rest)]
        return images if rows.ndim else images[0]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (image for batch in batches(self) for image in batch)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[:], dtype)


Images = np.ndarray | Store


def batches(images: Images, size: int | None = None) -> Iterator[np.ndarray]:
    """Read images once, in order, with flat memory."""
    if isinstance(images, Store):
        return images.stream(size or max(1, BATCH_BYTES // images.row_bytes))
    size = size or max(1, BATCH_BYTES // math.prod(images.shape[1:]))
    return (images[start : start + size] for start in range(0, len(images), size))


class Rows(Store):
    """Some rows of another store."""

    def __init__(self, store: Store, rows: np.ndarray) -> None:
        self.store, self.rows = store, rows
        self.shape = (len(rows), *store.shape[1:])
        self.random_access = store.random_access

    def read(self, rows: np.ndarray) -> np.ndarray:
        return self.store.read(self.rows[rows])

    def stream(self, size: int) -> Iterator[np.ndarray]:
        if self.random_access:
            yield from super().stream(size)
        elif np.any(np.diff(self.rows) <= 0):
            yield from batches(self[:], size)
        else:
            yield from _rebatch(self._in_one_pass(), size)

    def _in_one_pass(self) -> Iterator[np.ndarray]:
        start = 0
        for batch in batches(self.store):
            low, high = np.searchsorted(self.rows, [start, start + len(batch)])
            yield from batch[self.rows[low:high] - start]
            start += len(batch)
            if high == len(self.rows):
                return


def _rebatch(images: Iterable[np.ndarray], size: int) -> Iterator[np.ndarray]:
    held = []
    for image in images:
        held.append(image)
        if len(held) == size:
            yield np.stack(held)
            held = []
    if held:
        yield np.stack(held)


class DiskImages(Store):
    """Decoded images in a temporary file, which goes when this object does. Set TMPDIR to move it.

    Rows are read with ordinary reads: a memory map would count towards the process's memory.
    """

    def __init__(self, image_shape: tuple[int, ...]) -> None:
        self.shape = (0, *image_shape)
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()

    def __del__(self) -> None:
        self._file.close()

    def extend(self, images: np.ndarray) -> None:
        if images.shape[1:] != self.shape[1:] or images.dtype != self.dtype:
            raise ValueError(f"Expected uint8 {self.shape[1:]}, not {images.dtype} {images.shape}.")
        with self._lock:
            self._file.seek(0, 2)
            self._file.write(np.ascontiguousarray(images).data)
            self.shape = (len(self) + len(images), *self.shape[1:])

    def read(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), "uint8")
        with self._lock:
            for image, row in zip(images, rows, strict=True):
                self._file.seek(int(row) * image.nbytes)
                self._file.readinto(image.data)
        return images


class Stacks(Store):
    """Rows that each consist of several images of another store: slices, or a case's images.

    Args:
        images: The images of all the rows.
        members: For each row, the numbers of its images.
        ragged: Rows may differ in length. The shape's second entry is then None, and a batch is
            padded to its longest row with all-zero images.
    """

    def __init__(self, images: Images, members: Sequence[np.ndarray], ragged: bool = True) -> None:
        self.images, self.members, self.ragged = images, members, ragged
        self.lengths = np.array(list(map(len, members)), int)
        length: Any = None if ragged else int(self.lengths.max(initial=0))
        self.shape = (len(members), length, *images.shape[1:])

    @classmethod
    def of_lengths(cls, images: Images, lengths: Sequence[int], ragged: bool = True) -> "Stacks":
        return cls(images, np.split(np.arange(len(images)), np.cumsum(lengths)[:-1]), ragged)

    @property
    def row_bytes(self) -> int:
        return int(self.lengths.max(initial=1)) * math.prod(self.shape[2:])

    def read(self, rows: np.ndarray) -> np.ndarray:
        stacks = np.zeros((len(rows), self.lengths[rows].max(initial=1), *self.shape[2:]), "uint8")
        for stack, row in zip(stacks, rows, strict=True):
            stack[: self.lengths[row]] = self.images[self.members[row]]
        return stacks

    def view(self, rows: np.ndarray) -> "Stacks":
        view = Stacks(self.images, [self.members[row] for row in rows], self.ragged)
        view.shape = (len(rows), *self.shape[1:])
        return view

    def flattened(self) -> Images:
        """Return the rows' images, one row after another."""
        return taken(self.images, np.concatenate(self.members))


def taken(images: Images, rows: np.ndarray) -> Images:
    """Select some rows. Those on disk stay there."""
    return images[rows] if isinstance(images, np.ndarray) else images.view(rows)


def on_disk(chunks: Iterable[np.ndarray], image_shape: tuple[int, ...]) -> DiskImages:
    store = DiskImages(image_shape)
    for chunk in chunks:
        store.extend(chunk)
    return store


def for_random_access(images: Images) -> Images:
    """Unpack images that lie in an archive: to memory if they are few, or else to disk."""
    if isinstance(images, np.ndarray) or images.random_access:
        return images
    if math.prod(images.shape) <= 2**28:
        return np.asarray(images)
    return on_disk(batches(images), images.shape[1:])
