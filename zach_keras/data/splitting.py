"""Seeded, stratified splits that keep each group on one side."""

import re
import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..errors import InputError, abbreviated, arg, counted
from .dataset import Split
from .sampling import memberships

Rows = tuple[np.ndarray, np.ndarray]

_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+\s*\S{0,4}")
"""A number, perhaps with a unit."""


def check_classes(split: Split, names: Sequence[str], least: int = 2) -> None:
    """Raise unless there are two classes, each with at least `least` images and groups."""
    split = split.as_classes(names)
    names = split.class_names
    if len(names) < 2:
        raise InputError(
            f"There is only one class, {names[0]!r}. A classifier needs at least two: "
            "use one folder a class, or several labels in the CSV."
        )
    units = np.arange(len(split)) if split.groups is None else split.groups
    unit = split.kind.name if split.groups is None else "group"
    columns = memberships(split.labels, len(names)).T
    counts = {name: len(set(units[column])) for name, column in zip(names, columns, strict=False)}
    if short := {name: count for name, count in counts.items() if count < least}:
        if len(short) > max(10, len(names) / 2) and all(map(_NUMBER.fullmatch, names)):
            raise InputError(
                f"The labels look like measurements: {len(names):,} different numbers, such as "
                f"{', '.join(names[:3])}. Give {arg('task', 'regression')}, or name a column of "
                f"classes with {arg('label_column')}."
            )
        shortfall = abbreviated(
            [f"{n!r} has {counted(count, unit)}" for n, count in short.items()], 5
        )
        ungroup = ""
        if split.groups is not None:
            ungroup = f" A group is a patient, unless {arg('group_by', 'none')} is given."
        raise InputError(
            f"Too few to both train and test: class {shortfall}. Each class needs at least {least} "
            f"{unit}s. Add some, or leave the class out with {arg('ignore_label')}.{ungroup}"
        )


def check_share(share: float) -> None:
    if not 0 < share < 1:
        raise InputError(f"The test share must lie between 0 and 1, not {share}.")


def check_fold_count(count: int) -> None:
    if count < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {count}.")


def hold_out(split: Split, names: Sequence[str], seed: int, share: float = 0.2) -> Rows:
    """Return the rows to train on, and about `share` of each class to test on."""
    check_share(share)
    check_classes(split, names)
    split = split.as_classes(names)
    names = split.class_names
    if split.labels.ndim > 1:
        tested = _spread_findings(split, names, [1 - share, share], seed) == 1
    else:
        tested = _held_of_each_class(split, names, share, seed)
    members = memberships(split.labels, len(names))[:, :-1]
    if not (both := members[tested].any(axis=0) & members[~tested].any(axis=0)).all():
        raise InputError(
            f"No split by group leaves class {names[int(both.argmin())]!r} on both sides. "
            f"Add groups, or try another {arg('seed')}."
        )
    return np.flatnonzero(~tested), np.flatnonzero(tested)


def _held_of_each_class(split: Split, names: Sequence[str], share: float, seed: int) -> np.ndarray:
    units, counts = _counts_by_unit(split, names)
    totals = counts.sum(axis=0)
    wanted = np.clip(np.rint(totals * share), 1, totals - 1)
    held, is_held = np.zeros(len(totals)), np.zeros(len(counts), bool)
    # A unit is taken if it brings the test side closer to its target, or brings it a new class.
    for unit in np.random.RandomState(seed).permutation(len(counts)):
        after = held + counts[unit]
        closer = (np.abs(after - wanted) - np.abs(held - wanted)) @ (1 / totals) < 0
        if (closer or (counts[unit][held == 0] > 0).any()) and (after < totals).all():
            held, is_held[unit] = after, True
    return is_held[units]


def _counts_by_unit(split: Split, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Return each image's unit, and each unit's count of each class.

    If any image has no class, a last column counts those.
    """
    groups = np.arange(len(split)) if split.groups is None else split.groups
    units = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((units.max() + 1, len(names) + 1))
    np.add.at(counts, units, memberships(split.labels, len(names)))
    return units, counts if counts[:, -1].any() else counts[:, :-1]


def _spread_findings(
    split: Split, names: Sequence[str], sizes: Sequence[float], seed: int
) -> np.ndarray:
    """Return each row's side. A unit goes where its findings lack most, the rare ones first."""
    units, counts = _counts_by_unit(split, names)
    shares, held = counts / counts.sum(axis=0), np.zeros((len(sizes), counts.shape[1]))
    side_of, room = np.zeros(len(counts), int), np.array(sizes)[:, None]
    order = np.random.RandomState(seed).permutation(len(counts))
    for unit in order[np.argsort(-np.square(shares[order]).sum(axis=1), kind="stable")]:
        fullness = np.where(held > 0, (held + shares[unit] / 2) / room, -10)
        side_of[unit] = (fullness @ shares[unit] ** 2 + 1e-9 * held.sum(axis=1)).argmin()
        held[side_of[unit]] += shares[unit]
    return side_of[units]


def folds(split: Split, names: Sequence[str], count: int, seed: int) -> list[Rows]:
    """Return, for each fold, the rows to train on and those to test on."""
    check_fold_count(count)
    check_classes(split, names)
    split = split.as_classes(names)
    names = split.class_names
    if split.labels.ndim > 1:
        fold_of = _spread_findings(split, names, [1 / count] * count, seed)
    elif split.groups is None:
        order = np.random.RandomState(seed).permutation(len(split))
        fold_of = np.empty(len(split), int)
        fold_of[order[np.argsort(split.labels[order], kind="stable")]] = (
            np.arange(len(split)) % count
        )
    else:
        fold_of = _group_folds(split, count, seed)
    if len(set(fold_of.tolist())) < count:
        raise InputError(f"There are too few images or groups for {count} folds. Use fewer.")
    pairs = [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in range(count)]
    for train, _ in pairs:
        present = memberships(split.labels[train], len(names))[:, :-1].any(axis=0)
        if absent := np.flatnonzero(~present).tolist():
            raise InputError(
                f"All of class {names[min(absent)]!r} falls in one fold. "
                f"Add groups, or try another {arg('seed')}."
            )
    return pairs


def _group_folds(split: Split, count: int, seed: int) -> np.ndarray:
    fold_of = np.zeros(len(split), int)
    splitter = StratifiedGroupKFold(count, shuffle=True, random_state=seed)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # A rare class may miss some folds.
            for fold, (_, test) in enumerate(splitter.split(fold_of, split.labels, split.groups)):
                fold_of[test] = fold
    except ValueError as error:
        raise InputError(f"Cannot make {count} folds: {error} Use fewer.") from error
    return fold_of
