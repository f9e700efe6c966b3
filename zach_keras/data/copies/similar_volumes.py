"""Pairs of volumes that show one scan: with noise, on another scale, mirrored or quarter-turned."""

import numpy as np
import scipy

from ...decoding.resize import resize
from ...inputs.stores import Images
from .digests import mirrored, mirrors
from .thumbnails import slices, unit

SAME = 0.97
"""The least correlation of two volumes' detail."""
NOISY, APART = 0.75, 0.2
"""`NOISY` is enough if the two are under `APART` times as far apart as their look-alikes."""
_PROPOSED = 0.9
_SIDE, _COARSE_SIDE = 20, 6
_LEAST_VOXELS = 400
"""Smaller volumes have too little detail to tell a copy from a look-alike."""
_NEIGHBOURS = 3


def _detail(volume: np.ndarray) -> np.ndarray:
    """Return local contrast, evened out so that texture counts as much as a few strong edges."""
    fine = volume - scipy.ndimage.gaussian_filter(volume, 1, axes=(0, 1, 2))
    energy = scipy.ndimage.gaussian_filter(fine**2, 1.5, axes=(0, 1, 2))
    return fine / np.sqrt(energy + (0.02 * volume.std()) ** 2 + 0.01)


def similar_volume_pairs(parts: list[Images]) -> np.ndarray:
    """Return the rows (i, j) of near-duplicates, numbered through all the parts."""
    sides = [min(side, _SIDE) for side in parts[0].shape[1:4]]
    if np.prod(sides) < _LEAST_VOXELS:
        return np.empty((0, 2), int)
    detail, coarse = [], []
    for volume in (volume for part in parts for volume in part):
        small = resize(volume, sides).mean(axis=-1, keepdims=True)
        detail.append(_detail(small).astype("float16"))
        coarse.append(resize(small - small.mean(), [min(n, _COARSE_SIDE) for n in sides]))
    stored, pairs = unit(np.array(coarse)), []
    for way in mirrors(sides):
        queries = unit(np.array([mirrored(volume, *way) for volume in coarse]))
        for part in slices(len(queries), 256):
            scores, rows = queries[part] @ stored.T, np.arange(len(queries))[part]
            scores[np.arange(len(rows)), rows] = -2
            for row, likeness in zip(rows, scores, strict=True):
                order = np.argsort(-likeness)[:-1]
                for other in order[:_NEIGHBOURS][likeness[order[:_NEIGHBOURS]] >= _PROPOSED]:
                    look_alike = order[min(max(4, len(likeness) // 10), len(order) - 1)]
                    stands_out = 1 - likeness[other] < APART * (1 - likeness[look_alike])
                    both = unit(np.array([mirrored(detail[row], *way), detail[other]], "float32"))
                    if both[0] @ both[1] >= (NOISY if stands_out else SAME):
                        pairs.append((row, other))
    return np.array(pairs, int).reshape(-1, 2)
