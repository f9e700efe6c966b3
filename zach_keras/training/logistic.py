"""Fitting a linear head with scikit-learn."""

import dataclasses
import warnings
import zlib

import keras
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from ..common import tf, traced
from ..data.decoding.resize import to_bytes
from ..data.kinds import kind_in
from ..data.stores import Images, on_disk
from ..models.head import use_sigmoid
from .plan import make_plan
from .recipes import Recipe


def changed_copies(images: Images, strata: np.ndarray, recipe: Recipe) -> Images:
    """Each image as another site might have taken it.

    An image's own pixels are its seed, so that every fold and run can reuse the copy's features.
    """
    parts, owners = kind_in(images).parts(images)
    everywhere = dataclasses.replace(recipe, site_changes=1.0)
    if (augmentation := make_plan(everywhere, parts, strata[owners]).augmentation) is None:
        return images
    change = traced(augmentation)
    seeds = (tf.constant([zlib.crc32(part.tobytes()), 0], "int64") for part in parts)
    copies = (change(part[None], seed).numpy() for part, seed in zip(parts, seeds, strict=True))
    return kind_in(images).rebuilt(images, on_disk(map(to_bytes, copies), parts.shape[1:]))


def fit_logistic(
    head: keras.Model, features: np.ndarray, labels: np.ndarray, c: float, balanced: bool
) -> None:
    """Set a head's classifier, and its frozen batch norm if it has one, from these features."""
    values = features.astype("float64")
    for layer in (x for x in head.layers if isinstance(x, keras.layers.BatchNormalization)):
        scaler = StandardScaler().fit(values)
        values = scaler.transform(values)
        layer.set_weights([scaler.mean_, scaler.scale_**2 - layer.epsilon])

    def solved(known: np.ndarray, truth: np.ndarray) -> np.ndarray:
        """A column for each output, with the bias last."""
        weights = "balanced" if balanced else None
        solver = LogisticRegression(C=c, max_iter=2000, class_weight=weights)
        with warnings.catch_warnings(), threadpool_limits(1):
            warnings.simplefilter("ignore", ConvergenceWarning)
            solver.fit(known, truth)
        return np.vstack([solver.coef_.T, solver.intercept_])

    if labels.ndim > 1:
        use_sigmoid(head)
        found = np.hstack([solved(values[own >= 0], own[own >= 0]) for own in labels.T])
    elif (found := solved(values, labels)).shape[1] == 1:
        found = found * [-0.5, 0.5]
    head.layers[-1].set_weights([found[:-1], found[-1]])
