"""A model's predictions on held-out images, with every score and its interval."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import Any, NotRequired, TypedDict, cast

import numpy as np
import pandas as pd

from ..data.covariates import Covariate, category_key, header_in
from ..data.dataset import Split
from ..errors import InputError, arg, counted
from ..inference.answers import answers_of
from ..notes import Note
from ..tasks import Task
from ..tasks.calibrator import Goal
from ..tasks.scores import CalibrationError, Score, against_the_rest, mean
from ..tasks.task import Scores
from . import pooling
from .intervals import Difference, Estimate

MOST_SUBGROUPS = 20
_UNLIKE_FOLDS = 0.53
"""Folds differ in their mix if the fold alone tells a class with this ROC-AUC."""
_NEED_TWO_CLASSES = ("balanced_accuracy", "macro_f1", "quadratic_kappa")
"""At a site with one class, these have a value, but it means something else than elsewhere."""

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
"""For each score's name, its `value`, `low` and `high`."""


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
    pooled_sites: NotRequired[dict[str, Any]]
    scored_at: NotRequired[str]
    training_images: NotRequired[int]
    robustness: NotRequired[list[dict[str, Any]]]


def plain(scores: dict[str, Estimate]) -> Plain:
    return {name: value._asdict() for name, value in scores.items()}


def subgroups_of(split: Split, wanted: str | Iterable[str] | None) -> dict[str, np.ndarray]:
    """Give each image's subgroup under each column. Numbers, such as ages, go in quarters."""
    subgroups = {}
    for name in [wanted] if isinstance(wanted, str) else wanted or ():
        header = header_in(split.columns, name, arg("subgroup"))
        cells = pd.Series(split.columns[header]).astype(str).str.strip()
        cells = cells.groupby(cells.map(category_key)).transform("first")
        covariate = Covariate.fit(header, cells, split.reading)
        numbers = pd.Series(covariate.codes(cells))
        if covariate.numbers and numbers.nunique() > MOST_SUBGROUPS / 2:
            quarters = numbers.groupby(pd.qcut(numbers, 4, duplicates="drop"), observed=True)
            spans = quarters.transform(lambda some: f"{some.min():g} to {some.max():g}")
            cells = spans.where(numbers.notna(), "")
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

    With `sites`, every score is computed within each site and then averaged; see `pooling`.

    Attributes:
        split: The images, with labels of the task. Intervals allow for its groups.
        task: The task with the model's rule. Its names are the model's, and then any that only
            the data has.
        outputs: The model's outputs, with a column for each name.
        predictions: The decision for each image.
        method: Which images these are, in words.
        notes: What a reader should know.
        prevalence: The rate of the positive class that the probabilities were moved to.
        folds: The number of each image's fold, or None without cross-validation.
        fold_tasks: The rule that each fold was decided by, if it is known.
        sites: The site of each image, or None unless each site was left out in turn.
        subgroups: For each column, each image's subgroup.
        robustness: The main score under each corruption and severity, if it was measured.
    """

    split: Split
    task: Task
    outputs: np.ndarray
    predictions: np.ndarray
    method: str
    notes: tuple[Note, ...] = ()
    prevalence: float | None = None
    folds: np.ndarray | None = None
    fold_tasks: Mapping[int, Task] = dataclasses.field(default_factory=dict)
    sites: np.ndarray | None = None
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
        """The word for one row, such as "image" or "case"."""
        return self.split.kind.name

    @property
    def has_one_label(self) -> bool:
        """Whether all the images have the same label, so that no score can compare classes."""
        return len(np.unique(self.split.labels, axis=0)) == 1

    @functools.cached_property
    def at_tested_mix(self) -> np.ndarray:
        """The outputs, moved back from `prevalence` so that their calibration can be seen."""
        if not self.prevalence:
            return self.outputs
        return self.task.calibrator().at_mix(self.split.labels, self.outputs, self.prevalence)

    @functools.cached_property
    def raw_scores(self) -> Scores:
        """The task's scores, each with the influences that its interval is made from."""
        given = self.split.labels, self.outputs, self.predictions, self.at_tested_mix
        scores = self.task.reported_scores(*given)
        if self.sites is not None:
            return {name: self._over_sites(name, whole) for name, whole in scores.items()}
        if self.ranks_within_folds:
            area = mean(self.raw_class_scores[name]["roc_auc"] for name in self.task.names)
            whole = cast(Score, scores["roc_auc"])
            scores["roc_auc"] = dataclasses.replace(area, gain=whole.gain)
        return scores

    def _over_sites(self, name: str, whole: Score | CalibrationError) -> Score | CalibrationError:
        parts: list[Any] = [site.raw_scores[name] for site in self.by_site.values()]
        if isinstance(whole, CalibrationError):
            return pooling.error_within_parts(parts, self.site_masks)
        for index, site in enumerate(self.by_site.values()):
            if name in _NEED_TWO_CLASSES and site.has_one_label:
                parts[index] = dataclasses.replace(parts[index], value=np.nan)
        return pooling.mean_of_parts(whole, parts, self.site_masks)

    @functools.cached_property
    def raw_class_scores(self) -> dict[str, dict[str, Score]]:
        labels, task = self.split.labels, self.task
        by_target = task.class_scores(labels, self.outputs, self.predictions)
        if self.sites is not None:
            for name, scores in by_target.items():
                for metric, whole in scores.items():
                    parts = [site.raw_class_scores[name][metric] for site in self.by_site.values()]
                    scores[metric] = pooling.mean_of_parts(whole, parts, self.site_masks)
        elif self.ranks_within_folds:
            masks = [self.folds == fold for fold in np.unique(np.asarray(self.folds))]
            folds = [
                task.class_scores(labels[m], self.outputs[m], self.predictions[m]) for m in masks
            ]
            for name, scores in by_target.items():
                areas = [fold[name]["roc_auc"] for fold in folds]
                scores["roc_auc"] = pooling.area_within_folds(scores["roc_auc"], areas, masks)
        return by_target

    @functools.cached_property
    def ranks_within_folds(self) -> bool:
        """Whether the ROC-AUC is a mean over folds, because they differ in their mix of classes.

        Folds with one mix have interchangeable models, so their images are ranked together.
        """
        if self.folds is None or self.sites is not None or "roc_auc" not in self.task.compared:
            return False
        targets = pd.DataFrame(self.task.targets(self.split.labels))
        rates = targets.groupby(self.folds).transform("mean").to_numpy()
        areas = (
            against_the_rest(truth == 1, truth == 1, rate, ~np.isnan(truth))["roc_auc"].value
            for truth, rate in zip(targets.to_numpy().T, rates.T, strict=True)
        )
        return any(area >= _UNLIKE_FOLDS for area in areas)

    @functools.cached_property
    def scores(self) -> dict[str, Estimate]:
        """The task's scores, each with a 95% interval."""
        return {name: self.interval_of(score) for name, score in self.raw_scores.items()}

    @functools.cached_property
    def class_scores(self) -> dict[str, dict[str, Estimate]]:
        """The keys of `CLASS_METRICS` for each class against the rest, and for grades or worse."""
        return {
            name: {metric: self.interval_of(score) for metric, score in scores.items()}
            for name, scores in self.raw_class_scores.items()
        }

    def interval_of(self, score: Score | CalibrationError) -> Estimate:
        return pooling.interval_of(score, self.patients)

    @functools.cached_property
    def pooled(self) -> pooling.Pooled | None:
        """The task's first compared score over the sites, if enough of them have it."""
        return pooling.pooled(self.raw_scores[self.task.compared[0]], self.patients)

    @functools.cached_property
    def patients(self) -> np.ndarray | None:
        """A number for each image's patient."""
        groups = self.split.groups
        return None if groups is None else np.unique(groups, return_inverse=True)[1]

    def of_rows(self, rows: np.ndarray) -> "Assessment":
        """Assess some of the images, still within their sites and folds."""
        return Assessment(
            self.split.take(rows),
            self.task,
            self.outputs[rows],
            self.predictions[rows],
            counted(len(rows), self.noun),
            prevalence=self.prevalence,
            folds=None if self.folds is None else self.folds[rows],
            fold_tasks=self.fold_tasks,
            sites=None if self.sites is None else self.sites[rows],
        )

    @functools.cached_property
    def site_masks(self) -> list[np.ndarray]:
        """The rows of each site, in the order of `by_site`."""
        return [] if self.sites is None else [self.sites == s for s in sorted(set(self.sites))]

    @functools.cached_property
    def by_site(self) -> dict[str, "Assessment"]:
        """An assessment of each site, under the rule of the model that was tested there."""
        parts = {}
        for mask in self.site_masks:
            part = self.of_rows(np.flatnonzero(mask))
            task = (
                self.task if part.folds is None else self.fold_tasks.get(part.folds[0], self.task)
            )
            # Each fit may take another class for the positive one, but a report is about one.
            task = task.calibrator().requested(Goal(), self.positive_class, None)
            parts[np.asarray(part.sites)[0]] = dataclasses.replace(part, task=task, sites=None)
        return parts

    def _by_own_rule(self, rule: Callable[[Task, np.ndarray], np.ndarray]) -> np.ndarray:
        """Apply a function of a task and its outputs to each fold, with that fold's own task."""
        values = np.array(rule(self.task, self.outputs))
        for fold, task in self.fold_tasks.items():
            rows = self.folds == fold
            values[rows] = rule(task, self.outputs[rows])
        return values

    @functools.cached_property
    def by_patient(self) -> "Assessment | None":
        """The scores of patients' mean outputs, if each has one label and some several images."""
        units = self.patients
        if units is None or units.max() + 1 == len(units):
            return None
        first = np.unique(units, return_index=True)[1]
        if (self.split.labels != self.split.labels[first][units]).any():
            return None
        means = pd.DataFrame(self.outputs).groupby(units).mean().to_numpy("float32")
        output = answers_of(self.task).output_header
        method = f"{len(first)} patients, each by the mean {output} of their {self.noun}s"
        patients = dataclasses.replace(self.of_rows(first), outputs=means, method=method)
        decisions = patients._by_own_rule(lambda task, outputs: task.decide(outputs))
        return dataclasses.replace(patients, predictions=decisions)

    @functools.cached_property
    def by_subgroup(self) -> dict[str, dict[str, "Assessment"]]:
        """The assessment of each subgroup, by column and then by value."""
        return {
            column: {name: self.of_rows(np.flatnonzero(cells == name)) for name in sorted({*cells})}
            for column, cells in self.subgroups.items()
        }

    @property
    def evidence(self) -> np.ndarray:
        """The outputs by which to doubt a label. A rare class is not doubted for being rare."""
        if not self.task.log_weights.any():
            return self.at_tested_mix
        return self._by_own_rule(lambda task, outputs: task.weighted(outputs))

    def minus(self, other: "Assessment", names: Iterable[str] = ()) -> dict[str, Difference]:
        """Subtract another assessment of the same images. Default: the task's `compared` scores."""
        return {
            name: pooling.difference_of(
                cast(Score, self.raw_scores[name]),
                cast(Score, other.raw_scores[name]),
                self.patients,
            )
            for name in names or self.task.compared
        }

    def by_doubt(self) -> np.ndarray:
        """Order all rows, starting with the label that the model contradicts most."""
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
        if self.sites is not None:
            record["sites"] = {name: site.as_dict() for name, site in self.by_site.items()}
        if pooled := self.pooled:
            ends = plain({"mean": pooled.mean, "new_site": pooled.new_site})
            record["pooled_sites"] = {"metric": self.task.compared[0], **pooled._asdict(), **ends}
        if self.subgroups:
            record["subgroups"] = {
                column: {value: part.as_dict() for value, part in parts.items()}
                for column, parts in self.by_subgroup.items()
            }
        return cast(Recorded, record)

    def __repr__(self) -> str:
        lines = (f"  {name:18} {value}" for name, value in self.scores.items())
        return "\n".join([f"Scores on {self.method}", *lines])
