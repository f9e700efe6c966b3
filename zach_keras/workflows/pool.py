"""Unlabelled images to train on, less those that have to do with images that are held out."""

import dataclasses
import itertools
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.copies.search import Copies
from ..data.dataset import Split
from ..data.unlabelled import load_inputs
from ..decoding.files import FileFacts
from ..errors import InputError
from ..models.signature import Signature
from ..notes import Note
from ..notes import protocols as say
from ..sources.columns import PATIENT, header_key
from ..sources.listing import Item, Reading
from ..sources.patients import NOBODY, patient_key

_SHARED_OPTIONS = ("skip_bad", "verbose", "encoding")
_MOST_WORDS = 5


def _key(text: str) -> str:
    """Reduce an id to its words, whatever separates them."""
    return " ".join(map(patient_key, re.findall(r"[^\W_]+", patient_key(text))))


def _possible_ids(item: Item, facts: FileFacts, pattern: str) -> Iterator[str]:
    """Yield all that could name a file's patient. Its path counts unless its row names one."""
    usual = {*itertools.chain(*PATIENT), header_key(pattern)}
    yield from (item.patient, facts.patient)
    yield from (cell for header, cell in item.columns.items() if header_key(header) in usual)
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
    left_out: tuple[Any, ...]

    @classmethod
    def read(cls, source: Any, signature: Signature, **options: Any) -> "Pool":
        """Read images as a model with this signature would, with the labelled data's options."""
        stored = signature.reading
        reading = Reading(stored=stored, **{k: options[k] for k in _SHARED_OPTIONS if k in options})
        inputs = load_inputs(source, signature.decoding, reading, signature.known_classes)
        split = Split(
            inputs.images,
            np.zeros(len(inputs.images), int),
            np.array(inputs.names, object),
            files=None if inputs.files is None else np.fromiter(inputs.files, object),
            decoding=signature.decoding,
        )
        ids: list[set[str]] = [set() for _ in inputs.names]
        for row_ids, patient in zip(ids, inputs.patients, strict=False):
            row_ids.add(patient)
        for row_ids, items, first in zip(ids, inputs.items, inputs.files or (), strict=False):
            for item, facts in zip(items, (first, *first.others), strict=True):
                row_ids.update(_possible_ids(item, facts, stored.get("group_by", "")))
        return cls(split, [set(map(_key, row_ids)) for row_ids in ids], tuple(inputs.notes))

    def without(self, held: Split, role: str) -> "Pool":
        """Leave out the copies of these images, and their patients' images.

        `role` names the held-out images in the notes, as "tested" does.
        """
        originals = Copies.find({"held": held, "pool": self.split}).originals
        related = {"images": np.isin(originals["pool"], originals["held"])}
        if patients := set(map(_key, held.patients)) - {""}:
            related["patients"] = np.array([bool(row_ids & patients) for row_ids in self.ids])
        if held.kind.joins_files and held.files is not None and not held.has_patients:
            related["cases"] = np.isin(self.split.names(), held.names())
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
