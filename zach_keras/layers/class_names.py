"""The layer that lets a `.keras` file say what its outputs mean."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from ..common import Tensor
from ..tasks import RULE_FIELDS, Task, stored_task


@keras.saving.register_keras_serializable("zach_keras")
class ClassNames(keras.layers.Layer):
    """Passes probabilities through, and holds their names and the rule that picks a class.

    Args:
        names: One name for each output.
        positive_class: The one that `threshold` applies to. Of two classes, the second by default.
        threshold: The least probability at which the positive class is chosen. Below it, the most
            probable of the others is. None chooses the most probable of all.
        details: The rest of the model's `Signature` as JSON, such as how images are decoded. Its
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
        self.positive_class = positive_class
        self.threshold = threshold
        self.class_weights = None if class_weights is None else tuple(map(float, class_weights))
        # Kept as text, so that Keras neither tracks nor deserialises what is inside.
        self._details = (
            details
            if isinstance(details, str)
            else json.dumps(details or {}, default=lambda value: value.as_dict())
        )
        self._task()

    @classmethod
    def storing(cls, fields: Mapping[str, Any]) -> "ClassNames":
        """The inverse of `stored`."""
        details = dict(fields)
        return cls(**{name: details.pop(name, None) for name in RULE_FIELDS}, details=details)

    def stored(self) -> dict[str, Any]:
        """Return the layer's arguments and details together, for `Signature`."""
        return self.details | {name: getattr(self, name) for name in RULE_FIELDS}

    @property
    def details(self) -> dict[str, Any]:
        return json.loads(self._details)

    def _task(self) -> Task:
        return stored_task(self.stored())

    @property
    def task(self) -> str:
        return self._task().name

    @property
    def thresholds(self) -> list[float] | None:
        """Each finding's threshold, or None for a task without several findings."""
        return getattr(self._task(), "cutoffs", None)

    def weighted(self, probabilities: Tensor) -> Tensor:
        """The probabilities as they would be if the classes were equally common."""
        return self._task().weighted(probabilities)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class index for each row of probabilities; for several findings, 1 or 0 for each."""
        return self._task().decide(probabilities)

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
