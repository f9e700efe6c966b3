"""Out-of-fold predictions: the one piece of code behind reported scores, calibration and probes."""

import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ..errors import InputError, arg
from ..inference.calibration import shifted
from ..layers import ClassNames
from ..models.trained import class_names_of
from ..progress import Report
from ..targets import task_of
from ..training.checkpoint import History
from ..training.fit import FitResult
from .protocols import EvaluationProtocol

Candidate = Callable[..., FitResult]
"""`fit`, with all but the split, `checkpoint`, `report` and `watch` filled in."""


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfFold:
    """For each tested image, the probabilities from the fit that did not see it.

    Attributes:
        folds: The number of that fit, from 1.
        histories: Of the fits that predicted.
        last: The protocol's last fit.
    """

    probabilities: np.ndarray
    folds: np.ndarray
    histories: list[History]
    last: FitResult


def _at_mix_of(last: FitResult, probabilities: np.ndarray, rule: ClassNames) -> np.ndarray:
    """A fold's probabilities at the last fit's mix of classes, so that one rule serves for all."""
    offsets = rule.log_weights - class_names_of(last.model).log_weights
    independent = task_of(rule).independent
    return shifted(probabilities, 1.0, offsets, independent) if offsets.any() else probabilities


def cross_validate(
    candidate: Candidate,
    protocol: EvaluationProtocol,
    checkpoints: Path | None = None,
    report: Report | None = None,
    predicts: bool = True,
) -> OutOfFold:
    """Train a candidate on each fold of a protocol.

    Args:
        candidate: What to train.
        protocol: On which images. It keeps patients and copies apart.
        checkpoints: The start of each fit's checkpoint file: "-1.npz" and so on is added.
        report: Told the share of all fits that is done.
        predicts: False on the workers of a cluster other than its chief, which only train.
    """
    parts, rules, histories, folds = [], [], [], np.zeros(len(protocol.tested), int)
    for number, fold in enumerate(protocol.folds, 1):

        def told(done: float, total: float, before: int = number - 1) -> None:
            if report:
                report(before + done / total, len(protocol.folds))

        checkpoint = checkpoints and checkpoints.with_name(f"{checkpoints.name}-{number}.npz")
        fitted = candidate(fold.train, checkpoint=checkpoint, report=told, watch=fold.watch)
        if predicts and len(fold.rows):
            parts.append(fitted.predictor()(protocol.tested.take(fold.rows).images))
            rules.append(class_names_of(fitted.model))
            histories.append(fitted.history)
            folds[fold.rows] = number
    probabilities = np.zeros((len(folds), fitted.model.output_shape[-1]), "float32")
    if parts:
        parts = list(map(functools.partial(_at_mix_of, fitted), parts, rules))
        probabilities[np.concatenate([fold.rows for fold in protocol.folds])] = np.vstack(parts)
    if not np.isfinite(probabilities).all():
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    return OutOfFold(probabilities, folds, histories, fitted)
