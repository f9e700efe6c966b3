"""Out-of-fold predictions: the one piece of code behind scores, calibration and model choice."""

import dataclasses
from collections.abc import Mapping
from typing import Protocol

import numpy as np

from ..data.dataset import Split
from ..errors import InputError, arg
from ..models.signature import Signature
from ..tasks import Task
from ..training.checkpoint import History
from ..training.result import UNTRACKED, FitResult, Tracking
from .protocols import EvaluationProtocol


class Fits(Protocol):
    """A learner."""

    def fit(self, split: Split, signature: Signature, tracking: Tracking) -> FitResult: ...


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfFold:
    """For each tested image, the outputs of the fit that did not see it.

    Attributes:
        folds: The number of that fit, from 1.
        histories: Of the fits that predicted.
        last: The protocol's last fit.
        parts: The same for each of the fits' `parts`.
    """

    outputs: np.ndarray
    folds: np.ndarray
    histories: list[History]
    last: FitResult
    parts: Mapping[str, "OutOfFold"] = dataclasses.field(default_factory=dict)


def at_mix_of(last: Task, outputs: np.ndarray, task: Task) -> np.ndarray:
    """A fold's outputs at the last fit's mix of classes, so that one rule serves for all."""
    offsets = task.log_weights - last.log_weights
    return task.link.shifted(outputs, 1.0, offsets) if offsets.any() else outputs


def cross_validate(
    learner: Fits,
    signature: Signature,
    protocol: EvaluationProtocol,
    tracking: Tracking = UNTRACKED,
    predicts: bool = True,
) -> OutOfFold:
    """Fit a learner to each fold of a protocol.

    Args:
        learner: What to train.
        signature: Of the models.
        protocol: On which images. It keeps patients and copies apart.
        tracking: Of all the fits together.
        predicts: False on the workers of a cluster other than its chief, which only train.
    """
    predicted, histories, folds = [], [], np.zeros(len(protocol.tested), int)
    for number, fold in enumerate(protocol.folds, 1):
        start, end = (number - 1) / len(protocol.folds), number / len(protocol.folds)
        part = tracking.part(start, end, str(number), watch=fold.watch)
        fitted = learner.fit(fold.train, signature, part)
        fits = {"": fitted, **fitted.parts}
        if predicts and len(fold.rows):
            held_out = protocol.tested.take(fold.rows)
            for name, fit in fits.items():
                predicted.append((name, fold.rows, fit.outputs_for(held_out), fit.signature.task))
            histories.append(fitted.history)
            folds[fold.rows] = number
    outputs = {name: np.zeros((len(folds), signature.task.width), "float32") for name in fits}
    for name, rows, values, task in predicted:
        outputs[name][rows] = at_mix_of(fits[name].signature.task, values, task)
    if not np.isfinite(outputs[""]).all():
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    parts = {name: OutOfFold(outputs[name], folds, [], fit) for name, fit in fitted.parts.items()}
    return OutOfFold(outputs[""], folds, histories, fitted, parts)
