"""A model's predictions on held-out images, with every score and its interval."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict

import numpy as np
import pandas as pd

from ..data.dataset import Split
from ..data.sources.labels import spelling_key
from ..errors import InputError, arg, counted
from ..inference.calibration import prior_shift, shifted
from ..layers import ClassNames
from ..targets import Task, task_of
from ..targets.task import Confusion
from .intervals import Estimate, estimate
from .metrics import Scorer

MOST_SUBGROUPS = 20

CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}

Plain = dict[str, dict[str, float]]
"""By score, its value, low and high."""


class Scores(TypedDict):
    """An assessment as JSON."""

    method: str
    images: int
    scores: Plain
    class_scores: dict[str, Plain]
    confusion_matrix: list[list[int]]
    by_patient: NotRequired["Scores"]
    subgroups: NotRequired[dict[str, dict[str, "Scores"]]]
    robustness: NotRequired[list[dict[str, Any]]]


def plain(scores: dict[str, Estimate]) -> Plain:
    return {name: value._asdict() for name, value in scores.items()}


def subgroups_of(split: Split, wanted: str | Iterable[str] | None) -> dict[str, np.ndarray]:
    """By column, each image's subgroup. Numbers with many values, such as ages, go in quarters."""
    found, headers = {}, {spelling_key(header): header for header in split.columns}
    for name in [wanted] if isinstance(wanted, str) else wanted or ():
        if (header := name if name in split.columns else headers.get(spelling_key(name))) is None:
            raise InputError(
                f"The data has no column {name!r} for {arg('subgroup')}. "
                f"It has: {', '.join(split.columns) or 'none beside the images and labels'}."
            )
        cells = pd.Series(split.columns[header]).astype(str).str.strip()
        cells = cells.groupby(cells.map(spelling_key)).transform("first")
        numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
        if numbers.nunique() > MOST_SUBGROUPS / 2:
            quarters = numbers.groupby(pd.qcut(numbers, 4, duplicates="drop"), observed=True)
            spans = quarters.transform(lambda some: f"{some.min():g} to {some.max():g}")
            cells = cells.where(numbers.isna(), spans)
        if cells.nunique() > MOST_SUBGROUPS:
            raise InputError(
                f"The column {header!r} has {cells.nunique()} values, and {arg('subgroup')} takes "
                f"at most {MOST_SUBGROUPS}. Join some in the table."
            )
        found[header] = cells.replace("", "(blank)").to_numpy(object)
    return found


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Predictions beside the truth.

    Attributes:
        split: The images, with labels that index `class_names`. Intervals allow for its groups.
        class_names: The model's classes, then any that only the data has.
        probabilities: One column for each of `class_names`.
        predictions: The chosen class of each image.
        method: Which images these are, in words.
        positive_class: The class that a sensitivity is for.
        threshold: At which the positive class is chosen, if not simply when most probable.
        notes: What a reader should know. Lines after a note's first may hold paths.
        prevalence: The rate of the positive class that the probabilities were moved to.
        folds: Under cross-validation, the number of each image's fold.
        fold_rules: Under cross-validation, by fold, the rule that it was scored with.
        subgroups: By column, each image's subgroup.
        task_name: A key of `targets.TASKS`.
        thresholds: For several findings, that of each.
        class_weights: See `ClassNames`.
        robustness: By corruption and severity, the main score, if it was measured.
    """

    split: Split
    class_names: tuple[str, ...]
    probabilities: np.ndarray
    predictions: np.ndarray
    method: str
    positive_class: str | None = None
    threshold: float | None = None
    notes: tuple[str, ...] = ()
    prevalence: float | None = None
    folds: np.ndarray | None = None
    fold_rules: Mapping[int, ClassNames] = dataclasses.field(default_factory=dict)
    subgroups: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    task_name: str = "multiclass"
    thresholds: Mapping[str, float] = dataclasses.field(default_factory=dict)
    class_weights: tuple[float, ...] | None = None
    robustness: Mapping[tuple[str, int], Estimate] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def task(self) -> Task:
        details = {"task": self.task_name, "thresholds": dict(self.thresholds)}
        rule = self.positive_class, self.threshold, details, self.class_weights
        return task_of(ClassNames(self.class_names, *rule))

    @property
    def noun(self) -> str:
        """What one row is."""
        return self.split.kind.name

    @functools.cached_property
    def scorer(self) -> Scorer:
        """For scores under weights, with one class an image."""
        return Scorer(self.split.labels, self.probabilities, self.predictions)

    @functools.cached_property
    def confusion(self) -> Confusion:
        return self.task.confusion(self.split.labels, self.predictions)

    @functools.cached_property
    def at_tested_mix(self) -> np.ndarray:
        """The probabilities, moved back from `prevalence` so that their calibration can be seen."""
        if not self.prevalence:
            return self.probabilities
        with np.errstate(invalid="ignore"):
            offsets = prior_shift(self.task, self.split.labels, self.prevalence)
        if not np.isfinite(offsets).all():
            return self.probabilities
        return shifted(self.probabilities, 1.0, -offsets, self.task.independent)

    @functools.cached_property
    def scores(self) -> dict[str, Estimate]:
        """The task's scores, each with a 95% interval."""
        found = self.task.scores(self.split.labels, self.probabilities, self.predictions)
        error = found.pop("ece")
        if self.prevalence:
            error = self.task.scores(self.split.labels, self.at_tested_mix, self.predictions)["ece"]
        found |= {**self.task.risk_scores(self.split.labels, self.at_tested_mix), "ece": error}
        return {name: estimate(score, self._patients) for name, score in found.items()}

    @functools.cached_property
    def class_scores(self) -> dict[str, dict[str, Estimate]]:
        """The keys of `CLASS_METRICS` for each class against the rest, and for grades or worse."""
        found = self.task.class_scores(self.split.labels, self.probabilities, self.predictions)
        return {
            name: {metric: estimate(score, self._patients) for metric, score in scores.items()}
            for name, scores in zip(self.task.questions(), found, strict=True)
        }

    @functools.cached_property
    def _patients(self) -> np.ndarray | None:
        groups = self.split.groups
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def _part(
        self, split: Split, values: np.ndarray, chosen: np.ndarray, method: str
    ) -> "Assessment":
        rule = self.positive_class, self.threshold, (), self.prevalence
        task: dict[str, Any] = {"task_name": self.task_name, "thresholds": self.thresholds}
        task["class_weights"] = self.class_weights
        return Assessment(split, self.class_names, values, chosen, method, *rule, **task)

    @functools.cached_property
    def by_patient(self) -> "Assessment | None":
        """From each patient's mean probabilities, if each has one label and some several images."""
        if (units := self._patients) is None or units.max() + 1 == len(units):
            return None
        first = np.unique(units, return_index=True)[1]
        if (self.split.labels != self.split.labels[first][units]).any():
            return None
        means = pd.DataFrame(self.probabilities).groupby(units).mean().to_numpy("float32")
        chosen = self.task.decide(means)
        for fold, rule in self.fold_rules.items():
            rows = np.asarray(self.folds)[first] == fold
            chosen[rows] = rule.decide(means[rows])
        method = f"{len(first)} patients, each by the mean probabilities of their {self.noun}s"
        return self._part(self.split.take(first), means, chosen, method)

    @functools.cached_property
    def by_subgroup(self) -> dict[str, dict[str, "Assessment"]]:
        """By column, and then by value."""

        def part(rows: np.ndarray) -> Assessment:
            given = self.split.take(rows), self.probabilities[rows], self.predictions[rows]
            return self._part(*given, counted(len(rows), self.noun))

        return {
            column: {value: part(np.flatnonzero(cells == value)) for value in sorted(set(cells))}
            for column, cells in self.subgroups.items()
        }

    @property
    def evidence(self) -> np.ndarray:
        """The probabilities by which to doubt a label. A rare class is not doubted for that."""
        weighted = self.task.names.weighted(self.probabilities)
        return weighted if self.class_weights else self.at_tested_mix

    def by_doubt(self) -> np.ndarray:
        """All rows, from the label that the model contradicts most."""
        return np.argsort(-self.task.doubt(self.split.labels, self.evidence), kind="stable")

    def worst_mistakes(self, count: int) -> np.ndarray:
        rows = self.by_doubt()
        return rows[self.task.wrong(self.split.labels, self.predictions)[rows]][:count]

    def as_dict(self) -> Scores:
        found: Scores = {
            "method": self.method,
            "images": len(self.split),
            "scores": plain(self.scores),
            "class_scores": {name: plain(scores) for name, scores in self.class_scores.items()},
            "confusion_matrix": self.confusion.counts.tolist(),
        }
        if self.by_patient:
            found["by_patient"] = self.by_patient.as_dict()
        if self.robustness:
            found["robustness"] = [
                {"corruption": name, "severity": severity, **score._asdict()}
                for (name, severity), score in self.robustness.items()
            ]
        if self.subgroups:
            found["subgroups"] = {
                column: {value: part.as_dict() for value, part in parts.items()}
                for column, parts in self.by_subgroup.items()
            }
        return found

    def __repr__(self) -> str:
        lines = (f"  {name:18} {value}" for name, value in self.scores.items())
        return "\n".join([f"Scores on {self.method}", *lines])
