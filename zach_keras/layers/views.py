"""Test-time augmentation inside a model, so that what is scored is what is served."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ..common import Tensor


@keras.saving.register_keras_serializable("zach_keras")
class Views(keras.layers.Layer):
    """Turns each image or volume into consecutive mirrored copies along the batch axis.

    Args:
        views: Numbers whose bits 1, 2 and 4 mirror left-right, up-down and diagonally.
    """

    def __init__(self, views: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.views = tuple(views)

    def build(self, input_shape: tuple) -> None:
        if max(self.views) >= 4 and input_shape[-3] != input_shape[-2]:
            raise ValueError("A diagonal mirror needs square images.")

    def call(self, inputs: Tensor) -> Tensor:
        *outer, down, across, channels = range(len(inputs.shape))
        copies = []
        for view in self.views:
            copy = ops.flip(inputs, axis=across) if view & 1 else inputs
            copy = ops.flip(copy, axis=down) if view & 2 else copy
            turned = (*outer, across, down, channels)
            copies.append(ops.transpose(copy, turned) if view & 4 else copy)
        return ops.reshape(ops.concatenate(copies, axis=1), (-1, *inputs.shape[1:]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (None, *input_shape[1:])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "views": list(self.views)}


@keras.saving.register_keras_serializable("zach_keras")
class MeanOverViews(keras.layers.Layer):
    """Averages each `count` consecutive rows, which undoes the copying of `Views`."""

    def __init__(self, count: int, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.count = count

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        return ops.mean(ops.reshape(inputs, (-1, self.count, inputs.shape[-1])), axis=1)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (None, input_shape[-1])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "count": self.count}
