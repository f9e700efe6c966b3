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
from keras import layers, ops

from ..common import Tensor
from ..layers import PatchWhitening

LEFT_RIGHT, UP_DOWN = 1, 2


class Ties:
    """The mirror image of each weight of a network that `can_tie`.

    Args:
        network: The network whose weights are tied.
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
        """Average a weight's value or gradient with its mirror images."""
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
        """Tell whether the kernels are still tied. A user's own optimiser unties them."""
        kernels = ((ops.convert_to_tensor(w), w) for w in self.weights if len(w.shape) > 1)
        return all(np.allclose(self.averaged(*pair), pair[0], atol=1e-3) for pair in kernels)


def tie_statistics(network: keras.Model) -> tuple[int, ...]:
    """Share batch norm's statistics between tied filters, and return the mirrors that tie them."""
    possible = (LEFT_RIGHT, UP_DOWN) if can_tie(network) else ()
    mirrors = tuple(mirror for mirror in possible if Ties(network, [mirror]).hold())
    if mirrors:
        Ties(network, mirrors).tie()
    return mirrors


def can_tie(network: keras.Model) -> bool:
    """Tell whether tied weights would make a network answer alike for mirror images.

    It must start with a `PatchWhitening` and end in a Dense layer, and every step between them
    must treat both edges alike. `compact_cnn` on flat images does, without an encoder, positions
    or odd sizes.
    """
    _, *steps = getattr(network, "operations", [None])
    if len(steps) < 3:
        return False
    whitening, first, *middle, classifier = steps
    if not isinstance(whitening, PatchWhitening) or not whitening.centred:
        return False
    margins = map(whitening.padding, network.input_shape[1:3])
    return (
        all(before == after for before, after in margins)
        and type(first) is layers.Conv2D
        and type(classifier) is layers.Dense
        and all(map(_keeps_mirrors, (first, *middle)))
    )


def _keeps_mirrors(step: Any) -> bool:
    """Tell whether a step only mirrors and swaps its output when its input is mirrored."""
    kind = type(step)
    if kind is layers.Conv2D:
        is_plain = step.groups == 1 and step.dilation_rate == (1, 1)
        return is_plain and step.filters % 4 == 0 and _is_centred(step, step.kernel_size)
    if kind is layers.MaxPooling2D:
        return _is_centred(step, step.pool_size)
    if kind is layers.Reshape:  # From a grid to tokens, which only a pooling can then read.
        return len(step.output.shape) == 3 and step.output.shape[-1] == step.input.shape[-1]
    if kind is layers.MaxPooling1D:
        return step.pool_size[0] == step.input.shape[1]
    if kind is layers.Flatten:
        return step.output.shape[-1] == step.input.shape[-1]
    if kind is layers.Rescaling:
        return np.ndim(step.scale) == np.ndim(step.offset) == 0
    if kind in (layers.BatchNormalization, layers.Concatenate):
        return step.axis == -1
    return kind in (layers.ReLU, layers.GlobalAveragePooling1D, layers.GlobalAveragePooling2D)


def _is_centred(layer: keras.Layer, window: Sequence[int]) -> bool:
    """Tell whether a layer's windows lie alike from both ends of each side."""
    sides = zip(layer.input.shape[1:3], layer.output.shape[1:3], window, layer.strides, strict=True)
    overhangs = [(count - 1) * stride + size - side for side, count, size, stride in sides]
    return all(overhang >= 0 and overhang % 2 == 0 for overhang in overhangs)
