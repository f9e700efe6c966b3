"""On which images a training run calibrates and chooses its threshold: never the tested ones."""

import dataclasses

import numpy as np

from ..data.dataset import Dataset, Split
from ..errors import InputError
from ..evaluation.cross_validation import OutOfFold
from ..evaluation.protocols import EvaluationProtocol, drawn
from ..inference.calibration import Adjustment, Goal, adjust, with_same_decisions
from ..layers import ClassNames
from ..models.trained import class_names_of
from ..training.fit import FitResult

INNER_FOLDS = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Decided:
    """The fit to save, and what is reported of the tested images."""

    fitted: FitResult
    probabilities: np.ndarray
    predictions: np.ndarray
    fold_rules: dict[int, ClassNames] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class OperatingPoint:
    """How a goal will be met. With no `split`, the model is left as it was trained.

    Attributes:
        split: The images to choose on.
        where: Those, in words.
        inner: The folds that predict them, if they are the training images of a single fit.
        inherited: The thresholds are an earlier model's, so they move with the probabilities.
    """

    goal: Goal
    protocol: EvaluationProtocol
    split: Split | None = None
    where: str = ""
    inner: EvaluationProtocol | None = None
    inherited: bool = False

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

    @property
    def uses_validation(self) -> bool:
        return not (self.split is None or self.inner or self.split is self.protocol.tested)

    def _adjustment(
        self, names: ClassNames, split: Split, probabilities: np.ndarray, where: str
    ) -> Adjustment:
        chosen = adjust(self.goal, names, split, probabilities, where)
        if self.inherited:
            return with_same_decisions(chosen, names, self.goal, probabilities)
        return chosen

    def decide(self, found: OutOfFold, inner: OutOfFold | None) -> Decided:
        values, names = found.probabilities, class_names_of(found.last.model)
        if self.split is None:
            return Decided(found.last, values, names.decide(values))
        if self.split is self.protocol.tested:
            return self._by_fold(found)
        held = inner.probabilities if inner else found.last.predictor()(self.split.images)
        chosen = self._adjustment(names, self.split, held, self.where)
        chosen = chosen.seen_on(self.split) if self.uses_validation else chosen
        values = chosen(values)
        return Decided(found.last.adjusted(chosen), values, chosen.names.decide(values))

    def _by_fold(self, found: OutOfFold) -> Decided:
        """The saved rule comes from all folds. Each fold is scored by a rule from the others."""
        names, tested = class_names_of(found.last.model), self.protocol.tested
        values, decisions = found.probabilities.copy(), tested.labels.copy()
        rules = {}
        for fold in np.unique(found.folds):
            own, rest = found.folds == fold, np.flatnonzero(found.folds != fold)
            rule = self._adjustment(names, tested.take(rest), found.probabilities[rest], "")
            values[own], rules[int(fold)] = rule(values[own]), rule.names
            decisions[own] = rule.names.decide(values[own])
        chosen = self._adjustment(names, tested, found.probabilities, self.where)
        note = "Each fold was scored with a calibration and a rule from the other folds."
        chosen = dataclasses.replace(chosen, notes=(*chosen.notes, note))
        return Decided(found.last.adjusted(chosen), values, decisions, rules)
