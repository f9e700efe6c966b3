"""Statistics of pixels and of batch norm, on the training images or on another site's."""

import itertools
from collections.abc import Iterable

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..inputs import kind_in, parts_of
from ..inputs.stores import Images, batches
from ..models.head import features_before
from ..models.parts import walk
from .pipeline import Batches, Order
from .tying import tie_statistics

NORM_BATCHES = 16
ADAPTATION_IMAGES = 256
MOST_SHARE, HALF_SHARE_AT = 0.7, 8
"""The weight of a site's statistics grows to `MOST_SHARE`, and is half that at so many images."""
_ADAPTATION_BATCH = 32


def channel_statistics(images: Images) -> dict[str, list[float]]:
    """Measure the mean and standard deviation of each channel, on a scale of 0-1."""
    images = parts_of(images).images
    sums = np.zeros((2, images.shape[-1]))
    for batch in batches(images, kind_in(images).rows_at_once(64)):
        pixels = batch.reshape(-1, images.shape[-1]) / 255
        sums += pixels.sum(axis=0), np.square(pixels).sum(axis=0)
    mean, square = sums / np.prod(images.shape[:-1])
    std = np.sqrt(np.maximum(square - mean**2, 255**-2))
    return {"mean": mean.round(6).tolist(), "std": std.round(6).tolist()}


def running_statistics(network: keras.Model) -> list[tuple[keras.Variable, float]]:
    """List the moving mean and variance of each batch norm that trains, with its momentum."""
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


def adapt_batch_norm(model: keras.Model, images: Images, strata: np.ndarray) -> bool:
    """Move batch norm towards another site in place, and say whether the model has any.

    Args:
        model: A model that takes raw pixels.
        images: The new site's images.
        strata: The images' predicted classes. Each is shown equally often, as in training, so a
            site's mix of classes is not taken for its scanner.
    """
    norms = (layer for layer in walk(model) if isinstance(layer, keras.layers.BatchNormalization))
    trained = [layer for layer in norms if layer.trainable]
    if not trained:
        return False
    upstream = features_before(model, trained[-1])  # Without a frozen backbone beside it.
    stem = keras.Model(upstream.input, trained[-1](upstream.output))
    variables = [variable for variable, _ in running_statistics(stem)]
    old = [variable.numpy() for variable in variables]
    order = Order(
        kind_in(images).batch_size(images, _ADAPTATION_BATCH), ADAPTATION_IMAGES, balanced=True
    )
    batches = Batches(images, np.zeros((len(strata), 1), "float32"), strata, order, seed=0)
    refresh_batch_norm(stem, batches.between(0, order.steps))
    share = MOST_SHARE * len(strata) / (len(strata) + HALF_SHARE_AT)
    for variable, before in zip(variables, old, strict=True):
        variable.assign(share * variable.numpy() + (1 - share) * before)
    for network in (layer for layer in walk(model) if isinstance(layer, keras.Model)):
        tie_statistics(network)
    return True
