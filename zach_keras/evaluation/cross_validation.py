"""Out-of-fold predictions: the one piece of code behind scores, calibration and model choice."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from ..common import release_freed_memory
from ..data.dataset import Split
from ..errors import InputError, arg
from ..models.signature import Signature
from ..progress import OnProgress
from ..tasks import Task
from ..training.checkpoint import History
from ..training.lanes import side_by_side
from ..training.result import UNTRACKED, FitResult, Tracking
from .protocols import EvaluationProtocol


class Fits(Protocol):
    """A learner."""

    def fit(self, split: Split, signature: Signature, tracking: Tracking) -> FitResult: ...

    def lanes(self) -> Sequence[str | None]: ...


class _Fitted(NamedTuple):
    """Of one fold. Only the last keeps its model."""

    predicted: Mapping[str, tuple[np.ndarray, Task]]
    history: History
    last: FitResult | None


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
    count = len(protocol.folds)

    def fit(number: int, on_progress: OnProgress) -> _Fitted:
        fold = protocol.folds[number - 1]
        part = tracking.part(0, 1, str(number), watch=fold.watch, on_progress=on_progress)
        fitted, predicted = learner.fit(fold.train, signature, part), {}
        if predicts and len(fold.rows):
            held_out = protocol.tested.take(fold.rows)
            for name, one in {"": fitted, **fitted.parts}.items():
                predicted[name] = one.outputs_for(held_out), one.signature.task
        return _Fitted(predicted, fitted.history, fitted if number == count else None)

    jobs = [functools.partial(fit, number) for number in range(1, count + 1)]
    results = side_by_side(jobs, learner.lanes(), tracking.on_progress)
    release_freed_memory()
    fitted, folds = cast(FitResult, results[-1].last), np.zeros(len(protocol.tested), int)
    fits, histories = {"": fitted, **fitted.parts}, [r.history for r in results if r.predicted]
    outputs = {name: np.zeros((len(folds), signature.task.width), "float32") for name in fits}
    for number, (fold, result) in enumerate(zip(protocol.folds, results, strict=True), 1):
        for name, (values, task) in result.predicted.items():
            outputs[name][fold.rows] = at_mix_of(fits[name].signature.task, values, task)
            folds[fold.rows] = number
    if not np.isfinite(outputs[""]).all():
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    parts = {name: OutOfFold(outputs[name], folds, [], one) for name, one in fitted.parts.items()}
    return OutOfFold(outputs[""], folds, histories, fitted, parts)
