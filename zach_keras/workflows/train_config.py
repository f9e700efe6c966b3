"""The arguments of `train`."""

import dataclasses
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any

import keras

from ..errors import InputError, arg
from ..files import PathLike
from ..learners import named_learner
from ..tasks.calibrator import Goal
from ..training.recipes import Recipe
from ..training.runtime import Runtime


@dataclasses.dataclass(frozen=True, eq=False)
class TrainConfig:
    """The arguments of `train`, checked against one another before any data is read.

    Attributes:
        data: Anything that `load_dataset` takes.
        out: The folder to write.
        model: A name in the registry, "auto", or a Keras model, of which copies are trained.
            Default: the recipe's.
        recipe: A name in `RECIPES`, or a `Recipe`.
        epochs: Overrides the recipe.
        learning_rate: Overrides the recipe.
        seed: Fixes the split and the training.
        image_size: The side that images are resized to, or (height, width). Default: by the model.
        folds: Cross-validate, then train on all the images. For data without splits.
        test_share: The share to hold out, for data without splits.
        after: An earlier run's folder. Its test patients or folds are kept, and new patients are
            spread over them. Default: the run that `out` holds, if it was of the same data.
        positive_class: The class that a threshold, a sensitivity or a prevalence is for.
        threshold: The least probability at which the positive class is chosen.
        sensitivity: Choose a threshold that reaches this, on the validation split or else in
            folds inside each fit's training images.
        specificity: Choose a threshold that reaches this instead.
        prevalence: Move the probabilities to this rate of the positive class.
        calibrate: Calibrate on those images, even without any of the three above.
        subgroup: One or several columns of a table to give scores by.
        covariates: Columns of a table, such as age, for the model to take beside the images.
        site: The column of sites. Each is left out in turn, and then all are trained on.
        learning_curve: Also train on shares of the patients, and project to twice as many.
        init: An earlier model to fine-tune. It sets the model, the image size and the threshold.
        weights: "pretrained", "random" or a file. Models that have pretrained weights use them.
        teacher: "auto", or a trained model, whose answers the model also learns.
        unlabelled: See `fit`. Copies and patients of images that are held out are left out.
            True stands for the data's own rows with a blank label.
        options: Arguments of the model's factory.
        runtime: Where and how to compute.
        shareable: Leave images and paths out of the report.
        overwrite: Replace a finished run in `out`.
        verbose: Show notes and progress.
        load_options: Any other keywords, for `load_dataset`, such as `task` and `group_by`.

    Example:
        >>> zk.TrainConfig.of("scans.csv", "run", folds=5, group_by="patient").load_options
        {'group_by': 'patient'}
    """

    data: Any
    out: PathLike
    model: str | keras.Model | None = None
    recipe: str | Recipe = "tuned"
    epochs: int | None = None
    learning_rate: float | None = None
    seed: int = 0
    image_size: int | tuple[int, int] | str | None = None
    folds: int | None = None
    test_share: float = 0.2
    positive_class: str | None = None
    threshold: float | None = None
    sensitivity: float | None = None
    specificity: float | None = None
    prevalence: float | None = None
    calibrate: bool = False
    subgroup: str | Iterable[str] | None = None
    covariates: str | Iterable[str] | None = None
    site: str | None = None
    learning_curve: bool = False
    init: PathLike | keras.Model | None = None
    weights: PathLike | None = None
    teacher: PathLike | keras.Model | None = None
    unlabelled: Any = None
    options: Mapping[str, Any] | None = None
    runtime: Runtime | None = None
    shareable: bool = False
    overwrite: bool = False
    verbose: bool = False
    load_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    after: PathLike | None = None

    @classmethod
    def of(cls, data: Any, out: PathLike, **keywords: Any) -> "TrainConfig":
        names = {field.name for field in dataclasses.fields(cls)} & set(keywords)
        return cls(data, out, **{name: keywords.pop(name) for name in names}, load_options=keywords)

    def __post_init__(self) -> None:
        goal = self.goal
        if self.threshold is not None and goal.rate:
            raise InputError(f"Give {arg('threshold')} or {arg(goal.given[0])}, not both.")
        for name in (self.model, self.teacher):
            if self.init and named_learner(name):
                raise InputError(
                    f"{arg('init')} does not go with {name}. Give a trained {arg('teacher')}."
                )
        if self.site and self.folds:
            raise InputError(f"Give {arg('site')} or {arg('folds')}, not both.")
        if self.init and self.weights:
            raise InputError(f"Give {arg('init')} or {arg('weights')}, not both.")

    @property
    def goal(self) -> Goal:
        return Goal(self.sensitivity, self.specificity, self.prevalence, self.calibrate)

    def as_json(self) -> dict[str, Any]:
        """The call as it can be repeated. What JSON cannot hold is only named."""

        def convert(value: Any) -> Any:
            if isinstance(value, Recipe | Runtime):
                return dataclasses.asdict(value)
            return (
                os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"
            )

        flat = {**vars(self), **self.load_options}
        del flat["load_options"], flat["verbose"], flat["overwrite"]
        if not isinstance(flat["data"], str | os.PathLike):
            flat["data"] = convert(flat["data"])
        for name in (
            "data",
            "init",
            "weights",
            "teacher",
            "unlabelled",
            "image_root",
            "out",
            "after",
        ):
            if isinstance(path := flat.get(name), str | os.PathLike) and os.path.exists(path):
                flat[name] = os.path.abspath(path)
        return json.loads(json.dumps(flat, default=convert, skipkeys=True))
