"""Logistic regression on pixels: the baseline of every table."""

from collections.abc import Sequence

import keras

from ..common import ceil_div
from .parts import classify, frozen_under_head, image_input, scaled_pixels

LARGEST_SIDE = 64
LARGEST_VOLUME_SIDE = 16


def logreg(input_shape: Sequence[int] = (28, 28, 3), num_classes: int = 9) -> keras.Model:
    """A softmax on pixels divided by 255. Images over 64 px are first averaged down in blocks."""
    images = image_input(input_shape)
    x = scaled_pixels(images)
    if len(input_shape) == 4:
        blocks = [ceil_div(side, LARGEST_VOLUME_SIDE) for side in input_shape[:3]]
        x = keras.layers.AveragePooling3D(blocks, padding="same")(x) if max(blocks) > 1 else x
    elif (block := ceil_div(max(input_shape[:2]), LARGEST_SIDE)) > 1:
        x = keras.layers.AveragePooling2D(block, padding="same", dtype="float32")(x)
    backbone = keras.Model(images, keras.layers.Flatten(dtype="float32")(x), name="backbone")
    return frozen_under_head(backbone, lambda features: classify(features, num_classes), "logreg")
