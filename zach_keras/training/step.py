"""One optimiser step, on one device or many.

`model.fit` fails under `MultiWorkerMirroredStrategy` and turns XLA off under any strategy with
several replicas. Here the gradient is a pure function, which XLA compiles under every strategy;
only the exchange of gradients lies outside it.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..common import Tensor, ceil_div, tf, traced
from .pipeline import Change
from .statistics import running_statistics

_NEVER_FUSED = ("Conv", "MaxPool", "MatMul", "ReadVariable")


def shares(count: int, parts: int) -> list[tuple[int, int]]:
    """Cut `range(count)` into consecutive (start, stop) pairs of nearly equal length."""
    return list(itertools.pairwise(ceil_div(count * part, parts) for part in range(parts + 1)))


def seeds_of(network: keras.Model) -> list[keras.Variable]:
    others = {id(variable) for variable in (*network.weights, *network.metrics_variables)}
    return [v for v in network.non_trainable_variables if id(v) not in others]


class Stepper:
    """Trains a network with the optimiser and the loss that `prepare` compiled it with.

    Dropout masks depend on the seed, the step and the replica alone, so a resumed run draws the
    masks that an unbroken one would.

    Args:
        network: Built under the scope of the strategy that splits each batch over its replicas.
        xla: Compile the gradient.
        micro_batch: Images that a replica works on at once; the gradients add up to those of the
            whole batch. Ignored for a network with batch norm, whose statistics it would change.
        fused: Without `xla`, compile all but the convolutions, poolings and products. On a CPU,
            oneDNN's are faster than XLA's, and the small steps between them are slower.
    """

    def __init__(
        self,
        network: keras.Model,
        xla: bool = False,
        micro_batch: int | None = None,
        fused: bool = False,
    ) -> None:
        self.network, self.strategy = network, network.distribute_strategy
        self.optimizer, self.objective = network.optimizer, network.loss.objective
        self.xla = xla
        self._seeds = seeds_of(network)
        self._statistics = [variable for variable, _ in running_statistics(network)]
        self.micro_batch = None if self._statistics else micro_batch
        self._fresh_optimizer = [variable.numpy() for variable in self.optimizer.variables]
        self._largest = 0
        self._distributed = self.strategy is not tf.distribute.get_strategy()
        self.gradients = traced(
            self._fused if fused and not xla else self._gradients, jit_compile=xla
        )
        # Under a strategy the update talks to the other replicas, which a nested function cannot.
        self._apply = (
            self._update if self._distributed else traced(self._update, jit_compile=xla or fused)
        )
        self._step = traced(self._run)
        self._loops: dict[tuple, Any] = {}

    @property
    def variables(self) -> list[keras.Variable]:
        """Everything that a checkpoint must hold."""
        return [*self.network.weights, *self.optimizer.variables]

    def restart(self, weights: Sequence[np.ndarray]) -> None:
        """Begin another run from these weights, keeping the compiled functions."""
        for variable, value in zip(self.variables, [*weights, *self._fresh_optimizer], strict=True):
            variable.assign(value)

    def __call__(
        self, images: Tensor, targets: Tensor, seed: int = 0, step: int = 0
    ) -> tuple[float, float]:
        """Update on one global batch, and return its summed loss and its summed metric."""
        loss, metric = self.start(images, targets, seed, step).numpy().tolist()
        return loss, metric

    def start(self, images: Tensor, targets: Tensor, seed: int, step: int) -> Tensor:
        """Start an update, and return its summed loss and metric without waiting for a GPU."""
        self._largest = max(self._largest, len(images))
        return self._step(images, targets, tf.constant([seed, step], "int64"))

    def start_many(
        self, pixels: Tensor, targets: Tensor, change: Change, seed: int, step: int
    ) -> Tensor:
        """Augment and train on a stack of raw batches, in one call that stays on the device."""
        self._largest = max(self._largest, pixels.shape[1])
        stacks = (tf.TensorSpec((None, *x.shape[1:]), x.dtype) for x in (pixels, targets))
        specs = (*stacks, tf.TensorSpec((2,), "int64"))
        if (key := (change, *specs)) not in self._loops:
            loop = functools.partial(self._loop, change)
            self._loops[key] = traced(loop).get_concrete_function(*specs)
        return self._loops[key](pixels, targets, tf.constant([seed, step], "int64"))

    def _loop(self, change: Change, pixels: Tensor, targets: Tensor, first: Tensor) -> Tensor:
        def body(number: Tensor, totals: Tensor) -> tuple[Tensor, Tensor]:
            key = first + tf.stack([0 * number, number])
            return number + 1, totals + self._run(
                *change(pixels[number], targets[number], key), key
            )

        count, start = tf.shape(pixels, "int64")[0], (tf.constant(0, "int64"), tf.zeros(2))
        return tf.while_loop(lambda number, _: number < count, body, start, parallel_iterations=1)[
            1
        ]

    def _run(self, images: Tensor, targets: Tensor, key: Tensor) -> Tensor:
        totals = self.strategy.run(self._replica, (images, targets, key))
        return self.strategy.reduce("SUM", totals, axis=None)

    def _replica(self, images: Tensor, targets: Tensor, key: Tensor) -> Tensor:
        context = tf.distribute.get_replica_context()
        replica = int(tf.get_static_value(context.replica_id_in_sync_group))
        replicas, count = context.num_replicas_in_sync, images.shape[0]
        start, stop = shares(count, replicas)[replica]
        if self._statistics:  # Padding would enter the statistics, so this shape is compiled too.
            size = max(1, stop - start)
        else:
            size = min(self.micro_batch or self._largest, ceil_div(self._largest, replicas))
        results: list[Any] = []
        for first in range(start, max(stop, start + 1), size):
            rows = first + np.arange(size)
            weights = tf.constant((rows < stop) / count, "float32")
            rows = np.minimum(rows, count - 1)
            x, y = tf.gather(images, rows), tf.gather(targets, rows)
            part = tf.concat([key, [first]], axis=0)
            # Two micro-batches run at a time, whatever the number of cores, to bound memory.
            with tf.control_dependencies([results[-2][0]] if len(results) > 1 else []):
                results.append(self.gradients(x, y, weights, part))
        totals, gradients, statistics = tf.nest.map_structure(lambda *p: tf.add_n(p), *results)
        if statistics and self._distributed:
            share = (stop - start) / count
            statistics = context.all_reduce("SUM", [value * share for value in statistics])
        self._apply(gradients, statistics)
        return totals * count

    def _update(self, gradients: Sequence[Tensor], statistics: Sequence[Tensor]) -> None:
        self.optimizer.apply(gradients, self.network.trainable_variables)
        for variable, value in zip(self._statistics, statistics, strict=True):
            variable.assign(value)

    def _fused(self, *batch: Tensor) -> tuple:
        with tf.xla.experimental.jit_scope(lambda node: not node.op.startswith(_NEVER_FUSED)):
            return self._gradients(*batch)

    def _gradients(self, images: Tensor, targets: Tensor, weights: Tensor, key: Tensor) -> tuple:
        seed, step, part = tf.unstack(key)
        states = [
            (variable, tf.stack([(seed * 7919 + index * 15485863 + part) % 2**31, step * 16]))
            for index, variable in enumerate(self._seeds)
        ]
        variables = [variable.value for variable in self.network.trainable_variables]
        with tf.GradientTape() as tape, keras.StatelessScope(states, collect_losses=True) as scope:
            outputs = self.network(images, training=True)
            losses = self.objective.losses(targets, outputs)
            penalty = sum(tf.cast(extra, "float32") for extra in self.network.losses)
            loss = tf.reduce_sum((losses + penalty) * weights)
            scaled = self.optimizer.scale_loss(loss)
        gradients = tape.gradient(scaled, variables, unconnected_gradients="zero")
        metric = self.objective.metric_values(targets, outputs)
        statistics = [scope.get_current_value(variable) for variable in self._statistics]
        return (
            tf.stack([loss, tf.reduce_sum(metric * weights)]),
            [tf.convert_to_tensor(gradient) for gradient in gradients],
            statistics,
        )
