"""One estimate from several sites' scores, by random-effects meta-analysis."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from .intervals import Estimate, student_quantile

_EDGE = 0.005


class Pooled(NamedTuple):
    """The mean over sites, and the range in which a new site's true score would lie.

    `new_site` has no bounds for fewer than three sites.
    """

    mean: Estimate
    new_site: Estimate
    lowest: float
    highest: float


def pooled(scores: Sequence[Estimate], is_share: bool) -> Pooled | None:
    """DerSimonian and Laird's, of logits or logarithms, with Hartung and Knapp's interval.

    None unless two sites have intervals.
    """
    known = np.array([score for score in scores if np.isfinite(score).all()])
    if (count := len(known)) < 2:
        return None
    scaled = logit(known.clip(_EDGE, 1 - _EDGE)) if is_share else np.log(np.maximum(known, 1e-12))
    values, variances = scaled[:, 0], ((scaled[:, 2] - scaled[:, 1]) / (2 * 1.96)) ** 2 + 1e-9
    weights = 1 / variances
    excess = weights @ (values - np.average(values, weights=weights)) ** 2 - (count - 1)
    between = max(0, excess / (weights.sum() - weights @ weights / weights.sum()))
    weights = 1 / (variances + between)
    mean = np.average(values, weights=weights)
    variance = max(1, weights @ (values - mean) ** 2 / (count - 1)) / weights.sum()

    def interval(freedom: int, variance: float) -> Estimate:
        reach = student_quantile(freedom) * np.sqrt(variance) if freedom else np.nan
        return Estimate(
            *(expit if is_share else np.exp)([mean, mean - reach, mean + reach]).tolist()
        )

    ends = known[:, 0].min(), known[:, 0].max()
    return Pooled(interval(count - 1, variance), interval(count - 2, variance + between), *ends)
