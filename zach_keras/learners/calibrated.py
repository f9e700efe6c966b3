"""Calibration and thresholds as a part of fitting, so that they too see only training images."""

import dataclasses

from ..data import splitting
from ..data.dataset import Split
from ..data.signature import Signature
from ..errors import InputError
from ..evaluation.cross_validation import INNER_FOLDS, inner_folds
from ..tasks import Task
from ..tasks.calibrator import Goal, HeldOut
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Learner, Wrapper

_MAIN_FIT = 0.3
"""The share of the time that the fit to all the images takes, beside its inner folds."""


def shortage_for_inner_folds(goal: Goal, task: Task, split: Split, where: str) -> str | None:
    """Say why a goal cannot be met in inner folds of these images, or return None if it can."""
    if shortage := task.calibrator().shortage(goal, split.labels, where):
        return shortage
    try:
        splitting.folds(split, task.names, INNER_FOLDS, seed=0)
    except InputError as error:
        return f"Calibration needs {INNER_FOLDS} folds of {where}. {error}"
    return None


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class CrossFitted(Wrapper):
    """Fits a learner, and fits it again in inner folds to fill its result's `out_of_fold`.

    Attributes:
        goal: What the folds are for. They are skipped if the images are too few for it.
        inner: The learner of the folds, which lacks any unlabelled images of training patients.
    """

    goal: Goal
    inner: Learner

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        fitted = self.learner.fit(split, signature, tracking.part(0, _MAIN_FIT))
        if not self.goal.asked and shortage_for_inner_folds(self.goal, signature.task, split, ""):
            return fitted
        rest = tracking.part(_MAIN_FIT, 1, "inner")
        folds = inner_folds(self.inner, split, signature, self.seed, rest)
        return dataclasses.replace(fitted, out_of_fold=folds.at_mix_of(fitted.signature.task))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Calibrated(Wrapper):
    """Fits a learner, and then calibrates its model and chooses the threshold or the interval.

    Attributes:
        goal: What the user asks of the probabilities and the threshold.
        threshold: The user's own threshold, which holds for the calibrated probabilities.
        held_out: A validation split to calibrate on. Default: the fit's `out_of_fold` outputs.
    """

    goal: Goal
    threshold: float | None = None
    held_out: Split | None = None

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        fitted = self.learner.fit(split, signature, tracking)
        # The parts meet the same goal, so that a report compares like with like.
        parts = {name: self._calibrated(part, split) for name, part in fitted.parts.items()}
        return dataclasses.replace(self._calibrated(fitted, split), parts=parts)

    def _calibrated(self, fitted: FitResult, train: Split) -> FitResult:
        val, signature = self.held_out, fitted.signature
        if val:
            where = f"the {len(val)} {val.kind.name}s of the validation split"
            held = HeldOut(val.labels, fitted.outputs_for(val), val.groups, where)
        elif fitted.out_of_fold is not None:
            where = f"the training images, in {INNER_FOLDS} inner folds"
            held = HeldOut(train.labels, fitted.out_of_fold, train.groups, where)
        else:
            return fitted
        change = signature.task.calibrator().fit(self.goal, held, signature.calibration)
        if self.threshold is not None:
            task = change.task.calibrator().requested(self.goal, None, self.threshold)
            change = dataclasses.replace(change, task=task)
        return fitted.adjusted(change, val.images if val else None)
