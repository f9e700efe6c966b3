"""Reading and replacing the signature of a trained model."""

import keras

from ..data.signature import Signature
from ..errors import InputError
from ..layers import ClassNames, CovariateRegression, Views


def is_packaged(model: keras.Model) -> bool:
    return isinstance(model.layers[-1], ClassNames)


def class_names_of(model: keras.Model) -> ClassNames:
    """Return the layer that holds a trained model's class names and decision rule.

    Example:
        >>> zk.class_names_of(model).names
        ('0', '1', '2')
    """
    if not is_packaged(model):
        raise InputError(
            "This model holds no class names, so zach-keras did not train it. "
            "Add them with zach_keras.package(model, class_names) and save the result."
        )
    return model.layers[-1]


def image_model_of(model: keras.Model) -> keras.Model:
    """Return the image model inside a model with covariates, and any other model as it is."""
    if not any(isinstance(layer, CovariateRegression) for layer in model.layers):
        return model
    return next(layer for layer in model.layers if isinstance(layer, keras.Model))


def signature_of(model: keras.Model) -> Signature:
    has_views = any(isinstance(layer, Views) for layer in model.layers)
    stored = class_names_of(model).stored()
    return Signature.read(stored, image_model_of(model).input_shape[1:], has_views)


def with_signature(model: keras.Model, signature: Signature) -> keras.Model:
    """Give a model another signature. The result shares all of its other layers."""
    return keras.Model(model.input, signature.layer()(class_names_of(model).input), name=model.name)
