"""One number an image, with a conformal prediction interval."""

import dataclasses
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

from ..common import Tensor
from ..common import lazy_keras as keras
from ..errors import InputError, abbreviated, arg
from ..notes import Note
from ..notes import classes as notes
from ..quantities import NumberColumn, parse
from .calibrator import (
    Adjustment,
    CalibrationRecord,
    Calibrator,
    Goal,
    HeldOut,
    least_count,
    order_statistic,
)
from .links import IDENTITY
from .scores import Score, share
from .task import LABEL_UNIT, Classes, Converted, Scores, Task

COVERAGE = 0.9
HUBER_DELTA = 0.2
"""The loss is the absolute error beyond this many standard deviations of the labels."""
RANGES = 5
"""Splits, samples and summaries go by up to so many ranges of values, of equal counts."""
_MANY_NUMBERS = 10


def read_numbers(
    texts: Sequence[str], column: NumberColumn | None = None
) -> tuple[np.ndarray, str]:
    """Return typed labels as numbers in one unit, and that unit. A limit, as `<5`, is no label."""
    strangers = [text for text in texts if not (cell := parse(text)) or cell.is_bound]
    if not strangers:
        column = (column or NumberColumn.answered("label", {})).settled(texts, are_labels=True)
        numbers = column.read(texts)
        strangers = [text for text, number in zip(texts, numbers, strict=True) if np.isnan(number)]
        if not strangers:
            return numbers, column.unit or ""
    raise InputError(
        f"Some labels are not numbers: {abbreviated(list(map(repr, strangers)))}. Correct "
        f"them, or leave their images out with {arg('ignore_label', strangers[0])}."
    )


def _ridge(features: np.ndarray, targets: np.ndarray) -> Any:
    """Fit a ridge regression with the penalty that predicts best when each row is left out."""
    from sklearn.linear_model import RidgeCV

    penalties = features.var(axis=0).sum() * np.logspace(-3, 3, 13) + 1e-9
    return RidgeCV(penalties).fit(features, targets)


@dataclasses.dataclass(frozen=True)
class Regression(Task):
    """A label is a number. A decision is a row of the value, and its interval's low and high ends.

    Attributes:
        mean, spread: The training labels' mean and standard deviation. A network learns in these
            standard units.
        margin: Half the width of the interval; None until the model is calibrated.
    """

    mean: float = 0.0
    spread: float | None = None
    margin: float | None = None

    name = "regression"
    link = IDENTITY
    headline = "r2"
    compared = ("mae", "rmse", "r2")
    noun = "ranges of values"
    has_classes = False
    training_metric = "mae"

    @staticmethod
    def is_implied_by(labels: np.ndarray) -> bool:
        return labels.ndim == 1 and labels.dtype.kind == "f" and bool((labels % 1 > 0).any())

    @staticmethod
    def inferred_from(classes: Sequence[str]) -> Note | None:
        numbers = [cell for cell in map(parse, classes) if cell and not cell.is_bound]
        decimals = sum(any(value % 1 for value in cell.values.values()) for cell in numbers)
        if decimals <= max(_MANY_NUMBERS, len(classes) / 3) or len(numbers) < 0.8 * len(classes):
            return None
        return notes.regression_inferred(len(numbers))

    @classmethod
    def converted(
        cls,
        classes: Sequence[str],
        known: Sequence[str],
        order: Any,
        column: NumberColumn | None = None,
    ) -> Converted:
        numbers, unit = read_numbers(classes, column)
        return Converted(("value",), numbers, {LABEL_UNIT: unit} if unit else {})

    @staticmethod
    def checked_array(labels: np.ndarray) -> np.ndarray:
        if labels.ndim != 1 or labels.dtype.kind not in "buif" or not np.isfinite(labels).all():
            raise InputError("For regression, each image needs one number, and none may be NaN.")
        return labels.astype("float64")

    def as_classes(self, labels: np.ndarray) -> Classes:
        """A range that ties would leave with under half its share joins a neighbour."""
        count = int(np.clip(len(labels) // 10, 2, RANGES))
        ends = np.quantile(labels, np.arange(1, count) / count, method="lower")
        ranges, least = np.zeros(len(labels), "int64"), max(1, len(labels) // (2 * count))
        for end in np.unique(ends):
            if least <= (above := labels > end).sum() <= (ranges == ranges.max()).sum() - least:
                ranges += above
        if not ranges.any():  # Nearly all are equal.
            ranges += labels != np.median(labels)
        groups = pd.Series(labels).groupby(ranges)
        return Classes(ranges, tuple(f"{v.min():.10g} to {v.max():.10g}" for _, v in groups))

    def strata(self, labels: np.ndarray) -> np.ndarray:
        return self.as_classes(labels).labels

    def texts(self, labels: np.ndarray) -> list[str]:
        values = labels if labels.ndim == 1 else labels[:, 0]
        return [np.format_float_positional(value, trim="-") for value in values]

    def check_labels(self, labels: np.ndarray) -> None:
        if self.width != 1 or not np.ptp(labels):
            raise InputError("Regression takes one number an image, and not all may be equal.")

    def check_outputs(self, width: int, activation: str) -> None:
        if (width, activation) != (1, "logits"):
            raise InputError(
                "For regression, the model must end in one output with no activation. "
                f"It has {width}, from {activation}."
            )

    def fitted(self, labels: np.ndarray) -> Self:
        if self.spread:  # A fine-tuned network keeps its units.
            return self.replace(margin=None)
        return self.replace(mean=float(labels.mean()), spread=float(labels.std()))

    def balanced_by(self, labels: np.ndarray) -> np.ndarray:
        return np.zeros(len(labels), int)

    def targets(self, labels: np.ndarray) -> np.ndarray:
        return labels[:, None].astype("float32")

    def tensor_targets(self, column: Tensor, numbers: Sequence[int]) -> Tensor:
        return column

    def _errors(self, targets: Tensor, outputs: Tensor) -> Tensor:
        """Compute the absolute errors, in standard units."""
        return keras.ops.abs(outputs[:, 0] - (targets[:, 0] - self.mean) / self.output_unit)

    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        near = keras.ops.minimum(errors := self._errors(targets, outputs), HUBER_DELTA)
        return near * near / (2 * HUBER_DELTA) + errors - near

    def metric_values(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        return self._errors(targets, outputs) * self.output_unit

    def fit_linear(
        self, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
    ) -> np.ndarray:
        ridge = _ridge(features, (labels - self.mean) / self.output_unit)
        return np.r_[ridge.coef_, ridge.intercept_][:, None]

    def logit_scaling(self, sharpening: float = 1.0) -> tuple[float, tuple[float]]:
        return self.output_unit, (self.mean,)

    def calibrator(self) -> Calibrator:
        return ConformalCalibrator(self)

    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        margin = np.nan if self.margin is None else self.margin
        return outputs + np.array([0, -margin, margin], "float32")

    def most_probable(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, 0].astype("float64")

    @property
    def output_unit(self) -> float:
        return self.spread or 1.0

    def scores(self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray) -> Scores:
        errors, every = outputs[:, 0] - labels, np.ones(len(labels))

        def average(values: np.ndarray, least: float = 0.0) -> Score:
            """Average errors. Few images seldom show the largest, so the variance is inflated."""
            score, allowance = share(values, every), 1 + 10 / len(values)
            return dataclasses.replace(score, span=(least, np.inf), allowance=allowance)

        square = average(errors**2)
        root, unexplained = square.value**0.5, share(errors**2, (labels - labels.mean()) ** 2)
        inside = (decisions[:, 1] <= labels) & (labels <= decisions[:, 2])
        change = dataclasses.replace
        return {
            "mae": average(np.abs(errors)),
            "rmse": change(square, value=root, influence=square.influence / (2 * root or 1)),
            "r2": change(
                square,
                value=1 - unexplained.value,
                influence=-unexplained.influence,
                span=(-np.inf, 1),
            ),
            "bias": average(errors, -np.inf),
            "coverage": share(inside, ~np.isnan(decisions[:, 1])),
            "mae_of_mean": average(np.abs(self.mean - labels)),
        }

    def wrong(self, labels: np.ndarray, decisions: np.ndarray) -> np.ndarray:
        return decisions[:, 0] != labels

    def doubt(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        return np.abs(outputs[:, 0] - labels)


class ConformalCalibrator(Calibrator[Regression]):
    """Split conformal prediction: the margin is a quantile of the held-out absolute errors."""

    is_required = True

    def requested(self, goal: Goal, positive_class: str | None, threshold: float | None) -> Task:
        asked = {"positive_class": positive_class, "threshold": threshold}
        if names := [*goal.given, *(name for name, value in asked.items() if value is not None)]:
            raise InputError(f"{arg(names[0])} is for classes, and the task is regression.")
        return self.task

    def inheriting(self, earlier: Task) -> Task:
        return earlier if isinstance(earlier, Regression) else self.task

    def shortage(self, goal: Goal, labels: np.ndarray, where: str) -> str | None:
        shortage = (
            f"A {COVERAGE:.0%} prediction interval needs at least {least_count(COVERAGE)} images, "
            f"and there are {len(labels)} in {where}."
        )
        return shortage if len(labels) < least_count(COVERAGE) else None

    def fit(self, goal: Goal, held: HeldOut, earlier: CalibrationRecord | None) -> Adjustment:
        errors = self.task.doubt(held.labels, held.outputs)
        row, enough = order_statistic(-errors, COVERAGE, held.groups)
        task = self.task.replace(margin=float(errors[row] + 1e-5 * self.task.output_unit))
        record = CalibrationRecord(calibrate=True, chosen_on=held.where)
        doubts = () if enough else (notes.interval_on_few_patients(),)
        return Adjustment(task, record=record, notes=doubts)

    def in_words(self, record: CalibrationRecord | None, balanced: bool | None) -> list[str]:
        if record is None or self.task.margin is None:
            return [notes.no_interval()]
        return [
            f"The {COVERAGE:.0%} prediction interval is the value ± {self.task.margin:.4g}. "
            f"It was set on {record.chosen_on}."
        ]
