"""Scores that know how much each image moves them, which is what an interval is made from."""

import dataclasses
from collections.abc import Iterable

import numpy as np

CALIBRATION_BINS = 15


def graded_gain(images: float) -> float:
    """The `gain` of a score to which an image adds more than right or wrong, such as a rank.

    Few images cannot show the rare, gross errors that would widen its interval.
    """
    return max(1.5, images**0.5 / 4)


@dataclasses.dataclass(frozen=True, eq=False)
class Score:
    """A number from 0 to 1, or NaN where it is undefined.

    Attributes:
        influence: Its derivative by the weight of each image.
        exposure: The share of it that rests on each image, whatever was predicted there.
        gain: It is at most as sure as a proportion among this many times its images.
        allowance: Its variance is taken to be this many times what the influences show.
    """

    value: float
    influence: np.ndarray
    exposure: np.ndarray
    gain: float = 1.0
    allowance: float = 1.0


@dataclasses.dataclass(frozen=True, eq=False)
class CalibrationError:
    """The mean gap between a probability and how often it comes true, in equal bins."""

    probabilities: np.ndarray
    outcomes: np.ndarray

    @property
    def bins(self) -> np.ndarray:
        return np.minimum((self.probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)

    def by_bin(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.bins, values, CALIBRATION_BINS)

    @property
    def value(self) -> float:
        gaps = self.by_bin(self.probabilities - self.outcomes)
        return float(np.abs(gaps).sum() / len(self.outcomes))


def _undefined(count: int) -> Score:
    return Score(np.nan, np.zeros(count), np.zeros(count))


def share(part: np.ndarray, whole: np.ndarray) -> Score:
    """The sum of `part` over that of `whole`."""
    if not (total := whole.sum()):
        return _undefined(len(whole))
    value = part.sum() / total
    return Score(float(value), (part - value * whole) / total, whole / total)


def mean(scores: Iterable[Score]) -> Score:
    """Of those that are defined."""
    count, value, gain, sums = 0, 0.0, 0.0, np.zeros((2, 1))
    for score in scores:
        if not np.isnan(score.value):
            count, value, gain = count + 1, value + score.value, gain + score.gain
            sums = sums + np.array([score.influence, score.exposure])
    return Score(value / count, sums[0] / count, sums[1] / count, gain / count) if count else score


def against_the_rest(truth: np.ndarray, called: np.ndarray, values: np.ndarray) -> dict[str, Score]:
    """The scores of one class, from two boolean arrays and its probabilities."""
    hits, rejected = truth & called, ~truth & ~called
    return {
        "sensitivity": share(hits, truth),
        "specificity": share(rejected, ~truth),
        "ppv": share(hits, called),
        "npv": share(rejected, ~called),
        "f1": dataclasses.replace(share(2.0 * hits, 1.0 * truth + called), gain=2.0),
        **_areas(truth, values),
    }


def _areas(truth: np.ndarray, values: np.ndarray) -> dict[str, Score]:
    """The area under the ROC curve, with DeLong's terms, and the average precision."""
    if truth.all() or not truth.any():
        return dict.fromkeys(("roc_auc", "pr_auc"), _undefined(len(truth)))
    rank = np.unique(-values, return_inverse=True)[1]
    hits, misses = np.bincount(rank, truth), np.bincount(rank, ~truth)
    found, false = hits.cumsum(), misses.cumsum()
    beaten = np.where(truth, 1 - ((false - misses / 2) / false[-1])[rank], 0)
    beaten += np.where(truth, 0, ((found - hits / 2) / found[-1])[rank])
    side = np.where(truth, 1 / found[-1], 1 / false[-1])
    area = beaten[truth].mean()
    precision = found / (found + false)
    average = hits @ precision / found[-1]

    def from_here_down(terms: np.ndarray) -> np.ndarray:
        return (terms * hits / (found + false))[::-1].cumsum()[::-1][rank]

    count = found[-1]
    allowance = 1 + 5 / count  # Among few positive images, average precision runs high.
    moved = truth * (precision[rank] - average + from_here_down(np.ones(len(hits))))
    moved -= from_here_down(precision)
    return {
        "roc_auc": Score(
            float(area), (beaten - area) * side, side / 2, graded_gain(4 / (side @ side))
        ),
        "pr_auc": Score(
            float(average), moved / count, truth / count, 2 * graded_gain(count), allowance
        ),
    }
