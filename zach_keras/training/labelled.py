"""From the forms in which users give training data to a `Split` and a `Signature`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..data.dataset import Split, check_labels
from ..data.loading import load_dataset
from ..data.signature import Signature
from ..data.streams import indexed_names, is_stream
from ..decoding.rule import Area, Shape
from ..errors import InputError, abbreviated, arg
from ..layers import ClassNames
from ..models.registry import ModelSpec
from ..notes import Note
from ..tasks import DEFAULT_TASK


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    """The training images, with the signature of the model that will learn from them.

    Attributes:
        labels: The user's own number for each class; for text labels, its index.
        notes: What was inferred or left out.
    """

    split: Split
    signature: Signature
    labels: tuple[int, ...]
    notes: tuple[Note, ...] = ()


def shape_for(model: object) -> Shape | None:
    """Give the input shape of a Keras model, or None if it has no fixed size."""
    shape = getattr(model, "input_shape", None) if isinstance(model, keras.Model) else None
    if shape is not None and (not isinstance(shape, tuple) or len(shape) not in (4, 5)):
        raise InputError(f"The model must take one batch of images, not {shape}.")
    return None if shape is None or None in shape[-3:] else Shape(shape[1:])


def area_for(spec: ModelSpec) -> Area | None:
    return Area(spec.side) if spec.side else None


def labelled(
    data: Any, class_names: Any = None, size: Shape | Area | None = None, **options: Any
) -> Labelled:
    """Read the train split of anything that `load_dataset` takes, or images and then labels."""
    if isinstance(data, np.ndarray):
        data, class_names = (data, class_names), None
    if is_stream(data) and class_names is None and (order := indexed_names(data)):
        given = labelled(data, order, size, **options)  # Its own labels index its names.
        return dataclasses.replace(given, labels=tuple(range(len(order))))
    layer = class_names
    if class_names is not None and not isinstance(class_names, ClassNames):
        layer = ClassNames(class_names)
    stated = options.get("task") or (layer and layer.details.get("task"))
    if layer and isinstance(data, Split):
        return _from_split(data, layer, size, stated)
    if layer and stated:
        options |= {"task": stated, "known_classes": layer.names if stated == "ordinal" else ()}
    dataset = load_dataset(data, size, **options)
    split, names = dataset.split("train"), dataset.class_names
    if layer is None or not dataset.target.has_classes:
        signature = Signature.for_data(split, dataset.target)
        return Labelled(split, signature, _as_given(names), dataset.notes)
    if set(names) <= set(layer.names):
        index, labels = np.array(list(map(layer.names.index, names))), _as_given(layer.names)
    elif all(name.isdecimal() for name in names):
        index, labels = np.array(names, int), tuple(range(len(layer.names)))
        check_labels(index, layer.names)
    else:
        stranger = min(set(names) - set(layer.names))
        raise InputError(f"The label {stranger!r} is not among {', '.join(layer.names)}.")
    if split.labels.ndim > 1 and len(names) != len(layer.names):
        raise InputError(f"The labels hold {len(names)} findings, not {len(layer.names)}.")
    split = split.named(layer.names, labels=_renumbered(split.labels, index))
    return Labelled(split, _signature(layer, split), labels, dataset.notes)


def _signature(layer: ClassNames, split: Split) -> Signature:
    """Read a layer's signature, but take the way of reading files from the split at hand."""
    stored = layer.stored() | {"task": split.task or DEFAULT_TASK}
    stored |= {key: value for key in ("decoding", "reading") if (value := getattr(split, key))}
    return Signature.read(ClassNames.storing(stored).stored(), split.images.shape[1:])


def _from_split(split: Split, layer: ClassNames, size: Shape | Area | None, task: Any) -> Labelled:
    """A split that knows its classes is matched by name. Otherwise its labels index the names."""
    labels, own = split.labels, split.class_names if split.labels.dtype.kind != "f" else ()
    by_name = set(own) <= set(layer.names) and (labels.ndim == 1 or len(own) == len(layer.names))
    if own and by_name:
        labels = _renumbered(labels, np.array(list(map(layer.names.index, own))))
    elif not all(name.isdecimal() for name in own):
        raise InputError(
            f"The split's classes are {abbreviated(own)}, and not {abbreviated(layer.names)}. "
            f"Leave out the names, or rename its classes with {arg('rename_label')}."
        )
    elif own and labels.ndim == 1 and len(own) != len(layer.names):
        labels = np.array(own, int)[labels]
    split = split.named(layer.names, labels=labels, task=task or split.task)
    check_labels(split.labels, layer.names)
    if isinstance(size, Shape) and size.shape != split.images.shape[1:]:
        decoding = split.read_by.at(size.shape)
        images = split.images_by(decoding)
        split = dataclasses.replace(split, images=images, decoding=split.decoding and decoding)
    return Labelled(split, _signature(layer, split), tuple(range(len(layer.names))))


def _renumbered(labels: np.ndarray, index: np.ndarray) -> np.ndarray:
    """Renumber the classes. `index` has the new number of each."""
    return index[labels] if labels.ndim == 1 else labels[:, np.argsort(index)]


def _as_given(names: Sequence[str]) -> tuple[int, ...]:
    numbers = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names)
    return tuple(map(int, names)) if numbers else tuple(range(len(names)))
