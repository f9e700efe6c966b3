"""Running a model over many images."""

import collections
import contextlib
import math
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

import keras
import numpy as np

from ..common import Tensor, cpu_cores, gpus, tf, traced
from ..inputs.stores import Images, batches
from ..layers import Views
from ..models.parts import walk
from ..progress import OnProgress

_MOST_THREADS = 4


def _batch_size(model: keras.Model, xla: bool, on_gpu: bool) -> int:
    images = 256 if on_gpu else 8 if xla else 32
    if math.prod(filter(None, model.input_shape[1:-1])) > 128**2:
        images //= 4
    views = [len(layer.views) for layer in walk(model) if isinstance(layer, Views)]
    return max(1, images // max(views, default=1))


def never_alone(batch: np.ndarray) -> list[int] | slice:
    """Choose the rows of a batch to compute: all of them, and a lone picture twice.

    oneDNN can take a hundred times as long to convolve one picture as two.
    """
    return [0, 0] if batch.shape[:-3] in ((1,), (1, 1)) else slice(None)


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
        # A row whose length varies, as a case's does, is a batch in itself and cannot be compiled.
        if model.input_shape[1] is None:
            xla, batch_size = False, 1
        self.model, self.xla = model, xla or not on_tensorflow
        self._threads = min(cpu_cores(), _MOST_THREADS) if on_tensorflow else 1
        self.batch_size = batch_size or _batch_size(model, xla, on_tensorflow and bool(gpus()))
        self._shape = (self.batch_size if xla else None, *model.input_shape[1:])
        self._device = device
        self._calls: dict[np.dtype, Callable[[np.ndarray], Tensor]] = {}

    def _traced_for(self, dtype: np.dtype) -> Callable[[np.ndarray], Tensor]:
        if keras.backend.backend() != "tensorflow":
            return lambda images: self.model.predict_on_batch(images.astype("float32"))

        def call(images: Tensor) -> Tensor:
            with tf.device(self._device) if self._device else contextlib.nullcontext():
                return tf.cast(self.model(tf.cast(images, "float32"), training=False), "float32")

        signature = [tf.TensorSpec(self._shape, dtype)]
        return traced(call, input_signature=signature, jit_compile=self.xla)

    def _predict(self, batch: np.ndarray) -> np.ndarray:
        count = len(batch)
        if self.xla and count < self.batch_size:
            batch = batch[np.minimum(np.arange(self.batch_size), count - 1)]
        elif not self.xla:
            batch = batch[never_alone(batch)]
        return np.asarray(self._calls[batch.dtype](batch))[:count]

    def stream(self, images: Images) -> Iterator[np.ndarray]:
        """Yield the outputs, a batch at a time and in order.

        One small batch cannot keep a CPU's cores busy, so several are in flight at once.
        """
        threads = self._threads
        with ThreadPoolExecutor(threads) as pool:
            pending: collections.deque[Future] = collections.deque()
            for batch in batches(images, self.batch_size):
                # Bytes stay bytes: they are four times less to copy into TensorFlow.
                batch = batch if batch.dtype == "uint8" else batch.astype("float32")
                is_first = batch.dtype not in self._calls
                if is_first:
                    self._calls[batch.dtype] = self._traced_for(batch.dtype)
                pending.append(pool.submit(self._predict, batch))
                if is_first:  # Tracing and compiling happen once, and alone.
                    pending[-1].result()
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
