"""Keeping the weights of the epoch that scores best on validation images."""

import dataclasses
from typing import Any

import keras
import numpy as np

from zach_keras.data.dataset import Split
from zach_keras.inference.predictor import Predictor
from zach_keras.inputs.stores import Images, for_random_access
from zach_keras.learners import make_learner
from zach_keras.learners.learner import Learner
from zach_keras.learners.network import Network
from zach_keras.training.checkpoint import Epoch
from zach_keras.training.recipes import Recipe
from zach_keras.training.step import Stepper


class BestEpoch:
    """Chooses the epoch with the best macro-F1, and the first of equals.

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


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class BestEpochNetwork(Network):
    """A network that keeps its best epoch on `validation`."""

    validation: Split
    chooses_epoch = True

    def epoch_chooser(self, stepper: Stepper, frozen: keras.Model | None) -> BestEpoch:
        images = self.validation.images
        seen = images if frozen is None else self.features(frozen, images)
        return BestEpoch(stepper, seen, self.validation.labels)


def study_learner(model: str, recipe: Recipe, validation: Split | None, **shared: Any) -> Learner:
    """Make a learner as the library does, but one that can follow a recipe's `best_epoch`."""
    if not recipe.best_epoch or validation is None:
        return make_learner(model, recipe=recipe, **shared)
    learner = make_learner(model, recipe=recipe.replace(best_epoch=False), **shared)
    if type(learner) is not Network:  # A linear probe has no epochs.
        return learner
    return BestEpochNetwork(model=model, recipe=recipe, validation=validation, **shared)
