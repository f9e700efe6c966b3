"""Putting grades in order."""

import dataclasses
import re
from collections.abc import Sequence

import numpy as np

from ...errors import InputError, abbreviated, arg
from ..dataset import Dataset, content_checksum
from .labels import clean, spelling_key
from .listing import Reading


def _order(names: Sequence[str], reading: Reading, known: Sequence[str]) -> list[str]:
    if (given := reading.class_order) is not None:
        texts = given.split(",") if isinstance(given, str) else list(map(str, given))
        keys = [spelling_key(clean(text)) for text in texts]
        if len(set(keys)) < len(keys):
            raise InputError(f"{arg('class_order')} names a grade twice: {', '.join(texts)}.")
        if lacking := [name for name in names if spelling_key(name) not in keys]:
            raise InputError(
                f"{arg('class_order')} lacks {abbreviated(list(map(repr, lacking)))}. "
                f"Name every grade, or leave some out with {arg('ignore_label')}."
            )
        return sorted(names, key=lambda name: keys.index(spelling_key(name)))
    if set(names) <= set(known):
        return sorted(names, key=known.index)
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", spelling_key(name)) for name in names):
        raise InputError(
            f"The order of these grades is not known: {abbreviated(names)}. Give it from the "
            f"mildest, as in {arg('class_order', 'none,mild,severe')}."
        )
    return sorted(names, key=lambda name: float(spelling_key(name)))


def graded(dataset: Dataset, reading: Reading, known: Sequence[str]) -> Dataset:
    """The data with its classes in order, as an ordinal task."""
    old = dataset.class_names
    names = tuple(_order(old, reading, known))
    index = np.array(list(map(names.index, old)))
    same = names == old
    return dataset.with_splits(
        lambda split: dataclasses.replace(split, labels=index[split.labels]),
        class_names=names,
        task="ordinal",
        checksum=dataset.checksum
        if same
        else content_checksum(class_names=[dataset.checksum, *names]),
        inferred={**dataset.inferred, "grades": " < ".join(names)},
    )
