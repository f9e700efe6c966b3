"""A linear model on fixed features, whose evidence joins a network's."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ..common import Tensor
from ..tasks.links import LINKS


def trust(standardised: Tensor, xp: Any = ops) -> Tensor:
    """For each row of features, the share of a head's evidence that counts, as a column.

    It is 1 up to a mean square of 1, and falls quickly beyond that.
    """
    distance = xp.maximum(xp.mean(standardised * standardised, axis=1, keepdims=True), 1.0)
    return 1 / (distance * distance)


@keras.saving.register_keras_serializable("zach_keras")
class LinearHead(keras.layers.Layer):
    """Takes `[outputs, features]`, and adds a linear function of the features to the logits.

    A linear model grows ever surer as an image moves away from those that it was fitted to, as
    another clinic's images do. The head therefore fades out where the features lie further than
    `spread` from `centre`, on average, and leaves the answer to the network.

    Args:
        link: The link function of the outputs: "softmax", "sigmoid" or "identity".
        replaces: The share of the given logits that the head's take the place of.
    """

    def __init__(self, link: str = "softmax", replaces: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.link, self.replaces = link, float(replaces)

    def build(self, input_shape: Sequence[tuple]) -> None:
        width, count = (shape[-1] for shape in input_shape)
        self.centre = self.add_weight((count,), "zeros", trainable=False, name="centre")
        self.spread = self.add_weight((count,), "ones", trainable=False, name="spread")
        self.kernel = self.add_weight((count, width), "zeros", trainable=False, name="kernel")
        self.bias = self.add_weight((width,), "zeros", trainable=False, name="bias")

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        (outputs, features), link = inputs, LINKS[self.link]
        logits = link.tensor_logits(outputs, link.activation)
        standardised = (features - self.centre) / self.spread
        evidence = ops.matmul(standardised, self.kernel) + self.bias
        if self.replaces:
            evidence = evidence - self.replaces * logits
        return link.tensor_outputs(logits + trust(standardised) * evidence)

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return input_shape[0]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "link": self.link, "replaces": self.replaces}
