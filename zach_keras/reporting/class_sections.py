"""The parts of a report on classes, grades or findings."""

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from ..errors import abbreviated, counted
from ..evaluation.assessment import CLASS_METRICS, Assessment
from ..evaluation.curves import binary_targets
from ..evaluation.intervals import Estimate, estimate
from ..evaluation.metrics import RISK_TITLES, TITLES
from ..notes import Note
from ..notes import scores as say
from ..tasks.classification import Classification, marks
from ..tasks.risks import LEAST_OUTCOMES, slope_and_intercept
from . import class_figures
from .plots import Plot
from .sections import Sections, in_prose, listing, views_of
from .tables import Table

_FEW_TEST_IMAGES = 10
_MOST_NAMED_CLASSES = 4


class ClassSections(Sections):
    """The sections for one class an image. Two classes are told once, from the positive one."""

    title = "Classifier report"
    label_title = "Class"
    linear_model = "logistic regression"
    more_is_better = True
    number_format = ".3f"
    _verb = "distinguish"
    _wrong = "was misclassified", "were misclassified"

    @property
    def task(self) -> Classification:
        return cast(Classification, self.assessment.task)

    @property
    def is_binary(self) -> bool:
        return self.task.width == 2 and bool(self.task.positive)

    def purpose(self) -> str:
        names = self.task.names
        if len(names) > _MOST_NAMED_CLASSES:
            return f"{self._verb} {len(names)} {self.task.noun}"
        return f"{self._verb} {listing(names)}"

    def result(self) -> str:
        if self.assessment.has_one_label and not self.is_binary:
            return f"the accuracy was {in_prose(self.assessment.scores['accuracy'], '.0%')}"
        clauses = [] if self.is_binary else [self._headline()]
        if positive := self.task.positive:
            rates = self.assessment.class_scores[positive]
            said = [
                f"the {name} was {in_prose(rates[metric], form)}"
                for metric, name, form in (
                    ("roc_auc", "ROC-AUC", ".3f"),
                    ("sensitivity", "sensitivity", ".0%"),
                    ("specificity", "specificity", ".0%"),
                )
                if not np.isnan(rates[metric].value)
            ]
            clauses += [f"{listing(said)} for {positive!r}"] if said else []
        return "; ".join(clauses)

    def _headline(self) -> str:
        scores = self.assessment.scores
        return (
            f"the balanced accuracy was {in_prose(scores['balanced_accuracy'], '.0%')} and the "
            f"mean ROC-AUC was {in_prose(scores['roc_auc'])}"
        )

    def _weakest_by(self, metric: str) -> str | None:
        """Find the class with the lowest score, or None if the classes do not differ in it."""
        values = {n: self.assessment.class_scores[n][metric].value for n in self.task.names}
        known = {name: value for name, value in values.items() if not np.isnan(value)}
        return min(known, key=known.__getitem__) if len(set(known.values())) > 1 else None

    def weakest(self) -> list[str]:
        name = None if self.is_binary else self._weakest_by("sensitivity")
        if name is None:
            return []
        assessment, index = self.assessment, self.task.names.index(name)
        row = self.task.confusion(assessment.split.labels, assessment.predictions).counts[index]
        errors = np.where(np.arange(len(row)) == index, -1, row)
        rivals = [repr(self.task.names[n]) for n in np.flatnonzero(errors == errors.max())]
        values = {n: assessment.class_scores[n]["sensitivity"].value for n in self.task.names}
        tied = [repr(n) for n, value in values.items() if n != name and value == values[name]]
        also = f", tied with {abbreviated(tied, 3)}," if tied else ","
        sensitivity = in_prose(assessment.class_scores[name]["sensitivity"], ".0%")
        return [
            f"The weakest {self.label_title.lower()} was {name!r}{also} with a sensitivity of "
            f"{sensitivity}: {row[index]} of {counted(row.sum(), assessment.noun)}. It was most "
            f"often mistaken for {abbreviated(rivals, 3) if rivals[3:] else listing(rivals)}."
        ]

    def score_rows(self) -> dict[str, Estimate]:
        scores = self.assessment.scores
        rows = {TITLES[n]: score for n, score in scores.items() if n in TITLES and n != "ece"}
        if not self.is_binary:
            return rows
        rates = self.assessment.class_scores[str(self.task.positive)]
        order = dict.fromkeys(["roc_auc", *CLASS_METRICS])
        return {CLASS_METRICS[metric]: rates[metric] for metric in order} | rows

    def scores_note(self) -> str:
        note = "PPV, NPV and PR-AUC (average precision) hold for the mix of classes tested here."
        if self.assessment.ranks_within_folds:
            note += " The folds differ in that mix, so each ROC-AUC is the mean of theirs."
        if not (positive := self.task.positive):
            return note
        note = f"The positive class is {positive!r}. {note}"
        for site, part in views_of(self.assessment).items():
            rates, rate = part.class_scores[positive], part.prevalence or 0
            found, passed = rates["sensitivity"].value, rates["specificity"].value
            called = rate * found + (1 - rate) * (1 - passed)
            if rate and 0 < called < 1:
                note += (
                    f" At a prevalence of {rate:g}, the sensitivity and specificity"
                    f"{site and f' at {site}'} would give a PPV of {rate * found / called:.3f} "
                    f"and an NPV of {(1 - rate) * passed / (1 - called):.4f}."
                )
        return note

    def class_tables(self, intervals: bool = True) -> list[Table]:
        tables = []
        for site, part in () if self.is_binary else views_of(self.assessment).items():
            title = f"Each {self.label_title.lower()} against the rest{site and f', at {site}'}"
            tables.append(self._class_table(part, title, f"{part.noun.capitalize()}s", intervals))
            if intervals and part.by_patient:
                tables.append(
                    self._class_table(part.by_patient, f"{title}, by patient", "Patients")
                )
        return tables

    def _class_table(
        self, part: Assessment, title: str, unit: str, intervals: bool = True
    ) -> Table:
        rows = []
        for name, class_mask in self.task.binary_targets().items():
            count = (self.task.outcomes(part.split.labels, class_mask) == 1).sum()
            cells = map(str, part.class_scores[name].values())
            rows.append([name, str(count), *(c if intervals else c.split()[0] for c in cells)])
        return Table(title, [self.label_title, unit, *CLASS_METRICS.values()], rows)

    def calibration_tables(self) -> list[Table]:
        """Slopes and intercepts are given for each curve that has the images for them."""
        assessment, lines, too_few = self.assessment, [], 0
        for site, part in (assessment.by_site or {"": assessment}).items():
            for name, target in binary_targets(part, part.at_tested_mix).items():
                fits = slope_and_intercept(target.truth.astype(int), target.risks)
                if np.isnan(fits[1].value):
                    too_few += 1
                    continue
                slope, intercept = (estimate(fit, target.patients) for fit in fits)
                shown = "not estimable" if np.isnan(slope.value) else str(slope)
                lines.append([site, name, shown, str(intercept)])
        needs = f"at least {LEAST_OUTCOMES} {assessment.noun}s with the outcome and as many without"
        errors = [
            [site, str(part.scores["brier"]), str(part.scores["ece"])]
            for site, part in (assessment.by_site or {"": assessment}).items()
        ]
        header = ["Site", RISK_TITLES["brier"], TITLES["ece"]]
        note = "" if lines else f"No calibration slope or intercept is given: each needs {needs}."
        tables = [Table("Errors of the probabilities", header, errors, note)]
        if lines:
            note = (
                "Calibrated risks have a slope of 1 and an intercept of 0. A lower slope means "
                "that the risks are too extreme, and a lower intercept that they are too high."
            )
            note += f" {counted(too_few, 'row')} left out: each needs {needs}." if too_few else ""
            header = ["Site", self.label_title, "Calibration slope", "Calibration intercept"]
            tables.insert(0, Table("Calibration slope and intercept", header, lines, note))
        return [table.without_empty_columns() for table in tables]

    def main_scores(self) -> dict[str, Estimate]:
        names = ["roc_auc", *([] if self.is_binary else [self.task.headline]), "accuracy"]
        scores = {TITLES[name]: self.assessment.scores[name] for name in names}
        if self.assessment.has_one_label and not self.is_binary:
            scores[TITLES[self.task.headline]] = Estimate(np.nan, np.nan, np.nan)
        if positive := self.task.positive:
            rates = self.assessment.class_scores[positive]
            scores |= {CLASS_METRICS[rate]: rates[rate] for rate in ("sensitivity", "specificity")}
        return scores

    def comparable_score(self) -> str:
        """A threshold moves every score but the area, and the baseline has none."""
        headline = "macro_f1" if self.task.headline == "balanced_accuracy" else self.task.headline
        return "roc_auc" if self.task.threshold else headline

    def cautions(self) -> list[Note]:
        assessment = self.assessment
        counts = self.task.counts(assessment.split.labels)
        rarest = int(np.where(counts > 0, counts, np.inf).argmin())
        if not 0 < counts[rarest] < _FEW_TEST_IMAGES:
            return []
        name, has_folds = self.task.names[rarest], assessment.folds is not None
        return [say.class_barely_tested(name, int(counts[rarest]), assessment.noun, has_folds)]

    def plots(self) -> Iterator[Plot]:
        yield class_figures.confusion_plot(self.assessment)
        yield class_figures.roc_plot(self.assessment)
        yield class_figures.calibration_plot(self.assessment)
        yield class_figures.precision_recall_plot(self.assessment)
        yield class_figures.decision_plot(self.assessment)

    def plot_beside(self, assessments: Mapping[str, Assessment]) -> Plot:
        curves = {name: class_figures.roc_curves(one) for name, one in assessments.items()}
        return class_figures.rival_roc_plot(curves)

    def mistakes_shown(self, shown: int, wrong: int) -> str:
        count = counted(len(self.assessment.split), self.assessment.noun)
        if not wrong:
            return f"None of the {count} {self._wrong[0]}."
        sentence = f"{wrong:,} of {count} {self._wrong[wrong > 1]}."
        if 0 < shown < wrong:
            return f"{sentence} These are the {shown} on which the model was most wrong."
        return sentence

    def caption(self, labels: np.ndarray, row: int) -> str:
        outputs, marked = self.assessment.outputs[row], marks(labels[[row]], self.task.width)[0]
        named = (f"{self.task.names[n]} ({outputs[n]:.2f})" for n in np.flatnonzero(marked == 1))
        return ", ".join(named) or "no finding"


class GradeSections(ClassSections):
    label_title = "Grade"

    def _headline(self) -> str:
        scores = self.assessment.scores
        return (
            f"the quadratic weighted kappa was {in_prose(scores['quadratic_kappa'])}, and "
            f"{in_prose(scores['within_one'], '.0%')} were within one grade"
        )


class FindingSections(ClassSections):
    label_title = "Finding"
    _verb = "detect"
    _wrong = "had a finding wrong", "had a finding wrong"

    @property
    def is_binary(self) -> bool:
        return False

    def _headline(self) -> str:
        return f"the mean ROC-AUC over findings was {in_prose(self.assessment.scores['roc_auc'])}"

    def weakest(self) -> list[str]:
        if (name := self._weakest_by("roc_auc")) is None:
            return []
        rates = self.assessment.class_scores[name]
        return [
            f"The weakest finding was {name!r}, with a ROC-AUC of {in_prose(rates['roc_auc'])} "
            f"and a sensitivity of {in_prose(rates['sensitivity'], '.0%')}."
        ]
