"""One grade an image. The names are in order, from the mildest."""

import dataclasses

import numpy as np
from keras import ops

from ..common import Tensor
from ..errors import InputError
from ..layers import ClassNames
from ..layers.calibration import as_logits
from .multiclass import Multiclass
from .scores import CalibrationError, Score, quadratic_kappa, share

ORDER_WEIGHT = 2.0
"""Of the questions "this grade or worse?" in the loss, beside the grade's own cross-entropy."""


class Ordinal(Multiclass):
    name = "ordinal"
    headline = "quadratic_kappa"
    noun = "grades"

    def __init__(self, names: ClassNames) -> None:
        super().__init__(names)
        if names.positive_class == names.names[0]:
            raise InputError(
                f"Among grades, the positive class means that grade or worse, which for "
                f"{names.names[0]!r} is every image. Name a higher one."
            )

    @property
    def main_metric(self) -> str:
        return self.headline

    @property
    def positive(self) -> str | None:
        name = self.names.positive_class or (self.names.names[1] if self.width == 2 else None)
        return name if name in (None, self.names.names[-1]) else f"{name} or worse"

    def with_positive(self, labels: np.ndarray) -> ClassNames:
        return self.names

    def questions(self) -> dict[str, np.ndarray]:
        grades = np.arange(self.width)
        worse = {f"{self.names.names[grade]} or worse": grades >= grade for grade in grades[1:-1]}
        return super().questions() | worse

    def curves(self) -> list[str]:
        return [*list(self.questions())[self.width :], self.names.names[-1]]

    def smoothed(self, targets: np.ndarray, share: float) -> np.ndarray:
        """Only to the neighbouring grades."""
        padded = np.pad(targets, ((0, 0), (1, 1)), "edge")
        return targets * (1 - share) + share * (padded[:, :-2] + padded[:, 2:]) / 2

    @staticmethod
    def losses(targets: Tensor, outputs: Tensor, source: str) -> Tensor:
        """A wrong grade costs once more for each boundary that lies between it and the truth."""
        width, found = targets.shape[-1], ops.softmax(as_logits(outputs, source))
        above = np.tri(width, width - 1, -1, "float32")
        sides = ops.convert_to_tensor(np.hstack([above, 1 - above]))
        boundaries = ops.matmul(targets, sides) * ops.log(ops.matmul(found, sides) + 1e-7)
        order = -ops.sum(boundaries, axis=1) / (width - 1)
        return Multiclass.losses(targets, outputs, source) + ORDER_WEIGHT * order

    def scores(
        self, labels: np.ndarray, probabilities: np.ndarray, decisions: np.ndarray
    ) -> dict[str, Score | CalibrationError]:
        errors, every, most = np.abs(labels - decisions), np.ones(len(labels)), self.width - 1
        mean_error = share(errors, every)
        return {
            "quadratic_kappa": quadratic_kappa(labels, decisions),
            "mean_error": dataclasses.replace(mean_error, gain=most, span=(0, most)),
            "within_one": share(errors <= 1, every),
            **super().scores(labels, probabilities, decisions),
        }

    def doubt(self, labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """The expected distance in grades."""
        return (probabilities * np.abs(np.arange(self.width) - labels[:, None])).sum(axis=1)

    def rule(self) -> str:
        text = f"{self._weighting()} The grade nearest to the expected one is chosen".lstrip()
        if (threshold := self.names.threshold) is None:
            return f"{text}."
        return (
            f"{text}, but it is {self.positive} exactly when the probability of that is at least "
            f"{threshold:.4g}."
        )
