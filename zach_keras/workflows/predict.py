"""Classes, probabilities and embeddings for images."""

from typing import Any

import keras
import numpy as np

from ..data.covariates import Cells, covariate_notes
from ..errors import InputError
from ..files import PathLike
from ..inference.lookahead import Lookahead
from ..inference.predictions import Predictions
from ..inference.predictor import Predictor
from ..inference.site_tests import site_notes
from ..inputs.reading import watching
from ..inputs.stores import Images
from ..layers import MeanOverViews, Views
from ..models.head import classifier_of, features_before
from ..models.joint import with_covariates
from ..models.parts import walk
from ..models.signature import image_model_of, signature_of
from ..models.trained import network_of
from ..notes.classes import no_interval
from ..progress import progress
from .checkpoints import load_for_prediction
from .loading import inputs_for, novelty


def outputs_of_model(
    model: keras.Model,
    images: Images,
    verbose: bool = False,
    device: str | None = None,
    columns: Cells | None = None,
    started: Lookahead | None = None,
) -> np.ndarray:
    """Compute a model's outputs, with any covariates. `started` may know some of them already."""
    predictor = started or Predictor(image_model_of(model), device=device)
    with progress("Predicting", verbose) as report:
        outputs = predictor(images, report)
    outputs = with_covariates(model, outputs, columns or {})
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
    model, model_notes = load_for_prediction(model)
    signature = signature_of(model)
    with Lookahead(Predictor(image_model_of(model))) as ahead, watching(ahead.offer):
        inputs = inputs_for(signature, images, verbose=verbose, **load_options)
        outputs = outputs_of_model(model, inputs.images, verbose, None, inputs.columns, ahead)
    inputs.notes.extend(covariate_notes(signature.covariates, inputs.columns))
    unlike = novelty(signature, inputs.images, inputs.names, inputs.patients)
    notes = [*inputs.notes, *unlike.notes, *model_notes, *site_notes(model)]
    if signature.task.calibrator().is_required and not signature.calibration:
        notes.append(no_interval())
    return Predictions(
        inputs.names,
        signature.task,
        outputs,
        signature.task.decide(outputs),
        Predictor(embedding_model(image_model_of(model)))(inputs.images) if embeddings else None,
        tuple(notes),
        unlike.flags,
        inputs.columns,
        unlike.reasons,
        unlike.shift,
        inputs.masks,
    )
