"""Our own training loop, for what `model.fit` cannot do.

That is several machines, XLA on several devices, micro-batches, and resuming to the same weights.
"""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..common import ceil_div, tf
from ..errors import InputError, arg
from ..progress import OnProgress
from .checkpoint import Checkpoint, Epoch, History
from .pipeline import Batches
from .plan import TrainingPlan, schedule
from .runtime import Devices
from .step import Stepper

MONITORED_EPOCHS = 20
STEPS_AHEAD = 16
"""The loss is read once in so many steps, since reading it waits for a GPU."""


class TrainingDiverged(InputError):
    """The loss or the weights stopped being finite."""


def run_epochs(
    stepper: Stepper,
    batches: Batches,
    plan: TrainingPlan,
    devices: Devices,
    checkpoint: Checkpoint,
    report: OnProgress | None = None,
    monitor: Callable[[], Epoch] | None = None,
) -> History:
    """Train to the end of the plan, from the checkpoint if there is one.

    Returns:
        An entry for each epoch. Up to `MONITORED_EPOCHS` of them add what `monitor` returns.
    """
    history = checkpoint.restore(stepper.variables, devices)
    step, rate = len(history) * plan.steps_per_epoch, schedule(plan.recipe, plan.steps)
    started = time.perf_counter()
    source = iter(batches.between(step, plan.steps))
    for epoch in range(len(history) + 1, plan.epochs + 1):
        totals = np.zeros(3)
        for first in range(0, plan.steps_per_epoch, STEPS_AHEAD):
            started_steps = []
            with _explained(devices):
                for _ in range(min(STEPS_AHEAD, plan.steps_per_epoch - first)):
                    images, targets = next(source)
                    started_steps.append(stepper.start(images, targets, batches.seed, step))
                    totals[2] += len(images)
                    step += 1
                    if report:
                        report(step, plan.steps)
                totals[:2] += np.sum([sums.numpy() for sums in started_steps], 0, "float64")
            if not math.isfinite(totals[0]):
                raise _diverged(epoch, checkpoint.path)
        if not all(np.isfinite(weights).all() for weights in stepper.network.get_weights()):
            raise _diverged(epoch, checkpoint.path)
        now = time.perf_counter()
        history.append(
            {
                "epoch": epoch,
                "loss": float(totals[0] / totals[2]),
                stepper.objective.task.training_metric: float(totals[1] / totals[2]),
                "learning_rate": float(rate(step - 1)) if callable(rate) else rate,
                "seconds": now - started,
            }
        )
        if monitor and (plan.epochs - epoch) % ceil_div(plan.epochs, MONITORED_EPOCHS) == 0:
            history[-1].update(monitor())
        started = time.perf_counter()
        if devices.is_chief:
            checkpoint.save(stepper.variables, history)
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
