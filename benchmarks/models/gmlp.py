"""gMLP-Ti (Liu et al., 2021): MLPs with a spatial gate."""

from collections.abc import Sequence

import keras

from mdmlp_keras import gelu
from zach_keras.layers.mixing import SpatialGate
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import add, as_tokens, image_input

from .blocks import dense, norm, patch_grid, pooled_model


def gmlp(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depth: int = 30,
) -> keras.Model:
    images = image_input(input_shape)
    x = as_tokens(patch_grid(images, patch_for(input_shape, 4, 14), 128, mean, std))
    for _ in range(depth):
        x = add(x, dense(SpatialGate()(dense(norm(x), 6 * 128, gelu)), 128))
    return pooled_model(images, norm(x), num_classes, "gmlp")
