"""Small grey versions of images, in which copies are looked for."""

from collections.abc import Iterator

import numpy as np

from ...decoding.resize import to_bytes
from ...inputs.stores import Images, batches

SIDE = 40
LEAST_SIDE = 20
"""Smaller images have too little detail to tell a copy from a look-alike."""
BATCH = 1024


def comparable(images: Images) -> bool:
    return images.ndim == 4 and min(images.shape[1:3]) >= LEAST_SIDE


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def gaussian_means(centres: np.ndarray, side: int, width: float) -> np.ndarray:
    """Weights (..., side) for means about these places, which run from 0 to 1 along an axis."""
    distances = (centres[..., None] * side - 0.5 - np.arange(side)) / width
    weights = np.exp(-0.5 * np.minimum(distances**2, 40))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype("float32")


def even_steps(count: int, margin: float = 0.0) -> np.ndarray:
    """The centres of so many equal cells between two margins."""
    return margin + (1 - 2 * margin) * (np.arange(count) + 0.5) / count


def thumbnails(images: Images) -> np.ndarray:
    """uint8 (count, SIDE, SIDE), stretched."""
    rows, columns = (
        gaussian_means(even_steps(SIDE), side, 0.5 * max(1, side / SIDE))
        for side in images.shape[1:3]
    )
    grey = np.full(images.shape[-1], 1 / images.shape[-1], "float32")
    size = max(1, 2**22 // (images.shape[1] * images.shape[2]))
    return np.concatenate([to_bytes(rows @ (b @ grey) @ columns.T) for b in batches(images, size)])


def unit(rows: np.ndarray) -> np.ndarray:
    """Each row flattened, at a length of 1."""
    rows = rows.reshape(len(rows), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
