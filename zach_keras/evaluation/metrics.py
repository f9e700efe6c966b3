"""The names of the scores, and their plain values. `tasks.scores` computes them."""

import numpy as np

from ..tasks import task_type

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
    "mae": "MAE",
    "rmse": "RMSE",
    "r2": "R²",
    "bias": "Bias",
    "coverage": "Within the 90% interval",
    "mae_of_mean": "MAE of always answering the mean",
}
"""The title of each score of every task."""

RISK_TITLES = {
    "calibration_slope": "Calibration slope",
    "calibration_intercept": "Calibration intercept",
    "brier": "Brier score",
}
"""The titles of the scores that only a report adds."""


def score(labels: np.ndarray, probabilities: np.ndarray) -> dict[str, float]:
    """Compute `METRICS` for the most probable classes. An undefined score is NaN."""
    labels, probabilities = np.asarray(labels, "int64"), np.asarray(probabilities)
    task = task_type(labels)(tuple(map(str, range(probabilities.shape[1]))))
    scores = task.scores(labels, probabilities, task.most_probable(probabilities))
    return {name: scores[name].value for name in METRICS}
