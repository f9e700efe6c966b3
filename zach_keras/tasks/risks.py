"""Whether probabilities can be taken as risks: calibration's slope and intercept.

Both come from a logistic regression of the outcome on the predicted log-odds. The intercept is
fitted with the slope held at 1 ("calibration in the large").
"""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy

from .scores import UNBOUNDED, Score, among, undefined

LEAST_OUTCOMES = 20
"""A slope or an intercept needs this many images with the outcome, and as many without."""
_LEAST_OVERLAP = 10
_CERTAIN = 1e-7
"""A float32 probability cannot lie nearer to 1 than about this."""


def _first_coefficient(truth: np.ndarray, terms: np.ndarray, offset: np.ndarray) -> Score:
    """Fit a logistic regression, and return its first coefficient.

    Its variance is the larger of the model's and HC3's.
    """

    def loss(coefficients: np.ndarray) -> tuple[float, np.ndarray]:
        logits = terms @ coefficients + offset
        return (np.logaddexp(0, logits) - truth * logits).sum(), (
            scipy.special.expit(logits) - truth
        ) @ terms

    def information(coefficients: np.ndarray) -> np.ndarray:
        risks = scipy.special.expit(terms @ coefficients + offset)
        return (terms.T * risks * (1 - risks)) @ terms

    start = np.zeros(terms.shape[1])
    best = scipy.optimize.minimize(
        loss, start, jac=True, hess=information, method="trust-exact", tol=1e-8
    ).x
    covariance = np.linalg.pinv(information(best))
    risks = scipy.special.expit(terms @ best + offset)
    leverage = risks * (1 - risks) * (terms @ covariance * terms).sum(axis=1)
    influence = (truth - risks) * (terms @ covariance[0]) / np.maximum(1 - leverage, 0.1)
    exposure = np.where(truth, 0.5 / truth.sum(), 0.5 / (~truth).sum())
    allowance = max(1.0, covariance[0, 0] / max(influence @ influence, 1e-300))
    return Score(float(best[0]), influence, exposure, 1.0, allowance, UNBOUNDED, (truth, ~truth))


def slope_and_intercept(outcomes: np.ndarray, risks: np.ndarray) -> tuple[Score, Score]:
    """Fit both to outcomes of 1, 0 and `UNKNOWN`. Each is undefined if the data cannot give it."""
    known = outcomes >= 0
    truth, slope = outcomes[known] == 1, undefined(len(outcomes))
    if min(truth.sum(), (~truth).sum()) < LEAST_OUTCOMES or not risks.any():
        return slope, slope
    logits = scipy.special.logit(risks[known].astype("float64").clip(_CERTAIN, 1 - _CERTAIN))
    ones = np.ones_like(logits)
    # The slope is set by the images that lie among those of the other outcome. With few of them,
    # Wald's interval is so wide that it takes in 0 even for a model that is nearly perfect.
    ill, well = logits[truth], logits[~truth]
    low, high = max(ill.min(), well.min()), min(ill.max(), well.max())
    if low < high and ((low <= logits) & (logits <= high)).sum() >= _LEAST_OVERLAP:
        slope = among(_first_coefficient(truth, np.c_[logits, ones], 0 * ones), known)
    return slope, among(_first_coefficient(truth, ones[:, None], logits), known)


def furthest_from_zero(scores: Sequence[Score]) -> Score:
    """Pick the intercept furthest from zero.

    Intercepts would cancel in a mean. The interval allows for the choice among them.
    """
    defined = [score for score in scores if not np.isnan(score.value)] or scores
    furthest = max(defined, key=lambda score: abs(score.value))
    return dataclasses.replace(furthest, candidates=len(defined))
