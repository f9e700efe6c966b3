"""On which images a training run calibrates and chooses its threshold: never the tested ones."""

import dataclasses

import keras
import numpy as np

from ..data.dataset import Dataset, Split
from ..errors import InputError
from ..evaluation.cross_validation import OutOfFold
from ..evaluation.protocols import EvaluationProtocol, drawn
from ..inference.calibration import Adjustment, Goal, adjust
from ..layers import ClassNames
from ..models.trained import class_names_of
from ..targets import task_of

INNER_FOLDS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Decided:
    """The model to save, and what is reported of the tested images."""

    model: keras.Model
    probabilities: np.ndarray
    predictions: np.ndarray
    fold_rules: dict[int, ClassNames] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True, eq=False)
class OperatingPoint:
    """How a goal will be met. With no `split`, the model is left as it was trained.

    Attributes:
        split: The images to choose on.
        where: Those, in words.
        inner: The folds that predict them, if they are the training images of a single fit.
        kept: An earlier model's, to apply if none is chosen.
    """

    goal: Goal
    protocol: EvaluationProtocol
    split: Split | None = None
    where: str = ""
    inner: EvaluationProtocol | None = None
    kept: Adjustment | None = None

    @classmethod
    def plan(
        cls,
        goal: Goal,
        names: ClassNames,
        dataset: Dataset,
        protocol: EvaluationProtocol,
        seed: int,
    ) -> "OperatingPoint":
        """Fails now, before any training, if the images are too few."""
        train, val = protocol.folds[-1].train, dataset.val if dataset.test else None
        where = "the training images"
        if len(protocol.folds) > 1:
            labels = [fold.train.labels for fold in protocol.folds[:-1]]
            faults = (goal.shortage(names, some, "all folds but one") for some in labels)
            shortage = next(filter(None, faults), None)
        elif val and not goal.shortage(names, val.labels, ""):
            return cls(
                goal, protocol, val, f"the {len(val)} {val.kind.name}s of the validation split"
            )
        else:
            shortage = goal.shortage(names, train.labels, where)
        if shortage and goal.asked:
            raise InputError(shortage)
        if len(protocol.folds) > 1 and not shortage:
            return cls(goal, protocol, protocol.tested, f"{where}, out of fold")
        if not goal.asked:
            return cls(goal, protocol)
        inner = drawn(train, names.names, seed, INNER_FOLDS).with_images(lambda split: split)
        return cls(goal, protocol, train, f"{where}, in {INNER_FOLDS} inner folds", inner)

    def decide(self, found: OutOfFold, inner: OutOfFold | None) -> Decided:
        model, values = found.last.model, found.probabilities
        names = class_names_of(model)
        if self.kept:
            chosen = dataclasses.replace(
                self.kept, names=names.replace(details=self.kept.names.details)
            )
        elif self.split is None:
            return Decided(model, values, task_of(names).decide(values))
        elif self.split is self.protocol.tested:
            return self._by_fold(found)
        else:
            held = inner.probabilities if inner else found.last.predictor()(self.split.images)
            chosen = adjust(self.goal, names, self.split, held, self.where)
        values = chosen(values)
        decisions = task_of(chosen.names).decide(values)
        return Decided(chosen.applied(model), values, decisions, notes=chosen.notes)

    def _by_fold(self, found: OutOfFold) -> Decided:
        """The saved rule comes from all folds. Each fold is scored by a rule from the others."""
        names, tested = class_names_of(found.last.model), self.protocol.tested
        values, decisions = found.probabilities.copy(), tested.labels.copy()
        rules = {}
        for fold in np.unique(found.folds):
            own, rest = found.folds == fold, np.flatnonzero(found.folds != fold)
            rule = adjust(self.goal, names, tested.take(rest), found.probabilities[rest], "")
            values[own], rules[int(fold)] = rule(values[own]), rule.names
            decisions[own] = task_of(rule.names).decide(values[own])
        chosen = adjust(self.goal, names, tested, found.probabilities, self.where)
        note = "Each fold was scored with a calibration and a rule from the other folds."
        return Decided(
            chosen.applied(found.last.model),
            values,
            decisions,
            rules,
            (*chosen.notes, note),
        )
