"""The multiple-instance models that the ZACH-ViT paper compares with. A bag is an image's patches.

That paper gives their sizes only; docs/models.md lists the choices made here.
"""

from collections.abc import Sequence

import keras

from zach_keras.common import Tensor
from zach_keras.layers import AttentionPooling, ClassToken, PatchEmbedding, SelfAttention
from zach_keras.models.parts import (
    add,
    as_tokens,
    classify,
    first_token,
    frozen_under_head,
    image_input,
    scaled_pixels,
    seeded,
)

SIDE = 224
PATCH = 16


def abmil(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    """Attention-based MIL (Ilse et al., 2018) on raw patches."""
    images = image_input(input_shape)
    x = PatchEmbedding(96, PATCH, SIDE, "relu", name="embedding")(scaled_pixels(images))
    x = AttentionPooling(64, name="pooling")(keras.layers.Dense(96, "relu")(x))
    return keras.Model(images, classify(x, num_classes), name="abmil")


def cnn_abmil(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    """Attention-based MIL on the 7 x 7 features of a frozen, random ResNet-50.

    The ResNet is the same draw for every seed, so its features are computed once for all of them.
    """
    images = image_input(input_shape)
    with seeded(0):
        resnet = keras.applications.ResNet50(False, None, input_shape=(SIDE, SIDE, 3))
    features = as_tokens(resnet(scaled_pixels(images, SIDE, colour=True)))

    def head(x: Tensor) -> Tensor:
        x = AttentionPooling(128, name="pooling")(keras.layers.Dense(512, "relu")(x))
        return classify(x, num_classes)

    return frozen_under_head(keras.Model(images, features, name="backbone"), head, "cnn_abmil")


def _position_generator(x: Tensor) -> Tensor:
    """TransMIL's PPEG: the patch grid plus depthwise convolutions of it, 7, 5 and 3 wide."""
    _, count, dim = x.shape
    grid = keras.layers.Reshape((SIDE // PATCH, SIDE // PATCH, dim))(
        keras.layers.Cropping1D((1, 0))(x)
    )
    filtered = [keras.layers.DepthwiseConv2D(size, padding="same")(grid) for size in (7, 5, 3)]
    tokens = as_tokens(keras.layers.Add()([grid, *filtered]))
    return keras.layers.Concatenate(axis=1)([keras.layers.Cropping1D((0, count - 1))(x), tokens])


def transmil(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    """TransMIL (Shao et al., 2021), with exact attention: 197 tokens need no Nystrom estimate."""

    def attend(x: Tensor) -> Tensor:
        return add(x, SelfAttention(8, 17)(keras.layers.LayerNormalization(epsilon=1e-5)(x)))

    images = image_input(input_shape)
    x = PatchEmbedding(136, PATCH, SIDE, "relu", name="embedding")(scaled_pixels(images))
    x = attend(_position_generator(attend(ClassToken()(x))))
    x = keras.layers.LayerNormalization(epsilon=1e-5)(first_token(x))
    return keras.Model(images, classify(x, num_classes), name="transmil")
