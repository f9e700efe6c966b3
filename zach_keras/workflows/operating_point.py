"""On which images a training run calibrates and chooses its threshold: never the tested ones."""

import dataclasses

import numpy as np

from ..data.dataset import Split
from ..errors import InputError
from ..evaluation.cross_validation import OutOfFold, cross_validate
from ..evaluation.protocols import EvaluationProtocol, drawn
from ..learners.learner import Learner
from ..models.signature import Signature
from ..tasks import Task
from ..tasks.calibrator import Adjustment, Goal, HeldOut
from ..training.result import FitResult, Tracking
from .pool import Pool

INNER_FOLDS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Decided:
    """The fit to save, and what is reported of the tested images."""

    fitted: FitResult
    outputs: np.ndarray
    predictions: np.ndarray
    fold_tasks: dict[int, Task] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class OperatingPoint:
    """How a goal will be met. With no `split`, the model is left as it was trained.

    Attributes:
        split: The images to choose on.
        where: Those, in words.
        inner: The folds that predict them, if they are the training images of a single fit.
        threshold: The user's, which holds for the calibrated probabilities.
    """

    goal: Goal
    protocol: EvaluationProtocol
    split: Split | None = None
    where: str = ""
    inner: EvaluationProtocol | None = None
    threshold: float | None = None

    @classmethod
    def plan(
        cls, goal: Goal, task: Task, protocol: EvaluationProtocol, val: Split | None, seed: int
    ) -> "OperatingPoint":
        """Fails now, before any training, if the images are too few. `val` is not tested on."""
        train, calibrator, where = (
            protocol.folds[-1].train,
            task.calibrator(),
            "the training images",
        )
        if len(protocol.folds) > 1:
            labels = [fold.train.labels for fold in protocol.folds[:-1]]
            faults = (calibrator.shortage(goal, some, "all folds but one") for some in labels)
            shortage = next(filter(None, faults), None)
        elif val and not calibrator.shortage(goal, val.labels, ""):
            where = f"the {len(val)} {val.kind.name}s of the validation split"
            return cls(goal, protocol, val, where)
        else:
            shortage = calibrator.shortage(goal, train.labels, where)
        if shortage and goal.asked:
            raise InputError(shortage)
        if len(protocol.folds) > 1 and not shortage:
            return cls(goal, protocol, protocol.tested, f"{where}, out of fold")
        if shortage or not (goal.asked or calibrator.is_required):
            return cls(goal, protocol)
        inner = drawn(train, task.names, seed, INNER_FOLDS).with_images(lambda split: split)
        return cls(goal, protocol, train, f"{where}, in {INNER_FOLDS} inner folds", inner)

    @property
    def uses_validation(self) -> bool:
        return not (self.split is None or self.inner or self.split is self.protocol.tested)

    def fit_inner(
        self,
        learner: Learner,
        signature: Signature,
        pool: Pool | None,
        tracking: Tracking,
        predicts: bool = True,
    ) -> OutOfFold | None:
        if self.inner is None:
            return None
        unseen = pool.without(self.inner.tested, "training").split if pool else None
        learner = learner.with_unlabelled(unseen or None)
        return cross_validate(learner, signature, self.inner, tracking, predicts)

    def _adjustment(self, fitted: FitResult, split: Split, outputs: np.ndarray) -> Adjustment:
        held, signature = HeldOut(split.labels, outputs, split.groups, self.where), fitted.signature
        change = signature.task.calibrator().fit(self.goal, held, signature.calibration)
        if self.threshold is None:
            return change
        task = change.task.calibrator().requested(self.goal, None, self.threshold)
        return dataclasses.replace(change, task=task)

    def applied(self, fitted: FitResult, inner: OutOfFold | None) -> tuple[FitResult, Adjustment]:
        """A single fit, calibrated on its inner folds or on the validation split."""
        if self.split is None:
            return fitted, Adjustment(fitted.signature.task)
        outputs = inner.outputs if inner else fitted.outputs_for(self.split)
        change = self._adjustment(fitted, self.split, outputs)
        return fitted.adjusted(change, None if inner else self.split.images), change

    def decide(self, folds: OutOfFold, inner: OutOfFold | None) -> Decided:
        if self.split is self.protocol.tested and not self.inner:
            return self._by_fold(folds)
        fitted, change = self.applied(folds.last, inner)
        outputs = folds.outputs if self.split is None else change(folds.outputs)
        return Decided(fitted, outputs, change.task.decide(outputs))

    def _by_fold(self, folds: OutOfFold) -> Decided:
        """The saved rule comes from all folds. Each fold is scored by a rule from the others."""
        tested, fitted, outputs, tasks = self.protocol.tested, folds.last, folds.outputs.copy(), {}
        decisions = fitted.signature.task.decide(outputs)
        for fold in np.unique(folds.folds):
            rows, rest = folds.folds == fold, np.flatnonzero(folds.folds != fold)
            change = self._adjustment(fitted, tested.take(rest), folds.outputs[rest])
            outputs[rows], tasks[int(fold)] = change(outputs[rows]), change.task
            decisions[rows] = change.task.decide(outputs[rows])
        change = self._adjustment(fitted, tested, folds.outputs)
        note = "Each fold was scored with a calibration and a rule from the other folds."
        change = dataclasses.replace(change, notes=(*change.notes, note))
        return Decided(fitted.adjusted(change), outputs, decisions, tasks)
