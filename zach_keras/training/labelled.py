"""From the forms in which users give training data to a `Split` and its `ClassNames`."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ..data.dataset import Split, check_labels
from ..data.decoding.files import read_again
from ..data.decoding.rule import Area, Decoding, Shape
from ..data.loading import load_dataset
from ..errors import InputError
from ..layers import ClassNames
from ..models.registry import ModelSpec


@dataclasses.dataclass(frozen=True, eq=False)
class Labelled:
    """Training images.

    Attributes:
        labels: The user's own number for each class; for text labels, its index.
        notes: What was inferred or left out.
    """

    split: Split
    names: ClassNames
    labels: tuple[int, ...]
    notes: tuple[str, ...] = ()


def shape_for(model: object) -> Shape | None:
    """The input of a Keras model that has a size."""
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
    names = class_names
    if class_names is not None and not isinstance(class_names, ClassNames):
        names = ClassNames(class_names)
    if names and isinstance(data, Split):
        return _from_split(data, names, size, options.get("task"))
    if names and "task" in names.details:
        options.setdefault("task", names.task)
    if names and options.get("task") == "ordinal" and options.get("class_order") is None:
        options["known_classes"] = names.names
    dataset = load_dataset(data, size, **options)
    split, found = dataset.split("train"), dataset.class_names
    details = dataset.names().details
    if names is None:
        return Labelled(split, dataset.names(), _as_given(found), dataset.notes)
    if set(found) <= set(names.names):
        index, labels = np.array(list(map(names.names.index, found))), _as_given(names.names)
    elif all(name.isdecimal() for name in found):
        index, labels = np.array(found, int), tuple(range(len(names.names)))
        check_labels(index, names.names)
    else:
        stranger = min(set(found) - set(names.names))
        raise InputError(f"The label {stranger!r} is not among {', '.join(names.names)}.")
    if split.labels.ndim > 1 and len(found) != len(names.names):
        raise InputError(f"The labels hold {len(found)} findings, not {len(names.names)}.")
    split = split.named(names.names, labels=_renumbered(split.labels, index))
    return Labelled(split, _with_details(names, details), labels, dataset.notes)


def _with_details(names: ClassNames, details: Mapping[str, Any]) -> ClassNames:
    """How the images at hand were read counts for more than what the names came with."""
    read = {key: details[key] for key in ("decoding", "reading") if details.get(key)}
    return names.replace(details={**details, **names.details, **read})


def _from_split(split: Split, names: ClassNames, size: Shape | Area | None, task: Any) -> Labelled:
    """The labels index the names, unless the split knows the same classes in another order."""
    if sorted(split.class_names) == sorted(names.names):
        index = np.array(list(map(names.names.index, split.class_names)))
        split = split.named(names.names, labels=_renumbered(split.labels, index))
    check_labels(split.labels, names.names)
    if split.labels.ndim > 1:
        task = task or "multilabel"
    implied = "ordinal" if split.details.get("task") == "ordinal" else "multiclass"
    details = {**split.details, "task": task or names.details.get("task", implied)}
    if isinstance(size, Shape) and size.shape != split.images.shape[1:]:
        rule = Decoding.from_dict(details.get("decoding"), split.images.shape[1:]).at(size.shape)
        details |= {"decoding": rule.as_dict()} if details.get("decoding") else {}
        split = dataclasses.replace(split, images=read_again(split, rule), details=details)
    names = _with_details(names, details).replace(details={"task": details["task"]})
    return Labelled(split, names, tuple(range(len(names.names))))


def _renumbered(labels: np.ndarray, index: np.ndarray) -> np.ndarray:
    """`index` has the new number of each class."""
    return index[labels] if labels.ndim == 1 else labels[:, np.argsort(index)]


def _as_given(names: Sequence[str]) -> tuple[int, ...]:
    numbers = all(name.removeprefix("-").isdecimal() and str(int(name)) == name for name in names)
    return tuple(map(int, names)) if numbers else tuple(range(len(names)))
