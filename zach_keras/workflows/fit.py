"""Training by any learner, without writing anything."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from ..data.dataset import Split
from ..files import PathLike
from ..inference import seen
from ..inference.features import FeatureCache
from ..layers import ClassNames
from ..learners import make_learner
from ..progress import OnProgress
from ..tasks.calibrator import Goal
from ..training.labelled import labelled
from ..training.recipes import Recipe, get_recipe
from ..training.result import FitResult, Tracking
from ..training.runtime import Runtime
from .operating_point import OperatingPoint
from .pool import Pool


def fit(
    split: Any,
    class_names: Sequence[str] | ClassNames | None = None,
    model: str | keras.Model | None = None,
    recipe: str | Recipe = "tuned",
    *,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    weights: Any = None,
    teacher: PathLike | keras.Model | None = None,
    unlabelled: Any = None,
    runtime: Runtime | None = None,
    checkpoint: PathLike | None = None,
    report: OnProgress | None = None,
    watch: Split | None = None,
    features: FeatureCache | None = None,
    calibrate: bool | None = None,
    **load_options: Any,
) -> FitResult:
    """Train a model, and write nothing.

    Args:
        split: The training images: a `Split`, `(images, labels)`, or other data's train split.
        class_names: The name of each label, or a `ClassNames` layer.
        model: A name in the registry; "auto" for the best that can be made at any size; or a Keras
            model, of which a copy is trained. Default: the recipe's.
        recipe: A name in `RECIPES`, or a `Recipe`.
        seed: Fixes the initial weights, the order, the augmentation and dropout.
        options: Arguments for the model's factory.
        weights: None, "pretrained", a path, or a function that sets a network's weights and
            describes them. With "auto", a local copy of its linear probe's.
        teacher: "auto", or a trained model, whose answers the model also learns.
        unlabelled: More images for those answers, as `predict` takes them. Without a teacher, the
            model is trained twice, and teaches itself.
        runtime: Where and how to compute.
        checkpoint: A file to write after each epoch, and to resume this very run from.
        report: Told of each step.
        watch: Images to score now and then for the learning curves. They change nothing.
        features: Remembers what a frozen backbone makes of each image, from call to call.
        calibrate: Calibrate in folds of these images, which takes three more fits. Default: if the
            task needs it, as a prediction interval does.
        **load_options: For `load_dataset`, such as `task`.

    Example:
        >>> fitted = zk.fit((images, labels), ["red", "green", "blue"], "logreg")
        >>> zk.predict(fitted.model, images[-1]).labels
        ['blue']
    """
    runtime = runtime or Runtime()
    runtime.devices()
    shared: dict[str, Any] = {
        "recipe": get_recipe(recipe),
        "seed": seed,
        "runtime": runtime,
        "weights": weights,
    }
    shared |= {"options": options or {}, "features": features or FeatureCache()}
    learner = make_learner(model, teacher, unlabelled is not None, **shared)
    data = labelled(split, class_names, learner.image_size(), **load_options)
    learner.check(data.split.kind)
    pool = None if unlabelled is None else Pool.read(unlabelled, data.signature, **load_options)
    signature = seen.inherited(data.signature, learner.ancestors())
    tracking = Tracking(Path(checkpoint) if checkpoint else None, report, watch)
    learner = learner.with_unlabelled(pool.split if pool else None)
    if calibrate or (calibrate is None and signature.task.calibrator().is_required):
        point = OperatingPoint(Goal(calibrate=bool(calibrate)))
        point = point.planned(signature.task, learner, [data.split], None)
        learner = point.calibrated(point.cross_fitted(learner, pool, data.split))
    fitted = learner.fit(data.split, signature, tracking)
    notes = (*data.notes, *(pool.notes if pool else ()), *fitted.notes)
    return dataclasses.replace(fitted, notes=notes)
