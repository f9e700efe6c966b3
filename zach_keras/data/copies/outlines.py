"""Sketches of images, by which a run folder knows them after saving, resizing or mirroring."""

import numpy as np

from ...inputs.stores import Images
from .digests import mirrored, mirrors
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

_GRID = 24
_SAME = 0.8


def outlines(images: Images) -> np.ndarray:
    """Return the packed signs of each image's local contrast."""
    if not comparable(images):
        return np.zeros((len(images), 0), "uint8")
    rows, wide = (gaussian_means(even_steps(_GRID, 0.05), SIDE, width) for width in (0.7, 1.4))
    small = thumbnails(images)
    parts = (small[part].astype("float32") for part in slices(len(small), BATCH))
    signs = [rows @ values @ rows.T > wide @ values @ wide.T + 0.01 for values in parts]
    return np.packbits(np.concatenate(signs).reshape(len(images), -1), axis=1)


def share_outline(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return which of `some` are all but the same as one of the `others`, in any mirror."""
    return matching_outline(some, others) >= 0


def matching_outline(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the row of the `others` that is all but the same as each of `some`, or else -1."""
    matches, best = np.full(len(some), -1), np.full(len(some), _SAME, "float32")
    places = np.arange(_GRID**2).reshape(_GRID, _GRID, 1)

    def centred(packed: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(packed, axis=1).astype("float32")
        return unit(bits - bits.mean(axis=1, keepdims=True))

    for part in slices(len(some) if some.size and others.size else 0, 4 * BATCH):
        ours = centred(some[part])
        for rows in slices(len(others), 4 * BATCH):
            theirs = centred(others[rows]).T
            for way in mirrors((_GRID, _GRID)):
                scores = ours[:, mirrored(places, *way).ravel()] @ theirs
                highest = scores.max(axis=1)
                closer = np.flatnonzero(highest >= best[part])
                matches[part][closer] = rows.start + scores[closer].argmax(axis=1)
                best[part][closer] = highest[closer]
    return matches
