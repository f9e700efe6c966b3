"""Swin-Tiny (Liu et al., 2021)."""

from collections.abc import Sequence

import keras

from zach_keras.common import Tensor
from zach_keras.layers.windows import WindowAttention
from zach_keras.models.parts import add, image_input
from zach_keras.models.pretrained.blocks import mlp, norm, standard_input

from .blocks import pooled_model

_EPSILON = 1e-5


def _merge(x: Tensor, name: str) -> Tensor:
    """Join each 2 x 2 block of tokens, column by column, into one of twice the width."""
    half, dim = x.shape[1] // 2, x.shape[-1]
    x = keras.layers.Permute((1, 3, 2, 4))(keras.layers.Reshape((half, 2, 2 * half, dim))(x))
    x = norm(keras.layers.Reshape((half, half, 4 * dim))(x), f"{name}-norm", _EPSILON)
    return keras.layers.Dense(2 * dim, use_bias=False, name=f"{name}-reduction")(x)


def swin_tiny(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    images = image_input(input_shape)
    x = keras.layers.Conv2D(96, 4, 4, name="patch_embed-proj")(standard_input(images))
    x = norm(x, "patch_embed-norm", _EPSILON)
    for stage, depth in enumerate((2, 2, 6, 2)):
        x = _merge(x, f"layers-{stage}-downsample") if stage else x
        for index in range(depth):
            name, shift = f"layers-{stage}-blocks-{index}", 3 * (index % 2 and x.shape[1] > 7)
            attention = WindowAttention(x.shape[-1] // 32, 7, shift, name=f"{name}-attn")
            x = add(x, attention(norm(x, f"{name}-norm1", _EPSILON)))
            x = add(x, mlp(norm(x, f"{name}-norm2", _EPSILON), name))
    return pooled_model(images, norm(x, "norm", _EPSILON), num_classes, "swin_tiny")
