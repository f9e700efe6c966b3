"""Keras's own metrics under a recipe, whose targets are smoothed, blended or rescaled."""

from typing import Any

import keras
from keras import ops

from ..common import Tensor
from ..tasks.links import SIGMOID, SOFTMAX
from .objective import Objective


@keras.saving.register_keras_serializable("zach_keras")
class OnPlainLabels(keras.metrics.Metric):
    """Gives a metric hard labels, and probabilities or values, in the form that it takes.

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
