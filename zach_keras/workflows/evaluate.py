"""Scoring a trained model on labelled images."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..data.copies import Copies
from ..data.dataset import Split
from ..data.sources.listing import understood
from ..evaluation.assessment import Assessment
from ..evaluation.protocols import patient_notes
from ..files import PathLike
from ..layers import ClassNames
from ..models.trained import class_names_of, load_model
from .loading import default_split, in_model_classes, load_for_model, pixel_notes
from .predict import probabilities_of


def assess(
    split: Split, names: ClassNames, probabilities: np.ndarray, method: str, notes: Sequence[str]
) -> Assessment:
    """Apply a model's decision rule to its probabilities."""
    positive = names.names[names.positive] if len(names.names) == 2 else None
    chosen = names.decide(probabilities)
    return Assessment(
        split, names.names, probabilities, chosen, method, positive, names.threshold, tuple(notes)
    )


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
    dataset = load_for_model(model, data, verbose=verbose, **load_options)
    name = split or default_split(dataset)
    part, every = in_model_classes(model, dataset, dataset.split(name))
    new, present = every[len(names.names) :], {every[index] for index in np.unique(part.labels)}
    notes = [f"Read with {understood(dataset.inferred)}"] if dataset.inferred else []
    notes += [*dataset.notes, *pixel_notes(model, part), *Copies.find({name: part}).notes(every)]
    notes += patient_notes(part)
    if new:
        notes.append(f"Unknown to the model, so always counted as errors: {', '.join(new)}.")
    if absent := [label for label in names.names if label not in present]:
        notes.append(f"The data has no images of: {', '.join(absent)}.")
    if name == "train":
        notes.append("If the model was trained on any of these images, the scores flatter it.")
    where = f" of the {name} split" if len(dict(dataset.splits())) > 1 else ""
    probabilities = probabilities_of(model, part.images, verbose)
    known = assess(part, names, probabilities, f"{len(part)} images{where}", notes)
    return dataclasses.replace(
        known, class_names=every, probabilities=np.pad(probabilities, ((0, 0), (0, len(new))))
    )
