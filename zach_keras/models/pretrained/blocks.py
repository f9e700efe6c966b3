"""What the pretrained transformers share."""

from collections.abc import Sequence

import keras

from mdmlp_keras import gelu

from ...common import Tensor
from ...layers.bicubic import BicubicResize
from ..parts import IMAGENET_MEAN, IMAGENET_STD, scaled_pixels

SIDE = 224


def standard_input(
    images: Tensor,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    bicubic: bool = False,
) -> Tensor:
    if bicubic and tuple(images.shape[1:3]) != (SIDE, SIDE):
        images = BicubicResize(SIDE)(images)
    return scaled_pixels(images, SIDE, mean, std, colour=True)


def norm(x: Tensor, name: str, epsilon: float = 1e-6) -> Tensor:
    return keras.layers.LayerNormalization(epsilon=epsilon, name=name)(x)


def mlp(x: Tensor, name: str) -> Tensor:
    hidden = keras.layers.Dense(4 * x.shape[-1], gelu, name=f"{name}-mlp-fc1")(x)
    return keras.layers.Dense(x.shape[-1], name=f"{name}-mlp-fc2")(hidden)
