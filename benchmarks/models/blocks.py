"""What the seven rivals of MDMLP share. They are configured as in section 4.1.2 of its paper.

Each factory takes `input_shape`, `num_classes`, `mean` and `std`. Images up to 64 px get the
paper's CIFAR patch size, and larger ones its 224 px patch size.
"""

from typing import Any

import keras

from mdmlp_keras import gelu
from zach_keras.common import Tensor, ceil_div
from zach_keras.models.mdmlp import Channels
from zach_keras.models.parts import as_tokens, classify, resized, scaled_pixels


def patch_grid(
    images: Tensor, patch: int, dim: int, mean: Channels, std: Channels, multiple: int = 1
) -> Tensor:
    """Embed patches, after enlarging the image to the next size whose grid `multiple` divides."""
    step = patch * multiple
    size = tuple(ceil_div(side, step) * step for side in images.shape[1:3])
    x = scaled_pixels(images, mean=mean, std=std)
    if size != tuple(images.shape[1:3]):
        x = resized(x, *size)
    return keras.layers.Conv2D(dim, patch, patch, name="embedding")(x)


def dense(x: Tensor, units: int, activation: Any = None, use_bias: bool = True) -> Tensor:
    start = keras.initializers.TruncatedNormal(stddev=0.02)
    return keras.layers.Dense(units, activation, use_bias, start)(x)


def feed_forward(x: Tensor, ratio: int) -> Tensor:
    return dense(dense(x, ratio * x.shape[-1], gelu), x.shape[-1])


def norm(x: Tensor) -> Tensor:
    return keras.layers.LayerNormalization(epsilon=1e-6)(x)


def pooled_model(images: Tensor, x: Tensor, num_classes: int, name: str) -> keras.Model:
    x = keras.layers.GlobalAveragePooling1D(name="pooling")(as_tokens(x) if x.ndim == 4 else x)
    return keras.Model(images, classify(x, num_classes), name=name)
