"""New probabilities and a new threshold for a trained model, without training it."""

import warnings
from typing import Any

import keras

from ..errors import InputError
from ..files import PathLike
from ..inference.calibration import adjusted
from ..inference.seen import ADAPTATION, CALIBRATION
from ..models.signature import signature_of, with_signature
from ..models.trained import load_model
from ..progress import console
from ..runs.fingerprints import overlap_notes
from ..tasks.calibrator import Goal, HeldOut
from ..tasks.classification import unknown_class
from .loading import in_model_classes, load_for_model, novelty_of
from .predict import outputs_of_model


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
        specificity: Choose a threshold at which the other images are called negative this often.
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
    signature = signature_of(model)
    positive = None if positive_class is None else str(positive_class)
    task = signature.task.calibrator().requested(goal, positive, None)
    dataset = load_for_model(signature, data, verbose=verbose, **load_options)
    present = dict(dataset.splits())
    name = "val" if dataset.val else next(iter(present))
    split = in_model_classes(task, dataset, present[name])
    if new := split.class_names[task.width :]:
        raise unknown_class(new[0], task.names)
    where = f"the {name} split of {dataset.name}" if len(present) > 1 else dataset.name
    if shortage := task.calibrator().shortage(goal, split.labels, where):
        raise InputError(shortage)
    # The data's name stays out of the model: a folder's name can identify a ward or a patient.
    outputs, where = (
        outputs_of_model(model, split.images, verbose, columns=split.columns),
        f"{len(split)} {split.kind.name}s",
    )
    held = HeldOut(split.labels, outputs, split.groups, where)
    adjustment = task.calibrator().fit(goal, held, signature.calibration)
    seen = overlap_notes(source, model, split, ignored=(CALIBRATION, ADAPTATION)) or []
    if verbose and dataset.manifest and dataset.inferred:
        console.print(f"Read with {dataset.manifest.understood()}")
    unlike = novelty_of(signature, split)
    for note in (*dataset.notes, *unlike.notes, *seen, *adjustment.notes):
        console.print(note) if verbose else warnings.warn(note, stacklevel=2)
    calibrated = adjusted(model, adjustment, split.images)
    if signature.adapted and unlike.shift:  # These labels are not from the site of the adaptation.
        return with_signature(calibrated, signature_of(calibrated).replace(adapted=True))
    return calibrated
