"""ZACH-ViT (arXiv 2602.17929). Defaults follow the authors' code where it and the paper differ."""

from collections.abc import Sequence

import keras
import numpy as np

from ..layers import (
    AttentionPooling,
    ClassToken,
    CounterDropout,
    PatchEmbedding,
    PositionalEmbedding,
    ShuffleTokens,
    ZeroTokenEncoder,
)
from .parts import classify, first_token, headless, image_input, scaled_pixels

POOLINGS = ("average", "max", "attention", "cls")


def zach_vit(
    input_shape: Sequence[int] = (224, 224, 3),
    num_classes: int = 9,
    resize: int | Sequence[int] | None = None,
    patch_size: int = 16,
    num_heads: int = 8,
    transformer_units: Sequence[int] = (128, 64),
    mlp_head_units: Sequence[int] = (128, 64),
    classifier_activation: str | None = "softmax",
    *,
    dropout: float = 0.1,
    positional_embedding: bool = False,
    pooling: str | None = None,
    adaptive_residual: bool = True,
    shuffle_patches: bool = False,
    embedding_activation: str | None = "relu",
    projection_initializer: str = "glorot_uniform",
    fold_resize: bool = True,
    centre_pixels: bool = False,
    include_top: bool = True,
) -> keras.Model:
    """Build ZACH-ViT. It takes raw pixels, 0-255.

    Args:
        input_shape: (height, width, channels). Grey images count as three equal channels.
        num_classes: Number of outputs.
        resize: Bilinear resize inside the model, as one side or (height, width).
        patch_size: Side of a patch after the resize.
        num_heads: Attention heads.
        transformer_units: The width of each block.
        mlp_head_units: Hidden widths of the head. `()` is the paper's linear head.
        classifier_activation: "softmax", "sigmoid", or None for logits.
        dropout: The rate of every dropout.
        positional_embedding: Add learned positions after the patch embedding.
        pooling: Under the top: "average", the default; "max"; "attention"; or "cls" to prepend and
            read out a learned token.
        adaptive_residual: If False, drop the skip where the width changes.
        shuffle_patches: In training, permute each image's patches.
        embedding_activation: None is the paper's linear embedding.
        projection_initializer: "zeros" is the paper's zero-initialised skip projection.
        fold_resize: Fold the enlargement into the embedding where possible. Outputs are the same.
        centre_pixels: Scale pixels from -1 to 1, where the authors' code scales them from 0 to 1.
        include_top: If False, the model ends in its tokens, (batch, tokens, width), or with a
            `pooling` of "avg" or "max" in one vector an image, as in `keras.applications`.

    Example:
        >>> zk.zach_vit((28, 28, 3), 9, resize=224).output_shape
        (None, 9)
    """
    pooling = "average" if include_top and pooling in (None, "avg") else pooling
    if include_top and pooling not in POOLINGS:
        raise ValueError(f"pooling must be one of {', '.join(POOLINGS)}, not {pooling!r}.")
    if num_classes == 1 and classifier_activation == "softmax":
        raise ValueError(
            "A softmax over one output is always 1. "
            'Use num_classes=2, or classifier_activation="sigmoid" or None.'
        )
    encoder = ZeroTokenEncoder(
        transformer_units,
        num_heads,
        dropout,
        adaptive_residual=adaptive_residual,
        projection_initializer=projection_initializer,
        name="encoder",
    )
    images = image_input(input_shape)
    half = [0.5] * images.shape[-1] if centre_pixels else None
    x = PatchEmbedding(
        transformer_units[0],
        patch_size,
        resize,
        embedding_activation,
        fold_resize,
        name="embedding",
    )(scaled_pixels(images, mean=half, std=half))
    if shuffle_patches:
        x = ShuffleTokens(name="shuffle")(x)
    if positional_embedding:
        x = PositionalEmbedding(name="positions")(x)
    if pooling == "cls":
        x = ClassToken(name="class_token")(x)
    x = encoder(x)
    if not include_top:
        return headless(images, x, pooling, "zach_vit")
    if pooling == "cls":
        x = first_token(x)
    else:
        x = {
            "average": keras.layers.GlobalAveragePooling1D,
            "max": keras.layers.GlobalMaxPooling1D,
            "attention": AttentionPooling,
        }[str(pooling)](name="pooling")(x)
    for index, units in enumerate(mlp_head_units):
        x = keras.layers.Dense(units, "relu", name=f"head_{index}")(x)
        x = CounterDropout(dropout)(x)
    return keras.Model(images, classify(x, num_classes, classifier_activation), name="zach_vit")


def set_reference_weights(model: keras.Model, arrays: Sequence[np.ndarray]) -> None:
    """Load the result of `get_weights()` on the authors' model into a `zach_vit` of the same shape.

    Raises:
        ValueError: If the arrays do not fit. The model is then unchanged.

    Example:
        >>> zk.set_reference_weights(zk.zach_vit((32, 32, 3), 2), [])
        Traceback (most recent call last):
        ValueError: This model takes 38 reference arrays, not 0.
    """
    blocks = model.get_layer("encoder").blocks
    expected = len(model.weights) + 4 * len(blocks)
    if len(arrays) != expected:
        raise ValueError(f"This model takes {expected} reference arrays, not {len(arrays)}.")
    remaining = (np.asarray(array) for array in arrays)
    values: dict[int, np.ndarray] = {}

    def fill(*variables: keras.Variable) -> None:
        values.update((id(variable), next(remaining)) for variable in variables)

    fill(*model.get_layer("embedding").weights)
    for block in blocks:
        attention = block.attention
        fill(*block.attention_norm.weights)
        *qkv, output_kernel = (next(remaining) for _ in range(7))
        heads = (attention.num_heads, attention.head_size)
        if any(kernel.shape[1:] != heads for kernel in qkv[::2]):
            raise ValueError(
                f"The model has (heads, head size) {heads}; the arrays have {qkv[0].shape[1:]}."
            )
        kernels = [kernel.reshape(len(kernel), -1) for kernel in qkv[::2]]
        values[id(attention.qkv_kernel)] = np.concatenate(kernels, axis=1)
        values[id(attention.qkv_bias)] = np.concatenate([bias.ravel() for bias in qkv[1::2]])
        values[id(attention.output_kernel)] = output_kernel.reshape(-1, output_kernel.shape[-1])
        fill(attention.output_bias, *block.dense_norm.weights, *block.dense.weights)
        fill(*block.residual.weights)
    fill(*(variable for variable in model.weights if id(variable) not in values))
    for variable in model.weights:
        if values[id(variable)].shape != tuple(variable.shape):
            raise ValueError(
                f"{variable.path} has shape {tuple(variable.shape)}, "
                f"but its reference array has {values[id(variable)].shape}."
            )
    model.set_weights([values[id(variable)] for variable in model.weights])
