"""Pairs of images that show one picture: saved again, resized, cropped, brightened or turned.

Each image is described by its `rings`, as it is and under some crops. An index of the descriptions
proposes pairs. Each proposal is then aligned and judged on its fine detail, which different
patients do not share however alike their outlines.
"""

import numpy as np

from ...common import on_all_cores
from ...inputs.stores import Images
from . import rings
from .alignment import are_copies
from .neighbours import InvertedIndex
from .thumbnails import (
    BATCH,
    SIDE,
    comparable,
    even_steps,
    gaussian_means,
    slices,
    thumbnails,
    unit,
)

PROPOSED = 0.75
"""The least correlation of two images' rings at which they are aligned."""

_DIMENSIONS = 64
"""The length of a description, among more than `_SAMPLE` images."""
_NEIGHBOURS = 3
_SAMPLE = 10_000
_QUERIES = 256
"""So many images are looked up at once. Their harmonics stay in the processor's cache."""
_OBLONG = 1.08
"""From this aspect on, a turned image differs too much from the turned thumbnail."""


def similar_pairs(parts: list[Images], aspects: np.ndarray) -> np.ndarray:
    """Return the rows (i, j) of near-duplicates, numbered through all the parts.

    `aspects` are the images' widths over their heights, before they were stretched.
    """
    if not comparable(parts[0]):
        return np.empty((0, 2), int)
    small = np.concatenate(list(map(thumbnails, parts)))
    pairs = _copies_among(small)
    if np.mean(np.maximum(aspects, 1 / aspects) > _OBLONG) > 0.1:
        pairs = np.vstack([pairs, _copies_among(_central_squares(small, aspects))])
    return pairs


def _central_squares(small: np.ndarray, aspects: np.ndarray) -> np.ndarray:
    squares, steps = np.empty_like(small), even_steps(SIDE) - 0.5
    for part in slices(len(small), BATCH):
        rows, columns = (
            gaussian_means(0.5 + np.minimum(ratio, 1)[:, None] * steps, SIDE, 0.5)
            for ratio in (aspects[part], 1 / aspects[part])
        )
        squares[part] = np.rint(rows @ small[part] @ columns.swapaxes(1, 2))
    return squares


def _copies_among(small: np.ndarray) -> np.ndarray:
    pairs, poses = _proposals(small)
    found = on_all_cores(
        lambda part: are_copies(small[pairs[part, 0]], small[pairs[part, 1]], poses[part]),
        slices(len(pairs), 48),
    )
    return pairs[np.concatenate([np.empty(0, bool), *found])]


def _whitening(sample: np.ndarray, dimensions: int) -> tuple[np.ndarray, np.ndarray]:
    """Return a centre and a projection that damp what all images share.

    Both are shrunk, so that a small sample cannot take them to extremes.
    """
    centre = sample.sum(axis=0) / (len(sample) + 10)
    moments = (sample - centre).T @ (sample - centre)
    energy, directions = np.linalg.eigh(moments + np.eye(len(centre)) * (1 + len(sample) / 100))
    return centre, (directions / np.sqrt(energy))[:, -dimensions:].astype("float32")


def _proposals(small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return pairs (i, j) in which j looks like a crop of i, and the affine maps from j to i."""
    parts = list(slices(len(small), _QUERIES))
    whole = np.concatenate([rings.harmonics(rings.spectra(small[p]), 0) for p in parts], axis=-1)
    sample = rings.invariants(
        whole[..., np.random.RandomState(0).permutation(len(small))[:_SAMPLE]]
    )
    centre, projection = _whitening(
        sample, _DIMENSIONS if len(small) > _SAMPLE else sample.shape[1]
    )

    def described(waves: np.ndarray) -> np.ndarray:
        return unit((rings.invariants(waves) - centre) @ projection)

    index = InvertedIndex(np.concatenate([described(whole[..., part]) for part in parts]))
    by_image = np.moveaxis(whole, -1, 0).copy()

    def proposed(part: slice) -> np.ndarray:
        """Return a row (likeness, i, j, crop, turn) for each proposal for these sources."""
        spectrum, sources = rings.spectra(small[part]), np.arange(len(small))[part]
        crops = [rings.harmonics(spectrum, crop) for crop in range(len(rings.CROPS))]
        queries = np.concatenate(list(map(described, crops)))
        neighbours, closeness = index.nearest(queries, np.tile(sources, len(crops)), _NEIGHBOURS)
        rows = []
        for crop, waves in enumerate(crops):
            own = slice(crop * len(sources), (crop + 1) * len(sources))
            for copies, close in zip(neighbours[own].T, closeness[own].T, strict=True):
                scores, turns = rings.best_turns(waves, np.moveaxis(by_image[copies], 0, -1).copy())
                columns = [scores + close, sources, copies, np.full(len(turns), crop), turns]
                rows.append(
                    np.array(columns, "float32").T[(scores >= PROPOSED) & np.isfinite(close)]
                )
        return np.concatenate(rows)

    entries, table = np.concatenate(on_all_cores(proposed, parts)), np.empty((0, 5), "float32")
    for crop in range(len(rings.CROPS)):
        table = _likeliest(np.vstack([table, entries[entries[:, 3] == crop]]))
    sources, copies, crops, turns = table[:, 1:].astype(int).T
    return np.c_[sources, copies], rings.poses(crops, turns)


def _likeliest(table: np.ndarray) -> np.ndarray:
    """Of rows that start (likeness, i, j), keep the best for each pair, and a few for each i."""
    table = table[np.argsort(-table[:, 0], kind="stable")]
    pairs = np.sort(table[:, 1:3]).astype("int64") @ [2**32, 1]
    table = table[np.sort(np.unique(pairs, return_index=True)[1])]
    table = table[np.argsort(table[:, 1], kind="stable")]
    return table[np.arange(len(table)) - np.searchsorted(table[:, 1], table[:, 1]) < _NEIGHBOURS]
