"""Unlabelled images to train on, less those that have to do with images that are held out."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.copies.search import Copies
from ..data.dataset import Split, objects
from ..data.reader import Inputs
from ..data.signature import Signature
from ..data.unlabelled import load_inputs
from ..decoding.files import FileFacts
from ..decoding.rule import Decoding
from ..errors import InputError
from ..notes import Note
from ..notes import protocols as say
from ..sources.columns import header_key, patient_rank
from ..sources.manifest import Item
from ..sources.patients import NOBODY, patient_key
from ..sources.reading import Reading

_SHARED_OPTIONS = ("skip_bad", "verbose", "encoding")
_MOST_WORDS = 5


def _key(text: str) -> str:
    """Reduce an id to its words, whatever separates them."""
    return " ".join(map(patient_key, re.findall(r"[^\W_]+", patient_key(text))))


def _possible_ids(item: Item, facts: FileFacts, pattern: str) -> Iterator[str]:
    """Yield all that could name a file's patient. Its path counts unless its row names one."""
    yield from (item.patient, facts.patient)
    for header, cell in item.columns.items():
        if patient_rank(header) is not None or header_key(header) == header_key(pattern):
            yield cell
    if item.listed and patient_key(item.patient) not in NOBODY:
        return
    *folders, name = (item.relative or item.name).split("/")
    yield from Path(item.path).absolute().parts[-3:-1]
    for part in (*folders, name):
        words = _key(part).split()
        for start, count in itertools.product(range(len(words)), range(1, _MOST_WORDS + 1)):
            yield " ".join(words[start : start + count])
        yield from re.findall(r"\d{3,}", part)
    try:
        match = re.search(pattern, Path(item.path).as_posix()) if pattern else None
    except re.error:  # It is a column's name.
        match = None
    yield (match and match[min(1, match.re.groups)]) or ""


def _ties(items: Sequence[Item]) -> set[str]:
    return {tie for item in items if item.path for tie in (item.group, item.key[0])} - {""}


def as_split(inputs: Inputs, decoding: Decoding) -> Split:
    """Hold unlabelled images as a split, with labels that mean nothing."""
    return Split(
        inputs.images,
        np.zeros(len(inputs.images), int),
        np.array(inputs.names, object),
        files=None if inputs.files is None else np.fromiter(inputs.files, object),
        decoding=decoding,
        items=objects(list(map(tuple, inputs.items))) if inputs.items else None,
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Pool:
    """Unlabelled images.

    Attributes:
        split: The images, with labels that mean nothing.
        ids: For each row, the ids that its patient might have.
        left_out: Notes on the images that were left out.
    """

    split: Split
    ids: Sequence[set[str]]
    left_out: tuple[Note, ...]

    @classmethod
    def read(cls, source: Any, signature: Signature, **options: Any) -> "Pool":
        """Read images as a model with this signature would, with the labelled data's options."""
        stored = signature.reading
        reading = Reading(stored=stored, **{k: options[k] for k in _SHARED_OPTIONS if k in options})
        inputs = load_inputs(source, signature.decoding, reading, signature.known_classes)
        pool = cls.of(as_split(inputs, signature.decoding), signature)
        for row_ids, patient in zip(pool.ids, inputs.patients, strict=False):
            row_ids.add(_key(patient))
        return dataclasses.replace(pool, left_out=tuple(inputs.notes))

    @classmethod
    def of(cls, split: Split, signature: Signature) -> "Pool":
        """Find the ids that the patients of these images might have."""
        ids: list[set[str]] = [set() for _ in range(len(split))]
        files = () if split.files is None else split.files
        pattern = signature.reading.get("group_by", "")
        for row_ids, items, first in zip(ids, split.listed_items, files, strict=False):
            for item, facts in zip(items, (first, *first.others), strict=False):
                row_ids.update(map(_key, _possible_ids(item, facts, pattern)))
        return cls(split, ids, ())

    def relations(self, held: Split) -> dict[str, np.ndarray]:
        """Mark the rows that share a patient, a file or a case with these images."""
        related = {}
        ids = set(held.patients)
        if "numbered_by" in held.reading:  # An unlabelled image may not say which site it is from.
            ids |= {patient.rpartition("/")[2] for patient in ids}
        if patients := set(map(_key, ids)) - {""}:
            related["patients"] = np.array([bool(row_ids & patients) for row_ids in self.ids])
        # Another region of a held-out file, or another image in its row of a table.
        ties = set().union(*map(_ties, held.listed_items))
        related["files"] = np.array([bool(_ties(row) & ties) for row in self.split.listed_items])
        are_named_cases = any(item.case for row in held.listed_items for item in row)
        if are_named_cases and not held.has_patients:
            related["cases"] = np.isin(self.split.names(), held.names())
        return related

    def without(self, held: Split, role: str) -> "Pool":
        """Leave out the copies of these images, and their patients' images.

        `role` names the held-out images in the notes, as "tested" does.
        """
        originals = Copies.find({"held": held, "pool": self.split}).originals
        related = {"images": np.isin(originals["pool"], originals["held"]), **self.relations(held)}
        notes, out = list(self.left_out), np.zeros(len(self.split), bool)
        for relation, rows in related.items():
            if names := list(itertools.compress(self.split.names(), rows & ~out)):
                notes.append(say.unlabelled_left_out(names, relation, role))
            out |= rows
        kept = np.flatnonzero(~out).tolist()
        return Pool(self.split.take(kept), [self.ids[row] for row in kept], tuple(notes))

    def without_tested(self, tested: Split) -> "Pool":
        if not (rest := self.without(tested, "tested")).split:
            raise InputError(
                "Every unlabelled image is a tested one, or of a tested patient. Give others."
            )
        return rest

    @property
    def notes(self) -> list[Note]:
        return [*self.left_out, say.unlabelled_trained_on(len(self.split))]
