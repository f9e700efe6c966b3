"""From pixels to patch tokens."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


def enlargement_matrix(patch_size: int, factor: int) -> np.ndarray:
    """Bilinear weights from a window of source pixels to one side of an enlarged patch.

    The window holds the `patch_size / factor` pixels under the patch and one more on each side.
    """
    centres = (np.arange(patch_size) + 0.5) / factor + 0.5
    window = np.arange(patch_size // factor + 2)
    return np.maximum(0, 1 - np.abs(centres[:, None] - window)).astype("float32")


def _repeat_edges(images: Tensor) -> Tensor:
    images = ops.concatenate([images[:, :1], images, images[:, -1:]], axis=1)
    return ops.concatenate([images[:, :, :1], images, images[:, :, -1:]], axis=2)


@keras.saving.register_keras_serializable("zach_keras")
class PatchEmbedding(keras.layers.Layer):
    """Resizes images, cuts them into patches row by row, and applies one Dense layer to each.

    Grey images count as three equal channels. When the resize is an enlargement by a whole factor
    that divides the patch size, the enlarged image is never made: interpolation is folded into the
    kernel. The trained variable is the full-size kernel either way.

    Args:
        units: Width of a token.
        patch_size: Side of a patch, in pixels after the resize.
        resize: Size of the bilinear resize, as one side or (height, width); None for no resize.
        activation: Applied to the tokens.
        fold: Set to False to make the enlarged image even where it could be folded.
    """

    def __init__(
        self,
        units: int,
        patch_size: int = 16,
        resize: int | Sequence[int] | None = None,
        activation: str | None = None,
        fold: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if patch_size < 1:
            raise ValueError(f"patch_size must be at least 1, not {patch_size}.")
        self.units = units
        self.patch_size = patch_size
        self.resize = (resize, resize) if isinstance(resize, int) else resize
        self.activation = activation
        self.fold = fold

    def _grid(self, input_shape: tuple) -> tuple[int, int]:
        patch = self.patch_size
        height, width = self.resize or input_shape[1:3]
        for side in (height, width):
            if side < patch or side % patch:
                below = max(1, side // patch) * patch
                raise ValueError(
                    f"{height} x {width} images do not split into {patch} px patches. Give a "
                    f"`resize` that is a multiple of {patch}, such as {below} or {below + patch}."
                )
        return height // patch, width // patch

    def build(self, input_shape: tuple) -> None:
        self._grid(input_shape)
        _, height, width, channels = input_shape
        self.channels = 3 if channels == 1 else channels
        self.kernel = self.add_weight(
            shape=(self.patch_size**2 * self.channels, self.units),
            initializer="glorot_uniform",
            name="kernel",
        )
        self.bias = self.add_weight(shape=(self.units,), initializer="zeros", name="bias")
        new_height, new_width = self.resize or (height, width)
        self.resizes = (new_height, new_width) != (height, width)
        self.factors = (new_height // height, new_width // width)
        self.folded = (
            self.fold
            and self.resizes
            and new_height % height == new_width % width == 0
            and all(self.patch_size % factor == 0 for factor in self.factors)
        )

    def _folded_kernel(self, kernel: Tensor) -> Tensor:
        patch = self.patch_size
        rows, columns = (enlargement_matrix(patch, factor) for factor in self.factors)
        weights = ops.convert_to_tensor(np.kron(rows, columns).T)
        small = ops.matmul(ops.cast(weights, kernel.dtype), ops.reshape(kernel, (patch**2, -1)))
        return ops.reshape(small, (rows.shape[1], columns.shape[1], self.channels, self.units))

    def call(self, inputs: Tensor) -> Tensor:
        patch = self.patch_size
        kernel = ops.reshape(self.kernel, (patch, patch, self.channels, self.units))
        strides = (patch, patch)
        if self.folded:
            inputs, kernel = _repeat_edges(inputs), self._folded_kernel(kernel)
            strides = (patch // self.factors[0], patch // self.factors[1])
        elif self.resizes:
            inputs = ops.cast(ops.image.resize(inputs, tuple(self.resize or ())), kernel.dtype)
        if inputs.shape[-1] == 1:
            kernel = ops.sum(kernel, axis=2, keepdims=True)
        grid = ops.conv(inputs, kernel, strides, data_format="channels_last") + self.bias
        tokens = ops.reshape(grid, (-1, grid.shape[1] * grid.shape[2], self.units))
        return keras.activations.get(self.activation)(tokens)

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        rows, columns = self._grid(input_shape)
        return (input_shape[0], rows * columns, self.units)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "patch_size": self.patch_size,
            "resize": self.resize,
            "activation": self.activation,
            "fold": self.fold,
        }
