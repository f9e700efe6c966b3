"""Multi-head self-attention with one fused query-key-value product."""

import math
from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from ..common import Tensor
from .dropout import check_rate, keep_mask

_MASKED = -3e4


def _swap(matrices: Tensor) -> Tensor:
    return ops.transpose(matrices, (0, 1, 3, 2))


def _softmax_parts(query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
    """The numerators (keys, queries) and the denominators (1, queries) of the softmax."""
    scores = ops.matmul(_swap(key), query)
    weights = ops.exp(scores - ops.stop_gradient(ops.max(scores, axis=2, keepdims=True)))
    return weights, ops.sum(weights, axis=2, keepdims=True)


def attend(query: Tensor, key: Tensor, value: Tensor, keep: Tensor | None = None) -> Tensor:
    """Apply softmax attention to tensors of shape (batch, heads, head size, tokens).

    Tokens come last because a head is only 8 or 16 wide, too narrow to fill a vector unit. The
    softmax's division is applied to the output, which is far smaller than the weights.

    Args:
        query: Queries, already scaled.
        key: Keys.
        value: Values.
        keep: An optional mask (batch, heads, keys, queries) of the weights that survive dropout.
    """
    if keep is None:
        weights, total = _softmax_parts(query, key)
        return ops.matmul(value, weights) / total

    @ops.custom_gradient
    def with_dropout(query: Tensor, key: Tensor, value: Tensor) -> tuple[Tensor, Callable]:
        weights, total = _softmax_parts(query, key)
        kept = ops.where(keep, weights, ops.zeros_like(weights))
        output = ops.matmul(value, kept) / total

        # Makes one tokens x tokens tensor where automatic differentiation makes several.
        def gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, Tensor, Tensor]:
            scaled = (args[-1] if upstream is None else upstream) / total
            shared = ops.sum(scaled * output, axis=2, keepdims=True)
            scores = kept * ops.matmul(_swap(value), scaled) - weights * shared
            return (
                ops.matmul(key, scores),
                _swap(ops.matmul(scores, _swap(query))),
                _swap(ops.matmul(kept, _swap(scaled))),
            )

        return output, gradient

    return with_dropout(query, key, value)


def _glorot(fan_in: int, fan_out: int) -> keras.initializers.Initializer:
    limit = math.sqrt(6 / (fan_in + fan_out))
    return keras.initializers.RandomUniform(-limit, limit)


@keras.saving.register_keras_serializable("zach_keras")
class SelfAttention(keras.layers.Layer):
    """Self-attention with biases, whose output is as wide as its input.

    It computes what `keras.layers.MultiHeadAttention` computes on `(x, x)`. A `mask` (batch,
    tokens) is false for the tokens that nothing may attend to.

    Args:
        num_heads: Number of heads.
        head_size: Width of each head.
        dropout: Dropout rate on the attention weights.
    """

    def __init__(self, num_heads: int, head_size: int, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads = num_heads
        self.head_size = head_size
        self.dropout = check_rate(dropout)
        self.seeds = keras.random.SeedGenerator()
        self.supports_masking = True

    def build(self, input_shape: tuple) -> None:
        width, heads, size = input_shape[-1], self.num_heads, self.head_size
        # The fans are those that Keras 2, which the ZACH-ViT paper used, gives the 3D kernels of
        # MultiHeadAttention: it reads their first axis as a receptive field.
        self.qkv_kernel = self.add_weight(
            shape=(width, 3 * heads * size),
            initializer=_glorot(width * heads, width * size),
            name="qkv_kernel",
        )
        self.qkv_bias = self.add_weight(
            shape=(3 * heads * size,), initializer="zeros", name="qkv_bias"
        )
        self.output_kernel = self.add_weight(
            shape=(heads * size, width),
            initializer=_glorot(heads * size, heads * width),
            name="output_kernel",
        )
        self.output_bias = self.add_weight(shape=(width,), initializer="zeros", name="output_bias")

    def call(self, inputs: Tensor, training: bool = False, mask: Tensor = None) -> Tensor:
        batch, tokens, _ = ops.shape(inputs)
        heads, size = self.num_heads, self.head_size
        fused = ops.transpose(ops.matmul(inputs, self.qkv_kernel) + self.qkv_bias, (0, 2, 1))
        query, key, value = ops.split(ops.reshape(fused, (-1, 3 * heads, size, tokens)), 3, axis=1)
        keep = None
        if training and self.dropout:
            keep = keep_mask((batch, heads, tokens, tokens), self.dropout, self.seeds.next())
            value = value * (1 / (1 - self.dropout))
        query = query * size**-0.5
        if mask is not None:  # One more term in each product, which sinks a masked key's score.
            ones = ops.ones_like(query[:, :, :1])
            sunk = _MASKED * ops.reshape(1 - ops.cast(mask, query.dtype), (-1, 1, 1, tokens)) * ones
            query, key = ops.concatenate([query, ones], 2), ops.concatenate([key, sunk], 2)
        mixed = attend(query, key, value, keep)
        mixed = ops.transpose(ops.reshape(mixed, (-1, heads * size, tokens)), (0, 2, 1))
        return ops.matmul(mixed, self.output_kernel) + self.output_bias

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "num_heads": self.num_heads,
            "head_size": self.head_size,
            "dropout": self.dropout,
        }
