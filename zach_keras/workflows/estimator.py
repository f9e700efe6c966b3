"""The recipes behind scikit-learn's interface."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..data.dataset import Split, headers_of
from ..data.loading import load_dataset
from ..inference.predictor import Predictor
from ..models.signature import signature_of
from ..tasks import task_type
from ..training.recipes import Recipe, get_recipe
from .fit import fit
from .loading import inputs_for


class _ImageEstimator(BaseEstimator):
    def __init__(
        self,
        model: str | keras.Model | None = None,
        recipe: str | Recipe = "tuned",
        epochs: int | None = None,
        seed: int = 0,
    ) -> None:
        self.model = model
        self.recipe = recipe
        self.epochs = epochs
        self.seed = seed

    def _fit(self, split: Split, names: Sequence[str]) -> None:
        recipe = get_recipe(self.recipe).overridden(epochs=self.epochs)
        fitted = fit(split.named(names), names, self.model, recipe, seed=self.seed, calibrate=False)
        self.model_ = fitted.model

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return Predictor(self.model_)(inputs_for(signature_of(self.model_), X).images)


class ImageClassifier(ClassifierMixin, _ImageEstimator):
    """A scikit-learn classifier whose `X` is an array of images, and `y` classes or findings.

    Args:
        model: As for `fit`: a name, "auto", or a Keras model, of which a copy is trained.
        recipe: A name in `RECIPES`, or a `Recipe`.
        epochs: Overrides the recipe.
        seed: Fixes the training.

    Attributes:
        classes_: The labels, in the order of `predict_proba`'s columns.
        model_: The trained Keras model, to save or export.

    Example:
        >>> words = np.array(["red", "green", "blue"])[labels]
        >>> zk.ImageClassifier("logreg").fit(images, words).predict(images[:1]).tolist()
        ['red']
    """

    def fit(self, X: Any, y: Any) -> "ImageClassifier":
        if np.shape(y)[1:] > (1,):  # Findings, in which -1 and NaN are unknown.
            classes, labels = np.arange(np.shape(y)[1]), np.asarray(y)
        else:
            check_classification_targets(y)
            classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        data = load_dataset((X, labels), task=task_type(labels).name)
        self._fit(data.split("train"), headers_of(y) or list(map(str, classes)))
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self._outputs(X)

    def predict(self, X: Any) -> np.ndarray:
        outputs = self._outputs(X)
        decisions = signature_of(self.model_).task.decide(outputs)
        return decisions if decisions.ndim > 1 else self.classes_[decisions]


class ImageRegressor(RegressorMixin, _ImageEstimator):
    """A scikit-learn regressor on images. `calibrate` gives its `model_` an interval.

    Example:
        >>> brightness = images[..., 0].mean(axis=(1, 2))
        >>> zk.ImageRegressor("logreg").fit(images, brightness).score(images, brightness) > 0.9
        True
    """

    def fit(self, X: Any, y: Any) -> "ImageRegressor":
        data = load_dataset((X, column_or_1d(y, dtype="float64")), task="regression")
        self._fit(data.split("train"), data.class_names)
        return self

    def predict(self, X: Any) -> np.ndarray:
        return self._outputs(X)[:, 0]
