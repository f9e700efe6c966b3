"""ConvNeXt-Tiny (Liu et al., 2022), frozen under a linear probe."""

from collections.abc import Sequence

import keras

from ...common import Tensor
from ...layers.mixing import Affine
from ..parts import add, as_tokens, image_input
from .blocks import SPREADS, linear_probe, mlp, norm, pooled_tokens, standard_input

_STAGES = ((3, 96), (3, 192), (9, 384), (3, 768))
"""The number of blocks in each, and their width."""


def _block(x: Tensor, name: str) -> Tensor:
    mixed = keras.layers.DepthwiseConv2D(7, padding="same", name=f"{name}-conv_dw")(x)
    return add(x, Affine(use_bias=False, name=name)(mlp(norm(mixed, f"{name}-norm"), name)))


def _encode(x: Tensor, blocks: int) -> list[Tensor]:
    """The output of each of the first `blocks`."""
    outputs: list[Tensor] = []
    for stage, (depth, width) in enumerate(_STAGES):
        name = f"stages-{stage}"
        if stage:
            x = norm(x, f"{name}-downsample-0")
            x = keras.layers.Conv2D(width, 2, 2, name=f"{name}-downsample-1")(x)
        else:
            x = norm(keras.layers.Conv2D(width, 4, 4, name="stem-0")(x), "stem-1")
        for index in range(depth):
            outputs.append(x := _block(x, f"{name}-blocks-{index}"))
            if len(outputs) == blocks:
                return outputs
    return outputs


def convnext_layers(
    input_shape: Sequence[int] = (224, 224, 3),
    num_classes: int = 9,
    blocks: Sequence[int] = (12, 15, 18),
    spreads: Sequence[float] = SPREADS,
    resize: int = 224,
) -> keras.Model:
    """The probe reads `pooled_tokens` of several blocks, counted from 1, at `resize` px.

    Earlier blocks add little at home, and follow a stain or a scanner too closely to travel.
    """
    if not blocks or not set(blocks) <= set(range(1, 19)):
        raise ValueError(f"blocks must be numbers from 1 to 18, not {blocks}.")
    images, features = image_input(input_shape), []
    outputs = _encode(standard_input(images, bicubic=True, side=resize), max(blocks))
    for block in blocks:
        features += pooled_tokens(as_tokens(outputs[block - 1]), spreads)
    return linear_probe(images, features, num_classes, "convnext_layers")
