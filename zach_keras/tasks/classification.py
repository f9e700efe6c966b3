"""What the tasks with classes share."""

import abc
import dataclasses
import itertools
import warnings
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from ..common import Tensor
from ..common import lazy_keras as keras
from ..errors import InputError, abbreviated, arg
from ..notes import Note
from ..notes import classes as notes
from .risks import furthest_from_zero, slope_and_intercept
from .scores import CalibrationError, Score, against_the_rest, graded_gain, mean, share
from .task import Classes, Scores, Task

UNKNOWN = -1
"""This value marks a finding that was not judged."""
SEPARATOR = "|"
"""Between the findings of one label."""
MILD_MIXUP = 0.4
"""Beta's alpha for more than two classes, where an even mix of two can look like a third."""
_IMBALANCE = 3
_MANY_FEATURES = 2500


def marks(labels: np.ndarray, width: int) -> np.ndarray:
    """Mark each image and class with 1, 0 or `UNKNOWN`."""
    return labels if labels.ndim == 2 else (labels[:, None] == np.arange(width)).astype("int8")


class Confusion(NamedTuple):
    """Counts with a row for each class. `columns` is None if they are the classes too."""

    counts: np.ndarray
    columns: tuple[str, ...] | None = None


class Suggestion(NamedTuple):
    """For each image, the likeliest other label, and the probabilities of both labels."""

    labels: np.ndarray
    given_probability: np.ndarray
    probability: np.ndarray


@dataclasses.dataclass(frozen=True)
class Classification(Task):
    """Outputs are probabilities.

    A binary target is what can be asked with a yes or a no, such as "grade 2 or worse". Its class
    mask says which classes count as yes.

    Attributes:
        positive_class: The class that `threshold` applies to.
        threshold: The least probability at which the positive class is chosen.
        class_weights: Where no threshold decides, the factors of the classes' probabilities.
        mix: The share of each class among the training images.
        positive_since: Why a class was taken for the positive one, if the user named none.
    """

    positive_class: str | None = None
    threshold: float | None = None
    class_weights: tuple[float, ...] | None = None
    mix: tuple[float, ...] | None = None
    positive_since: Mapping[str, str] = dataclasses.field(default_factory=dict, hash=False)

    compared: ClassVar[tuple[str, ...]] = (
        "roc_auc",
        "balanced_accuracy",
        "macro_f1",
        "accuracy",
        "brier",
    )
    noun = "classes"
    has_classes = True
    training_metric = "accuracy"

    def __post_init__(self) -> None:
        names, positive, threshold = self.names, self.positive_class, self.threshold
        if len(set(names)) < len(names):
            raise InputError(f"Class names must differ: {', '.join(names)}.")
        if threshold is not None and positive is None and len(names) != 2:
            raise InputError(
                f"A threshold applies to one class. Name it with {arg('positive_class')}."
            )
        if positive is not None and positive not in names:
            shown = ", ".join(map(repr, names))
            raise InputError(f"The positive class {positive!r} is not one of {shown}.")
        if threshold is not None and not 0 < threshold < 1:
            raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
        if self.class_weights is not None and len(self.class_weights) != len(names):
            raise InputError(f"{len(self.class_weights)} weights for {len(names)} classes.")

    @staticmethod
    def checked_array(labels: np.ndarray) -> np.ndarray:
        kind, least = labels.dtype.kind, UNKNOWN if labels.ndim == 2 else 0
        is_whole = kind in "biu" or (kind == "f" and not (labels % 1).any())
        if labels.ndim not in (1, 2) or not is_whole or (labels < least).any():
            raise InputError(
                "A Split's labels are class indices: whole numbers from 0. "
                "For other labels, give (images, labels) in its place."
            )
        return labels if kind == "i" else labels.astype("int64")

    def counts(self, labels: np.ndarray) -> np.ndarray:
        """Count the images of each class, or with each finding."""
        return (marks(labels, self.width) == 1).sum(axis=0)

    def new_classes(self, labels: np.ndarray, names: Sequence[str]) -> list[str]:
        """List the classes of these labels that the task lacks. Raise if it lacks them all."""
        present = list(itertools.compress(names, (marks(labels, len(names)) == 1).any(axis=0)))
        new = [name for name in present if name not in self.names]
        if present and len(new) == len(present):
            raise InputError(
                f"No class of the data ({abbreviated(present)}) is one of the model's "
                f"({abbreviated(self.names)}). Classes are matched by name: use "
                f"{arg('rename_label')}."
            )
        return new

    def as_classes(self, labels: np.ndarray) -> Classes:
        return Classes(labels, self.names)

    def training_notes(self, labels: np.ndarray, noun: str) -> list[Note]:
        counts = self.counts(labels)
        if counts.max() < _IMBALANCE * counts.min():
            return []
        return [notes.imbalanced(counts.min(), counts.max(), noun)]

    def testing_notes(self, tested: Classes) -> list[Note]:
        found = []
        if new := tested.names[self.width :]:
            found.append(notes.unknown_to_model(new))
        if absent := list(itertools.compress(self.names, self.counts(tested.labels) == 0)):
            found.append(notes.absent_from_data(absent, self.noun))
        return found

    def widened(self, names: Sequence[str]) -> Self:
        added = (1.0,) * (len(names) - self.width)
        weights = self.class_weights and self.class_weights + added
        return self.replace(names=tuple(names), class_weights=weights)

    def mixup_alpha(self, labels: np.ndarray) -> float:
        return 1.0 if len(np.unique(self.strata(labels))) == 2 else MILD_MIXUP

    def tensor_targets(self, column: Tensor, numbers: Sequence[int]) -> Tensor:
        """A label that is no class becomes NaN, and so shows."""
        ops = keras.ops
        rows = ops.concatenate([ops.cast(column == n, "float32") for n in numbers], axis=1)
        return rows / ops.sum(rows, axis=1, keepdims=True)

    @property
    def positive_index(self) -> int:
        return 1 if self.positive_class is None else self.names.index(self.positive_class)

    @property
    def positive(self) -> str | None:
        """The binary target that a sensitivity or a prevalence is about, if there is one."""
        return self.positive_class

    def binary_targets(self) -> dict[str, np.ndarray]:
        """Return the class mask of each binary target, by its name."""
        return dict(zip(self.names, np.eye(self.width, dtype=bool), strict=True))

    def curve_targets(self) -> list[str]:
        """The binary targets that a report draws."""
        return [self.positive] if self.positive else list(self.binary_targets())

    def threshold_targets(self) -> dict[str, np.ndarray]:
        """The binary targets that a threshold can be chosen for."""
        return {name: mask for name, mask in self.binary_targets().items() if name == self.positive}

    def outcomes(self, labels: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        """A binary target's truth for each image: 1, 0 or `UNKNOWN`."""
        return marks(labels, self.width)[:, class_mask].max(axis=1)

    @staticmethod
    def risks(probabilities: np.ndarray, class_mask: np.ndarray) -> np.ndarray:
        return probabilities[:, class_mask].sum(axis=1)

    def stored_thresholds(self) -> dict[str, float]:
        return {} if self.threshold is None else {str(self.positive): self.threshold}

    def with_thresholds(self, thresholds: Mapping[str, float]) -> Self:
        return self.replace(threshold=thresholds.get(str(self.positive)))

    def without_thresholds(self) -> Self:
        return self.with_thresholds({})

    @property
    def log_weights(self) -> np.ndarray:
        return np.log(self.class_weights or np.ones(self.width))

    def with_log_weights(self, tasks: Sequence[Task]) -> Self:
        logarithms = np.mean([task.log_weights for task in tasks], axis=0)
        members = cast(Sequence[Classification], tasks)
        weighted = any(member.class_weights for member in members)
        weights = tuple(np.exp(logarithms).tolist()) if weighted else None
        return self.replace(class_weights=weights, mix=members[0].mix)

    def weighing_equally(self, labels: np.ndarray) -> Self:
        mix = np.nanmean(self.targets(labels), axis=0, dtype="float64")
        weights = (1 - mix) / mix if self.several_labels else 1 / (self.width * mix)
        return self.replace(class_weights=tuple(weights.tolist()), mix=tuple(mix.tolist()))

    def from_texts(self, texts: Iterable[str]) -> np.ndarray:
        """Read labels from the text that `texts` wrote."""
        return np.array(list(map(self.names.index, texts)))

    def class_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray
    ) -> dict[str, dict[str, Score]]:
        scores = {}
        for name, mask in self.binary_targets().items():
            truth, called = self.outcomes(labels, mask), self.outcomes(decisions, mask)
            risks = self.risks(outputs, mask)
            scores[name] = against_the_rest(truth == 1, called == 1, risks, truth != UNKNOWN)
        return scores

    def reported_scores(
        self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray, at_mix: np.ndarray
    ) -> Scores:
        """Calibration's slope and intercept sum up those of the `curve_targets`."""
        masks = map(self.binary_targets().__getitem__, self.curve_targets())
        fits = (slope_and_intercept(self.outcomes(labels, m), self.risks(at_mix, m)) for m in masks)
        slopes, intercepts = zip(*fits, strict=True)
        allowance = max(slope.allowance for slope in slopes)
        scores = self.scores(labels, outputs, decisions)
        del scores["ece"]
        return scores | {
            "calibration_slope": dataclasses.replace(mean(slopes), allowance=allowance),
            "calibration_intercept": furthest_from_zero(intercepts),
            "brier": self._brier(labels, at_mix),
            "ece": self.calibration_error(labels, at_mix),
        }

    def _brier(self, labels: np.ndarray, probabilities: np.ndarray) -> Score:
        """Compute the Brier score as scikit-learn does: summed over more than two classes."""
        truth = marks(labels, self.width)
        known = truth != UNKNOWN
        errors = (np.square(probabilities.astype("float64") - truth) * known).sum(axis=1)
        summed = not self.several_labels and self.width > 2
        score = share(errors, np.ones(len(errors)) if summed else known.sum(axis=1))
        return dataclasses.replace(score, gain=graded_gain(len(errors)), span=(0, 1 + summed))

    def recorded(self, labels: np.ndarray, decisions: np.ndarray) -> dict[str, Any]:
        return {"confusion_matrix": self.confusion(labels, decisions).counts.tolist()}

    def wrong(self, labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        truth = marks(labels, self.width)
        return ((truth != marks(decisions, self.width)) & (truth != UNKNOWN)).any(axis=1)

    def doubt(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        suggestion = self.suggestion(labels, outputs)
        return suggestion.probability - suggestion.given_probability

    @abc.abstractmethod
    def calibration_error(self, labels: np.ndarray, outputs: np.ndarray) -> CalibrationError: ...

    @abc.abstractmethod
    def confusion(self, labels: np.ndarray, decisions: np.ndarray) -> Confusion: ...

    @abc.abstractmethod
    def suggestion(self, labels: np.ndarray, probabilities: np.ndarray) -> Suggestion: ...

    @abc.abstractmethod
    def rule(self) -> str:
        """Say in words how a label is picked."""


def unknown_class(name: str, known: Sequence[str]) -> InputError:
    return InputError(
        f"The model has no class {name!r}. Leave it out with {arg('ignore_label')}, or make it "
        f"one of {abbreviated(known)} with {arg('rename_label')}."
    )


def logistic_weights(
    features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
) -> np.ndarray:
    """Fit a logistic regression, and return its weights with the bias in the last row.

    There is a column for each class, or a single column for two classes.
    """
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression

    solver = LogisticRegression(C=c, max_iter=2000, class_weight="balanced" if balanced else None)
    centre = features.mean(axis=0)
    features = features - centre  # The fit is the same, and the solver needs far fewer steps.
    # The weights lie in the span of the rows, in which a few images make a far smaller problem.
    is_wide = features.shape[1] > max(_MANY_FEATURES, 2 * len(features))
    span, rows = np.linalg.qr(features.T) if is_wide else (None, features.T)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        solver.fit(rows.T, labels)
    kernel = solver.coef_.T if span is None else span @ solver.coef_.T
    return np.vstack([kernel, solver.intercept_ - centre @ kernel])
