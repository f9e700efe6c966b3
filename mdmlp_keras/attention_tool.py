"""MDAttnTool: a learned weight for each pixel, which can be drawn."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from .layers import EPSILON, AxisMLP
from .types import Tensor


class _Branch(AxisMLP):
    """LayerNorm and an MLP, both along one axis of an image."""

    def __init__(self, axis: int, hidden_units: int, last_bias: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis, self.hidden_units, self.last_bias = axis, hidden_units, last_bias
        self.norm = keras.layers.LayerNormalization(
            axis, EPSILON, dtype=self.dtype_policy, name="norm"
        )

    def build(self, input_shape: tuple) -> None:
        self.norm.build(input_shape)
        # The authors start both kernels at zero, which gives all hidden units one gradient for
        # ever. A random first kernel leaves the first output as it is.
        starts = {"bias_1": "ones", "kernel_2": "zeros", "bias_2": self.last_bias}
        self.add_mlp(input_shape[self.axis], self.hidden_units, **starts)

    def call(self, inputs: Tensor) -> Tensor:
        return self.mix(self.norm(inputs), self.axis)


@keras.saving.register_keras_serializable("mdmlp_keras")
class MDAttnTool(keras.layers.Layer):
    """Multiplies normalised images (batch, height, width, channels) by a learned map V.

    Args:
        hidden_units: Width of its two MLPs.
        start_at_one: If False, V is the authors': the channel mean of the image after two residual
            MLPs, which starts at mean(x) + 1.68. If True, V is 1 plus the channel mean of what the
            MLPs add, which starts at 0.

    Example:
        >>> tuple(mk.MDAttnTool()(np.ones((1, 8, 8, 3))).shape)
        (1, 8, 8, 3)
    """

    def __init__(self, hidden_units: int = 8, start_at_one: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.hidden_units = hidden_units
        self.start_at_one = start_at_one
        bias = "zeros" if start_at_one else "ones"
        self.mixers = [
            _Branch(axis, hidden_units, bias, dtype=self.dtype_policy, name=name)
            for axis, name in ((1, "height"), (2, "width"))
        ]
        self.listener: Callable[[Tensor], None] | None = None

    def build(self, input_shape: tuple) -> None:
        if len(input_shape) != 4 or None in input_shape[1:]:
            raise ValueError(f"MDAttnTool takes images of one known size, not {input_shape}.")
        for layer in self.mixers:
            layer.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        added = self.mixers[0](inputs)
        added = added + self.mixers[1](inputs + added)
        weights = ops.mean(added + (1 if self.start_at_one else inputs), axis=-1, keepdims=True)
        if self.listener is not None:
            self.listener(weights[..., 0])
        return weights * inputs

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        own = {"hidden_units": self.hidden_units, "start_at_one": self.start_at_one}
        return {**super().get_config(), **own}


def normalisation(
    mean: Sequence[float] | float | None, std: Sequence[float] | float | None, channels: int
) -> tuple[np.ndarray, np.ndarray]:
    """Give the scale and offset of `(pixels / 255 - mean) / std`."""
    centre, spread = np.ravel(0 if mean is None else mean), np.ravel(1 if std is None else std)
    if not {len(centre), len(spread)} <= {1, channels} or (spread <= 0).any():
        raise ValueError(f"mean and std need 1 or {channels} values each, and std must be above 0.")
    return np.resize(1 / (255 * spread), channels), np.resize(-centre / spread, channels)


def attach_attention_tool(
    model: keras.Model,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    start_at_one: bool = True,
    raw_pixels: bool = True,
) -> keras.Model:
    """Put the tool in front of any image model. By default no prediction changes until trained.

    Args:
        model: Has one input of a known size. Its weights are shared with the result.
        mean: The tool sees `(pixels / 255 - mean) / std`; the model gets pixels back.
        std: See `mean`.
        start_at_one: See `MDAttnTool`.
        raw_pixels: False if the model's input is normalised already.

    Example:
        >>> mk.attach_attention_tool(zk.zach_vit_plus((8, 8, 3), 2)).output_shape
        (None, 2)
    """
    x = images = keras.Input(model.input_shape[1:], name="images")
    tool = MDAttnTool(start_at_one=start_at_one, dtype="float32", name="attention_tool")
    if raw_pixels:
        scale, offset = normalisation(mean, std, images.shape[-1])
        x = tool(keras.layers.Rescaling(scale.tolist(), offset.tolist(), dtype="float32")(x))
        x = keras.layers.Rescaling(
            (1 / scale).tolist(), (-offset / scale).tolist(), dtype="float32"
        )(x)
    else:
        x = tool(x)
    return keras.Model(images, model(x), name=f"{model.name}_with_attention_tool")


def _tools(layer: keras.Layer) -> Iterator[MDAttnTool]:
    if isinstance(layer, MDAttnTool):
        yield layer
    for inner in getattr(layer, "layers", ()):
        yield from _tools(inner)


def attention_maps(model: keras.Model, images: Any, batch_size: int = 16) -> np.ndarray:
    """Compute the maps V (count, height, width) that a model's tool gives these inputs.

    Example:
        >>> network = mk.mdmlp((8, 8, 3), 2, depth=1, attention_tool=True)
        >>> mk.attention_maps(network, images[:2]).shape
        (2, 8, 8)
    """
    tool = next(_tools(model), None)
    if tool is None:
        raise ValueError("This model has no MDAttnTool. Add one with attach_attention_tool.")
    maps: list[np.ndarray] = []
    tool.listener = lambda found: maps.append(ops.convert_to_numpy(ops.cast(found, "float32")))
    try:
        for start in range(0, len(images), batch_size):
            model(np.asarray(images[start : start + batch_size], "float32"), training=False)
    finally:
        tool.listener = None
    return np.concatenate(maps)
