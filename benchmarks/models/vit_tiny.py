"""The Vision Transformer (Dosovitskiy et al., 2021), 192 wide."""

from collections.abc import Sequence

import keras

from zach_keras.common import Tensor
from zach_keras.layers import ClassToken, PositionalEmbedding, SelfAttention
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import add, as_tokens, classify, first_token, image_input

from .blocks import feed_forward, norm, patch_grid


def transformer(tokens: Tensor, depth: int, heads: int, ratio: int) -> Tensor:
    """Add a [CLS] token and positions, run pre-norm blocks, and read out that token."""
    x = PositionalEmbedding()(ClassToken()(tokens))
    for _ in range(depth):
        x = add(x, SelfAttention(heads, x.shape[-1] // heads)(norm(x)))
        x = add(x, feed_forward(norm(x), ratio))
    return norm(first_token(x))


def vit_tiny(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depth: int = 9,
) -> keras.Model:
    images = image_input(input_shape)
    tokens = as_tokens(patch_grid(images, patch_for(input_shape, 4, 14), 192, mean, std))
    features = transformer(tokens, depth, heads=12, ratio=2)
    return keras.Model(images, classify(features, num_classes), name="vit_tiny")
