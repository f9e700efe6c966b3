"""Reading data for a new model, or as a trained model expects it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from ..data.dataset import Dataset, Split
from ..data.decoding.rule import MANY, flat_note, flat_rows, range_note
from ..data.inputs import Inputs, load_inputs
from ..data.loading import load_dataset
from ..data.sources import medmnist
from ..data.sources.listing import Reading
from ..data.stores import Images
from ..errors import WARNING, InputError, abbreviated, arg, counted, listed
from ..inference.shift import group_shift, reasons
from ..inference.unfamiliar import Familiar
from ..models.trained import class_names_of, decoding_of, details_of, levels_of_model, reading_of
from ..targets import UNKNOWN


def load_for_training(data: Any, side: Any, **options: Any) -> Dataset:
    entry = medmnist.catalogue().get(data.lower()) if isinstance(data, str) else None
    if entry and isinstance(side, int):
        data = medmnist.load_official(entry.name, entry.nearest_size(side), options.get("data_dir"))
    return load_dataset(data, side, **options)


def load_for_model(model: keras.Model, data: Any, **options: Any) -> Dataset:
    """Labelled images, read by the model's rule and spelled as its classes are."""
    rule, names = decoding_of(model), class_names_of(model)
    if options.get("class_order") is None:
        options["task"] = options.get("task") or names.task
    options.setdefault("stored", reading_of(model))
    dataset = load_dataset(data, rule, known_classes=names.names, **options)
    return dataclasses.replace(dataset, decoding=rule.as_dict())


def inputs_for(model: keras.Model, images: Any, **options: Any) -> Inputs:
    """Images without labels, with a note on those that are unlike the training images."""
    options.pop("data_dir", None)
    reading = Reading.of({"stored": reading_of(model), **options})
    inputs = load_inputs(images, decoding_of(model), reading, class_names_of(model).names)
    inputs.notes.extend(range_note(inputs.images, inputs.names, levels_of_model(model)))
    return inputs


class Novelty(NamedTuple):
    """How some images are unlike a model's training images.

    Attributes:
        flags: Which are unfamiliar. None if the model cannot tell.
        reasons: For each, why; or a blank.
        shift: A sentence on the group as a whole, if it comes from somewhere else.
    """

    flags: np.ndarray | None = None
    reasons: Sequence[str] = ()
    shift: str | None = None
    notes: Sequence[str] = ()


def novelty(
    model: keras.Model, images: Images, names: Sequence[str], patients: Sequence[str] = ()
) -> Novelty:
    """A blank among the `patients` is unknown."""
    if (familiar := Familiar.from_details(details_of(model))) is None:
        return Novelty()
    flags, notes, shift = familiar.unfamiliar(images), [], None
    units = np.array([patient or f"({row})" for row, patient in enumerate(patients)])
    if words := group_shift(familiar, images, units if len(units) else None):
        shift = (
            f"As a group, these images differ from the training images ({words}). If they come "
            "from another site or scanner, fit the model to them with adapt."
        )
        notes.append(f"{WARNING}{shift}")
    why = reasons(familiar, images, flags)
    heading = (
        f"{WARNING if flags.mean() > MANY else ''}{flags.sum()} of {counted(len(flags), 'image')} "
        f"{'is' if flags.sum() == 1 else 'are'} unfamiliar: unlike the training images, so the "
        "model's answer may mean little. Up to about 5% of its own kind of images are flagged too."
    )
    odd = [f"{name}: {reason}" for name, reason in zip(names, why, strict=True) if reason]
    return Novelty(flags, why, shift, [*notes, *([listed(heading, odd, 10)] if odd else [])])


def novelty_of(model: keras.Model, split: Split) -> Novelty:
    """With notes on flat images too. Flat files have had theirs."""
    names = split.names()
    flat = [names[row] for row in flat_rows(split.images)] if split.files is None else []
    notes = flat_note(flat) + range_note(split.images, names, levels_of_model(model))
    patients = () if split.groups is None else [f"id {group}" for group in split.groups]
    unlike = novelty(model, split.images, names, patients)
    return unlike._replace(notes=[*notes, *unlike.notes])


def default_split(dataset: Dataset) -> str:
    """The split least likely to have been trained on."""
    return list(dict(dataset.splits()))[-1]


def in_model_classes(
    model: keras.Model, dataset: Dataset, split: Split
) -> tuple[Split, tuple[str, ...]]:
    """The split with labels that index the model's classes and then any others, and all those."""
    names, own = class_names_of(model), dataset.class_names
    known, counts = names.names, split.counts(len(own))
    if dataset.task != names.task:
        raise InputError(f"The model's task is {names.task}. Leave out {arg('task')}.")
    present = [name for name, count in zip(own, counts, strict=True) if count]
    new = [label for label in present if label not in known]
    if present and len(new) == len(present):
        raise InputError(
            f"No class of the data ({abbreviated(present)}) is one of the model's "
            f"({abbreviated(known)}). Classes are matched by name: use {arg('rename_label')}."
        )
    if names.task != "multiclass" and (new or not set(own) & set(known)):
        raise unknown_class((new or own)[0], known)
    if split.labels.ndim > 1:
        padded = np.c_[split.labels, np.full(len(split), UNKNOWN)]
        columns = [own.index(name) if name in own else -1 for name in known]
        return dataclasses.replace(split, labels=padded[:, columns]), known
    every = (*known, *new)
    index = np.array([every.index(name) if name in every else 0 for name in own])
    return dataclasses.replace(split, labels=index[split.labels]), every


def unknown_class(name: str, known: Sequence[str]) -> InputError:
    return InputError(
        f"The model has no class {name!r}. Leave it out with {arg('ignore_label')}, or make it "
        f"one of {abbreviated(known)} with {arg('rename_label')}."
    )
