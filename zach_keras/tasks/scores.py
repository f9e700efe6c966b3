"""Scores that know how much each image moves them, which is what an interval is made from."""

import dataclasses
from collections.abc import Iterable

import numpy as np

CALIBRATION_BINS = 15
UNBOUNDED = (-np.inf, np.inf)


def graded_gain(images: float) -> float:
    """The `gain` of a score to which an image adds more than right or wrong, such as a rank.

    Few images cannot show the rare, gross errors that would widen its interval.
    """
    return max(1.5, images**0.5 / 4)


@dataclasses.dataclass(frozen=True, eq=False)
class Score:
    """A number within its `span`, or NaN where it is undefined.

    Attributes:
        influence: The score's derivative by the weight of each image.
        exposure: The share of it that rests on each image, whatever was predicted there.
        gain: It is at most as sure as a proportion among this many times its images.
        allowance: The variance is taken to be this many times what the influences show.
        sides: Masks of images. It has an interval only if each holds two patients or more.
        candidates: It is the most extreme of so many scores.
    """

    value: float
    influence: np.ndarray
    exposure: np.ndarray
    gain: float = 1.0
    allowance: float = 1.0
    span: tuple[float, float] = (0.0, 1.0)
    sides: tuple[np.ndarray, ...] = ()
    candidates: int = 1


@dataclasses.dataclass(frozen=True, eq=False)
class CalibrationError:
    """The mean gap between a probability and how often it comes true, in equal bins.

    If an image has several probabilities, `rows` gives the image of each.
    """

    probabilities: np.ndarray
    outcomes: np.ndarray
    rows: np.ndarray | None = None

    @property
    def bins(self) -> np.ndarray:
        return np.minimum((self.probabilities * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)

    def by_bin(self, values: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.bins, values, CALIBRATION_BINS)

    @property
    def value(self) -> float:
        gaps = self.by_bin(self.probabilities - self.outcomes)
        return float(np.abs(gaps).sum() / len(self.outcomes)) if len(self.outcomes) else np.nan


def undefined(count: int) -> Score:
    return Score(np.nan, np.zeros(count), np.zeros(count))


def share(part: np.ndarray, whole: np.ndarray) -> Score:
    """The sum of `part` over that of `whole`."""
    if not (total := whole.sum()):
        return undefined(len(whole))
    value = part.sum() / total
    return Score(float(value), (part - value * whole) / total, whole / total)


def mean(scores: Iterable[Score]) -> Score:
    """Average the scores that are defined."""
    count, value, gain, sums = 0, 0.0, 0.0, np.zeros((2, 1))
    sides: list[np.ndarray] = []
    for score in scores:
        if not np.isnan(score.value):
            sides, span = [*sides, *score.sides], score.span
            count, value, gain = count + 1, value + score.value, gain + score.gain
            sums = sums + np.array([score.influence, score.exposure])
    if not count:
        return score
    influence, exposure = sums / count
    return Score(value / count, influence, exposure, gain / count, 1.0, span, tuple(sides))


def quadratic_kappa(labels: np.ndarray, decisions: np.ndarray) -> Score:
    """Compute Cohen's quadratic kappa: 1 minus the mean squared error over that of chance."""
    count, errors = len(labels), np.square(labels - decisions)
    chance = np.square(labels - decisions.mean()) + decisions.var()
    mirrored = np.square(decisions - labels.mean()) + labels.var()
    if not (expected := chance.mean()):
        return undefined(count)
    ratio = errors.mean() / expected
    influence = (ratio * (chance + mirrored - expected) - errors) / (expected * count)
    exposure, gain = np.full(count, 1 / count), 2 * graded_gain(count)
    return Score(float(1 - ratio), influence, exposure, gain, 1 + 10 / count, (-1.0, 1.0))


def against_the_rest(
    truth: np.ndarray, called: np.ndarray, values: np.ndarray, known: np.ndarray | None = None
) -> dict[str, Score]:
    """The scores of one class, from two boolean arrays and its probabilities, where `known`."""
    if known is not None and not known.all():
        scores = against_the_rest(truth[known], called[known], values[known])
        return {name: among(score, known) for name, score in scores.items()}
    hits, rejected = truth & called, ~truth & ~called
    return {
        "sensitivity": share(hits, truth),
        "specificity": share(rejected, ~truth),
        "ppv": share(hits, called),
        "npv": share(rejected, ~called),
        "f1": dataclasses.replace(share(2.0 * hits, 1.0 * truth + called), gain=2.0),
        **_areas(truth, values),
    }


def among(score: Score, known: np.ndarray) -> Score:
    """A score of some images as one of all, which the others do not move."""
    influence, exposure = np.zeros((2, len(known)))
    influence[known], exposure[known] = score.influence, score.exposure
    sides = np.zeros((len(score.sides), len(known)), bool)
    for wide, side in zip(sides, score.sides, strict=True):
        wide[known] = side
    return dataclasses.replace(score, influence=influence, exposure=exposure, sides=tuple(sides))


def _areas(truth: np.ndarray, values: np.ndarray) -> dict[str, Score]:
    """The area under the ROC curve, with DeLong's terms, and the average precision."""
    if truth.all() or not truth.any():
        return dict.fromkeys(("roc_auc", "pr_auc"), undefined(len(truth)))
    rank = np.unique(-values, return_inverse=True)[1]
    hits, misses = np.bincount(rank, truth), np.bincount(rank, ~truth)
    true_hits, false = hits.cumsum(), misses.cumsum()
    beaten = np.where(truth, 1 - ((false - misses / 2) / false[-1])[rank], 0)
    beaten += np.where(truth, 0, ((true_hits - hits / 2) / true_hits[-1])[rank])
    side = np.where(truth, 1 / true_hits[-1], 1 / false[-1])
    area = beaten[truth].mean()
    precision = true_hits / (true_hits + false)
    average = hits @ precision / true_hits[-1]

    def from_here_down(terms: np.ndarray) -> np.ndarray:
        return (terms * hits / (true_hits + false))[::-1].cumsum()[::-1][rank]

    count = true_hits[-1]
    allowance = 1 + 5 / count  # Among few positive images, average precision runs high.
    moved = truth * (precision[rank] - average + from_here_down(np.ones(len(hits))))
    moved -= from_here_down(precision)
    areas = {
        "roc_auc": Score(
            float(area), (beaten - area) * side, side / 2, graded_gain(4 / (side @ side))
        ),
        "pr_auc": Score(
            float(average), moved / count, truth / count, 2 * graded_gain(count), allowance
        ),
    }
    return {name: dataclasses.replace(one, sides=(truth, ~truth)) for name, one in areas.items()}
