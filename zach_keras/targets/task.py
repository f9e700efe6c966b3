"""The slots that each kind of target fills."""

import abc
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ..common import Tensor
from ..layers import ClassNames
from .scores import CalibrationError, Score


class Task(abc.ABC):
    """All that depends on what a label is.

    Labels are as a `Split` holds them. Targets are float32 rows, one column for each name. A
    `source` says what a network returns: see `layers.Calibration`.

    Args:
        names: The classes and the decision rule.
    """

    name: ClassVar[str]

    def __init__(self, names: ClassNames) -> None:
        self.names = names

    @property
    def width(self) -> int:
        return len(self.names.names)

    @abc.abstractmethod
    def check_labels(self, labels: np.ndarray) -> None:
        """Raise an InputError unless a model can be trained on these."""

    @abc.abstractmethod
    def check_outputs(self, width: int, source: str) -> None:
        """Raise an InputError unless a network with such outputs can learn this task."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """A whole number for each image, to balance batches and splits by."""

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
    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """Labels, by the stored rule."""

    @abc.abstractmethod
    def class_scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> Iterator[dict[str, Score]]:
        """For each name in turn, that class against the rest."""

    @abc.abstractmethod
    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> dict[str, Score | CalibrationError]:
        """Those of the whole, in the order in which a report shows them."""

    @abc.abstractmethod
    def doubt(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """For each image, how strongly the probabilities speak against its label."""

    @abc.abstractmethod
    def texts(self, labels: np.ndarray) -> list[str]: ...
