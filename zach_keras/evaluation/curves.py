"""Curves of one binary target, with pointwise 95% intervals by patient."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ..tasks.scores import share
from .intervals import estimate

_POINTS = 50
_SMOOTHING = 0.15
"""The deviation of the calibration curve's Gaussian kernel, as a share of the images by rank."""


class BinaryTarget(NamedTuple):
    """For each image of which it is known: the truth, the model's risk, and the patient."""

    truth: np.ndarray
    risks: np.ndarray
    patients: np.ndarray | None


def _steps(target: BinaryTarget) -> pd.DataFrame:
    """For each distinct risk from the highest, the hits and false alarms at that threshold."""
    counts = pd.DataFrame({"hits": target.truth, "false_alarms": ~target.truth})
    steps = counts.groupby(target.risks).sum().iloc[::-1].cumsum()
    return steps.rename_axis("threshold").reset_index()


def roc_curve(target: BinaryTarget) -> pd.DataFrame:
    """Both rates have intervals at up to `_POINTS` of the thresholds."""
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


def calibration_curve(target: BinaryTarget) -> pd.DataFrame:
    """The mean risk and the observed share, under a kernel that moves along the ranked images."""
    ranks, rows = pd.Series(target.risks).rank(pct=True).to_numpy(), []
    for centre in np.linspace(-_SMOOTHING, 1 + _SMOOTHING, _POINTS // 2):
        weights = np.exp(-0.5 * ((ranks - centre) / _SMOOTHING) ** 2)
        observed = estimate(share(weights * target.truth, weights), target.patients)
        rows.append((np.average(target.risks, weights=weights), *observed))
    return pd.DataFrame(rows, columns=["predicted", "observed", "observed_low", "observed_high"])


def decision_curve(target: BinaryTarget) -> pd.DataFrame:
    """Net benefit (Vickers and Elkin, 2006): hits less weighted false alarms, for each image."""
    thresholds = np.arange(1, 100) / 100
    gains = [np.where(target.truth, 1, -cut / (1 - cut)) for cut in thresholds]
    model = [
        (gain * (target.risks >= cut)).mean() for gain, cut in zip(gains, thresholds, strict=True)
    ]
    return pd.DataFrame({"threshold": thresholds, "model": model, "all": np.mean(gains, axis=1)})
