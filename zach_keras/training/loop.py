"""The one training loop."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import tensorflow as tf

from ..data.stores import Images
from ..errors import InputError
from ..progress import Report
from . import checkpoint
from .checkpoint import History
from .pipeline import training_batches
from .recipes import Plan
from .runtime import Devices
from .step import Stepper

MONITORED_EPOCHS = 20


class TrainingDiverged(InputError):
    """The loss or the weights stopped being finite."""


def run_epochs(
    stepper: Stepper,
    inputs: Images,
    labels: np.ndarray,
    plan: Plan,
    seed: int,
    devices: Devices,
    checkpoint_path: Path | None = None,
    report: Report | None = None,
    monitor: Callable[[], dict[str, float]] | None = None,
) -> History:
    """Train to the end of the plan, from the checkpoint if there is one.

    Returns:
        For each epoch, the loss and accuracy on its augmented batches, the last learning rate, and
        the seconds that it took. Up to `MONITORED_EPOCHS` of them add what `monitor` returns.
    """
    history = checkpoint.restore(checkpoint_path, stepper.variables, devices)
    step = len(history) * plan.steps_per_epoch
    started = time.perf_counter()
    batches = iter(
        training_batches(
            inputs,
            labels,
            plan.order,
            plan.epochs,
            seed,
            first_epoch=len(history),
            augmentation=plan.augmentation,
            label_smoothing=plan.recipe.label_smoothing,
            mixup=plan.mixup,
            num_classes=stepper.network.output_shape[-1],
        )
    )
    for epoch in range(len(history) + 1, plan.epochs + 1):
        totals = np.zeros(3)
        for _ in range(plan.steps_per_epoch):
            images, targets = next(batches)
            rate = plan.rate(step)
            with _explained(devices):
                loss, right = stepper(images, targets, rate, seed, step)
            if not math.isfinite(loss):
                raise _diverged(epoch, checkpoint_path)
            totals += (loss, right, len(images))
            step += 1
            if report:
                report(step, plan.steps)
        if not all(np.isfinite(weights).all() for weights in stepper.network.get_weights()):
            raise _diverged(epoch, checkpoint_path)
        now = time.perf_counter()
        history.append(
            {
                "epoch": epoch,
                "loss": float(totals[0] / totals[2]),
                "accuracy": float(totals[1] / totals[2]),
                "learning_rate": rate,
                "seconds": now - started,
            }
        )
        if monitor and (plan.epochs - epoch) % -(-plan.epochs // MONITORED_EPOCHS) == 0:
            history[-1].update(monitor())
        started = time.perf_counter()
        if checkpoint_path and devices.is_chief:
            checkpoint.save(checkpoint_path, stepper.variables, history)
    return history


@contextlib.contextmanager
def _explained(devices: Devices) -> Iterator[None]:
    try:
        yield
    except tf.errors.ResourceExhaustedError as error:
        raise InputError("Out of memory. Try a smaller --batch-size, or smaller images.") from error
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
        f"Try a lower --learning-rate, or --precision float32.{kept}"
    )
