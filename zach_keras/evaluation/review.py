"""Which labels a person should check, and which images they should label next.

Everything here works on arrays, so that the labelling benchmark plays the same choices.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.preprocessing import StandardScaler

from ..tasks import Task

_MOST_PICKS = 300


def suspects(
    task: Task, labels: np.ndarray, outputs: np.ndarray, sites: np.ndarray | None = None
) -> np.ndarray:
    """The rows whose label the out-of-fold outputs contradict, from the most doubtful.

    Rows are ranked within their site, and the sites take turns by their size. Otherwise a site
    that the model knows poorly would fill the list with labels that are right.
    """
    doubt = task.doubt(labels, outputs)
    by_site = pd.Series(-doubt).groupby(np.zeros(len(doubt)) if sites is None else sites)
    places = (by_site.rank(method="first") - 0.5) / by_site.transform("size")
    rows = np.lexsort((-doubt, places))
    return rows[task.wrong(labels, task.decide(outputs))[rows]]


def most_suspects(labels: int) -> int:
    """How many suspects are worth a person's time: a fifth of the labels, from 20 to 200."""
    return int(np.clip(labels // 5, 20, 200))


def _between_classes(task: Task, outputs: np.ndarray) -> np.ndarray:
    """The lead of the likeliest class over the second, with the classes weighted as the rule is."""
    second, first = np.sort(task.weighted(outputs), axis=1)[:, -2:].T
    return first - second


def _of_least_sure_finding(task: Task, outputs: np.ndarray) -> np.ndarray:
    """The smallest lead of present over absent, or the reverse, among an image's findings."""
    return np.abs(2 * task.weighted(outputs) - 1).min(axis=1)


MARGINS: dict[str, Callable[[Task, np.ndarray], np.ndarray]] = {
    "multiclass": _between_classes,
    "ordinal": _between_classes,
    "multilabel": _of_least_sure_finding,
}
"""By task, how sure outputs are, from 0 to 1. A predicted number has no margin."""


def most_useful_first(
    task: Task, outputs: np.ndarray, described: Callable[[], tuple[np.ndarray, ...]]
) -> np.ndarray:
    """Order the rows of an unlabelled pool, from the one to label first.

    Args:
        task: The model's task, with its rule.
        outputs: The model's outputs for the pool.
        described: Gives the training images' features and labels, and the pool's features. It is
            called only for a task without a margin.
    """
    if task.name in MARGINS:
        return np.argsort(MARGINS[task.name](task, outputs), kind="stable")
    return _least_predictable(*described())


def _least_predictable(features: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Order the pool's rows, from the one at which a ridge regression is least certain.

    This stands in for the margin where the label is a number. Each row that is picked counts as
    labelled for the next pick, which its label would not change: this is greedy D-optimal design.
    """
    scaler = StandardScaler().fit(features)
    known, candidates = (scaler.transform(rows.astype("float64")) for rows in (features, pool))
    width = known.shape[1]
    penalty = RidgeCV(width * np.logspace(-3, 3, 13)).fit(known, labels).alpha_
    covariance = np.linalg.inv(known.T @ known + penalty * np.eye(width))
    variances, picked = ((candidates @ covariance) * candidates).sum(axis=1), []
    for _ in range(min(_MOST_PICKS, len(pool))):
        picked.append(row := variances.argmax())
        change = covariance @ candidates[row] / np.sqrt(1 + variances[row])
        covariance -= np.outer(change, change)
        variances -= np.square(candidates @ change)
        variances[row] = -np.inf
    rest = np.argsort(-variances, kind="stable")[: len(pool) - len(picked)]
    return np.r_[np.array(picked, int), rest]
