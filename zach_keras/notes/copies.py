"""Notes on images that are copies of one another."""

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


def images_seen_before(names: Sequence[str], total: int, noun: str, how: str) -> Note:
    """`how` is a value of `inference.seen.USES`."""
    return Note(
        "images_seen_before",
        f"{len(names)} of these {total} {noun}s, or copies of them, {how}.",
        "The model may do better on them than on new ones.",
        names,
        Severity.WARNING,
    )


def patients_seen_before(patients: Sequence[str]) -> Note:
    return Note(
        "patients_seen_before",
        f"{counted(len(patients), 'patient')} here had the same id in training.",
        "If they are the same people, the model does better on them than on new ones.",
        patients,
        Severity.WARNING,
    )
