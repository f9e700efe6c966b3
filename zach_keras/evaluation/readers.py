"""A person's grades, calls or measurements as a rival of a model."""

import dataclasses
import math
import re
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import pandas as pd

from ..errors import InputError, abbreviated, arg
from ..sources.columns import mark
from ..sources.findings import NO_FINDING
from ..tasks.classification import Classification
from ..tasks.scores import share
from ..text import spelling_key
from .assessment import Assessment
from .curves import BinaryTarget
from .intervals import Difference, Estimate, estimate, paired_test

_CURVE_WINDOW = 0.1
"""The slope of the model's ROC curve is measured over this much specificity on each side."""


class ReaderPoint(NamedTuple):
    """The reader at one cut of their grades, and the model at the same specificity."""

    cut: str
    specificity: Estimate
    reader_sensitivity: Estimate
    model_sensitivity: Estimate
    difference: Difference


def _grades(cells: Sequence[str], task: Classification) -> tuple[np.ndarray, list[str]]:
    """Each cell's rank, and the text of each rank. A grade starts with a number, as "4a" does."""
    keys = list(map(spelling_key, cells))
    class_mask = task.binary_targets()[str(task.positive)]
    calls = dict(zip(map(spelling_key, task.names), class_mask.tolist(), strict=True))

    def order(key: str) -> tuple[float, str]:
        if set(keys) <= set(calls):
            return calls[key], ""
        if all(mark(one) is not None for one in set(keys)):
            return bool(mark(key)), ""
        if not (match := re.fullmatch(r"\D*?(-?\d+(?:\.\d+)?)\s*(.*)", key)):
            raise InputError(
                f"The reader's {key!r} is no class of the model, and no grade that starts with a "
                "number. Write those, or leave the cell blank."
            )
        return float(match[1]), match[2]

    places = {key: order(key) for key in set(keys)}
    ranks = sorted(set(places.values()))
    texts = {places[key]: cell for key, cell in zip(keys, cells, strict=True)}
    return np.array([ranks.index(places[key]) for key in keys]), [texts[rank] for rank in ranks]


def _at_specificity(model: BinaryTarget, called: np.ndarray, cut: str) -> ReaderPoint:
    """The model's threshold is itself an estimate, and its error enters by the curve's slope."""
    truth, risks, patients = model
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
    ours = dataclasses.replace(ours, influence=moved)
    estimates = (estimate(score, patients) for score in (passes, finds, ours))
    return ReaderPoint(
        cut, next(estimates), next(estimates), next(estimates), paired_test(ours, finds, patients)
    )


def against_grades(
    model: Assessment, cells: Sequence[str]
) -> tuple[BinaryTarget, BinaryTarget, list[ReaderPoint]]:
    """The model and the reader on the positive class, and a point for each cut of the grades."""
    task = cast(Classification, model.task)
    class_mask = task.binary_targets()[str(task.positive)]
    outcomes, (ranks, texts) = task.outcomes(model.split.labels, class_mask), _grades(cells, task)
    known = outcomes >= 0
    if len(set(outcomes[known])) < 2 or len(texts) < 2:
        raise InputError("The reader's images need both outcomes, and two different readings.")
    patients = None if model.patients is None else model.patients[known]
    ours = BinaryTarget(
        outcomes[known] == 1, task.risks(model.outputs, class_mask)[known], patients
    )
    theirs = ours._replace(risks=ranks[known].astype("float64"))
    cuts = np.unique(np.linspace(1, len(texts) - 1, 12).round().astype(int))
    return ours, theirs, [_at_specificity(ours, theirs.risks >= cut, texts[cut]) for cut in cuts]


def as_assessment(model: Assessment, cells: Sequence[str]) -> Assessment:
    """A reader who answers as the labels do: with classes, findings or numbers."""
    task, table = model.task, pd.Series(list(cells))
    if isinstance(task, Classification):
        names = {spelling_key(name): name for name in task.names}
        parts = table.map(lambda cell: list(map(spelling_key, re.split("[|;]", cell))))
        ignored = NO_FINDING if task.several_labels else set()
        if strangers := sorted(set(parts.explode()) - set(names) - ignored):
            raise InputError(
                f"The reader's {strangers[0]!r} is none of {abbreviated(task.names)}. To compare "
                f"with a grade, train or calibrate with {arg('positive_class')}."
            )
        decisions = task.from_texts(
            "|".join(names[k] for k in keys if k in names) for keys in parts
        )
        outputs = task.targets(decisions)
    else:
        decisions = task.decide(
            outputs := task.targets(task.converted(list(cells), (), None).labels)
        )
    return dataclasses.replace(model, outputs=outputs, predictions=decisions)
