"""Curves of one binary target, with pointwise 95% intervals by patient."""

from typing import NamedTuple, cast

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from ..tasks.classification import Classification
from ..tasks.scores import share
from .assessment import Assessment
from .intervals import estimate, student_quantile

_POINTS = 50
_CERTAIN = 1e-6
_MANY_OUTCOMES = 100
"""With this many images of each outcome, a calibration curve has four knots and not three."""


class BinaryTarget(NamedTuple):
    """The truth, the model's risk and the patient of each image whose truth is known."""

    truth: np.ndarray
    risks: np.ndarray
    patients: np.ndarray | None


def binary_targets(assessment: Assessment, outputs: np.ndarray) -> dict[str, BinaryTarget]:
    """Collect the targets that a report draws, leaving out any with only one outcome."""
    task, patients, targets = cast(Classification, assessment.task), assessment.patients, {}
    for name in task.curve_targets():
        class_mask = task.binary_targets()[name]
        outcomes = task.outcomes(assessment.split.labels, class_mask)
        known = outcomes >= 0
        if len(set(outcomes[known].tolist())) == 2:
            risks = task.risks(outputs, class_mask)[known]
            owners = None if patients is None else patients[known]
            targets[name] = BinaryTarget(outcomes[known] == 1, risks, owners)
    return targets


def _steps(target: BinaryTarget) -> pd.DataFrame:
    """Count the true and false positives at each distinct risk, from the highest."""
    counts = pd.DataFrame({"hits": target.truth, "false_alarms": ~target.truth})
    steps = counts.groupby(target.risks).sum().iloc[::-1].cumsum()
    return steps.rename_axis("threshold").reset_index()


def roc_curve(target: BinaryTarget) -> pd.DataFrame:
    """Compute the ROC curve, with intervals at up to `_POINTS` of its thresholds."""
    truth, steps = target.truth, _steps(target)
    curve = pd.DataFrame({"threshold": np.r_[np.inf, steps.threshold]})
    curve["sensitivity"] = np.r_[0, steps.hits / truth.sum()]
    curve["specificity"] = np.r_[1, 1 - steps.false_alarms / (~truth).sum()]
    rows = np.unique(np.linspace(0, len(steps), _POINTS).round().astype(int))
    for name, side in (("sensitivity", truth), ("specificity", ~truth)):
        right = (side & ((target.risks >= cut) == truth) for cut in curve.threshold[rows])
        ends = [estimate(share(hits, side), target.patients)[1:] for hits in right]
        curve.loc[rows, [f"{name}_low", f"{name}_high"]] = ends
    return curve


def precision_recall_curve(target: BinaryTarget) -> pd.DataFrame:
    steps = _steps(target)
    recall, precision = (
        steps.hits / target.truth.sum(),
        steps.hits / (steps.hits + steps.false_alarms),
    )
    return pd.DataFrame({"threshold": steps.threshold, "recall": recall, "precision": precision})


def _spline_terms(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The basis of a natural cubic spline, which is straight beyond its outer knots."""
    if len(knots) < 3:
        return np.c_[np.ones_like(values), values]
    cubes = np.maximum(values[:, None] - knots, 0) ** 3
    slopes = (cubes[:, :-1] - cubes[:, -1:]) / (knots[-1] - knots[:-1])
    return np.c_[np.ones_like(values), values, (slopes[:, :-1] - slopes[:, -1:]) / np.ptp(knots)]


def calibration_curve(target: BinaryTarget) -> pd.DataFrame:
    """Fit the outcome by a spline of the predicted log-odds, from the lowest risk to the highest.

    Firth's correction keeps the curve finite where the risks separate the outcomes. The band takes
    the larger of the model's variance and the sandwich's, which allows for patients.
    """
    truth, risks = target.truth, target.risks.astype("float64").clip(_CERTAIN, 1 - _CERTAIN)
    logits, has_many = logit(risks), np.bincount(truth).min() >= _MANY_OUTCOMES
    places = [0.05, 0.35, 0.65, 0.95] if has_many else [0.1, 0.5, 0.9]
    knots = np.unique(np.quantile(logits, places))
    terms = _spline_terms(logits, knots)
    coefficients = np.zeros(terms.shape[1])
    for _ in range(100):
        fitted = expit(terms @ coefficients)
        weights = fitted * (1 - fitted)
        covariance = np.linalg.pinv((terms.T * weights) @ terms)
        leverage = weights * (terms @ covariance * terms).sum(axis=1)
        step = covariance @ terms.T @ (truth - fitted + leverage * (0.5 - fitted))
        change = np.abs(terms @ step).max()
        coefficients += step / max(1, change / 2)
        if change < 1e-6:
            break
    influence = pd.DataFrame((terms * (truth - fitted)[:, None]) @ covariance)
    by_patient = influence if target.patients is None else influence.groupby(target.patients).sum()
    grid = np.linspace(risks.min(), risks.max(), _POINTS)
    at = _spline_terms(logit(grid), knots)
    variance = np.maximum(
        (at @ covariance * at).sum(axis=1), np.square(at @ by_patient.to_numpy().T).sum(axis=1)
    )
    centre, reach = at @ coefficients, student_quantile(len(by_patient) - 1) * np.sqrt(variance)
    ends = {"observed_low": expit(centre - reach), "observed_high": expit(centre + reach)}
    return pd.DataFrame({"predicted": grid, "observed": expit(centre), **ends})


def decision_curve(target: BinaryTarget) -> pd.DataFrame:
    """Compute net benefit (Vickers and Elkin, 2006): hits minus weighted false alarms."""
    thresholds = np.arange(1, 100) / 100
    gains = [np.where(target.truth, 1, -cut / (1 - cut)) for cut in thresholds]
    model = [
        (gain * (target.risks >= cut)).mean() for gain, cut in zip(gains, thresholds, strict=True)
    ]
    return pd.DataFrame({"threshold": thresholds, "model": model, "all": np.mean(gains, axis=1)})
