"""MambaOut-Tiny (Yu and Wang, 2024): gated convolutional blocks."""

from collections.abc import Sequence

import keras

from mdmlp_keras import gelu
from zach_keras.common import Tensor
from zach_keras.models.parts import add, classify, image_input
from zach_keras.models.pretrained.blocks import norm, standard_input


def _halve(x: Tensor, width: int, name: str, suffix: str = "") -> Tensor:
    x = keras.layers.Conv2D(width, 3, 2, name=f"{name}-conv{suffix}")(
        keras.layers.ZeroPadding2D()(x)
    )
    return norm(x, f"{name}-norm{suffix}")


def _block(x: Tensor, name: str) -> Tensor:
    dim = x.shape[-1]
    hidden = 8 * dim // 3
    wide = keras.layers.Dense(2 * hidden, name=f"{name}-fc1")(norm(x, f"{name}-norm"))
    gate, kept, local = keras.ops.split(wide, [hidden, 2 * hidden - dim], axis=-1)
    local = keras.layers.DepthwiseConv2D(7, padding="same", name=f"{name}-conv")(local)
    values = keras.layers.Concatenate()([kept, local])
    gated = keras.layers.Multiply()([keras.layers.Activation(gelu)(gate), values])
    return add(x, keras.layers.Dense(dim, name=f"{name}-fc2")(gated))


def mambaout_tiny(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    images = image_input(input_shape)
    x = keras.layers.Activation(gelu)(_halve(standard_input(images), 48, "stem", "1"))
    x = _halve(x, 96, "stem", "2")
    for stage, (depth, width) in enumerate(((3, 96), (3, 192), (9, 384), (3, 576))):
        x = _halve(x, width, f"stages-{stage}-downsample") if stage else x
        for index in range(depth):
            x = _block(x, f"stages-{stage}-blocks-{index}")
    x = norm(keras.layers.GlobalAveragePooling2D()(x), "head-norm")
    x = norm(
        keras.layers.Dense(4 * 576, gelu, name="head-pre_logits-fc")(x), "head-pre_logits-norm"
    )
    return keras.Model(images, classify(x, num_classes), name="mambaout_tiny")
