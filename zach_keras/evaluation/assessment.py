"""A model's predictions on held-out images, with every score and its interval."""

import dataclasses
import functools
from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from ..data.covariates import header_in
from ..data.dataset import Split
from ..errors import InputError, arg, counted
from ..inference.answers import answers_of
from ..tasks import Task
from ..tasks.scores import Score
from ..tasks.task import Scores
from ..text import spelling_key
from .intervals import Difference, Estimate, estimate, paired_test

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


class Recorded(TypedDict):
    """An assessment as JSON."""

    method: str
    images: int
    scores: Plain
    class_scores: dict[str, Plain]
    confusion_matrix: NotRequired[list[list[int]]]
    by_patient: NotRequired["Recorded"]
    subgroups: NotRequired[dict[str, dict[str, "Recorded"]]]
    sites: NotRequired[dict[str, "Recorded"]]
    robustness: NotRequired[list[dict[str, Any]]]


def plain(scores: dict[str, Estimate]) -> Plain:
    return {name: value._asdict() for name, value in scores.items()}


def subgroups_of(split: Split, wanted: str | Iterable[str] | None) -> dict[str, np.ndarray]:
    """By column, each image's subgroup. Numbers with many values, such as ages, go in quarters."""
    subgroups = {}
    for name in [wanted] if isinstance(wanted, str) else wanted or ():
        header = header_in(split.columns, name, arg("subgroup"))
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
        subgroups[header] = cells.replace("", "(blank)").to_numpy(object)
    return subgroups


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Assessment:
    """Predictions beside the truth.

    Attributes:
        split: The images, with labels of the task. Intervals allow for its groups.
        task: With the model's rule. Its names are the model's, then any that only the data has.
        outputs: The model's, with a column for each name.
        predictions: The decision for each image.
        method: Which images these are, in words.
        notes: What a reader should know. Lines after a note's first may hold paths.
        prevalence: The rate of the positive class that the probabilities were moved to.
        folds: Under cross-validation, the number of each image's fold.
        fold_tasks: Under cross-validation, by fold, the rule that it was scored with.
        subgroups: By column, each image's subgroup.
        robustness: By corruption and severity, the main score, if it was measured.
    """

    split: Split
    task: Task
    outputs: np.ndarray
    predictions: np.ndarray
    method: str
    notes: tuple[str, ...] = ()
    prevalence: float | None = None
    folds: np.ndarray | None = None
    fold_tasks: Mapping[int, Task] = dataclasses.field(default_factory=dict)
    subgroups: dict[str, np.ndarray] = dataclasses.field(default_factory=dict)
    robustness: Mapping[tuple[str, int], Estimate] = dataclasses.field(default_factory=dict)

    @property
    def class_names(self) -> tuple[str, ...]:
        return self.task.names

    @property
    def probabilities(self) -> np.ndarray:
        return self.outputs

    @property
    def positive_class(self) -> str | None:
        return self.task.as_dict().get("positive_class")

    @property
    def threshold(self) -> float | None:
        return self.task.as_dict().get("threshold")

    @property
    def noun(self) -> str:
        """What one row is."""
        return self.split.kind.name

    @functools.cached_property
    def at_tested_mix(self) -> np.ndarray:
        """The outputs, moved back from `prevalence` so that their calibration can be seen."""
        if not self.prevalence:
            return self.outputs
        return self.task.calibrator().at_mix(self.split.labels, self.outputs, self.prevalence)

    @functools.cached_property
    def raw_scores(self) -> Scores:
        given = self.split.labels, self.outputs, self.predictions, self.at_tested_mix
        return self.task.reported_scores(*given)

    @functools.cached_property
    def scores(self) -> dict[str, Estimate]:
        """The task's scores, each with a 95% interval."""
        return {name: estimate(score, self.patients) for name, score in self.raw_scores.items()}

    @functools.cached_property
    def class_scores(self) -> dict[str, dict[str, Estimate]]:
        """The keys of `CLASS_METRICS` for each class against the rest, and for grades or worse."""
        by_target = self.task.class_scores(self.split.labels, self.outputs, self.predictions)
        return {
            name: {metric: estimate(score, self.patients) for metric, score in scores.items()}
            for name, scores in by_target.items()
        }

    @functools.cached_property
    def patients(self) -> np.ndarray | None:
        """A number for each image's patient."""
        groups = self.split.groups
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def of_rows(self, rows: np.ndarray) -> "Assessment":
        given = self.split.take(rows), self.task, self.outputs[rows], self.predictions[rows]
        return Assessment(*given, counted(len(rows), self.noun), (), self.prevalence)

    @functools.cached_property
    def by_patient(self) -> "Assessment | None":
        """From each patient's mean outputs, if each has one label and some several images."""
        if (units := self.patients) is None or units.max() + 1 == len(units):
            return None
        first = np.unique(units, return_index=True)[1]
        if (self.split.labels != self.split.labels[first][units]).any():
            return None
        means = pd.DataFrame(self.outputs).groupby(units).mean().to_numpy("float32")
        decisions = self.task.decide(means)
        for fold, task in self.fold_tasks.items():
            rows = np.asarray(self.folds)[first] == fold
            decisions[rows] = task.decide(means[rows])
        output = answers_of(self.task).output_header
        method = f"{len(first)} patients, each by the mean {output} of their {self.noun}s"
        patients = self.of_rows(first)
        return dataclasses.replace(patients, outputs=means, predictions=decisions, method=method)

    @functools.cached_property
    def by_subgroup(self) -> dict[str, dict[str, "Assessment"]]:
        """By column, and then by value."""
        return {
            column: {name: self.of_rows(np.flatnonzero(cells == name)) for name in sorted({*cells})}
            for column, cells in self.subgroups.items()
        }

    @property
    def evidence(self) -> np.ndarray:
        """The outputs by which to doubt a label. A rare class is not doubted for that."""
        weighs = self.task.log_weights.any()
        return self.task.weighted(self.outputs) if weighs else self.at_tested_mix

    def minus(self, other: "Assessment", names: Iterable[str] = ()) -> dict[str, Difference]:
        """Paired differences from another of the same images. Default: the task's `compared`."""
        pairs = {n: (self.raw_scores[n], other.raw_scores[n]) for n in names or self.task.compared}
        return {
            n: paired_test(*cast(tuple[Score, Score], pair), self.patients)
            for n, pair in pairs.items()
        }

    def by_doubt(self) -> np.ndarray:
        """All rows, from the label that the model contradicts most."""
        return np.argsort(-self.task.doubt(self.split.labels, self.evidence), kind="stable")

    def worst_mistakes(self, count: int) -> np.ndarray:
        rows = self.by_doubt()
        return rows[self.task.wrong(self.split.labels, self.predictions)[rows]][:count]

    def as_dict(self) -> Recorded:
        record: dict[str, Any] = {
            "method": self.method,
            "images": len(self.split),
            "scores": plain(self.scores),
            "class_scores": {name: plain(scores) for name, scores in self.class_scores.items()},
            **self.task.recorded(self.split.labels, self.predictions),
        }
        if self.by_patient:
            record["by_patient"] = self.by_patient.as_dict()
        if self.robustness:
            record["robustness"] = [
                {"corruption": name, "severity": severity, **score._asdict()}
                for (name, severity), score in self.robustness.items()
            ]
        if self.subgroups:
            record["subgroups"] = {
                column: {value: part.as_dict() for value, part in parts.items()}
                for column, parts in self.by_subgroup.items()
            }
        return cast(Recorded, record)

    def __repr__(self) -> str:
        lines = (f"  {name:18} {value}" for name, value in self.scores.items())
        return "\n".join([f"Scores on {self.method}", *lines])
