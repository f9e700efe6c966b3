"""Scoring a trained model on labelled images."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..data.copies import duplicate_notes
from ..data.dataset import Dataset, Split
from ..data.loading import load_dataset
from ..errors import InputError
from ..evaluation.assessment import Assessment
from ..files import PathLike
from ..layers import ClassNames
from ..models.trained import class_names_of, load_model
from .predict import decoding_of, probabilities_of


def assess(
    split: Split, names: ClassNames, probabilities: np.ndarray, method: str, notes: Sequence[str]
) -> Assessment:
    """Apply a model's decision rule to its probabilities."""
    positive = names.names[names.positive] if len(names.names) == 2 else None
    chosen = names.decide(probabilities)
    return Assessment(
        split, names.names, probabilities, chosen, method, positive, names.threshold, tuple(notes)
    )


def default_split(dataset: Dataset) -> str:
    """The split least likely to have been trained on."""
    return list(dict(dataset.splits()))[-1]


def evaluate(
    model: PathLike | keras.Model,
    data: Any,
    *,
    split: str | None = None,
    verbose: bool = False,
    **load_options: Any,
) -> Assessment:
    """Score a model. Classes are matched by name; images of a class that it lacks count as errors.

    Args:
        model: A trained model, or its `.keras` file.
        data: Anything that `load_dataset` takes.
        split: Default: test, or else val, or else all the images.
        verbose: Show progress.
        **load_options: For `load_dataset`, such as `group_by` and `skip_bad`.
    """
    model = load_model(model)
    names = class_names_of(model)
    dataset = load_dataset(data, decoding_of(model), verbose=verbose, **load_options)
    dataset.require_single_label()
    name = split or default_split(dataset)
    part = dataset.split(name)
    present = [dataset.class_names[index] for index in np.unique(part.labels)]
    new = [label for label in present if label not in names.names]
    if len(new) == len(present):
        raise InputError(
            f"No class of the data ({', '.join(present)}) is one of the model's "
            f"({', '.join(names.names)}). Classes are matched by name: rename the labels."
        )
    notes = [*dataset.notes, *duplicate_notes({name: part}, dataset.class_names)]
    if new:
        notes.append(f"Unknown to the model, so always counted as errors: {', '.join(new)}.")
    if absent := [label for label in names.names if label not in present]:
        notes.append(f"The data has no images of: {', '.join(absent)}.")
    if name == "train":
        notes.append("If the model was trained on any of these images, the scores flatter it.")
    every = (*names.names, *new)
    index = np.array(
        [every.index(label) if label in every else -1 for label in dataset.class_names]
    )
    part = dataclasses.replace(part, labels=index[part.labels])
    where = f" of the {name} split" if len(dict(dataset.splits())) > 1 else ""
    probabilities = probabilities_of(model, part.images, verbose)
    known = assess(part, names, probabilities, f"{len(part)} images{where}", notes)
    return dataclasses.replace(
        known, class_names=every, probabilities=np.pad(probabilities, ((0, 0), (0, len(new))))
    )
