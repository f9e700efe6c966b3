"""One answer for a case, from a network that describes each of its images."""

import keras

from ..common import Tensor
from ..errors import InputError
from ..layers import CaseImages, CasePooling, CaseTokens, ZeroTokenEncoder
from .head import classifier_of, features_before
from .parts import classify, frozen_parts, frozen_under_head, image_input

ENCODER_UNITS = (96,)


def _described(cases: Tensor, describe: keras.Model) -> tuple[Tensor, Tensor]:
    images, present = CaseImages()(cases)
    return CaseTokens()([describe(images), present]), present


def case_model(
    describe: keras.Model, num_classes: int, activation: str | None = "softmax", name: str = "cases"
) -> keras.Model:
    """Build a model of cases. Each image is one token of ZACH-ViT's order-free encoder."""
    cases = image_input((None, *describe.input_shape[1:]))
    tokens, present = _described(cases, describe)
    encoder = ZeroTokenEncoder(ENCODER_UNITS, 4, dropout=0.0, name="case_encoder")
    pooled = CasePooling()([encoder(tokens, mask=present), present])
    return keras.Model(cases, classify(pooled, num_classes, activation), name=name)


def over_cases(network: keras.Model, num_classes: int) -> keras.Model:
    """Turn a classifier of images into one of cases. Frozen features are pooled as they are."""
    if parts := frozen_parts(network):
        cases = image_input((None, *network.input_shape[1:]))
        pooled = CasePooling()(list(_described(cases, parts[0])))

        def head(x: Tensor) -> Tensor:
            for layer in parts[1].layers[1:]:
                x = type(layer).from_config(layer.get_config())(x)
            return x

        return frozen_under_head(keras.Model(cases, pooled, name="cases"), head, network.name)
    if (classifier := classifier_of(network)) is None:
        raise InputError(f"{network.name} does not end in a Dense layer, so it cannot take cases.")
    return case_model(features_before(network, classifier), num_classes, name=network.name)
