"""95% intervals that hold with few images, few patients and few seeds.

`python -m benchmarks.coverage` simulates each. docs/scores.md gives the methods in words.
"""

import dataclasses
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import betaincinv, ndtr, ndtri, stdtr, stdtrit

from ..tasks.scores import CalibrationError, Score

_TAIL = 0.025
_Z = float(ndtri(1 - _TAIL))

_PRIOR_ERRORS = 1.0
"""Few errors cannot show whether they cluster, so this many are assumed that do."""


class Estimate(NamedTuple):
    """A value and its interval. The bounds are NaN if there is too little data for them."""

    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        if np.isnan(self.low):
            return f"{self.value:.3f} (too little data for an interval)"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def student_quantile(freedom: float) -> float:
    return float(stdtrit(freedom, 1 - _TAIL))


class EffectiveSample:
    """How much independent evidence lies behind a score."""

    def __init__(self, score: Score, groups: np.ndarray | None) -> None:
        def squares(values: np.ndarray) -> tuple[float, float]:
            summed = values if groups is None else np.bincount(groups, values)
            return float(values @ values), float(summed @ summed)

        self.variance, self._grouped = squares(score.influence)
        self.images, self.units = (1 / max(s, 1e-12) for s in squares(score.exposure))

    def inflation(self, errors: float) -> float:
        """The design effect, with Student's allowance for the few units that it comes from."""
        if (most := self.images / self.units) < 1 + 1e-9:
            return 1.0
        seen = self._grouped / max(self.variance, 1e-30) * self.units / (self.units - 1)
        effect = (errors * seen + _PRIOR_ERRORS * most) / (errors + _PRIOR_ERRORS)
        return min(max(effect, 1.0) * (student_quantile(self.units - 1) / _Z) ** 2, max(most, 1.0))


def _numbered(groups: np.ndarray | None) -> np.ndarray | None:
    if groups is None or (groups.dtype.kind == "i" and 0 <= groups.min() <= groups.max() < 2**20):
        return groups
    return np.unique(groups, return_inverse=True)[1]


def estimate(score: Score | CalibrationError, groups: np.ndarray | None = None) -> Estimate:
    """Clopper and Pearson's interval at the effective sample size, after Korn and Graubard.

    For a proportion among independent images it is the exact binomial interval.
    """
    if isinstance(score, CalibrationError):
        return _calibration(score, _numbered(groups))
    units = np.arange(len(score.influence)) if groups is None else _numbered(groups)
    if any(np.ptp(np.asarray(units)[side]) == 0 for side in score.sides):
        return Estimate(score.value, np.nan, np.nan)
    if np.isinf(score.span).any():
        return _wald(score, _numbered(groups))
    if score.span != (0, 1):
        least, width = score.span[0], score.span[1] - score.span[0]
        within = (score.value - least) / width, score.influence / width
        unit = dataclasses.replace(score, value=within[0], influence=within[1], span=(0, 1))
        return Estimate(score.value, *(least + width * end for end in estimate(unit, groups)[1:]))
    value, sample = score.value, EffectiveSample(score, _numbered(groups))
    if np.isnan(value) or sample.units < 1.5:
        return Estimate(value, np.nan, np.nan)
    value = min(max(value, 0.0), 1.0)
    size = score.gain * sample.images
    if sample.variance > 1e-20:
        size = min(size, value * (1 - value) / (score.allowance * sample.variance))
    size /= sample.inflation(size * min(value, 1 - value) / score.gain)
    hits, misses = value * size, (1 - value) * size
    low = betaincinv(hits, misses + 1, _TAIL) if hits > 1e-9 else 0.0
    high = betaincinv(hits + 1, misses, 1 - _TAIL) if misses > 1e-9 else 1.0
    return Estimate(value, float(low), float(high))


def _wald(score: Score, groups: np.ndarray | None) -> Estimate:
    """Make Wald's interval, with Bonferroni's allowance if the score was picked from several.

    For a score with one bound, the interval is made for the logarithm of the distance from that.
    """
    sample, value = EffectiveSample(score, groups), score.value
    if np.isnan(value) or sample.units < 1.5:
        return Estimate(value, np.nan, np.nan)
    variance = score.allowance * sample.variance * sample.inflation(sample.units / 8)
    quantile = stdtrit(max(sample.units - 2, 1), 1 - _TAIL / score.candidates)
    reach = quantile * np.sqrt(variance) * np.array([-1, 1])
    if bounds := [end for end in score.span if np.isfinite(end) and end != value]:
        reach = (value - bounds[0]) * np.expm1(reach / (value - bounds[0]))
    return Estimate(value, *(value + reach).tolist())


class Difference(NamedTuple):
    """The difference of two scores, its interval, and a two-sided p-value that agrees with it."""

    value: float
    low: float
    high: float
    p: float

    def __str__(self) -> str:
        return str(Estimate(*self[:3]))


def paired_test(first: Score, second: Score, groups: np.ndarray | None = None) -> Difference:
    """Test the difference of two scores on the same images.

    For areas under the ROC curve it is DeLong's test. For shares, as in Agresti and Min's interval,
    a disagreement is added.
    """
    value, exposure = first.value - second.value, (first.exposure + second.exposure) / 2
    paired = Score(value, first.influence - second.influence, exposure)
    sample, most = EffectiveSample(paired, _numbered(groups)), first.span[1] - first.span[0]
    if np.isnan(value) or sample.units < 1.5:
        return Difference(value, np.nan, np.nan, np.nan)
    variance, freedom = sample.variance * sample.images / (sample.images - 1), np.inf
    if first.sides:
        variance = sample.variance * sample.images / max(sample.images - 2, 1)
    elif np.isinf(most):
        freedom = sample.units - 1
    else:
        variance = sample.variance + 1.5 / sample.images**2
    # Squared errors have no count of disagreements, so their own clustering is believed sooner.
    evidence = sample.units / 8 if np.isinf(most) else sample.variance * sample.images**2 / 2
    deviation = np.sqrt(variance * sample.inflation(evidence))
    reach = student_quantile(freedom) * deviation
    p = 2 * stdtr(freedom, -abs(value) / max(deviation, 1e-300))
    return Difference(
        value, max(float(value - reach), -most), min(float(value + reach), most), float(p)
    )


def difference(first: Score, second: Score, groups: np.ndarray | None = None) -> Estimate:
    return Estimate(*paired_test(first, second, groups)[:3])


def _calibration(error: CalibrationError, groups: np.ndarray | None) -> Estimate:
    """Give the calibration error an interval.

    Chance alone opens a gap in every bin, so the true error tends to lie below the measured.

    The lower bound is the smallest multiple of the measured gaps that, with chance added, could
    have given the measured error.
    """
    value, count = error.value, len(error.outcomes)
    if not count:
        return Estimate(np.nan, np.nan, np.nan)
    if error.rows is not None:
        groups = error.rows if groups is None else groups[error.rows]
    residuals = (error.probabilities - error.outcomes) / count
    sample = EffectiveSample(
        Score(value, residuals - residuals.mean(), np.full(count, 1 / count)), groups
    )
    if sample.units < 1.5:
        return Estimate(value, np.nan, np.nan)
    used = error.by_bin() > 0
    sizes, gaps = error.by_bin()[used], np.abs(error.by_bin(residuals))[used]
    claimed = error.by_bin(error.probabilities)[used] / sizes
    seen = (error.by_bin(error.outcomes)[used] + 0.5) / (sizes + 1)
    inflation = sample.inflation(min(error.outcomes.sum(), count - error.outcomes.sum()))
    noise = np.sqrt(inflation * sizes * np.maximum(claimed * (1 - claimed), seen * (1 - seen)))
    noise /= count
    shape = sizes / count if value == 0 else gaps / value

    def beyond(truth: float) -> float:
        """How far the 97.5% point of the measured error would lie above `value`: folded normals."""
        ratio = truth * shape / noise
        means = noise * (
            np.sqrt(2 / np.pi) * np.exp(-(ratio**2) / 2) + ratio * (2 * ndtr(ratio) - 1)
        )
        spread = np.sqrt(np.maximum((truth * shape) ** 2 + noise**2 - means**2, 0).sum())
        return float(means.sum() + _Z * spread - value)

    low = 0.0 if beyond(0) >= 0 else brentq(beyond, 0, 1)
    high = value + ndtri(0.95) * np.sqrt(noise @ noise)
    return Estimate(value, min(float(low), value), min(float(high), 1.0))
