"""An image model's answer and a table's columns, joined by regularised regression."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..data.covariates import Covariate, coded, covariate_notes
from ..data.dataset import Split
from ..evaluation.cross_validation import at_mix_of, cross_validate
from ..evaluation.protocols import drawn
from ..layers import Calibration
from ..layers.covariates import CovariateRegression
from ..models.joint import joint_model
from ..models.signature import Signature
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Wrapper

FOLDS = 3
C = 0.25
IMAGE_GAIN, MARK_GAIN = 3.0, 2.0
"""Features are multiplied by these, which weakens their penalty. Numbers have a deviation of 1."""
IMAGES_ALONE, VARIABLES_ALONE = "Images alone", "Variables alone"


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class WithCovariates(Wrapper):
    """The regression learns from out-of-fold answers: a network is too sure of its own images.

    Attributes:
        columns: Their headers.
    """

    columns: tuple[str, ...]

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        return super().settings(shape, width) | {"covariates": self.columns}

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, task = time.perf_counter(), signature.task
        plain = signature.replace(task=task.without_thresholds())
        protocol = drawn(split, task.names, self.seed, FOLDS).with_images(lambda part: part)
        folds = cross_validate(self.learner, plain, protocol, tracking.part(0, 0.7, "stack"))
        images = self.learner.fit(split, plain, tracking.part(0.7, 1))
        outputs = at_mix_of(images.signature.task, folds.outputs, folds.last.signature.task)
        covariates = tuple(Covariate.fit(name, split.columns[name]) for name in self.columns)
        joint = images.signature.replace(task=task.fitted(split.labels), covariates=covariates)
        both, variables = (_joined(images, joint, split, outputs, gain) for gain in (IMAGE_GAIN, 0))
        return dataclasses.replace(
            both,
            seconds=time.perf_counter() - started,
            notes=(*images.notes, *covariate_notes(covariates, split.columns)),
            parts={IMAGES_ALONE: images, VARIABLES_ALONE: variables},
        )


def _joined(
    images: FitResult, signature: Signature, split: Split, outputs: np.ndarray, image_gain: float
) -> FitResult:
    task, covariates = signature.task, signature.covariates
    columns: list[dict[str, Any]] = [
        {"centre": one.centre, "spread": one.spread}
        if one.levels is None
        else {"levels": len(one.levels)}
        for one in covariates
    ]
    inputs = [outputs, *coded(covariates, split.columns).values()]
    regression = CovariateRegression(task.link.name, columns)
    regression.build([values.shape for values in inputs])
    features = np.asarray(
        regression.features(list(map(keras.ops.convert_to_tensor, inputs))), "float64"
    )
    gains = np.where(np.isin(features, (0, 1)).all(axis=0), MARK_GAIN, 1.0)
    logits = features[:, : task.width]
    gains[: task.width] = image_gain / (np.sqrt(logits.var(axis=0).mean()) or 1)
    centre = features.mean(axis=0)
    weights = task.fit_linear((features - centre) * gains, split.labels, C, balanced=False)
    kernel = weights[:-1] * gains[:, None]
    regression.set_weights([kernel, weights[-1] - centre @ kernel])
    top = regression, Calibration("logits", *task.logit_scaling(), task.link.name)
    signature = signature.replace(task=task.weighing_equally(split.labels))
    model = joint_model(images.model, top, signature)
    return dataclasses.replace(images, model=model, shortcut=images.predictor())
