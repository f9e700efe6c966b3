"""Bicubic resizing as two matrix products. TensorFlow's own has no XLA or LiteRT kernel."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


def cubic_matrix(old: int, new: int, a: float = -0.5) -> np.ndarray:
    """Keys's weights (new, old), with edges repeated. Pillow's `a` is -0.5, PyTorch's -0.75."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, ((a + 2) * d - a - 3) * d**2 + 1, a * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((new, old), "float32")
    np.add.at(matrix, (np.arange(new)[:, None], np.clip(taps, 0, old - 1).astype(int)), weights)
    return matrix


@keras.saving.register_keras_serializable("zach_keras")
class BicubicResize(keras.layers.Layer):
    """Resizes images to a square with this `side`."""

    def __init__(self, side: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.side = side

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        rows, columns = (cubic_matrix(old, self.side).T for old in inputs.shape[1:3])
        x = ops.matmul(ops.transpose(inputs, (0, 3, 1, 2)), columns)
        return ops.transpose(ops.matmul(ops.transpose(x, (0, 1, 3, 2)), rows), (0, 3, 2, 1))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (input_shape[0], self.side, self.side, input_shape[3])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "side": self.side}
