"""Seeded, stratified splits that keep each group on one side."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..errors import InputError, arg, counted
from .dataset import Split

Rows = tuple[np.ndarray, np.ndarray]


def check_classes(split: Split, names: Sequence[str], least: int = 2) -> None:
    """Raise unless there are two classes, each with at least `least` images and groups."""
    if len(names) < 2:
        raise InputError(
            f"There is only one class, {names[0]!r}. A classifier needs at least two: "
            "use one folder a class, or several labels in the CSV."
        )
    units = np.arange(len(split)) if split.groups is None else split.groups
    unit = "image" if split.groups is None else "group"
    counts = {name: len(set(units[split.labels == index])) for index, name in enumerate(names)}
    if short := {name: count for name, count in counts.items() if count < least}:
        found = ", ".join(f"{name!r} has {counted(count, unit)}" for name, count in short.items())
        ungroup = ""
        if split.groups is not None:
            ungroup = f" Groups are patients; {arg('group_by', 'none')} splits by image instead."
        raise InputError(
            f"Too few to both train and test: class {found}. Each class needs at least {least} "
            f"{unit}s. Add some, or leave the class out with {arg('ignore_label')}.{ungroup}"
        )


def hold_out(split: Split, names: Sequence[str], seed: int, share: float = 0.2) -> Rows:
    """The rows to train on, and about `share` of each class to test on."""
    if not 0 < share < 1:
        raise InputError(f"The test share must lie between 0 and 1, not {share}.")
    check_classes(split, names)
    random = np.random.RandomState(seed)
    totals = np.bincount(split.labels, minlength=len(names))
    wanted = np.clip(np.rint(totals * share), 1, totals - 1)
    groups = np.arange(len(split)) if split.groups is None else split.groups
    units = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((units.max() + 1, len(names)))
    np.add.at(counts, (units, split.labels), 1)
    held, chosen = np.zeros(len(names)), np.zeros(len(counts), bool)
    # A unit is taken if it brings the test side closer to its target, or brings it a new class.
    for unit in random.permutation(len(counts)):
        after = held + counts[unit]
        closer = (np.abs(after - wanted) - np.abs(held - wanted)) @ (1 / totals) < 0
        if (closer or (counts[unit][held == 0] > 0).any()) and (after < totals).all():
            held, chosen[unit] = after, True
    if (held == 0).any():
        raise InputError(
            f"No split by group leaves class {names[int(held.argmin())]!r} on both sides. "
            f"Add groups, or try another {arg('seed')}."
        )
    return np.flatnonzero(~chosen[units]), np.flatnonzero(chosen[units])


def folds(split: Split, names: Sequence[str], count: int, seed: int) -> list[Rows]:
    """For each fold, the rows to train on and those to test on."""
    if count < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {count}.")
    check_classes(split, names)
    if split.groups is None:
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
        if absent := set(range(len(names))) - set(split.labels[train].tolist()):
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
