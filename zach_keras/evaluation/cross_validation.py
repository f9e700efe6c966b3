"""Out-of-fold predictions: the one piece of code behind scores, calibration and covariates."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol, cast

import numpy as np

from ..common import release_freed_memory
from ..data.dataset import Split
from ..data.signature import Signature
from ..errors import InputError, arg
from ..progress import OnProgress
from ..tasks import Task
from ..training.checkpoint import History
from ..training.lanes import side_by_side
from ..training.result import UNTRACKED, FitResult, Tracking
from .assessment import Assessment
from .protocols import EvaluationProtocol, drawn

INNER_FOLDS = 3
_WHOLE = ""
"""The key of a fit itself, beside the names of its `parts`."""


class Fits(Protocol):
    """What `cross_validate` needs of a learner."""

    def fit(self, split: Split, signature: Signature, tracking: Tracking) -> FitResult: ...

    def lanes(self) -> Sequence[str | None]: ...


class _FoldResult(NamedTuple):
    """What is kept of one fold. Only the last fold keeps its model, to save memory."""

    predicted: Mapping[str, tuple[np.ndarray, Task]]
    history: History
    last: FitResult | None


@dataclasses.dataclass(frozen=True, eq=False)
class OutOfFold:
    """For each tested image, the answer of the fit that did not see it.

    Attributes:
        outputs: The outputs of that fit's model, just as the model gave them.
        folds: The number of that fit, from 1.
        tasks: The decision rule of each fit that predicted, by its number.
        histories: The training history of each fit that predicted.
        last: The protocol's last fit.
        parts: The answers of each of the fits' `parts`, such as the images without covariates.
    """

    outputs: np.ndarray
    folds: np.ndarray
    tasks: Mapping[int, Task]
    histories: list[History]
    last: FitResult
    parts: Mapping[str, "OutOfFold"] = dataclasses.field(default_factory=dict)

    @property
    def decisions(self) -> np.ndarray:
        """Each image is decided by the rule of the fit that predicted it."""
        decisions = self.last.signature.task.decide(self.outputs)
        for number, task in self.tasks.items():
            rows = self.folds == number
            decisions[rows] = task.decide(self.outputs[rows])
        return decisions

    def at_mix_of(self, task: Task) -> np.ndarray:
        """Move the outputs to another fit's mix of classes, so that its rule can decide them.

        That fit may have seen these images' labels, so the result must not be scored.
        """
        outputs = self.outputs.copy()
        for number, own in self.tasks.items():
            rows, offsets = self.folds == number, own.log_weights - task.log_weights
            if offsets.any():
                outputs[rows] = task.link.shifted(outputs[rows], 1.0, offsets)
        return outputs

    def assessed(self, protocol: EvaluationProtocol) -> Assessment:
        """Set the answers beside the labels of the protocol's tested images."""
        return Assessment(
            protocol.tested,
            self.last.signature.task,
            self.outputs,
            self.decisions,
            protocol.method,
            folds=self.folds if len(self.tasks) > 1 else None,
            fold_tasks=self.tasks if len(self.tasks) > 1 else {},
            sites=protocol.sites,
        )


def cross_validate(
    learner: Fits,
    signature: Signature,
    protocol: EvaluationProtocol,
    tracking: Tracking = UNTRACKED,
    predicts: bool = True,
) -> OutOfFold:
    """Fit a learner to each fold of a protocol, and predict the images that the fold holds out.

    Nothing passes from one fit to another, so no label can change its own image's prediction.

    Args:
        learner: The way to train, calibration and threshold included.
        signature: The signature of the models to train.
        protocol: The folds, which keep each patient and each set of copies on one side.
        tracking: Follows all the fits together.
        predicts: False on the workers of a cluster other than its chief, which only train.
    """
    count = len(protocol.folds)

    def fit(number: int, on_progress: OnProgress) -> _FoldResult:
        fold = protocol.folds[number - 1]
        part = tracking.part(0, 1, str(number), watch=fold.watch, on_progress=on_progress)
        fitted, predicted = learner.fit(fold.train, signature, part), {}
        if predicts and len(fold.rows):
            held_out = protocol.tested.take(fold.rows)
            for name, one in {_WHOLE: fitted, **fitted.parts}.items():
                predicted[name] = one.outputs_for(held_out), one.signature.task
        return _FoldResult(predicted, fitted.history, fitted if number == count else None)

    jobs = [functools.partial(fit, number) for number in range(1, count + 1)]
    results = side_by_side(jobs, learner.lanes(), tracking.on_progress)
    release_freed_memory()

    def gathered(name: str, last: FitResult) -> OutOfFold:
        outputs = np.zeros((len(protocol.tested), signature.task.width), "float32")
        folds, tasks = np.zeros(len(outputs), int), {}
        for number, (fold, result) in enumerate(zip(protocol.folds, results, strict=True), 1):
            if result.predicted:
                outputs[fold.rows], tasks[number] = result.predicted[name]
                folds[fold.rows] = number
        if not np.isfinite(outputs).all():
            raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
        histories = [result.history for result in results if result.predicted]
        parts = {key: gathered(key, part) for key, part in last.parts.items()}
        return OutOfFold(outputs, folds, tasks, histories, last, parts)

    return gathered(_WHOLE, cast(FitResult, results[-1].last))


def inner_folds(
    learner: Fits, split: Split, signature: Signature, seed: int, tracking: Tracking = UNTRACKED
) -> OutOfFold:
    """Predict each of a fit's own training images by a fit that did not see its patient."""
    protocol = drawn(split, signature.task.names, seed, INNER_FOLDS)
    return cross_validate(learner, signature, protocol.with_images(lambda part: part), tracking)
