"""Removing a plain frame inside a model, so that every export does it too."""

from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


@keras.saving.register_keras_serializable("zach_keras")
class TrimFrame(keras.layers.Layer):
    """Cuts off a plain frame, and stretches what it held over the whole image.

    A frame is lines of the top left pixel's colour at two opposite edges, or at all four. An image
    without one passes unchanged.

    Args:
        tolerance: A line is plain if it differs from that colour by less, on average, in levels.
        widest: A wider margin, as a share of the side, is taken for the image's background.
    """

    def __init__(self, tolerance: float = 2.0, widest: float = 0.35, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.tolerance = tolerance
        self.widest = widest

    def build(self, input_shape: tuple) -> None:
        pass

    def margins(self, images: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Measure the (top, bottom) and (left, right) margins in pixels, each as (batch, 1)."""
        _, height, width, channels = images.shape
        rows = ops.reshape(images, (-1, height, width * channels))  # Three would not vectorise.
        difference = ops.abs(rows - ops.tile(rows[:, :1, :channels], (1, 1, width)))
        columns = ops.reshape(ops.mean(difference, axis=1), (-1, width, channels))
        margins = []
        for lines in (ops.mean(difference, axis=2), ops.mean(columns, axis=2)):
            places = np.arange(side := lines.shape[1], dtype="float32")
            near, far = self._margin(lines, places), self._margin(lines, side - 1 - places)
            framed = ops.logical_and(
                ops.minimum(near, far) > 0, ops.maximum(near, far) <= self.widest * side
            )
            margins.append((ops.where(framed, near, 0.0), ops.where(framed, far, 0.0)))
        return margins

    def _margin(self, lines: Tensor, depths: np.ndarray) -> Tensor:
        """Measure one margin.

        Resizing blends a frame into the next two lines, whose strengths give its fraction.
        """
        reached = ops.where(lines < self.tolerance, float(len(depths)), depths)
        plain = ops.min(reached, axis=1, keepdims=True)
        first, second, whole = (
            ops.sum(lines * ops.relu(1 - ops.abs(plain + n - depths)), axis=1, keepdims=True)
            for n in range(3)
        )
        covered = ops.minimum((first + second) / (whole + 1e-6), 2.0)
        return ops.where(plain > 0, plain + 2 - covered, 0.0)

    def call(self, inputs: Tensor) -> Tensor:
        (down, across), (_, height, width, channels) = self.margins(inputs), inputs.shape

        def stretched() -> Tensor:
            x = ops.reshape(inputs, (-1, height, width * channels))
            x = ops.transpose(ops.matmul(_stretching(*down, height), x), (0, 2, 1))
            x = ops.matmul(
                _stretching(*across, width), ops.reshape(x, (-1, width, channels * height))
            )
            x = ops.transpose(ops.reshape(x, (-1, width * channels, height)), (0, 2, 1))
            return ops.reshape(x, (-1, height, width, channels))

        # Most batches have no frame, and stretching costs about half of what the network does.
        return ops.cond(ops.max(down[0] + across[0]) > 0, stretched, lambda: inputs)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "tolerance": self.tolerance, "widest": self.widest}


def _stretching(near: Tensor, far: Tensor, side: int) -> Tensor:
    """Build matrices that interpolate between two margins by Keys' cubic, reading neither."""
    lines = np.arange(side, dtype="float32")
    places = near + (lines + 0.5) * (1 - (near + far) / side) - 0.5
    first, last = ops.floor(near + 0.8), side - 1 - ops.floor(far + 0.8)
    places = ops.minimum(ops.maximum(places, first), last)
    gap = ops.minimum(ops.abs(ops.expand_dims(places, 2) - lines), 2.0)
    weights = ops.where(
        gap < 1, (1.75 * gap - 2.75) * gap * gap + 1, -0.75 * (gap - 1) * (gap - 2) * (gap - 2)
    )
    clear = ops.cast(ops.logical_and(first <= lines, last >= lines), "float32")
    weights = weights * ops.expand_dims(clear, 1)
    return weights / ops.maximum(ops.sum(weights, axis=2, keepdims=True), 1e-6)
