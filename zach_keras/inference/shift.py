"""How images differ from a model's training images, in words: as a group, and one by one."""

import numpy as np

from ..data.familiarity import Familiar, describe, measures
from ..inputs import pictures_of
from ..inputs.stores import Images, batches, taken

LEAST_GROUP = 10
"""Patients, or images of unknown patients. The mean of fewer says little."""
_MOST_ROWS = 1000
_DISTANCE, _LIMIT_SHARE = 2.8, 0.22
"""A group has shifted if its mean lies this many deviations away. One class alone lies up to 2.6
away. Few training images give a poor centre, so it must also be this share of `Familiar.limit`."""
_MOST_WORDS = 3


def _means_by(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    _, owners, counts = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), rows.shape[1]))
    np.add.at(sums, owners, rows)
    return sums / counts[:, None]


def described(images: Images) -> tuple[np.ndarray, np.ndarray]:
    """The mean description of each row's pictures, and the name of each column."""
    pictures, owners = pictures_of(images)
    rows = np.vstack([describe(part.astype("float32")) for part in batches(pictures, 64)])
    named = measures(pictures[:1].astype("float32"))
    names = np.array([name for name, part in named for _ in range(part.shape[1])])
    return _means_by(rows, owners), names


def _in_words(familiar: Familiar, description: np.ndarray, names: np.ndarray) -> str:
    """The clearest differences, each measured against its spread among the training images."""
    change, spreads = description - familiar.centre, np.linalg.inv(familiar.whitening)

    def mean_of(name: str) -> np.ndarray:
        return (names == name) / max(1, (names == name).sum())

    scales = {
        ("darker", "brighter"): mean_of("brightness"),
        ("lower contrast", "higher contrast"): mean_of("contrast"),
        ("coarser texture", "finer texture"): mean_of("fine edges") - mean_of("coarse edges"),
        ("fewer colours", "more varied colours"): mean_of("colours"),
    }
    tints = np.eye(len(names))[names == "tint"]
    for colour, weights in zip(("red", "green", "blue"), tints, strict=False):
        scales[f"less {colour}", f"more {colour}"] = weights
    sizes = {}
    for (less, more), weights in scales.items():
        deviations = change @ weights / (np.linalg.norm(spreads @ weights) + 1e-9)
        sizes[more if deviations > 0 else less] = abs(deviations)
    layout = (change / np.linalg.norm(spreads, axis=0))[names == "layout"]
    sizes["another layout"] = np.sqrt(np.mean(layout**2))
    clearest = sorted(sizes, key=lambda words: -sizes[words])[:_MOST_WORDS]
    clear = [words for words in clearest if sizes[words] >= sizes[clearest[0]] / 2]
    return ", ".join(clear)


def reasons(familiar: Familiar, images: Images, flags: np.ndarray) -> list[str]:
    """For each row that is flagged as unfamiliar, why. For the others, a blank."""
    texts, rows = [""] * len(flags), np.flatnonzero(flags)
    if len(rows):
        descriptions, names = described(taken(images, rows))
        for row, description in zip(rows, descriptions, strict=True):
            is_blank = description[0] < 0.5
            texts[row] = "blank" if is_blank else _in_words(familiar, description, names)
    return texts


def drift(familiar: Familiar, descriptions: np.ndarray) -> float:
    """How far a group's mean lies from the training images'. Above 1, it has shifted."""
    white = (descriptions - familiar.centre) @ familiar.whitening
    # Chance alone adds the variance of a mean to its squared distance.
    squared = np.square(white.mean(axis=0)).sum() - white.var(axis=0, ddof=1).sum() / len(white)
    return float(np.sqrt(max(squared, 0)) / max(_DISTANCE, _LIMIT_SHARE * familiar.limit))


def group_shift(familiar: Familiar, images: Images, patients: np.ndarray | None) -> str | None:
    """How these images as a group differ from the training images, if they do."""
    rows = np.sort(np.random.RandomState(0).permutation(len(images))[:_MOST_ROWS])
    units = rows if patients is None else np.unique(patients[rows], return_inverse=True)[1]
    if len(set(units)) < LEAST_GROUP:
        return None
    descriptions, names = described(taken(images, rows))
    descriptions = _means_by(descriptions, units)
    if drift(familiar, descriptions) <= 1:
        return None
    return _in_words(familiar, descriptions.mean(axis=0), names)
