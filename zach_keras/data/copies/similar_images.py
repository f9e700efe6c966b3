"""Pairs of images that show one picture: saved again, resized, cropped, brightened or turned.

Each image's local contrast is sampled on rings about its centre. The strengths of the rings'
harmonics do not change as it is turned or mirrored, so an index of them proposes pairs, and their
phases give the angle. Each proposal is then aligned, and judged on its fine detail, which different
patients do not share however alike their outlines.
"""

import functools
import itertools

import numpy as np
from scipy.ndimage import gaussian_filter

from ...common import on_all_cores
from ...inputs.stores import Images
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
SAME = 0.92
"""The least correlation of two images' rings, and then of their aligned detail."""

_DIRECTIONS = [way for way in itertools.product((-1, 0, 1), repeat=2) if any(way)]
_CROPS = [
    *((scale, np.zeros(2)) for scale in (1.0, 0.94, 0.88, 0.8, 0.72)),
    *((0.94, 0.02 * np.array(way)) for way in _DIRECTIONS),
    *((0.9, 0.04 * np.array(way)) for way in _DIRECTIONS),
]
"""The share of each side that a copy may keep, and how far its centre may have moved."""
_RADII, _ANGLES, _HARMONICS = np.linspace(0.06, 0.39, 8), 32, 11
_TURNS = 96
_DIMENSIONS = 64
_NEIGHBOURS = 3
_SAMPLE = 10_000
_OBLONG = 1.08
"""From this aspect on, a turned image differs too much from the turned thumbnail."""


def similar_pairs(parts: list[Images], aspects: np.ndarray) -> np.ndarray:
    """Rows (i, j) of near-duplicates, numbered through all the parts.

    `aspects` are their widths over their heights, before they were stretched.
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
    scores = on_all_cores(
        lambda part: _agreement(small[pairs[part, 0]], small[pairs[part, 1]], poses[part]),
        slices(len(pairs), 32),
    )
    return pairs[np.concatenate([[], *scores]) >= SAME]


@functools.cache
def _ring_sampler(crop: int) -> np.ndarray:
    """(pixels, rings x angles): local contrast, in a crop."""
    scale, centre = _CROPS[crop]
    points = scale * _RADII[:, None] * np.exp(2j * np.pi * np.arange(_ANGLES) / _ANGLES)
    places = 0.5 + centre[:, None] + [points.real.ravel(), points.imag.ravel()]
    fine, wide = (
        np.einsum("pr,pc->rcp", *gaussian_means(places, SIDE, width * scale)) for width in (1.5, 3)
    )
    return (fine - wide).reshape(SIDE**2, -1)


def _harmonics(small: np.ndarray, crop: int) -> np.ndarray:
    """Complex (images, rings, harmonics), of length 1. A ring's mean is what look-alikes share."""
    contrast = small.reshape(len(small), -1).astype("float32") @ _ring_sampler(crop)
    rings = (np.sign(contrast) * np.sqrt(np.abs(contrast))).reshape(len(small), len(_RADII), -1)
    waves = np.fft.rfft(rings)[..., 1 : 1 + _HARMONICS] * np.sqrt(_RADII, dtype="float32")[:, None]
    return unit(waves).reshape(waves.shape)


def _invariants(waves: np.ndarray) -> np.ndarray:
    """Each harmonic's strength, and how it agrees with the same one in the next two rings."""
    products = [(waves[:, gap:] * waves[:, :-gap].conj()).real for gap in (1, 2)]
    roots = [np.sign(product) * np.sqrt(np.abs(product)) for product in products]
    return np.concatenate([np.abs(waves), *roots], axis=1).reshape(len(waves), -1)


def _best_turns(sources: np.ndarray, copies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rings' highest correlation, and at which turn. From `_TURNS` on, it is mirrored."""
    spectra = np.stack([(sources * other).sum(axis=1) for other in (copies.conj(), copies)], axis=1)
    phases = np.outer(1 + np.arange(_HARMONICS), np.arange(_TURNS)) * 2 * np.pi / _TURNS
    scores = (spectra.reshape(-1, _HARMONICS) @ np.exp(1j * phases).astype("complex64")).real
    scores = scores.reshape(len(sources), 2 * _TURNS)
    return scores.max(axis=1), scores.argmax(axis=1)


def _proposals(small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (i, j) in which j looks like a crop of i, and the affine maps from j to i."""

    def harmonics(crop: int) -> np.ndarray:
        return np.concatenate([_harmonics(small[part], crop) for part in slices(len(small), BATCH)])

    whole = harmonics(0)
    sample = _invariants(whole[np.random.RandomState(0).permutation(len(small))[:_SAMPLE]])
    # What all images share is damped, by a whitening that a small sample cannot take to extremes.
    centre = sample.sum(axis=0) / (len(sample) + 10)
    moments = (sample - centre).T @ (sample - centre)
    energy, directions = np.linalg.eigh(moments + np.eye(len(centre)) * (1 + len(sample) / 100))
    kept = slice(-_DIMENSIONS if len(small) > _SAMPLE else 0, None)
    projection = (directions[:, kept] / np.sqrt(energy[kept])).astype("float32")

    def described(waves: np.ndarray) -> np.ndarray:
        parts = (_invariants(waves[part]) - centre for part in slices(len(waves), BATCH))
        return np.concatenate([unit(part @ projection) for part in parts])

    index, table = InvertedIndex(described(whole)), np.empty((0, 5))
    for crop in range(len(_CROPS)):
        waves = harmonics(crop) if crop else whole
        queries, entries = described(waves), [table]
        pairs = index.pairs(queries, _NEIGHBOURS)
        for sources, copies in (pairs[part].T for part in slices(len(pairs), 4 * BATCH)):
            scores, turns = _best_turns(waves[sources], whole[copies])
            likeness = scores + (queries[sources] * index.vectors[copies]).sum(axis=1)
            rows = np.c_[likeness, sources, copies, np.full(len(turns), crop), turns]
            entries.append(rows[scores >= PROPOSED])
        table = _likeliest(np.concatenate(entries))
    sources, copies, crops, turns = table[:, 1:].astype(int).T
    return np.c_[sources, copies], _poses(crops, turns)


def _likeliest(table: np.ndarray) -> np.ndarray:
    """Of rows that start (likeness, i, j), the best for each pair, and a few pairs for each i."""
    table = table[np.argsort(-table[:, 0], kind="stable")]
    pairs = np.sort(table[:, 1:3]).astype("int64") @ [2**32, 1]
    table = table[np.sort(np.unique(pairs, return_index=True)[1])]
    table = table[np.argsort(table[:, 1], kind="stable")]
    return table[np.arange(len(table)) - np.searchsorted(table[:, 1], table[:, 1]) < _NEIGHBOURS]


def _poses(crops: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """(pairs, 2, 3), on places that are measured from the centre."""
    scales, centres = (np.array(values)[crops] for values in zip(*_CROPS, strict=True))
    angles, mirror = 2 * np.pi * turns / _TURNS, np.where(turns < _TURNS, 1, -1)
    cos, sin = scales * np.cos(angles), scales * np.sin(angles)
    rows = [[cos, -sin * mirror, centres[:, 0]], [sin, cos * mirror, centres[:, 1]]]
    return np.moveaxis(np.array(rows, "float32"), -1, 0)


def _sampled(images: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Bilinear values of each square image at its (2, points) places."""
    side = images.shape[-1]
    exact = ((places + 0.5) * side - 0.5).clip(0, side - 1.001)
    corner = exact.astype("int32")
    down, across = (exact - corner).astype("float32").swapaxes(0, 1)
    first = (np.arange(len(images))[:, None] * side + corner[:, 0]) * side + corner[:, 1]
    pixels = images.ravel()
    top, bottom = (
        pixels[at] * (1 - across) + pixels[at + 1] * across for at in (first, first + side)
    )
    return top * (1 - down) + bottom * down


def _agreement(sources: np.ndarray, copies: np.ndarray, poses: np.ndarray) -> np.ndarray:
    """The correlation of fine detail once each source is warped to fit its copy (Lucas-Kanade).

    Only the central disc counts, since turning loses the corners.
    """
    steps, poses = (even_steps(SIDE) - 0.5).astype("float32"), poses.copy()
    grid = np.stack([*np.meshgrid(steps, steps, indexing="ij"), np.ones((SIDE, SIDE), "float32")])
    disc = np.hypot(grid[0], grid[1]) < 0.44
    points = grid[:, disc]

    def blurred(values: np.ndarray, width: float, side: int = SIDE) -> np.ndarray:
        means = gaussian_means(even_steps(side), SIDE, width)
        return means @ values.astype("float32") @ means.T

    for width in (1.5, 1.0, 0.7, 0.7):
        fixed, moved = blurred(copies, width), _sampled(blurred(sources, width, 80), poses @ points)
        slopes = np.stack([slope[:, disc] * SIDE for slope in np.gradient(fixed, axis=(1, 2))], 1)
        motions = (slopes[:, :, None] * points).reshape(len(copies), 6, -1)
        tones = np.stack([fixed[:, disc] - 128, np.ones_like(moved)], axis=1)
        basis = np.concatenate([motions, tones], axis=1)
        normal = (basis @ basis.swapaxes(1, 2)).astype("float64") + 1e-3 * np.eye(8)
        step = np.linalg.solve(normal, basis @ moved[..., None])[..., 0]
        change = (step[:, :6] / np.maximum(step[:, 6:7], 0.2)).reshape(-1, 2, 3)
        poses -= poses[:, :, :2] @ change.clip((-0.08, -0.08, -0.04), (0.08, 0.08, 0.04))
    warped = _sampled(blurred(sources, 0.6, 80), poses @ grid.reshape(3, -1))
    first, second = (
        _detail(x)[:, disc] for x in (warped.reshape(copies.shape), blurred(copies, 0.6))
    )
    return (unit(first) * unit(second)).sum(axis=1)


def _detail(values: np.ndarray) -> np.ndarray:
    """Fine contrast, evened out so that texture counts as much as a few strong edges."""
    fine = values - gaussian_filter(values, (0, 1, 1))
    return fine / np.sqrt(gaussian_filter(fine**2, (0, 2, 2)) + 0.25)
