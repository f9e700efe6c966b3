"""Near neighbours among many unit vectors, without a table of all pairs."""

from collections.abc import Iterator

import numpy as np

from .thumbnails import slices, unit

_CELL = 500
"""There is a centre for every so many vectors."""
_PROBED_CELLS = 4
_SAMPLE = 10_000
_PRODUCTS = 2**18


def _nearest(
    queries: np.ndarray, vectors: np.ndarray, count: int, barred: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows of each query's nearest vectors, and its products with them.

    `barred` is a row that each query must pass over, or -1. If too few vectors are left, the last
    products are minus infinity.
    """
    nearest, closeness = np.empty((count, len(queries)), int), np.empty((count, len(queries)), "f4")
    for part in slices(len(queries), max(128, _PRODUCTS // len(vectors))):
        products = queries[part] @ vectors.T
        rows = np.arange(len(products))
        if barred is not None:
            products[rows[barred[part] >= 0], barred[part][barred[part] >= 0]] = -np.inf
        for rank in range(count):
            nearest[rank, part] = best = products.argmax(axis=1)
            closeness[rank, part], products[rows, best] = products[rows, best], -np.inf
    return nearest.T, closeness.T


def _by_cell(cells: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """From the cells of each row, yield each cell that occurs and its rows, in order."""
    order = np.argsort(cells.ravel(), kind="stable")
    present, starts = np.unique(cells.ravel()[order], return_index=True)
    return zip(present.tolist(), np.split(order // cells.shape[1], starts[1:]), strict=True)


def _centres(sample: np.ndarray, count: int) -> np.ndarray:
    """Run ten rounds of k-means on the sphere. Importing scikit-learn's takes far longer."""
    centres = sample[:count].copy()
    for _ in range(10):
        for cell, rows in _by_cell(_nearest(sample, centres, 1)[0]):
            centres[cell] = sample[rows].mean(axis=0)
        centres = unit(centres)
    return centres


class InvertedIndex:
    """Each vector is listed under its few nearest centres, and a query reads only its nearest."""

    def __init__(self, vectors: np.ndarray) -> None:
        count, self._centres = len(vectors) // _CELL, vectors[:1]
        if count > _PROBED_CELLS:
            sample = vectors[np.random.RandomState(0).permutation(len(vectors))[:_SAMPLE]]
            self._centres = _centres(sample, count)
        cells = _nearest(vectors, self._centres, min(_PROBED_CELLS, len(self._centres)))[0]
        self._members = {cell: (rows, vectors[rows]) for cell, rows in _by_cell(cells)}

    def nearest(
        self, queries: np.ndarray, own: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the rows of `count` vectors near each query, and its products with them.

        Each query passes over the vector in its `own` row. Where no vector is found, the product
        is minus infinity.
        """
        rows = np.zeros((len(queries), count), int)
        closeness = np.full(rows.shape, -np.inf, "float32")
        for cell, asking in _by_cell(_nearest(queries, self._centres, 1)[0]):
            if cell in self._members:
                members, vectors = self._members[cell]
                places = np.searchsorted(members, own[asking]).clip(max=len(members) - 1)
                barred = np.where(members[places] == own[asking], places, -1)
                near, closeness[asking] = _nearest(queries[asking], vectors, count, barred)
                rows[asking] = members[near]
        return rows, closeness
