"""The MDMLP factory. Defaults follow the authors' code where it and the paper differ."""

import math
from collections.abc import Sequence

import keras

from .attention_tool import MDAttnTool, normalisation
from .layers import EPSILON, MDBlock, MixerBlock, OverlapPatchEmbedding, torch_uniform

PRESETS = {32: {"patch_size": 4, "overlap": 2}, 224: {"patch_size": 14, "overlap": 7}}
"""The paper's arguments for each image side: `mdmlp((224, 224, 3), 102, **PRESETS[224])`."""


def mdmlp(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    patch_size: int = 4,
    overlap: int = 2,
    dim: int = 64,
    depth: int = 8,
    resize: int | Sequence[int] | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    attention_tool: bool = False,
    classifier_activation: str | None = "softmax",
    *,
    expansion: int = 4,
    dropout: float = 0.0,
    md_block: bool = True,
    tool_starts_at_one: bool = False,
    include_top: bool = True,
    pooling: str | None = None,
) -> keras.Model:
    """Build MDMLP. It takes raw pixels, 0-255.

    Args:
        input_shape: (height, width, channels).
        num_classes: Number of outputs.
        patch_size: Side of a patch.
        overlap: Pixels that neighbouring patches share. 0 is Table 3's "no overlap".
        dim: Width of a token.
        depth: Number of blocks.
        resize: Bilinear resize inside the model, as one side or (height, width).
        mean: Subtracted from each channel after the division by 255.
        std: Each channel is then divided by this.
        attention_tool: Put `MDAttnTool` before the embedding.
        classifier_activation: "softmax", "sigmoid", or None for logits.
        expansion: Each MLP's hidden width, as a multiple of its axis's length.
        dropout: The rate after each Dense layer of a block.
        md_block: False is Table 3's "no MDBlock": MLP-Mixer on the same patches.
        tool_starts_at_one: See `MDAttnTool`.
        include_top: If False, the model ends in its tokens, (batch, tokens, width), or with a
            `pooling` of "avg" or "max" in one vector an image, as in `keras.applications`.
        pooling: "avg", the default under the top, or "max".

    Example:
        >>> mk.mdmlp((8, 8, 3), 2, depth=1).output_shape
        (None, 2)
    """
    if len(input_shape) != 3 or any(side is None or side < 1 for side in input_shape):
        raise ValueError(f"input_shape must be (height, width, channels), not {input_shape}.")
    if min(num_classes, dim, depth) < 1 or (num_classes, classifier_activation) == (1, "softmax"):
        raise ValueError("dim and depth must be at least 1, and a softmax needs two classes.")
    if pooling not in (None, "avg", "max"):
        raise ValueError(f'pooling must be None, "avg" or "max", not {pooling!r}.')
    x = images = keras.Input(tuple(input_shape), dtype="float32", name="images")
    if resize:
        height, width = (resize, resize) if isinstance(resize, int) else resize
        x = keras.ops.image.resize(x, (height, width))
    scale, offset = normalisation(mean, std, input_shape[-1])
    x = keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32")(x)
    if attention_tool:
        x = MDAttnTool(start_at_one=tool_starts_at_one, name="attention_tool")(x)
    embedding = OverlapPatchEmbedding(dim, patch_size, overlap, name="embedding")
    grid = embedding.compute_output_shape(x.shape)[1:-1]
    if md_block:
        x = embedding(x)
    else:
        x = keras.layers.Conv2D(dim, patch_size, patch_size - overlap, name="embedding")(x)
        x = keras.layers.Reshape((grid[0] * grid[1], dim))(x)
    for index in range(depth):
        x = (MDBlock if md_block else MixerBlock)(expansion, dropout, name=f"block_{index}")(x)
    if md_block:
        x = keras.layers.Reshape((math.prod(grid), dim))(x)
    else:
        x = keras.layers.LayerNormalization(epsilon=EPSILON)(x)
    if include_top or pooling:
        pool = "GlobalMaxPooling1D" if pooling == "max" else "GlobalAveragePooling1D"
        x = getattr(keras.layers, pool)(dtype="float32", name="pooling")(x)
    if not include_top:
        return keras.Model(images, x, name="mdmlp")
    classifier = keras.layers.Dense(
        num_classes,
        classifier_activation,
        kernel_initializer=torch_uniform(dim),
        bias_initializer=torch_uniform(dim),
        dtype="float32",
        name="classifier",
    )
    return keras.Model(images, classifier(x), name="mdmlp")
