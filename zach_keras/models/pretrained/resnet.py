"""ResNet-18 and ResNet-50, as timm builds them."""

from collections.abc import Sequence
from pathlib import Path

import keras
from keras import layers

from ...common import Tensor
from ..parts import IMAGENET_MEAN, IMAGENET_STD, classify, image_input, scaled_pixels
from .applications import KERAS_RESNET50
from .blocks import standard_input
from .checkpoints import NEW, loader


def _convolve(x: Tensor, width: int, size: int, strides: int, conv: str, norm: str) -> Tensor:
    """Convolve with PyTorch's padding on both sides. Keras's "same" pads one under a stride."""
    padding = "same" if strides == 1 else "valid"
    x = layers.ZeroPadding2D(size // 2)(x) if strides > 1 and size > 1 else x
    x = layers.Conv2D(width, size, strides, padding, use_bias=False, name=conv)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)


def _features(x: Tensor, depths: Sequence[int], bottleneck: bool) -> Tensor:
    x = layers.ReLU()(_convolve(x, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, depth in enumerate(depths, 1):
        for block in range(depth):
            name, strides = f"layer{stage}-{block}", 2 if stage > 1 and not block else 1
            width, y = 32 * 2**stage, x
            steps = [(width, 3, strides), (width, 3, 1)]
            steps = [(width, 1, 1), steps[0], (4 * width, 1, 1)] if bottleneck else steps
            for number, step in enumerate(steps, 1):
                y = layers.ReLU()(y) if number > 1 else y
                y = _convolve(y, *step, f"{name}-conv{number}", f"{name}-bn{number}")
            if x.shape[1:] != y.shape[1:]:
                skip = f"{name}-downsample"
                x = _convolve(x, y.shape[-1], 1, strides, f"{skip}-0", f"{skip}-1")
            x = layers.ReLU()(layers.Add()([x, y]))
    return layers.GlobalAveragePooling2D(name="pooling")(x)


def resnet18(
    input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9, resize: int | None = 160
) -> keras.Model:
    images = image_input(input_shape)
    x = scaled_pixels(images, resize, IMAGENET_MEAN, IMAGENET_STD, colour=True)
    return keras.Model(images, classify(_features(x, [2] * 4, False), num_classes), name="resnet18")


def resnet50(
    input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9, publisher: str = "timm"
) -> keras.Model:
    """Build ResNet-50 under Dense 128, as in the ZACH-ViT paper.

    The publishers stride in different layers.
    """
    if publisher not in ("timm", "keras"):
        raise ValueError(f'publisher must be "timm" or "keras", not {publisher!r}.')
    if publisher == "keras":
        return KERAS_RESNET50.build(input_shape, num_classes)
    images = image_input(input_shape)
    x = layers.Dense(128, "relu", name=NEW)(_features(standard_input(images), (3, 4, 6, 3), True))
    return keras.Model(images, classify(x, num_classes), name="resnet50")


def load_resnet50(model: keras.Model, path: Path | None) -> str:
    from_timm = loader("timm/resnet50.a1_in1k", licence="Apache-2.0")
    return (from_timm if model.name == "resnet50" else KERAS_RESNET50.load)(model, path)
