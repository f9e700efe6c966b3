"""Vision Permutator, ViP-Small (Hou et al., 2021). Its stages of 4, 3, 8 and 3 share one width."""

from collections.abc import Sequence

import keras

from zach_keras.layers.mixing import WeightedPermute
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import add, image_input

from .blocks import feed_forward, norm, patch_grid, pooled_model


def vip(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depth: int = 18,
) -> keras.Model:
    images = image_input(input_shape)
    x = patch_grid(images, patch_for(input_shape, 4, 28), 384, mean, std)
    for _ in range(depth):
        x = add(x, WeightedPermute()(norm(x)))
        x = add(x, feed_forward(norm(x), 3))
    return pooled_model(images, norm(x), num_classes, "vip")
