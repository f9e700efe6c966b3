"""What a heat map explains: one output of a model, on a scale that does not saturate."""

import abc
import dataclasses
from typing import Any

import numpy as np

from ..common import Tensor
from ..tasks import Task, marks


@dataclasses.dataclass(frozen=True)
class Evidence(abc.ABC):
    """The evidence in the outputs of one link function."""

    task: Task

    @abc.abstractmethod
    def of(self, outputs: Tensor, column: int, xp: Any = np) -> Tensor:
        """Compute each image's evidence for one output. `xp` is the array library."""

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        """Pick each image's output to explain: the most probable of those that were called."""
        return (marks(self.task.decide(outputs), self.task.width) + outputs).argmax(axis=1)

    def relevance(self, contributions: np.ndarray) -> np.ndarray:
        """Turn what parts of an image add to the evidence into heat. Only support is shown."""
        return np.maximum(contributions, 0)


class ClassOdds(Evidence):
    def of(self, outputs: Tensor, column: int, xp: Any = np) -> Tensor:
        # The other classes are summed, since 1 - p is lost to rounding near 1.
        others = (np.arange(self.task.width) != column).astype("float32")
        rest = xp.sum(outputs * others, axis=1)
        return xp.log(outputs[:, column] + 1e-30) - xp.log(rest + 1e-30)


class FindingOdds(Evidence):
    def of(self, outputs: Tensor, column: int, xp: Any = np) -> Tensor:
        return xp.log(outputs[:, column] + 1e-30) - xp.log(1 - outputs[:, column] + 1e-7)


class Value(Evidence):
    def of(self, outputs: Tensor, column: int, xp: Any = np) -> Tensor:
        return outputs[:, 0]

    def explained(self, outputs: np.ndarray) -> np.ndarray:
        return np.zeros(len(outputs), int)

    def relevance(self, contributions: np.ndarray) -> np.ndarray:
        """A part is hot if it moves the value in either direction."""
        return np.abs(contributions)


_BY_LINK: dict[str, type[Evidence]] = {
    "softmax": ClassOdds,
    "sigmoid": FindingOdds,
    "identity": Value,
}


def evidence_of(task: Task) -> Evidence:
    return _BY_LINK[task.link.name](task)
