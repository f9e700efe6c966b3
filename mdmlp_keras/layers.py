"""MDMLP's layers. Tokens keep the shape (batch, height, width, channel, dim)."""

import math
from typing import Any

import keras
from keras import ops

from .types import Tensor

EPSILON = 1e-5

AXES = {"height": 1, "width": 2, "channel": 3, "dim": 4}


@keras.saving.register_keras_serializable("mdmlp_keras")
def gelu(x: Tensor) -> Tensor:
    """Exact GELU. Keras's own is written with `erfc`, which ONNX lacks.

    Example:
        >>> round(float(mk.gelu(np.float32(1))), 4)
        0.8413
    """
    return 0.5 * x * (1 + ops.erf(x * math.sqrt(0.5)))


def torch_uniform(fan_in: int) -> keras.initializers.Initializer:
    """PyTorch's start for a linear layer's kernel and bias."""
    return keras.initializers.RandomUniform(-(fan_in**-0.5), fan_in**-0.5)


class AxisMLP(keras.layers.Layer):
    """The weights and the arithmetic of two Dense layers along any axis."""

    def add_mlp(self, length: int, hidden: int, **initializers: Any) -> None:
        shapes = {
            "kernel_1": (length, hidden),
            "bias_1": (hidden,),
            "kernel_2": (hidden, length),
            "bias_2": (length,),
        }
        self.kernel_1, self.bias_1, self.kernel_2, self.bias_2 = (
            self.add_weight(
                shape=shape,
                initializer=initializers.get(
                    name, torch_uniform(hidden if "2" in name else length)
                ),
                name=name,
            )
            for name, shape in shapes.items()
        )

    def mix(self, x: Tensor, axis: int, drop: Any = lambda x: x, last: Any = gelu) -> Tensor:
        """Apply Dense, GELU, Dense and `last` along one axis.

        That axis is moved to the front, so each product is one plain matrix product with long
        rows, and the wide hidden tensor is never transposed.
        """
        shape, length = tuple(x.shape[1:]), x.shape[axis]
        if axis == len(shape):
            hidden = drop(
                gelu(ops.matmul(ops.reshape(x, (-1, length)), self.kernel_1) + self.bias_1)
            )
            return ops.reshape(
                drop(last(ops.matmul(hidden, self.kernel_2) + self.bias_2)), (-1, *shape)
            )
        after = math.prod(shape[axis:])
        x = ops.reshape(ops.transpose(ops.reshape(x, (-1, length, after)), (1, 0, 2)), (length, -1))
        for kernel, bias, activation in (
            (self.kernel_1, self.bias_1, gelu),
            (self.kernel_2, self.bias_2, last),
        ):
            x = drop(activation(ops.matmul(ops.transpose(kernel), x) + ops.expand_dims(bias, 1)))
        x = ops.transpose(ops.reshape(x, (length, -1, after)), (1, 0, 2))
        return ops.reshape(x, (-1, *shape))


@keras.saving.register_keras_serializable("mdmlp_keras")
class MDLayer(AxisMLP):
    """LayerNorm over the last axis, an MLP along `axis`, and one residual around both.

    Args:
        axis: Any axis but the batch: a number, or "height", "width", "channel" or "dim" for 1-4.
        expansion: The hidden width, as a multiple of the axis's length.
        dropout: The rate after each Dense layer.
        hidden_units: A hidden width to use instead of `expansion`.
        final_gelu: MDMLP has a GELU after the second Dense layer too; MLP-Mixer has not.

    Example:
        >>> tuple(mk.MDLayer("height")(np.ones((1, 4, 5, 8))).shape)
        (1, 4, 5, 8)
    """

    def __init__(
        self,
        axis: int | str = -1,
        expansion: int = 4,
        dropout: float = 0.0,
        hidden_units: int | None = None,
        final_gelu: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if isinstance(axis, str) and axis not in AXES:
            raise ValueError(f"axis must be a number or one of {', '.join(AXES)}, not {axis!r}.")
        self.axis = AXES[axis] if isinstance(axis, str) else axis
        self.expansion = expansion
        self.dropout = dropout
        self.hidden_units = hidden_units
        self.final_gelu = final_gelu
        self.norm = keras.layers.LayerNormalization(
            epsilon=EPSILON, dtype=self.dtype_policy, name="norm"
        )
        self.drop = keras.layers.Dropout(dropout, dtype=self.dtype_policy)

    def build(self, input_shape: tuple) -> None:
        if not 0 < abs(self.axis) < len(input_shape) or None in input_shape[1:]:
            raise ValueError(
                f"MDLayer cannot mix axis {self.axis} of {input_shape}. It needs an axis other "
                "than the batch, and known sizes."
            )
        self.norm.build(input_shape)
        length = input_shape[self.axis]
        self.add_mlp(length, self.hidden_units or self.expansion * length)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return inputs + self.mix(
            self.norm(inputs),
            self.axis % len(inputs.shape),
            lambda x: self.drop(x, training=training),
            gelu if self.final_gelu else lambda x: x,
        )

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        names = ("axis", "expansion", "dropout", "hidden_units", "final_gelu")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}


class _Block(keras.layers.Layer):
    """A block that applies several `MDLayer`s in turn."""

    mixers: list[MDLayer]

    def __init__(self, expansion: int = 4, dropout: float = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.expansion = expansion
        self.dropout = dropout

    def _add(self, input_shape: tuple, layers: dict[str, dict[str, Any]]) -> None:
        shared = {"expansion": self.expansion, "dropout": self.dropout, "dtype": self.dtype_policy}
        self.mixers = [MDLayer(name=name, **shared, **own) for name, own in layers.items()]
        for layer in self.mixers:
            layer.build(input_shape)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        for layer in self.mixers:
            inputs = layer(inputs, training=training)
        return inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "expansion": self.expansion, "dropout": self.dropout}


@keras.saving.register_keras_serializable("mdmlp_keras")
class MDBlock(_Block):
    """Four `MDLayer`s: along height, width, channel and dim. Arguments are as for `MDLayer`.

    Example:
        >>> tuple(mk.MDBlock()(np.ones((1, 4, 4, 3, 8))).shape)
        (1, 4, 4, 3, 8)
    """

    def build(self, input_shape: tuple) -> None:
        self._add(input_shape, {name: {"axis": name} for name in AXES})


@keras.saving.register_keras_serializable("mdmlp_keras")
class MixerBlock(_Block):
    """MLP-Mixer's block on (batch, tokens, dim). Its token MLP is half as wide as `dim`.

    Example:
        >>> tuple(mk.MixerBlock()(np.ones((1, 16, 8))).shape)
        (1, 16, 8)
    """

    def build(self, input_shape: tuple) -> None:
        tokens = {"axis": 1, "hidden_units": max(1, input_shape[-1] // 2), "final_gelu": False}
        self._add(input_shape, {"tokens": tokens, "dim": {"axis": 2, "final_gelu": False}})


@keras.saving.register_keras_serializable("mdmlp_keras")
class OverlapPatchEmbedding(keras.layers.Layer):
    """Maps images to (batch, rows, columns, channel, dim) by one Dense layer for all channels.

    Args:
        dim: Width of a token.
        patch_size: Side of a patch.
        overlap: Pixels that neighbouring patches share.

    Example:
        >>> tuple(mk.OverlapPatchEmbedding(dim=16)(np.ones((1, 8, 8, 3))).shape)
        (1, 3, 3, 3, 16)
    """

    def __init__(self, dim: int = 64, patch_size: int = 4, overlap: int = 2, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not 0 <= overlap < patch_size:
            raise ValueError(f"overlap must be from 0 to patch_size - 1, not {overlap}.")
        self.dim = dim
        self.patch_size = patch_size
        self.overlap = overlap

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        batch, height, width, channels = input_shape
        patch, stride = self.patch_size, self.patch_size - self.overlap
        for side in (height, width):
            if side < patch or (side - patch) % stride:
                below = patch + max(0, side - patch) // stride * stride
                raise ValueError(
                    f"Patches of {patch} px at stride {stride} do not fit a side of {side} px. "
                    f"Use a size such as {below} or {below + stride}, or give `resize`."
                )
        rows, columns = ((side - patch) // stride + 1 for side in (height, width))
        return (batch, rows, columns, channels, self.dim)

    def build(self, input_shape: tuple) -> None:
        self.compute_output_shape(input_shape)
        pixels = self.patch_size**2
        self.kernel = self.add_weight(
            shape=(pixels, self.dim), initializer=torch_uniform(pixels), name="kernel"
        )
        self.bias = self.add_weight(
            shape=(self.dim,), initializer=torch_uniform(pixels), name="bias"
        )

    def call(self, inputs: Tensor) -> Tensor:
        _, rows, columns, channels, dim = self.compute_output_shape(tuple(inputs.shape))
        planes = ops.reshape(ops.transpose(inputs, (0, 3, 1, 2)), (-1, *inputs.shape[1:3], 1))
        kernel = ops.reshape(self.kernel, (self.patch_size, self.patch_size, 1, dim))
        x = ops.conv(planes, kernel, self.patch_size - self.overlap, data_format="channels_last")
        x = ops.transpose(
            ops.reshape(x + self.bias, (-1, channels, rows * columns, dim)), (0, 2, 1, 3)
        )
        return ops.reshape(x, (-1, rows, columns, channels, dim))

    def get_config(self) -> dict[str, Any]:
        names = ("dim", "patch_size", "overlap")
        return {**super().get_config(), **{name: getattr(self, name) for name in names}}
