"""One grade an image."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from ..common import Tensor
from ..common import lazy_keras as keras
from ..errors import InputError, abbreviated, arg
from ..text import clean, spelling_key
from .classification import unknown_class
from .multiclass import Multiclass
from .scores import quadratic_kappa, share
from .task import Classes, Converted, Scores

ORDER_WEIGHT = 2.0
"""The loss's weight for the binary targets "this grade or worse", beside the cross-entropy."""


def _in_order(grades: Sequence[str], known: Sequence[str], order: Any) -> list[str]:
    """Sort grades by the user's order, or else by a model's, or else as numbers."""
    if order is not None:
        texts = order.split(",") if isinstance(order, str) else list(map(str, order))
        keys = [spelling_key(clean(text)) for text in texts]
        if len(set(keys)) < len(keys):
            raise InputError(f"{arg('class_order')} names a grade twice: {', '.join(texts)}.")
        if lacking := [grade for grade in grades if spelling_key(grade) not in keys]:
            raise InputError(
                f"{arg('class_order')} lacks {abbreviated(list(map(repr, lacking)))}. "
                f"Name every grade, or leave some out with {arg('ignore_label')}."
            )
        return sorted(grades, key=lambda grade: keys.index(spelling_key(grade)))
    if set(grades) <= set(known):
        return sorted(grades, key=known.index)
    if not all(re.fullmatch(r"-?\d+(\.\d+)?", spelling_key(grade)) for grade in grades):
        raise InputError(
            f"The order of these grades is not known: {abbreviated(grades)}. Give it from the "
            f"mildest, as in {arg('class_order', 'none,mild,severe')}."
        )
    return sorted(grades, key=lambda grade: float(spelling_key(grade)))


@dataclasses.dataclass(frozen=True)
class Ordinal(Multiclass):
    """The names are in order, from the mildest. The positive class means that grade or worse."""

    name = "ordinal"
    headline = "quadratic_kappa"
    compared = (*Multiclass.compared, "quadratic_kappa", "mean_error")
    noun = "grades"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.positive_class == self.names[0]:
            raise InputError(
                f"Among grades, the positive class means that grade or worse, which for "
                f"{self.names[0]!r} is every image. Name a higher one."
            )

    @classmethod
    def converted(
        cls, classes: Sequence[str], known: Sequence[str], order: Any, column: Any = None
    ) -> Converted:
        names = tuple(_in_order(classes, known, order))
        labels = np.array(list(map(names.index, classes)))
        return Converted(names, labels, {"grades": " < ".join(names)})

    def aligned(self, labels: np.ndarray, names: Sequence[str]) -> Classes:
        if new := self.new_classes(labels, names):
            raise unknown_class(new[0], self.names)
        return super().aligned(labels, names)

    @property
    def main_metric(self) -> str:
        return self.headline

    @property
    def positive(self) -> str | None:
        name = self.positive_class or (self.names[1] if self.width == 2 else None)
        return name if name in (None, self.names[-1]) else f"{name} or worse"

    def fitted(self, labels: np.ndarray) -> Self:
        return self.replace(class_weights=None)

    def binary_targets(self) -> dict[str, np.ndarray]:
        grades = np.arange(self.width)
        worse = {f"{self.names[grade]} or worse": grades >= grade for grade in grades[1:-1]}
        return super().binary_targets() | worse

    def curve_targets(self) -> list[str]:
        boundaries = [*list(self.binary_targets())[self.width :], self.names[-1]]
        return [self.positive] if self.positive else boundaries

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        """Smooth each label towards its neighbouring grades only."""
        padded = np.pad(targets, ((0, 0), (1, 1)), "edge")
        return targets * (1 - share) + share * (padded[:, :-2] + padded[:, 2:]) / 2

    def losses(self, targets: Tensor, outputs: Tensor, activation: str) -> Tensor:
        """A wrong grade costs once more for each boundary that lies between it and the truth."""
        ops, width = keras.ops, targets.shape[-1]
        probabilities = ops.softmax(self.link.tensor_logits(outputs, activation))
        above = np.tri(width, width - 1, -1, "float32")
        sides = ops.convert_to_tensor(np.hstack([above, 1 - above]))
        boundaries = ops.matmul(targets, sides) * ops.log(ops.matmul(probabilities, sides) + 1e-7)
        order = -ops.sum(boundaries, axis=1) / (width - 1)
        return super().losses(targets, outputs, activation) + ORDER_WEIGHT * order

    def choose(self, outputs: Tensor, xp: Any) -> Tensor:
        """The nearest grade to the expected one, on the side that the threshold picks."""
        grades = np.arange(self.width, dtype="float32")
        distances = xp.abs(self.weighted(outputs) @ grades[:, None] - grades)
        if self.threshold is None:
            return xp.argmin(distances, axis=1)
        worse = (grades >= self.positive_index).astype("float32")
        above = outputs @ worse[:, None] >= np.float32(self.threshold)
        return xp.argmin(distances + self.width * xp.where(above, 1 - worse, worse), axis=1)

    def scores(self, labels: np.ndarray, outputs: np.ndarray, decisions: np.ndarray) -> Scores:
        errors, every, most = np.abs(labels - decisions), np.ones(len(labels)), self.width - 1
        return {
            "quadratic_kappa": quadratic_kappa(labels, decisions),
            "mean_error": dataclasses.replace(share(errors, every), gain=most, span=(0, most)),
            "within_one": share(errors <= 1, every),
            **super().scores(labels, outputs, decisions),
        }

    def doubt(self, labels: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """The expected distance in grades."""
        return (outputs * np.abs(np.arange(self.width) - labels[:, None])).sum(axis=1)

    def rule(self) -> str:
        text = f"{self._weighting()} The grade nearest to the expected one is chosen".lstrip()
        if self.threshold is None:
            return f"{text}."
        return (
            f"{text}, but it is {self.positive} exactly when the probability of that is at least "
            f"{self.threshold:.4g}."
        )
