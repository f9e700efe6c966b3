"""Our own training loop, for what `model.fit` cannot do.

That is several machines, XLA on several devices, micro-batches, and resuming to the same weights.
"""

import contextlib
import itertools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Protocol

import keras
import numpy as np

from ..common import ceil_div, gpus, tf
from ..errors import InputError, arg
from ..progress import OnProgress
from .checkpoint import Checkpoint, Epoch, History
from .pipeline import Batches
from .plan import TrainingPlan, schedule
from .runtime import Devices
from .step import Stepper

MONITORED_EPOCHS = 12
STEPS_AHEAD = 16
"""The loss is read once in so many steps, since reading it waits for a GPU."""
GPU_CHECKPOINT_SECONDS = 2
"""Checkpoints lie at least this far apart. A GPU's epoch can be shorter than writing one."""
Spans = Sequence[tuple[int, int]]


class TrainingDiverged(InputError):
    """The loss or the weights stopped being finite."""


class EpochChooser(Protocol):
    """Ends training on the weights of another epoch than the last."""

    variables: list[keras.Variable]
    """The chooser's state, which a checkpoint must hold."""

    def consider(self) -> Epoch:
        """Look at the network after an epoch, and return entries for the history."""

    def restore(self) -> None:
        """Give the network the chosen weights."""


def on_host(
    stepper: Stepper, batches: Batches, spans: Spans, report: OnProgress
) -> Iterator[np.ndarray]:
    """Train, and yield each span's summed loss and metric, and its images. tf.data augments."""
    source = iter(batches.between(spans[0][0], spans[-1][1]))
    for span in spans:
        sums, count = [], 0
        for step, (images, targets) in zip(range(*span), source, strict=False):
            sums.append(stepper.start(images, targets, batches.seed, step))
            count += len(images)
            report(step + 1, spans[-1][1])
        yield np.r_[np.sum([pair.numpy() for pair in sums], 0, "float64"), count]


def on_device(
    stepper: Stepper, batches: Batches, spans: Spans, report: OnProgress
) -> Iterator[np.ndarray]:
    """Train as `on_host` does, on a GPU. tf.data delivers raw pixels, and one call runs a span."""
    for (first, stop), (pixels, targets) in zip(spans, batches.stacked(spans), strict=True):
        sums = stepper.start_many(pixels, targets, batches.change, batches.seed, first)
        report(stop, spans[-1][1])
        yield np.r_[sums.numpy(), math.prod(pixels.shape[:2])]


def run_epochs(
    stepper: Stepper,
    batches: Batches,
    plan: TrainingPlan,
    devices: Devices,
    checkpoint: Checkpoint,
    report: OnProgress | None = None,
    monitor: Callable[[], Epoch] | None = None,
    best: EpochChooser | None = None,
) -> History:
    """Train to the end of the plan, from the checkpoint if there is one.

    Returns:
        An entry for each epoch. Up to `MONITORED_EPOCHS` of them add what `monitor` returns.
    """
    state = [*stepper.variables, *(best.variables if best else ())]
    history = checkpoint.restore(state, devices)
    rate, on_gpu = schedule(plan.recipe, plan.steps), bool(gpus())
    started = saved = time.perf_counter()
    spans = [batches.order.spans(n, STEPS_AHEAD) for n in range(len(history), plan.epochs)]
    train = on_device if on_gpu else on_host
    results = train(stepper, batches, list(itertools.chain(*spans)), report or (lambda *_: None))
    for epoch, epoch_spans in enumerate(spans, len(history) + 1):
        totals = np.zeros(3)
        for _ in epoch_spans:
            with _explained(devices):
                totals += next(results)
            if not math.isfinite(totals[0]):
                raise _diverged(epoch, checkpoint.path)
        now = time.perf_counter()
        history.append(
            {
                "epoch": epoch,
                "loss": float(totals[0] / totals[2]),
                stepper.objective.task.training_metric: float(totals[1] / totals[2]),
                "learning_rate": float(rate(epoch_spans[-1][1] - 1)) if callable(rate) else rate,
                "seconds": now - started,
            }
        )
        if monitor and (plan.epochs - epoch) % ceil_div(plan.epochs, MONITORED_EPOCHS) == 0:
            history[-1].update(monitor())
        if best:
            history[-1].update(best.consider())
        started = time.perf_counter()
        if on_gpu and started - saved < GPU_CHECKPOINT_SECONDS and epoch < plan.epochs:
            continue
        if not all(np.isfinite(weights).all() for weights in stepper.network.get_weights()):
            raise _diverged(epoch, checkpoint.path)
        if devices.is_chief:
            checkpoint.save(state, history)
        saved = started
    if best:
        best.restore()
    return history


@contextlib.contextmanager
def _explained(devices: Devices) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise InputError(
            f"Out of memory. Try a smaller {arg('batch_size')}, or smaller images."
        ) from error
    except (tf.errors.UnavailableError, tf.errors.AbortedError, tf.errors.CancelledError) as error:
        if devices.name != "multi-worker":
            raise
        raise ConnectionError(
            "Lost contact with another worker. Start the same command on all of them to resume."
        ) from error


def _diverged(epoch: int, path: Path | None) -> TrainingDiverged:
    kept = f" The last good epoch is kept in {path}." if path and path.exists() else ""
    return TrainingDiverged(
        f"The loss or the weights stopped being finite in epoch {epoch}. "
        f"Try a lower {arg('learning_rate')}, or {arg('precision', 'float32')}.{kept}"
    )
