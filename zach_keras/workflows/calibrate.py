"""New probabilities and a new threshold for a trained model, without training it."""

import warnings
from typing import Any

import keras

from ..data.sources.listing import understood
from ..errors import InputError
from ..files import PathLike
from ..inference.calibration import Goal, adjust, with_same_decisions
from ..inference.seen import ADAPTATION, CALIBRATION, USES
from ..models.trained import class_names_of, load_model
from ..progress import console
from ..runs.fingerprints import overlap_notes
from .loading import in_model_classes, load_for_model, novelty_of, unknown_class
from .predict import probabilities_of


def calibrate(
    model: PathLike | keras.Model,
    data: Any,
    sensitivity: float | None = None,
    specificity: float | None = None,
    prevalence: float | None = None,
    positive_class: str | None = None,
    *,
    verbose: bool = False,
    **load_options: Any,
) -> keras.Model:
    """Return a model with the same network, calibrated on labelled images that it has not seen.

    Args:
        model: A trained model, or its `.keras` file. It is left as it is.
        data: Anything that `load_dataset` takes. Of data with splits, the validation split is used,
            or else the train split: a test split stays free to be reported on.
        sensitivity: Choose a threshold at which new images of the positive class are found this
            often, on average. Without this or `specificity`, a threshold decides as it did.
        specificity: Or one at which the other images are passed this often.
        prevalence: The positive class's rate where the model will be used. Default: as in `data`.
        positive_class: Default: the model's. Among grades, it means that grade or worse. Among
            findings, a sensitivity or a specificity without it is for each.
        verbose: Print progress and notes. Otherwise notes are warnings.
        **load_options: For `load_dataset`.

    Example:
        >>> local = zk.calibrate(model, (images, labels), sensitivity=0.8, positive_class="1")
        >>> 0 < zk.class_names_of(local).threshold < 1
        True
    """
    goal = Goal(sensitivity, specificity, prevalence, calibrate=True)
    source, model = model, load_model(model)
    names = class_names_of(model)
    if positive_class is not None and str(positive_class) != names.positive_class:
        kept = names.positive_class is None and str(positive_class) == names.names[names.positive]
        threshold = names.threshold if kept else None
        names = names.replace(positive_class=str(positive_class), threshold=threshold)
    goal.check(names)
    dataset = load_for_model(model, data, verbose=verbose, **load_options)
    present = dict(dataset.splits())
    name = "val" if dataset.val else next(iter(present))
    split, every = in_model_classes(model, dataset, present[name])
    if new := every[len(names.names) :]:
        raise unknown_class(new[0], names.names)
    where = f"the {name} split of {dataset.name}" if len(present) > 1 else dataset.name
    if shortage := goal.shortage(names, split.labels, where):
        raise InputError(shortage)
    probabilities = probabilities_of(model, split.images, verbose)
    # The data's name stays out of the model: a folder's name can identify a ward or a patient.
    adjustment = adjust(goal, names, split, probabilities, f"{len(split)} {split.kind.name}s")
    adjustment = with_same_decisions(adjustment, names, goal, probabilities)
    adjustment = adjustment.seen_on(split)
    notes = overlap_notes(source, model, split) or []
    seen = [
        note for note in notes if not any(USES[use] in note for use in (CALIBRATION, ADAPTATION))
    ]
    if verbose and dataset.inferred:
        console.print(f"Read with {understood(dataset.inferred)}")
    for note in (*dataset.notes, *novelty_of(model, split).notes, *seen, *adjustment.notes):
        console.print(note) if verbose else warnings.warn(note, stacklevel=2)
    return adjustment.applied(model)
