"""How well a linear model tells two classes apart by some measurements, by cross-validation."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from ..tasks.task import Classes

CHANCE = 2e-4
"""A separation counts if it is less likely than this by chance. Dozens of groups are tried."""

_MOST_PAIRED_CLASSES = 16
_SMALL_GROUP = 18


class Contrast(NamedTuple):
    """Two sets of images that a model must tell apart: their names, and a mask of each."""

    names: tuple[str, str]
    first: np.ndarray
    second: np.ndarray


def contrasts_of(classes: Classes) -> list[Contrast]:
    """Pair the classes. A finding, or one of very many classes, is set against all the rest."""
    labels, names = classes.labels, classes.names
    if labels.ndim == 1:
        labels = labels[:, None] == np.arange(len(names))
        if len(names) <= _MOST_PAIRED_CLASSES:
            pairs = itertools.combinations(range(len(names)), 2)
            return [Contrast((names[a], names[b]), labels[:, a], labels[:, b]) for a, b in pairs]
    return [
        Contrast((name, "the rest"), column == 1, column == 0)
        for name, column in zip(names, labels.T, strict=True)
    ]


class LinearTest:
    """Tells how far apart linear models set each contrast's images, for patients they never saw.

    Attributes:
        error: The standard error of each contrast's separation.
        least: The least separation of each contrast that is beyond chance.
    """

    def __init__(self, contrasts: Sequence[Contrast], patients: np.ndarray) -> None:
        _, owners = np.unique(patients, return_inverse=True)
        self._strangers = (owners[:, None] != owners).astype("float32")
        sides = [contrast.first for contrast in contrasts]
        sides += [contrast.second for contrast in contrasts]
        self._sides = np.array(sides, "float32").reshape(-1, len(owners)).T
        self._others = np.maximum(self._strangers @ self._sides, 1)

        counts = np.array([len(np.unique(owners[side])) for side in sides]).reshape(2, -1)
        self.error = np.sqrt((1 / np.maximum(counts, 1)).sum(axis=0))
        freedom = np.maximum(counts.sum(axis=0) - 2, 1)
        beyond_chance = -stdtrit(freedom, CHANCE / max(len(contrasts), 1)) * self.error
        self.least = np.where(counts.min(axis=0) > 1, beyond_chance, np.inf)

    def separation(self, values: np.ndarray) -> np.ndarray:
        """Give Cohen's d of a linear discriminant's held-out scores, for each contrast.

        The measurements are whitened, which needs no labels. An image's score is then its mean
        product with one side's images less that with the other's, without its own patient's.
        """
        values = values.astype("float32")
        values = values - values.mean(axis=0)
        values = np.clip(values / (values.std(axis=0) + 1e-3), -4, 4)
        covariance = values.T @ values / len(values)
        covariance += len(covariance) / len(values) * np.eye(len(covariance), dtype="f")
        products = values @ np.linalg.solve(covariance, values.T) * self._strangers
        first, second = np.hsplit(products @ self._sides / self._others, 2)
        scores = np.tile(first - second, 2)

        shares = self._sides / np.maximum(self._sides.sum(axis=0), 1)
        means = (shares * scores).sum(axis=0)
        variances = (shares * np.square(scores - means)).sum(axis=0)
        gap = np.subtract(*means.reshape(2, -1))
        return np.maximum(gap, 0) / np.sqrt(variances.reshape(2, -1).mean(axis=0) + 1e-12)

    def best(self, groups: Iterable[np.ndarray]) -> np.ndarray:
        """Give the separation by the best group of measurements, or by the small ones together."""
        tables = [group.reshape(len(group), -1) for group in groups]
        small = [table for table in tables if table.shape[1] <= _SMALL_GROUP]
        if len(small) > 1:
            tables.append(np.hstack(small))
        return np.max([self.separation(table) for table in tables], axis=0)
