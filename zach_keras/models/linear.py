"""Logistic regression on pixels: the baseline of every table."""

from collections.abc import Sequence

import keras

from ..common import Tensor, ceil_div
from ..inputs import kind_of
from .parts import classify, frozen_under_head, image_input, scaled_pixels

LARGEST_SIDE = 64
LARGEST_VOLUME_SIDE = 16


def _shrunk_image(x: Tensor) -> Tensor:
    block = ceil_div(max(x.shape[1:3]), LARGEST_SIDE)
    return (
        keras.layers.AveragePooling2D(block, padding="same", dtype="float32")(x) if block > 1 else x
    )


def _shrunk_volume(x: Tensor) -> Tensor:
    blocks = [ceil_div(side, LARGEST_VOLUME_SIDE) for side in x.shape[1:4]]
    return keras.layers.AveragePooling3D(blocks, padding="same")(x) if max(blocks) > 1 else x


_SHRINKERS = {"image": _shrunk_image, "volume": _shrunk_volume}
"""Cases have no entry, since `over_cases` wraps the model of their images."""


def logreg(input_shape: Sequence[int] = (28, 28, 3), num_classes: int = 9) -> keras.Model:
    """Build a softmax on pixels divided by 255. Images over 64 px are averaged down in blocks."""
    images = image_input(input_shape)
    x = scaled_pixels(images)
    x = _SHRINKERS[kind_of(input_shape).name](x)
    backbone = keras.Model(images, keras.layers.Flatten(dtype="float32")(x), name="backbone")
    return frozen_under_head(backbone, lambda features: classify(features, num_classes), "logreg")
