"""A `tf.data.Dataset` or a `keras.utils.PyDataset`, read into arrays.

Images and labels are taken in one pass, so a data set that reshuffles keeps them together.
"""

import hashlib
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..inputs.pixel_arrays import as_array

MOST_BYTES = 2**32
MOST_OF_UNKNOWN_LENGTH = 50_000
"""Images. A data set that does not know its length is taken to be endless beyond these."""
_INFINITE, _UNKNOWN = -1, -2
_COMPARED_BATCHES = 32


class Drained(NamedTuple):
    """One pass. `varies` says that another gives other images, or another order."""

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
    """Each is [images] or [images, labels]. Unbatched elements become batches of one."""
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
    """Labels become text if it has `class_names`, as `image_dataset_from_directory`'s has."""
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
    if not (names := getattr(stream, "class_names", None)):
        return labels
    is_one_hot = labels.shape[1:] > (1,)
    return np.array(names)[labels.argmax(axis=1) if is_one_hot else labels.ravel().astype(int)]


def labelled_pair(stream: Any) -> tuple[np.ndarray, np.ndarray]:
    """A shuffled one is put in an order of its own, so that a seed draws the same split again."""
    images, labels, varies = drained(stream)
    if labels is None:
        raise InputError("This data set yields no labels. It must yield (images, labels).")
    if not varies:
        return images, labels
    order = np.argsort([hashlib.sha256(image.tobytes()).hexdigest() for image in images])
    return images[order], labels[order]
