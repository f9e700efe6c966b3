"""Images that are blank, or far brighter or duller than a model's training images."""

import itertools
from collections.abc import Sequence
from typing import TypedDict

import numpy as np

from ..decoding.pixels import are_blank
from ..notes import Note
from ..notes import pixels as notes
from . import parts_of, pictures_of
from .stores import Images, batches

MANY = 0.2
"""Above this share, odd images undermine a score. A few are flagged among any."""
_FAR_SPREAD = 3
_FAR_MEAN = 32


class Levels(TypedDict):
    """The lowest and the highest, over training images, of an image's mean and its deviation."""

    mean: list[float]
    spread: list[float]


def _measured(images: Images) -> np.ndarray:
    """Return the mean and the deviation of each image."""
    parts = []
    for batch in batches(images, 8):  # A batch this small stays in the processor's cache.
        rows = batch.reshape(len(batch), -1).astype("float32")
        rows -= (mean := rows.mean(axis=1))[:, None]
        parts.append(np.c_[mean, np.sqrt(np.vecdot(rows, rows) / rows.shape[1])])
    return np.concatenate(parts)


def levels_of(images: Images) -> Levels:
    measured = _measured(pictures_of(images).images)
    mean, spread = np.percentile(measured, [1, 99], axis=0).T.astype(float).round(1)
    return {"mean": mean.tolist(), "spread": spread.tolist()}


def flat_rows(images: Images) -> np.ndarray:
    parts = parts_of(images)
    flat = (are_blank(b.reshape(len(b), -1, *b.shape[-2:])) for b in batches(parts.images))
    return np.flatnonzero(parts.mostly(np.concatenate(list(flat))))


def flat_note(names: Sequence[object]) -> list[Note]:
    return [notes.blank_images(names)] if len(names) else []


def range_note(images: Images, names: Sequence[object], trained: Levels | None) -> list[Note]:
    """Report images whose brightness or contrast is far from that of all the training images."""
    if trained is None:
        return []
    pictures = pictures_of(images)
    mean, spread = _measured(pictures.images).T
    (darkest, brightest), (dullest, harshest) = trained["mean"], trained["spread"]
    far = (mean < max(darkest - _FAR_MEAN, darkest / _FAR_SPREAD)) | (mean > brightest + _FAR_MEAN)
    far |= (spread < dullest / _FAR_SPREAD) | (spread > harshest * _FAR_SPREAD + 1)
    far = pictures.mostly(far)
    odd = list(itertools.compress(names, far))
    return [notes.far_from_training_levels(odd, len(far), far.mean() > MANY)] if odd else []
