"""AS-MLP-T (Lian et al., 2022): MLPs on channels that were shifted along each axis."""

from collections.abc import Sequence

import keras

from mdmlp_keras import gelu
from zach_keras.common import Tensor
from zach_keras.layers.mixing import AxialShift
from zach_keras.models.mdmlp import Channels, patch_for
from zach_keras.models.parts import add, image_input

from .blocks import dense, feed_forward, patch_grid, pooled_model


def _norm(x: Tensor) -> Tensor:
    return keras.layers.GroupNormalization(1, epsilon=1e-5)(x)


def _axial_shift(x: Tensor) -> Tensor:
    dim = x.shape[-1]
    x = keras.layers.Activation(gelu)(_norm(dense(x, dim)))
    across, down = (dense(AxialShift(axis)(x), dim, gelu) for axis in (2, 1))
    return dense(_norm(add(across, down)), dim)


def _merge(x: Tensor) -> Tensor:
    """Join each 2 x 2 block of tokens into one of twice the width."""
    _, height, width, dim = x.shape
    x = keras.layers.Permute((1, 3, 2, 4))(
        keras.layers.Reshape((height // 2, 2, width // 2, 2 * dim))(x)
    )
    x = keras.layers.Reshape((height // 2, width // 2, 4 * dim))(x)
    return dense(_norm(x), 2 * dim, use_bias=False)


def as_mlp(
    input_shape: Sequence[int] = (32, 32, 3),
    num_classes: int = 10,
    mean: Channels = None,
    std: Channels = None,
    depths: Sequence[int] = (2, 2, 6, 2),
) -> keras.Model:
    images = image_input(input_shape)
    patch = patch_for(input_shape, 2, 7)
    x = _norm(patch_grid(images, patch, 96, mean, std, multiple=2 ** (len(depths) - 1)))
    for stage, depth in enumerate(depths):
        x = _merge(x) if stage else x
        for _ in range(depth):
            x = add(x, _axial_shift(_norm(x)))
            x = add(x, feed_forward(_norm(x), 4))
    return pooled_model(images, _norm(x), num_classes, "as_mlp")
