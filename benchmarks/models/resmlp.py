"""ResMLP-S12 (Touvron et al., 2021): a linear mix of tokens, and no normalisation."""

from collections.abc import Sequence

import keras

from zach_keras.layers.mixing import Affine
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import add, as_tokens, image_input

from .blocks import dense, feed_forward, patch_grid, pooled_model

LAYER_SCALE = 0.1
"""The start that ResMLP's paper gives for networks of this depth."""


def resmlp(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depth: int = 12,
) -> keras.Model:
    images = image_input(input_shape)
    x = as_tokens(patch_grid(images, patch_for(input_shape, 4, 28), 384, mean, std))
    for _ in range(depth):
        across = dense(keras.layers.Permute((2, 1))(Affine()(x)), x.shape[1])
        x = add(x, Affine(LAYER_SCALE, use_bias=False)(keras.layers.Permute((2, 1))(across)))
        x = add(x, Affine(LAYER_SCALE, use_bias=False)(feed_forward(Affine()(x), 4)))
    return pooled_model(images, Affine()(x), num_classes, "resmlp")
