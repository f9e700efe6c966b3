"""Calibrating probabilities, moving them to a prevalence, and choosing thresholds."""

import dataclasses
import math
from collections.abc import Callable, Iterable
from typing import cast

import numpy as np
import pandas as pd
import scipy

from ..errors import InputError, arg
from ..notes import classes as notes
from .calibrator import (
    Adjustment,
    CalibrationRecord,
    Calibrator,
    Goal,
    HeldOut,
    least_count,
    order_statistic,
)
from .classification import Classification, marks
from .platt import fit_scaling, scale_classes, scale_findings
from .task import Task

LEAST_A_CLASS = 2
_RISK_IMAGES = 500
_NUDGE = 2e-3
"""Keeps the image that sets a threshold on its side of it, even where a GPU keeps only 10 bits."""


def _best_f1_threshold(outcomes: np.ndarray, risks: np.ndarray) -> float:
    """Return half of the best F1 score, the best threshold for calibrated probabilities.

    See Lipton et al., 2014. It is steadier than the threshold at which these few images happen to
    score best.
    """
    hits = np.cumsum(outcomes[outcomes >= 0][np.argsort(-risks[outcomes >= 0])])
    return float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())


def _threshold(goal: Goal, risks: np.ndarray, groups: np.ndarray | None) -> tuple[float, bool]:
    """Choose a goal's threshold, and say whether there were enough patients for it."""
    side = 1 if goal.sensitivity else -1
    row, enough = order_statistic(side * risks, goal.rate or 0, groups)
    edge = float(risks[row])
    edge -= side * max(_NUDGE * min(edge, 1 - edge), 2e-7 * edge)
    return min(max(edge, 1e-30), 1 - 1e-7), enough


def _weights(log_weights: np.ndarray) -> tuple[float, ...]:
    return tuple(np.exp(log_weights).round(12).tolist())


class ClassCalibrator(Calibrator[Classification]):
    """Calibrates a model that gives each image one class or grade."""

    def requested(self, goal: Goal, positive_class: str | None, threshold: float | None) -> Task:
        task = self.task
        if positive_class is not None and positive_class != task.positive_class:
            same = task.positive_class is None and positive_class == task.names[1]
            task = task.replace(
                positive_class=positive_class, threshold=task.threshold if same else None
            )
        if goal.given and task.positive_class is None and self._needs_positive(goal):
            raise InputError(
                f"{arg(goal.given[-1])} is about one class. Name it with {arg('positive_class')}: "
                f"{', '.join(task.names)}."
            )
        if goal.rate:
            anew, stored = task.threshold_targets(), task.stored_thresholds()
            task = task.with_thresholds({k: v for k, v in stored.items() if k not in anew})
        if threshold is None:
            return task
        if task.positive_class is None and self._needs_positive(Goal()):
            raise InputError(
                f"A threshold applies to one class. Name it with {arg('positive_class')}."
            )
        if not 0 < threshold < 1:
            raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
        given = dict.fromkeys(task.threshold_targets(), threshold)
        return task.with_thresholds(task.stored_thresholds() | given)

    def _needs_positive(self, goal: Goal) -> bool:
        return True

    def _inheritable(self, task: Classification) -> Iterable[str]:
        return task.threshold_targets()

    def inheriting(self, earlier: Task) -> Task:
        task = self.task
        if not isinstance(earlier, Classification):
            return task
        positive = earlier.names[earlier.positive_index]
        if (earlier.positive_class or earlier.threshold) and positive in task.names:
            task = task.replace(positive_class=positive)
        thresholds = earlier.stored_thresholds() if earlier.name == task.name else {}
        kept = {name: thresholds[name] for name in self._inheritable(task) if name in thresholds}
        return task.with_thresholds(kept)

    def inherited_scale(self, earlier: Task, record: CalibrationRecord | None) -> Adjustment:
        task, (scale, whole) = self.task, _whole_scaling(earlier, record)
        offsets, log_weights = -task.log_weights, task.log_weights
        for index, name in enumerate(task.names):
            if name in earlier.names:
                offsets[index] = whole[earlier.names.index(name)]
                log_weights[index] = earlier.log_weights[earlier.names.index(name)]
        record = dataclasses.replace(
            record or CalibrationRecord(calibrate=True),
            scale=scale,
            offsets=offsets.tolist(),
            chosen_on="the earlier model's images",
        )
        note = notes.threshold_inherited()
        weighted = cast(Classification, earlier).class_weights and _weights(log_weights)
        moved = offsets + scale * task.log_weights
        return Adjustment(task.replace(class_weights=weighted), scale, moved, record, (note,))

    def unbalanced(
        self, labels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]
    ) -> Adjustment:
        """Turn the outputs into risks at the training data's mix of classes, keeping each label.

        Offsets are fitted so that the mean risk of the training images is their share. Bayes' rule
        would overshoot, since balancing moves a network less the better it fits its images.
        """
        task, offsets = self.task, np.zeros(self.task.width)
        targets, strata = task.targets(labels), task.strata(labels)
        mix = np.nanmean(targets, axis=0, dtype="float64")
        if task.several_labels or np.ptp(mix):
            order = pd.Series(np.random.RandomState(0).permutation(len(labels)))
            each = max(20, _RISK_IMAGES // task.width)
            rows = np.sort(order.groupby(strata[order]).head(each))
            shares = np.bincount(strata)[strata[rows]] / np.bincount(strata[rows])[strata[rows]]
            outputs, weights = np.nan_to_num(predict(rows)), (shares / shares.mean())[:, None]
            _, offsets = fit_scaling(task.link, outputs, targets[rows], weights, fit_scale=False)
        task = task.replace(class_weights=tuple(np.exp(-offsets).tolist()), mix=tuple(mix.tolist()))
        return Adjustment(task, 1.0, offsets)

    def _prior_shift(self, labels: np.ndarray, rate: float) -> np.ndarray:
        """The offsets that move the positive class from its rate among these labels to another."""
        class_mask = self.task.binary_targets()[str(self.task.positive)]
        outcomes = self.task.outcomes(labels, class_mask)
        observed = (outcomes == 1).sum() / max(1, (outcomes >= 0).sum())
        return class_mask * (scipy.special.logit(rate) - scipy.special.logit(observed))

    def at_mix(self, labels: np.ndarray, outputs: np.ndarray, prevalence: float) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            offsets = self._prior_shift(labels, prevalence)
        finite = np.isfinite(offsets).all()
        return self.task.link.shifted(outputs, 1.0, -offsets) if finite else outputs

    def _rated(self, goal: Goal, labels: np.ndarray) -> dict[str, np.ndarray]:
        """Find, for each binary target, the rows that its sensitivity or specificity rests on."""
        masks = self.task.threshold_targets() if goal.rate else {}
        outcomes = {name: self.task.outcomes(labels, mask) for name, mask in masks.items()}
        return {k: np.flatnonzero(v == bool(goal.sensitivity)) for k, v in outcomes.items()}

    def shortage(self, goal: Goal, labels: np.ndarray, where: str) -> str | None:
        for name, rows in self._rated(goal, labels).items():
            count, needed = len(rows), least_count(goal.rate or 0)
            if count < needed:
                return (
                    f"A {goal.given[0]} of {goal.rate:g} needs at least {needed} images "
                    f"{'of' if goal.sensitivity else 'other than'} {name!r} to choose a threshold "
                    f"on, and there are {count} in {where}. Add some, or ask for at most "
                    f"{math.floor(100 * count / (count + 1)) / 100:g}."
                )
        for mark, word in ((1, "of"), (0, "without")):
            counts = (marks(labels, self.task.width) == mark).sum(axis=0)
            if counts.min() < LEAST_A_CLASS:
                rarest = self.task.names[counts.argmin()]
                return (
                    f"Calibration needs at least {LEAST_A_CLASS} images {word} each class, and "
                    f"there are {counts.min()} {word} {rarest!r} in {where}."
                )
        return None

    def _scaling(self, goal: Goal, held: HeldOut) -> tuple[float, np.ndarray, np.ndarray]:
        """The scale, the offsets, and the log-weights that then make all classes count equally."""
        task, targets = self.task, self.task.targets(held.labels)
        if goal.asked:
            scale, offsets = scale_classes(held.outputs, targets, targets.mean(axis=0))
            return scale, offsets, -np.log(task.width * targets.mean(axis=0, dtype="float64"))
        mix = np.array(task.mix or np.full(task.width, 1 / task.width))
        scale, offsets = scale_classes(held.outputs, targets, mix, bool(task.log_weights.any()))
        return scale, offsets, scale * task.log_weights - offsets

    def _default_thresholds(
        self, labels: np.ndarray, risks: np.ndarray, moved: np.ndarray
    ) -> dict[str, float]:
        return {}

    def _kept_thresholds(self, before: np.ndarray, change: Adjustment) -> dict[str, float]:
        """Move each stored threshold so that it decides as it did before the change."""
        task, thresholds = self.task, {}
        for name, threshold in task.stored_thresholds().items():
            class_mask = task.binary_targets()[name]
            row = before.mean(axis=0, dtype="float64") + 1e-30
            row[class_mask] *= threshold / row[class_mask].sum()
            row[~class_mask] *= (1 - threshold) / row[~class_mask].sum()
            moved = task.risks(change(row[None]), class_mask)[0]
            thresholds[name] = float(np.clip(moved, 1e-30, 1 - 1e-7))
        return thresholds

    def fit(self, goal: Goal, held: HeldOut, earlier: CalibrationRecord | None) -> Adjustment:
        task, labels, doubts = self.task, held.labels, []
        scale, offsets, log_weights = self._scaling(goal, held)
        moved = self._prior_shift(labels, goal.prevalence) if goal.prevalence else 0 * offsets
        change = Adjustment(task, scale, offsets + moved)
        risks = change(held.outputs)
        thresholds = self._default_thresholds(labels, risks, moved)
        thresholds |= self._kept_thresholds(held.outputs, change)
        for name, rows in self._rated(goal, labels).items():
            groups = None if held.groups is None else held.groups[rows]
            rated = task.risks(risks[rows], task.binary_targets()[name])
            thresholds[name], enough = _threshold(goal, rated, groups)
            if not enough and groups is not None:
                patients, rate = len(set(groups)), goal.rate or 0
                doubts.append(notes.threshold_on_few_patients(name, patients, goal.given[0], rate))
        if goal.prevalence and not thresholds and not task.class_weights:
            doubts.append(notes.prevalence_without_threshold())
        earlier_scale, earlier_offsets = _whole_scaling(task, earlier)
        record = CalibrationRecord(
            goal.sensitivity,
            goal.specificity,
            goal.prevalence,
            goal.asked or task.several_labels,
            held.where,
            scale * earlier_scale,
            (change.offsets + scale * earlier_offsets).tolist(),
        )
        weights = task.class_weights and _weights(log_weights - moved)
        task = task.with_thresholds(thresholds).replace(class_weights=weights)
        return dataclasses.replace(change, task=task, record=record, notes=tuple(doubts))

    def in_words(self, record: CalibrationRecord | None, balanced: bool | None) -> list[str]:
        task, positive, decision = self.task, repr(self.task.positive), self.task.rule()
        if record and record.rate and task.stored_thresholds():
            whose = f"That for {positive}" if task.several_labels and task.positive else "That"
            goal = f"a {record.given[0]} of {record.rate:g}"
            decision += f" {whose} was set on {record.chosen_on}, for {goal}."
        sentences = [decision]
        if reason := task.positive_since.get(str(task.positive_class)):
            sentences.append(f"The positive class is {positive}, since {reason}.")
        if record and record.prevalence:
            mix = f"that {100 * record.prevalence:g}% of images are {positive}"
        elif record and record.calibrate:
            mix = "the mix of classes among those"
        elif balanced is None:
            return sentences
        elif task.class_weights or not balanced:
            mix = "the training images' mix of classes"
        elif task.several_labels:
            mix = "that rare findings are commoner than in the data"
        else:
            mix = "equally common classes"
        how = f"calibrated on {record.chosen_on}" if record else "not calibrated on held-out images"
        return [*sentences, f"The probabilities were {how}, and assume {mix}."]


class FindingCalibrator(ClassCalibrator):
    """Gives each finding a threshold. Without a positive class, a goal applies to every finding."""

    def _needs_positive(self, goal: Goal) -> bool:
        return bool(goal.prevalence)

    def _inheritable(self, task: Classification) -> Iterable[str]:
        return task.names

    def _scaling(self, goal: Goal, held: HeldOut) -> tuple[float, np.ndarray, np.ndarray]:
        scale, offsets = scale_findings(held.outputs, self.task.targets(held.labels))
        return scale, offsets, scale * self.task.log_weights - offsets

    def _default_thresholds(
        self, labels: np.ndarray, risks: np.ndarray, moved: np.ndarray
    ) -> dict[str, float]:
        best = list(map(_best_f1_threshold, labels.T, risks.T))
        return dict(
            zip(
                self.task.names,
                scipy.special.expit(scipy.special.logit(best) + moved).tolist(),
                strict=True,
            )
        )


def _whole_scaling(task: Task, record: CalibrationRecord | None) -> tuple[float, np.ndarray]:
    """The scale and the offsets that lie between a model's network and its probabilities."""
    if record is None or record.offsets is None:
        return 1.0, -task.log_weights
    return record.scale, np.array(record.offsets)
