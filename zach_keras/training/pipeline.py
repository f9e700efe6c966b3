"""The tf.data pipeline for training. Each batch is a function of the seed and the step alone."""

import dataclasses
import functools
from typing import Any

import numpy as np
import tensorflow as tf

from ..data.stores import Images
from .augment import Augmentation, blend

Tensor = Any


@dataclasses.dataclass(frozen=True)
class Order:
    """Which images an epoch shows.

    Attributes:
        batch_size: Images in a step, over all replicas.
        length: Images in an epoch.
        balanced: Show each class equally often, by repeating the images of the rare ones.
            Otherwise an epoch shows each image once.
    """

    batch_size: int
    length: int
    balanced: bool = False

    @property
    def steps(self) -> int:
        return -(-self.length // self.batch_size)

    def rows(self, labels: np.ndarray, seed: int, epoch: int) -> np.ndarray:
        random = np.random.RandomState([seed, epoch])
        if not self.balanced:
            return random.permutation(len(labels))
        classes = np.unique(labels)
        each = -(-self.length // len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(labels == c)), each) for c in classes]
        return random.permutation(np.concatenate(drawn))[: self.length]


def training_batches(
    images: Images,
    labels: np.ndarray,
    order: Order,
    epochs: int,
    seed: int,
    num_classes: int,
    first_epoch: int = 0,
    augmentation: Augmentation | None = None,
    label_smoothing: float = 0.0,
    mixup: bool = False,
) -> tf.data.Dataset:
    """Batches of float32 images and one-hot targets, from `first_epoch` to the end of training."""

    @functools.lru_cache(maxsize=2)
    def epoch_rows(epoch: int) -> np.ndarray:
        return order.rows(labels, seed, epoch)

    def read(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        epoch, batch = divmod(int(step), order.steps)
        rows = epoch_rows(epoch)[batch * order.batch_size :][: order.batch_size]
        return images[rows].astype("float32"), labels[rows].astype("int64")

    def make(step: Tensor) -> tuple[Tensor, Tensor]:
        x, y = tf.numpy_function(read, [step], ["float32", "int64"], stateful=False)
        x = tf.ensure_shape(x, (None, *images.shape[1:]))
        y = tf.one_hot(tf.ensure_shape(y, (None,)), num_classes)
        key = tf.stack([tf.constant(seed, "int64"), step])
        if augmentation is not None:
            x = augmentation(x, key)
        if mixup:
            x, y = blend(x, y, tf.random.experimental.stateless_fold_in(key, 7))
        return x, y * (1 - label_smoothing) + label_smoothing / num_classes

    steps = tf.data.Dataset.range(first_epoch * order.steps, epochs * order.steps)
    # There is nothing to tune, and an iterator is not freed until the tuner's thread next wakes,
    # which can be a minute after training ends.
    options = tf.data.Options()
    options.autotune.enabled = False
    batches = steps.map(tf.autograph.experimental.do_not_convert(make)).prefetch(2)
    return batches.with_options(options)
