"""Near neighbours among many unit vectors, without a table of all pairs."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from .thumbnails import unit

CELL = 500
_PROBED_CELLS = 4
_SAMPLE = 10_000


class InvertedIndex:
    """Each vector is listed under its few nearest centres, and a query reads only its nearest."""

    def __init__(self, vectors: np.ndarray) -> None:
        self.vectors, count = vectors, len(vectors) // CELL
        centres = vectors[:1]
        if count > _PROBED_CELLS:
            sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:_SAMPLE]]
            means = KMeans(count, init="random", n_init=1, max_iter=10, random_state=0).fit(sample)
            centres = unit(means.cluster_centers_)
        self._centres = NearestNeighbors(algorithm="brute").fit(centres)
        self._members = self._by_cell(vectors, min(_PROBED_CELLS, len(centres)))

    def _by_cell(self, vectors: np.ndarray, count: int) -> dict[Any, np.ndarray]:
        """By centre, the rows that have it among their `count` nearest."""
        cells = pd.Series(self._centres.kneighbors(vectors, count, return_distance=False).ravel())
        return {cell: places // count for cell, places in cells.groupby(cells).indices.items()}

    def pairs(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Rows (i, j): for each query i, up to `count` near vectors other than the i-th."""
        pairs = [np.empty((0, 2), int)]
        for cell, rows in self._by_cell(queries, 1).items():
            if (members := self._members.get(cell)) is not None:
                search = NearestNeighbors(algorithm="brute").fit(self.vectors[members])
                near = members[search.kneighbors(queries[rows], min(count + 1, len(members)))[1]]
                others = near != rows[:, None]
                asking, rank = np.nonzero(others & (others.cumsum(axis=1) <= count))
                pairs.append(np.c_[rows[asking], near[asking, rank]])
        return np.concatenate(pairs)
