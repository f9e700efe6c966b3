"""A task's loss and accuracy as Keras objects, which a checkpoint of a compiled model can hold."""

import dataclasses
from typing import Any

import keras
from keras import ops

from ..common import Tensor
from . import TASKS


@dataclasses.dataclass(frozen=True)
class Objective:
    """How to compare a network's outputs with the truth.

    Attributes:
        task: A key of `TASKS`.
        source: What the network returns; see `layers.Calibration`.
        labels: The user's number for each class, so that `validation_data` can hold plain labels.
        hints: So many last outputs guess a teacher's features. Where the targets end in those, the
            loss includes the mean squared error.
    """

    task: str
    source: str
    labels: tuple[int, ...]
    hints: int = 0

    def targets(self, truth: Tensor) -> Tensor:
        """Rows of targets pass through. A label that is no class becomes NaN, and so shows."""
        if len(truth.shape) == 2 and truth.shape[1] != 1:
            return ops.cast(truth, "float32")
        column = ops.reshape(ops.cast(truth, "float32"), (-1, 1))
        marks = ops.concatenate(
            [ops.cast(column == label, "float32") for label in self.labels], axis=1
        )
        return marks / ops.sum(marks, axis=1, keepdims=True)

    def losses(self, targets: Tensor, outputs: Tensor) -> Tensor:
        losses = TASKS[self.task].losses(*self._classes(targets, outputs), self.source)
        if self.hints and targets.shape[1] > len(self.labels):
            errors = targets[:, -self.hints :] - outputs[:, -self.hints :]
            return losses + ops.mean(ops.square(errors), axis=1)
        return losses

    def hits(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return TASKS[self.task].hits(*self._classes(targets, outputs), self.source)

    def _classes(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        if self.hints:
            targets, outputs = targets[:, : len(self.labels)], outputs[:, : -self.hints]
        return targets, ops.cast(outputs, "float32")


@keras.saving.register_keras_serializable("zach_keras")
class TaskLoss(keras.losses.Loss):
    """Takes the fields of an `Objective`."""

    def __init__(self, task: str, source: str, labels: Any, hints: int = 0) -> None:
        super().__init__(name="loss", dtype="float32")
        self.objective = Objective(task, source, tuple(labels), hints)

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        return super().__call__(self.objective.targets(y_true), y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self.objective.losses(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self.objective)


@keras.saving.register_keras_serializable("zach_keras")
class TaskAccuracy(keras.metrics.Accuracy):
    """Takes the fields of an `Objective`. Its base class tells callbacks that higher is better."""

    def __init__(self, task: str, source: str, labels: Any, hints: int = 0) -> None:
        super().__init__(name="accuracy", dtype="float32")
        self.objective = Objective(task, source, tuple(labels), hints)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        hits = self.objective.hits(self.objective.targets(y_true), y_pred)
        keras.metrics.Mean.update_state(self, hits, sample_weight)

    def get_config(self) -> dict[str, Any]:
        return dataclasses.asdict(self.objective)
