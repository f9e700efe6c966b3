"""FGSM and PGD: the worst small changes to an image that a model's gradient can find."""

from collections.abc import Iterator

import keras
import numpy as np

from zach_keras.common import Tensor, tf, traced
from zach_keras.inputs import kind_in
from zach_keras.inputs.stores import Images, batches
from zach_keras.models.signature import signature_of
from zach_keras.models.trained import views_of
from zach_keras.tasks.links import SOFTMAX

BUDGETS = (1, 2, 4, 8)
"""The largest change of any pixel, in levels of 255."""

STEPS = {"fgsm": 1, "pgd": 10}


class Attacker:
    """Attacks a trained model as it is served: through its views and its calibration."""

    def __init__(self, model: keras.Model) -> None:
        self.model, self.task = model, signature_of(model).task
        shapes = map(tf.TensorSpec, (model.input_shape, model.output_shape))
        self._slopes = traced(self._signs, input_signature=list(shapes))

    def _signs(self, images: Tensor, targets: Tensor) -> Tensor:
        with tf.GradientTape() as tape:
            tape.watch(images)
            found = self.model(images, training=False)
            if self.task.link is not SOFTMAX:
                loss = self.task.losses(targets, found, self.task.link.activation)
            else:  # It slopes as cross-entropy does, and does not vanish where the model is sure.
                own, rest = (tf.reduce_sum(found * side, 1) for side in (targets, 1 - targets))
                loss = tf.math.log(rest + 1e-30) - tf.math.log(own + 1e-30)
        return tf.sign(tape.gradient(loss, images))

    def attacked(
        self, images: np.ndarray, labels: np.ndarray, name: str, budget: int
    ) -> np.ndarray:
        """PGD starts at a random point, and takes steps of a quarter of the budget."""
        clean, targets, steps = images.astype("float32"), self.task.targets(labels), STEPS[name]
        low, high = np.maximum(clean - budget, 0), np.minimum(clean + budget, 255)
        found = clean if steps == 1 else np.random.RandomState(0).uniform(low, high).astype("f4")
        for _ in range(steps):
            step = budget / (1 if steps == 1 else 4) * np.asarray(self._slopes(found, targets))
            found = np.clip(found + step, low, high)
        return found

    def each_batch(
        self, images: Images, labels: np.ndarray, name: str, budget: int
    ) -> Iterator[np.ndarray]:
        size = kind_in(images).rows_at_once(max(1, 16 // len(views_of(self.model))))
        for start, batch in zip(range(0, len(labels), size), batches(images, size), strict=True):
            yield self.attacked(batch, labels[start : start + size], name, budget)
