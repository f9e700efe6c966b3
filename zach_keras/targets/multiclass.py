"""One class an image, in no order."""

import dataclasses
import itertools

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..errors import InputError
from ..layers import ClassNames
from ..layers.calibration import as_logits
from .positive import default_positive
from .scores import CalibrationError, Score, against_the_rest, mean, share
from .task import Confusion, Suggestion, Task, marks

_MOST_PROBABLE = "The most probable class is chosen."


class Multiclass(Task):
    name = "multiclass"
    headline = "balanced_accuracy"
    purpose = "tell {} apart"

    @property
    def main_metric(self) -> str:
        """The ZACH-ViT paper's: macro-F1, or "AUC@0.5" (balanced accuracy) for two classes."""
        return "balanced_accuracy" if self.width == 2 else "macro_f1"

    @property
    def positive(self) -> str | None:
        if self.width != 2 or self.names.positive_class is not None:
            return self.names.positive_class
        return self.names.names[1] if self.thresholded else default_positive(self.names.names)[0]

    def with_positive(self, labels: np.ndarray) -> ClassNames:
        if self.width != 2 or self.names.positive_class is not None or self.thresholded:
            return self.names
        name, reason = default_positive(self.names.names, np.bincount(labels, minlength=2).tolist())
        return self.names.replace(positive_class=name, details={"positive_since": {name: reason}})

    @property
    def thresholded(self) -> bool:
        return self.names.threshold is not None

    def check_labels(self, labels: np.ndarray) -> None:
        names = self.names.names
        if labels.ndim != 1:
            raise InputError(f"These labels are multi-label, and the task is {self.name}.")
        if len(names) < 2:
            raise InputError(f"There is only one class, {names[0]!r}. Training needs at least two.")
        if empty := [name for index, name in enumerate(names) if not (labels == index).any()]:
            raise InputError(f"No training image has the class {empty[0]!r}. Add some, or drop it.")

    def check_outputs(self, width: int, source: str) -> None:
        if width != self.width and (width != 1 or self.width != 2 or source == "softmax"):
            raise InputError(
                f"The model has {width} outputs, and the data has {self.width} classes. "
                f"It must end in a softmax, or in logits, over num_classes={self.width} outputs."
            )

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return labels

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return marks(labels, self.width).astype("float32")

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        return targets * (1 - share) + share / self.width

    def most_probable(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(axis=1)

    @staticmethod
    def losses(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        if source == "softmax":
            return keras.losses.categorical_crossentropy(targets, outputs)
        if source == "sigmoid" and outputs.shape[-1] == 1:
            return keras.losses.binary_crossentropy(targets[:, 1:], outputs)
        return keras.losses.categorical_crossentropy(targets, as_logits(outputs, source), True)

    @staticmethod
    def hits(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        chosen = ops.argmax(as_logits(outputs, source), axis=1)
        return ops.cast(ops.equal(chosen, ops.argmax(targets, axis=1)), "float32")

    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> dict[str, Score | CalibrationError]:
        def averaged(metric: str) -> Score:
            every = self.class_scores(labels, probabilities, decisions)
            return mean(one[metric] for one in itertools.islice(every, self.width))

        second = against_the_rest(labels == 1, decisions == 1, probabilities[:, 1])
        right = self.most_probable(probabilities) == labels
        return {
            "macro_f1": dataclasses.replace(averaged("f1"), gain=1.0),
            "accuracy": share(decisions == labels, np.ones(len(labels))),
            "balanced_accuracy": averaged("sensitivity"),
            "roc_auc": second["roc_auc"] if self.width == 2 else averaged("roc_auc"),
            "ece": CalibrationError(probabilities.max(axis=1).astype("float64"), right),
        }

    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion:
        cells = np.bincount(labels * self.width + decisions, minlength=self.width**2)
        return Confusion(cells.reshape(self.width, self.width))

    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion:
        own = self.targets(labels)
        others = probabilities - 2 * own
        given = (probabilities * own).sum(axis=1)
        return Suggestion(others.argmax(axis=1), given, others.max(axis=1))

    def texts(self, labels: np.ndarray) -> list[str]:
        return [self.names.names[label] for label in labels]

    def rule(self) -> str:
        if (threshold := self.names.threshold) is None:
            weighting = self._weighting()
            return f"{weighting} The highest wins." if weighting else _MOST_PROBABLE
        text = f"{self.positive!r} is chosen when its probability is at least {threshold:.4g}."
        if self.width == 2 or not self._weighting():
            return text
        return f"{text} Below that, the highest of the others wins. {self._weighting()}"
