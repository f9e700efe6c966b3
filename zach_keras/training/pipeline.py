"""The tf.data pipeline for training. Each batch is a function of the seed and the step alone."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from ..common import Tensor, ceil_div, tf
from ..data.stores import Images
from .augment import Augmentation, blend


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
        return ceil_div(self.length, self.batch_size)

    def rows(self, labels: np.ndarray, seed: int, epoch: int) -> np.ndarray:
        random = np.random.RandomState([seed, epoch])
        if not self.balanced:
            return random.permutation(len(labels))
        classes = np.unique(labels)
        each = ceil_div(self.length, len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(labels == c)), each) for c in classes]
        return random.permutation(np.concatenate(drawn))[: self.length]


@dataclasses.dataclass(frozen=True, eq=False)
class Batches:
    """Float32 images and targets, as a function of the step. `mixup` is its Beta's alpha."""

    images: Images
    targets: np.ndarray
    strata: np.ndarray
    order: Order
    seed: int
    augmentation: Augmentation | None = None
    mixup: float = 0.0

    def between(self, first: int, stop: int) -> tf.data.Dataset:
        """The batches of a range of steps."""
        return self._at(tf.data.Dataset.range(first, stop))

    def epoch_by_epoch(self, steps_done: Callable[[], int]) -> tf.data.Dataset:
        """One epoch on each pass: the next one, or that of a run that has been restored."""
        length, passes = self.order.steps, 0

        def first_step() -> np.int64:
            return np.int64(max(passes, steps_done() // length) * length)

        def count(step: np.ndarray) -> np.ndarray:
            nonlocal passes
            passes = max(passes, (int(step) + 1) // length)
            return step

        def steps(_: Tensor) -> tf.data.Dataset:
            first = tf.reshape(tf.numpy_function(first_step, [], "int64"), ())
            return tf.data.Dataset.range(first, first + length)

        def counted(step: Tensor) -> Tensor:
            return tf.reshape(tf.numpy_function(count, [step], "int64"), ())

        plain = tf.autograph.experimental.do_not_convert
        epoch = tf.data.Dataset.range(1).flat_map(plain(steps)).map(plain(counted))
        return self._at(epoch.apply(tf.data.experimental.assert_cardinality(length)))

    def _at(self, steps: tf.data.Dataset) -> tf.data.Dataset:
        order = self.order

        @functools.lru_cache(maxsize=2)
        def epoch_rows(epoch: int) -> np.ndarray:
            return order.rows(self.strata, self.seed, epoch)

        def read(step: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            epoch, batch = divmod(int(step), order.steps)
            rows = epoch_rows(epoch)[batch * order.batch_size :][: order.batch_size]
            return self.images[rows], self.targets[rows]

        def make(step: Tensor) -> tuple[Tensor, Tensor]:
            x, y = tf.numpy_function(read, [step], [self.images.dtype, "float32"], stateful=False)
            x = tf.ensure_shape(x, (None, *self.images.shape[1:]))
            y = tf.ensure_shape(y, (None, *self.targets.shape[1:]))
            key = tf.stack([tf.constant(self.seed, "int64"), step])
            x = self.augmentation(x, key) if self.augmentation else tf.cast(x, "float32")
            if self.mixup:
                x, y = blend(x, y, tf.random.experimental.stateless_fold_in(key, 7), self.mixup)
            return x, y

        # There is nothing to tune, and an iterator is not freed until the tuner's thread next
        # wakes, which can be a minute after training ends.
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        batches = steps.map(tf.autograph.experimental.do_not_convert(make)).prefetch(2)
        return batches.with_options(options)
