"""A fixed first convolution that decorrelates neighbouring pixels and colours."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor, ceil_div

_LEAST_VARIANCE = 0.02


def _eigenvectors_by_parity(covariance: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Find eigenvalues and eigenvectors among patches that are even or odd along each axis."""
    same, channels = np.eye(size), np.eye(len(covariance) // size**2)
    halves = [(same + sign * same[::-1])[:, : size // 2] / 2**0.5 for sign in (1, -1)]
    bases = np.stack(
        [np.kron(np.kron(down, across), channels) for down in halves for across in halves]
    )
    variances, components = np.linalg.eigh(bases.mT @ covariance @ bases)
    return variances.T.ravel(), (bases @ components).transpose(1, 2, 0).reshape(covariance.shape)


@keras.saving.register_keras_serializable("zach_keras")
class PatchWhitening(keras.layers.Layer):
    """Projects each small patch on the principal components of the training patches.

    Each component is scaled to about unit variance. Faint texture and stain differences then weigh
    as much as brightness, which otherwise dominates a first layer. Until `adapt` is called, the
    layer only maps pixels from 0-255 to about -2 to 2.

    Args:
        size: Side of a patch. The output has `size * size` times the input's channels.
        strides: Step between patches. Edge rows and columns are repeated to fill the last patch.
        epsilon: Added to each component's variance, as a share of the pixels' variance, so that
            noise is not amplified without limit.
        components: Keep only this many, the strongest.
        standardising: Lets `adapt` turn on the standardising of each component over each image,
            which removes most of what a stain, a lamp or a scanner's gain changes.
        centred: Patches lie alike from both edges, as far as the sides allow. Otherwise one starts
            at every stride from the top left.
    """

    def __init__(
        self,
        size: int = 2,
        strides: int = 1,
        epsilon: float = 0.02,
        components: int | None = None,
        standardising: bool = False,
        centred: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.size = size
        self.strides = strides
        self.epsilon = epsilon
        self.components = components
        self.standardising = standardising
        self.centred = centred

    def padding(self, side: int) -> tuple[int, int]:
        """The lines that are added before and after."""
        if self.centred:
            return ((short := (self.size - side) % self.strides) // 2, ceil_div(short, 2))
        return 0, max(0, self.size - 1 - (side - 1) % self.strides)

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

    def adapt(self, images: np.ndarray, per_image: bool = False, by_parity: bool = False) -> None:
        """Fit the layer to raw training images (count, height, width, channels).

        Args:
            images: Pixels from 0 to 255.
            per_image: Standardise each component over each image; see `standardising`.
            by_parity: Component `c` changes its sign under a left-right mirror if `c & 1`, and
                under an up-down mirror if `c & 2`, and otherwise stays. For patches of even size.
        """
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
        if by_parity and self.size > 1:
            variances, components = _eigenvectors_by_parity(covariance, self.size)
        else:
            variances, components = np.linalg.eigh(covariance)
        least = self.epsilon * max(variances.mean(), 1.0)
        kernel = components / np.sqrt(np.maximum(variances, 0) + least)
        self.kernel.assign(kernel[:, -self.kernel.shape[1] :])
        self.mean.assign(mean)
        if self.standardising:
            self.per_image.assign(float(per_image))

    def call(self, inputs: Tensor) -> Tensor:
        # Row by row: a last axis of three channels is too short to vectorise.
        height, width, channels = inputs.shape[1:]
        rows = ops.reshape(inputs, (-1, height, width * channels)) - ops.tile(self.mean, [width])
        x = ops.reshape(rows, (-1, height, width, channels))
        edges = (np.s_[:, :1], np.s_[:, -1:]), (np.s_[:, :, :1], np.s_[:, :, -1:])
        for axis, (first, last) in enumerate(edges, 1):
            if any(padding := self.padding(inputs.shape[axis])):
                x = ops.concatenate([*[x[first]] * padding[0], x, *[x[last]] * padding[1]], axis)
        kernel = ops.reshape(self.kernel, (self.size, self.size, inputs.shape[-1], -1))
        x = ops.conv(x, kernel, self.strides, data_format="channels_last")
        return self._standardised(x) if self.standardising else x

    def _standardised(self, x: Tensor) -> Tensor:
        # When off, the mean is clipped to 0 and the variance to 1. LiteRT's converter would give
        # a product with 0 the wrong shape.
        room = 1e9 * self.per_image
        x = x - ops.minimum(ops.maximum(ops.mean(x, axis=(1, 2), keepdims=True), -room), room)
        variance = ops.mean(ops.square(x), axis=(1, 2), keepdims=True) + _LEAST_VARIANCE
        variance = ops.minimum(ops.maximum(variance, 1 - self.per_image), 1 + room)
        return x * ops.rsqrt(variance)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, *sides, channels = input_shape
        grid = ((side + sum(self.padding(side)) - self.size) // self.strides + 1 for side in sides)
        return (batch, *grid, self._outputs(channels))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "size": self.size,
            "strides": self.strides,
            "epsilon": self.epsilon,
            "components": self.components,
            "standardising": self.standardising,
            "centred": self.centred,
        }
