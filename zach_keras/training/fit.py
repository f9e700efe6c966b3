"""From labelled images, a model name and a recipe to a trained model."""

import dataclasses
import functools
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.dataset import Split, check_labels
from ..data.decoding.rule import levels_of
from ..data.sources.arrays import load_arrays
from ..data.stores import Images, batches, for_random_access
from ..errors import InputError
from ..files import PathLike
from ..inference.predictor import Predictor
from ..layers import ClassNames, PatchWhitening
from ..models.parts import frozen_parts, seeded, walk
from ..models.registry import create_model, is_import_path, load_weights, model_spec
from ..models.trained import package
from ..progress import Report
from .checkpoint import History
from .logistic import fit_logistic
from .loop import run_epochs
from .recipes import Plan, Recipe, get_recipe, make_plan
from .runtime import Runtime, gpus, precision_policy
from .step import Stepper
from .symmetry import SYMMETRIES

WHITENING_IMAGES = 500
WATCHED_IMAGES = 500


@dataclasses.dataclass(frozen=True)
class Fitted:
    """A trained model and the record of its training.

    Attributes:
        model: In float32 whatever precision it was trained in, with its views and class names.
        history: One entry an epoch.
        plan: What the recipe's rules chose.
        runtime: The strategy, precision and XLA setting that were in effect.
        weights: What the weights started from.
        seconds: Time spent on training, over all attempts.
    """

    model: keras.Model
    history: History
    plan: dict[str, Any]
    runtime: dict[str, Any]
    weights: str
    seconds: float

    def predictor(self) -> Predictor:
        return Predictor(self.model, self.runtime["xla"], self.runtime.get("micro_batch"))


def fit(
    split: Any,
    class_names: Sequence[str] | ClassNames | None = None,
    model: str | None = None,
    recipe: str | Recipe = "tuned",
    *,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    weights: PathLike | Callable[[keras.Model], str] | None = None,
    runtime: Runtime | None = None,
    checkpoint: Path | None = None,
    report: Report | None = None,
    watch: Split | None = None,
    features: Callable[[keras.Model, Images], np.ndarray] | None = None,
) -> Fitted:
    """Train a registered model. It learns from `split` alone.

    Args:
        split: The training images.
        class_names: The name of each label, or a `ClassNames` layer.
        model: A name in the registry. Default: the recipe's.
        recipe: A name in `RECIPES`, or a `Recipe`.
        seed: Fixes the initial weights, the order, the augmentation and dropout.
        options: Arguments for the model's factory.
        weights: None, "pretrained", a path, or a function that sets a network's weights and
            describes them.
        runtime: Where and how to compute.
        checkpoint: A file to write after each epoch, and to resume from.
        report: Told of each step.
        watch: Images to score now and then for the learning curves. They change nothing.
        features: Runs a frozen backbone over images; give one that remembers its results.
    """
    started = time.perf_counter()
    recipe, runtime = get_recipe(recipe), runtime or Runtime()
    devices = runtime.devices()
    spec = model_spec(model or recipe.default_model)
    split, names = labelled(split, class_names)
    check_seed(seed)
    _check_labels(split.labels, names.names)
    images = for_random_access(split.images)
    options = dict(options or {})
    if recipe.standardise and spec.accepts("mean") and spec.accepts("std"):
        options = {**channel_statistics(images), **options}
    with precision_policy("float32"), seeded(seed):
        network = create_model(spec.name, images.shape[1:], len(names.names), **options)
    _check_network(spec.name, network, images[:2], len(names.names))
    origin = weights(network) if callable(weights) else load_weights(spec.name, network, weights)
    if weights is None:
        for layer in walk(network):
            if isinstance(layer, PatchWhitening):
                layer.adapt(images[:: -(-len(images) // WHITENING_IMAGES)])
    elif spec.load_pretrained:
        recipe = recipe.for_pretrained()

    parts = frozen_parts(network)
    features = features or (lambda backbone, x: Predictor(backbone)(x))
    details = {**names.details, "model": spec.name, "options": options, "levels": levels_of(images)}
    names = ClassNames(names.names, names.positive_class, names.threshold, details)
    if spec.logistic_c is not None and parts:
        x = features(parts[0], images)
        fit_logistic(parts[1], x, split.labels, spec.logistic_c, recipe.balanced)
        used = {"strategy": "single", "replicas": 1, "precision": "float32", "xla": False}
        solver = {"optimizer": "lbfgs", "c": spec.logistic_c}
        return Fitted(
            package(network, names), [], solver, used, origin, time.perf_counter() - started
        )

    plan = make_plan(recipe, images, split.labels)
    head_only = parts is not None and plan.augmentation is None and not plan.mixup
    trained = network
    if parts and head_only:
        trained, images = parts[1], features(parts[0], images)
    shape, classes = network.input_shape[1:], len(names.names)
    stepper = make_stepper(spec.name, shape, classes, options, recipe, runtime, head_only)
    stepper.restart(trained.get_weights())
    setup = time.perf_counter() - started
    monitor = _monitor(stepper, watch) if watch and not head_only else None
    history = run_epochs(
        stepper, images, split.labels, plan, seed, devices, checkpoint, report, monitor
    )
    trained.set_weights(stepper.network.get_weights())
    used = {
        "strategy": devices.name,
        "replicas": devices.strategy.num_replicas_in_sync,
        "precision": runtime.policy(),
        "xla": stepper.xla,
        **({"micro_batch": stepper.micro_batch} if stepper.micro_batch else {}),
    }
    seconds = setup + sum(epoch["seconds"] for epoch in history)
    return Fitted(_finish(network, names, plan), history, plan.summary(), used, origin, seconds)


def labelled(data: Any, class_names: Any) -> tuple[Split, ClassNames]:
    """From a `Split` or `(images, labels)`, with or without names; or from images and labels."""
    if isinstance(data, np.ndarray):
        data, class_names = (data, class_names), None
    names = class_names
    if class_names is not None and not isinstance(class_names, ClassNames):
        names = ClassNames(class_names)
    if isinstance(data, Split) and names:
        check_labels(data.labels, names.names)
        return data, names
    dataset = load_arrays(data)
    split, found = dataset.split("train"), dataset.class_names
    if names is None:
        return split, ClassNames(found)
    if set(found) <= set(names.names):
        index = np.array([names.names.index(name) for name in found])
    elif all(name.isdecimal() for name in found):
        check_labels(index := np.array(found, int), names.names)
    else:
        stranger = min(set(found) - set(names.names))
        raise InputError(f"The label {stranger!r} is not among {', '.join(names.names)}.")
    return dataclasses.replace(split, labels=index[split.labels]), names


def _monitor(stepper: Stepper, watch: Split) -> Callable[[], dict[str, float]]:
    sample, predict = watch.at_most(WATCHED_IMAGES).in_memory(), Predictor(stepper.network)

    def monitor() -> dict[str, float]:
        probabilities = predict(sample.images)
        truth = probabilities[np.arange(len(sample)), sample.labels]
        return {
            "val_loss": float(-np.log(np.maximum(truth, 1e-7)).mean()),
            "val_accuracy": float(np.mean(probabilities.argmax(axis=1) == sample.labels)),
        }

    return monitor


def _finish(network: keras.Model, names: ClassNames, plan: Plan) -> keras.Model:
    recipe = plan.recipe
    for layer in walk(network):
        if layer.name == "classifier" and len(names.names) > 2:
            layer.set_weights([recipe.logit_scale * values for values in layer.get_weights()])
    views = SYMMETRIES[plan.symmetry] if recipe.average_views else (0,)
    return package(network, names, views, recipe.centre_crop)


def make_stepper(
    name: str,
    shape: Sequence[int],
    classes: int,
    options: Mapping[str, Any],
    recipe: Recipe,
    runtime: Runtime,
    head_only: bool = False,
) -> Stepper:
    """The copy of a network that is trained. It is kept, so that the next seed need not compile."""
    build = json.dumps([name, list(shape), classes, options])
    return _stepper(build, head_only, recipe.optimizer, recipe.weight_decay, runtime)


@functools.lru_cache(maxsize=1)
def _stepper(
    build: str, head_only: bool, optimizer: str, weight_decay: float, runtime: Runtime
) -> Stepper:
    name, shape, classes, options = json.loads(build)
    spec, strategy = model_spec(name), runtime.devices().strategy
    with strategy.scope(), precision_policy(runtime.policy()):
        network = create_model(name, shape, classes, **options)
    return Stepper(
        network.get_layer("head") if head_only else network,
        optimizer,
        weight_decay,
        strategy,
        runtime.compiles(spec.xla_on_cpu),
        spec.micro_batch(shape) * (8 if gpus() else 1) if spec.micro_batch else None,
        loss_scaling=runtime.policy() == "mixed_float16",
    )


def check_seed(seed: int) -> None:
    if not 0 <= seed < 2**32:
        raise InputError(f"A seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")


def channel_statistics(images: Images) -> dict[str, list[float]]:
    """The mean and standard deviation of each channel, on a scale of 0-1."""
    sums = np.zeros((2, images.shape[-1]))
    for batch in batches(images, 64):
        pixels = batch.reshape(-1, images.shape[-1]) / 255
        sums += pixels.sum(axis=0), np.square(pixels).sum(axis=0)
    mean, square = sums / np.prod(images.shape[:-1])
    std = np.sqrt(np.maximum(square - mean**2, 255**-2))
    return {"mean": mean.round(6).tolist(), "std": std.round(6).tolist()}


def _check_labels(labels: np.ndarray, names: Sequence[str]) -> None:
    if labels.ndim != 1:
        raise InputError("These images are multi-label. Training needs one class an image.")
    if len(names) < 2:
        raise InputError(f"There is only one class, {names[0]!r}. Training needs at least two.")
    if empty := [name for index, name in enumerate(names) if not (labels == index).any()]:
        raise InputError(f"No training image has the class {empty[0]!r}. Add some, or drop it.")


def _check_network(name: str, network: Any, images: np.ndarray, classes: int) -> None:
    if not is_import_path(name):
        return
    if not isinstance(network, keras.Model) or not network.built:
        raise InputError(f"{name} must return a keras.Model that starts with a keras.Input.")
    output = np.asarray(network(images.astype("float32"), training=False))
    if output.shape[1:] != (classes,) or output.min() < 0 or abs(output.sum(1) - 1).max() > 1e-3:
        raise InputError(f"{name} must end in a softmax over num_classes={classes} outputs.")
