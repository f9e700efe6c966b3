"""The parts of a report on classes, grades or findings."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from ..errors import arg, counted
from ..evaluation.assessment import CLASS_METRICS
from ..evaluation.intervals import Estimate
from ..evaluation.metrics import TITLES
from ..tasks.classification import Classification, marks
from . import class_figures
from .plots import Plot
from .sections import Sections
from .tables import Table

_FEW_TEST_IMAGES = 10


def _percent(score: Estimate) -> str:
    value, low, high = score
    return f"{value:.0%}" + ("" if np.isnan(low) else f" (95% interval {low:.0%} to {high:.0%})")


class ClassSections(Sections):
    title = "Classifier report"
    _purpose = "tell {} apart"
    linear_model = "logistic regression"
    caveat = (
        "PPV, NPV, PR-AUC (average precision) and calibration depend on how common each class "
        "is. They describe the mix of classes tested here."
    )

    @property
    def task(self) -> Classification:
        return cast(Classification, self.assessment.task)

    def purpose(self) -> str:
        *most, last = names = self.task.names
        named = f"{', '.join(most)} and {last}"
        return self._purpose.format(f"{len(names)} {self.task.noun}" if names[4:] else named)

    def how_well(self) -> str:
        assessment, positive, name = self.assessment, self.task.positive, self.task.headline
        if positive and not np.isnan((rates := assessment.class_scores[positive])["roc_auc"].value):
            return (
                f"found {_percent(rates['sensitivity'])} of the {assessment.noun}s of "
                f"{positive!r}, and rightly passed {_percent(rates['specificity'])} of the others"
            )
        if name != "balanced_accuracy":
            return f"scored {assessment.scores[name]} in {TITLES[name].replace('Qua', 'qua')}"
        right = _percent(assessment.scores[name])
        return f"recognised on average {right} of each class's {assessment.noun}s"

    def scores_note(self) -> str:
        task = self.task
        whose = f"The slope is the mean over the {task.noun}, and the intercept the furthest from 0"
        whose = f"Both are for {task.positive!r}" if task.positive else whose
        return (
            "True risks have a calibration slope of 1 and an intercept of 0; below that, they are "
            f"too extreme, or too high. {whose}. "
            "A slope is undefined if the classes do not overlap."
        )

    def tables(self, intervals: bool = True) -> list[Table]:
        patients = self.assessment.by_patient if intervals else None
        by_patient = [ClassSections(patients).class_table(True, "Patients")] if patients else []
        return [self.class_table(intervals), *by_patient]

    def class_table(self, intervals: bool, unit: str = "") -> Table:
        assessment, rows = self.assessment, []
        for name, class_mask in self.task.binary_targets().items():
            count = (self.task.outcomes(assessment.split.labels, class_mask) == 1).sum()
            cells = map(str, assessment.class_scores[name].values())
            rows.append([name, str(count), *(c if intervals else c.split()[0] for c in cells)])
        title = "Each class against the rest" + (", by patient" if unit else "")
        header = ["Class", unit or f"{assessment.noun.capitalize()}s", *CLASS_METRICS.values()]
        return Table(title, header, rows, self._positive_note())

    def _positive_note(self) -> str:
        if not (positive := self.task.positive):
            return ""
        note = f"The positive class is {positive!r}."
        rates, rate = self.assessment.class_scores[positive], self.assessment.prevalence
        hit, passed = rates["sensitivity"].value, rates["specificity"].value
        if rate and 0 < (called := rate * hit + (1 - rate) * (1 - passed)) < 1:
            note += (
                f" At a prevalence of {rate:g}, its sensitivity and specificity would give a PPV "
                f"of {rate * hit / called:.3f} and an NPV of "
                f"{(1 - rate) * passed / (1 - called):.4f}."
            )
        return note

    def main_scores(self) -> dict[str, Estimate]:
        names = ("accuracy", "balanced_accuracy", "roc_auc", self.task.headline)
        scores = {TITLES[name]: self.assessment.scores[name] for name in names}
        for rate in ("sensitivity", "specificity") if self.task.positive else ():
            scores[CLASS_METRICS[rate]] = self.assessment.class_scores[str(self.task.positive)][
                rate
            ]
        return scores

    def comparable_score(self) -> str:
        """A threshold moves every score but the area."""
        headline = "macro_f1" if self.task.headline == "balanced_accuracy" else self.task.headline
        return "roc_auc" if self.task.threshold else headline

    def cautions(self) -> list[str]:
        counts = self.task.counts(self.assessment.split.labels)
        fewest = int(min(counts[counts > 0], default=0))
        caution = (
            f"A class was tested on only {counted(fewest, self.assessment.noun)}, so little is "
            f"known of it. Add images, or test on all of them with {arg('folds', 5)}."
        )
        return [caution] if fewest < _FEW_TEST_IMAGES else []

    def plots(self) -> Iterator[Plot]:
        yield class_figures.confusion_plot(self.assessment)
        yield class_figures.roc_plot(self.assessment)
        yield class_figures.calibration_plot(self.assessment)
        yield class_figures.precision_recall_plot(self.assessment)
        yield class_figures.decision_plot(self.assessment)

    def caption(self, labels: np.ndarray, row: int) -> str:
        values = self.assessment.outputs[row, marks(labels[[row]], self.task.width)[0] == 1]
        text = super().caption(labels, row) or "no finding"
        return text + "".join(f" ({value:.2g})" for value in values)


class FindingSections(ClassSections):
    _purpose = "find {}"
