"""The slots that each kind of target fills."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping
from typing import ClassVar, NamedTuple

import numpy as np

from ..common import Tensor
from ..errors import abbreviated
from ..layers import ClassNames
from .risks import furthest_from_zero, slope_and_intercept
from .scores import CalibrationError, Score, against_the_rest, graded_gain, mean, share

UNKNOWN = -1
"""In a row of findings, one that was not judged."""


def marks(labels: np.ndarray, width: int) -> np.ndarray:
    """For each image and class: 1, 0 or `UNKNOWN`."""
    return labels if labels.ndim == 2 else (labels[:, None] == np.arange(width)).astype("int8")


class Confusion(NamedTuple):
    """Counts with a row for each class. `columns` is None if they are the classes too."""

    counts: np.ndarray
    columns: tuple[str, ...] | None = None


class Suggestion(NamedTuple):
    """For each image, the likeliest other label, and the probabilities of its own and of that."""

    labels: np.ndarray
    own: np.ndarray
    other: np.ndarray


class Task(abc.ABC):
    """All that depends on what a label is.

    Labels are as a `Split` holds them. Targets are float32 rows, one column for each name. A
    `source` says what a network returns: see `layers.Calibration`.

    Args:
        names: The classes and the decision rule.

    Attributes:
        independent: Each class has a sigmoid of its own, instead of a share in a softmax.
        headline: The score that candidates are compared by.
        noun: What its classes are called.
        purpose: What a model does, in words, with a place for the classes.
    """

    name: ClassVar[str]
    independent: ClassVar[bool] = False
    headline: ClassVar[str]
    noun: ClassVar[str] = "classes"
    purpose: ClassVar[str]

    def __init__(self, names: ClassNames) -> None:
        self.names = names

    @property
    def width(self) -> int:
        return len(self.names.names)

    @property
    def main_metric(self) -> str:
        """The score that a benchmark ranks by."""
        return self.headline

    def questions(self) -> dict[str, np.ndarray]:
        """By name, what can be asked with a yes or a no: is it any of these classes?"""
        return dict(zip(self.names.names, np.eye(self.width, dtype=bool), strict=True))

    @property
    def positive(self) -> str | None:
        """The question that a sensitivity or a prevalence is about, if there is one."""
        return self.names.positive_class

    def curves(self) -> list[str]:
        """The questions that a report draws."""
        return list(self.questions())

    def aims(self) -> dict[str, np.ndarray]:
        """The questions that a threshold can be chosen for."""
        return {name: own for name, own in self.questions().items() if name == self.positive}

    def thresholds(self) -> dict[str, float]:
        """By question, those that have been set."""
        threshold = self.names.threshold
        return {} if threshold is None else {str(self.positive): threshold}

    def with_thresholds(self, thresholds: Mapping[str, float]) -> ClassNames:
        return self.names.replace(threshold=thresholds.get(str(self.positive)))

    def answers(self, labels: np.ndarray, question: np.ndarray) -> np.ndarray:
        """For each image: 1, 0 or `UNKNOWN`."""
        return marks(labels, self.width)[:, question].max(axis=1)

    @staticmethod
    def risks(probabilities: np.ndarray, question: np.ndarray) -> np.ndarray:
        return probabilities[:, question].sum(axis=1)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Labels, by the stored rule."""
        return self.names.decide(probabilities)

    def class_scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> Iterator[dict[str, Score]]:
        """For each question in turn."""
        for question in self.questions().values():
            truth, called = self.answers(labels, question), self.answers(decisions, question)
            risks = self.risks(probabilities, question)
            yield against_the_rest(truth == 1, called == 1, risks, truth != UNKNOWN)

    def risk_scores(self, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Score]:
        """The slope and intercept are the positive class's, or else sum up those of `curves`."""
        questions = self.questions()
        asked = [questions[name] for name in ([self.positive] if self.positive else self.curves())]
        slopes, intercepts = zip(
            *(
                slope_and_intercept(self.answers(labels, one), self.risks(probabilities, one))
                for one in asked
            ),
            strict=True,
        )
        allowance = max(slope.allowance for slope in slopes)
        return {
            "calibration_slope": dataclasses.replace(mean(slopes), allowance=allowance),
            "calibration_intercept": furthest_from_zero(intercepts),
            "brier": self._brier(labels, probabilities),
        }

    def _brier(self, labels: np.ndarray, probabilities: np.ndarray) -> Score:
        """As in scikit-learn: the mean over findings or two classes, and the sum over more."""
        truth = marks(labels, self.width)
        known = truth != UNKNOWN
        errors = (np.square(probabilities.astype("float64") - truth) * known).sum(axis=1)
        summed = not self.independent and self.width > 2
        score = share(errors, np.ones(len(errors)) if summed else known.sum(axis=1))
        return dataclasses.replace(score, gain=graded_gain(len(errors)), span=(0, 1 + summed))

    def with_positive(self, labels: np.ndarray) -> ClassNames:
        """The names, with a positive class if the task has a default for these training labels."""
        return self.names

    def _weighting(self) -> str:
        """For `rule`: the class weights in words, if they differ."""
        if not self.names.log_weights.any():
            return ""
        pairs = zip(self.names.names, np.exp(self.names.log_weights), strict=True)
        each = abbreviated([f"{name!r} {weight:.3g}" for name, weight in pairs], 12)
        return f"So that all classes count equally, the label weights their probabilities: {each}."

    def wrong(self, labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        truth = marks(labels, self.width)
        return ((truth != marks(decisions, self.width)) & (truth != UNKNOWN)).any(axis=1)

    def doubt(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """For each image, how strongly the probabilities speak against its label."""
        found = self.suggestion(labels, probabilities)
        return found.other - found.own

    @abc.abstractmethod
    def check_labels(self, labels: np.ndarray) -> None:
        """Raise an InputError unless a model can be trained on these."""

    @abc.abstractmethod
    def check_outputs(self, width: int, source: str) -> None:
        """Raise an InputError unless a network with such outputs can learn this task."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A whole number for each image, to balance batches by."""

    @abc.abstractmethod
    def targets(self, labels: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray: ...

    @abc.abstractmethod
    def most_probable(self, probabilities: np.ndarray) -> np.ndarray:
        """Labels, whatever the stored rule."""

    @staticmethod
    @abc.abstractmethod
    def losses(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        """One for each image."""

    @staticmethod
    @abc.abstractmethod
    def hits(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        """For each image, from 0 to 1, how right its most probable answer is."""

    @abc.abstractmethod
    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> dict[str, Score | CalibrationError]:
        """Those of the whole, in the order in which a report shows them."""

    @abc.abstractmethod
    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion: ...

    @abc.abstractmethod
    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion: ...

    @abc.abstractmethod
    def texts(self, labels: np.ndarray) -> list[str]: ...

    @abc.abstractmethod
    def rule(self) -> str:
        """How a label is picked, in words."""
