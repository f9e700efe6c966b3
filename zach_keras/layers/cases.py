"""Layers for cases: (batch, images, height, width, channels), padded with all-zero images."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ..common import Tensor


@keras.saving.register_keras_serializable("zach_keras")
class CaseImages(keras.layers.Layer):
    """Returns the images of all cases as one batch, and a mask (batch, images) of the real ones.

    In a case that is all black every image counts, so that it has an answer too.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        images = ops.reshape(inputs, (-1, *inputs.shape[2:]))
        peaks = ops.reshape(ops.max(images, axis=(1, 2, 3)), (-1, ops.shape(inputs)[1]))
        present = ops.cast(peaks > 0, "float32")
        empty = 1 - ops.max(present, axis=1, keepdims=True)
        return images, present + empty

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (None, *input_shape[2:]), input_shape[:2]


@keras.saving.register_keras_serializable("zach_keras")
class CaseTokens(keras.layers.Layer):
    """Takes `[features, mask]`, and gives each case its own images' features again."""

    def build(self, input_shape: Sequence[tuple]) -> None:
        pass

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        features, present = inputs
        return ops.reshape(features, (-1, ops.shape(present)[1], features.shape[-1]))

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return (*input_shape[1], input_shape[0][-1])


@keras.saving.register_keras_serializable("zach_keras")
class CasePooling(keras.layers.Layer):
    """Takes `[tokens, mask]`, and joins the mean and the maximum of the real tokens."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def build(self, input_shape: Sequence[tuple]) -> None:
        pass

    def compute_mask(self, inputs: Any, previous_mask: Any) -> None:
        return None

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        tokens, present = inputs[0], ops.expand_dims(inputs[1], -1)
        mean = ops.sum(tokens * present, axis=1) / ops.sum(present, axis=1)
        return ops.concatenate([mean, ops.max(tokens - 3e4 * (1 - present), axis=1)], axis=1)

    def compute_output_shape(self, input_shape: Sequence[tuple]) -> tuple:
        return (input_shape[0][0], 2 * input_shape[0][-1])
