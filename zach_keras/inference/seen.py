"""The images that a model has seen, so that a score on them never passes for a test.

A model keeps an 8-byte digest of each image's pixels, and nothing else about it. No image can be
made from that, but someone who has the very image can tell that it was used.
"""

import base64
import dataclasses
from collections.abc import Mapping

import keras
import numpy as np

from ..data.dataset import Split
from ..data.decoding.files import read_again
from ..data.decoding.rule import Decoding
from ..data.digests import DIGEST, digests
from ..data.kinds import parts_of
from ..data.stores import Images
from ..layers import ClassNames
from ..models.trained import details_of

TRAINING, CALIBRATION, ADAPTATION = "training", "calibration", "adaptation"
TEACHER, EARLIER = "teacher", "earlier"
USES = {
    TRAINING: "were used in training",
    CALIBRATION: "were used to calibrate the model or to choose its threshold",
    ADAPTATION: "were used, without their labels, to adapt the model",
    TEACHER: "were used in training the teacher",
    EARLIER: "were used in training the earlier model that this one started from",
}


def recorded(names: ClassNames, use: str, images: Images) -> ClassNames:
    """The names, with these images on record. They were read by the names' rule."""
    details = names.details
    rule = Decoding.from_dict(details.get("decoding"), images.shape[1:])
    unique = np.unique(digests(images))
    entry = {
        "use": use,
        "decoding": dataclasses.replace(rule, case_by=None).as_dict(),
        "digests": base64.b64encode(unique[unique != 0].astype(DIGEST).tobytes()).decode(),
    }
    return names.replace(details={"seen": [*details.get("seen", ()), entry]})


def inherited(names: ClassNames, models: Mapping[str, keras.Model]) -> ClassNames:
    """The names of a new model, with all that these others have seen. The keys are their uses."""
    entries = [
        entry | {"use": use}
        for use, model in models.items()
        for entry in details_of(model).get("seen", ())
    ]
    return names.replace(details={"seen": entries})


def seen_rows(model: keras.Model, split: Split) -> dict[str, np.ndarray]:
    """For each use that a model has on record, which rows hold an image of it."""
    rows: dict[str, np.ndarray] = {}
    by_rule: dict[Decoding, tuple[np.ndarray, np.ndarray]] = {}
    for entry in details_of(model).get("seen", ()):
        rule = Decoding.from_dict(entry["decoding"], entry["decoding"]["shape"])
        if rule.kind is not split.kind:
            continue
        if rule not in by_rule:
            images = read_again(split, rule)
            by_rule[rule] = digests(images), parts_of(images).owners
        tested, owners = by_rule[rule]
        matches = np.isin(tested, np.frombuffer(base64.b64decode(entry["digests"]), DIGEST))
        rows[entry["use"]] = rows.get(entry["use"], False) | (np.bincount(owners, matches) > 0)
    return rows
