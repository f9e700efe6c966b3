"""Keeping the weights of the epoch that scores best on validation images."""

import keras
import numpy as np

from ..inference.predictor import Predictor
from ..inputs.stores import Images, for_random_access
from .checkpoint import Epoch
from .step import Stepper


class BestEpoch:
    """By macro-F1. The first of equals wins.

    Attributes:
        variables: The best score and its weights, for a checkpoint to hold.
    """

    def __init__(self, stepper: Stepper, images: Images, labels: np.ndarray) -> None:
        self._network, self._task = stepper.network, stepper.objective.task
        self._images, self._labels = for_random_access(images), labels
        self._predict = Predictor(self._network, stepper.xla, stepper.micro_batch)
        self._activation = stepper.objective.activation
        self._score = keras.Variable(float("-inf"), dtype="float64")
        self._weights = [keras.Variable(weights) for weights in self._network.get_weights()]
        self.variables = [self._score, *self._weights]

    def consider(self) -> Epoch:
        """Score the network as it is now, and remember it if it is the best so far."""
        task = self._task
        logits = task.link.tensor_logits(self._predict(self._images), self._activation)
        outputs = task.link.outputs(keras.ops.convert_to_numpy(logits))
        score = task.scores(self._labels, outputs, task.decide(outputs))["macro_f1"].value
        if score > float(self._score.numpy()):
            values = score, *self._network.get_weights()
            for variable, value in zip(self.variables, values, strict=True):
                variable.assign(value)
        return {"val_macro_f1": score}

    def restore(self) -> None:
        self._network.set_weights([variable.numpy() for variable in self._weights])
