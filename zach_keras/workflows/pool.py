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
from ..errors import InputError, counted, listed
from ..models.signature import Signature
from ..sources.columns import PATIENT, header_key
from ..sources.listing import Item, Reading
from ..sources.patients import NOBODY, patient_key

_SHARED_OPTIONS = ("skip_bad", "verbose", "encoding")
_MOST_WORDS = 5


def _key(text: str) -> str:
    """An id as its words, whatever separates them."""
    return " ".join(map(patient_key, re.findall(r"[^\W_]+", patient_key(text))))


def _possible_ids(item: Item, facts: FileFacts, pattern: str) -> Iterator[str]:
    """All that could name a file's patient. Its name counts unless its row names one."""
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
    """The images; for each row, the ids that its patient might have; and what was left out."""

    split: Split
    ids: Sequence[set[str]]
    left_out: tuple[str, ...]

    @classmethod
    def read(cls, source: Any, signature: Signature, **options: Any) -> "Pool":
        """As a model with this signature would. `options` are the labelled data's."""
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
        """Less the copies of these images, and their patients' images. `role` is for the notes."""
        originals = Copies.find({"held": held, "pool": self.split}).originals
        reasons = {f"copies of {role} images": np.isin(originals["pool"], originals["held"])}
        if held.groups is not None:
            patients = {_key(p) for p in map(str, held.groups) if not p.startswith("(")} - {""}
            reasons[f"of {role} patients"] = np.array(
                [bool(row_ids & patients) for row_ids in self.ids]
            )
        if held.kind.joins_files and held.files is not None and not held.has_patients:
            reasons[f"of {role} cases"] = np.isin(self.split.names(), held.names())
        notes, out = list(self.left_out), np.zeros(len(self.split), bool)
        for reason, rows in reasons.items():
            if names := list(itertools.compress(self.split.names(), rows & ~out)):
                heading = f"Left out {counted(len(names), 'unlabelled image')}: {reason}."
                notes.append(listed(heading, names, 10))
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
    def notes(self) -> list[str]:
        used = f"{counted(len(self.split), 'unlabelled image')} were trained on too."
        return [*self.left_out, used]
