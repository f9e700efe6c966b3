"""Out-of-fold predictions: the one piece of code behind scores, calibration and model choice."""

import dataclasses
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
    """

    outputs: np.ndarray
    folds: np.ndarray
    histories: list[History]
    last: FitResult


def _at_mix_of(last: Task, outputs: np.ndarray, task: Task) -> np.ndarray:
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
    parts, histories, folds = [], [], np.zeros(len(protocol.tested), int)
    for number, fold in enumerate(protocol.folds, 1):
        start, end = (number - 1) / len(protocol.folds), number / len(protocol.folds)
        fitted = learner.fit(
            fold.train, signature, tracking.part(start, end, str(number), watch=fold.watch)
        )
        if predicts and len(fold.rows):
            held_out = protocol.tested.take(fold.rows)
            parts.append((fold.rows, fitted.outputs_for(held_out), fitted.signature.task))
            histories.append(fitted.history)
            folds[fold.rows] = number
    outputs = np.zeros((len(folds), signature.task.width), "float32")
    for rows, values, task in parts:
        outputs[rows] = _at_mix_of(fitted.signature.task, values, task)
    if not np.isfinite(outputs).all():
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    return OutOfFold(outputs, folds, histories, fitted)
