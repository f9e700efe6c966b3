"""Several trained models as one network."""

from collections.abc import Sequence

import keras

from ..layers import Calibration
from .parts import image_input
from .signature import class_names_of, signature_of


def ensemble_network(members: Sequence[keras.Model], shape: Sequence[int]) -> keras.Model:
    """The mean of their logits. One with a smaller input gets the images halved."""
    images, link, logits = image_input(shape), signature_of(members[0]).task.link, []
    for number, member in enumerate(members):
        x = images
        if tuple(member.input_shape[1:]) != tuple(shape):
            pool = keras.layers.AveragePooling3D if shape[3:] else keras.layers.AveragePooling2D
            x = pool((1, 2, 2)[1 - len(shape) :], dtype="float32")(x)
        inner = keras.Model(member.input, class_names_of(member).input, name=f"member_{number}")
        logits.append(link.tensor_logits(inner(x), link.activation))
    average = Calibration("logits", 1 / len(members), link=link.name)
    return keras.Model(images, average(sum(logits[1:], logits[0])), name="ensemble")
