"""Reading data as a trained model expects it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import units
from ..data.dataset import Dataset, Split
from ..data.loading import load_dataset
from ..data.reader import Inputs
from ..data.signature import Signature
from ..data.unlabelled import load_inputs
from ..errors import InputError, arg
from ..inference.shift import Compared
from ..inputs.levels import MANY, flat_note, flat_rows, range_note
from ..inputs.stores import Images
from ..notes import Note
from ..notes.numbers import unit_assumed, units_converted
from ..notes.shift import group_shifted, unfamiliar_images
from ..sources.reading import Reading
from ..tasks import Task


def load_for_model(signature: Signature, data: Any, **options: Any) -> Dataset:
    """Read labelled images by a model's decoding, and spell their labels as its classes."""
    if options.get("class_order") is None:
        options["task"] = options.get("task") or signature.task.name
    decoding, known = signature.decoding, signature.known_classes
    dataset = load_dataset(data, decoding, known_classes=known, stored=signature.reading, **options)
    dataset = dataclasses.replace(dataset, decoding=decoding.as_dict())
    return _in_unit(dataset, signature.reading.get("label_unit"))


def _in_unit(dataset: Dataset, unit: str | None) -> Dataset:
    """Convert a regression's labels to the unit that the model answers in."""
    own = dataset.reading.get("label_unit")
    if not own or (unit and units.factor(own, unit) == 1):
        return dataset
    column = dataset.inferred.get("label column", "label")
    if not unit:
        return dataclasses.replace(dataset, notes=(*dataset.notes, unit_assumed(column, own)))
    if (factor := units.factor(own, unit)) is None:
        raise InputError(
            f"The model answers in {unit}, and the labels are in {own}, which cannot be converted. "
            f"Write them in {unit}."
        )
    return dataset.with_labels(
        dataset.labels * factor,
        task=dataset.task,
        notes=(*dataset.notes, units_converted(column, [own], unit)),
        reading={**dataset.reading, "label_unit": unit},
    )


def inputs_for(signature: Signature, images: Any, **options: Any) -> Inputs:
    """Read images without labels, as a model expects them."""
    options.pop("data_dir", None)
    reading = Reading.of({"stored": signature.reading, **options})
    return load_inputs(images, signature.decoding, reading, signature.known_classes)


class Novelty(NamedTuple):
    """How some images are unlike a model's training images.

    Attributes:
        flags: Whether each image is unfamiliar, or None if the model cannot tell.
        reasons: Why each image is unfamiliar, or a blank.
        shift: A sentence on the group as a whole, if it comes from somewhere else.
    """

    flags: np.ndarray | None = None
    reasons: Sequence[str] = ()
    shift: str | None = None
    notes: Sequence[Note] = ()


def novelty(
    signature: Signature, images: Images, names: Sequence[str], patients: Sequence[str] = ()
) -> Novelty:
    """Compare images with the training images. A blank among the `patients` is unknown."""
    found = list(range_note(images, names, signature.levels))
    if signature.familiar is None:
        return Novelty(notes=found)
    compared, shift = Compared(signature.familiar, images), None
    units = np.array([f"id {patient}" if patient else row for row, patient in enumerate(patients)])
    differences = compared.shift(units if len(units) else None)
    if differences:
        found.append(note := group_shifted(differences))
        shift = f"{note.summary} {note.detail}"
    flags, reasons = compared.flags, compared.reasons()
    odd = [f"{name}: {reason}" for name, reason in zip(names, reasons, strict=True) if reason]
    if odd:
        found.append(unfamiliar_images(odd, len(flags), flags.mean() > MANY))
    return Novelty(flags, reasons, shift, found)


def novelty_of(signature: Signature, split: Split) -> Novelty:
    """Compare a split, and note any flat arrays. Flat files were noted when they were read."""
    names = split.names()
    flat = [names[row] for row in flat_rows(split.images)] if split.files is None else []
    patients = () if split.groups is None else [f"id {group}" for group in split.groups]
    unlike = novelty(signature, split.images, names, patients)
    return unlike._replace(notes=[*flat_note(flat), *unlike.notes])


def default_split(dataset: Dataset) -> str:
    """The split least likely to have been trained on."""
    return list(dict(dataset.splits()))[-1]


def in_model_classes(task: Task, dataset: Dataset, split: Split) -> Split:
    """A split whose `class_names` are those of a model's task, and then any others."""
    if dataset.task != task.name:
        raise InputError(f"The model's task is {task.name}. Leave out {arg('task')}.")
    labels, names = task.aligned(split.labels, dataset.class_names)
    return split.named(names, labels=labels)
