"""A task's loss and metrics as Keras objects, which a checkpoint of a compiled model can hold."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from .. import migration
from ..common import Tensor
from ..tasks import Task, stored_task
from ..tasks.links import SIGMOID, SOFTMAX


@dataclasses.dataclass(frozen=True)
class Objective:
    """How to compare a network's outputs with the truth.

    Attributes:
        activation: What the network ends in; one of `tasks.links.ACTIVATIONS`.
        labels: The user's number for each class, so that `validation_data` can hold plain labels.
        teacher_features: How many of the last outputs predict a teacher's features. Where the
            targets end in such features, the loss includes their mean squared error.
    """

    task: Task
    activation: str
    labels: tuple[int, ...]
    teacher_features: int = 0

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Objective":
        fields = migration.layer_config(config)
        return cls(stored_task(fields.pop("task")), labels=tuple(fields.pop("labels")), **fields)

    def get_config(self) -> dict[str, Any]:
        return vars(self) | {"task": self.task.as_dict()}

    def targets(self, truth: Tensor) -> Tensor:
        """Turn the user's own labels into targets. Rows of targets pass through."""
        truth = ops.cast(truth, "float32")
        if len(truth.shape) == 2 and truth.shape[1] != 1:
            return truth
        return self.task.tensor_targets(ops.reshape(truth, (-1, 1)), self.labels)

    def losses(self, targets: Tensor, outputs: Tensor) -> Tensor:
        losses = self.task.losses(*self._for_task(targets, outputs), self.activation)
        if (count := self.teacher_features) and targets.shape[1] > self.task.width:
            return losses + ops.mean(ops.square(targets[:, -count:] - outputs[:, -count:]), axis=1)
        return losses

    def metric_values(self, targets: Tensor, outputs: Tensor) -> Tensor:
        return self.task.metric_values(*self._for_task(targets, outputs), self.activation)

    def _for_task(self, targets: Tensor, outputs: Tensor) -> tuple[Tensor, Tensor]:
        if self.teacher_features:
            targets, outputs = targets[:, : self.task.width], outputs[:, : -self.teacher_features]
        return targets, ops.cast(outputs, "float32")


@keras.saving.register_keras_serializable("zach_keras")
class TaskLoss(keras.losses.Loss):
    """A task's loss. It is built from an `Objective`'s config.

    Args:
        packaging: Arguments of `package` as JSON, with the stored signature. Keras saves a loss
            with every checkpoint, so they let `predict` read files as training did.
    """

    def __init__(self, packaging: str = "{}", **config: Any) -> None:
        super().__init__(name="loss", dtype="float32")
        self.packaging = json.loads(packaging)
        self.objective = Objective.from_config(config)

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        return super().__call__(self.objective.targets(y_true), y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        return self.objective.losses(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return self.objective.get_config() | {"packaging": json.dumps(self.packaging)}


class _TaskMetric(keras.metrics.MeanMetricWrapper):
    """A task's metric. A second base class tells callbacks which way is better."""

    def __init__(self, **config: Any) -> None:
        objective = Objective.from_config(config)
        super().__init__(name=objective.task.training_metric, dtype="float32")
        self.objective = objective

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        values = self.objective.metric_values(self.objective.targets(y_true), y_pred)
        keras.metrics.Mean.update_state(self, values, sample_weight)

    def get_config(self) -> dict[str, Any]:
        return self.objective.get_config()


@keras.saving.register_keras_serializable("zach_keras")
class TaskAccuracy(_TaskMetric, keras.metrics.Accuracy):
    pass


@keras.saving.register_keras_serializable("zach_keras")
class TaskError(_TaskMetric, keras.metrics.MeanAbsoluteError):
    pass


TRAINING_METRICS = {"accuracy": TaskAccuracy, "mae": TaskError}


@keras.saving.register_keras_serializable("zach_keras")
class OnPlainLabels(keras.metrics.Metric):
    """Gives a metric hard labels, and probabilities or values, in the form that it takes.

    A recipe's own targets are smoothed, blended or rescaled, which Keras's metrics cannot read.
    A metric of one binary target, such as `AUC` or `Recall`, gets the second of two classes.
    Other keywords are an `Objective`'s config.
    """

    def __init__(self, metric: Any, **config: Any) -> None:
        metric = keras.metrics.get(metric)
        if not isinstance(metric, keras.Metric):
            metric = keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)
        super().__init__(name=metric.name, dtype="float32")
        self.metric, self.objective = metric, Objective.from_config(config)
        self._direction = getattr(metric, "_direction", None)  # Callbacks look for it.
        kind = getattr(metric, "_fn", type(metric)).__name__.lower()
        self._takes_indices = "sparse" in kind
        by_column = any(getattr(metric, n, None) for n in ("top_k", "multi_label"))
        by_column |= getattr(metric, "class_id", None) is not None
        self._is_binary = "binary" in kind or (hasattr(metric, "thresholds") and not by_column)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        task, truth = self.objective.task, self.objective.targets(y_true)
        logits = task.link.tensor_logits(ops.cast(y_pred, "float32"), self.objective.activation)
        outputs = task.link.tensor_outputs(logits)
        if task.link is SOFTMAX:
            truth = ops.argmax(truth, axis=1)
            truth = truth if self._takes_indices else ops.one_hot(truth, task.width)
            if self._is_binary and task.width == 2:
                truth, outputs = truth[:, 1:], outputs[:, 1:]
        elif task.link is SIGMOID:  # An unknown finding has no weight.
            is_known, truth = ops.cast(truth >= 0, "float32"), ops.cast(truth >= 0.5, "float32")
            each = hasattr(self.metric, "thresholds")
            sample_weight = is_known if each else ops.min(is_known, axis=1)
        else:
            scale, offsets = task.logit_scaling()
            outputs = outputs * scale + (offsets or (0,))[0]
        self.metric.update_state(truth, outputs, sample_weight)

    def result(self) -> Tensor:
        return self.metric.result()

    def reset_state(self) -> None:
        self.metric.reset_state()

    def get_config(self) -> dict[str, Any]:
        return {"metric": keras.metrics.serialize(self.metric), **self.objective.get_config()}
