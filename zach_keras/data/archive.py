"""`.npz` files in the MedMNIST layout, read as streams.

NumPy unpacks a whole array to read one row of it, and PathMNIST at 224 px is 13.5 GB unpacked.
"""

import contextlib
import dataclasses
import math
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from ..errors import InputError
from ..inputs.pixel_arrays import image_layout, pixel_scale, scale_note
from ..inputs.stores import BATCH_BYTES, Store
from ..sources.cells import as_text
from .arrays import read_labels
from .dataset import SPLITS, Dataset, Split


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except InputError:
        raise
    except (zipfile.BadZipFile, zlib.error, EOFError, ValueError) as error:
        raise InputError(f"{path} is damaged or is not a .npz file ({error}).") from error


def _header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)


class ArchiveImages(Store):
    """One image array of an archive. Every read unpacks it from the start, a piece at a time."""

    random_access = False

    def __init__(self, path: Path, key: str) -> None:
        self.path, self.key = path, key
        with _opened(path) as archive, archive.open(f"{key}.npy") as file:
            self.stored_shape, _, self.stored_dtype = _header(file)
        self.layout = image_layout(f"{key} in {path}", self.stored_shape, self.stored_dtype)
        self.shape = self.layout.shape

    def stored(self, size: int | None = None) -> Iterator[np.ndarray]:
        """Yield the array as it is stored, `size` rows at a time."""
        with _opened(self.path) as archive, archive.open(f"{self.key}.npy") as file:
            shape, column_major, dtype = _header(file)
            row_bytes = math.prod(shape[1:]) * dtype.itemsize
            size = size or max(1, BATCH_BYTES // row_bytes)
            if column_major:  # Rows are not contiguous, so there is nothing to stream.
                whole = np.frombuffer(file.read(), dtype).reshape(shape, order="F")
                yield from (whole[start : start + size] for start in range(0, len(whole), size))
                return
            for start in range(0, shape[0], size):
                count = min(size, shape[0] - start)
                yield np.frombuffer(file.read(count * row_bytes), dtype).reshape(count, *shape[1:])

    def stream(self, size: int) -> Iterator[np.ndarray]:
        return map(self.layout.convert, self.stored(size))

    def read(self, rows: np.ndarray) -> np.ndarray:
        images = np.empty((len(rows), *self.shape[1:]), "uint8")
        start = 0
        for chunk in self.stored():
            wanted = (rows >= start) & (rows < start + len(chunk))
            if wanted.any():
                images[wanted] = self.layout.convert(chunk[rows[wanted] - start])
            start += len(chunk)
            if start > rows.max(initial=0):
                break
        return images


def _small_array(path: Path, key: str) -> np.ndarray:
    with _opened(path) as archive, archive.open(f"{key}.npy") as file:
        if _header(file)[2].hasobject:
            raise InputError(f"{key} in {path} holds Python objects. Store numbers or text.")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)


def read_archive(
    path: Path, checksum: str, names: Sequence[str] = (), multi_label: bool = False
) -> Dataset:
    """Open `{train,val,test}_{images,labels}`, and `class_names` if it is there."""
    with _opened(path) as archive:
        keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    present = [s for s in SPLITS if f"{s}_images" in keys or f"{s}_labels" in keys] or ["train"]
    missing = [f"{s}_{k}" for s in present for k in ("images", "labels") if f"{s}_{k}" not in keys]
    if missing:
        raise InputError(
            f"{path} has no {' or '.join(missing)}. It holds: {', '.join(keys) or 'nothing'}. "
            "Each split needs SPLIT_images and SPLIT_labels, where SPLIT is train, val or test."
        )
    stores = {split: ArchiveImages(path, f"{split}_images") for split in present}
    if "class_names" in keys:
        names = list(map(as_text, _small_array(path, "class_names").ravel()))
    labels, class_names = read_labels(
        {f"{split}_labels": _small_array(path, f"{split}_labels") for split in present},
        names,
        multi_label,
    )
    for split, store in stores.items():
        if len(store) != len(labels[f"{split}_labels"]):
            raise InputError(
                f"{path} has {len(store)} {split}_images "
                f"but {len(labels[f'{split}_labels'])} {split}_labels."
            )
    stores = {split: store for split, store in stores.items() if len(store)}
    if not stores:
        raise InputError(f"{path} holds no images.")
    if len({store.shape[1:] for store in stores.values()}) > 1:
        sizes = ", ".join(f"{store.key} {store.shape[1:]}" for store in stores.values())
        raise InputError(f"The splits of {path} differ in image size: {sizes}.")
    scale = 1.0
    if any(store.stored_dtype != np.uint8 for store in stores.values()):
        scale = pixel_scale({store.key: store.stored() for store in stores.values()})
        for store in stores.values():
            store.layout = dataclasses.replace(store.layout, scale=scale)
    splits = {split: Split(store, labels[f"{split}_labels"]) for split, store in stores.items()}
    train, val, test = map(splits.get, SPLITS)
    return Dataset(
        path.stem, class_names, checksum, train, val, test, notes=tuple(scale_note(scale))
    )
