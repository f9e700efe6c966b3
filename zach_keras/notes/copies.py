"""Notes on images that are copies of one another. Each item is one group of copies."""

from collections.abc import Mapping, Sequence

from ..errors import counted
from .note import Note, Severity


def copies_across_splits(groups: Sequence[str], leaked: Mapping[str, tuple[int, int]]) -> Note:
    """`leaked` gives, for each held-out split, its copies of training images and its size."""
    detail = " ".join(
        f"{count} of {total} {split} images are copies of training images."
        for split, (count, total) in leaked.items()
        if count
    )
    summary = f"Duplicates across splits can flatter the scores: {counted(len(groups), 'group')}."
    return Note("copies_across_splits", summary, detail, groups, Severity.WARNING)


def copies_with_other_labels(groups: Sequence[str]) -> Note:
    summary = f"Duplicates with different labels: {counted(len(groups), 'group')}."
    return Note("copies_with_other_labels", summary, items=groups, severity=Severity.CAUTION)


def copies_within_a_split(groups: Sequence[str]) -> Note:
    summary = f"Duplicates within one split and class: {counted(len(groups), 'group')}."
    return Note("copies_within_a_split", summary, items=groups)
