"""A fixed first convolution that decorrelates neighbouring pixels and colours."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor, ceil_div

_LEAST_VARIANCE = 0.02


@keras.saving.register_keras_serializable("zach_keras")
class PatchWhitening(keras.layers.Layer):
    """Projects each small patch on the principal components of the training patches.

    Each component is scaled to about unit variance. Faint texture and stain differences then weigh
    as much as brightness, which otherwise dominates a first layer. Until `adapt` is called, the
    layer only maps pixels from 0-255 to about -2 to 2.

    Args:
        size: Side of a patch. The output has `size * size` times the input's channels.
        strides: Step between patches. The last row and column are repeated to fill the last patch.
        epsilon: Added to each component's variance, as a share of the pixels' variance, so that
            noise is not amplified without limit.
        components: Keep only this many, the strongest.
        standardising: Lets `adapt` turn on the standardising of each component over each image,
            which removes most of what a stain, a lamp or a scanner's gain changes.
    """

    def __init__(
        self,
        size: int = 2,
        strides: int = 1,
        epsilon: float = 0.02,
        components: int | None = None,
        standardising: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.size = size
        self.strides = strides
        self.epsilon = epsilon
        self.components = components
        self.standardising = standardising

    def _outputs(self, channels: int) -> int:
        return min(width := self.size**2 * channels, self.components or width)

    def build(self, input_shape: tuple) -> None:
        width = self.size**2 * input_shape[-1]
        self.kernel = self.add_weight(
            shape=(width, self._outputs(input_shape[-1])),
            initializer=keras.initializers.Identity(1 / 64),
            trainable=False,
            name="kernel",
        )
        self.mean = self.add_weight(
            shape=input_shape[-1:],
            initializer=keras.initializers.Constant(127.5),
            trainable=False,
            name="mean",
        )
        if self.standardising:
            self.per_image = self.add_weight((), "zeros", trainable=False, name="per_image")

    @property
    def adapted(self) -> bool:
        """Whether the weights have left their starting values, by `adapt` or by loading."""
        kernel = ops.convert_to_numpy(self.kernel)
        return not np.array_equal(kernel, np.eye(*kernel.shape) / 64)

    def adapt(self, images: np.ndarray, per_image: bool = False) -> None:
        """Fit the layer to raw training images (count, height, width, channels)."""
        images = np.asarray(images)
        if not self.built:
            self.build(images.shape)
        mean = images.mean(axis=(0, 1, 2), dtype="float64")
        width = self.kernel.shape[0]
        covariance = np.zeros((width, width))
        for image in images:
            windows = np.lib.stride_tricks.sliding_window_view(
                image - mean, (self.size, self.size), axis=(0, 1)
            )
            step = max(1, self.size // 2)
            patches = windows[::step, ::step].transpose(0, 1, 3, 4, 2).reshape(-1, width)
            covariance += patches.T @ patches / (len(patches) * len(images))
        variances, components = np.linalg.eigh(covariance)
        floor = self.epsilon * max(variances.mean(), 1.0)
        kernel = components / np.sqrt(np.maximum(variances, 0) + floor)
        self.kernel.assign(kernel[:, -self.kernel.shape[1] :])
        self.mean.assign(mean)
        if self.standardising:
            self.per_image.assign(float(per_image))

    def call(self, inputs: Tensor) -> Tensor:
        # Row by row: a last axis of three channels is too short to vectorise.
        height, width, channels = inputs.shape[1:]
        rows = ops.reshape(inputs, (-1, height, width * channels)) - ops.tile(self.mean, [width])
        x = ops.reshape(rows, (-1, height, width, channels))
        for axis, last in ((1, np.s_[:, -1:]), (2, np.s_[:, :, -1:])):
            if (short := self.size - 1 - (inputs.shape[axis] - 1) % self.strides) > 0:
                x = ops.concatenate([x, *[x[last]] * short], axis=axis)
        kernel = ops.reshape(self.kernel, (self.size, self.size, inputs.shape[-1], -1))
        x = ops.conv(x, kernel, self.strides, data_format="channels_last")
        return self._standardised(x) if self.standardising else x

    def _standardised(self, x: Tensor) -> Tensor:
        x = x - self.per_image * ops.mean(x, axis=(1, 2), keepdims=True)
        variance = ops.mean(ops.square(x), axis=(1, 2), keepdims=True) + _LEAST_VARIANCE
        return x * ops.rsqrt(self.per_image * variance + (1 - self.per_image))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, height, width, channels = input_shape
        step = self.strides
        return (batch, ceil_div(height, step), ceil_div(width, step), self._outputs(channels))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "size": self.size,
            "strides": self.strides,
            "epsilon": self.epsilon,
            "components": self.components,
            "standardising": self.standardising,
        }
