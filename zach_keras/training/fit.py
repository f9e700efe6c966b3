"""From labelled images, a model and a recipe to a trained model."""

import dataclasses
import functools
import hashlib
import json
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import keras
import numpy as np

from ..common import gpus
from ..data.dataset import Split, content_checksum
from ..data.stores import Images, for_random_access
from ..files import PathLike
from ..inference.calibration import Adjustment, to_risks
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.copying import fingerprint, precision_policy
from ..models.parts import frozen_parts, seeded
from ..models.registry import (
    ModelSpec,
    create_model,
    is_pretrained,
    load_weights,
    model_spec,
    options_in,
)
from ..models.trained import package
from ..progress import Report
from ..targets import task_of
from .checkpoint import Checkpoint, Epoch, History
from .hints import Lessons, with_hints
from .labelled import area_for, labelled, shape_for
from .logistic import changed_copies, fit_logistic
from .loop import run_epochs
from .plan import PlanSummary
from .prepare import Compilation, Setup, check_seed, described
from .recipes import Recipe, get_recipe
from .runtime import Runtime
from .statistics import channel_statistics
from .step import Stepper

WATCHED_IMAGES = 300


class RuntimeUsed(TypedDict):
    strategy: str
    replicas: int
    precision: str
    xla: bool
    micro_batch: NotRequired[int]


@dataclasses.dataclass(frozen=True)
class FitResult:
    """A trained model and the record of its training.

    Attributes:
        model: In float32 whatever precision it was trained in, with its views and class names.
        history: One entry an epoch.
        plan: What the recipe's rules chose.
        runtime: The strategy, precision and XLA setting that were in effect.
        weights: What the weights started from.
        seconds: Time spent on training, over all attempts.
        notes: What was inferred about the data, or left out of it.
        shortcut: Gives the model's probabilities with less work than the model takes.
        features: Gives a probe's frozen features, which a student can learn to match.
    """

    model: keras.Model
    history: History
    plan: PlanSummary
    runtime: RuntimeUsed
    weights: str
    seconds: float
    notes: tuple[str, ...] = ()
    shortcut: Callable[[Images], np.ndarray] | None = None
    features: Callable[[Images], np.ndarray] | None = None

    def predictor(self) -> Callable[[Images], np.ndarray]:
        return self.shortcut or self.compiled()

    def adjusted(self, adjustment: Adjustment) -> "FitResult":
        """With another calibration and decision rule."""
        predict = self.predictor()
        return dataclasses.replace(
            self,
            model=adjustment.applied(self.model),
            notes=(*self.notes, *adjustment.notes),
            shortcut=lambda images: adjustment(predict(images)),
        )

    def compiled(self) -> Predictor:
        return Predictor(self.model, self.runtime["xla"], self.runtime.get("micro_batch"))


def fit_network(
    split: Any,
    class_names: Sequence[str] | ClassNames | None = None,
    model: str | keras.Model | ModelSpec | None = None,
    recipe: str | Recipe = "tuned",
    *,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    weights: PathLike | Callable[[keras.Model], str] | None = None,
    runtime: Runtime | None = None,
    checkpoint: PathLike | None = None,
    report: Report | None = None,
    watch: Split | None = None,
    features: Callable[[keras.Model, Images], np.ndarray] | None = None,
    taught: Lessons | None = None,
) -> FitResult:
    """Train one network.

    Args:
        split, class_names, model, recipe, seed, options, weights, runtime: As for the public `fit`.
            `weights` may also be a function that sets a network's weights and describes them.
        checkpoint: A file to write after each epoch, and to resume this very run from.
        report: Told of each step.
        watch: Images to score now and then for the learning curves. They change nothing.
        features: Runs a frozen backbone over images; give one that remembers its results.
        taught: What a teacher says of more images.
    """
    started = time.perf_counter()
    recipe, runtime = get_recipe(recipe), runtime or Runtime()
    devices = runtime.devices()
    spec = model_spec(recipe.default_model if model is None else model)
    data = labelled(split, class_names, shape_for(model) or area_for(spec))
    task, labels = task_of(data.names), data.split.labels
    check_seed(seed)
    task.check_labels(labels)
    images = for_random_access(data.split.images)
    data = dataclasses.replace(data, split=dataclasses.replace(data.split, images=images))
    options = options_in(weights, spec) | dict(options or {})
    if recipe.standardise and spec.accepts("mean") and spec.accepts("std"):
        options = {**channel_statistics(images), **options}
    with precision_policy("float32"), seeded(seed):
        network = create_model(spec, images.shape[1:], task.width, **options)
    origin = weights(network) if callable(weights) else load_weights(spec, network, weights)
    if isinstance(model, keras.Model) and weights is None:
        origin = "those of the given model"
    given = isinstance(model, keras.Model) and is_pretrained(model)
    if given or (weights is not None and spec.load_pretrained):
        recipe = recipe.for_pretrained()
    names = data.names.replace(details={"model": spec.name, "options": spec.defaults() | options})

    parts = frozen_parts(network)
    features = features or (lambda backbone, x: Predictor(backbone)(x))
    if spec.logistic_c is not None and parts:
        values = features(parts[0], images)
        rows = [values]
        if spec.learns_site_changes and recipe.site_changes:
            rows.append(features(parts[0], changed_copies(images, task.strata(labels), recipe)))
        every = np.vstack(rows), np.concatenate([labels] * len(rows))
        fit_logistic(parts[1], *every, spec.logistic_c / len(rows), recipe.balanced)
        names = described(names, data.split, recipe)
        if recipe.balanced:
            risks = to_risks(names, labels, lambda rows: np.asarray(parts[1](values[rows])))
            parts[1].layers[-1].bias.assign_add(np.array(risks.offsets, "float32"))
            names = risks.names
        return FitResult(
            package(network, names),
            [],
            {"optimizer": "lbfgs", "c": spec.logistic_c},
            {"strategy": "single", "replicas": 1, "precision": "float32", "xla": False},
            origin,
            time.perf_counter() - started,
            data.notes,
            lambda some: Predictor(parts[1])(features(parts[0], some)),
            functools.partial(features, parts[0]),
        )

    setup = Setup(network, data, recipe, seed, taught)
    plan, batches = setup.plan, setup.batches
    trained, _ = with_hints(network, setup.compilation.objective.hints)
    head_only = parts is not None and plan.augmentation is None and not plan.mixup
    if parts and head_only:
        trained, batches = (
            parts[1],
            dataclasses.replace(batches, images=features(parts[0], batches.images)),
        )
    build = json.dumps([images.shape[1:], task.width, options])
    make = _kept_stepper if spec.fixed else make_stepper
    stepper = make(spec, build, setup.compilation, runtime, head_only)
    stepper.restart(trained.get_weights())
    state = Checkpoint(None, "")
    if checkpoint:
        run = fingerprint(network), content_checksum(data.split), plan, seed, runtime.policy()
        lessons = batches.targets[:, : task.width].round(2).tobytes()
        state = Checkpoint(
            Path(checkpoint), hashlib.sha256(repr(run).encode() + lessons).hexdigest()
        )
    seconds = time.perf_counter() - started
    monitor = _monitor(stepper, watch, task.targets) if watch and not head_only else None
    history = run_epochs(stepper, batches, plan, devices, state, report, monitor)
    trained.set_weights(stepper.network.get_weights())
    used: RuntimeUsed = {
        "strategy": devices.name,
        "replicas": devices.strategy.num_replicas_in_sync,
        "precision": runtime.policy(),
        "xla": stepper.xla,
    }
    if stepper.micro_batch:
        used["micro_batch"] = stepper.micro_batch
    seconds += sum(epoch["seconds"] for epoch in history)
    finished = setup.packaged(network, names)
    return FitResult(finished, history, plan.summary(), used, origin, seconds, data.notes)


def _monitor(
    stepper: Stepper, watch: Split, targets_of: Callable[[np.ndarray], np.ndarray]
) -> Callable[[], Epoch]:
    sample, predict = watch.at_most(WATCHED_IMAGES).in_memory(), Predictor(stepper.network)

    def monitor() -> Epoch:
        pair = targets_of(sample.labels), predict(sample.images)
        return {
            "val_loss": float(np.mean(stepper.objective.losses(*pair))),
            "val_accuracy": float(np.mean(stepper.objective.hits(*pair))),
        }

    return monitor


def make_stepper(
    spec: ModelSpec, build: str, compilation: Compilation, runtime: Runtime, head_only: bool = False
) -> Stepper:
    """The copy of a network that is trained. `build` is its shape, classes and options in JSON."""
    shape, classes, options = json.loads(build)
    with runtime.devices().strategy.scope(), precision_policy(runtime.policy()):
        network = create_model(spec, shape, classes, **options)
    parts = frozen_parts(network) if head_only else None
    return Stepper(
        compilation.apply(parts[1] if parts else network),
        runtime.compiles(spec.xla_on_cpu),
        spec.micro_batch(shape) * (8 if gpus() else 1) if spec.micro_batch else None,
    )


_kept_stepper = functools.lru_cache(maxsize=1)(make_stepper)
"""So that the next seed or fold need not compile."""
