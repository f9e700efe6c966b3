"""How well each of a table's other columns alone predicts the label."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ..errors import InputError
from ..notes import Note
from ..notes.reading import columns_predict_label
from ..tasks.classification import marks
from .covariates import Cells, Covariate

_MOST_ROWS = 3000
_FOLDS = 5
_BINS = 6
_PRIOR = 4
"""Each value's class rates are shrunk towards the overall ones, with the weight of so many rows."""
NOTABLE, STRONG, GIVEN_AWAY = 0.65, 0.8, 0.98


def _bins(covariate: Covariate, cells: np.ndarray) -> np.ndarray:
    """Number each cell from 0, by its category or by its range of numbers."""
    codes = covariate.codes(cells)
    if covariate.levels is None and len(set(known := codes[~np.isnan(codes)])) > 2 * _BINS:
        ends = np.quantile(known, np.arange(1, _BINS) / _BINS)
        codes = np.where(np.isnan(codes), -1, np.searchsorted(ends, codes))
    return np.unique(np.nan_to_num(codes, nan=-np.inf), return_inverse=True)[1]


def _area(truth: np.ndarray, values: np.ndarray) -> float:
    ranks = pd.Series(values).rank().to_numpy()
    return float((ranks[truth].mean() - (truth.sum() + 1) / 2) / (~truth).sum())


def column_scores(
    columns: Cells, classes: np.ndarray, patients: np.ndarray | None
) -> dict[str, float]:
    """Return the ROC-AUC of each column, from the best, as the mean over classes or findings.

    A value predicts the rates that it has among the other folds' patients. A column of numbers
    also counts by its plain order, which has nothing to fit.
    """
    rows = np.random.RandomState(0).permutation(len(classes))[:_MOST_ROWS]
    units = rows if patients is None else patients[rows]
    folds = pd.factorize(units)[0] % _FOLDS
    truth = marks(classes, classes.max() + 1)[rows] == 1
    truth = truth[:, (truth.sum(axis=0) >= _FOLDS) & ((~truth).sum(axis=0) >= _FOLDS)]
    scores = {}
    for header, cells in columns.items() if truth.size else ():
        cells = np.asarray(cells)[rows]
        try:
            covariate = Covariate.fit(header, cells, {"missing_code": ["none"]})
        except InputError:  # Nobody asked for this column, so its doubtful numbers stop nothing.
            covariate = Covariate(header, ()).refitted(cells)
        if not (bins := _bins(covariate, cells)).any():
            continue
        lifts = np.zeros(truth.shape)
        for fold in np.unique(folds) if folds.any() else ():
            rest, sums = folds != fold, np.zeros((bins.max() + 1, truth.shape[1]))
            np.add.at(sums, bins[rest], truth[rest] - truth[rest].mean(axis=0))
            counts = np.bincount(bins[rest], minlength=len(sums))[:, None]
            lifts[~rest] = (sums / (counts + _PRIOR))[bins[~rest]]
        areas = np.array(list(map(_area, truth.T, lifts.T)))
        if covariate.levels is None:
            numbers = np.nan_to_num(covariate.codes(cells), nan=covariate.centre)
            areas = np.maximum(areas, [0.5 + abs(_area(one, numbers) - 0.5) for one in truth.T])
        scores[header] = float(areas.mean())
    return dict(sorted(scores.items(), key=lambda pair: -pair[1]))


def confounding_notes(scores: Mapping[str, float], rarest: int) -> list[Note]:
    """Report the columns that beat chance by three deviations, given the rarest class's size."""
    least = max(NOTABLE, 0.5 + 3 * (1 / (6 * max(rarest, 1))) ** 0.5)
    notable = {name: area for name, area in scores.items() if area >= min(least, GIVEN_AWAY)}
    if not notable:
        return []
    return [columns_predict_label(notable, is_strong=max(notable.values()) >= STRONG)]
