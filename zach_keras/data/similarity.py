"""Finding pairs of images that show one picture: saved again, resized, cropped or brightened.

Each image is described coarsely as it is, and as it would be under a few crops. An inverted index
proposes its nearest neighbours, so no table of all pairs is made. Each proposal is then aligned,
and judged on its fine detail, which different patients do not share however alike their outlines.
"""

import itertools
from collections.abc import Iterator

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.ndimage import gaussian_filter

from .decoding.resize import to_bytes
from .stores import Images, batches

SIDE = 40
LEAST_SIDE = 20
"""Smaller images have too little detail to tell a copy from a look-alike."""

PROPOSED = 0.6
SAME = 0.92
"""The least correlation of two images' coarse descriptions, and then of their aligned detail."""

_MARGINS = ((0.0, 0.0), (0.04, 0.04), (0.08, 0.0), (0.0, 0.08))
_CROPS = np.array([*itertools.product(_MARGINS, repeat=2), ((0.08, 0.08),) * 2], "float32")
"""(crop, axis, end): the share cut from each end of each axis."""

_OUTLINE, _SAME_OUTLINE = 24, 0.8
_GRID = 12
_DIMENSIONS = 48
_NEIGHBOURS = 3
_CELL = 500
_PROBED_CELLS = 4
_SAMPLE = 10_000
_BATCH = 1024


def _comparable(images: Images) -> bool:
    return images.ndim == 4 and min(images.shape[1:3]) >= LEAST_SIDE


def similar_pairs(parts: list[Images]) -> np.ndarray:
    """Rows (i, j) of near-duplicates, numbered through all the parts."""
    if not _comparable(parts[0]):
        return np.empty((0, 2), int)
    small = np.concatenate([_thumbnails(b) for part in parts for b in batches(part, _BATCH)])
    pairs, crops = _proposals(small)
    scores = [
        _agreement(small[pairs[part, 0]], small[pairs[part, 1]], _CROPS[crops[part]])
        for part in _slices(len(pairs), 128)
    ]
    return pairs[np.concatenate([[], *scores]) >= SAME]


def outlines(images: Images) -> np.ndarray:
    """For each image, the packed signs of its local contrast, which saving or resizing keeps."""
    if not _comparable(images):
        return np.zeros((len(images), 0), "uint8")
    rows, wide = (_sampler(np.full(2, 0.05, "float32"), _OUTLINE, SIDE, w) for w in (0.7, 1.4))
    small = (_thumbnails(batch).astype("float32") for batch in batches(images, _BATCH))
    signs = [rows @ values @ rows.T > wide @ values @ wide.T + 0.01 for values in small]
    return np.packbits(np.concatenate(signs).reshape(len(images), -1), axis=1)


def share_outline(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """For each of `some`, whether one of the `others` is all but the same."""
    found = np.zeros(len(some), bool)

    def centred(packed: np.ndarray) -> np.ndarray:
        bits = np.unpackbits(packed, axis=1).astype("float32")
        return _unit(bits - bits.mean(axis=1, keepdims=True))

    for part in _slices(len(some) if some.size else 0, 4 * _BATCH):
        ours = centred(some[part])
        for theirs in _slices(len(others), 4 * _BATCH):
            found[part] |= (ours @ centred(others[theirs]).T).max(axis=1) >= _SAME_OUTLINE
    return found


def _slices(count: int, size: int) -> Iterator[slice]:
    return (slice(start, start + size) for start in range(0, count, size))


def _sampler(margins: np.ndarray, count: int, side: int, width: float) -> np.ndarray:
    """Matrices (..., count, side) that take Gaussian means at even steps between two margins."""
    start, length = margins[..., :1], 1 - margins.sum(axis=-1, keepdims=True)
    centres = (start + length * (np.arange(count, dtype="float32") + 0.5) / count) * side - 0.5
    distances = (centres[..., None] - np.arange(side, dtype="float32")) / np.float32(width)
    weights = np.exp(-0.5 * np.minimum(distances**2, 40))
    return weights / weights.sum(axis=-1, keepdims=True)


def _thumbnails(images: np.ndarray) -> np.ndarray:
    rows, columns = (
        _sampler(np.zeros(2, "float32"), SIDE, side, 0.5 * max(1, side / SIDE))
        for side in images.shape[1:3]
    )
    grey = images @ np.full(images.shape[-1], 1 / images.shape[-1], "float32")
    return to_bytes(rows @ grey @ columns.T)


def _unit(rows: np.ndarray) -> np.ndarray:
    rows = rows.reshape(len(rows), -1)
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def _coarse(small: np.ndarray, crop: np.ndarray) -> np.ndarray:
    """Local contrast on a grid, away from the edges, where a crop and its source differ."""
    inner = crop + 0.12 * (1 - crop.sum(axis=1, keepdims=True))
    scale = SIDE * (1 - crop.mean() * 2) / 24
    (rows, columns), (wide_rows, wide_columns) = (
        _sampler(inner, _GRID, SIDE, width * scale) for width in (0.9, 1.8)
    )
    values = small.astype("float32")
    contrast = rows @ values @ columns.T - wide_rows @ values @ wide_columns.T
    return _unit(np.sign(contrast) * np.sqrt(np.abs(contrast)))


def _proposals(small: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs (i, j) in which j looks like a crop of i, and the number of that crop."""
    random = np.random.RandomState(0)
    chosen = random.permutation(len(small))[:_SAMPLE]
    sample = _coarse(small[chosen], _CROPS[0])
    # What all images share is damped, by a whitening that a small sample cannot take to extremes.
    moments = sample.T @ sample + np.eye(_GRID**2, dtype="float32") * (1 + len(sample) / 100)
    energy, directions = np.linalg.eigh(moments)
    kept = slice(-_DIMENSIONS if len(small) > _CELL else 0, None)
    projection = directions[:, kept] / np.sqrt(energy[kept])

    def describe(crop: np.ndarray) -> np.ndarray:
        parts = (_coarse(small[part], crop) for part in _slices(len(small), _BATCH))
        return np.concatenate([_unit(part @ projection) for part in parts])

    stored = describe(_CROPS[0])
    cells = max(1, len(small) // _CELL)
    centres = _unit(kmeans2(stored[chosen], stored[chosen[:cells]], missing="warn")[0])
    members = _by_cell(stored, centres, _PROBED_CELLS)
    found = []
    for number, crop in enumerate(_CROPS):
        queries = describe(crop)
        for asking, held in zip(_by_cell(queries, centres, 1), members, strict=True):
            for part in _slices(len(asking) if len(held) else 0, 256):
                rows = asking[part]
                scores = queries[rows] @ stored[held].T
                own = np.searchsorted(held, rows).clip(max=len(held) - 1)
                scores[held[own] == rows, own[held[own] == rows]] = -1
                for _ in range(1 if number else _NEIGHBOURS):
                    best = np.arange(len(rows)), scores.argmax(axis=1)
                    entries = np.c_[scores[best], rows, held[best[1]], np.full(len(rows), number)]
                    found.append(entries[scores[best] >= PROPOSED])
                    scores[best] = -1
    table = np.concatenate(found)
    table = table[np.argsort(-table[:, 0], kind="stable"), 1:].astype(int)
    table = table[np.sort(np.unique(np.sort(table[:, :2]), axis=0, return_index=True)[1])]
    table = table[np.argsort(table[:, 0], kind="stable")]
    rank = np.arange(len(table)) - np.searchsorted(table[:, 0], table[:, 0])
    return table[rank < _NEIGHBOURS, :2], table[rank < _NEIGHBOURS, 2]


def _by_cell(descriptions: np.ndarray, centres: np.ndarray, count: int) -> list[np.ndarray]:
    """For each centre, the rows, in order, that have it among their `count` nearest."""
    count = min(count, len(centres))
    nearest = np.concatenate(
        [
            np.argpartition(-descriptions[part] @ centres.T, count - 1)[:, :count].ravel()
            for part in _slices(len(descriptions), _BATCH)
        ]
    )
    order = np.argsort(nearest, kind="stable")
    return np.split(order // count, np.searchsorted(nearest[order], np.arange(1, len(centres))))


def _agreement(sources: np.ndarray, copies: np.ndarray, crops: np.ndarray) -> np.ndarray:
    """The correlation of fine detail once each source is cropped to fit its copy (Lucas-Kanade)."""
    source, copy, crops = sources.astype("float32"), copies.astype("float32"), crops.copy()
    inner = np.s_[:, 4:-4, 4:-4]
    place = ((np.arange(SIDE, dtype="float32") + 0.5) / SIDE)[4:-4]

    def cropped(values: np.ndarray, margins: np.ndarray, width: float) -> np.ndarray:
        samplers = _sampler(margins, SIDE, SIDE, width)
        return samplers[..., 0, :, :] @ values @ samplers[..., 1, :, :].swapaxes(-1, -2)

    whole = np.zeros((2, 2), "float32")
    for width in (1.5, 1.0, 0.7, 0.7):
        fixed, moved = cropped(copy, whole, width), cropped(source, crops, width)
        down, across = (slope[inner] * SIDE for slope in np.gradient(fixed, axis=(1, 2)))
        shifts = [down * (1 - place[:, None]), -down * place[:, None], across * (1 - place)]
        terms = [*shifts, -across * place, fixed[inner] - 128, np.ones_like(down)]
        basis = np.stack(terms, axis=1).reshape(len(copy), len(terms), -1)
        normal = (basis @ basis.swapaxes(1, 2)).astype("float64") + 1e-3 * np.eye(len(terms))
        step = np.linalg.solve(normal, basis @ moved[inner].reshape(len(copy), -1, 1))[..., 0]
        change = step[:, :4] / np.maximum(step[:, 4:5], 0.2)
        crops -= change.clip(-0.04, 0.04).reshape(-1, 2, 2)
    first, second = (
        _detail(values)[inner]
        for values in (cropped(source, crops, 0.6), cropped(copy, whole, 0.6))
    )
    return (_unit(first) * _unit(second)).sum(axis=1)


def _detail(values: np.ndarray) -> np.ndarray:
    """Fine contrast, evened out so that texture counts as much as a few strong edges."""
    fine = values - gaussian_filter(values, (0, 1, 1))
    return fine / np.sqrt(gaussian_filter(fine**2, (0, 2, 2)) + 0.25)
