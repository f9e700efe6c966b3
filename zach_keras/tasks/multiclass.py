"""One class an image, in no order."""

import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..common import Tensor
from ..common import lazy_keras as keras
from ..errors import InputError, abbreviated
from .calibrator import Calibrator
from .classification import Classification, Confusion, Suggestion, logistic_weights, marks
from .links import SOFTMAX
from .operating_point import ClassCalibrator
from .positive import default_positive
from .scores import CalibrationError, Score, mean, share
from .task import Classes, Scores


@dataclasses.dataclass(frozen=True)
class Multiclass(Classification):
    """A label is the index of a class."""

    name = "multiclass"
    link = SOFTMAX
    headline = "balanced_accuracy"

    @property
    def main_metric(self) -> str:
        """The ZACH-ViT paper's score: macro-F1, or balanced accuracy ("AUC@0.5") of 2 classes."""
        return "balanced_accuracy" if self.width == 2 else "macro_f1"

    @property
    def positive(self) -> str | None:
        if self.width != 2 or self.positive_class is not None:
            return self.positive_class
        return self.names[1] if self.threshold else default_positive(self.names)[0]

    def aligned(self, labels: np.ndarray, names: Sequence[str]) -> Classes:
        every = (*self.names, *self.new_classes(labels, names))
        index = np.array([every.index(name) if name in every else 0 for name in names])
        return Classes(index[labels], every)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def texts(self, labels: np.ndarray) -> list[str]:
        return [self.names[label] for label in labels]

    def check_labels(self, labels: np.ndarray) -> None:
        if labels.ndim != 1:
            raise InputError(f"These labels are multi-label, and the task is {self.name}.")
        if self.width < 2:
            raise InputError(
                f"There is only one class, {self.names[0]!r}. Training needs at least two."
            )
        if empty := list(itertools.compress(self.names, self.counts(labels) == 0)):
            raise InputError(f"No training image has the class {empty[0]!r}. Add some, or drop it.")

    def check_outputs(self, width: int, activation: str) -> None:
        if width != self.width and (width != 1 or self.width != 2 or activation == "softmax"):
            raise InputError(
                f"The model has {width} outputs, and the data has {self.width} classes. "
                f"It must end in a softmax, or in logits, over num_classes={self.width} outputs."
            )

    def fitted(self, labels: np.ndarray) -> Self:
        task = self.replace(class_weights=None)
        if self.width != 2 or self.positive_class is not None or self.threshold:
            return task
        name, reason = default_positive(self.names, self.counts(labels).tolist())
        return task.replace(positive_class=name, positive_since={name: reason})

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return marks(labels, self.width).astype("float32")

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        return targets * (1 - share) + share / self.width

    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        if activation == "softmax":
            return keras.losses.categorical_crossentropy(targets, outputs)
        if activation == "sigmoid" and outputs.shape[-1] == 1:
            return keras.losses.binary_crossentropy(targets[:, 1:], outputs)
        logits = self.link.tensor_logits(outputs, activation)
        return keras.losses.categorical_crossentropy(targets, logits, from_logits=True)

    def metric_values(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        ops = keras.ops
        likeliest = ops.argmax(self.link.tensor_logits(outputs, activation), axis=1)
        return ops.cast(ops.equal(likeliest, ops.argmax(targets, axis=1)), "float32")

    def fit_linear(
        self, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
    ) -> np.ndarray:
        weights = logistic_weights(features, labels, c, balanced)
        return weights * [-0.5, 0.5] if weights.shape[1] == 1 else weights

    def logit_scaling(self, sharpening: float = 1.0) -> tuple[float, None]:
        """Label smoothing leaves a model of two classes cautious enough."""
        return sharpening if self.width > 2 else 1.0, None

    def calibrator(self) -> Calibrator:
        return ClassCalibrator(self)

    def weighted(self, outputs: Tensor) -> Tensor:
        if not self.log_weights.any():
            return outputs
        weights = np.array(self.class_weights, "float32")
        return outputs * weights / (outputs @ weights[:, None])

    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        if self.threshold is None:
            return xp.argmax(self.weighted(outputs), axis=1)
        is_positive = (np.arange(self.width) == self.positive_index).astype("float32")
        other = xp.argmax(self.weighted(outputs) - 2 * is_positive, axis=1)
        above = outputs[:, self.positive_index] >= np.float32(self.threshold)
        return xp.where(above, np.int64(self.positive_index), other)

    def most_probable(self, outputs: np.ndarray) -> np.ndarray:
        return outputs.argmax(axis=1)

    def scores(self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray) -> Scores:
        by_target = self.class_scores(labels, outputs, decisions)

        def averaged(metric: str) -> Score:
            return mean(by_target[name][metric] for name in self.names)

        second_area = by_target[self.names[-1]]["roc_auc"]
        return {
            "macro_f1": dataclasses.replace(averaged("f1"), gain=1.0),
            "accuracy": share(decisions == labels, np.ones(len(labels))),
            "balanced_accuracy": averaged("sensitivity"),
            "roc_auc": second_area if self.width == 2 else averaged("roc_auc"),
            "ece": self.calibration_error(labels, outputs),
        }

    def calibration_error(self, labels: np.ndarray, outputs: np.ndarray) -> CalibrationError:
        right = self.most_probable(outputs) == labels
        return CalibrationError(outputs.max(axis=1).astype("float64"), right)

    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion:
        cells = np.bincount(labels * self.width + decisions, minlength=self.width**2)
        return Confusion(cells.reshape(self.width, self.width))

    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion:
        targets = self.targets(labels)
        others, given = probabilities - 2 * targets, (probabilities * targets).sum(axis=1)
        return Suggestion(others.argmax(axis=1), given, others.max(axis=1))

    def _weighting(self) -> str:
        """Put the class weights in words, if they differ."""
        if not self.log_weights.any():
            return ""
        pairs = zip(self.names, np.exp(self.log_weights), strict=True)
        each = abbreviated([f"{name!r} {weight:.3g}" for name, weight in pairs], 12)
        return f"So that all classes count equally, the label weights their probabilities: {each}."

    def rule(self) -> str:
        weighting = self._weighting()
        if self.threshold is None:
            plain = "The most probable class is chosen."
            return f"{weighting} The highest wins." if weighting else plain
        text = f"{self.positive!r} is chosen when its probability is at least {self.threshold:.4g}."
        if self.width == 2 or not weighting:
            return text
        return f"{text} Below that, the highest of the others wins. {weighting}"
