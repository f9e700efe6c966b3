"""The slots that each task fills."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np
import pandas as pd

from ..common import Tensor
from .cues import Cues, Sample
from .links import Link
from .scores import CalibrationError, Score

if TYPE_CHECKING:
    from .calibrator import Calibrator

Scores = dict[str, Score | CalibrationError]
Column = tuple[str, Sequence[Any] | np.ndarray]
"""A header and its cells."""


class Classes(NamedTuple):
    """Labels as indices of names, or as rows with a mark for each name."""

    labels: np.ndarray
    names: tuple[str, ...]


class Converted(NamedTuple):
    """A task's names, the label that each class of the source becomes, and what was inferred."""

    names: tuple[str, ...]
    labels: np.ndarray
    inferred: Mapping[str, str] = {}


@dataclasses.dataclass(frozen=True)
class Task(abc.ABC):
    """All that depends on what a label is. Its fields are a model's names and decision rule.

    Labels are as a `Split` holds them. Targets, and a model's outputs, are float32 rows with a
    column for each name. Decisions are what the rule makes of outputs.

    Attributes:
        names: Of the outputs.
        headline: The score that candidates are compared by. More is better.
        compared: The scores on which models are compared. The first has no threshold in it.
        noun: What the classes of `as_classes` are called.
        has_classes: Whether labels refer to the names, so that data is matched by name.
        several_labels: Whether a table may give an image several labels.
        output_name: The key of the outputs in an export.
        truth_column: The header of the true labels in a file of predictions.
        training_metric: The name of what `metric_values` gives.
        report: Its key in `reporting.sections.SECTIONS`.
    """

    names: tuple[str, ...]

    name: ClassVar[str]
    link: ClassVar[Link]
    headline: ClassVar[str]
    compared: ClassVar[tuple[str, ...]]
    noun: ClassVar[str]
    has_classes: ClassVar[bool]
    several_labels: ClassVar[bool] = False
    output_name: ClassVar[str]
    truth_column: ClassVar[str]
    training_metric: ClassVar[str]
    report: ClassVar[str]

    @property
    def width(self) -> int:
        return len(self.names)

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def as_dict(self) -> dict[str, Any]:
        return {"task": self.name, **dataclasses.asdict(self)}

    # Reading labels. A source lists each distinct label as a class, and the task converts those.

    @staticmethod
    def is_implied_by(labels: np.ndarray) -> bool:
        """Whether an array of this form can hold no other task's labels."""
        return False

    @staticmethod
    def inferred_from(classes: Sequence[str]) -> str | None:
        """If a source's classes show this task by themselves, a note that says so."""
        return None

    @classmethod
    def converted(cls, classes: Sequence[str], known: Sequence[str], order: Any) -> Converted:
        """From a source's classes, a model's `known` ones, and the user's `class_order`."""
        return Converted(tuple(classes), np.arange(len(classes)))

    @staticmethod
    @abc.abstractmethod
    def checked_array(labels: np.ndarray) -> np.ndarray:
        """The labels in the type that a `Split` holds, or an InputError."""

    def aligned(self, labels: np.ndarray, names: Sequence[str]) -> Classes:
        """Labels that refer to other names, as labels of this task's names and then any others."""
        return Classes(labels, self.names)

    def widened(self, names: Sequence[str]) -> Self:
        """With the names that `aligned` gives."""
        return self

    @abc.abstractmethod
    def as_classes(self, labels: np.ndarray) -> Classes:
        """The classes that splits and samples are stratified by, and that data is described by."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """One of those classes for each image."""

    @abc.abstractmethod
    def texts(self, labels: np.ndarray) -> list[str]:
        """Of labels or of decisions."""

    def training_notes(self, labels: np.ndarray, noun: str) -> list[str]:
        """What a reader should know of the training labels. `noun` is what one row is."""
        return []

    def testing_notes(self, tested: Classes) -> list[str]:
        """What a reader should know of `aligned` labels."""
        return []

    # Training.

    @abc.abstractmethod
    def check_labels(self, labels: np.ndarray) -> None:
        """Raise an InputError unless a model can be trained on these."""

    @abc.abstractmethod
    def check_outputs(self, width: int, activation: str) -> None:
        """Raise an InputError unless a network that ends so can learn this task."""

    def fitted(self, labels: np.ndarray) -> Self:
        """With the fields that training labels decide."""
        return self

    @abc.abstractmethod
    def cues(self, samples: Iterable[Sample]) -> Cues:
        """What carries the label, judged from some images of each stratum."""

    def balanced_by(self, labels: np.ndarray) -> np.ndarray:
        """For labels or decisions, the groups that a balanced recipe shows equally often."""
        return self.strata(labels)

    def mixup_alpha(self, labels: np.ndarray) -> float:
        """Of the Beta distribution of mixup's weights. 0 if a mixed image has no mixed label."""
        return 0.0

    @abc.abstractmethod
    def targets(self, labels: np.ndarray) -> np.ndarray: ...

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        return targets

    @abc.abstractmethod
    def tensor_targets(self, column: Tensor, numbers: Sequence[int]) -> Tensor:
        """From a column of the user's own labels, in which `numbers` stand for the names."""

    @abc.abstractmethod
    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        """For each image, from the outputs of a network that ends in `activation`."""

    @abc.abstractmethod
    def metric_values(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        """Likewise, of the `training_metric`."""

    @abc.abstractmethod
    def fit_linear(
        self, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
    ) -> np.ndarray:
        """A linear model's weights: a column for each logit, with the bias in the last row."""

    def logit_scaling(self, sharpening: float = 1.0) -> tuple[float, tuple[float, ...] | None]:
        """The scale and offsets of a trained network's logits, given a recipe's `logit_scale`."""
        return 1.0, None

    # Deciding.

    @abc.abstractmethod
    def calibrator(self) -> Calibrator: ...

    @property
    def log_weights(self) -> np.ndarray:
        """What the rule adds to the logits, to undo the training data's mix of classes."""
        return np.zeros(self.width)

    def with_log_weights(self, tasks: Sequence[Task]) -> Self:
        """With the mean `log_weights` of these."""
        return self

    def weighing_equally(self, labels: np.ndarray) -> Self:
        """With the `log_weights` for outputs that are risks at the mix of these labels."""
        return self

    def weighted(self, outputs: Tensor) -> Tensor:
        """The outputs with `log_weights` applied."""
        return outputs

    def stored_thresholds(self) -> dict[str, float]:
        """By binary target, those that have been set."""
        return {}

    def without_thresholds(self) -> Self:
        return self

    @abc.abstractmethod
    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        """`decide` in a graph. `xp` is the array library, such as TensorFlow."""

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.choose(np.asarray(outputs), np)

    @abc.abstractmethod
    def most_probable(self, outputs: np.ndarray) -> np.ndarray:
        """Labels, whatever the rule."""

    def named_outputs(self, outputs: Tensor) -> dict[str, Tensor]:
        """What `predict` and every export give, for arrays or tensors."""
        return {self.output_name: outputs}

    def served_decisions(self, outputs: Tensor, as_text: bool) -> dict[str, Tensor]:
        """What an export that applies the rule adds to those. Only a SavedModel can hold text."""
        return {}

    @abc.abstractmethod
    def columns(
        self, outputs: np.ndarray, decisions: np.ndarray, taken: Sequence[str]
    ) -> list[Column]:
        """Those of a file of predictions, beside columns with the `taken` headers."""

    @abc.abstractmethod
    def parsed(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The labels, outputs and decisions in the text of a file of predictions."""

    @abc.abstractmethod
    def statement(self) -> dict[str, Any]:
        """What a caller of an export needs in order to apply the rule."""

    @abc.abstractmethod
    def tally(self, decisions: np.ndarray) -> str:
        """Many decisions in a line."""

    # Scoring and explaining.

    @property
    def main_metric(self) -> str:
        """The score that a benchmark ranks by."""
        return self.headline

    @property
    def output_unit(self) -> float:
        """A large difference between two outputs. Tolerances are shares of it."""
        return 1.0

    @abc.abstractmethod
    def scores(self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray) -> Scores:
        """Those of the whole, in the order in which a report shows them."""

    def reported_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray, at_mix: np.ndarray
    ) -> Scores:
        """With any that take longer. `at_mix` are the outputs at these labels' mix of classes."""
        return self.scores(labels, outputs, decisions)

    def class_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray
    ) -> dict[str, dict[str, Score]]:
        """By binary target."""
        return {}

    def recorded(self, labels: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
        """What `run.json` holds beside the scores."""
        return {}

    @abc.abstractmethod
    def wrong(self, labels: np.ndarray, decisions: np.ndarray) -> np.ndarray: ...

    @abc.abstractmethod
    def doubt(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """For each image, how strongly the outputs speak against its label."""

    @abc.abstractmethod
    def review_columns(self, labels: np.ndarray, outputs: np.ndarray) -> list[Column]:
        """Each label beside what the outputs suggest."""

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """For each image, the output that a heat map is for, unless the user names one."""
        return np.zeros(len(outputs), int)

    @abc.abstractmethod
    def evidence(self, outputs: Tensor, column: int, xp: Any = np) -> Tensor:
        """One output of each image, on a scale that does not saturate."""

    @abc.abstractmethod
    def relevance(self, contributions: np.ndarray) -> np.ndarray:
        """The heat of parts of an image that add so much to the `evidence`."""
