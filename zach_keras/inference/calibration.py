"""Giving a trained model another calibration and decision rule."""

import keras
import numpy as np

from ..inputs.stores import Images
from ..layers import Calibration
from ..models.signature import class_names_of, signature_of
from ..tasks.calibrator import Adjustment
from . import seen


def adjusted(
    model: keras.Model, change: Adjustment, chosen_on: Images | None = None
) -> keras.Model:
    """A model that shares this one's network. Its own last calibration is folded in.

    Args:
        model: A trained one.
        change: From its task's `Calibrator`.
        chosen_on: Images to put on record, so that no score on them passes for a test.
    """
    signature, link = signature_of(model).replace(task=change.task), change.task.link
    if change.record:
        signature = signature.replace(calibration=change.record, adapted=False)
    if chosen_on is not None:
        signature = seen.recorded(signature, seen.CALIBRATION, chosen_on)
    x, last = class_names_of(model).input, model.layers[-2]
    activation, scale, offsets = link.activation, change.scale, np.zeros(x.shape[-1])
    if isinstance(last, Calibration):
        x, activation, scale = last.input, last.activation, scale * last.scale
        offsets += change.scale * np.array(last.offsets or 0.0)
    offsets += change.offsets
    if isinstance(last, Calibration) or scale != 1 or offsets.any():
        x = Calibration(activation, scale, offsets.tolist(), link.name)(x)
    return keras.Model(model.input, signature.layer()(x), name=model.name)
