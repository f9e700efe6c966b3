"""What a run learned from, kept in its folder so that near copies and patients are recognised.

The file is as sensitive as `predictions.csv`. An outline is a 24 x 24 bit sketch of an image. The
salt of the patients' hashes is stored beside them, so it does not stop anyone from trying every
record number: it only makes the hashes of two runs differ. None of this goes into the model.
"""

import hashlib
from collections.abc import Collection, Sequence
from pathlib import Path

import keras
import numpy as np

from ..data.copies.digests import digests, pixel_hashes
from ..data.copies.outlines import outlines, share_outline
from ..data.dataset import Split
from ..inference import seen
from ..inputs import parts_of
from ..models.signature import signature_of
from ..notes import Note
from ..notes import copies as say
from ..sources.patients import patient_key

FILE = "fingerprints.npz"

Fingerprints = dict[str, np.ndarray]


def _patients(split: Split, salt: str) -> np.ndarray:
    """Hash each row's patient. An unknown one gets a blank, which matches no other data's."""
    keys = split.patients
    texts = (
        hashlib.sha256(f"{salt} {patient_key(key)}".encode(errors="replace")).hexdigest()[:24]
        if key
        else ""
        for key in keys
    )
    return np.fromiter(texts, "S24", len(keys))


def write(folder: Path, run: str, splits: Sequence[Split], earlier: Sequence[Fingerprints]) -> None:
    """Write what a run learned from, with what its teacher or an `earlier` model did."""
    parts = [parts_of(split.images).images for split in splits]
    learned = {
        "salts": [np.array([run])],
        "images": list(map(pixel_hashes, parts)),
        "outlines": list(map(outlines, parts)),
        "patients": [_patients(split, run) for split in splits],
    }
    joined = {}
    for name, arrays in learned.items():
        filled = [array for array in (*arrays, *(run[name] for run in earlier)) if array.size]
        joined[name] = np.unique(np.concatenate(filled), axis=0) if filled else arrays[0]
    np.savez_compressed(folder / FILE, allow_pickle=False, run=run, **joined)


def read(folder: Path) -> Fingerprints | None:
    """Read the fingerprints in a run's folder, if it has any."""
    if not (folder / FILE).is_file():
        return None
    with np.load(folder / FILE) as stored:
        return {"salts": stored["run"][None], **stored}


def beside(source: object, model: keras.Model) -> Fingerprints | None:
    """Read the fingerprints of a model's run, if the model was opened from that run's folder."""
    if not isinstance(source, str | Path):
        return None
    stored = read(Path(source) if Path(source).is_dir() else Path(source).parent)
    return stored if stored and str(stored["run"]) == signature_of(model).run else None


def learned_images(stored: Fingerprints, split: Split) -> np.ndarray:
    """Return which rows have an image that the run learned from, or a copy of one."""
    images, owners = parts_of(split.images)
    similar = np.isin(pixel_hashes(images), stored["images"]) & (digests(split.images) != 0)
    similar |= share_outline(outlines(images), stored["outlines"])
    return np.bincount(owners, similar) > 0


def learned_patients(stored: Fingerprints, split: Split) -> np.ndarray:
    """Return which rows have the id of a patient that the run learned from."""
    hashes = np.array([_patients(split, str(salt)) for salt in stored["salts"]])
    return (np.isin(hashes, stored["patients"]) & (hashes != b"")).any(axis=0)


def overlap_notes(
    source: object,
    model: keras.Model,
    split: Split,
    use: str | None = None,
    ignored: Collection[str] = (),
) -> list[Note] | None:
    """Warn of the images and patients that a model has seen. Return None if none is on record.

    Args:
        source: What the model was opened from.
        model: The model whose record is searched.
        split: The images to be scored.
        use: What this model is to the one that is scored, if it is not that one.
        ignored: The uses, among `seen.USES`, that need no warning.
    """
    rows, stored = seen.seen_rows(signature_of(model), split), beside(source, model)
    if not rows and stored is None:
        return None
    identical = np.any([np.zeros(len(split), bool), *rows.values()], axis=0)
    rows = {use: identical} if use else rows
    use, patients = use or seen.TRAINING, list[str]()
    if stored is not None:
        rows[use] = rows.get(use, False) | (learned_images(stored, split) & ~identical)
        met = learned_patients(stored, split)
        patients = [] if split.groups is None else sorted(set(split.groups[met]))
    names, notes = np.array(split.names(), object), []
    for purpose, used in rows.items():
        if used.any() and purpose not in ignored:
            how = seen.USES[purpose]
            notes.append(
                say.images_seen_before(names[used].tolist(), len(split), split.kind.name, how)
            )
    return notes + ([say.patients_seen_before(patients)] if patients else [])
