"""Which labels a person should check, and which images they should label next.

Everything here works on arrays, so that the labelling benchmark plays the same choices.
"""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.preprocessing import StandardScaler

from ..tasks import Task

RIDGE_PENALTY = 0.4
"""The ridge penalty for each labelled image, on standardised features."""
_MOST_CANDIDATES, _MOST_PICKS = 1500, 300
"""For numbers, so many rows are picked from a sample of the pool. The rest follow at random."""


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
    task: Task, outputs: np.ndarray, described: Callable[[], tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Order the rows of an unlabelled pool, from the one to label first.

    Args:
        task: The model's task, with its rule.
        outputs: The model's outputs for the pool.
        described: Gives the features of the training images and of the pool. It is called
            only for a task without a margin.
    """
    if task.name in MARGINS:
        return np.argsort(MARGINS[task.name](task, outputs), kind="stable")
    return _most_informative(*described())


def _most_informative(features: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """Order the pool's rows by how much a label would lower a ridge's variance over the pool.

    This stands in for the margin where the label is a number (Cohn et al., 1996). Picking the
    largest variance itself would favour outliers. The variance does not depend on the labels, so
    each row that is picked counts as labelled for the next pick.
    """
    shuffled = np.random.RandomState(0).permutation(len(pool))
    rows, scaler = shuffled[:_MOST_CANDIDATES], StandardScaler().fit(np.vstack([features, pool]))
    known, candidates = (scaler.transform(x.astype("float64")) for x in (features, pool[rows]))
    precision = known.T @ known + RIDGE_PENALTY * len(known) * np.eye(known.shape[1])
    covariance, picked = candidates @ np.linalg.solve(precision, candidates.T), list[int]()
    for _ in range(min(_MOST_PICKS, len(rows))):
        variances = 1 + np.diag(covariance)  # With the noise of the label itself.
        gains = np.einsum("ij,ij->i", covariance, covariance) / variances
        gains[picked] = -1
        picked.append(best := int(gains.argmax()))
        covariance -= np.outer(covariance[best], covariance[best] / variances[best])
    return np.r_[rows[picked], np.delete(shuffled, picked)]
