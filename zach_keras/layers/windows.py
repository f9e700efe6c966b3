"""Swin's attention, within windows that are shifted in every second block."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


@keras.saving.register_keras_serializable("zach_keras")
class WindowAttention(keras.layers.Layer):
    """Self-attention on a grid (batch, side, side, dim), with a learned bias for each offset.

    Args:
        num_heads: Attention heads.
        window: Side of a window. It must divide the grid's.
        shift: The grid is rolled by this much first. Tokens that wrap round do not meet the rest.
    """

    def __init__(self, num_heads: int, window: int = 7, shift: int = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_heads, self.window, self.shift = num_heads, window, shift

    def build(self, input_shape: tuple) -> None:
        side, dim, window = input_shape[1], input_shape[-1], self.window
        self.qkv, self.projection = (
            keras.layers.Dense(units, dtype=self.dtype_policy) for units in (3 * dim, dim)
        )
        self.qkv.build(input_shape)
        self.projection.build(input_shape)
        self.offset_bias = self.add_weight(
            shape=((2 * window - 1) ** 2, self.num_heads),
            initializer=keras.initializers.TruncatedNormal(stddev=0.02),
            name="offset_bias",
        )
        rows, columns = (
            a[:, None] - a + window - 1 for a in np.divmod(np.arange(window**2), window)
        )
        self._offsets = (rows * (2 * window - 1) + columns).ravel()
        wrapped = np.arange(side) >= side - self.shift
        regions = (2 * wrapped[:, None] + wrapped).reshape(-1, window, side // window, window)
        regions = regions.swapaxes(1, 2).reshape(-1, 1, 1, window**2)
        self._mask = -100.0 * (regions != regions.swapaxes(2, 3))

    def call(self, inputs: Tensor) -> Tensor:
        _, side, _, dim = inputs.shape
        window, heads, count = self.window, self.num_heads, side // self.window
        x = _roll(inputs, self.shift)
        x = ops.transpose(ops.reshape(x, (-1, window, count, window * dim)), (0, 2, 1, 3))
        x = ops.reshape(
            self.qkv(ops.reshape(x, (-1, window**2, dim))), (-1, window**2, 3 * heads, dim // heads)
        )
        query, key, value = ops.split(ops.transpose(x, (0, 2, 1, 3)), 3, axis=1)
        scores = ops.matmul(query * (dim // heads) ** -0.5, ops.transpose(key, (0, 1, 3, 2)))
        bias = ops.transpose(ops.take(self.offset_bias, self._offsets, axis=0))
        bias = ops.reshape(bias, (heads, window**2, window**2)) + ops.cast(self._mask, scores.dtype)
        scores = ops.reshape(scores, (-1, count**2 * heads, window**2, window**2))
        weights = ops.softmax(scores + ops.reshape(bias, scores.shape[1:]))
        x = ops.matmul(ops.reshape(weights, (-1, heads, window**2, window**2)), value)
        x = self.projection(ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, window**2, dim)))
        x = ops.transpose(ops.reshape(x, (-1, count, window, window * dim)), (0, 2, 1, 3))
        return _roll(ops.reshape(x, (-1, side, side, dim)), -self.shift)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        arguments = {"num_heads": self.num_heads, "window": self.window, "shift": self.shift}
        return {**super().get_config(), **arguments}


def _roll(grid: Tensor, start: int) -> Tensor:
    """Bring row and column `start` to the front."""
    if not start:
        return grid
    grid = ops.concatenate([grid[:, start:], grid[:, :start]], axis=1)
    return ops.concatenate([grid[:, :, start:], grid[:, :, :start]], axis=2)
