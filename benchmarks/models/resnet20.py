"""ResNet-20 for CIFAR (He et al., 2016), with shortcuts that have no weights."""

from collections.abc import Sequence

import keras

from mdmlp_keras import MDAttnTool
from zach_keras.common import Tensor
from zach_keras.layers.mixing import PaddedShortcut
from zach_keras.models.mdmlp import Channels
from zach_keras.models.parts import add, image_input, scaled_pixels

from .blocks import pooled_model


def _convolve(x: Tensor, width: int, strides: int = 1) -> Tensor:
    x = keras.layers.ZeroPadding2D(1)(x) if strides > 1 else x
    padding = "valid" if strides > 1 else "same"
    x = keras.layers.Conv2D(
        width, 3, strides, padding, use_bias=False, kernel_initializer="he_normal"
    )(x)
    return keras.layers.BatchNormalization(momentum=0.9, epsilon=1e-5)(x)


def resnet20(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    attention_tool: bool = False,
) -> keras.Model:
    images = image_input(input_shape)
    x = scaled_pixels(images, mean=mean, std=std)
    x = MDAttnTool(name="attention_tool")(x) if attention_tool else x
    x = keras.layers.ReLU()(_convolve(x, 16))
    for width in (16, 16, 16, 32, 32, 32, 64, 64, 64):
        halves = width != x.shape[-1]
        branch = _convolve(keras.layers.ReLU()(_convolve(x, width, 1 + halves)), width)
        x = keras.layers.ReLU()(add(PaddedShortcut()(x) if halves else x, branch))
    return pooled_model(images, x, num_classes, "resnet20")
