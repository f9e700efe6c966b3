"""Several trained models as one network."""

from collections.abc import Sequence

import keras

from ..layers import Calibration
from ..layers.calibration import as_logits
from ..targets import task_of
from .parts import image_input
from .trained import class_names_of


def blend(members: Sequence[keras.Model], shape: Sequence[int]) -> keras.Model:
    """The mean of their logits. One with a smaller input gets the images halved."""
    images, logs = image_input(shape), []
    independent = task_of(class_names_of(members[0])).independent
    for number, member in enumerate(members):
        x = images
        if tuple(member.input_shape[1:]) != tuple(shape):
            pool = keras.layers.AveragePooling3D if shape[3:] else keras.layers.AveragePooling2D
            x = pool((1, 2, 2)[1 - len(shape) :], dtype="float32")(x)
        inner = keras.Model(member.input, class_names_of(member).input, name=f"member_{number}")
        logs.append(as_logits(inner(x), "sigmoid" if independent else "softmax"))
    mean = Calibration("logits", 1 / len(members), independent=independent)(sum(logs[1:], logs[0]))
    return keras.Model(images, mean, name="blend")
