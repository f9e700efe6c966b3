"""Judging a proposed copy: the source is warped to fit it, and their fine detail is compared."""

import functools

import numpy as np

from .thumbnails import SIDE, even_steps, gaussian_means, unit

SAME = 0.92
"""The least correlation of the aligned detail of an image and its copy."""

_HOPELESS = 0.5
"""A pair is given up if it correlates less after one step. Of 2,500 copies, the least had 0.61."""
_BLURS = (1.5, 1.0, 0.7, 0.7)
"""The blur, in pixels, of each step of the alignment."""
_FINE_SIDE = 80
"""A source is enlarged to this side, so that bilinear sampling blurs it no further."""

_STEPS = (even_steps(SIDE) - 0.5).astype("float32")
_GRID = np.array([_STEPS.repeat(SIDE), np.tile(_STEPS, SIDE), np.ones(SIDE**2)], "float32")
"""The (row, column, 1) of each pixel, measured from the centre."""
_DISC = np.flatnonzero(np.hypot(_GRID[0], _GRID[1]) < 0.44)
"""The pixels that count. Turning an image loses its corners."""
_POINTS = _GRID[:, _DISC].copy()


def are_copies(sources: np.ndarray, copies: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Align pairs of thumbnails by the Lucas-Kanade method, and return which are one picture.

    Args:
        sources, copies: The two thumbnails of each pair.
        poses: A first guess at the affine map from each copy to its source, as (pairs, 2, 3).
    """
    sources, copies = sources.astype("float32"), copies.astype("float32")
    details = _detail(_blurred(copies, 0.6))
    poses = _refined(sources, copies, poses, _BLURS[0])
    found = _agreement(sources, details, poses) >= _HOPELESS
    if found.any():
        sources, copies, details, poses = (x[found] for x in (sources, copies, details, poses))
        for width in _BLURS[1:]:
            poses = _refined(sources, copies, poses, width)
        found[found] = _agreement(sources, details, poses) >= SAME
    return found


@functools.cache
def _blur(width: float, side: int) -> np.ndarray:
    return gaussian_means(even_steps(side), SIDE, width)


@functools.cache
def _mirrored_blur(width: float) -> np.ndarray:
    """Return the matrix of a Gaussian filter that mirrors the image at its edges."""
    offsets = np.arange(-4 * width, 4 * width + 1).astype(int)
    weights = np.exp(-0.5 * (offsets / width) ** 2)
    padded = np.pad(np.eye(SIDE), ((offsets[-1], offsets[-1]), (0, 0)), "symmetric")
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(offsets), axis=0)
    return (windows @ weights / weights.sum()).astype("float32")


def _filtered(images: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Apply a matrix along both axes of each image."""
    return matrix @ (images.reshape(-1, SIDE) @ matrix.T).reshape(len(images), SIDE, -1)


def _blurred(images: np.ndarray, width: float, side: int = SIDE) -> np.ndarray:
    return _filtered(images, _blur(width, side))


def _sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Return the bilinear values of each square image at its (2, points) places."""
    side = images.shape[-1]
    exact = ((places + 0.5) * side - 0.5).clip(0, side - 1.001)
    corner = np.floor(exact)
    down, across = (exact - corner).swapaxes(0, 1)
    first = (corner[:, 0] * side + corner[:, 1]).astype(np.intp)
    first += np.arange(len(images))[:, None] * side**2
    pixels = images.ravel()
    top, top_right, bottom, bottom_right = (pixels[n:].take(first) for n in (0, 1, side, side + 1))
    top += (top_right - top) * across
    bottom += (bottom_right - bottom) * across
    return top + (bottom - top) * down


def _refined(
    sources: np.ndarray, copies: np.ndarray, poses: np.ndarray, width: float
) -> np.ndarray:
    """Take one Gauss-Newton step on the six numbers of each pose, and on a gain and an offset."""
    moved = _sampled(_blurred(sources, width, _FINE_SIDE), poses @ _POINTS)
    fixed = _blurred(copies, width).reshape(len(copies), -1)
    basis = np.empty((len(copies), 8, len(_DISC)), "float32")
    for start, neighbour in ((0, SIDE), (3, 1)):  # The slopes down and across.
        slope = (fixed.take(_DISC + neighbour, 1) - fixed.take(_DISC - neighbour, 1)) * (SIDE / 2)
        np.multiply(slope[:, None], _POINTS, out=basis[:, start : start + 3])
    basis[:, 6], basis[:, 7] = fixed.take(_DISC, 1) - 128, 1
    normal = (basis @ basis.swapaxes(1, 2)).astype("float64") + 1e-3 * np.eye(8)
    step = np.linalg.solve(normal, basis @ moved[..., None])[..., 0]
    change = (step[:, :6] / np.maximum(step[:, 6:7], 0.2)).reshape(-1, 2, 3)
    change = change.clip((-0.08, -0.08, -0.04), (0.08, 0.08, 0.04))
    return (poses - poses[:, :, :2] @ change).astype("float32")


def _detail(images: np.ndarray) -> np.ndarray:
    """Return fine contrast, evened out so that texture counts as much as a few strong edges."""
    fine = images - _filtered(images, _mirrored_blur(1))
    evened = fine / np.sqrt(_filtered(fine**2, _mirrored_blur(2)) + 0.25)
    return unit(evened.reshape(len(images), -1).take(_DISC, 1))


def _agreement(sources: np.ndarray, details: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """Return the correlation of each warped source's detail with that of its copy."""
    warped = _sampled(_blurred(sources, 0.6, _FINE_SIDE), poses @ _GRID)
    return np.vecdot(_detail(warped.reshape(sources.shape)), details)
