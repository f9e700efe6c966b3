"""How images differ from a model's training images, in words: as a group, and one by one."""

import functools

import numpy as np

from ..data.familiarity import Familiar, descriptions_of, measures
from ..inputs import pictures_of
from ..inputs.stores import Images

LEAST_GROUP = 10
"""A group needs this many patients, or images of unknown patients, for its mean to count."""
_DISTANCE, _LIMIT_SHARE = 2.8, 0.22
"""A group has shifted if its mean lies this many deviations away. One class alone lies up to 2.6
away. Few training images give a poor centre, so it must also be this share of `Familiar.limit`."""
_MOST_WORDS = 3


def _means_by(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    _, owners, counts = np.unique(groups, return_inverse=True, return_counts=True)
    sums = np.zeros((len(counts), rows.shape[1]))
    np.add.at(sums, owners, rows)
    return sums / counts[:, None]


@functools.cache
def _names(shape: tuple[int, ...]) -> np.ndarray:
    """Name each column in the description of a picture of this shape."""
    named = measures(np.zeros((1, *shape), "float32"))
    return np.array([name for name, part in named for _ in range(part.shape[1])])


def _in_words(familiar: Familiar, description: np.ndarray, names: np.ndarray) -> str:
    """Name the clearest differences, each measured against its spread among the training images."""
    change, spreads = description - familiar.centre, familiar.spreads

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


def drift(familiar: Familiar, descriptions: np.ndarray) -> float:
    """Measure how far a group's mean lies from the training images'. Above 1, it has shifted."""
    white = (descriptions - familiar.centre) @ familiar.whitening
    # Chance alone adds the variance of a mean to its squared distance.
    squared = np.square(white.mean(axis=0)).sum() - white.var(axis=0, ddof=1).sum() / len(white)
    return float(np.sqrt(max(squared, 0)) / max(_DISTANCE, _LIMIT_SHARE * familiar.limit))


class Compared:
    """Some images, set against a model's training images.

    Attributes:
        descriptions: For each row, the mean over its pictures.
        flags: Which rows are unfamiliar.
    """

    def __init__(self, familiar: Familiar, images: Images) -> None:
        pictures = pictures_of(images)
        each = descriptions_of(pictures.images, familiar.stride)
        self.descriptions = _means_by(each, pictures.owners)
        self.flags = pictures.mostly(familiar.flags(each))
        self._familiar, self._names = familiar, _names(tuple(pictures.images.shape[1:]))

    def reasons(self) -> list[str]:
        """Say why each row is unfamiliar. A familiar row gets a blank."""

        def reason(row: np.ndarray) -> str:
            return "blank" if row[0] < 0.5 else _in_words(self._familiar, row, self._names)

        pairs = zip(self.descriptions, self.flags, strict=True)
        return [reason(row) if is_flagged else "" for row, is_flagged in pairs]

    def shift(self, patients: np.ndarray | None) -> str | None:
        """Say how the images differ as a group, or give None if they do not."""
        units = self.descriptions if patients is None else _means_by(self.descriptions, patients)
        if len(units) < LEAST_GROUP or drift(self._familiar, units) <= 1:
            return None
        return _in_words(self._familiar, units.mean(axis=0), self._names)
