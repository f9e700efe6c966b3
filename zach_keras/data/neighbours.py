"""Near neighbours among many unit vectors, without a table of all pairs."""

import numpy as np
from scipy.cluster.vq import kmeans2

from .thumbnails import BATCH, slices, unit

CELL = 500
_PROBED_CELLS = 4
_SAMPLE = 10_000


class InvertedIndex:
    """Each vector is listed under its few nearest centres, and a query reads only its nearest."""

    def __init__(self, vectors: np.ndarray) -> None:
        sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:_SAMPLE]]
        seeds = sample[: max(1, len(vectors) // CELL)]
        self.vectors, self.centres = vectors, unit(kmeans2(sample, seeds, missing="warn")[0])
        self.members = self._by_cell(vectors, _PROBED_CELLS)

    def _by_cell(self, vectors: np.ndarray, count: int) -> list[np.ndarray]:
        """For each centre, the rows, in order, that have it among their `count` nearest."""
        count, cells = min(count, len(self.centres)), np.arange(1, len(self.centres))
        nearest = np.concatenate(
            [
                np.argpartition(-vectors[part] @ self.centres.T, count - 1)[:, :count].ravel()
                for part in slices(len(vectors), BATCH)
            ]
        )
        order = np.argsort(nearest, kind="stable")
        return np.split(order // count, np.searchsorted(nearest[order], cells))

    def pairs(self, queries: np.ndarray, count: int) -> np.ndarray:
        """Rows (i, j): for each query i, up to `count` near vectors other than the i-th."""
        pairs = [np.empty((0, 2), int)]
        for asking, held in zip(self._by_cell(queries, 1), self.members, strict=True):
            for part in slices(len(asking) if len(held) else 0, 256):
                rows = asking[part]
                scores = queries[rows] @ self.vectors[held].T
                own = np.searchsorted(held, rows).clip(max=len(held) - 1)
                scores[held[own] == rows, own[held[own] == rows]] = -2
                for _ in range(count):
                    best = np.arange(len(rows)), scores.argmax(axis=1)
                    pairs.append(np.c_[rows, held[best[1]]][scores[best] > -2])
                    scores[best] = -2
        return np.concatenate(pairs)
