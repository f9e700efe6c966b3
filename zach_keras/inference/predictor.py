"""Running a model over many images."""

import collections
import contextlib
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np

from ..common import Tensor, cpu_cores, gpus, tf, traced
from ..inputs import kind_of
from ..inputs.stores import Images, batches
from ..models.trained import views_of
from ..progress import OnProgress

_MOST_THREADS = 4


class Predictor:
    """Predicts in batches of one fixed shape, so that XLA compiles once.

    Args:
        model: Any model with one input and one output.
        xla: Compile it.
        batch_size: By default small enough for a CPU's cache, or large enough to fill a GPU.
        device: Where to compute, such as "CPU". Default: TensorFlow's choice.
    """

    def __init__(
        self,
        model: keras.Model,
        xla: bool = False,
        batch_size: int | None = None,
        device: str | None = None,
    ) -> None:
        on_tensorflow = keras.backend.backend() == "tensorflow"
        if kind_of(
            model.input_shape[1:]
        ).joins_files:  # Each has a length of its own, and is a batch in itself.
            xla, batch_size = False, 1
        self.model, self.xla, self._warm = model, xla or not on_tensorflow, False
        self._threads = min(cpu_cores(), _MOST_THREADS) if on_tensorflow else 1
        images = 256 if on_tensorflow and gpus() else 8 if xla else 32
        if math.prod(filter(None, model.input_shape[1:-1])) > 128**2:
            images //= 4
        self.batch_size = batch_size or max(1, images // len(views_of(model)))
        shape = (self.batch_size if xla else None, *model.input_shape[1:])

        def call(images: Tensor) -> Tensor:
            with tf.device(device) if device else contextlib.nullcontext():
                return tf.cast(model(images, training=False), "float32")

        self._call = (
            model.predict_on_batch
            if not on_tensorflow
            else traced(
                call,
                input_signature=[tf.TensorSpec(shape, "float32")],
                jit_compile=xla,
            )
        )

    def _predict(self, batch: np.ndarray) -> np.ndarray:
        count = len(batch)
        if self.xla and count < self.batch_size:
            batch = batch[np.minimum(np.arange(self.batch_size), count - 1)]
        return np.asarray(self._call(batch.astype("float32")))[:count]

    def stream(self, images: Images) -> Iterator[np.ndarray]:
        """The outputs, a batch at a time and in order.

        One small batch cannot keep a CPU's cores busy, so several are in flight at once.
        """
        source, threads = batches(images, self.batch_size), self._threads
        if not self._warm:  # Tracing and compiling happen once, in this thread.
            for batch in itertools.islice(source, 1):
                yield self._predict(batch)
                self._warm = True
        with ThreadPoolExecutor(threads) as pool:
            pending: collections.deque[Future] = collections.deque()
            for batch in source:
                pending.append(pool.submit(self._predict, batch))
                if len(pending) > 2 * threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)

    def __call__(self, images: Images, report: OnProgress | None = None) -> np.ndarray:
        outputs = np.empty((len(images), *self.model.output_shape[1:]), "float32")
        done = 0
        for batch in self.stream(images):
            outputs[done : done + len(batch)] = batch
            done += len(batch)
            if report:
                report(done, len(images))
        return outputs
