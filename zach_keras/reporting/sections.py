"""The parts of a report that depend on its task."""

import abc
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar

import numpy as np

from ..evaluation.assessment import Assessment
from ..evaluation.intervals import Difference, Estimate
from ..notes import Note
from .plots import Plot
from .tables import Table


def in_prose(score: Estimate | Difference, form: str = ".3f") -> str:
    """Write a score as a paper does: "0.812 (95% CI 0.745 to 0.866)"."""
    if np.isnan(score.value):
        return "undefined"
    interval = f" (95% CI {score.low:{form}} to {score.high:{form}})"
    return f"{score.value:{form}}{'' if np.isnan(score.low) else interval}"


def listing(items: Sequence[str]) -> str:
    """Join items as a sentence does: "a, b and c"."""
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def p_value(p: float) -> str:
    return "" if np.isnan(p) else f"{p:.3f}" if p >= 0.001 else "<0.001"


def p_in_prose(p: float) -> str:
    """Write the clause ", p = 0.012", or nothing if there is no p-value."""
    return "" if np.isnan(p) else f", p = {p:.3f}" if p >= 0.001 else ", p < 0.001"


def views_of(assessment: Assessment) -> dict[str, Assessment]:
    """Choose what tables show: each site if the sites are too few to pool, or else the whole.

    The whole has a blank name.
    """
    return assessment.by_site if assessment.by_site and not assessment.pooled else {"": assessment}


@dataclasses.dataclass(frozen=True)
class Sections(abc.ABC):
    """What a report says and draws of one assessment.

    Attributes:
        title: The title of the page.
        label_title: The heading of a list of labels.
        linear_model: What the task's `fit_linear` fits, in words.
        more_is_better: Whether that holds for the first of the task's `compared` scores.
        number_format: How prose writes that score.
    """

    assessment: Assessment

    title: ClassVar[str]
    label_title: ClassVar[str]
    linear_model: ClassVar[str]
    more_is_better: ClassVar[bool]
    number_format: ClassVar[str]

    @abc.abstractmethod
    def purpose(self) -> str:
        """Complete the sentence "The model was trained to ..."."""

    @abc.abstractmethod
    def result(self) -> str:
        """Complete the sentence "On these images, ..."."""

    def weakest(self) -> list[str]:
        """Name the class that the model did worst on, in a sentence, if there are several."""
        return []

    @abc.abstractmethod
    def score_rows(self) -> dict[str, Estimate]:
        """Give the rows of the table of scores, by their titles."""

    @abc.abstractmethod
    def scores_note(self) -> str:
        """Write what goes under the table of scores."""

    def class_tables(self, intervals: bool = True) -> list[Table]:
        return []

    def calibration_tables(self) -> list[Table]:
        return []

    @abc.abstractmethod
    def main_scores(self) -> dict[str, Estimate]:
        """Give the few scores that are shown for each site or subgroup, by their titles."""

    def comparable_score(self) -> str:
        """Name the score on which the model should beat a linear one."""
        return self.assessment.task.headline

    def cautions(self) -> list[Note]:
        return []

    @abc.abstractmethod
    def plots(self) -> Iterator[Plot]: ...

    @abc.abstractmethod
    def plot_beside(self, assessments: Mapping[str, Assessment]) -> Plot:
        """Draw these assessments of the same images in one figure, under their names."""

    @abc.abstractmethod
    def mistakes_shown(self, shown: int, wrong: int) -> str:
        """Say how many mistakes there are, and how many of them the page shows."""

    def caption(self, labels: np.ndarray, row: int) -> str:
        """Write one image's label or decision, to go under its picture."""
        return self.assessment.task.texts(labels[[row]])[0]
