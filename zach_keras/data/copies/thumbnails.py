"""Small grey versions of images, in which copies are looked for."""

from collections.abc import Iterator

import numpy as np

from ...common import on_all_cores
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
    """Return weights (..., side) for means about these places, which run from 0 to 1."""
    distances = (centres[..., None] * side - 0.5 - np.arange(side)) / width
    weights = np.exp(-0.5 * np.minimum(distances**2, 40))
    return (weights / weights.sum(axis=-1, keepdims=True)).astype("float32")


def even_steps(count: int, margin: float = 0.0) -> np.ndarray:
    """Return the centres of so many equal cells between two margins."""
    return margin + (1 - 2 * margin) * (np.arange(count) + 0.5) / count


def thumbnails(images: Images) -> np.ndarray:
    """Stretch images to uint8 (count, SIDE, SIDE)."""
    rows, columns = (
        gaussian_means(even_steps(SIDE), side, 0.5 * max(1, side / SIDE))
        for side in images.shape[1:3]
    )
    grey = np.full(images.shape[-1], 1 / images.shape[-1], "float32")
    size = max(1, 2**18 // (images.shape[1] * images.shape[2]))

    def shrunk(batch: np.ndarray) -> np.ndarray:
        pixels = batch.reshape(-1, len(grey)).astype("float32") @ grey
        return to_bytes(rows @ pixels.reshape(batch.shape[:3]) @ columns.T)

    return np.concatenate(on_all_cores(shrunk, batches(images, size)))


def unit(rows: np.ndarray) -> np.ndarray:
    """Flatten each row, and scale it to a length of 1."""
    rows = rows.reshape(len(rows), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)
