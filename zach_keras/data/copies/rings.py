"""An image's local contrast on rings about its centre, as harmonics.

Turning or mirroring an image changes the harmonics' phases and not their strengths. Harmonics are
arrays of (rings, 2, harmonics, images), with real and imaginary parts on the second axis. The
images come last, so that each operation runs along long rows.
"""

import functools
import itertools

import numpy as np

from .thumbnails import SIDE, even_steps, gaussian_means

_DIRECTIONS = [way for way in itertools.product((-1, 0, 1), repeat=2) if any(way)]
CROPS = [
    *((scale, np.zeros(2)) for scale in (1.0, 0.94, 0.88, 0.8, 0.72)),
    *((0.94, 0.02 * np.array(way)) for way in _DIRECTIONS),
    *((0.9, 0.04 * np.array(way)) for way in _DIRECTIONS),
]
"""The share of each side that a copy may keep, and how far its centre may have moved."""

_RADII, _ANGLES, _HARMONICS = np.linspace(0.06, 0.39, 8), 32, 11
_TURNS = 96
_FINE, _WIDE = 1.5, 3
"""Local contrast is the difference of two Gaussian means, of these widths in pixels."""
_HIGHEST_FREQUENCY = 24
"""This frequency is in half periods across the image.

The finer Gaussian passes under 2% of any higher one.
"""

_COSINES = np.cos(np.pi * np.outer(np.arange(SIDE), even_steps(SIDE))).astype("float32")
_COSINES /= np.linalg.norm(_COSINES, axis=1, keepdims=True)
_FREQUENCIES = np.hypot(*np.indices((SIDE, SIDE))).ravel()
_LOWEST_FIRST = np.argsort(_FREQUENCIES, kind="stable")


def spectra(thumbnails: np.ndarray) -> np.ndarray:
    """Return the cosine transforms, as (frequencies, images), from the lowest frequency on.

    The rings see only the low ones, so they take a third of the work that the pixels would.
    """
    transformed = _COSINES @ thumbnails.astype("float32") @ _COSINES.T
    return transformed.reshape(len(thumbnails), -1).T[_LOWEST_FIRST]


@functools.cache
def _sampler(crop: int) -> np.ndarray:
    """Return the matrix from a spectrum to the local contrast at each point of a crop's rings."""
    scale, centre = CROPS[crop]
    points = scale * _RADII[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    places = 0.5 + centre[:, None] + [points.real.ravel(), points.imag.ravel()]
    kept = _LOWEST_FIRST[: np.count_nonzero(_HIGHEST_FREQUENCY / scale >= _FREQUENCIES)]

    def means(width: float) -> np.ndarray:
        down, across = gaussian_means(places, SIDE, width * scale) @ _COSINES.T
        return down[:, kept // SIDE] * across[:, kept % SIDE]

    return means(_FINE) - means(_WIDE)


@functools.cache
def _waves(count: int) -> np.ndarray:
    """Return the cosines and then the sines of each harmonic, at so many even angles."""
    phases = np.outer(1 + np.arange(_HARMONICS), np.arange(count)) * 2 * np.pi / count
    return np.vstack([np.cos(phases), -np.sin(phases)]).astype("float32")


def _signed_root(values: np.ndarray) -> np.ndarray:
    roots = np.abs(values)
    return np.copysign(np.sqrt(roots, out=roots), values, out=roots)


def harmonics(spectrum: np.ndarray, crop: int) -> np.ndarray:
    """Return a crop's harmonics at a length of 1, without the means that look-alikes share."""
    sampler, count = _sampler(crop), spectrum.shape[1]
    rings = _signed_root(sampler @ spectrum[: sampler.shape[1]]).reshape(-1, _ANGLES, count)
    waves = (_waves(_ANGLES) * np.sqrt(_RADII, dtype="float32")[:, None, None]) @ rings
    waves /= np.sqrt(np.einsum("rhn,rhn->n", waves, waves)) + 1e-6
    return waves.reshape(len(_RADII), 2, _HARMONICS, count)


def invariants(waves: np.ndarray) -> np.ndarray:
    """Return each image's row of strengths, and of agreements with the next two rings."""
    products = [
        np.einsum("rphn,rphn->rhn", waves[gap:], waves[: len(waves) - gap]) for gap in (0, 1, 2)
    ]
    return _signed_root(np.concatenate(products)).reshape(-1, waves.shape[-1]).T


def best_turns(sources: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest correlation of each pair of harmonics, and the turn that gives it."""
    (real_real, real_imag), (imag_real, imag_imag) = np.einsum("rphn,rqhn->pqhn", sources, copies)
    # A turn multiplies the source by the conjugate of the copy, and a mirror by the copy itself.
    turned = [real_real + imag_imag, imag_real - real_imag]
    mirrored = [real_real - imag_imag, imag_real + real_imag]
    both = np.array([turned, mirrored]).reshape(2, 2 * _HARMONICS, -1)
    scores = np.hstack(both.swapaxes(1, 2) @ _waves(_TURNS))
    turns = scores.argmax(axis=1)
    return scores[np.arange(len(turns)), turns], turns


def poses(crops: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """Return the affine maps (pairs, 2, 3) of crops and turns. Places count from the centre."""
    scales, centres = (np.array(values)[crops] for values in zip(*CROPS, strict=True))
    angles, mirror = 2 * np.pi * turns / _TURNS, np.where(turns < _TURNS, 1, -1)
    cos, sin = scales * np.cos(angles), scales * np.sin(angles)
    rows = [[cos, -sin * mirror, centres[:, 0]], [sin, cos * mirror, centres[:, 1]]]
    return np.moveaxis(np.array(rows, "float32"), -1, 0)
