"""What the pretrained networks share."""

import math
from collections.abc import Sequence

import keras

from mdmlp_keras import gelu

from ...common import Tensor
from ...layers import CentrePooling
from ...layers.bicubic import BicubicResize
from ..parts import IMAGENET_MEAN, IMAGENET_STD, classify, frozen_under_head, scaled_pixels

SIDE = 224
SPREADS = (0.18, 0.1)


def standard_input(
    images: Tensor,
    mean: Sequence[float] = IMAGENET_MEAN,
    std: Sequence[float] = IMAGENET_STD,
    bicubic: bool = False,
    side: int | None = None,
) -> Tensor:
    """Resize raw pixels to a square, by default of `SIDE`, and standardise them."""
    side = side or SIDE
    if bicubic and tuple(images.shape[1:3]) != (side, side):
        images = BicubicResize(side)(images)
    return scaled_pixels(images, side, mean, std, colour=True)


def norm(x: Tensor, name: str, epsilon: float = 1e-6) -> Tensor:
    return keras.layers.LayerNormalization(epsilon=epsilon, name=name)(x)


def mlp(x: Tensor, name: str) -> Tensor:
    hidden = keras.layers.Dense(4 * x.shape[-1], gelu, name=f"{name}-mlp-fc1")(x)
    return keras.layers.Dense(x.shape[-1], name=f"{name}-mlp-fc2")(hidden)


def pooled_tokens(tokens: Tensor, spreads: Sequence[float]) -> list[Tensor]:
    """A square grid's mean, maximum and deviation, and a `CentrePooling` for each of `spreads`."""
    grid = [math.isqrt(tokens.shape[1])] * 2
    return [
        keras.layers.GlobalAveragePooling1D()(tokens),
        keras.layers.GlobalMaxPooling1D()(tokens),
        keras.ops.std(tokens, axis=1),
        *(CentrePooling(grid, spread)(tokens) for spread in spreads),
    ]


def linear_probe(
    images: Tensor, features: Sequence[Tensor], num_classes: int, name: str
) -> keras.Model:
    """All that leads to the features is frozen. They are standardised, and then classified."""

    def head(x: Tensor) -> Tensor:
        standardise = keras.layers.BatchNormalization(
            epsilon=1e-12, center=False, scale=False, trainable=False, name="standardise"
        )
        return classify(standardise(x), num_classes)

    backbone = keras.Model(images, keras.layers.Concatenate()(features), name="backbone")
    return frozen_under_head(backbone, head, name)
