"""Seeded few-shot sampling."""

import numpy as np

from ..errors import InputError, abbreviated, arg
from ..tasks import marks
from .dataset import Dataset


def few_shot_rows(dataset: Dataset, shots: int, seed: int) -> np.ndarray:
    """Draw `shots` rows of each class from the train split, and return them in order.

    The draw depends on the labels and the seed alone, so every model gets the same images, and a
    smaller sample lies inside a larger one. `RandomState` is used because NumPy keeps its stream
    the same in every release. An image with several findings counts for each, and `shots` images
    without any are added.
    """
    if shots < 1:
        raise InputError(f"The number of shots must be at least 1, not {shots}.")
    train = dataset.split("train").as_classes(dataset.class_names)
    counts = train.counts(len(train.class_names))
    if counts.min() < shots:
        pairs = zip(train.class_names, counts, strict=True)
        short = abbreviated([f"class {name!r} has {n}" for name, n in pairs if n < shots])
        fix = (
            f"Use {arg('shots', int(counts.min()))} or fewer."
            if counts.min()
            else "Give each class some training images."
        )
        raise InputError(
            f"{dataset.name} has too few training images for {shots} a class: {short}. {fix}"
        )
    return rows_by_class(train.labels, shots, np.random.RandomState(seed))


def memberships(labels: np.ndarray, classes: int | None = None) -> np.ndarray:
    """Mark the classes that each image has. A last column marks the images that have none."""
    present = marks(labels, classes or labels.max() + 1) == 1
    return np.c_[present, ~present.any(axis=1)]


def rows_by_class(labels: np.ndarray, each: int, random: np.random.RandomState) -> np.ndarray:
    """Draw up to `each` random rows of every class, in order."""
    order = random.permutation(len(labels))
    by_class = [order[column][:each] for column in memberships(labels[order]).T]
    return np.unique(np.concatenate(by_class))
