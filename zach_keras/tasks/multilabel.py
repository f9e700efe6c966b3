"""Any number of findings an image."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

import numpy as np
import scipy

from ..common import Tensor
from ..common import lazy_keras as keras
from ..errors import InputError, arg
from .calibrator import Calibrator
from .classification import (
    SEPARATOR,
    UNKNOWN,
    Classification,
    Confusion,
    Suggestion,
    logistic_weights,
    unknown_class,
)
from .links import SIGMOID
from .operating_point import FindingCalibrator
from .scores import CalibrationError, Score, mean, share
from .task import Classes, Scores


@dataclasses.dataclass(frozen=True)
class Multilabel(Classification):
    """A label is a row of 1, 0 and `UNKNOWN`. An unknown target is NaN, and so is any mix with it.

    Attributes:
        thresholds: The thresholds that have been set, by finding.
    """

    thresholds: Mapping[str, float] = dataclasses.field(default_factory=dict, hash=False)

    name = "multilabel"
    link = SIGMOID
    headline = "roc_auc"
    noun = "findings"
    several_labels = True

    @staticmethod
    def is_implied_by(labels: np.ndarray) -> bool:
        return labels.ndim == 2

    def aligned(self, labels: np.ndarray, names: Sequence[str]) -> Classes:
        if (new := self.new_classes(labels, names)) or not set(names) & set(self.names):
            raise unknown_class((new or names)[0], self.names)
        padded = np.c_[labels, np.full(len(labels), UNKNOWN)]
        columns = [names.index(name) if name in names else -1 for name in self.names]
        return Classes(padded[:, columns], self.names)

    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Stratify by each image's rarest finding, with one more stratum for images with none."""
        present = labels == 1
        rarest = np.where(present, present.sum(axis=0), np.inf).argmin(axis=1)
        return np.where(present.any(axis=1), rarest, self.width)

    def texts(self, labels: np.ndarray) -> list[str]:
        """A finding that is unknown ends in a question mark."""

        def text(row: np.ndarray) -> str:
            pairs = itertools.compress(zip(self.names, row, strict=True), row)
            return SEPARATOR.join(name if mark == 1 else f"{name}?" for name, mark in pairs)

        return list(map(text, labels))

    def from_texts(self, texts: Iterable[str]) -> np.ndarray:
        rows = (text.split(SEPARATOR) for text in texts)
        return np.array(
            [[UNKNOWN if f"{n}?" in row else n in row for n in self.names] for row in rows], "int64"
        )

    def check_labels(self, labels: np.ndarray) -> None:
        if labels.shape[1:] != (self.width,):
            raise InputError(f"Each label must be a row of {self.width} findings, each 0 or 1.")
        for name, column in zip(self.names, labels.T, strict=True):
            if not (column == 1).any():
                raise InputError(
                    f"No training image has the finding {name!r}. Add some, or leave it out with "
                    f"{arg('ignore_label', name)}."
                )
            if not (column == 0).any():
                raise InputError(
                    f"No training image is known to lack {name!r}. Add some that do, and "
                    "write 0 where the finding is absent."
                )

    def check_outputs(self, width: int, activation: str) -> None:
        if width != self.width or activation == "softmax":
            raise InputError(
                f"For the multilabel task, the model must end in a sigmoid, or in logits, over "
                f"num_classes={self.width} outputs. It has {width}, from {activation}."
            )

    def fitted(self, labels: np.ndarray) -> Self:
        return self.replace(class_weights=None)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return np.where(labels == UNKNOWN, np.nan, labels).astype("float32")

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        """Smooth towards each finding's own rate, so that a rare finding is not inflated."""
        return targets * (1 - share) + share * np.nanmean(targets, axis=0)

    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        ops = keras.ops
        filled = ops.where(targets >= 0, targets, 0.0)
        each = ops.binary_crossentropy(filled, outputs, from_logits=activation == "logits")
        return ops.mean(each * ops.cast(targets >= 0, "float32"), axis=1)

    def metric_values(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        ops = keras.ops
        called = outputs >= (0.0 if activation == "logits" else 0.5)
        right = ops.cast(ops.equal(called, targets >= 0.5), "float32")
        known = ops.cast(targets >= 0, "float32")
        return ops.sum(right * known, axis=1) / ops.maximum(ops.sum(known, axis=1), 1.0)

    def fit_linear(
        self, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
    ) -> np.ndarray:
        known = ((features[column >= 0], column[column >= 0]) for column in labels.T)
        return np.hstack([logistic_weights(*pair, c, balanced) for pair in known])

    def calibrator(self) -> Calibrator:
        return FindingCalibrator(self)

    def threshold_targets(self) -> dict[str, np.ndarray]:
        return super().threshold_targets() or self.binary_targets()

    def stored_thresholds(self) -> dict[str, float]:
        return {**self.thresholds, **super().stored_thresholds()}

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Self:
        return super().with_thresholds(thresholds).replace(thresholds=dict(thresholds))

    @property
    def cutoffs(self) -> list[float]:
        """Each finding's threshold. One that has not been set lies at even weighted odds."""
        stored, even = self.stored_thresholds(), scipy.special.expit(-self.log_weights).tolist()
        return list(map(stored.get, self.names, even))

    def weighted(self, outputs: Tensor) -> Tensor:
        if not self.log_weights.any():
            return outputs
        weights = np.array(self.class_weights, "float32")
        return outputs * weights / (outputs * weights + 1 - outputs)

    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        return xp.where(outputs >= np.array(self.cutoffs, "float32"), np.int64(1), np.int64(0))

    def most_probable(self, outputs: np.ndarray) -> np.ndarray:
        return (outputs >= 0.5).astype("int64")

    def scores(self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray) -> Scores:
        """Each score is the mean over findings, as in MedMNIST's evaluator."""

        def averaged(scores: Iterable[Score]) -> Score:
            whole = mean(scores)  # An image speaks on every finding, though not independently.
            return dataclasses.replace(whole, gain=whole.gain * self.width**0.5)

        each = list(self.class_scores(labels, outputs, decisions).values())
        both = (one for one in each if not np.isnan(one["roc_auc"].value))
        rates = [mean([one["sensitivity"], one["specificity"]]) for one in both]
        return {
            "roc_auc": averaged(one["roc_auc"] for one in each),
            "macro_f1": averaged(dataclasses.replace(one["f1"], gain=1.0) for one in each),
            "accuracy": averaged(map(share, (labels == decisions).T, (labels != UNKNOWN).T)),
            "balanced_accuracy": averaged(rates or [each[0]["roc_auc"]]),
            "ece": self.calibration_error(labels, outputs),
        }

    def calibration_error(self, labels: np.ndarray, outputs: np.ndarray) -> CalibrationError:
        known = labels != UNKNOWN
        rows = np.nonzero(known)[0]
        return CalibrationError(outputs[known].astype("float64"), labels[known] == 1, rows)

    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion:
        cells = {
            "True positives": (1, 1),
            "False negatives": (1, 0),
            "False positives": (0, 1),
            "True negatives": (0, 0),
        }
        counts = [((labels == a) & (decisions == b)).sum(axis=0) for a, b in cells.values()]
        return Confusion(np.stack(counts, axis=1), tuple(cells))

    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion:
        """The label, with the one finding changed that the probabilities contradict most."""
        against = np.where(labels == UNKNOWN, 0, np.abs(labels - probabilities))
        worst = (np.arange(self.width) == against.argmax(axis=1)[:, None]) & (labels != UNKNOWN)
        other = against.max(axis=1)
        return Suggestion(np.where(worst, 1 - labels, labels), 1 - other, other)

    def rule(self) -> str:
        pairs = zip(self.names, self.cutoffs, strict=True)
        each = ", ".join(f"{name!r} {threshold:.4g}" for name, threshold in pairs)
        return f"A finding is called when its probability is at least its threshold: {each}."
