"""Several trained models as one network."""

from collections.abc import Sequence

import keras
from keras import ops

from ..layers import Calibration
from .parts import image_input
from .trained import class_names_of


def blend(members: Sequence[keras.Model], shape: Sequence[int]) -> keras.Model:
    """The mean of their log-probabilities. One with a smaller input gets the images halved."""
    images, logs = image_input(shape), []
    for number, member in enumerate(members):
        x = images
        if tuple(member.input_shape[1:]) != tuple(shape):
            x = keras.layers.AveragePooling2D(2, dtype="float32")(x)
        inner = keras.Model(member.input, class_names_of(member).input, name=f"member_{number}")
        logs.append(ops.log(ops.maximum(inner(x), 1e-30)))
    mean = Calibration("logits", 1 / len(members))(sum(logs[1:], logs[0]))
    return keras.Model(images, mean, name="blend")
