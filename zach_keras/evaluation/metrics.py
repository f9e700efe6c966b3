"""Scores of one set of predictions. Each takes a weight for every image."""

import numpy as np

from ..targets.scores import CALIBRATION_BINS as CALIBRATION_BINS

METRICS = {
    "macro_f1": "Macro-F1",
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "roc_auc": "ROC-AUC",
    "ece": "Calibration error",
}

TITLES = METRICS | {
    "quadratic_kappa": "Quadratic kappa",
    "mean_error": "Mean error in grades",
    "within_one": "Within one grade",
}
"""Of the scores of every task."""

RISK_TITLES = {
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "brier": "Brier score",
}
"""Of those that a report adds."""


def main_metric(num_classes: int) -> str:
    """The ZACH-ViT paper's score: macro-F1, or "AUC@0.5" (balanced accuracy) for two classes."""
    return "balanced_accuracy" if num_classes == 2 else "macro_f1"


def ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    """A quotient that is NaN where it is undefined."""
    return np.divide(top, bottom, out=np.full(np.shape(top), np.nan), where=bottom > 0)


def _defined_mean(values: np.ndarray) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else np.nan


def confusion_matrix(
    labels: np.ndarray, predictions: np.ndarray, classes: int, weights: np.ndarray | None = None
) -> np.ndarray:
    """Rows are true classes, and columns predicted ones."""
    cells = np.bincount(labels * classes + predictions, weights, classes**2)
    return cells.reshape(classes, classes)


def class_rates(matrix: np.ndarray) -> dict[str, np.ndarray]:
    """Each class against the rest."""
    total, hits = matrix.sum(), np.diag(matrix)
    actual, called = matrix.sum(axis=1), matrix.sum(axis=0)
    rejected = total - actual - called + hits
    return {
        "sensitivity": ratio(hits, actual),
        "specificity": ratio(rejected, total - actual),
        "ppv": ratio(hits, called),
        "npv": ratio(rejected, total - called),
        "f1": ratio(2 * hits, actual + called),
    }


def matrix_scores(matrix: np.ndarray) -> dict[str, float]:
    """As in scikit-learn, macro-F1 counts the classes that occur or are predicted."""
    rates = class_rates(matrix)
    return {
        "macro_f1": _defined_mean(rates["f1"]),
        "accuracy": float(np.trace(matrix) / matrix.sum()),
        "balanced_accuracy": _defined_mean(rates["sensitivity"]),
    }


class Scorer:
    """Scores predictions under any weights. It sorts only once.

    Args:
        labels: True class indices.
        probabilities: (images, classes).
        predictions: Chosen class indices. Default: the most probable.
    """

    def __init__(
        self, labels: np.ndarray, probabilities: np.ndarray, predictions: np.ndarray | None = None
    ) -> None:
        self.labels, self.probabilities = np.asarray(labels, "int64"), np.asarray(probabilities)
        self.classes = self.probabilities.shape[1]
        self.most_probable = self.probabilities.argmax(axis=1)
        self.predictions = self.most_probable if predictions is None else predictions
        self._ranks = [np.unique(column, return_inverse=True)[1] for column in self.probabilities.T]

    def _weights(self, weights: np.ndarray | None) -> np.ndarray:
        return np.ones(len(self.labels)) if weights is None else weights

    def matrix(self, weights: np.ndarray | None = None) -> np.ndarray:
        return confusion_matrix(self.labels, self.predictions, self.classes, weights)

    def _areas(self, index: int, weights: np.ndarray) -> tuple[float, float]:
        """The area under the ROC curve, and the average precision, of one class."""
        truth = self.labels == index
        hits = np.bincount(self._ranks[index], weights * truth)[::-1]
        misses = np.bincount(self._ranks[index], weights * ~truth)[::-1]
        found, false = hits.cumsum(), misses.cumsum()
        if not found[-1] or not false[-1]:
            return np.nan, np.nan
        roc = (misses * (found - hits / 2)).sum() / (found[-1] * false[-1])
        return roc, np.nansum(hits * ratio(found, found + false)) / found[-1]

    def by_class(self, weights: np.ndarray | None = None) -> dict[str, np.ndarray]:
        areas = np.array([self._areas(i, self._weights(weights)) for i in range(self.classes)])
        return {**class_rates(self.matrix(weights)), "roc_auc": areas[:, 0], "pr_auc": areas[:, 1]}

    def reliability(self, weights: np.ndarray | None = None) -> tuple[np.ndarray, ...]:
        """In equal bins of the top probability: the count, mean confidence and accuracy."""
        weights = self._weights(weights)
        confidence = self.probabilities.max(axis=1).astype("float64")
        right = self.most_probable == self.labels
        bins = np.minimum((confidence * CALIBRATION_BINS).astype(int), CALIBRATION_BINS - 1)
        count, sure, correct = (
            np.bincount(bins, weights * values, CALIBRATION_BINS)
            for values in (1, confidence, right)
        )
        return count, ratio(sure, count), ratio(correct, count)

    def overall(self, weights: np.ndarray | None = None) -> dict[str, float]:
        """The keys of `METRICS`. ROC-AUC is MedMNIST's: the mean of one class against the rest."""
        ranked = [1] if self.classes == 2 else range(self.classes)
        areas = np.array([self._areas(index, self._weights(weights))[0] for index in ranked])
        count, confidence, accuracy = self.reliability(weights)
        return {
            **matrix_scores(self.matrix(weights)),
            "roc_auc": _defined_mean(areas),
            "ece": float(np.nansum(count * np.abs(confidence - accuracy)) / count.sum()),
        }


def score(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """The keys of `METRICS`; NaN where one is undefined."""
    return Scorer(labels, probabilities).overall()
