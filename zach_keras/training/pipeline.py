"""The tf.data pipeline for training. Each batch is a function of the seed and the step alone."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..common import Tensor, ceil_div, tf, traced
from ..inputs import kind_in
from ..inputs.stores import Images
from .augment import Augmentation, mixup

_HELD_BYTES = 2**28
"""Fewer pixels are kept in memory for a GPU, whose step is shorter than reading a batch."""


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

    def spans(self, epoch: int, most: int) -> list[tuple[int, int]]:
        """An epoch's steps, from 0, in runs of up to `most` batches of one size."""
        first, full = epoch * self.steps, self.length // self.batch_size
        cuts = dict.fromkeys([*range(0, full, most), full, self.steps])
        return list(itertools.pairwise(first + cut for cut in cuts))

    def rows(self, labels: np.ndarray, seed: int, epoch: int) -> np.ndarray:
        random = np.random.RandomState([seed, epoch])
        if not self.balanced:
            return random.permutation(len(labels))
        classes = np.unique(labels)
        each = ceil_div(self.length, len(classes))
        drawn = [np.resize(random.permutation(np.flatnonzero(labels == c)), each) for c in classes]
        return random.permutation(np.concatenate(drawn))[: self.length]


@dataclasses.dataclass(frozen=True)
class Change:
    """From raw pixels and targets to a float32 batch, given the seed and the step as a key."""

    augmentation: Augmentation | None
    mixup: float

    def __call__(self, images: Tensor, targets: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        x = self.augmentation(images, key) if self.augmentation else tf.cast(images, "float32")
        y = targets
        if self.mixup:
            x, y = mixup(x, y, tf.random.experimental.stateless_fold_in(key, 7), self.mixup)
        return tf.ensure_shape(x, images.shape), tf.ensure_shape(y, targets.shape)


@functools.lru_cache(maxsize=8)
def _traced_change(change: Change, shape: tuple[int, ...], dtype: np.dtype, width: int) -> Any:
    """Trace a change once for all the datasets that use it, since that takes most of a second."""
    shapes = [(None, *shape), (None, width), (2,)]
    given = list(map(tf.TensorSpec, shapes, [dtype, "float32", "int64"]))
    return traced(change, input_signature=given).get_concrete_function()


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

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one row of a batch."""
        return kind_in(self.images).trained_shape(self.images)

    @property
    def change(self) -> Change:
        return Change(self.augmentation, self.mixup)

    def _rows(self) -> Callable[[Any], np.ndarray]:
        """A function from a step to the rows of its batch."""
        order = self.order

        @functools.lru_cache(maxsize=2)
        def epoch_rows(epoch: int) -> np.ndarray:
            return order.rows(self.strata, self.seed, epoch)

        def rows(step: Any) -> np.ndarray:
            epoch, batch = divmod(int(step), order.steps)
            return epoch_rows(epoch)[batch * order.batch_size :][: order.batch_size]

        return rows

    def _reader(self) -> Callable[[Any], tuple[np.ndarray, np.ndarray]]:
        rows, images = self._rows(), kind_in(self.images).reader(self.images)
        return lambda step: (images(rows(step), (self.seed, int(step))), self.targets[rows(step)])

    def _changed(self, images: Tensor, targets: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
        x = tf.ensure_shape(images, (None, *self.shape))
        y = tf.ensure_shape(targets, (None, *self.targets.shape[1:]))
        change = _traced_change(self.change, self.shape, self.images.dtype, y.shape[1])
        return change(x, y, tf.stack([tf.constant(self.seed, "int64"), step]))

    def stacked(self, spans: Sequence[tuple[int, int]]) -> tf.data.Dataset:
        """For each span of steps, its unchanged batches in one tensor, and their targets."""
        read, rows, types = self._reader(), self._rows(), [self.images.dtype, "float32"]
        is_as_stored = kind_in(self.images).trained_shape(self.images) == self.images.shape[1:]
        is_held = is_as_stored and math.prod(self.images.shape) <= _HELD_BYTES
        held = (np.asarray(self.images), self.targets) if is_held else ()

        def read_span(span: np.ndarray) -> list[np.ndarray]:
            if held:
                places = np.stack(list(map(rows, range(*span))))
                return [values[places] for values in held]
            return list(map(np.stack, zip(*map(read, range(*span)), strict=True)))

        def make(span: Tensor) -> tuple[Tensor, ...]:
            return tuple(tf.numpy_function(read_span, [span], types, stateful=False))

        steps = tf.data.Dataset.from_tensor_slices(np.array(spans, "int64").reshape(-1, 2))
        return _ahead(steps.map(tf.autograph.experimental.do_not_convert(make)), tf.data.Options())

    def between(self, first: int, stop: int) -> tf.data.Dataset:
        """The batches of a range of steps."""
        read, types = self._reader(), [self.images.dtype, "float32"]

        def make(step: Tensor) -> tuple[Tensor, Tensor]:
            x, y = tf.numpy_function(read, [step], types, stateful=False)
            return self._changed(x, y, step)

        steps = tf.data.Dataset.range(first, stop)
        return _ahead(steps.map(tf.autograph.experimental.do_not_convert(make)), tf.data.Options())

    def epoch_by_epoch(self, steps_done: Callable[[], int]) -> tf.data.Dataset:
        """Yield one epoch on each pass: the next one, or that of a run that has been restored.

        Keras makes two iterators an epoch, and each would set up the dataset's whole graph anew.
        The augmentation therefore lies outside it.
        """
        length, passes, read = self.order.steps, 0, self._reader()
        shapes = [(None, *self.shape), (None, *self.targets.shape[1:])]
        given = map(tf.TensorSpec, [*shapes, ()], [self.images.dtype, "float32", "int64"])
        changed = traced(self._changed, input_signature=list(given)).get_concrete_function()

        def epoch() -> Iterator[tuple[Tensor, Tensor]]:
            nonlocal passes
            first = max(passes, steps_done() // length) * length
            for step in range(first, first + length):
                with tf.device("CPU"):
                    batch = changed(*map(tf.constant, (*read(step), np.int64(step))))
                passes = max(passes, (step + 1) // length)
                yield batch

        options = tf.data.Options()
        options.threading.private_threadpool_size = 1  # It waits for work in the shared pool.
        options.experimental_distribute.auto_shard_policy = (
            tf.data.experimental.AutoShardPolicy.DATA
        )
        batches = tf.data.Dataset.from_generator(
            epoch, output_signature=tuple(map(tf.TensorSpec, shapes))
        )
        return _ahead(batches.apply(tf.data.experimental.assert_cardinality(length)), options)


def _ahead(batches: tf.data.Dataset, options: tf.data.Options) -> tf.data.Dataset:
    # There is nothing to tune, and an iterator is not freed until the tuner's thread next wakes,
    # which can be a minute after training ends.
    options.autotune.enabled = False
    return batches.prefetch(2).with_options(options)
