"""The start of MobileNetV4-Conv-Small (Qin et al., 2024), as timm builds it, frozen."""

from collections.abc import Sequence
from pathlib import Path

import keras
from keras import layers

from ...common import Tensor
from ...errors import InputError
from ...files import PathLike
from ...layers import MapStatistics
from ..copying import precision_policy
from ..parts import IMAGENET_MEAN, IMAGENET_STD, image_input, scaled_pixels
from .checkpoints import loader

SIDE = 160
"""Images are resized to a square of this side."""

_load = loader("timm/mobilenetv4_conv_small.e2400_r224_in1k", licence="Apache-2.0")


def _convolve(
    x: Tensor,
    names: tuple[str, str],
    width: int | None,
    size: int,
    strides: int = 1,
    relu: bool = True,
) -> Tensor:
    """A convolution and its batch norm, with these names. Without a width, it is depthwise."""
    padding = "same" if strides == 1 else "valid"
    if strides > 1:  # PyTorch pads both sides, where Keras's "same" pads one under a stride.
        x = layers.ZeroPadding2D(size // 2)(x)
    if width is None:
        x = layers.DepthwiseConv2D(size, strides, padding, use_bias=False, name=names[0])(x)
    else:
        x = layers.Conv2D(width, size, strides, padding, use_bias=False, name=names[0])(x)
    x = layers.BatchNormalization(epsilon=1e-5, name=names[1])(x)
    return layers.ReLU()(x) if relu else x


def _bottleneck(
    x: Tensor, name: str, width: int, expansion: int, first: int, middle: int, strides: int = 1
) -> Tensor:
    """A universal inverted bottleneck. `first` and `middle` are its depthwise sizes, or 0."""

    def names(part: str) -> tuple[str, str]:
        return f"{name}-{part}-conv", f"{name}-{part}-bn"

    y = _convolve(x, names("dw_start"), None, first, relu=False) if first else x
    y = _convolve(y, names("pw_exp"), expansion * x.shape[-1], 1)
    y = _convolve(y, names("dw_mid"), None, middle, strides) if middle else y
    y = _convolve(y, names("pw_proj"), width, 1, relu=False)
    return layers.Add()([x, y]) if x.shape[1:] == y.shape[1:] else y


def _stages(x: Tensor) -> list[Tensor]:
    """The feature maps of the first convolution, and of the three stages after it."""
    maps = [_convolve(x, ("conv_stem", "bn1"), 32, 3, 2)]
    for stage, (inner, width) in enumerate(((32, 32), (96, 64))):
        first, second = (f"blocks-{stage}-{block}" for block in range(2))
        x = _convolve(maps[-1], (f"{first}-conv", f"{first}-bn1"), inner, 3, 2)
        maps.append(_convolve(x, (f"{second}-conv", f"{second}-bn1"), width, 1))
    x = _bottleneck(maps[-1], "blocks-2-0", 96, 3, first=5, middle=5, strides=2)
    for block in range(1, 5):
        x = _bottleneck(x, f"blocks-2-{block}", 96, 2, first=0, middle=3)
    return [*maps, _bottleneck(x, "blocks-2-5", 96, 4, first=3, middle=0)]


def pretrained_stem(input_shape: Sequence[int], weights: PathLike) -> tuple[keras.Model, str]:
    """Build the model from raw pixels to features, and say where its weights came from.

    Args:
        input_shape: (height, width, channels), with one channel or three.
        weights: "pretrained", or a local copy of the publisher's `model.safetensors`.
    """
    path = None if weights == "pretrained" else Path(weights)
    if path and not path.is_file():
        raise InputError(f"There is no weights file at {path}.")
    if (channels := input_shape[-1]) not in (1, 3):
        raise InputError(f"The pretrained weights take 1 or 3 channels, not {channels}.")
    with precision_policy("float32"):
        images = image_input(input_shape)
        maps = _stages(scaled_pixels(images, SIDE, IMAGENET_MEAN, IMAGENET_STD, colour=True))
        features = layers.Concatenate()([MapStatistics()(one) for one in maps])
    stem = keras.Model(images, features, name="mobilenet_v4")
    stem.trainable = False
    try:
        return stem, _load(stem, path)
    except ValueError as error:
        reason = str(error).strip().splitlines()[0][:300]
        raise InputError(f"{path} does not hold MobileNetV4-Conv-Small: {reason}") from error
