"""Measuring the training images, and what a trained network makes of them."""

import itertools
from collections.abc import Iterable

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..inputs import kind_in, parts_of
from ..inputs.stores import Images, batches
from ..models.parts import walk

NORM_BATCHES = 16


def channel_statistics(images: Images) -> dict[str, list[float]]:
    """The mean and standard deviation of each channel, on a scale of 0-1."""
    images = parts_of(images).images
    sums = np.zeros((2, images.shape[-1]))
    for batch in batches(images, kind_in(images).rows_at_once(64)):
        pixels = batch.reshape(-1, images.shape[-1]) / 255
        sums += pixels.sum(axis=0), np.square(pixels).sum(axis=0)
    mean, square = sums / np.prod(images.shape[:-1])
    std = np.sqrt(np.maximum(square - mean**2, 255**-2))
    return {"mean": mean.round(6).tolist(), "std": std.round(6).tolist()}


def running_statistics(network: keras.Model) -> list[tuple[keras.Variable, float]]:
    """The moving mean and variance of each batch norm that trains, with its momentum."""
    return [
        (variable, layer.momentum)
        for layer in walk(network)
        if isinstance(layer, keras.layers.BatchNormalization) and layer.trainable
        for variable in (layer.moving_mean, layer.moving_variance)
    ]


def refresh_batch_norm(network: keras.Model, training: Iterable[tuple[Tensor, Tensor]]) -> None:
    """Replace the moving averages by plain means over some training batches.

    After few steps, or under a slow momentum, they describe earlier weights or their starting
    values. The network then ranks images well, and yet gives nearly all of them one class.
    """
    if not (statistics := running_statistics(network)):
        return
    zeros = [(variable, ops.zeros(variable.shape)) for variable, _ in statistics]
    by_batch = []
    for images, _ in itertools.islice(training, NORM_BATCHES):
        with keras.StatelessScope(zeros) as scope:
            network(ops.convert_to_tensor(np.asarray(images)), training=True)
        by_batch.append([ops.convert_to_numpy(scope.get_current_value(v)) for v, _ in statistics])
    for (variable, momentum), values in zip(statistics, zip(*by_batch, strict=True), strict=True):
        if momentum < 1:
            variable.assign(np.mean(values, axis=0) / (1 - momentum))
