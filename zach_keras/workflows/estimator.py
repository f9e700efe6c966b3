"""The recipes behind scikit-learn's interface."""

from typing import Any

import keras
import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ..data.dataset import headers_of
from ..data.inputs import load_inputs
from ..data.loading import load_dataset
from ..data.sources.listing import Reading
from ..inference.predictor import Predictor
from ..models.trained import class_names_of, decoding_of
from ..targets import task_of
from ..training.recipes import Recipe, get_recipe
from .fit import fit


class ImageClassifier(ClassifierMixin, BaseEstimator):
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

    def fit(self, X: Any, y: Any) -> "ImageClassifier":
        if np.shape(y)[1:] > (1,):  # Findings, in which -1 and NaN are unknown.
            classes, labels = np.arange(np.shape(y)[1]), np.asarray(y)
        else:
            check_classification_targets(y)
            classes, labels = np.unique(column_or_1d(y), return_inverse=True)
        recipe = get_recipe(self.recipe).overridden(epochs=self.epochs)
        data = load_dataset((X, labels), task="multilabel" if labels.ndim > 1 else None)
        names = headers_of(y) or list(map(str, classes))
        split = data.split("train").named(names)
        self.model_ = fit(split, names, self.model, recipe, seed=self.seed).model
        self.classes_ = classes
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return Predictor(self.model_)(load_inputs(X, decoding_of(self.model_), Reading()).images)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        chosen = task_of(class_names_of(self.model_)).decide(probabilities)
        return chosen if chosen.ndim > 1 else self.classes_[chosen]
