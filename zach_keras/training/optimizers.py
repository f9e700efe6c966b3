"""The optimisers that Keras lacks."""

import math
from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from ..common import Tensor, tf
from .tying import Ties


def is_kernel(variable: Any) -> bool:
    """Weight decay is for matrices and filters, not for biases or norms."""
    return len(variable.shape) > 1


@keras.saving.register_keras_serializable("zach_keras")
class CoupledSGD(keras.optimizers.SGD):
    """SGD with PyTorch's weight decay and momentum.

    The decay is added to the kernels' gradients before momentum. Keras's own is decoupled, and so
    about ten times weaker at momentum 0.9. The momentum buffer holds gradients, where Keras's holds
    steps; the two differ while the learning rate changes.

    Args:
        l2: The weight decay.
    """

    def __init__(
        self, learning_rate: Any = 0.1, momentum: float = 0.9, l2: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, momentum, **{"nesterov": True, **kwargs})
        self.l2 = l2

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        step = ops.convert_to_tensor(gradient)
        if is_kernel(variable):
            step = step + self.l2 * variable
        if self.momentum:
            buffer = self.momentums[self._get_variable_index(variable)]
            velocity = self.momentum * buffer + step
            self.assign(buffer, velocity)
            step = step + self.momentum * velocity if self.nesterov else velocity
        self.assign_sub(variable, learning_rate * step)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "l2": self.l2}


def orthogonalise(matrix: Tensor, iterations: int) -> Tensor:
    """Push the singular values of a matrix towards 1 by Muon's quintic Newton-Schulz iteration."""
    tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if tall else matrix
    x = x / (ops.sqrt(ops.sum(ops.square(x))) + 1e-7)
    for _ in range(iterations):
        gram = ops.matmul(x, ops.transpose(x))
        x = 3.4445 * x + ops.matmul(2.0315 * ops.matmul(gram, gram) - 4.775 * gram, x)
    return ops.transpose(x) if tall else x


@keras.saving.register_keras_serializable("zach_keras")
class ConvMuon(keras.optimizers.AdamW):
    """Muon for kernels, convolutions included; AdamW for the classifier, biases and norms.

    `keras.optimizers.Muon` leaves convolutions to AdamW. Here a filter bank counts as a matrix with
    one column a filter. Steps are scaled to the size of Adam's, so both share a learning rate.

    Args:
        newton_steps: Newton-Schulz iterations for each update.
        head: The places, among the variables, of the classifier's.

    Attributes:
        ties: If set, tied weights get the same gradients, and so stay tied.
    """

    def __init__(
        self,
        learning_rate: Any = 4e-3,
        newton_steps: int = 3,
        head: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **{"beta_2": 0.99, **kwargs})
        self.newton_steps, self.head = newton_steps, tuple(head)
        self.ties: Ties | None = None

    def apply(self, grads: Sequence[Tensor], trainable_variables: Any = None) -> None:
        if self.ties:
            pairs = zip(grads, trainable_variables or self._trainable_variables, strict=True)
            grads = [self.ties.averaged(gradient, variable) for gradient, variable in pairs]
        super().apply(grads, trainable_variables)

    def build(self, variables: Sequence[Any]) -> None:
        if self.built:
            return
        self.exclude_from_weight_decay([v for v in variables if not is_kernel(v)])
        super().build(variables)
        self.directions = [
            self.add_variable_from_reference(variable, "direction")
            if is_kernel(variable) and variable.shape[-1] > 1 and index not in self.head
            else None
            for index, variable in enumerate(variables)
        ]

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        buffer = self.directions[self._get_variable_index(variable)]
        if buffer is None:
            super().update_step(gradient, variable, learning_rate)
            return
        fresh = (1 - self.beta_1) * ops.convert_to_tensor(gradient)
        momentum = self.beta_1 * buffer + fresh
        self.assign(buffer, momentum)
        ahead = ops.reshape(self.beta_1 * momentum + fresh, (-1, variable.shape[-1]))
        step = 0.2 * math.sqrt(max(ahead.shape)) * orthogonalise(ahead, self.newton_steps)
        self.assign_sub(variable, learning_rate * ops.reshape(step, variable.shape))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "newton_steps": self.newton_steps, "head": self.head}


@keras.saving.register_keras_serializable("zach_keras")
class SharedLossScale(keras.optimizers.LossScaleOptimizer):
    """Skips a step on every replica if any overflows. Keras's own looks at the first alone."""

    def apply(self, grads: Sequence[Tensor], trainable_variables: Any = None) -> None:
        if keras.backend.backend() == "tensorflow" and tf.distribute.has_strategy():
            overflow = ops.where(self.check_finite(grads), 0.0, math.nan)
            shared = tf.distribute.get_replica_context().all_reduce("SUM", overflow)
            grads = [g if g is None else tf.convert_to_tensor(g) + shared for g in grads]
        super().apply(grads, trainable_variables)


def make_optimizer(
    name: str,
    rate: Any,
    weight_decay: float,
    variables: Sequence[Any],
    head: Sequence[Any],
    epsilon: float = 1e-7,
) -> keras.Optimizer:
    """Make an optimiser for these variables, of which `head` are the classifier's."""
    if name == "adam":
        return keras.optimizers.Adam(rate, epsilon=epsilon)
    if name == "sgd":
        return CoupledSGD(rate, l2=weight_decay)
    if name == "muon":
        places = [i for i, variable in enumerate(variables) if any(variable is v for v in head)]
        return ConvMuon(rate, head=places, weight_decay=weight_decay)
    optimizer = keras.optimizers.AdamW(rate, weight_decay, epsilon=epsilon)
    optimizer.exclude_from_weight_decay([v for v in variables if not is_kernel(v)])
    return optimizer
