"""From whatever a network returns to probabilities, sharpened or shifted as asked."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ..common import Tensor

SOURCES = ("softmax", "sigmoid", "logits")

_TINY = 1e-30


def as_logits(outputs: Tensor, source: str) -> Tensor:
    """For a softmax, a single output is the second of two classes."""
    if source == "softmax":
        return ops.log(ops.maximum(outputs, _TINY))
    if source == "sigmoid":
        outputs = ops.log(ops.maximum(outputs, _TINY)) - ops.log(ops.maximum(1 - outputs, 1e-7))
    return ops.concatenate([0 * outputs, outputs], axis=-1) if outputs.shape[-1] == 1 else outputs


@keras.saving.register_keras_serializable("zach_keras")
class Calibration(keras.layers.Layer):
    """Returns `softmax(scale * logits + offsets)`. It has no weights, so training never sees it.

    Args:
        source: What the input is: one of `SOURCES`.
        scale: The inverse of a temperature.
        offsets: One for each class.
        independent: End in a sigmoid for each class instead, as several findings need.
    """

    def __init__(
        self,
        source: str = "softmax",
        scale: float = 1.0,
        offsets: Sequence[float] | None = None,
        independent: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if source not in SOURCES:
            raise ValueError(f"source must be one of {', '.join(SOURCES)}, not {source!r}.")
        self.source, self.scale, self.independent = source, float(scale), independent
        self.offsets = None if offsets is None else tuple(map(float, offsets))

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        logits = self.scale * as_logits(inputs, self.source)
        if self.offsets:
            logits = logits + ops.convert_to_tensor(list(self.offsets), "float32")
        return ops.sigmoid(logits) if self.independent else ops.softmax(logits)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], max(2, input_shape[-1]))

    def get_config(self) -> dict[str, Any]:
        offsets = self.offsets and list(self.offsets)
        own = {"source": self.source, "scale": self.scale, "offsets": offsets}
        return {**super().get_config(), **own, "independent": self.independent}
