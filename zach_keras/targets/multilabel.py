"""Any number of findings an image. A label is a row of 1, 0 and `UNKNOWN`."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..errors import InputError, arg
from ..layers import ClassNames
from .scores import CalibrationError, Score, mean, share
from .task import UNKNOWN, Confusion, Suggestion, Task

SEPARATOR = "|"


def _known_mean(targets: Tensor, values: Tensor) -> Tensor:
    known = ops.cast(targets >= 0, "float32")
    return ops.sum(values * known, axis=1) / ops.maximum(ops.sum(known, axis=1), 1.0)


class Multilabel(Task):
    """An unknown target is NaN, so that a blend with it is unknown too."""

    name = "multilabel"
    independent = True
    headline = "roc_auc"
    noun = "findings"
    purpose = "find {}"

    def aims(self) -> dict[str, np.ndarray]:
        return super().aims() or self.questions()

    def thresholds(self) -> dict[str, float]:
        return self.names.details.get("thresholds", {}) | super().thresholds()

    def with_thresholds(self, thresholds: Mapping[str, float]) -> ClassNames:
        return super().with_thresholds(thresholds).replace(details={"thresholds": thresholds})

    def check_labels(self, labels: np.ndarray) -> None:
        if labels.shape[1:] != (self.width,):
            raise InputError(f"Each label must be a row of {self.width} findings, each 0 or 1.")
        for name, column in zip(self.names.names, labels.T, strict=True):
            if not (column == 1).any():
                raise InputError(
                    f"No training image has the finding {name!r}. Add some, or leave it out with "
                    f"{arg('ignore_label', name)}."
                )
            if not (column == 0).any():
                raise InputError(
                    f"No training image is known to lack {name!r}. A blank cell counts as "
                    "unknown: write 0 where the finding is absent."
                )

    def check_outputs(self, width: int, source: str) -> None:
        if width != self.width or source == "softmax":
            raise InputError(
                f"For the multilabel task, the model must end in a sigmoid, or in logits, over "
                f"num_classes={self.width} outputs. It has {width}, from {source}."
            )

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Each image's rarest finding; one more for those that have none."""
        present = labels == 1
        rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(present.any(axis=1), rarest, self.width)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels == UNKNOWN, np.nan, labels).astype("float32")

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        """Towards each finding's own rate, which a rare one would otherwise be lifted above."""
        return targets * (1 - share) + share * np.nanmean(targets, axis=0)

    def most_probable(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities >= 0.5).astype("int64")

    @staticmethod
    def losses(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        filled = ops.where(targets >= 0, targets, 0.0)
        each = keras.ops.binary_crossentropy(filled, outputs, from_logits=source == "logits")
        return ops.mean(each * ops.cast(targets >= 0, "float32"), axis=1)

    @staticmethod
    def hits(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        called = outputs >= (0.0 if source == "logits" else 0.5)
        return _known_mean(targets, ops.cast(ops.equal(called, targets >= 0.5), "float32"))

    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> dict[str, Score | CalibrationError]:
        """Each is the mean over findings, as in MedMNIST's evaluator."""

        def averaged(scores: Iterable[Score]) -> Score:
            found = mean(scores)  # An image speaks on every finding, though not independently.
            return dataclasses.replace(found, gain=found.gain * self.width**0.5)

        each, known = list(self.class_scores(labels, probabilities, decisions)), labels != UNKNOWN
        both = (one for one in each if not np.isnan(one["roc_auc"].value))
        rates = [mean([one["sensitivity"], one["specificity"]]) for one in both]
        cells = probabilities[known].astype("float64"), labels[known] == 1, np.nonzero(known)[0]
        return {
            "roc_auc": averaged(one["roc_auc"] for one in each),
            "macro_f1": averaged(dataclasses.replace(one["f1"], gain=1.0) for one in each),
            "accuracy": averaged(map(share, (labels == decisions).T, known.T)),
            "balanced_accuracy": averaged(rates or [each[0]["roc_auc"]]),
            "ece": CalibrationError(*cells),
        }

    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion:
        cells = {"Found": (1, 1), "Missed": (1, 0), "False alarm": (0, 1), "Rightly passed": (0, 0)}
        counts = [((labels == a) & (decisions == b)).sum(axis=0) for a, b in cells.values()]
        return Confusion(np.stack(counts, axis=1), tuple(cells))

    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion:
        """The label, with the one finding changed that the probabilities contradict most."""
        against = np.where(labels == UNKNOWN, 0, np.abs(labels - probabilities))
        worst = (np.arange(self.width) == against.argmax(axis=1)[:, None]) & (labels != UNKNOWN)
        other = against.max(axis=1)
        return Suggestion(np.where(worst, 1 - labels, labels), 1 - other, other)

    def texts(self, labels: np.ndarray) -> list[str]:
        """A finding that is unknown ends in a question mark."""

        def text(row: np.ndarray) -> str:
            pairs = itertools.compress(zip(self.names.names, row, strict=True), row)
            return SEPARATOR.join(name if mark == 1 else f"{name}?" for name, mark in pairs)

        return list(map(text, labels))

    def rule(self) -> str:
        pairs = zip(self.names.names, self.names.thresholds, strict=True)
        each = ", ".join(f"{name!r} {threshold:.4g}" for name, threshold in pairs)
        return f"A finding is called when its probability is at least its threshold: {each}."
