"""Tests of differences between models."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy.stats

ALPHA = 0.05


def paired_t_test(first: Sequence[float], second: Sequence[float], comparisons: int = 1) -> float:
    """Give the two-tailed p-value with Bonferroni's correction, or NaN if nothing varies."""
    if len(first) < 2 or np.ptp(np.subtract(first, second)) == 0:
        return math.nan
    return min(1.0, comparisons * float(scipy.stats.ttest_rel(first, second).pvalue))


@dataclasses.dataclass(frozen=True, eq=False)
class Ranking:
    """Models compared over data sets, after Demsar (JMLR 7, 2006).

    Attributes:
        mean_ranks: Each model's mean rank, where 1 is best.
        statistic: Friedman's chi-squared, corrected for ties.
        p_value: Friedman's.
        critical_difference: Nemenyi's, at `ALPHA`.
        pairwise: Nemenyi's p-values.
    """

    mean_ranks: pd.Series
    statistic: float
    p_value: float
    critical_difference: float
    pairwise: pd.DataFrame


def rank_models(scores: pd.DataFrame) -> Ranking:
    """Rank a complete table with a row for each data set and three or more model columns."""
    sets, models = scores.shape
    if models < 3 or sets < 2 or scores.isna().any(axis=None):
        raise ValueError("Ranking needs three models that were all run on two data sets.")
    with np.errstate(invalid="ignore", divide="ignore"):
        test = scipy.stats.friedmanchisquare(*scores.to_numpy().T)
    spread = scipy.stats.studentized_range.ppf(1 - ALPHA, models, np.inf) / math.sqrt(2)
    ranks, error = (
        scores.rank(axis=1, ascending=False).mean(),
        math.sqrt(models * (models + 1) / (6 * sets)),
    )
    gaps = np.abs(np.subtract.outer(*[ranks.to_numpy()] * 2)) / error
    pairwise = scipy.stats.studentized_range.sf(gaps * math.sqrt(2), models, np.inf)
    return Ranking(
        ranks.sort_values(kind="stable"),
        float(test.statistic),
        float(test.pvalue),
        float(spread * error),
        pd.DataFrame(pairwise, scores.columns, scores.columns),
    )
