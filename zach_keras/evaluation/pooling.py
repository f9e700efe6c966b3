"""One score from those of several sites or folds, whose models differ.

Two models' probabilities must not be ranked against each other. A model that was trained without
the sickest site gives that site the lowest risks, and a ROC curve of all sites together would
measure that. So each score is computed within each site, and the sites' scores are then averaged.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri, stdtrit

from ..tasks.scores import CALIBRATION_BINS, CalibrationError, Score, among
from .intervals import Difference, Estimate, estimate, paired_test, student_quantile

LEAST_SITES = 3
"""Fewer sites cannot show how much sites differ, so a report does not pool them."""


@dataclasses.dataclass(frozen=True, eq=False)
class MeanOfParts(Score):
    """The weighted mean of a score within each site or fold.

    Attributes:
        parts: The score of each part, as one of all the images. It is NaN where it is undefined.
        weights: The share of each part in the mean.
    """

    parts: tuple[Score, ...] = ()
    weights: tuple[float, ...] = ()


def mean_of_parts(whole: Score, parts: Sequence[Score], masks: Sequence[np.ndarray]) -> MeanOfParts:
    """Weight each part by the effective number of images behind its score.

    A sensitivity is then that of all the parts' images together, and a ROC-AUC has van Elteren's
    weights. `whole` is the score of all the images at once, which lends its kind of interval.
    """
    widened = tuple(among(part, mask) for part, mask in zip(parts, masks, strict=True))
    defined = [part for part in widened if not np.isnan(part.value)]
    sizes = np.array([0 if np.isnan(p.value) else 1 / (p.exposure @ p.exposure) for p in widened])
    weights = sizes / (sizes.sum() or 1)
    template = defined[0] if defined and np.isnan(whole.value) else whole
    fields: dict[str, Any] = vars(template) | {
        "value": float(weights @ np.nan_to_num([p.value for p in widened])) if defined else np.nan,
        "influence": weights @ np.array([part.influence for part in widened]),
        "exposure": weights @ np.array([part.exposure for part in widened]),
        "parts": widened,
        "weights": tuple(weights.tolist()),
    }
    return MeanOfParts(**fields)


def area_within_folds(whole: Score, areas: Sequence[Score], masks: Sequence[np.ndarray]) -> Score:
    """Average the folds' ROC-AUCs, or keep the `whole` one if no fold has both outcomes."""
    within = mean_of_parts(whole, areas, masks)
    if np.isnan(within.value):
        return whole
    # A fold with one positive image shows no variance, so the folds' scatter is counted too.
    influence = within.influence.copy()
    for part, weight in zip(within.parts, within.weights, strict=True):
        if weight:
            influence += weight * 2 * part.exposure * (part.value - within.value)
    return dataclasses.replace(
        whole, value=within.value, influence=influence, exposure=within.exposure
    )


@dataclasses.dataclass(frozen=True, eq=False)
class _ErrorWithinParts(CalibrationError):
    """Each part has bins of its own, so that opposite errors at two sites do not cancel."""

    parts: np.ndarray | int = 0

    @property
    def bins(self) -> np.ndarray:
        return super().bins + CALIBRATION_BINS * self.parts


def error_within_parts(
    errors: Sequence[CalibrationError], masks: Sequence[np.ndarray]
) -> CalibrationError:
    rows = [
        np.flatnonzero(mask)[slice(None) if error.rows is None else error.rows]
        for error, mask in zip(errors, masks, strict=True)
    ]
    return _ErrorWithinParts(
        np.concatenate([error.probabilities for error in errors]),
        np.concatenate([error.outcomes for error in errors]),
        np.concatenate(rows),
        np.arange(len(rows)).repeat(list(map(len, rows))),
    )


class _Heterogeneity(NamedTuple):
    """How the sites' true scores differ.

    Attributes:
        variance: The variance of a site's true score, by the method of moments.
        error: The standard error that this adds to the mean.
        sites: The number of sites that have a score.
    """

    variance: float = 0.0
    error: float = 0.0
    sites: int = 0


def _heterogeneity(
    parts: Sequence[Score], weights: Sequence[float], patients: np.ndarray | None
) -> _Heterogeneity:
    kept = [(p, w) for p, w in zip(parts, weights, strict=True) if w and not np.isnan(p.value)]
    if len(kept) < LEAST_SITES:
        return _Heterogeneity(sites=len(kept))
    values, shares = np.array([(part.value, weight) for part, weight in kept]).T
    shares = shares / shares.sum()
    by_patient = (
        part.influence if patients is None else np.bincount(patients, part.influence)
        for part, _ in kept
    )
    chance = np.array([influence @ influence for influence in by_patient])
    scatter, expected = shares @ (values - shares @ values) ** 2, shares * (1 - shares)
    variance = max(0.0, (scatter - expected @ chance) / expected.sum())
    return _Heterogeneity(variance, float(np.sqrt(variance * shares @ shares)), len(kept))


def _widened(
    value: float, low: float, high: float, reach: float, span: tuple[float, float]
) -> tuple[float, float, float]:
    """Add a further uncertainty to an interval, in quadrature."""
    if not reach or np.isnan(low):
        return value, low, high
    ends = np.clip(
        [value - np.hypot(value - low, reach), value + np.hypot(high - value, reach)], *span
    )
    return value, float(ends[0]), float(ends[1])


def interval_of(score: Score | CalibrationError, patients: np.ndarray | None) -> Estimate:
    """Give a score its interval. That of a mean over sites allows for how the sites differ."""
    within = estimate(score, patients)
    if not isinstance(score, MeanOfParts):
        return within
    between = _heterogeneity(score.parts, score.weights, patients)
    reach = between.error and student_quantile(between.sites - 1) * between.error
    return Estimate(*_widened(*within, reach, score.span))


def difference_of(first: Score, second: Score, patients: np.ndarray | None) -> Difference:
    """Test two scores on the same images, allowing for how their difference varies by site."""
    within = paired_test(first, second, patients)
    if not (isinstance(first, MeanOfParts) and isinstance(second, MeanOfParts)):
        return within
    gaps = [
        Score(a.value - b.value, a.influence - b.influence, a.exposure)
        for a, b in zip(first.parts, second.parts, strict=True)
    ]
    between = _heterogeneity(gaps, first.weights, patients)
    if not between.error or np.isnan(within.p):
        return within
    value, freedom, most = within.value, between.sites - 1, first.span[1] - first.span[0]
    error = max(within.high - value, value - within.low) / -ndtri(0.025)

    def beyond(p: float) -> float:
        """How far past zero the interval at this level reaches."""
        return np.hypot(ndtri(p / 2) * error, stdtrit(freedom, p / 2) * between.error) - abs(value)

    p = 0.0 if beyond(1e-12) < 0 else 1.0 if beyond(1) >= 0 else brentq(beyond, 1e-12, 1)
    reach = student_quantile(freedom) * between.error
    return Difference(*_widened(*within[:3], reach, (-most, most)), float(p))


class Pooled(NamedTuple):
    """The mean over sites, the range of a new site's true score, and the sites' extremes."""

    mean: Estimate
    new_site: Estimate
    lowest: float
    highest: float


def pooled(score: Score | CalibrationError, patients: np.ndarray | None) -> Pooled | None:
    """Sum up a mean over sites, or return None unless `LEAST_SITES` of them have the score."""
    if not isinstance(score, MeanOfParts):
        return None
    between = _heterogeneity(score.parts, score.weights, patients)
    if between.sites < LEAST_SITES:
        return None
    within = estimate(score, patients)
    error = np.hypot((within.high - within.low) / (2 * -ndtri(0.025)), between.error)
    # The prediction interval of Higgins, Thompson and Spiegelhalter (2009).
    reach = student_quantile(between.sites - 2) * np.sqrt(between.variance + error**2)
    ends = np.clip([score.value - reach, score.value + reach], *score.span).tolist()
    values = [part.value for part in score.parts if not np.isnan(part.value)]
    mean = interval_of(score, patients)
    return Pooled(mean, Estimate(score.value, *ends), min(values), max(values))
