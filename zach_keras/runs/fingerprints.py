"""What a run learned from, kept in its folder so that near copies and patients are recognised.

The file is as sensitive as `predictions.csv`. An outline is a 24 x 24 bit sketch of an image. The
salt of the patients' hashes is stored beside them, so it does not stop anyone from trying every
record number: it only makes the hashes of two runs differ. None of this goes into the model.
"""

import contextlib
import hashlib
import os
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from ..data.copies.digests import digests
from ..data.copies.outlines import outlines, share_outline
from ..data.dataset import Split
from ..errors import WARNING, counted, listed
from ..inference import seen
from ..inputs import parts_of
from ..inputs.stores import Images
from ..models.signature import signature_of
from ..sources.patients import patient_key

FILE = "fingerprints.npz"

Fingerprints = dict[str, np.ndarray]


def _hashes(images: Images) -> np.ndarray:
    texts = (hashlib.blake2b(image.tobytes(), digest_size=12).hexdigest() for image in images)
    return np.fromiter(texts, "S24", len(images))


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
    """`earlier` are those of a teacher, or of a model that was fine-tuned."""
    parts = [parts_of(split.images).images for split in splits]
    learned = {
        "salts": [np.array([run])],
        "images": list(map(_hashes, parts)),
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
    """Those of a model's run, if it was opened from that run's folder."""
    if not isinstance(source, str | Path):
        return None
    stored = read(Path(source) if Path(source).is_dir() else Path(source).parent)
    return stored if stored and str(stored["run"]) == signature_of(model).run else None


def learned_images(stored: Fingerprints, split: Split) -> np.ndarray:
    """For each row, whether the run learned from one of its images, or from a copy."""
    images, owners = parts_of(split.images)
    similar = np.isin(_hashes(images), stored["images"]) & (digests(split.images) != 0)
    similar |= share_outline(outlines(images), stored["outlines"])
    return np.bincount(owners, similar) > 0


def learned_patients(stored: Fingerprints, split: Split) -> np.ndarray:
    """For each row, whether the run learned from a patient with the same id."""
    hashes = np.array([_patients(split, str(salt)) for salt in stored["salts"]])
    return (np.isin(hashes, stored["patients"]) & (hashes != b"")).any(axis=0)


def overlap_notes(
    source: object, model: keras.Model, split: Split, use: str | None = None
) -> list[str] | None:
    """Warnings on the images and patients that a model has seen. None if nothing is on record.

    Args:
        source: What the model was opened from.
        model: The model.
        split: The images to be scored.
        use: What this model is to the one that is scored, if it is not that one.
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
    notes = []
    for kind, used in rows.items():
        heading = (
            f"{WARNING}{used.sum()} of these {len(split)} {split.kind.name}s, or copies of them, "
            f"{seen.USES[kind]}. The model may do better on them than on new ones."
        )
        names = np.array(split.names(), object)[used].tolist()
        notes += [listed(heading, names, 10)] if names else []
    heading = (
        f"{WARNING}{counted(len(patients), 'patient')} here had the same id in training. If "
        "they are the same people, the model does better on them than on new ones."
    )
    return notes + ([listed(heading, patients, 10)] if patients else [])


def image_ids(split: Split) -> list[str]:
    """For each row, what was hashed and the hash: the ends of its first file, or else its pixels.

    Two ids can be compared only if the same was hashed.
    """

    def of_file(path: Path) -> str:
        with (path if path.is_file() else max(path.iterdir())).open("rb") as file:
            start = file.read(2**16)
            file.seek(max(0, file.seek(0, os.SEEK_END) - 2**20))
            return hashlib.blake2b(start + file.read(), digest_size=8).hexdigest()

    with contextlib.suppress(OSError):
        if split.files is not None:
            return [f"file:{of_file(Path(facts.path))}" for facts in split.files]
    shape = "x".join(map(str, split.images.shape[1:]))
    return [f"pixels {shape}:{text.decode()[:16]}" for text in _hashes(split.images)]
