"""ZACH-ViT's encoder: transformer blocks with no positional embedding and no [CLS] token."""

from collections.abc import Sequence
from typing import Any

import keras

from ..common import Tensor
from .attention import SelfAttention
from .dropout import CounterDropout


@keras.saving.register_keras_serializable("zach_keras")
class AdaptiveResidual(keras.layers.Layer):
    """Adds `[skip, branch]`, passing the skip through a Dense layer if their widths differ.

    Args:
        kernel_initializer: For the projection. The authors' code uses Glorot; the paper says zeros.

    Example:
        >>> zk.AdaptiveResidual()([np.ones((1, 5, 8)), np.ones((1, 5, 4))]).shape[-1]
        4
    """

    def __init__(self, kernel_initializer: Any = "glorot_uniform", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.kernel_initializer = keras.initializers.get(kernel_initializer)
        self.projection: keras.layers.Dense | None = None

    def build(self, input_shape: Sequence[tuple]) -> None:
        if len(input_shape) != 2 or not isinstance(input_shape[0], list | tuple):
            raise ValueError("Call AdaptiveResidual on a list of two tensors: [skip, branch].")
        skip, branch = input_shape
        if skip[-1] != branch[-1]:
            self.projection = keras.layers.Dense(
                branch[-1],
                kernel_initializer=self.kernel_initializer,
                dtype=self.dtype_policy,
                name="projection",
            )
            self.projection.build(skip)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        skip, branch = inputs
        return branch + (skip if self.projection is None else self.projection(skip))

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return input_shape[1]

    def get_config(self) -> dict[str, Any]:
        initializer = keras.initializers.serialize(self.kernel_initializer)
        return {**super().get_config(), "kernel_initializer": initializer}


class EncoderBlock(keras.layers.Layer):
    """One block of `ZeroTokenEncoder`, which builds and saves it."""

    def __init__(
        self,
        units: int,
        num_heads: int,
        dropout: float,
        attention_dropout: float,
        adaptive_residual: bool,
        projection_initializer: str,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        policy = self.dtype_policy
        self.supports_masking = True
        self.units = units
        self.adaptive_residual = adaptive_residual
        self.attention_norm = keras.layers.LayerNormalization(
            epsilon=1e-6, dtype=policy, name="attention_norm"
        )
        self.attention = SelfAttention(
            num_heads, max(1, units // num_heads), attention_dropout, dtype=policy, name="attention"
        )
        self.attention_drop = CounterDropout(dropout, dtype=policy)
        self.dense_norm = keras.layers.LayerNormalization(
            epsilon=1e-6, dtype=policy, name="dense_norm"
        )
        self.dense = keras.layers.Dense(units, activation="relu", dtype=policy, name="dense")
        self.dense_drop = CounterDropout(dropout, dtype=policy)
        self.residual = AdaptiveResidual(projection_initializer, dtype=policy, name="residual")

    def build(self, input_shape: tuple) -> None:
        output_shape = (*input_shape[:-1], self.units)
        for layer in (self.attention_norm, self.attention, self.attention_drop, self.dense_norm):
            layer.build(input_shape)
        self.dense.build(input_shape)
        self.dense_drop.build(output_shape)
        self.has_skip = self.adaptive_residual or input_shape[-1] == self.units
        self.residual.build([input_shape if self.has_skip else output_shape, output_shape])

    def call(self, inputs: Tensor, training: bool = False, mask: Tensor = None) -> Tensor:
        mixed = self.attention(self.attention_norm(inputs), training=training, mask=mask)
        tokens = inputs + self.attention_drop(mixed, training=training)
        branch = self.dense_drop(self.dense(self.dense_norm(tokens)), training=training)
        return self.residual([tokens, branch]) if self.has_skip else branch


@keras.saving.register_keras_serializable("zach_keras")
class ZeroTokenEncoder(keras.layers.Layer):
    """Maps tokens (batch, tokens, width) to (batch, tokens, `units[-1]`).

    Permuting the input tokens permutes the output tokens and changes nothing else. Tokens for
    which a `mask` (batch, tokens) is false have no effect on the others.

    Args:
        units: The output width of each block.
        num_heads: Attention heads; each is `max(1, units // num_heads)` wide.
        dropout: Dropout rate after attention and after the feed-forward layer.
        attention_dropout: Dropout rate on the attention weights. Defaults to `dropout`.
        adaptive_residual: If False, a block that changes the width has no feed-forward skip.
        projection_initializer: Name of the initializer of the skip's projection.

    Example:
        >>> tuple(zk.ZeroTokenEncoder(units=(16, 8), num_heads=2)(np.ones((1, 5, 16))).shape)
        (1, 5, 8)
    """

    def __init__(
        self,
        units: Sequence[int] = (128, 64),
        num_heads: int = 8,
        dropout: float = 0.1,
        attention_dropout: float | None = None,
        adaptive_residual: bool = True,
        projection_initializer: str = "glorot_uniform",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if not units or min(units) < 1:
            raise ValueError(f"The encoder needs one or more positive widths, not {units}.")
        if num_heads < 1:
            raise ValueError(f"num_heads must be at least 1, not {num_heads}.")
        self.units = tuple(int(width) for width in units)
        self.supports_masking = True
        self.num_heads = num_heads
        self.dropout = dropout
        self.attention_dropout = dropout if attention_dropout is None else attention_dropout
        self.adaptive_residual = adaptive_residual
        self.projection_initializer = projection_initializer
        self.blocks = [
            EncoderBlock(
                width,
                num_heads,
                dropout,
                self.attention_dropout,
                adaptive_residual,
                projection_initializer,
                dtype=self.dtype_policy,
                name=f"block_{index}",
            )
            for index, width in enumerate(self.units)
        ]

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 3:
            raise ValueError(f"ZeroTokenEncoder takes (batch, tokens, width), not {input_shape}.")
        for block in self.blocks:
            block.build(input_shape)
            input_shape = (*input_shape[:-1], block.units)

    def call(self, inputs: Tensor, training: bool = False, mask: Tensor = None) -> Tensor:
        for block in self.blocks:
            inputs = block(inputs, training=training, mask=mask)
        return inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], self.units[-1])

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "num_heads": self.num_heads,
            "dropout": self.dropout,
            "attention_dropout": self.attention_dropout,
            "adaptive_residual": self.adaptive_residual,
            "projection_initializer": self.projection_initializer,
        }
