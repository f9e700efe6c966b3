"""Near neighbours among many unit vectors, without a table of all pairs."""

from typing import Any

import numpy as np
import pandas as pd

from .thumbnails import slices, unit

CELL = 500
_PROBED_CELLS = 4
_SAMPLE = 10_000
_PRODUCTS = 2**20


def _nearest(queries: np.ndarray, vectors: np.ndarray, count: int) -> np.ndarray:
    """For each query, the rows of a few unit vectors, from the nearest on."""
    nearest = np.empty((len(queries), count), int)
    for part in slices(len(queries), max(1, _PRODUCTS // len(vectors))):
        products = queries[part] @ vectors.T
        for rank in range(count):
            nearest[part, rank] = best = products.argmax(axis=1)
            products[np.arange(len(best)), best] = -np.inf
    return nearest


class InvertedIndex:
    """Each vector is listed under its few nearest centres, and a query reads only its nearest."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors, count = vectors, len(vectors) // CELL
        centres = vectors[:1]
        if count > _PROBED_CELLS:
            from sklearn.cluster import KMeans

            sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:_SAMPLE]]
            means = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0).fit(sample)
            centres = unit(means.cluster_centers_)
        self._centres = centres
        self._members = self._by_cell(vectors, min(_PROBED_CELLS, len(centres)))

    def _by_cell(self, vectors: np.ndarray, count: int) -> dict[Any, np.ndarray]:
        """By centre, the rows that have it among their `count` nearest."""
        cells = pd.Series(_nearest(vectors, self._centres, count).ravel())
        return {cell: places // count for cell, places in cells.groupby(cells).indices.items()}

    def pairs(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Rows (i, j): for each query i, up to `count` near vectors other than the i-th."""
        pairs = [np.empty((0, 2), int)]
        for cell, rows in self._by_cell(queries, 1).items():
            if (members := self._members.get(cell)) is not None:
                wanted = min(count + 1, len(members))
                near = members[_nearest(queries[rows], self.vectors[members], wanted)]
                others = near != rows[:, None]
                asking, rank = np.nonzero(others & (others.cumsum(axis=1) <= count))
                pairs.append(np.c_[rows[asking], near[asking, rank]])
        return np.concatenate(pairs)
