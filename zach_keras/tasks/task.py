"""The slots that each task fills."""

from __future__ import annotations

import abc
import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from ..common import Tensor
from ..notes import Note
from ..quantities import NumberColumn
from .links import Link
from .scores import CalibrationError, Score

if TYPE_CHECKING:
    from .calibrator import Calibrator

Scores = dict[str, Score | CalibrationError]
LABEL_UNIT = "label unit"
"""The key of the labels' unit among what was inferred."""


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

    What is said and written about a task is registered under its name in the layers above:
    `inference.answers.ANSWERS`, `export.rules.RULES` and `reporting`'s `SECTIONS`.

    Attributes:
        names: The name of each of the model's outputs.
        headline: The score that candidates are compared by. More is better.
        compared: The scores on which models are compared. The first has no threshold in it.
        noun: What the classes of `as_classes` are called.
        has_classes: Whether labels refer to the names, so that data is matched by name.
        several_labels: Whether a table may give an image several labels.
        training_metric: The name of what `metric_values` gives.
    """

    names: tuple[str, ...]

    name: ClassVar[str]
    link: ClassVar[Link]
    headline: ClassVar[str]
    compared: ClassVar[tuple[str, ...]]
    noun: ClassVar[str]
    has_classes: ClassVar[bool]
    several_labels: ClassVar[bool] = False
    training_metric: ClassVar[str]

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
        """Say whether an array of this form can hold no other task's labels."""
        return False

    @staticmethod
    def inferred_from(classes: Sequence[str]) -> Note | None:
        """Return a note if a source's classes show this task by themselves, or else None."""
        return None

    @classmethod
    def converted(
        cls,
        classes: Sequence[str],
        known: Sequence[str],
        order: Any,
        column: NumberColumn | None = None,
    ) -> Converted:
        """Turn a source's classes into this task's labels.

        Args:
            classes: The different labels of the source, as text.
            known: A model's classes.
            order: The user's `class_order`.
            column: The header of the labels, and what the user said of their numbers.
        """
        return Converted(tuple(classes), np.arange(len(classes)))

    @staticmethod
    @abc.abstractmethod
    def checked_array(labels: np.ndarray) -> np.ndarray:
        """Return the labels in the type that a `Split` holds, or raise an InputError."""

    def aligned(self, labels: np.ndarray, names: Sequence[str]) -> Classes:
        """Match labels of other `names` to this task's by name. Unknown names come last."""
        return Classes(labels, self.names)

    def widened(self, names: Sequence[str]) -> Self:
        """Return this task with the names that `aligned` gave."""
        return self

    @abc.abstractmethod
    def as_classes(self, labels: np.ndarray) -> Classes:
        """Return the classes by which splits and samples are stratified and data is described."""

    @abc.abstractmethod
    def strata(self, labels: np.ndarray) -> np.ndarray:
        """Return one stratum for each image, for splitting and sampling."""

    @abc.abstractmethod
    def texts(self, labels: np.ndarray) -> list[str]:
        """Write each label or decision as text."""

    def training_notes(self, labels: np.ndarray, noun: str) -> list[Note]:
        """Note what a reader should know of the training labels. `noun` names one row."""
        return []

    def testing_notes(self, tested: Classes) -> list[Note]:
        """Note what a reader should know of test labels that were `aligned`."""
        return []

    # Training.

    @abc.abstractmethod
    def check_labels(self, labels: np.ndarray) -> None:
        """Raise an InputError unless a model can be trained on these."""

    @abc.abstractmethod
    def check_outputs(self, width: int, activation: str) -> None:
        """Raise an InputError unless a network that ends so can learn this task."""

    def fitted(self, labels: np.ndarray) -> Self:
        """Return this task with the fields that the training labels decide."""
        return self

    def balanced_by(self, labels: np.ndarray) -> np.ndarray:
        """Group labels or decisions into what a balanced recipe shows equally often."""
        return self.strata(labels)

    def mixup_alpha(self, labels: np.ndarray) -> float:
        """Return the alpha of mixup's Beta distribution, or 0 if labels cannot be mixed."""
        return 0.0

    @abc.abstractmethod
    def targets(self, labels: np.ndarray) -> np.ndarray:
        """Convert labels to the rows that a network is trained towards."""

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        return targets

    @abc.abstractmethod
    def tensor_targets(self, column: Tensor, numbers: Sequence[int]) -> Tensor:
        """Make targets from a column of the user's labels, where `numbers` stand for names."""

    @abc.abstractmethod
    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        """Compute each image's loss from the outputs of a network that ends in `activation`."""

    @abc.abstractmethod
    def metric_values(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        """Compute each image's `training_metric`, from the same arguments as `losses`."""

    @abc.abstractmethod
    def fit_linear(
        self, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
    ) -> np.ndarray:
        """Fit a linear model. Its weights have a column a logit, and the bias in the last row."""

    def logit_scaling(self, sharpening: float = 1.0) -> tuple[float, tuple[float, ...] | None]:
        """The scale and offsets of a trained network's logits, given a recipe's `logit_scale`."""
        return 1.0, None

    # Deciding.

    @abc.abstractmethod
    def calibrator(self) -> Calibrator: ...

    @property
    def log_weights(self) -> np.ndarray:
        """The offsets that the rule adds to the logits, to undo the training data's class mix."""
        return np.zeros(self.width)

    def with_log_weights(self, tasks: Sequence[Task]) -> Self:
        """Return this task with the mean `log_weights` of an ensemble's `tasks`."""
        return self

    def weighing_equally(self, labels: np.ndarray) -> Self:
        """Return this task with `log_weights` for risks at the class mix of these labels."""
        return self

    def weighted(self, outputs: Tensor) -> Tensor:
        """Apply `log_weights` to the outputs."""
        return outputs

    def stored_thresholds(self) -> dict[str, float]:
        """Return the thresholds that have been set, by binary target."""
        return {}

    def without_thresholds(self) -> Self:
        return self

    @abc.abstractmethod
    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        """Apply the decision rule with the array library `xp`, such as NumPy or TensorFlow."""

    def decide(self, outputs: np.ndarray) -> np.ndarray:
        return self.choose(np.asarray(outputs), np)

    @abc.abstractmethod
    def most_probable(self, outputs: np.ndarray) -> np.ndarray:
        """Return the most probable labels, whatever the decision rule."""

    # Scoring.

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
        """Compute the overall scores, in the order in which a report shows them."""

    def reported_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray, at_mix: np.ndarray
    ) -> Scores:
        """Add the slower scores to `scores`. `at_mix` holds the outputs at these labels' mix."""
        return self.scores(labels, outputs, decisions)

    def class_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray
    ) -> dict[str, dict[str, Score]]:
        """Compute the scores of each binary target."""
        return {}

    def recorded(self, labels: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
        """Return what `run.json` holds beside the scores."""
        return {}

    @abc.abstractmethod
    def wrong(self, labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        """Mark the images whose decision contradicts their label."""

    @abc.abstractmethod
    def doubt(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Measure, for each image, how strongly the outputs speak against its label."""
