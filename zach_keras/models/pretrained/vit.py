"""ViT-B/16, DeiT-Small and DINOv2-small."""

import re
from collections.abc import Sequence

import keras
import numpy as np

from ...common import Tensor
from ...layers import ClassToken, PositionalEmbedding, SelfAttention
from ...layers.bicubic import cubic_matrix
from ...layers.mixing import Affine
from ..parts import add, as_tokens, classify, first_token, image_input
from .blocks import SIDE, SPREADS, linear_probe, mlp, norm, pooled_tokens, standard_input
from .checkpoints import Tensors


def _encode(
    x: Tensor,
    patch: int,
    dim: int,
    epsilon: float,
    layer_scale: bool = False,
    blocks: Sequence[int] = (12,),
) -> list[Tensor]:
    """Give the normalised tokens after each of `blocks`, counted from 1. No later one is built."""

    def scaled(branch: Tensor, name: str) -> Tensor:
        return Affine(use_bias=False, name=name)(branch) if layer_scale else branch

    x = as_tokens(keras.layers.Conv2D(dim, patch, patch, name="patch_embed-proj")(x))
    x = PositionalEmbedding(name="pos_embed")(ClassToken(name="cls_token")(x))
    outputs = []
    for name in (f"blocks-{index}" for index in range(max(blocks))):
        mixed = SelfAttention(dim // 64, 64, name=f"{name}-attn")(norm(x, f"{name}-norm1", epsilon))
        x = add(x, scaled(mixed, f"{name}-ls1"))
        x = add(x, scaled(mlp(norm(x, f"{name}-norm2", epsilon), name), f"{name}-ls2"))
        outputs.append(x)
    last = keras.layers.LayerNormalization(epsilon=epsilon, name="norm")
    return [last(outputs[block - 1]) for block in blocks]


def vit_b16(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    images = image_input(input_shape)
    (x,) = _encode(standard_input(images, [0.5] * 3, [0.5] * 3), 16, 768, 1e-12)
    return keras.Model(images, classify(first_token(x), num_classes), name="vit_b16")


def deit_small(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    images = image_input(input_shape)
    (x,) = _encode(standard_input(images), 16, 384, 1e-6)
    return keras.Model(images, classify(first_token(x), num_classes), name="deit_small")


def dinov2_small(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    """Build a frozen DINOv2 under a linear probe on its [CLS] token and mean patch token."""
    images = image_input(input_shape)
    (x,) = _encode(standard_input(images, bicubic=True), 14, 384, 1e-6, layer_scale=True)
    patches = keras.layers.GlobalAveragePooling1D()(keras.layers.Cropping1D((1, 0))(x))
    return linear_probe(images, [first_token(x), patches], num_classes, "dinov2_small")


def dinov2_layers(
    input_shape: Sequence[int] = (224, 224, 3),
    num_classes: int = 9,
    blocks: Sequence[int] = (4, 6, 8),
    spreads: Sequence[float] = SPREADS,
) -> keras.Model:
    """Build a frozen DINOv2 under a linear probe on several of its blocks.

    The middle blocks keep the texture that medical classes differ in, and the last ones lose it.
    Each gives its [CLS] token, and the `pooled_tokens` of its patches.
    """
    if not blocks or not set(blocks) <= set(range(1, 13)):
        raise ValueError(f"blocks must be numbers from 1 to 12, not {blocks}.")
    images, parts = image_input(input_shape), []
    for x in _encode(standard_input(images, bicubic=True), 14, 384, 1e-6, True, blocks):
        patches = keras.layers.Cropping1D((1, 0))(x)
        parts.append(keras.layers.Flatten()(keras.layers.Cropping1D((0, patches.shape[1]))(x)))
        parts += pooled_tokens(patches, spreads)
    return linear_probe(images, parts, num_classes, "dinov2_layers")


_TIMM_NAMES = {
    r"^vit\.": "",
    r"^embeddings\.patch_embeddings\.projection": "patch_embed.proj",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.": "",
    r"^encoder\.layer": "blocks",
    r"^layernorm\.": "norm.",
    "layernorm_before": "norm1",
    "layernorm_after": "norm2",
    r"attention\.output\.dense": "attn.proj",
    r"intermediate\.dense": "mlp.fc1",
    r"output\.dense": "mlp.fc2",
    r"layer_scale(\d)\.lambda1": r"ls\1.gamma",
}


def from_transformers(tensors: Tensors) -> Tensors:
    """Give a Transformers checkpoint timm's names, and its positions the grid of 224 px."""
    renamed = {}
    for name, value in tensors.items():
        for pattern, replacement in _TIMM_NAMES.items():
            name = re.sub(pattern, replacement, name)
        renamed[name] = value
    for name in [name for name in renamed if "attention.attention.query" in name]:
        parts = [renamed[name.replace("query", part)] for part in ("query", "key", "value")]
        renamed[name.replace("attention.attention.query", "attn.qkv")] = np.concatenate(parts)
    positions = renamed["pos_embed"][0]
    old = round((len(positions) - 1) ** 0.5)
    matrix = cubic_matrix(old, SIDE // renamed["patch_embed.proj.weight"].shape[-1], a=-0.75)
    grid = np.einsum(
        "ih,hwd,jw->ijd", matrix, positions[1:].reshape(old, old, -1), matrix, optimize=True
    )
    renamed["pos_embed"] = np.concatenate([positions[:1], grid.reshape(-1, grid.shape[-1])])[None]
    return renamed
