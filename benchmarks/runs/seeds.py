"""Intervals for the mean of several seeds' models."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from scipy.special import expit, logit

from zach_keras.evaluation.intervals import (
    EffectiveSample,
    Estimate,
    difference,
    estimate,
    student_quantile,
)
from zach_keras.tasks.scores import Score, graded_gain, mean


def over_seeds(
    scores: Sequence[Score], minus: Sequence[Score] = (), groups: np.ndarray | None = None
) -> Estimate:
    """Estimate the mean of models with the same test images, or its difference from others'.

    The error from the images and Student's interval over the seeds are added in quadrature.
    """
    values = np.array([score.value for score in scores])
    influences = np.array([score.influence for score in scores])
    whole = mean(scores)
    gain = min(len(scores), graded_gain(EffectiveSample(whole, None).images) - 0.5)
    pooled = estimate(dataclasses.replace(whole, gain=max(gain, whole.gain)), groups)
    if minus:
        values -= [score.value for score in minus]
        influences -= [score.influence for score in minus]
        pooled = difference(whole, mean(minus), groups)
    if len(values) < 2:
        return Estimate(pooled.value, np.nan, np.nan)
    # Models differ on any finite set of images, which the first error has counted. Taking all of
    # that away would leave three seeds with too narrow an interval.
    between = max(values.var(ddof=1) - 0.6 * influences.var(axis=0, ddof=1).sum(), 0)
    reach = np.full(2, student_quantile(len(values) - 1) * np.sqrt(between / len(values)))
    if not minus and 0 < (value := pooled.value) < 1:  # Near 1, a bad seed lies further out.
        ends = expit(logit(value) + np.array([-1, 1]) * reach / (value * (1 - value)))
        reach = np.maximum(reach, np.abs(ends - value))
    low, high = np.hypot(np.subtract(pooled[1:], pooled.value), reach).tolist()
    width = whole.span[1] - whole.span[0]
    least, most = (-width, width) if minus else whole.span
    return Estimate(pooled.value, max(pooled.value - low, least), min(pooled.value + high, most))
