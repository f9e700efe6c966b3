"""Link functions, which lie between a network's logits and a model's outputs."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy  # It loads a submodule on first use, which `inspect` never makes.

from ..common import Tensor
from ..common import lazy_keras as keras

ACTIVATIONS = ("softmax", "sigmoid", "logits")
"""What a network may end in."""
_TINY = 1e-30
_FLOAT32_GAP = 1e-7
"""A float32 probability cannot lie nearer to 1 than about this."""


@dataclasses.dataclass(frozen=True)
class Link:
    """A link function and its inverse, for arrays and for tensors.

    Attributes:
        activation: The activation of a network that applies the link itself; see `ACTIVATIONS`.
    """

    name: str
    activation: str
    forward: Callable[[np.ndarray], np.ndarray]
    inverse: Callable[[np.ndarray], np.ndarray]

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return self.inverse(outputs.astype("float64"))

    def outputs(self, logits: np.ndarray) -> np.ndarray:
        return self.forward(logits).astype("float32")

    def shifted(self, outputs: np.ndarray, scale: float, offsets: Any) -> np.ndarray:
        """The outputs with their logits scaled and offset, as by `layers.Calibration`."""
        return self.outputs(scale * self.logits(outputs) + offsets)

    def tensor_logits(self, outputs: Tensor, activation: str) -> Tensor:
        """Undo a network's activation. For a softmax, one output is the second of two classes."""
        ops, logits = keras.ops, outputs
        if activation != "logits":
            logits = ops.log(ops.maximum(outputs, _TINY))
        if activation == "sigmoid":
            logits = logits - ops.log(ops.maximum(1 - outputs, _FLOAT32_GAP))
        if self is SOFTMAX and outputs.shape[-1] == 1:
            return ops.concatenate([0 * logits, logits], axis=-1)
        return logits

    def tensor_outputs(self, logits: Tensor) -> Tensor:
        return logits if self is IDENTITY else getattr(keras.ops, self.name)(logits)


def _softmax(logits: np.ndarray) -> np.ndarray:
    return scipy.special.softmax(logits, axis=-1)


def _sigmoid(logits: np.ndarray) -> np.ndarray:
    return scipy.special.expit(logits)


def _log(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities, _TINY))


def _log_odds(probabilities: np.ndarray) -> np.ndarray:
    return _log(probabilities) - np.log(np.maximum(1 - probabilities, _FLOAT32_GAP))


SOFTMAX = Link("softmax", "softmax", _softmax, _log)
SIGMOID = Link("sigmoid", "sigmoid", _sigmoid, _log_odds)
IDENTITY = Link("identity", "logits", np.asarray, np.asarray)
LINKS = {link.name: link for link in (SOFTMAX, SIGMOID, IDENTITY)}
