"""The one resize and grey conversion, shared by training, prediction and serving."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ...training.augment import LUMA
from ..stores import Images, batches, on_disk

Tensor = Any


def resize(images: Tensor, size: Sequence[int]) -> Tensor:
    """Stretch to (height, width): bilinear, with anti-aliasing. The result is float32."""
    with tf.device("CPU"):
        return tf.image.resize(images, size, "bilinear", antialias=True)


def with_channels(images: np.ndarray, channels: int) -> np.ndarray:
    if images.shape[-1] == channels:
        return images
    if channels == 3:
        return images.repeat(3, axis=-1)
    return images @ np.array(LUMA, "float32")[:, None]


def to_bytes(values: np.ndarray) -> np.ndarray:
    return np.rint(np.clip(values, 0, 255)).astype("uint8")


def conform(images: Images, shape: Sequence[int]) -> Images:
    """The images at another (height, width, channels), treated as files of them would be."""
    if tuple(images.shape[1:]) == tuple(shape):
        return images
    resized = (to_bytes(np.asarray(resize(batch, shape[:2]))) for batch in batches(images, 64))
    return on_disk((to_bytes(with_channels(batch, shape[2])) for batch in resized), tuple(shape))
