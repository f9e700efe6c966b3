"""The layer that lets a `.keras` file say what its outputs mean."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from scipy.special import expit

from ..common import Tensor
from ..errors import InputError, arg


@keras.saving.register_keras_serializable("zach_keras")
class ClassNames(keras.layers.Layer):
    """Passes probabilities through, and holds their names and the rule that picks a class.

    Args:
        names: One name for each output.
        positive_class: The one that `threshold` applies to. Of two classes, the second by default.
        threshold: The least probability at which the positive class is chosen. Below it, the most
            probable of the others is. None chooses the most probable of all.
        details: JSON values that travel with the model, such as how its images were decoded. Its
            "task" changes the rule for grades and for several findings: see docs/tasks.md.
        class_weights: Wherever no threshold decides, each class's probability (each finding's
            odds) is first multiplied by its weight, so that a rare class is not passed over.

    Example:
        >>> rule = zk.ClassNames(["ill", "well"], positive_class="ill", threshold=0.2)
        >>> rule.decide(np.array([[0.3, 0.7], [0.1, 0.9]])).tolist()
        [0, 1]
    """

    def __init__(
        self,
        names: Sequence[str],
        positive_class: str | None = None,
        threshold: float | None = None,
        details: Mapping[str, Any] | str | None = None,
        class_weights: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.names = tuple(str(name) for name in names)
        check_decision(self.names, positive_class, threshold)
        self.positive_class = positive_class
        self.threshold = threshold
        self.class_weights = None if class_weights is None else tuple(map(float, class_weights))
        if self.class_weights is not None and len(self.class_weights) != len(self.names):
            raise InputError(f"{len(self.class_weights)} weights for {len(self.names)} classes.")
        # Kept as text, so that Keras neither tracks nor deserialises what is inside.
        self._details = details if isinstance(details, str) else json.dumps(details or {})

    @property
    def details(self) -> dict[str, Any]:
        return json.loads(self._details)

    @property
    def positive(self) -> int:
        """The index of the positive class."""
        return 1 if self.positive_class is None else self.names.index(self.positive_class)

    @property
    def task(self) -> str:
        return self.details.get("task", "multiclass")

    @property
    def thresholds(self) -> list[float]:
        """For several findings, that of each."""
        given = self.details.get("thresholds", {})
        if self.threshold is not None:
            given[self.positive_class] = self.threshold
        even_odds = expit(-self.log_weights).tolist()
        return [given.get(name, even) for name, even in zip(self.names, even_odds, strict=True)]

    @property
    def log_weights(self) -> np.ndarray:
        """What `class_weights` add to the logits."""
        return np.log(self.class_weights or np.ones(len(self.names)))

    def replace(self, **changes: Any) -> "ClassNames":
        """A new layer with other arguments. Given `details` are added to this one's."""
        details = {**self.details, **changes.pop("details", {})}
        rule = {"positive_class": self.positive_class, "threshold": self.threshold}
        kept: dict[str, Any] = {"names": self.names, **rule, "class_weights": self.class_weights}
        return ClassNames(**kept | changes, details=details)

    def weighted(self, probabilities: Tensor) -> Tensor:
        """The probabilities as they would be if the classes were equally common."""
        if not self.log_weights.any():
            return probabilities
        weights = np.array(self.class_weights, "float32")
        if self.task == "multilabel":
            return probabilities * weights / (probabilities * weights + 1 - probabilities)
        return probabilities * weights / (probabilities @ weights[:, None])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class index for each row of probabilities; for several findings, 1 or 0 for each."""
        return self.choose(np.asarray(probabilities), np)

    def choose(self, probabilities: Tensor, xp: Any) -> Tensor:
        """`decide` in a graph. `xp` is the array library, such as TensorFlow."""
        return getattr(self, f"_{self.task}")(probabilities, xp)

    def _multiclass(self, probabilities: Tensor, xp: Any) -> Tensor:
        if self.threshold is None:
            return xp.argmax(self.weighted(probabilities), axis=1)
        is_positive = np.arange(len(self.names)) == self.positive
        other = xp.argmax(self.weighted(probabilities) - 2 * is_positive.astype("float32"), axis=1)
        above = probabilities[:, self.positive] >= np.float32(self.threshold)
        return xp.where(above, np.int64(self.positive), other)

    def _ordinal(self, probabilities: Tensor, xp: Any) -> Tensor:
        """The nearest grade to the expected one, on the side that the threshold picks."""
        grades = np.arange(len(self.names), dtype="float32")
        distances = xp.abs(self.weighted(probabilities) @ grades[:, None] - grades)
        if self.threshold is None:
            return xp.argmin(distances, axis=1)
        worse = (grades >= self.positive).astype("float32")
        above = probabilities @ worse[:, None] >= np.float32(self.threshold)
        return xp.argmin(distances + len(grades) * xp.where(above, 1 - worse, worse), axis=1)

    def _multilabel(self, probabilities: Tensor, xp: Any) -> Tensor:
        above = probabilities >= np.array(self.thresholds, "float32")
        return xp.where(above, np.int64(1), np.int64(0))

    def build(self, input_shape: tuple) -> None:
        if input_shape[-1] != len(self.names):
            raise ValueError(f"{len(self.names)} class names for {input_shape[-1]} outputs.")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        # A release that would ignore the weights fails on this argument instead.
        weights = {"class_weights": list(self.class_weights)} if self.class_weights else {}
        return {
            **super().get_config(),
            "names": list(self.names),
            "positive_class": self.positive_class,
            "threshold": self.threshold,
            "details": self._details,
            **weights,
        }


def check_decision(names: Sequence[str], positive: str | None, threshold: float | None) -> None:
    """Raise an InputError unless these make a rule for choosing a class."""
    if len(set(names)) < len(names):
        raise InputError(f"Class names must differ: {', '.join(names)}.")
    if threshold is not None and positive is None and len(names) != 2:
        raise InputError(f"A threshold applies to one class. Name it with {arg('positive_class')}.")
    if positive is not None and positive not in names:
        shown = ", ".join(map(repr, names))
        raise InputError(f"The positive class {positive!r} is not one of {shown}.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
