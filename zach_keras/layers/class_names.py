"""The layer that lets a `.keras` file say what its outputs mean."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ..errors import InputError

Tensor = Any


@keras.saving.register_keras_serializable("zach_keras")
class ClassNames(keras.layers.Layer):
    """Passes probabilities through, and holds their names and the rule that picks a class.

    Args:
        names: One name for each output.
        positive_class: For two classes, the one that `threshold` applies to. Default: the second.
        threshold: For two classes, the least probability at which the positive class is chosen.
            None chooses the most probable class.
        details: JSON values that travel with the model, such as how its images were decoded.
    """

    def __init__(
        self,
        names: Sequence[str],
        positive_class: str | None = None,
        threshold: float | None = None,
        details: Mapping[str, Any] | str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.names = tuple(str(name) for name in names)
        check_decision(self.names, positive_class, threshold)
        self.positive_class = positive_class
        self.threshold = threshold
        # Kept as text, so that Keras neither tracks nor deserialises what is inside.
        self._details = details if isinstance(details, str) else json.dumps(details or {})

    @property
    def details(self) -> dict[str, Any]:
        return json.loads(self._details)

    @property
    def positive(self) -> int:
        """The index of the positive class of a binary task."""
        return 1 if self.positive_class is None else self.names.index(self.positive_class)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class index for each row of probabilities."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        chosen = probabilities[:, self.positive] >= np.float32(self.threshold)
        return np.where(chosen, self.positive, 1 - self.positive)

    def build(self, input_shape: tuple) -> None:
        if input_shape[-1] != len(self.names):
            raise ValueError(f"{len(self.names)} class names for {input_shape[-1]} outputs.")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "names": list(self.names),
            "positive_class": self.positive_class,
            "threshold": self.threshold,
            "details": self._details,
        }


def check_decision(names: Sequence[str], positive: str | None, threshold: float | None) -> None:
    """Raise an InputError unless these make a rule for choosing a class."""
    if len(set(names)) < len(names):
        raise InputError(f"Class names must differ: {', '.join(names)}.")
    if (positive is not None or threshold is not None) and len(names) != 2:
        raise InputError(
            f"A positive class and a threshold need two classes, and there are {len(names)}."
        )
    if positive is not None and positive not in names:
        raise InputError(f"The positive class {positive!r} is not {names[0]!r} or {names[1]!r}.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
