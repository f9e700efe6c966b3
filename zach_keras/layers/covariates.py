"""Joining an image model's answer with clinical variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..tasks.links import LINKS, SOFTMAX

_FURTHEST = 5.0
"""A number is clipped at this many standard deviations, so that a typo cannot decide alone."""


@keras.saving.register_keras_serializable("zach_keras")
class CovariateRegression(keras.layers.Layer):
    """Takes `[outputs, *codes]`, and returns logits that are linear in its `features`.

    Args:
        link: The link of the image model's outputs.
        columns: For each code, of shape (batch,): `levels`, the number of its categories; or for a
            number, `centre` and `spread`.
    """

    def __init__(self, link: str, columns: Sequence[Mapping[str, Any]], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.link, self.columns = link, [dict(column) for column in columns]

    def build(self, input_shape: Sequence[tuple]) -> None:
        width = input_shape[0][-1]
        rows = width + sum(column.get("levels", 2) for column in self.columns)
        self.kernel = self.add_weight((rows, width), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((width,), "zeros", trainable=False, name="bias")

    def features(self, inputs: Sequence[Tensor]) -> Tensor:
        """The image model's logits; a mark for each category; each number, and if it is missing."""
        link = LINKS[self.link]
        logits = link.tensor_logits(inputs[0], link.activation)
        parts = [logits - ops.mean(logits, axis=1, keepdims=True) if link is SOFTMAX else logits]
        for column, codes in zip(self.columns, inputs[1:], strict=True):
            codes = ops.reshape(codes, (-1, 1))
            if "levels" in column:
                levels = np.arange(column["levels"], dtype="float32")
                parts += [ops.cast(ops.equal(codes, levels), "float32")] if len(levels) else []
            else:
                is_missing = ops.isnan(codes)  # Under any other condition, ONNX would keep the NaN.
                scores = ops.where(is_missing, 0.0, (codes - column["centre"]) / column["spread"])
                parts += [ops.clip(scores, -_FURTHEST, _FURTHEST), ops.cast(is_missing, "float32")]
        return ops.concatenate(parts, axis=1)

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return ops.matmul(self.features(inputs), self.kernel) + self.bias

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "link": self.link, "columns": list(map(dict, self.columns))}
