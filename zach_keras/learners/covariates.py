"""An image model's answer and a table's columns, joined by regularised regression."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..data import splitting
from ..data.covariates import Covariate, coded, covariate_notes
from ..data.dataset import Split
from ..data.signature import Signature
from ..evaluation.cross_validation import INNER_FOLDS, inner_folds
from ..evaluation.protocols import drawn
from ..layers import Calibration
from ..layers.covariates import CovariateRegression
from ..models.joint import joint_model
from ..tasks import Task
from ..tasks.links import IDENTITY
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Wrapper

C = 0.25
IMAGE_GAIN, MARK_GAIN = 3.0, 2.0
"""Features are multiplied by these, which weakens their penalty. Numbers have a deviation of 1."""
STAND_IN_C = 0.05
IMAGES_ALONE, VARIABLES_ALONE = "Images alone", "Variables alone"
_LEAST_Z = 2.0
"""A stand-in shows skill if its correlation with the labels is this many standard errors."""


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class WithCovariates(Wrapper):
    """The regression learns from out-of-fold answers: a network is too sure of its own images.

    Attributes:
        columns: The covariates. Each fit takes their statistics from its own training rows.
    """

    columns: tuple[Covariate, ...]

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        covariates = [one.as_dict() for one in self.columns]
        return super().settings(shape, width) | {"covariates": covariates}

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, task = time.perf_counter(), signature.task.fitted(split.labels)
        drawing = drawn(split, task.names, self.seed, INNER_FOLDS).folds[:-1]
        folds = [(np.setdiff1d(np.arange(len(split)), fold.rows), fold.rows) for fold in drawing]
        plain = signature.replace(task=signature.task.without_thresholds())
        images = self.learner.fit(split, plain, tracking.part(0, 0.7))
        outputs = images.out_of_fold
        # On numbers, a linear model is far weaker than the network, and cannot stand in for it.
        if outputs is None and images.fixed_features is not None and task.link is not IDENTITY:
            outputs = stand_in_outputs(task, images.fixed_features, split.labels, folds)
        if outputs is None:
            inner = inner_folds(
                self.learner, split, plain, self.seed, tracking.part(0.7, 1, "stack")
            )
            outputs = inner.at_mix_of(images.signature.task)
        covariates = tuple(one.refitted(split.columns[one.name]) for one in self.columns)
        joint = images.signature.replace(task=task, covariates=covariates, calibration=None)
        both = _joined(images, joint, split, outputs, folds, IMAGE_GAIN)
        variables = _joined(images, joint, split, outputs, folds, image_gain=0)
        return dataclasses.replace(
            both,
            seconds=time.perf_counter() - started,
            notes=(*images.notes, *covariate_notes(covariates, split.columns)),
            parts={IMAGES_ALONE: images, VARIABLES_ALONE: variables},
        )


def _linear_outputs(task: Task, features: np.ndarray, weights: np.ndarray) -> np.ndarray:
    scale, offsets = task.logit_scaling()
    return task.link.outputs(scale * (features @ weights[:-1] + weights[-1]) + (offsets or 0))


def _out_of_fold(
    task: Task, features: np.ndarray, labels: np.ndarray, c: float, folds: Sequence[splitting.Rows]
) -> np.ndarray:
    """Predict each row by a linear model that was fitted to the other folds."""
    outputs = np.empty((len(labels), task.width), "float32")
    for train, test in folds:
        task.check_labels(labels[train])
        weights = task.fit_linear(features[train], labels[train], c, balanced=False)
        outputs[test] = _linear_outputs(task, features[test], weights)
    return outputs


def _standardised(features: np.ndarray) -> np.ndarray:
    centred = features.astype("float64") - features.mean(axis=0)
    return centred / np.maximum(centred.std(axis=0), 1e-6)


def stand_in_outputs(
    task: Task, features: np.ndarray, labels: np.ndarray, folds: Sequence[splitting.Rows]
) -> np.ndarray | None:
    """Estimate a model's out-of-fold outputs by a linear model on its fixed features.

    That spares three more networks. The estimate is calibrated, as the model is, so a weight that
    suits the one suits the other. It is None if the linear model shows no skill, since it then
    says nothing of how far the network should be trusted.
    """
    outputs = _out_of_fold(task, _standardised(features), labels, STAND_IN_C, folds)
    targets = task.targets(labels)
    truth = np.nan_to_num(targets - np.nanmean(targets, axis=0))
    answers = outputs - outputs.mean(axis=0)
    correlation = (truth * answers).sum() / (np.linalg.norm(truth) * np.linalg.norm(answers) or 1)
    if correlation * np.sqrt(len(labels)) < _LEAST_Z:
        return None
    logits = _standardised(task.link.logits(outputs))
    return _linear_outputs(task, logits, task.fit_linear(logits, labels, 1.0, balanced=False))


def _joined(
    images: FitResult,
    signature: Signature,
    split: Split,
    outputs: np.ndarray,
    folds: Sequence[splitting.Rows],
    image_gain: float,
) -> FitResult:
    """Put a regression on top of the image model. With no `image_gain`, it ignores the images."""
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
    tensors = list(map(keras.ops.convert_to_tensor, inputs))
    features = np.asarray(regression.features(tensors), "float64")
    gains = np.where(np.isin(features, (0, 1)).all(axis=0), MARK_GAIN, 1.0)
    logits = features[:, : task.width]
    gains[: task.width] = image_gain / (np.sqrt(logits.var(axis=0).mean()) or 1)
    centre = features.mean(axis=0)
    scaled = (features - centre) * gains
    weights = task.fit_linear(scaled, split.labels, C, balanced=False)
    kernel = weights[:-1] * gains[:, None]
    regression.set_weights([kernel, weights[-1] - centre @ kernel])
    top = regression, Calibration("logits", *task.logit_scaling(), task.link.name)
    signature = signature.replace(task=task.weighing_equally(split.labels))
    has_folds = images.out_of_fold is not None
    return dataclasses.replace(
        images,
        model=joint_model(images.model, top, signature),
        shortcut=images.predictor(),
        out_of_fold=_out_of_fold(task, scaled, split.labels, C, folds) if has_folds else None,
    )
