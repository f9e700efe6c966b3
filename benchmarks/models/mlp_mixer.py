"""MLP-Mixer-S (Tolstikhin et al., 2021)."""

from collections.abc import Sequence

import keras

from mdmlp_keras import MixerBlock
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import as_tokens, image_input

from .blocks import norm, patch_grid, pooled_model


def mlp_mixer(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depth: int = 8,
) -> keras.Model:
    images = image_input(input_shape)
    x = as_tokens(patch_grid(images, patch_for(input_shape, 4, 14), 512, mean, std))
    for _ in range(depth):
        x = MixerBlock()(x)
    return pooled_model(images, norm(x), num_classes, "mlp_mixer")
