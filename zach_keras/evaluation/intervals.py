"""Percentile bootstrap intervals at 95%."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .metrics import confusion_matrix, matrix_scores

DRAWS = 1000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        if np.isnan(self.value):
            return "undefined"
        return f"{self.value:.3f} ({self.low:.3f} to {self.high:.3f})"


def resamples(
    count: int, groups: np.ndarray | None = None, draws: int = DRAWS
) -> Iterator[np.ndarray]:
    """How often each image occurs in each resample. With groups, whole groups are drawn."""
    units = np.arange(count) if groups is None else np.unique(groups, return_inverse=True)[1]
    total, random = units.max() + 1, np.random.RandomState(0)
    for _ in range(draws):
        yield np.bincount(random.randint(total, size=total), minlength=total)[units].astype(float)


def _bounds(samples: Sequence[Any]) -> np.ndarray:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)  # A score may be undefined in every draw.
        return np.nanpercentile(samples, [2.5, 97.5], axis=0)


def bootstrap(
    statistic: Callable[[np.ndarray], Mapping[str, Any]],
    count: int,
    groups: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """For each value that `statistic(weights)` returns, an array (..., 3): value, low, high.

    Resamples in which a value is undefined, such as those without a rare class, are left out of
    its interval.
    """
    samples = [statistic(weights) for weights in resamples(count, groups)]
    return {
        name: np.stack([value, *_bounds([sample[name] for sample in samples])], axis=-1)
        for name, value in statistic(np.ones(count)).items()
    }


def seed_mean_samples(
    labels: np.ndarray, predictions: Sequence[np.ndarray], classes: int, metric: str
) -> np.ndarray:
    """The mean score over seeds, then the same for each resample of both images and seeds.

    The resamples depend on the two counts alone, so those of two models are paired.
    """

    def mean(images: np.ndarray | None, seeds: np.ndarray | None) -> float:
        matrices = (confusion_matrix(labels, chosen, classes, images) for chosen in predictions)
        return float(np.average([matrix_scores(m)[metric] for m in matrices], weights=seeds))

    count = len(predictions)
    seed_weights = np.random.RandomState(1).multinomial(count, np.full(count, 1 / count), DRAWS)
    return np.array([mean(None, None), *map(mean, resamples(len(labels)), seed_weights)])


def estimate(samples: np.ndarray) -> Estimate:
    """Summarise what `seed_mean_samples` returns, or a difference of two such arrays."""
    return Estimate(float(samples[0]), *map(float, _bounds(samples[1:].tolist())))
