"""How each task's outputs are named, and written to and read from a file of predictions."""

import abc
import collections
import dataclasses
from collections.abc import Sequence
from typing import Any, ClassVar, Generic

import numpy as np
import pandas as pd

from ..common import Tensor
from ..errors import counted
from ..tasks import Task
from ..tasks.calibrator import TaskType
from ..tasks.classification import Classification
from ..tasks.regression import Regression

Column = tuple[str, Sequence[Any] | np.ndarray]
"""A header and its cells."""
_MOST_TALLIED = 20


@dataclasses.dataclass(frozen=True)
class Answers(abc.ABC, Generic[TaskType]):
    """The form in which users get one task's predictions.

    Attributes:
        output_name: The key of the model's outputs in an export.
        output_header: The header of a column that holds one output.
        truth_column: The header of the true labels in a file of predictions.
    """

    task: TaskType

    output_name: ClassVar[str]
    output_header: ClassVar[str]
    truth_column: ClassVar[str]

    @abc.abstractmethod
    def named(self, outputs: Tensor) -> dict[str, Tensor]:
        """Name the arrays or tensors that `predict` and every export give."""

    @abc.abstractmethod
    def columns(
        self, outputs: np.ndarray, decisions: np.ndarray, taken: Sequence[str]
    ) -> list[Column]:
        """Make the columns of a file of predictions, which already has the `taken` headers."""

    @abc.abstractmethod
    def parsed(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Read the labels, outputs and decisions from the text of a file of predictions."""

    @abc.abstractmethod
    def review_columns(self, labels: np.ndarray, outputs: np.ndarray) -> list[Column]:
        """Make columns that show each label beside the label that the outputs suggest."""

    @abc.abstractmethod
    def tally(self, decisions: np.ndarray) -> str:
        """Sum up many decisions in one line."""


class ClassAnswers(Answers[Classification]):
    """A label, and a probability for each class, grade or finding."""

    output_name = "probabilities"
    output_header = "probability"
    truth_column = "true_label"

    def named(self, outputs: Tensor) -> dict[str, Tensor]:
        return {self.output_name: outputs}

    def columns(
        self, outputs: np.ndarray, decisions: np.ndarray, taken: Sequence[str]
    ) -> list[Column]:
        """A class whose name another column has, such as `label`, is headed `p(label)`."""
        names = self.task.names
        columns: list[Column] = [("label", self.task.texts(decisions))]
        for name, probabilities in zip(names, outputs.T, strict=True):
            header = name
            while header in ("label", *taken) or (header != name and header in names):
                header = f"p({header})"
            columns.append((header, probabilities))
        return columns

    def parsed(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        outputs = table.iloc[:, 2 : 2 + self.task.width].to_numpy("float32")
        labels = self.task.from_texts(table[self.truth_column])
        return labels, outputs, self.task.from_texts(table["label"])

    def review_columns(self, labels: np.ndarray, outputs: np.ndarray) -> list[Column]:
        suggestion = self.task.suggestion(labels, outputs)
        return [
            ("label", self.task.texts(labels)),
            ("suggested", self.task.texts(suggestion.labels)),
            ("label_probability", suggestion.given_probability),
            ("suggested_probability", suggestion.probability),
        ]

    def tally(self, decisions: np.ndarray) -> str:
        counts = collections.Counter(self.task.texts(decisions)).most_common(_MOST_TALLIED)
        return ", ".join(f"{count} {text or 'no finding'}" for text, count in counts)


class NumberAnswers(Answers[Regression]):
    """A value, and the low and high ends of its prediction interval."""

    output_name = "value"
    output_header = "value"
    truth_column = "true_value"
    _NAMES = ("value", "low", "high")

    def named(self, outputs: Tensor) -> dict[str, Tensor]:
        decisions = self.task.choose(outputs, None)
        return {name: decisions[:, index] for index, name in enumerate(self._NAMES)}

    def columns(
        self, outputs: np.ndarray, decisions: np.ndarray, taken: Sequence[str]
    ) -> list[Column]:
        cells = ([None if np.isnan(cell) else cell for cell in column] for column in decisions.T)
        return list(zip(self._NAMES, cells, strict=True))

    def parsed(self, table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        decisions = table[list(self._NAMES)].replace("", "nan").to_numpy("float32")
        return table[self.truth_column].to_numpy("float64"), decisions[:, :1], decisions

    def review_columns(self, labels: np.ndarray, outputs: np.ndarray) -> list[Column]:
        return [("label", labels), ("suggested", outputs[:, 0])]

    def tally(self, decisions: np.ndarray) -> str:
        values = decisions[:, 0]
        return f"{counted(len(values), 'value')}, from {values.min():.4g} to {values.max():.4g}"


ANSWERS: dict[str, type[Answers]] = {
    "multiclass": ClassAnswers,
    "ordinal": ClassAnswers,
    "multilabel": ClassAnswers,
    "regression": NumberAnswers,
}


def answers_of(task: Task) -> Answers:
    return ANSWERS[task.name](task)
