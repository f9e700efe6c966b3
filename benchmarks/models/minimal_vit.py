"""The small standard ViT that the ZACH-ViT paper compares with."""

from collections.abc import Sequence

import keras

from zach_keras.layers import PatchEmbedding
from zach_keras.models.parts import classify, image_input, scaled_pixels

from .vit_tiny import transformer


def minimal_vit(input_shape: Sequence[int] = (224, 224, 3), num_classes: int = 9) -> keras.Model:
    """Build a ViT with 16 px patches at 224 px, a [CLS] token, and three blocks 128 wide."""
    images = image_input(input_shape)
    tokens = PatchEmbedding(128, 16, 224, name="embedding")(scaled_pixels(images))
    features = transformer(tokens, depth=3, heads=4, ratio=3)
    return keras.Model(images, classify(features, num_classes), name="minimal_vit")
