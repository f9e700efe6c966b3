"""The images that a model has seen, so that a score on them never passes for a test.

A model keeps an 8-byte digest of each image's pixels, and nothing else about it. No image can be
made from that, but someone who has the very image can tell that it was used.
"""

import functools
from collections.abc import Mapping

import keras
import numpy as np

from ..data.copies.digests import digests
from ..data.dataset import Split
from ..data.signature import Seen, Signature
from ..decoding.rule import Decoding
from ..inputs import kind_of, parts_of
from ..inputs.stores import Images
from ..models.signature import signature_of

TRAINING, CALIBRATION, ADAPTATION = "training", "calibration", "adaptation"
TEACHER, EARLIER = "teacher", "earlier"
USES = {
    TRAINING: "were used in training",
    CALIBRATION: "were used to calibrate the model or to choose its threshold",
    ADAPTATION: "were used, without their labels, to adapt the model",
    TEACHER: "were used in training the teacher",
    EARLIER: "were used in training the earlier model that this one started from",
}


def recorded(signature: Signature, use: str, images: Images) -> Signature:
    """The signature, with these images on record. They were read by its decoding."""
    decoding = signature.decoding.replace(shape=tuple(images.shape[1:]), case_by=None)
    unique = np.unique(digests(images))
    return signature.replace(seen=(*signature.seen, Seen(use, decoding, unique[unique != 0])))


def inherited(signature: Signature, ancestors: Mapping[str, keras.Model]) -> Signature:
    """A new model's, with all that these others have seen. The keys are their uses."""
    entries = (
        images._replace(use=use)
        for use, model in ancestors.items()
        for images in signature_of(model).seen
    )
    return signature.replace(seen=tuple(entries))


def seen_rows(signature: Signature, split: Split) -> dict[str, np.ndarray]:
    """Mark the rows that a model has seen, for each use that it has on record."""

    @functools.cache
    def digests_by(decoding: Decoding) -> tuple[np.ndarray, np.ndarray]:
        images = split.images_by(decoding)
        return digests(images), parts_of(images).owners

    rows: dict[str, np.ndarray] = {}
    for use, decoding, stored in signature.seen:
        if kind_of(decoding.shape) is split.kind:
            tested, owners = digests_by(decoding)
            rows[use] = rows.get(use, False) | (np.bincount(owners, np.isin(tested, stored)) > 0)
    return rows
