"""Protocols for data in which some rows have their part of the split already.

A hold-out numbers its parts `TRAINING`, `TESTED` and `VALIDATION`. Folds count from 1.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ..data import splitting
from ..data.copies.search import Copies
from ..data.dataset import Dataset, Split
from ..data.kept_splits import NEW, TRAINING, extended
from ..data.sampling import memberships
from ..errors import InputError
from ..notes import Note
from ..notes import protocols as say
from .protocols import fold_names

TESTED, VALIDATION = 1, 2

CHOSEN_COLUMN, BY_MODEL = "chosen_by", "model"
"""The column and the cell that mark, in a table, an image that `review` offered as hard."""


def parts_by_split(dataset: Dataset) -> dict[str, int]:
    """Number the splits. Without a test split, the validation split is the one that is tested."""
    if dataset.val and not dataset.test:
        return {"train": TRAINING, "val": TESTED}
    return {"train": TRAINING, "val": VALIDATION, "test": TESTED}


def has_own_splits(dataset: Dataset) -> bool:
    return bool(dataset.val or dataset.test)


def own_splits(dataset: Dataset) -> np.ndarray:
    """The part of a hold-out that the data itself gives each row, or `NEW`."""
    if not has_own_splits(dataset):
        return np.full(len(dataset.labels), NEW)
    numbers = parts_by_split(dataset)
    return np.array(
        [
            # A table's row with a blank split is read into one, but does not state it.
            NEW if items and not any(item.split for item in items) else numbers[name]
            for name, split in dataset.splits()
            for items in split.listed_items
        ]
    )


def own_folds(dataset: Dataset, count: int) -> np.ndarray:
    """The fold that the data itself gives each row, or `NEW`. It must have just so many."""
    cells = np.asarray(dataset.columns.get("fold", np.full(len(dataset.labels), "")), str)
    names = fold_names(cells)
    numbers = {name: number for number, name in enumerate(names, 1) if len(names) == count}
    return np.array([numbers.get(cell, NEW) for cell in cells])


def marked_as_chosen(dataset: Dataset) -> np.ndarray:
    cells = dataset.columns.get(CHOSEN_COLUMN, [""] * len(dataset.labels))
    return np.array([str(cell).strip().lower() == BY_MODEL for cell in cells])


def shares_of(folds: int | None, test_share: float) -> list[float]:
    """The share of the rows that each part of a drawn split should have."""
    if folds is None:
        splitting.check_share(test_share)
        return [1 - test_share, test_share]
    splitting.check_fold_count(folds)
    return [0, *[1 / folds] * folds]


def completed(
    dataset: Dataset,
    copies: Copies,
    known: np.ndarray,
    chosen: np.ndarray,
    shares: Sequence[float],
    seed: int,
) -> tuple[np.ndarray, list[Note]]:
    """Give each row of unsplit data a part. Patients stay whole, and so do copies if they can.

    The arguments are those of `data.kept_splits.extended`.
    """
    whole = dataset.split("train")
    classes = whole.as_classes(dataset.class_names)
    members = memberships(classes.labels, len(classes.class_names))

    def parts_for(split: Split) -> np.ndarray:
        units = np.arange(len(split)) if split.groups is None else split.groups
        parts = extended(known, units, members, chosen, shares, seed)
        _check_parts(classes, parts, chosen, shares)
        return parts

    notes: list[Note] = []
    for identical_only in (False, True):
        joined = copies.joined("train", identical_only)
        if joined is copies.splits["train"]:
            break
        try:
            return parts_for(joined), [*notes, say.copies_kept_together(identical_only)]
        except InputError:
            notes.append(say.copies_not_kept_together(identical_only))
    return parts_for(whole), notes


def _check_parts(
    classes: Split, parts: np.ndarray, chosen: np.ndarray, shares: Sequence[float]
) -> None:
    """Raise unless each tested part has rows, and each fit has every class to learn from."""
    splitting.check_classes(dataclasses.replace(classes, groups=None), classes.class_names, 1)
    tested = [part for part, share in enumerate(shares) if share and part != TRAINING]
    if not all(((parts == part) & ~chosen).any() for part in tested):
        raise InputError(
            "Too few images are left to test on, since those that review chose are never tested. "
            "Label some that are picked at random."
        )
    trained = [parts == TRAINING] if shares[TRAINING] else [parts != part for part in tested]
    for rows in trained:
        present = memberships(classes.labels[rows], len(classes.class_names))[:, :-1].any(axis=0)
        if not present.all():
            raise InputError(
                f"In the split that is kept, all of {classes.class_names[present.argmin()]!r} is "
                "held out together, and none is left to learn from. Label more patients of that "
                "class, or draw a new split in an empty folder."
            )


def rearranged(dataset: Dataset, parts: np.ndarray, chosen: np.ndarray) -> Dataset:
    """Move rows into the splits of these parts. Chosen rows are dropped from held-out splits."""
    merged, is_used = dataset.merged(), (parts == TRAINING) | ~chosen
    splits = {}
    for name, part in parts_by_split(dataset).items():
        rows = np.flatnonzero((parts == part) & is_used)
        splits[name] = merged.split("train").take(rows) if len(rows) else None
    return dataclasses.replace(merged, **splits)  # type: ignore[arg-type]
