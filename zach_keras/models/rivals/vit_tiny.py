"""The Vision Transformer (Dosovitskiy et al., 2021), 192 wide."""

from collections.abc import Sequence

import keras

from ...common import Tensor
from ...layers import ClassToken, PositionalEmbedding, SelfAttention
from ..parts import classify, first_token, image_input
from .blocks import Channels, add, as_tokens, feed_forward, norm, patch_for, patch_grid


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
