"""A model's predictions on held-out images, with every score and its interval."""

import dataclasses
import functools
from typing import Any

import numpy as np

from ..data.dataset import Split
from .intervals import Estimate, bootstrap
from .metrics import METRICS, Scorer

CLASS_METRICS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "f1": "F1",
    "roc_auc": "ROC-AUC",
    "pr_auc": "PR-AUC",
}


@dataclasses.dataclass(frozen=True, eq=False)
class Assessment:
    """Predictions beside the truth.

    Attributes:
        split: The images, with labels that index `class_names`. Intervals resample its groups.
        class_names: The model's classes, then any that only the data has.
        probabilities: One column for each of `class_names`.
        predictions: The chosen class of each image.
        method: Which images these are, in words.
        positive_class: Of a binary task.
        threshold: At which the positive class is chosen, if not simply when more probable.
        notes: What a reader should know. Lines after a note's first may hold paths.
    """

    split: Split
    class_names: tuple[str, ...]
    probabilities: np.ndarray
    predictions: np.ndarray
    method: str
    positive_class: str | None = None
    threshold: float | None = None
    notes: tuple[str, ...] = ()

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.split.labels, self.probabilities, self.predictions)

    @functools.cached_property
    def scores(self) -> dict[str, Estimate]:
        """The keys of `METRICS`, each with a 95% bootstrap interval."""
        found = bootstrap(self.scorer.overall, len(self.split), self.split.groups)
        return {name: Estimate(*found[name].tolist()) for name in METRICS}

    @functools.cached_property
    def class_scores(self) -> dict[str, dict[str, Estimate]]:
        """By class name, the keys of `CLASS_METRICS` for that class against the rest."""
        found = bootstrap(self.scorer.by_class, len(self.split), self.split.groups)
        return {
            name: {metric: Estimate(*found[metric][index].tolist()) for metric in CLASS_METRICS}
            for index, name in enumerate(self.class_names)
        }

    def worst_mistakes(self, count: int) -> np.ndarray:
        """The rows of the wrong answers that gave the true class the least probability."""
        wrong = np.flatnonzero(self.predictions != self.split.labels)
        truth = self.probabilities[wrong, self.split.labels[wrong]]
        return wrong[np.argsort(truth, kind="stable")[:count]]

    def as_dict(self) -> dict[str, Any]:
        def plain(scores: dict[str, Estimate]) -> dict[str, Any]:
            return {name: value._asdict() for name, value in scores.items()}

        return {
            "method": self.method,
            "images": len(self.split),
            "scores": plain(self.scores),
            "class_scores": {name: plain(scores) for name, scores in self.class_scores.items()},
            "confusion_matrix": self.scorer.matrix().tolist(),
        }
