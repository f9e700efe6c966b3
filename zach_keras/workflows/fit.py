"""Training in any of the three ways, without writing anything."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras

from ..data.dataset import Split
from ..data.decoding.rule import Area, Shape
from ..data.kinds import VOLUME, InputKind
from ..errors import InputError, arg
from ..evaluation import selection
from ..evaluation.cross_validation import Candidate
from ..files import PathLike
from ..inference import seen
from ..inference.features import FeatureCache
from ..layers import ClassNames
from ..models.registry import ModelSpec, model_spec
from ..models.trained import load_model, network_of
from ..progress import Report
from ..training.fit import FitResult, fit_network
from ..training.labelled import area_for, labelled, shape_for
from ..training.recipes import Recipe, get_recipe
from ..training.runtime import Runtime
from .teaching import fit_taught
from .unlabelled import Pool


def is_auto(given: object) -> bool:
    return isinstance(given, str) and given == selection.AUTO


@dataclasses.dataclass(frozen=True, eq=False)
class Method:
    """What to train. It is checked when it is made, before any data is read.

    Attributes:
        model: "auto", a Keras model, or anything else that `model_spec` takes.
        taught: Whether there is a teacher or there are unlabelled images.
    """

    model: Any
    recipe: Recipe
    weights: Any = None
    teacher: Any = None
    taught: bool = False

    def __post_init__(self) -> None:
        if self.taught and (is_auto(self.model) or self.spec.logistic_c is not None):
            raise InputError(
                f"{arg('teacher')} and {arg('unlabelled')} teach a network that is trained, such "
                f"as the default. Leave out {arg('model')}."
            )
        if is_auto(self.model) or is_auto(self.teacher):
            selection.probe_for(self.weights)
        elif self.teacher is not None:
            object.__setattr__(self, "teacher", load_model(self.teacher))

    @functools.cached_property
    def spec(self) -> ModelSpec:
        """Under "auto", that of the small model."""
        small = self.model is None or is_auto(self.model)
        return model_spec(self.recipe.default_model if small else self.model)

    @property
    def name(self) -> str:
        return selection.AUTO if is_auto(self.model) else self.spec.name

    def check(self, kind: InputKind) -> None:
        """Refuse what cannot take this kind of input."""
        if kind is VOLUME and (is_auto(self.model) or is_auto(self.teacher)):
            raise InputError(
                "auto cannot take volumes, since its probe sees flat images. Leave it out."
            )
        self.spec.check_kind(kind)

    def size(self) -> Shape | Area | None:
        """At which to read files."""
        if is_auto(self.model):
            return Area(selection.SIDE)
        return shape_for(self.model) or area_for(self.spec)

    def ancestors(self) -> dict[str, keras.Model]:
        """The trained models that it learns from, by their keys in `seen.USES`."""
        from_file = str(self.weights).endswith(".keras") and Path(self.weights).is_file()
        start = load_model(self.weights) if from_file else self.model
        models = {seen.TEACHER: self.teacher, seen.EARLIER: start}
        return {
            use: model
            for use, model in models.items()
            if isinstance(model, keras.Model) and network_of(model) is not model
        }

    def candidate(
        self, names: ClassNames, pool: Split | None, options: Any, **shared: Any
    ) -> Candidate:
        """`shared` are the seed and the runtime, and perhaps a cache of `features`."""
        shared = {"recipe": self.recipe, "features": FeatureCache(), **shared}
        names = seen.recorded(names, seen.TRAINING, pool.images) if pool else names
        auto = functools.partial(selection.fit_auto, names=names, weights=self.weights, **shared)
        if is_auto(self.model):
            return functools.partial(auto, options=options)
        own = functools.partial(
            fit_network,
            class_names=names,
            model=self.model if isinstance(self.model, keras.Model) else self.spec,
            options=options,
            weights=None if is_auto(self.teacher) else self.weights,
            **shared,
        )
        if not self.taught:
            return own
        teacher = auto if is_auto(self.teacher) else own if self.teacher is None else self.teacher
        return functools.partial(
            fit_taught,
            names=names,
            student=own,
            teacher=teacher,
            larger=teacher is auto,
            pool=pool,
            balanced=self.recipe.balanced,
        )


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
    report: Report | None = None,
    watch: Split | None = None,
    features: Any = None,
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
            describes them. With "auto", a local copy of DINOv2's.
        teacher: "auto", or a trained model, whose answers the model also learns.
        unlabelled: More images for those answers, as `predict` takes them. Without a teacher, the
            model is trained twice, and teaches itself.
        runtime: Where and how to compute.
        checkpoint: A file to write after each epoch, and to resume this very run from.
        report: Told of each step.
        watch: Images to score now and then for the learning curves. They change nothing.
        features: Runs a frozen backbone over images; give one that remembers its results.
        **load_options: For `load_dataset`, such as `task`.

    Example:
        >>> fitted = zk.fit((images, labels), ["red", "green", "blue"], "logreg")
        >>> zk.predict(fitted.model, images[-1]).labels
        ['blue']
    """
    runtime = runtime or Runtime()
    runtime.devices()
    taught = teacher is not None or unlabelled is not None
    method = Method(model, get_recipe(recipe), weights, teacher, taught)
    data = labelled(split, class_names, method.size(), **load_options)
    method.check(data.split.kind)
    pool, notes = None, list[str]()
    if unlabelled is not None:
        more = Pool.read(unlabelled, data.names, data.split.images.shape[1:], **load_options)
        pool, notes = more.split, more.notes
    names = seen.inherited(data.names, method.ancestors())
    shared = {"seed": seed, "runtime": runtime, **({"features": features} if features else {})}
    fitted = method.candidate(names, pool, options, **shared)(
        data.split, checkpoint=checkpoint and Path(checkpoint), report=report, watch=watch
    )
    return dataclasses.replace(fitted, notes=(*data.notes, *notes, *fitted.notes))
