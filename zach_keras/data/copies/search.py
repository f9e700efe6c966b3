"""Images that are copies of one another, and keeping them on one side of a split."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ...inputs import parts_of
from ...inputs.stores import Images, batches, taken
from ...notes import Note
from ...notes import copies as notes
from ...tasks import Task
from ..dataset import Split
from .digests import DIGEST, digests
from .similar_images import similar_pairs
from .similar_volumes import similar_volume_pairs

Member = tuple[str, int]
"""The name of a split, and a row of it."""


def _aspects(split: Split, images: Images) -> np.ndarray:
    """Return the width over the height of each flat image, as its file has it."""
    files = () if split.files is None else (f for one in split.files for f in (one, *one.others))
    aspects = [file.width / file.height for file in files for _ in range(file.frames)]
    of_arrays = np.full(len(images), images.shape[2] / images.shape[1])
    return np.array(aspects) if len(aspects) == len(images) else of_arrays


def _identical_pairs(splits: Sequence[Split]) -> np.ndarray:
    """Return the rows (i, j) of parts that have the same pixels, in any mirror."""
    parts = [parts_of(split.images) for split in splits]
    sums = [
        np.concatenate([b.reshape(len(b), -1).sum(1, "uint32") for b in batches(part.images)])
        for part in parts
    ]
    # Only a row with a part whose sum of pixels recurs can have a twin, so few need hashing.
    values, counts = np.unique(np.concatenate(sums), return_counts=True)
    hashes = [np.zeros(len(some), DIGEST) for some in sums]
    for split, part, some, found in zip(splits, parts, sums, hashes, strict=True):
        rows = np.unique(part.owners[np.isin(some, values[counts > 1])])
        if len(rows):
            found[np.isin(part.owners, rows)] = digests(taken(split.images, rows))
    exact = np.concatenate(hashes)
    _, first, inverse = np.unique(exact, return_index=True, return_inverse=True)
    return np.c_[np.arange(len(exact)), first[inverse]][exact != 0]


def _similar_images(splits: Sequence[Split]) -> np.ndarray:
    images = [parts_of(split.images).images for split in splits]
    return similar_pairs(images, np.concatenate(list(map(_aspects, splits, images))))


def _similar_volumes(splits: Sequence[Split]) -> np.ndarray:
    return similar_volume_pairs([split.images for split in splits])


SIMILAR_PAIRS = {"image": _similar_images, "case": _similar_images, "volume": _similar_volumes}
"""For each kind of input, the search for near copies among the parts of some splits."""


def _components(count: int, *keys: np.ndarray, pairs: np.ndarray | None = None) -> np.ndarray:
    """Number the groups of rows that any key or pair links, however indirectly, in their order."""
    edges = [np.empty((0, 2), int) if pairs is None else pairs]
    for key in keys:
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        edges.append(np.c_[np.arange(count), first[inverse]])
    rows, columns = np.concatenate(edges).T
    # Each row points at the lowest row that it is known to be linked to. SciPy's function for this
    # takes longer to import than a small data set takes to read.
    lowest = np.arange(count)
    while (lowest[rows] != lowest[columns]).any():
        ends = np.sort([lowest[rows], lowest[columns]], axis=0)
        np.minimum.at(lowest, ends[1], ends[0])
        while (lowest != lowest[lowest]).any():
            lowest = lowest[lowest]
    return np.unique(lowest, return_inverse=True)[1]


@dataclasses.dataclass(frozen=True, eq=False)
class Copies:
    """Identical and near-identical images, among all the splits of a data set.

    Attributes:
        originals: For each split, a number for each image, which its copies share.
        identical: Such numbers, but shared only by identical pixels, in any mirror.
    """

    splits: Mapping[str, Split]
    originals: Mapping[str, np.ndarray]
    identical: Mapping[str, np.ndarray]

    @classmethod
    def find(cls, splits: Mapping[str, Split]) -> "Copies":
        """Search all the splits at once. Two cases count as copies if they share an image."""
        parts = [parts_of(split.images) for split in splits.values()]
        ends = np.cumsum([0, *map(len, splits.values())])
        owners = np.concatenate([p.owners + start for p, start in zip(parts, ends, strict=False)])
        same = owners[_identical_pairs(list(splits.values()))]
        kind = next(iter(splits.values())).kind
        similar = owners[SIMILAR_PAIRS[kind.name](list(splits.values()))]
        near, identical = (
            dict(zip(splits, np.split(_components(ends[-1], pairs=pairs), ends[1:]), strict=False))
            for pairs in (np.vstack([same, similar]), same)
        )
        return cls(splits, near, identical)

    def groups(self) -> list[list[Member]]:
        by_original: dict[int, list[Member]] = {}
        for name, numbers in self.originals.items():
            for row, number in enumerate(numbers.tolist()):
                by_original.setdefault(number, []).append((name, row))
        return [members for members in by_original.values() if len(members) > 1]

    def joined(self, name: str, identical_only: bool = False) -> Split:
        """Return a split whose groups also join copies, or the split itself if it has none."""
        split, keys = (
            self.splits[name],
            (self.identical if identical_only else self.originals)[name],
        )
        if len(np.unique(keys)) == len(split):
            return split
        patients = () if split.groups is None else (split.groups,)
        return dataclasses.replace(split, groups=_components(len(split), keys, *patients))

    def name_of(self, member: Member) -> str:
        split, row = self.splits[member[0]], member[1]
        return f"{member[0]} row {row}" if split.paths is None else split.paths[row]

    def label_of(self, member: Member, task: Task) -> str:
        return task.texts(self.splits[member[0]].labels[member[1]][None])[0]

    def notes(self, task: Task) -> list[Note]:
        """Report copies across splits, those with different labels, and the rest."""
        across, conflicting, others = [], [], []
        for members in self.groups():
            line = " = ".join(
                f"{self.name_of(m)} ({m[0]}, {self.label_of(m, task)})" for m in members[:6]
            )
            leaks = len({name for name, _ in members}) > 1
            differs = len({self.label_of(member, task) for member in members}) > 1
            if leaks:
                across.append(line)
            if differs:
                conflicting.append(line)
            if not leaks and not differs:
                others.append(line)
        trained = self.originals.get("train", ())
        leaked = {
            name: (int(np.isin(numbers, trained).sum()), len(numbers))
            for name, numbers in self.originals.items()
            if name != "train"
        }
        found = [notes.copies_across_splits(across, leaked)] if across else []
        found += [notes.copies_with_other_labels(conflicting)] if conflicting else []
        return found + ([notes.copies_within_a_split(others)] if others else [])
