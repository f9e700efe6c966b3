"""Classes, probabilities and embeddings for images."""

import functools
from typing import Any

import keras
import numpy as np

from ..data.covariates import Cells
from ..data.signature import Signature
from ..errors import InputError
from ..files import PathLike
from ..inference.predictions import Predictions
from ..inference.predictor import Predictor
from ..inference.site_tests import site_notes
from ..inputs.stores import Images
from ..layers import MeanOverViews, Views
from ..models.head import classifier_of, features_before
from ..models.joint import with_covariates
from ..models.parts import walk
from ..models.signature import image_model_of, signature_of
from ..models.trained import network_of
from ..notes import Note
from ..progress import progress
from .checkpoints import load_for_prediction
from .predicting import predict_with


def outputs_of_model(
    model: keras.Model,
    images: Images,
    verbose: bool = False,
    device: str | None = None,
    columns: Cells | None = None,
) -> np.ndarray:
    """Compute a model's outputs, with any covariates."""
    with progress("Predicting", verbose) as report:
        outputs = Predictor(image_model_of(model), device=device)(images, report)
    return _whole_outputs(model, outputs, columns or {})


def _whole_outputs(model: keras.Model, image_outputs: np.ndarray, columns: Cells) -> np.ndarray:
    outputs = with_covariates(model, image_outputs, columns)
    if not np.isfinite(outputs).all():
        raise InputError("The model returns NaN, so its weights are damaged. Train it again.")
    return outputs


def embedding_model(model: keras.Model) -> keras.Model:
    """Build the model from raw pixels to what the classifier reads, averaged over any views."""
    if (classifier := classifier_of(network_of(model))) is None:
        raise InputError("This model does not end in a Dense layer, so it has no embedding.")
    features = features_before(model, classifier)
    copies = (len(layer.views) for layer in walk(features) if isinstance(layer, Views))
    x = keras.layers.Flatten(dtype="float32")(features.output)
    return keras.Model(features.input, MeanOverViews(next(copies, 1))(x))


class LoadedModel:
    """A model in this process, as `predict_with` takes it."""

    def __init__(self, source: PathLike | keras.Model) -> None:
        self._model, self._notes = load_for_prediction(source)
        self._predictor = Predictor(image_model_of(self._model))

    @functools.cached_property
    def _embedder(self) -> Predictor:
        return Predictor(embedding_model(image_model_of(self._model)))

    def signature(self) -> Signature:
        return signature_of(self._model)

    def notes(self) -> list[Note]:
        return [*self._notes, *site_notes(self._model)]

    def image_outputs(self, images: np.ndarray) -> np.ndarray:
        return self._predictor(images)

    def whole_outputs(self, image_outputs: np.ndarray, columns: Cells) -> np.ndarray:
        return _whole_outputs(self._model, image_outputs, columns)

    def embeddings(self, images: np.ndarray) -> np.ndarray:
        return self._embedder(images)


def predict(
    model: PathLike | keras.Model,
    images: Any,
    *,
    embeddings: bool = False,
    verbose: bool = False,
    **load_options: Any,
) -> Predictions:
    """Predict for images.

    Args:
        model: A trained model, or its `.keras` file. A network that `prepare` set up, or a
            checkpoint of one, works too.
        images: Files, folders to search, and tables; or an array of images, or a single one.
        embeddings: Also return the features that the classifier reads.
        verbose: Show progress.
        **load_options: As for `load_dataset`, such as `skip_bad` and `image_root`.

    Example:
        >>> predictions = zk.predict(model, images[:2])
        >>> predictions.paths, predictions.probabilities.shape
        (['row 0', 'row 1'], (2, 3))
    """
    return predict_with(LoadedModel(model), images, embeddings, verbose, **load_options)
