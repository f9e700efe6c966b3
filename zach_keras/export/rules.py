"""Each task's decision rule as an export holds it: in its graph, and in its metadata."""

import abc
import dataclasses
from typing import Any, ClassVar, Generic, cast

from ..common import Tensor, tf
from ..tasks import Task
from ..tasks.calibrator import TaskType
from ..tasks.classification import SEPARATOR, Classification
from ..tasks.multilabel import Multilabel
from ..tasks.regression import COVERAGE, Regression

CLASS_INDEX = "class_index"
"""The output of an ONNX or LiteRT file that holds the decision."""


@dataclasses.dataclass(frozen=True)
class Rule(abc.ABC, Generic[TaskType]):
    """One task's rule.

    Attributes:
        client_template: The part of an export's client that reads this rule's outputs.
    """

    task: TaskType

    client_template: ClassVar[str]

    @abc.abstractmethod
    def decisions(self, outputs: Tensor, as_text: bool) -> dict[str, Tensor]:
        """Make the outputs that apply the rule in a graph. Only a SavedModel can hold text."""

    @abc.abstractmethod
    def statement(self) -> dict[str, Any]:
        """State what a caller of an export needs in order to apply the rule."""


class ClassRule(Rule[Classification]):
    """Picks one class or grade for each image."""

    client_template = "label.py.jinja"

    def decisions(self, outputs: Tensor, as_text: bool) -> dict[str, Tensor]:
        chosen = tf.cast(self.task.choose(outputs, tf), "int32")
        if not as_text:
            return {CLASS_INDEX: chosen}
        names = tf.constant([name.encode(errors="replace") for name in self.task.names])
        # TF Serving's row format needs a row for each image in every output.
        rows = tf.tile(names[None], [tf.shape(chosen)[0], 1])
        called = tf.ragged.boolean_mask(rows, self._marks(chosen) > 0)
        label = tf.strings.reduce_join(called, axis=1, separator=SEPARATOR)
        return {"label": label, "class_names": rows}

    def _marks(self, chosen: Tensor) -> Tensor:
        """Mark with 1, for each image, the classes that were chosen."""
        return tf.one_hot(chosen, self.task.width)

    def statement(self) -> dict[str, Any]:
        task = self.task
        return {
            "class_names": list(task.names),
            "positive_class": task.positive_class or (task.names[1] if task.threshold else None),
            "threshold": task.threshold,
            "class_weights": list(task.class_weights or [1.0] * task.width),
        }


class FindingRule(ClassRule):
    """Calls each finding that reaches its own threshold."""

    def _marks(self, chosen: Tensor) -> Tensor:
        return chosen

    def statement(self) -> dict[str, Any]:
        return super().statement() | {"thresholds": cast(Multilabel, self.task).cutoffs}


class NumberRule(Rule[Regression]):
    """The value and its interval are the model's outputs already, so nothing is added."""

    client_template = "number.py.jinja"

    def decisions(self, outputs: Tensor, as_text: bool) -> dict[str, Tensor]:
        return {}

    def statement(self) -> dict[str, Any]:
        return {"margin": self.task.margin, "coverage": COVERAGE}


RULES: dict[str, type[Rule]] = {
    "multiclass": ClassRule,
    "ordinal": ClassRule,
    "multilabel": FindingRule,
    "regression": NumberRule,
}


def rule_of(task: Task) -> Rule:
    return RULES[task.name](task)
