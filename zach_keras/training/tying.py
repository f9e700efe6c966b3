"""Filters that are each other's mirror images, so that one view scores as all of them do.

Channel `c` of each layer is the left-right mirror of channel `c ^ 1`, and the up-down mirror of
`c ^ 2`. Mirroring an image then only mirrors the feature maps and swaps their channels, which the
pooling and a classifier with equal rows for such channels cannot see.

The layers stay plain convolutions. Their weights start tied, and each gradient is averaged with its
mirror images, which keeps them so.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor
from ..layers import PatchWhitening

LEFT_RIGHT, UP_DOWN = 1, 2
_SWAP_CHANNELS = keras.layers.Conv2D, keras.layers.BatchNormalization


class Ties:
    """The mirror image of each weight of a network that `can_tie`.

    Args:
        network: Its weights are those that are tied.
        mirrors: `LEFT_RIGHT`, `UP_DOWN` or both.
    """

    def __init__(self, network: keras.Model, mirrors: Sequence[int]) -> None:
        whitening, first, *middle, head = (layer for layer in network.layers if layer.weights)
        self.mirrors, self.first = mirrors, first.kernel
        self.has_odd_components = whitening.size > 1
        self.weights = [
            *first.weights,
            *(w for layer in middle for w in layer.weights),
            head.kernel,
        ]

    def _mirrored(self, value: Tensor, weight: Any, mirror: int) -> Tensor:
        def swapped(x: Tensor, axis: int) -> Tensor:
            return ops.take(x, np.arange(x.shape[axis]) ^ mirror, axis=axis)

        if len(weight.shape) < 4:
            return swapped(value, 0)
        value = swapped(ops.flip(value, axis=1 if mirror == LEFT_RIGHT else 0), 3)
        if weight is not self.first:
            return swapped(value, 2)
        # A mirror changes the sign of some of the whitening's components; see its `adapt`.
        odd = (np.arange(weight.shape[2]) & mirror > 0) & self.has_odd_components
        return value * np.where(odd, -1, 1).astype("float32")[:, None]

    def averaged(self, value: Tensor, weight: Any) -> Tensor:
        """The mean of a weight's value or gradient and its mirror images."""
        if any(weight is tied for tied in self.weights):
            for mirror in self.mirrors:
                value = (value + self._mirrored(value, weight, mirror)) / 2
        return value

    def tie(self, keep_scale: bool = False) -> None:
        """Change the weights in place. `keep_scale` is for random ones, which averaging shrinks."""
        for weight in self.weights:
            gain = 2 ** (len(self.mirrors) / 2) if keep_scale and len(weight.shape) > 1 else 1
            weight.assign(gain * self.averaged(ops.convert_to_tensor(weight), weight))

    def hold(self) -> bool:
        """Whether the kernels are tied, as a user's own optimiser would not have left them."""
        kernels = ((ops.convert_to_tensor(w), w) for w in self.weights if len(w.shape) > 1)
        return all(np.allclose(self.averaged(*pair), pair[0], atol=1e-3) for pair in kernels)


def tie_statistics(network: keras.Model) -> tuple[int, ...]:
    """Share batch norm's statistics between tied filters, and return the mirrors that tie them."""
    possible = (LEFT_RIGHT, UP_DOWN) if can_tie(network) else ()
    if mirrors := tuple(mirror for mirror in possible if Ties(network, [mirror]).hold()):
        Ties(network, mirrors).tie()
    return mirrors


def can_tie(network: keras.Model) -> bool:
    """Whether it is `compact_cnn` on flat images, without an encoder, positions or odd sizes."""
    weighted = [layer for layer in network.layers if layer.weights]
    if network.name != "compact_cnn" or not isinstance(whitening := weighted[0], PatchWhitening):
        return False
    margins, stem = map(whitening.padding, network.input_shape[1:3]), weighted[1:-1]
    return (
        whitening.centred
        and all(before == after for before, after in margins)
        and bool(stem)
        and all(isinstance(x, _SWAP_CHANNELS) and x.weights[0].shape[-1] % 4 == 0 for x in stem)
    )
