"""Fitting a linear head with scikit-learn."""

import warnings

import keras
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits


def fit_logistic(
    head: keras.Model, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
) -> None:
    """Set a head's classifier, and its frozen batch norm if it has one, from these features."""
    values = features.astype("float64")
    for layer in (x for x in head.layers if isinstance(x, keras.layers.BatchNormalization)):
        scaler = StandardScaler().fit(values)
        values = scaler.transform(values)
        layer.set_weights([scaler.mean_, scaler.scale_**2 - layer.epsilon])
    solver = LogisticRegression(C=c, max_iter=2000, class_weight="balanced" if balanced else None)
    with warnings.catch_warnings(), threadpool_limits(1):
        warnings.simplefilter("ignore", ConvergenceWarning)
        solver.fit(values, labels)
    kernel, bias = solver.coef_.T, solver.intercept_
    if len(solver.classes_) == 2:
        kernel, bias = kernel * [-0.5, 0.5], bias * [-0.5, 0.5]
    head.layers[-1].set_weights([kernel, bias])
