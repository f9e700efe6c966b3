"""The ways in which MDMLP's rivals mix tokens."""

from typing import Any

import keras
from keras import ops

from mdmlp_keras import gelu

from ..common import Tensor, ceil_div


class _SameShape(keras.layers.Layer):
    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape


@keras.saving.register_keras_serializable("zach_keras")
class Affine(_SameShape):
    """A learned scale for each channel, with or without a shift: ResMLP's Affine and LayerScale."""

    def __init__(self, start: float = 1.0, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.start, self.use_bias = start, use_bias

    def build(self, input_shape: tuple) -> None:
        start = keras.initializers.Constant(self.start)
        self.scale = self.add_weight(shape=input_shape[-1:], initializer=start, name="scale")
        if self.use_bias:
            self.bias = self.add_weight(shape=input_shape[-1:], initializer="zeros", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        return inputs * self.scale + self.bias if self.use_bias else inputs * self.scale

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "start": self.start, "use_bias": self.use_bias}


@keras.saving.register_keras_serializable("zach_keras")
class AxialShift(_SameShape):
    """AS-MLP's shift: channel groups move by -2 to 2 places along `axis`, and zeros fill in."""

    def __init__(self, axis: int, size: int = 5, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis, self.size = axis, size

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        reach, length, channels = self.size // 2, inputs.shape[self.axis], inputs.shape[-1]
        padded = ops.pad(inputs, [(reach, reach) if a == self.axis else (0, 0) for a in range(4)])
        width, groups = ceil_div(channels, self.size), []
        for group, first in enumerate(range(0, channels, width)):
            index = [slice(None)] * 3 + [slice(first, first + width)]
            index[self.axis] = slice(2 * reach - group, 2 * reach - group + length)
            groups.append(padded[tuple(index)])
        return ops.concatenate(groups, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "axis": self.axis, "size": self.size}


@keras.saving.register_keras_serializable("zach_keras")
class SpatialGate(keras.layers.Layer):
    """gMLP's unit: half the channels are multiplied by a mix over tokens of the other half."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.norm = keras.layers.LayerNormalization(epsilon=1e-5, dtype=self.dtype_policy)

    def build(self, input_shape: tuple) -> None:
        self.norm.build(self.compute_output_shape(input_shape))
        tokens, small = input_shape[1], keras.initializers.RandomNormal(stddev=1e-6)
        self.kernel = self.add_weight(shape=(tokens, tokens), initializer=small, name="kernel")
        self.bias = self.add_weight(shape=(tokens,), initializer="ones", name="bias")

    def call(self, inputs: Tensor) -> Tensor:
        values, gate = ops.split(inputs, 2, axis=-1)
        gate = ops.matmul(ops.transpose(self.norm(gate), (0, 2, 1)), self.kernel) + self.bias
        return values * ops.transpose(gate, (0, 2, 1))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return (*input_shape[:-1], input_shape[-1] // 2)


@keras.saving.register_keras_serializable("zach_keras")
class WeightedPermute(_SameShape):
    """Vision Permutator's mix: along height, width and channels, weighted by split attention.

    Args:
        segments: The channels are cut into this many segments. One Dense layer mixes a segment's
            channels together with all the places along the axis.
    """

    def __init__(self, segments: int = 8, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.segments = segments

    def build(self, input_shape: tuple) -> None:
        _, height, width, dim = input_shape

        def dense(inputs: int, outputs: int, **options: Any) -> keras.layers.Dense:
            layer = keras.layers.Dense(outputs, dtype=self.dtype_policy, **options)
            layer.build((None, inputs))
            return layer

        sizes = (height * dim // self.segments, width * dim // self.segments, dim)
        self.branches = [dense(size, size, use_bias=False) for size in sizes]
        self.squeeze = dense(dim, dim // 4, activation=gelu)
        self.excite = dense(dim // 4, 3 * dim)
        self.projection = dense(dim, dim)

    def _along_width(self, x: Tensor, dense: keras.layers.Dense) -> Tensor:
        _, height, width, dim = x.shape
        part = dim // self.segments
        x = ops.transpose(ops.reshape(x, (-1, width, self.segments, part)), (0, 2, 1, 3))
        x = ops.reshape(dense(ops.reshape(x, (-1, width * part))), (-1, self.segments, width, part))
        return ops.reshape(ops.transpose(x, (0, 2, 1, 3)), (-1, height, width, dim))

    def call(self, inputs: Tensor) -> Tensor:
        swap = (0, 2, 1, 3)
        mixed = [
            ops.transpose(self._along_width(ops.transpose(inputs, swap), self.branches[0]), swap),
            self._along_width(inputs, self.branches[1]),
            self.branches[2](inputs),
        ]
        scores = self.excite(self.squeeze(ops.mean(sum(mixed), axis=(1, 2))))
        weights = ops.softmax(ops.reshape(scores, (-1, inputs.shape[-1], 3)))
        return self.projection(sum(x * weights[:, None, None, :, i] for i, x in enumerate(mixed)))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "segments": self.segments}


@keras.saving.register_keras_serializable("zach_keras")
class PaddedShortcut(keras.layers.Layer):
    """The CIFAR ResNet's shortcut: every second pixel, with zero channels on both sides."""

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        half = inputs.shape[-1] // 2
        return ops.pad(inputs[:, ::2, ::2], [(0, 0), (0, 0), (0, 0), (half, half)])

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, height, width, channels = input_shape
        return (batch, ceil_div(height, 2), ceil_div(width, 2), 2 * channels)
