"""Running a model over many images."""

import math
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from ..data.stores import Images, batches
from ..models.trained import views_of
from ..progress import Report
from .runtime import gpus


class Predictor:
    """Predicts in batches of one fixed shape, so that XLA compiles once.

    Args:
        model: Any model with one input and one output.
        xla: Compile it.
        batch_size: By default small enough for a CPU's cache, or large enough to fill a GPU.
    """

    def __init__(
        self, model: keras.Model, xla: bool = False, batch_size: int | None = None
    ) -> None:
        self.model, self.xla = model, xla
        images = 256 if gpus() else 16 if xla else 64
        if math.prod(model.input_shape[1:3]) > 128**2:
            images //= 4
        self.batch_size = batch_size or max(1, images // len(views_of(model)))
        shape = (self.batch_size if xla else None, *model.input_shape[1:])
        self._call = tf.function(
            lambda x: tf.cast(model(x, training=False), "float32"),
            input_signature=[tf.TensorSpec(shape, "float32")],
            jit_compile=xla,
            autograph=False,
        )

    def stream(self, images: Images) -> Iterator[np.ndarray]:
        for batch in batches(images, self.batch_size):
            count = len(batch)
            if self.xla and count < self.batch_size:
                batch = batch[np.minimum(np.arange(self.batch_size), count - 1)]
            yield self._call(batch.astype("float32")).numpy()[:count]

    def __call__(self, images: Images, report: Report | None = None) -> np.ndarray:
        outputs = np.empty((len(images), *self.model.output_shape[1:]), "float32")
        done = 0
        for batch in self.stream(images):
            outputs[done : done + len(batch)] = batch
            done += len(batch)
            if report:
                report(done, len(images))
        return outputs
