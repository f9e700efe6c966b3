"""ResNet-18, as timm builds it."""

from collections.abc import Sequence

import keras
from keras import layers

from ...common import Tensor
from ..parts import IMAGENET_MEAN, IMAGENET_STD, classify, image_input, scaled_pixels


def _convolve(x: Tensor, width: int, size: int, strides: int, conv: str, norm: str) -> Tensor:
    """PyTorch pads both sides, where Keras's "same" pads one under a stride."""
    padding = "same" if strides == 1 else "valid"
    x = layers.ZeroPadding2D(size // 2)(x) if strides > 1 and size > 1 else x
    x = layers.Conv2D(width, size, strides, padding, use_bias=False, name=conv)(x)
    return layers.BatchNormalization(momentum=0.9, epsilon=1e-5, name=norm)(x)


def resnet18(
    input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9, resize: int | None = 160
) -> keras.Model:
    images = image_input(input_shape)
    x = scaled_pixels(images, resize, IMAGENET_MEAN, IMAGENET_STD, colour=True)
    x = layers.ReLU()(_convolve(x, 64, 7, 2, "conv1", "bn1"))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    for stage, width in enumerate((64, 128, 256, 512), 1):
        for block in range(2):
            name, strides = f"layer{stage}-{block}", 2 if stage > 1 and not block else 1
            y = layers.ReLU()(_convolve(x, width, 3, strides, f"{name}-conv1", f"{name}-bn1"))
            y = _convolve(y, width, 3, 1, f"{name}-conv2", f"{name}-bn2")
            if strides > 1:
                x = _convolve(x, width, 1, 2, f"{name}-downsample-0", f"{name}-downsample-1")
            x = layers.ReLU()(layers.Add()([x, y]))
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, classify(x, num_classes), name="resnet18")
