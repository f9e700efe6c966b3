"""Layers that add order to a set of tokens, take it away, or pool the set."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


@keras.saving.register_keras_serializable("zach_keras")
class PositionalEmbedding(keras.layers.Layer):
    """Adds a learned vector to each token position.

    Args:
        stddev: The standard deviation of the vectors' random start.
    """

    def __init__(self, stddev: float = 0.02, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.stddev = stddev

    def build(self, input_shape: tuple) -> None:
        self.positions = self.add_weight(
            shape=input_shape[1:],
            initializer=keras.initializers.TruncatedNormal(stddev=self.stddev),
            name="positions",
        )

    def call(self, inputs: Tensor) -> Tensor:
        return inputs + self.positions

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "stddev": self.stddev}


@keras.saving.register_keras_serializable("zach_keras")
class ClassToken(keras.layers.Layer):
    """Prepends one learned [CLS] token."""

    def build(self, input_shape: tuple) -> None:
        self.token = self.add_weight(
            shape=(1, 1, input_shape[-1]),
            initializer=keras.initializers.TruncatedNormal(stddev=0.02),
            name="token",
        )

    def call(self, inputs: Tensor) -> Tensor:
        return ops.concatenate([ops.zeros_like(inputs[:, :1]) + self.token, inputs], axis=1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, tokens, width = input_shape
        return (batch, tokens + 1, width)


@keras.saving.register_keras_serializable("zach_keras")
class ShuffleTokens(keras.layers.Layer):
    """In training, permutes each image's tokens on their own. Predictions stay deterministic."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        draws = keras.random.uniform(ops.shape(inputs)[:2], dtype="float32", seed=self.seeds)
        return ops.take_along_axis(inputs, ops.argsort(draws, axis=1)[:, :, None], axis=1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape


@keras.saving.register_keras_serializable("zach_keras")
class AttentionPooling(keras.layers.Layer):
    """The mean of the tokens, weighted by a softmax over one learned score a token.

    Args:
        hidden_units: With a number, the score comes from a tanh layer of that width, as in
            attention-based multiple-instance learning. With None it is linear in the token.
    """

    def __init__(self, hidden_units: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units
        policy = self.dtype_policy
        self.hidden = (
            keras.layers.Dense(hidden_units, "tanh", dtype=policy, name="hidden")
            if hidden_units
            else None
        )
        # A bias would cancel in the softmax.
        self.score = keras.layers.Dense(1, use_bias=False, dtype=policy, name="score")

    def build(self, input_shape: tuple) -> None:
        if self.hidden is not None:
            self.hidden.build(input_shape)
        self.score.build((*input_shape[:-1], self.hidden_units or input_shape[-1]))

    def call(self, inputs: Tensor) -> Tensor:
        scores = self.score(inputs if self.hidden is None else self.hidden(inputs))
        return ops.sum(ops.softmax(scores[:, :, 0])[:, :, None] * inputs, axis=1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "hidden_units": self.hidden_units}


@keras.saving.register_keras_serializable("zach_keras")
class CentrePooling(keras.layers.Layer):
    """The mean of a grid's tokens, weighted by a Gaussian about its middle.

    People put a finding in the middle of a picture, where a plain mean would drown it.

    Args:
        grid: The tokens' rows and columns.
        spread: The Gaussian's deviation, as a share of each side.
    """

    def __init__(self, grid: Sequence[int], spread: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not spread > 0:
            raise ValueError(f"A spread must be above 0, not {spread}.")
        self.grid, self.spread = tuple(grid), spread

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        down, across = (((np.arange(side) + 0.5) / side - 0.5) ** 2 for side in self.grid)
        squares = np.add.outer(down, across).reshape(-1, 1)
        weights = np.exp((squares.min() - squares) / (2 * self.spread**2))
        shares = ops.cast((weights / weights.sum()).astype("float32"), self.compute_dtype)
        return ops.sum(inputs * shares, axis=1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "grid": list(self.grid), "spread": self.spread}
