"""The parts of a report that depend on its task."""

import abc
import dataclasses
from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ..evaluation.assessment import Assessment
from ..evaluation.intervals import Estimate
from .plots import Plot
from .tables import Table


@dataclasses.dataclass(frozen=True)
class Sections(abc.ABC):
    """Those of one assessment.

    Attributes:
        title: Of the page.
        linear_model: What the task's `fit_linear` fits, in words.
        caveat: What to bear in mind when reading the scores.
    """

    assessment: Assessment

    title: ClassVar[str]
    linear_model: ClassVar[str]
    caveat: ClassVar[str]

    @abc.abstractmethod
    def purpose(self) -> str:
        """Completes "The model can ..."."""

    @abc.abstractmethod
    def how_well(self) -> str:
        """Completes "On these images, it ..."."""

    @abc.abstractmethod
    def scores_note(self) -> str:
        """Goes under the table of scores."""

    def tables(self, intervals: bool = True) -> list[Table]:
        """Beside that of the scores."""
        return []

    @abc.abstractmethod
    def main_scores(self) -> dict[str, Estimate]:
        """By title, those that are given for each subgroup."""

    def comparable_score(self) -> str:
        """The score on which the model should beat a linear one."""
        return self.assessment.task.headline

    def cautions(self) -> list[str]:
        return []

    @abc.abstractmethod
    def plots(self) -> Iterator[Plot]: ...

    def caption(self, labels: np.ndarray, row: int) -> str:
        """One image's label or decision, under its picture."""
        return self.assessment.task.texts(labels[[row]])[0]
