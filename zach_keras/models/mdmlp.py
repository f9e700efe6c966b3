"""MDMLP in the registry: its patches follow the image size."""

import math
from collections.abc import Sequence

import keras

import mdmlp_keras

Channels = Sequence[float] | None
"""A number for each channel, such as its mean."""

SMALL_SIDE = 64
_TOKENS_AT_ONCE = 3000


def patch_for(input_shape: Sequence[int], small: int, large: int) -> int:
    """Choose between the paper's settings for CIFAR and for 224 px, by the image's size."""
    return small if max(input_shape[:2]) <= SMALL_SIDE else large


def _preset(input_shape: Sequence[int]) -> dict[str, int]:
    return mdmlp_keras.PRESETS[patch_for(input_shape, 32, 224)]


def mdmlp(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    patch_size: int | None = None,
    overlap: int | None = None,
    dim: int = 64,
    depth: int = 8,
    resize: int | None = None,
    mean: Channels = None,
    std: Channels = None,
    attention_tool: bool = False,
    classifier_activation: str | None = "softmax",
    dropout: float = 0.0,
    md_block: bool = True,
    include_top: bool = True,
    pooling: str | None = None,
) -> keras.Model:
    """Build `mdmlp_keras.mdmlp` with the 32 px preset up to 64 px, and the 224 px preset above."""
    patch_size = patch_size or _preset((resize, resize) if resize else input_shape)["patch_size"]
    return mdmlp_keras.mdmlp(
        input_shape,
        num_classes,
        patch_size,
        patch_size // 2 if overlap is None else overlap,
        dim,
        depth,
        resize,
        mean,
        std,
        attention_tool,
        classifier_activation,
        dropout=dropout,
        md_block=md_block,
        include_top=include_top,
        pooling=pooling,
    )


def micro_batch(input_shape: Sequence[int]) -> int:
    """Count how many images keep a layer's activations within a CPU's cache."""
    stride = _preset(input_shape)["overlap"]
    return max(1, round(_TOKENS_AT_ONCE * stride**2 / math.prod(input_shape)))
