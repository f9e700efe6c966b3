"""Networks of `keras.applications`, under average pooling, Dense 128 and the classifier."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import keras

from ...errors import InputError, arg
from ..parts import IMAGENET_MEAN, IMAGENET_STD, classify, image_input, walk
from .blocks import SIDE, standard_input

_HALF = (0.5,) * 3
_RAW = (1 / 255,) * 3


@dataclasses.dataclass(frozen=True)
class Application:
    """A network, and the input that its weights expect: `(pixels / 255 - mean) / std`."""

    name: str
    mean: Sequence[float]
    std: Sequence[float]
    bgr: bool = False

    def _backbone(self, weights: str | None) -> keras.Model:
        factory = getattr(keras.applications, self.name)
        return factory(include_top=False, weights=weights, input_shape=(SIDE, SIDE, 3))

    def build(
        self, input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9
    ) -> keras.Model:
        images = image_input(input_shape)
        x = standard_input(images, self.mean, self.std)
        x = self._backbone(None)(keras.ops.flip(x, axis=-1) if self.bgr else x)
        x = keras.layers.Dense(128, "relu")(keras.layers.GlobalAveragePooling2D()(x))
        return keras.Model(images, classify(x, num_classes), name=self.name.lower() + "_classifier")

    def load(self, model: keras.Model, path: Path | None) -> str:
        try:
            source = self._backbone(str(path or "imagenet"))
        except Exception as error:  # Keras raises a bare Exception when a download fails.
            raise InputError(
                f"Cannot get the pretrained weights of {self.name}: "
                f"{str(error).splitlines()[0][:300]}. Download its 'notop' .h5 file another way, "
                f"and give its path as {arg('weights')}."
            ) from error
        target = next(layer for layer in model.layers if isinstance(layer, keras.Model))
        for ours, theirs in zip(_learned(target), _learned(source), strict=True):
            ours.set_weights(theirs.get_weights())
        return f"keras.applications.{self.name}, ImageNet"


def _learned(model: keras.Model) -> list[keras.Layer]:
    skipped = keras.Model | keras.layers.Normalization
    return [layer for layer in walk(model) if layer.weights and not isinstance(layer, skipped)]


# Keras builds EfficientNet with one more scaling layer when it downloads weights than when it does
# not. Here its own normalisation stays neutral, and the record holds the whole scaling.
APPLICATIONS = {
    "mobilenet-v2": Application("MobileNetV2", _HALF, _HALF),
    "efficientnet-b0": Application(
        "EfficientNetB0", IMAGENET_MEAN, [s / 255 for s in IMAGENET_STD]
    ),
    "densenet121": Application("DenseNet121", IMAGENET_MEAN, IMAGENET_STD),
    "inception-v3": Application("InceptionV3", _HALF, _HALF),
    "convnext-tiny": Application("ConvNeXtTiny", (0, 0, 0), _RAW),
}
KERAS_RESNET50 = Application("ResNet50", [m / 255 for m in (123.68, 116.779, 103.939)], _RAW, True)
