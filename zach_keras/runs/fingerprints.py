"""What a run learned from, kept in its folder so that `evaluate` can recognise it.

No image or id can be read back, and none of this goes into the model, which is what gets shared.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..data.copies import fingerprints
from ..data.dataset import Split
from ..data.kinds import parts_of
from ..data.similarity import outlines, share_outline
from ..data.sources.patients import patient_key
from ..errors import counted, listed

FILE = "fingerprints.npz"


def _patients(split: Split, run: str) -> np.ndarray:
    """A name in brackets stands for an unknown patient, and so matches no other data's."""
    keys = [""] * len(split) if split.groups is None else list(map(str, split.groups))
    digests = (
        hashlib.sha256(f"{run} {patient_key(key)}".encode(errors="replace")).hexdigest()[:24]
        if key and not key.startswith("(")
        else ""
        for key in keys
    )
    return np.fromiter(digests, "S24", len(keys))


def write(folder: Path, run: str, splits: Sequence[Split]) -> None:
    parts = [parts_of(split.images).images for split in splits]
    np.savez_compressed(
        folder / FILE,
        run=run,
        images=np.sort(np.concatenate([fingerprints(images) for images in parts])),
        outlines=np.concatenate([outlines(images) for images in parts]),
        patients=np.unique(np.concatenate([_patients(split, run) for split in splits])),
    )


def overlap_notes(model: object, run: str | None, split: Split) -> list[str] | None:
    """Warnings on what the model has seen; None unless its run's fingerprints lie beside it."""
    if not isinstance(model, str | Path):
        return None
    path = (Path(model) if Path(model).is_dir() else Path(model).parent) / FILE
    if not path.is_file():
        return None
    with np.load(path) as stored:
        if str(stored["run"]) != run:
            return None
        images, owners = parts_of(split.images)
        seen = np.isin(fingerprints(images), stored["images"])
        seen |= share_outline(outlines(images), stored["outlines"])
        seen = np.bincount(owners, seen) > 0
        own = _patients(split, run)
        met = np.isin(own, stored["patients"]) & (own != b"")
    notes = []
    if seen.any():
        heading = (
            f"Warning: {seen.sum()} of these {len(split)} {split.kind.name}s, or copies of them, "
            "were used in training or to choose the threshold, so the model does better on them."
        )
        notes.append(listed(heading, np.array(split.names(), object)[seen].tolist(), 10))
    if met.any() and split.groups is not None:
        shared = sorted(set(split.groups[met]))
        heading = (
            f"Warning: {counted(len(shared), 'patient')} here had the same id in training. If "
            "they are the same people, the model does better on them than on new ones."
        )
        notes.append(listed(heading, shared, 10))
    return notes
