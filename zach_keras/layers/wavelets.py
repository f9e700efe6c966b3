"""Statistics of an image's texture and colour, which need no training."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor, ceil_div

_SCALES, _DIRECTIONS = 4, 4

_SIGMA, _FREQUENCY = 1.3, 1.8
"""A Gabor filter's deviation in pixels, and its frequency in radians a pixel."""

_REACH = 4
"""A filter takes in the pixels that lie nearer than this to its centre."""

_LEAST_BLOCK = 7
"""A line is filtered in blocks of at least so many outputs."""

_CENTRE = 0.2
"""The deviation of the central window, as a share of each side."""

_NOISE = 0.05
"""This many grey levels are added to each modulus, so that a flat image has finite logarithms."""


@functools.cache
def _filters(side: int) -> tuple[np.ndarray, np.ndarray]:
    """Plan how to filter a line and halve it: by a Gaussian, a cosine and a sine.

    The filters lie alike from both ends of the line, which is reflected beyond them.

    Returns:
        The line's pixels in overlapping blocks, and the weights that every block shares, as
        (outputs, filters, pixels).
    """
    count = ceil_div(side, 2)
    size = next((size for size in range(_LEAST_BLOCK, count) if count % size == 0), count)
    centres = (side - 1) / 2 + 2 * (np.arange(size) - (count - 1) / 2)
    places = np.arange(1 - _REACH, 2 * size + _REACH - 1)
    offsets = places - centres[:, None]
    gaussian = np.exp(-(offsets**2) / (2 * _SIGMA**2)) * (np.abs(offsets) < _REACH)
    gaussian /= gaussian.sum(axis=1, keepdims=True)
    cosine, sine = (gaussian * wave(_FREQUENCY * offsets) for wave in (np.cos, np.sin))
    cosine -= gaussian * cosine.sum(axis=1, keepdims=True)  # A flat area must give zero.
    reflected = np.pad(np.arange(side, dtype="int32"), _REACH, "symmetric")
    blocks = reflected[_REACH + places + np.arange(0, 2 * count, 2 * size)[:, None]]
    return blocks, np.stack([gaussian, cosine, sine], axis=1).astype("float32")


def _down(planes: Tensor, count: int) -> Tensor:
    """Apply the first `count` of the `_filters` down (batch, height, planes, width).

    With this order of axes, each pass is one matrix product and nothing has to be transposed. On
    a CPU, that is faster than convolving so few channels. The result has all planes under the
    first filter, and then under the next.
    """
    _, height, depth, width = planes.shape
    blocks, filters = _filters(height)
    lines = ops.take(ops.reshape(planes, (-1, height, depth * width)), blocks.ravel(), axis=1)
    lines = ops.reshape(lines, (-1, blocks.shape[1], depth * width))
    lines = ops.matmul(filters[:, :count].reshape(1, -1, blocks.shape[1]), lines)
    return ops.reshape(lines, (-1, ceil_div(height, 2), count * depth, width))


def _across(planes: Tensor, count: int) -> Tensor:
    """Apply them across, with their results side by side.

    Gathering along the last axis is slow, so one matrix holds all of the blocks.
    """
    _, height, depth, width = planes.shape
    blocks, filters = _filters(width)
    matrix = np.einsum("ofp,bpw->wfbo", filters[:, :count], np.eye(width, dtype="float32")[blocks])
    lines = ops.matmul(ops.reshape(planes, (-1, width)), matrix.reshape(width, -1))
    return ops.reshape(lines, (-1, height, depth, count * ceil_div(width, 2)))


def _gabor(planes: Tensor) -> tuple[Tensor, Tensor]:
    """Halve some planes. Return them smoothed, and their squared moduli in each direction.

    The moduli of all planes come for 0 degrees, and then for 45, 90 and 135 degrees.
    """
    filtered = ops.split(_down(_across(planes, 3), 3), 3, axis=2)
    low, cosine, sine = (ops.split(x, 3, axis=3) for x in filtered)
    real = [low[1], cosine[1] - sine[2], cosine[0], cosine[1] + sine[2]]
    imaginary = [low[2], sine[1] + cosine[2], sine[0], sine[1] - cosine[2]]
    squares = [ops.square(ops.concatenate(parts, axis=2)) for parts in (real, imaginary)]
    return low[0], squares[0] + squares[1] + _NOISE**2


def _windows(side: int) -> np.ndarray:
    """Weigh the pixels along one side: a row for the whole side, and a row for its centre."""
    places = (np.arange(side) + 0.5) / side - 0.5
    weights = np.stack([np.ones(side), np.exp(-(places**2) / (2 * _CENTRE**2))])
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _means(planes: Tensor) -> Tensor:
    """Average (batch, height, planes, width) under each window, to (batch, windows, planes)."""
    _, height, depth, width = planes.shape
    lines = ops.matmul(_windows(height)[None], ops.reshape(planes, (-1, height, depth * width)))
    return ops.sum(ops.reshape(lines, (-1, 2, depth, width)) * _windows(width)[:, None], axis=3)


def _opponents(channels: int) -> np.ndarray:
    """A column for grey, and then one for each difference of colours."""
    columns = np.eye(channels) - 1 / channels
    columns[:, 0] = 1 / channels
    if channels == 3:
        columns[:, 1] = 1, -1, 0
    return columns.astype("float32")


def _mirrored_order(channels: int, view: int) -> list[int]:
    """For each map of `Wavelets`, find the map that has its statistics in a mirrored image."""
    turned = np.arange(_DIRECTIONS)
    if bool(view & 1) != bool(view & 2):
        turned = turned[[0, 3, 2, 1]]
    if view & 4:
        turned = turned[[2, 1, 0, 3]]
    order, planes = list(range(channels)), [0]
    for scale in range(_SCALES):
        first = len(order)
        order += [first + way * len(planes) + plane for way in turned.tolist() for plane in planes]
        planes = planes if scale else list(range(channels))
        planes = [*planes, *(len(planes) + turned)]
    return order


@keras.saving.register_keras_serializable("zach_keras")
class Wavelets(keras.layers.Layer):
    """Describes raw images by a small scattering transform (Bruna and Mallat, 2013).

    Complex Gabor filters in four directions are applied at four scales: to grey, from the second
    scale on to each difference of colours, and to the moduli that grey gave at the finer scales.
    Each modulus gives the logarithms of its mean and of its root mean square over its mean. Each
    channel gives its mean and the logarithm of its deviation. All are measured over the whole
    image and over its centre: 556 numbers for a colour image, and 452 for a grey one.

    Args:
        views: The features are averaged over these mirror images, at no cost; see `Views`.
    """

    def __init__(self, views: Sequence[int] = (0,), **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})
        self.views = tuple(views)

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        _, height, width, channels = inputs.shape
        if channels == 1:
            planes, energies = _gabor(ops.reshape(inputs, (-1, height, 1, width)))
        else:
            colours = ops.transpose(inputs, (0, 1, 3, 2))
            _, energies = _gabor(ops.mean(colours, axis=2, keepdims=True))
            planes = ops.matmul(_opponents(channels).T[None, None], _across(_down(colours, 1), 1))
        levels = _means(planes)
        variances = _means(ops.square(planes - ops.expand_dims(levels[:, :1], 3)))
        statistics = [ops.concatenate([levels / 64, ops.log(variances + 1) / 2], axis=1)]
        for scale in range(_SCALES):
            moduli = ops.sqrt(energies)
            means = ops.log(_means(moduli))
            statistics.append(ops.concatenate([means, ops.log(_means(energies)) / 2 - means], 1))
            if scale < _SCALES - 1:
                greys = np.arange(_DIRECTIONS, dtype="int32") * (moduli.shape[2] // _DIRECTIONS)
                of_grey = ops.take(moduli, greys, axis=2)
                planes, energies = _gabor(ops.concatenate([planes, of_grey], axis=2))
        maps = ops.concatenate(statistics, axis=2)
        orders = sorted({tuple(_mirrored_order(channels, view)) for view in self.views})
        mean = sum(ops.take(maps, np.array(order, "int32"), axis=2) for order in orders)
        return ops.reshape(mean / len(orders), (-1, 4 * maps.shape[2]))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], 4 * len(_mirrored_order(input_shape[-1], 0))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "views": list(self.views)}


@keras.saving.register_keras_serializable("zach_keras")
class MapStatistics(keras.layers.Layer):
    """Gives each channel's mean and deviation, over the whole feature map and over its centre."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{"dtype": "float32", **kwargs})

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor) -> Tensor:
        _, height, width, channels = inputs.shape
        windows = (_windows(height)[:, :, None] * _windows(width)[:, None]).reshape(1, 2, -1)
        places = ops.reshape(inputs, (-1, height * width, channels))
        means = ops.matmul(windows, places)
        variances = ops.relu(ops.matmul(windows, ops.square(places)) - ops.square(means))
        statistics = ops.concatenate([means, ops.sqrt(variances + 1e-4)], axis=1)
        return ops.reshape(statistics, (-1, 4 * channels))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape[0], 4 * input_shape[-1]
