"""Seeded, stratified splits that keep each group on one side."""

import warnings
from collections.abc import Sequence

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from ..errors import InputError, arg, counted
from .dataset import Split
from .sampling import memberships

Rows = tuple[np.ndarray, np.ndarray]


def check_classes(split: Split, names: Sequence[str], least: int = 2) -> None:
    """Raise unless there are two classes, each with at least `least` images and groups."""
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
    units, counts = _counts_by_unit(split, names)
    totals = counts.sum(axis=0)
    wanted = np.clip(np.rint(totals * share), 1, totals - 1)
    held, chosen = np.zeros(len(totals)), np.zeros(len(counts), bool)
    order = (
        _rare_first(counts, random) if split.labels.ndim > 1 else random.permutation(len(counts))
    )
    # A unit is taken if it brings the test side closer to its target, or brings it a new class.
    for unit in order:
        after = held + counts[unit]
        closer = (np.abs(after - wanted) - np.abs(held - wanted)) @ (1 / totals) < 0
        if (closer or (counts[unit][held == 0] > 0).any()) and (after < totals).all():
            held, chosen[unit] = after, True
    if (held[: len(names)] == 0).any():
        raise InputError(
            f"No split by group leaves class {names[int(held.argmin())]!r} on both sides. "
            f"Add groups, or try another {arg('seed')}."
        )
    return np.flatnonzero(~chosen[units]), np.flatnonzero(chosen[units])


def _counts_by_unit(split: Split, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """Each image's unit, and each unit's images of each class; and of none, if any has none."""
    groups = np.arange(len(split)) if split.groups is None else split.groups
    units = np.unique(groups, return_inverse=True)[1]
    counts = np.zeros((units.max() + 1, len(names) + 1))
    np.add.at(counts, units, memberships(split.labels, len(names)))
    return units, counts if counts[:, -1].any() else counts[:, :-1]


def _rare_first(counts: np.ndarray, random: np.random.RandomState) -> np.ndarray:
    """The units by their rarest finding, which must be placed while there is still room."""
    order = random.permutation(len(counts))
    rarity = np.where(counts > 0, counts.sum(axis=0), np.inf).min(axis=1)
    return order[np.argsort(rarity[order], kind="stable")]


def _finding_folds(split: Split, names: Sequence[str], count: int, seed: int) -> np.ndarray:
    """Each unit goes to the fold that has least of its findings, the rare ones counting most."""
    units, counts = _counts_by_unit(split, names)
    shares, held = counts / counts.sum(axis=0), np.zeros((count, counts.shape[1]))
    fold_of = np.zeros(len(counts), int)
    order = np.random.RandomState(seed).permutation(len(counts))
    for unit in order[np.argsort(-np.square(shares[order]).sum(axis=1), kind="stable")]:
        fold_of[unit] = (held @ shares[unit] ** 2 + 1e-9 * held.sum(axis=1)).argmin()
        held[fold_of[unit]] += shares[unit]
    return fold_of[units]


def folds(split: Split, names: Sequence[str], count: int, seed: int) -> list[Rows]:
    """For each fold, the rows to train on and those to test on."""
    if count < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {count}.")
    check_classes(split, names)
    if split.labels.ndim > 1:
        fold_of = _finding_folds(split, names, count, seed)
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
