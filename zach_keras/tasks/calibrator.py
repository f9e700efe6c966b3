"""What a user can ask of a model's outputs, and the slots by which each task meets that."""

import abc
import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from ..errors import InputError, arg
from ..notes import Note
from .task import Task

TaskType = TypeVar("TaskType", bound=Task)


@dataclasses.dataclass(frozen=True)
class Goal:
    """What is asked of the probabilities and the threshold. See `zk.calibrate` for the fields.

    If nothing is asked, the risks stay at the training data's mix, and the labels as they are.
    """

    sensitivity: float | None = None
    specificity: float | None = None
    prevalence: float | None = None
    calibrate: bool = False

    def __post_init__(self) -> None:
        for name in self.given:
            if not 0 < (value := getattr(self, name)) < 1:
                raise InputError(f"{arg(name)} is a share between 0 and 1, not {value}.")
        if self.sensitivity and self.specificity:
            raise InputError(f"Give {arg('sensitivity')} or {arg('specificity')}, not both.")

    @property
    def given(self) -> list[str]:
        names = ("sensitivity", "specificity", "prevalence")
        return [name for name in names if getattr(self, name) is not None]

    @property
    def asked(self) -> bool:
        return self.calibrate or bool(self.given)

    @property
    def rate(self) -> float | None:
        return self.sensitivity or self.specificity


@dataclasses.dataclass(frozen=True)
class CalibrationRecord(Goal):
    """The goal that a model last met.

    Attributes:
        chosen_on: The images, in words.
        scale, offsets: All that lies between the logits of the trained network and the outputs.
    """

    chosen_on: str = ""
    scale: float = 1.0
    offsets: Sequence[float] | None = None


class HeldOut(NamedTuple):
    """A model's outputs for images that it was not trained on. `where` names them in words."""

    labels: np.ndarray
    outputs: np.ndarray
    groups: np.ndarray | None
    where: str


@dataclasses.dataclass(frozen=True, eq=False)
class Adjustment:
    """A scale and offsets for a model's logits, and the task with the rule that then decides."""

    task: Task
    scale: float = 1.0
    offsets: Any = 0.0
    record: CalibrationRecord | None = None
    notes: tuple[Note, ...] = ()

    def __call__(self, outputs: np.ndarray) -> np.ndarray:
        return self.task.link.shifted(outputs, self.scale, self.offsets)


@dataclasses.dataclass(frozen=True)
class Calibrator(abc.ABC, Generic[TaskType]):
    """Fits a task's outputs and its rule to images.

    Attributes:
        is_required: Whether a model is incomplete without held-out images, even if nothing is
            asked.
    """

    task: TaskType
    is_required: ClassVar[bool] = False

    @abc.abstractmethod
    def requested(self, goal: Goal, positive_class: str | None, threshold: float | None) -> Task:
        """The task with a user's choices, or an InputError if they do not apply to it."""

    @abc.abstractmethod
    def inheriting(self, earlier: Task) -> Task:
        """The task with what it can keep of that of a model which is fine-tuned."""

    def inherited_scale(self, earlier: Task, record: CalibrationRecord | None) -> Adjustment:
        """Put a fine-tuned model on the scale that its inherited thresholds were set on."""
        return Adjustment(self.task)

    def unbalanced(
        self, labels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]
    ) -> Adjustment:
        """Undo balanced training. `predict` takes row numbers of the training `labels`."""
        return Adjustment(self.task)

    def at_mix(self, labels: np.ndarray, outputs: np.ndarray, prevalence: float) -> np.ndarray:
        """Move outputs from a prevalence back to the mix of these labels."""
        return outputs

    @abc.abstractmethod
    def shortage(self, goal: Goal, labels: np.ndarray, where: str) -> str | None:
        """Say why these labels are too few for a goal, or return None if they are enough."""

    @abc.abstractmethod
    def fit(self, goal: Goal, held: HeldOut, earlier: CalibrationRecord | None) -> Adjustment:
        """Meet a goal. A stored threshold that it does not choose anew decides as it did."""

    @abc.abstractmethod
    def in_words(self, record: CalibrationRecord | None, balanced: bool | None) -> list[str]:
        """How a model decides, and what its outputs mean. `balanced` is its recipe's, if known."""


def order_statistic(
    worst_first: np.ndarray, rate: float, groups: np.ndarray | None
) -> tuple[int, bool]:
    """The place of the value that a new one beats with probability `rate`, and whether one does.

    A new value is as likely to fall in any of the n + 1 gaps between n earlier ones. The k-th
    worst is therefore beaten with probability 1 - k / (n + 1). A patient's images count as fewer,
    the more alike they rank.

    Args:
        worst_first: Keys that sort the values so, in any order.
        rate: A share.
        groups: The patient of each value.
    """
    count, design_effect = len(worst_first), 1.0
    if groups is not None:
        ranks = pd.Series(worst_first).rank().to_numpy() - (count + 1) / 2
        by_patient = np.bincount(np.unique(groups, return_inverse=True)[1], ranks)
        design_effect = max(1.0, float(by_patient @ by_patient) / max(float(ranks @ ranks), 1e-9))
    spare = math.floor((count + design_effect) * (1 - rate) - design_effect + 1e-9)
    return int(np.argsort(worst_first, kind="stable")[max(spare, 0)]), spare >= 0


def least_count(rate: float) -> int:
    """The fewest values of which `order_statistic` finds one."""
    return math.ceil(rate / (1 - rate) - 1e-9)
