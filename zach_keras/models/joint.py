"""A model of images and covariates: a trained image model, and a regression on top of it."""

from collections.abc import Sequence

import keras
import numpy as np

from ..data.covariates import Cells, coded, input_names
from ..data.signature import Signature
from ..layers import Calibration
from .parts import image_input
from .signature import image_model_of, signature_of, with_signature


def joint_model(
    image_model: keras.Model, top: Sequence[keras.Layer], signature: Signature
) -> keras.Model:
    """Put a `CovariateRegression` and its `Calibration`, the `top`, on an image model."""
    images = image_input(image_model.input_shape[1:])
    codes = {name: keras.Input((), name=name) for name in input_names(signature.covariates)}
    regression, calibration = top
    calibration = Calibration.from_config(calibration.get_config())  # A layer has one `input`.
    outputs = calibration(regression([image_model(images), *codes.values()]))
    return keras.Model({"images": images, **codes}, signature.layer()(outputs), name="joint")


def with_image_model(
    model: keras.Model, image_model: keras.Model, signature: Signature
) -> keras.Model:
    """Replace a model's image model and signature, and keep any regression on covariates."""
    inner = with_signature(
        image_model, signature.replace(covariates=(), task=signature_of(image_model).task)
    )
    return joint_model(inner, model.layers[-3:-1], signature) if signature.covariates else inner


def with_covariates(model: keras.Model, outputs: np.ndarray, columns: Cells) -> np.ndarray:
    """Turn the image model's outputs into the whole model's. Without covariates they are equal."""
    if image_model_of(model) is model:
        return outputs
    regression, calibration, _ = model.layers[-3:]
    inputs = [outputs, *coded(signature_of(model).covariates, columns).values()]
    return np.asarray(calibration(regression(list(map(keras.ops.convert_to_tensor, inputs)))))
