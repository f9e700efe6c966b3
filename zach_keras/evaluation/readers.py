"""A person's grades, calls or measurements as a rival of a model."""

import dataclasses
import math
import operator
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from ..data.covariates import Cells, header_in
from ..errors import InputError, abbreviated, arg
from ..sources.columns import mark
from ..sources.findings import NO_FINDING
from ..tasks.classification import Classification
from ..tasks.multiclass import Multiclass
from ..tasks.scores import Score, share, undefined
from ..text import spelling_key
from . import pooling
from .assessment import Assessment
from .curves import BinaryTarget
from .intervals import Difference, Estimate

_CURVE_WINDOW = 0.1
"""The slope of the model's ROC curve is measured over this much specificity on each side."""
_MOST_CUTS = 12
_RELATIONS = {"≥": operator.ge, ">": operator.gt, "≤": operator.le, "<": operator.lt}

Place = tuple[float, str]
"""A grade's place in their order: its number, and any letters after that."""


class Reader(NamedTuple):
    """A column of a person's readings, and the cut from which they count as positive, if named."""

    header: str
    relation: str = ""
    grade: str = ""

    @classmethod
    def parsed(cls, text: str, columns: Cells) -> "Reader":
        """Read `BIRADS` or `BIRADS>=4a`. A header may itself hold such a sign."""
        match = re.fullmatch(r"(.+?)\s*([<>]=?|[≤≥])\s*([^<>=≤≥]+)", text.strip())
        if not match or spelling_key(text) in map(spelling_key, columns):
            return cls(header_in(columns, text, arg("reader")))
        relation = {">=": "≥", "<=": "≤"}.get(match[2], match[2])
        return cls(header_in(columns, match[1], arg("reader")), relation, match[3])

    @property
    def cut(self) -> str:
        return f"{self.relation} {self.grade}".strip()


class ReaderPoint(NamedTuple):
    """The reader at one cut of their grades, and the model at the same specificity."""

    cut: str
    specificity: Estimate
    reader_sensitivity: Estimate
    model_sensitivity: Estimate
    difference: Difference


class Graded(NamedTuple):
    """A reader's grades beside a model's risks of its positive class.

    Attributes:
        model, reader: Both as assessments of a yes-or-no task. The reader's risks are their ranks.
        points: The reader at each cut of their grades.
        chosen: The reader at the cut that was named, or else at their best.
    """

    model: Assessment
    reader: Assessment
    points: list[ReaderPoint]
    chosen: ReaderPoint


def _placing(cells: Sequence[str], task: Classification) -> Callable[[str], Place]:
    """Return what orders these cells: as the task's classes, as yes and no, or as grades."""
    keys = set(map(spelling_key, cells))
    class_mask = task.binary_targets()[str(task.positive)]
    calls = dict(zip(map(spelling_key, task.names), class_mask.tolist(), strict=True))
    are_classes, are_marks = keys <= set(calls), all(mark(key) is not None for key in keys)

    def place(cell: str) -> Place:
        key = spelling_key(cell)
        if are_classes and key in calls:
            return calls[key], ""
        if are_marks and mark(key) is not None:
            return bool(mark(key)), ""
        if not (match := re.fullmatch(r"\D*?(-?\d+(?:\.\d+)?)\s*(.*)", key)):
            raise InputError(
                f"The reader's {cell!r} is no class of the model, and no grade that starts with a "
                "number. Write those, or leave the cell blank."
            )
        return float(match[1]), match[2]

    return place


def _rates_at_specificity(model: BinaryTarget, called: np.ndarray) -> tuple[Score, Score, Score]:
    """Give the reader's specificity and sensitivity, and the model's sensitivity at the former.

    The model's threshold is itself an estimate, and its error enters by the ROC curve's slope.
    """
    truth, risks, _ = model
    if truth.all() or not truth.any():
        return (undefined(len(truth)),) * 3
    negatives = np.sort(risks[~truth])

    def above(specificity: float) -> np.ndarray:
        passed = math.ceil(np.clip(specificity, 0, 1) * len(negatives) - 1e-9)
        return risks > (negatives[passed - 1] if passed else -np.inf)

    passes, finds = share(~called & ~truth, ~truth), share(called & truth, truth)
    ends = np.clip([passes.value - _CURVE_WINDOW, passes.value + _CURVE_WINDOW], 0, 1)
    slope = (above(ends[0])[truth].mean() - above(ends[1])[truth].mean()) / np.ptp(ends)
    flagged = above(passes.value)
    ours, our_passes = share(flagged & truth, truth), share(~flagged & ~truth, ~truth)
    moved = ours.influence + slope * (our_passes.influence - passes.influence)
    return passes, finds, dataclasses.replace(ours, influence=moved)


def _at_specificity(
    model: BinaryTarget, called: np.ndarray, cut: str, sites: Sequence[np.ndarray] = ()
) -> ReaderPoint:
    """Compare the model with a reader at the reader's specificity.

    With `sites`, the model is matched to the reader within each of those masks of rows.
    """
    rates: Sequence[Score] = _rates_at_specificity(model, called)
    if sites:
        targets = (BinaryTarget(model.truth[rows], model.risks[rows], None) for rows in sites)
        by_site = map(_rates_at_specificity, targets, (called[rows] for rows in sites))
        rates = [
            pooling.mean_of_parts(whole, parts, sites)
            for whole, *parts in zip(rates, *by_site, strict=True)
        ]
    passes, finds, ours = (pooling.interval_of(rate, model.patients) for rate in rates)
    difference = pooling.difference_of(rates[2], rates[1], model.patients)
    if ours.value in (0, 1):  # A variance at the end of the scale would leave no interval.
        exact = dataclasses.replace(rates[2], influence=0 * rates[2].influence)
        ours = pooling.interval_of(exact, model.patients)
    return ReaderPoint(cut, passes, finds, ours, difference)


def against_grades(model: Assessment, cells: np.ndarray, reader: Reader) -> Graded:
    """Set a reader's grades or calls against the model, on the model's positive class."""
    task = cast(Classification, model.task)
    class_mask = task.binary_targets()[str(task.positive)]
    outcomes = task.outcomes(model.split.labels, class_mask)
    known = np.flatnonzero(outcomes >= 0)
    model, cells, truth = model.of_rows(known), cells[known], outcomes[known]
    place = _placing(list(cells), task)
    places = list(map(place, cells))
    texts = dict(sorted(zip(places, cells, strict=True), reverse=reader.relation in ("≤", "<")))
    if len(set(truth)) < 2 or len(texts) < 2:
        raise InputError(
            f"The images that {reader.header} read need both outcomes, and two different readings."
        )
    order = {one: rank for rank, one in enumerate(texts)}
    ranks = np.array([order[one] for one in places])
    target = BinaryTarget(truth == 1, task.risks(model.outputs, class_mask), model.patients)
    cuts = np.unique(np.linspace(1, len(texts) - 1, _MOST_CUTS).round().astype(int))
    spellings = list(texts.values())
    points = [_at_specificity(target, ranks >= n, spellings[n], model.site_masks) for n in cuts]
    if reader.relation:
        called = _meets(places, reader.relation, place(reader.grade))
        if called.all() or not called.any():
            raise InputError(
                f"{reader.header} {reader.cut} holds for {'all' if called.any() else 'none'} of "
                f"the images. Their grades are {abbreviated(spellings)}."
            )
        chosen = _at_specificity(target, called, reader.cut, model.site_masks)
    else:
        sums = [point.specificity.value + point.reader_sensitivity.value for point in points]
        best = int(np.argmax(sums))
        chosen, called = points[best], ranks >= cuts[best]

    def as_binary(risks: np.ndarray, calls: np.ndarray) -> Assessment:
        binary = Multiclass((f"not {task.positive}", str(task.positive)), str(task.positive))
        split = dataclasses.replace(model.split, labels=truth.astype(int), task=binary.name)
        outputs = np.c_[1 - risks.astype("float64"), risks]
        given = split, binary, outputs, calls.astype(int), model.method
        return Assessment(*given, folds=model.folds, sites=model.sites)

    ours = as_binary(target.risks, task.outcomes(model.predictions, class_mask) == 1)
    theirs = dataclasses.replace(as_binary(ranks / ranks.max(), called), folds=None)
    return Graded(ours, theirs, points, chosen)


def _meets(places: Sequence[Place], relation: str, cut: Place) -> np.ndarray:
    """A cut without a letter goes by the number alone: 4a is neither above nor below 4."""
    length = 2 if cut[1] else 1
    return np.array([_RELATIONS[relation](place[:length], cut[:length]) for place in places])


def _called_classes(model: Assessment, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    task = cast(Classification, model.task)
    names = {spelling_key(name): name for name in task.names}
    parts = pd.Series([list(map(spelling_key, re.split("[|;]", cell))) for cell in cells])
    ignored = NO_FINDING if task.several_labels else set()
    if strangers := sorted(set(parts.explode()) - set(names) - ignored):
        raise InputError(
            f"The reader's {strangers[0]!r} is none of {abbreviated(task.names)}. To compare "
            f"with a grade, train or calibrate with {arg('positive_class')}."
        )
    decisions = task.from_texts("|".join(names[k] for k in keys if k in names) for keys in parts)
    return task.targets(decisions), decisions


def _measured(model: Assessment, cells: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    outputs = model.task.targets(model.task.converted(list(cells), (), None).labels)
    return outputs, model.task.decide(outputs)


_ANSWERS = {"regression": _measured}
"""By task, what turns a reader's cells into outputs and decisions. Most tasks have classes."""


def as_assessment(model: Assessment, cells: Sequence[str]) -> Assessment:
    """Score a reader who answers as the labels do: with classes, findings or numbers."""
    outputs, decisions = _ANSWERS.get(model.task.name, _called_classes)(model, cells)
    return dataclasses.replace(model, outputs=outputs, predictions=decisions, folds=None)
