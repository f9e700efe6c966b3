"""Extending a split to more images, without moving those that have a part already.

Parts are numbered. Part `TRAINING` is never tested, and each higher number is a test set, a
validation set or a fold. A unit is a patient together with any copies of their images.
"""

from collections.abc import Sequence

import numpy as np

NEW, TRAINING = -1, 0

_MOST_GROWTH = 1.5
"""A tested part may grow to this many times its share, to keep units that now straddle it."""


def extended(
    known: np.ndarray,
    units: np.ndarray,
    members: np.ndarray,
    chosen: np.ndarray,
    shares: Sequence[float],
    seed: int,
) -> np.ndarray:
    """Give each row a part, so that no unit is divided and each class keeps the parts' shares.

    Args:
        known: Each row's earlier part, or `NEW`.
        units: Each row's unit.
        members: For each row and class, whether the row has the class.
        chosen: Whether a model chose each row as hard. Such rows are never tested, so they
            count towards no share, and they take a new unit to `TRAINING` if they must.
        shares: The share of the rows that each part should have.
        seed: Fixes the order in which new units are placed.
    """
    units, wanted = np.unique(units, return_inverse=True)[1], np.asarray(shares, "float64")
    unit_count, is_known = units.max() + 1, known != NEW
    classes = np.zeros((unit_count, members.shape[1]))
    np.add.at(classes, units[~chosen], members[~chosen])
    earlier = np.zeros((unit_count, len(wanted)), int)
    np.add.at(earlier, (units[is_known], known[is_known]), 1)

    parts = _earlier_parts(earlier, np.bincount(units, ~chosen), wanted)
    has_chosen = np.bincount(units, chosen) > 0
    # Among folds, a unit is trained on whichever it joins, so its other rows can still be tested.
    only_trains = has_chosen if wanted[TRAINING] else ~classes.any(axis=1)
    parts[(parts == NEW) & only_trains] = TRAINING
    held = np.array([classes[parts == part].sum(axis=0) for part in range(len(wanted))])
    rarity = 1 / np.maximum(classes.sum(axis=0), 1)
    for unit in np.random.RandomState(seed).permutation(np.flatnonzero(parts == NEW)):
        parts[unit] = _neediest_part(held, classes[unit], rarity, wanted)
        held[parts[unit]] += classes[unit]
    return parts[units]


def _earlier_parts(earlier: np.ndarray, sizes: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Find each unit's earlier part from where its rows were. A new unit gets `NEW`.

    A unit can straddle parts, as when a patient's id was corrected. It then stays tested, unless
    so many straddle that little would be left to train on.
    """
    part_counts = (earlier > 0).sum(axis=1)
    parts = np.where(part_counts == 1, earlier.argmax(axis=1), NEW)
    filled = np.array([sizes[parts == part].sum() for part in range(len(shares))])
    limits = _MOST_GROWTH * shares * sizes.sum()
    straddling = np.flatnonzero(part_counts > 1)
    trained_share = earlier[straddling, TRAINING] / earlier[straddling].sum(axis=1)
    for unit in straddling[np.argsort(trained_share, kind="stable")]:
        tested_parts = 1 + np.argsort(-earlier[unit, 1:], kind="stable")
        fitting = [
            part
            for part in tested_parts
            if earlier[unit, part] and filled[part] + sizes[unit] <= limits[part]
        ]
        parts[unit] = fitting[0] if fitting else (shares * sizes.sum() - filled).argmax()
        filled[parts[unit]] += sizes[unit]
    return parts


def _neediest_part(
    held: np.ndarray, unit: np.ndarray, rarity: np.ndarray, shares: np.ndarray
) -> int:
    """The part that is furthest short of its share of a unit's classes. Rare ones count most."""
    placed = held.sum(axis=0)
    shortfall = shares[:, None] * (placed + unit) - held
    # A part that lacks a class takes it as soon as another part has it.
    shortfall += (held == 0) * placed * (placed + unit)
    overall = shares * placed.sum() - held.sum(axis=1)
    need = shortfall @ (unit * rarity) + 1e-9 * overall
    return int(np.where(shares > 0, need, -np.inf).argmax())
