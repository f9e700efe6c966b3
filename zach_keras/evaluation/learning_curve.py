"""Scores at shares of the training patients, and what twice as many would probably give."""

import contextlib
import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from ..data.dataset import Split
from ..data.splitting import hold_out
from ..errors import InputError, arg
from ..tasks import Task
from ..tasks.scores import Score
from .assessment import Assessment
from .intervals import Estimate, estimate
from .protocols import EvaluationProtocol

HALVINGS = 3
_PRIOR_EXPONENT, _PRIOR_WEIGHT = 0.3, 0.5
"""A few noisy points are drawn towards an error that falls as this power of the patients."""


class LearningCurve(NamedTuple):
    """One score by the number of training patients, or of images if those are unknown.

    Attributes:
        scores: At each of the `sizes`. The last is the run's own.
        exponent: The score's distance from perfect falls as this power of the size.
        doubled: The projection. Its interval allows for the tested images, not for the power law.
        tested: The number of tested patients. Four times as many would halve an interval.
    """

    metric: str
    sizes: list[float]
    scores: list[Estimate]
    exponent: float
    doubled: Estimate
    tested: int

    @property
    def perfect(self) -> float:
        return float(self.metric == "roc_auc")

    def fitted(self, sizes: np.ndarray) -> np.ndarray:
        gap = self.doubled.value - self.perfect
        return self.perfect + gap * (sizes / (2 * self.sizes[-1])) ** -self.exponent

    def as_dict(self) -> dict[str, Any]:
        points = [
            {"patients": n, **s._asdict()} for n, s in zip(self.sizes, self.scores, strict=True)
        ]
        return {
            "metric": self.metric,
            "points": points,
            "exponent": self.exponent,
            "twice_the_data": self.doubled._asdict(),
            "test_patients_to_halve_interval": 4 * self.tested,
        }


def patient_count(split: Split) -> int:
    return len(split) if split.groups is None else len(set(split.groups))


def smaller_protocols(
    protocol: EvaluationProtocol, task: Task, seed: int
) -> list[EvaluationProtocol]:
    """List protocols with the same tests, smallest first.

    Each has half the training patients of the next, stratified.
    """

    def halved(split: Split) -> Split:
        if split is protocol.tested:
            return split
        half = split.take(hold_out(split, task.names, seed, 0.5)[0])
        task.check_labels(half.labels)
        return half

    protocols = [protocol]
    with contextlib.suppress(InputError):
        for _ in range(HALVINGS):
            protocols.append(protocols[-1].with_images(halved))
    if len(protocols) < 3:
        raise InputError(f"There are too few training patients for {arg('learning_curve')}.")
    return protocols[:0:-1]


def fit_curve(
    protocols: Sequence[EvaluationProtocol], results: Sequence[Assessment]
) -> LearningCurve:
    """A power law, by least squares on the logarithms. Larger sizes weigh more."""
    metric, patients = results[0].task.compared[0], results[0].patients
    scores = [cast(Score, result.raw_scores[metric]) for result in results]
    sizes = [
        float(np.mean([patient_count(f.train) for f in p.folds if len(f.rows)])) for p in protocols
    ]
    perfect, tested = float(metric == "roc_auc"), patient_count(results[0].split)
    gaps = np.array([score.value - perfect for score in scores])
    sign = 1 - 2 * perfect
    errors, x = (
        np.maximum(sign * gaps, perfect / (4 * tested) + 1e-12),
        np.log(sizes) - np.log(sizes[-1]),
    )
    weights = np.exp(x) * len(x) / np.exp(x).sum()
    centred = x - np.average(x, weights=weights)
    spread = weights @ centred**2 + _PRIOR_WEIGHT
    slope_terms = weights * centred / spread
    slope = min(0.0, slope_terms @ np.log(errors) - _PRIOR_WEIGHT * _PRIOR_EXPONENT / spread)
    ahead = np.log(2) - np.average(x, weights=weights)
    error = float(np.exp(np.average(np.log(errors), weights=weights) + ahead * slope))
    terms = (weights / weights.sum() + ahead * slope_terms) * error / errors
    influence = terms @ np.array([score.influence for score in scores])
    doubled = dataclasses.replace(scores[-1], value=perfect + sign * error, influence=influence)
    estimates = [result.scores[metric] for result in results]
    return LearningCurve(metric, sizes, estimates, -slope, estimate(doubled, patients), tested)
