"""From whatever a network returns to a model's outputs, sharpened or shifted as asked."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from .. import migration
from ..common import Tensor
from ..tasks.links import ACTIVATIONS, LINKS


@keras.saving.register_keras_serializable("zach_keras")
class Calibration(keras.layers.Layer):
    """Returns `link(scale * logits + offsets)`. It has no weights, so training never sees it.

    Args:
        activation: What the network ends in: "softmax", "sigmoid" or "logits".
        scale: The inverse of a temperature.
        offsets: One for each output.
        link: "softmax", "sigmoid" or "identity".
    """

    def __init__(
        self,
        activation: str = "softmax",
        scale: float = 1.0,
        offsets: Sequence[float] | None = None,
        link: str = "softmax",
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        if activation not in ACTIVATIONS or link not in LINKS:
            raise ValueError(f"There is no activation {activation!r}, or no link {link!r}.")
        self.activation, self.scale, self.link = activation, float(scale), link
        self.offsets = None if offsets is None else tuple(map(float, offsets))

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        logits = self.scale * LINKS[self.link].tensor_logits(inputs, self.activation)
        if self.offsets:
            logits = logits + ops.convert_to_tensor(list(self.offsets), "float32")
        return LINKS[self.link].tensor_outputs(logits)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], max(2 if self.link == "softmax" else 1, input_shape[-1]))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "activation": self.activation,
            "scale": self.scale,
            "offsets": self.offsets and list(self.offsets),
            "link": self.link,
        }

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Calibration":
        return cls(**migration.layer_config(config))
