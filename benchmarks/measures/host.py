"""What a step on a GPU costs the host: the training loop, with the device's work taken out."""

import statistics
import time

import numpy as np

from zach_keras.common import Tensor, tf, traced
from zach_keras.inputs.stores import on_disk
from zach_keras.reporting.tables import Table
from zach_keras.training.loop import STEPS_AHEAD, on_device
from zach_keras.training.pipeline import Batches, Order

from ..contenders.works import WORKS

IMAGES, EPOCHS = 400, 100


class _Idle:
    """Takes a `Stepper`'s place, and reads one number of each batch."""

    def __init__(self) -> None:
        self._call = traced(lambda pixels, targets: tf.reduce_sum(targets[:, 0, :2], axis=0))

    def start_many(self, pixels: Tensor, targets: Tensor, *_: object) -> Tensor:
        return self._call(pixels, targets)


def host_time(rounds: int) -> Table:
    rows = []
    for work in (work for work in WORKS if work.recipe == "tuned"):
        images = on_disk([np.zeros((IMAGES, *work.shape), "uint8")], work.shape)
        labels, order = np.arange(IMAGES) % work.classes, Order(work.batch, 13 * work.batch, True)
        batches = Batches(images, np.eye(work.classes, dtype="float32")[labels], labels, order, 0)
        spans = [span for epoch in range(EPOCHS) for span in order.spans(epoch, STEPS_AHEAD)]
        idle, times = _Idle(), []
        for _ in range(rounds):
            start = time.perf_counter()
            list(on_device(idle, batches, spans, lambda *_: None))  # type: ignore[arg-type]
            times.append(1000 * (time.perf_counter() - start) / (EPOCHS * order.steps))
        rows.append([f"{work.shape[0]} px", f"{statistics.median(times):.2f}"])
    note = "Gathering each batch, tf.data, the call, and fetching the loss."
    return Table("The host's time on the GPU path", ["Images", "ms a step"], rows, note)
