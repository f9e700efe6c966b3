"""Images whose pixels are identical, at the size that the model sees."""

import dataclasses
import hashlib
from collections.abc import Mapping, Sequence

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .dataset import Split
from .decoding.files import listed


def fingerprints(split: Split) -> np.ndarray:
    digests = (
        hashlib.blake2b(image.tobytes(), digest_size=12).hexdigest() for image in split.images
    )
    return np.fromiter(digests, "S24", len(split))


def keeping_copies_together(split: Split) -> Split:
    """The split with groups that also join identical images; unchanged if there are none."""
    same = np.unique(fingerprints(split), return_inverse=True)[1]
    if same.max() + 1 == len(split):
        return split
    if split.groups is None:
        return dataclasses.replace(split, groups=same)
    groups = np.unique(split.groups, return_inverse=True)[1]
    edges = coo_array((np.ones(len(split)), (same, groups + len(split))), (2 * len(split),) * 2)
    return dataclasses.replace(split, groups=connected_components(edges, directed=False)[1][same])


def duplicate_notes(splits: Mapping[str, Split], class_names: Sequence[str]) -> list[str]:
    """Report duplicates across splits, those with different labels, and the rest."""
    seen: dict[bytes, list[tuple[str, int]]] = {}
    for name, split in splits.items():
        for row, key in enumerate(fingerprints(split)):
            seen.setdefault(key, []).append((name, row))

    def describe(name: str, row: int) -> str:
        split = splits[name]
        where = f"row {row}" if split.paths is None else split.paths[row]
        return f"{where} ({name}, {class_names[split.labels[row]]})"

    across, conflicting, others = [], [], []
    for copies in (copies for copies in seen.values() if len(copies) > 1):
        line = " = ".join(describe(*copy) for copy in copies[:6])
        leaks = len({name for name, _ in copies}) > 1
        differs = len({splits[name].labels[row] for name, row in copies}) > 1
        across += [line] * leaks
        conflicting += [line] * differs
        others += [line] * (not leaks and not differs)
    kinds = (
        ("Duplicates across splits, which can flatter the scores", across, 50),
        ("Duplicates with different labels", conflicting, 50),
        ("Duplicates within one split and class", others, 5),
    )
    return [listed(f"{kind}: {len(lines)}.", lines, limit) for kind, lines, limit in kinds if lines]
