"""A `tf.data.Dataset` or a `keras.utils.PyDataset`, read into arrays.

Images and labels are taken in one pass, so a data set that reshuffles keeps them together.
"""

import hashlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.pixel_arrays import as_array

MOST_BYTES = 2**32
MOST_OF_UNKNOWN_LENGTH = 50_000
"""A data set that does not know its length is taken to be endless beyond so many images."""
_INFINITE, _UNKNOWN = -1, -2
_COMPARED_BATCHES = 32


class Drained(NamedTuple):
    """One pass over a data set. `varies` says that another gives other images or another order."""

    images: np.ndarray
    labels: np.ndarray | None
    varies: bool


def is_stream(source: Any) -> bool:
    return hasattr(source, "element_spec") or hasattr(source, "on_epoch_end")


def _length(stream: Any) -> int:
    if hasattr(stream, "cardinality"):
        return int(stream.cardinality())
    return _INFINITE if stream.num_batches is None else stream.num_batches


def _batches(stream: Any) -> Iterator[list[np.ndarray]]:
    """Yield [images] or [images, labels]. Unbatched elements become batches of one."""
    is_indexed = not hasattr(stream, "element_spec")
    for element in map(stream.__getitem__, range(_length(stream))) if is_indexed else stream:
        parts = element if isinstance(element, tuple | list) else [element]
        if len(parts) > 2 or any(isinstance(part, dict | tuple) for part in parts):
            raise InputError("A data set must yield images, or (images, labels). Map it to those.")
        images, *labels = arrays = [as_array("The images", part) for part in parts]
        is_batch = images.ndim > 3 or (images.ndim == 3 and images.shape[-1] not in (1, 3))
        is_batch &= all(some.shape[:1] == images.shape[:1] for some in labels)
        yield arrays if is_batch else [array[None] for array in arrays]


def drained(stream: Any) -> Drained:
    """Read a data set once. Labels that are indices of its `class_names` become those names."""
    length, batches, count, size = _length(stream), [], 0, 0
    endless = "Leave out its repeat(), or end it with take(): it is read once."
    if length == _INFINITE:
        raise InputError(f"This data set is endless. {endless}")
    for batch in _batches(stream):
        batches.append(batch)
        count, size = count + len(batch[0]), size + batch[0].nbytes
        if length == _UNKNOWN and (count > MOST_OF_UNKNOWN_LENGTH or size > MOST_BYTES):
            raise InputError(f"This data set seems endless after {count:,} images. {endless}")
        if size > MOST_BYTES:
            raise InputError("This data set holds over 4 GB. Give its files, which stay on disk.")
    if len({batch[0].shape[1:] for batch in batches}) != 1:
        raise InputError("This data set is empty, or its images differ in size. Give them one.")
    again = zip(batches, itertools.islice(_batches(stream), _COMPARED_BATCHES), strict=False)
    varies = any(not np.array_equal(first[0], second[0]) for first, second in again)
    images, *labels = map(np.concatenate, zip(*batches, strict=True))
    return Drained(images, _named(labels[0], stream) if labels else None, varies)


def _named(labels: np.ndarray, stream: Any) -> np.ndarray:
    if labels.dtype == object:  # TensorFlow's strings.
        return np.char.decode(labels.astype(bytes), "utf-8")
    is_one_hot = labels.shape[1:] > (1,)
    if is_one_hot and getattr(stream, "class_names", None) and not labels.any(axis=1).all():
        raise InputError(
            "Some one-hot labels of this data set are all 0, as Keras makes them from labels that "
            'are not numbered from 0. Give it label_mode="int".'
        )
    if not (names := indexed_names(stream)):
        return labels
    return np.array(names)[labels.argmax(axis=1) if is_one_hot else labels.ravel().astype(int)]


def indexed_names(stream: Any) -> list[str]:
    """The class names that a data set's labels are indices of, if it has any.

    `image_dataset_from_directory(labels=[...])` yields those labels themselves, and sets
    `class_names` to their sorted values. That is told from folders named by numbers, whose labels
    are indices, by whether the files lie in such folders.
    """
    names = list(map(str, getattr(stream, "class_names", None) or ()))
    paths = list(map(Path, getattr(stream, "file_paths", ())))
    try:
        values = list(map(float, names))
    except ValueError:
        return names
    in_class_folders = all(set(path.parts[:-1]) & set(names) for path in paths)
    return [] if values == sorted(values) and not in_class_folders else names


def labelled_pair(stream: Any) -> tuple[np.ndarray, np.ndarray]:
    """Read images and labels. A shuffled data set is sorted, so that a seed draws one split."""
    images, labels, varies = drained(stream)
    if labels is None:
        raise InputError("This data set yields no labels. It must yield (images, labels).")
    if not varies:
        return images, labels
    order = np.argsort([hashlib.sha256(image.tobytes()).hexdigest() for image in images])
    return images[order], labels[order]
