"""One network, trained by a recipe."""

import dataclasses
import functools
import hashlib
import json
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..common import gpus, release_freed_memory
from ..data.dataset import Split, content_checksum
from ..data.signature import Signature
from ..decoding.rule import Area, Shape
from ..inference import seen
from ..inference.predictor import Predictor
from ..inputs import kind_of
from ..inputs.stores import Images, for_random_access
from ..models.copying import fingerprint, precision_policy
from ..models.parts import frozen_parts, seeded
from ..models.pretrained import mobilenet
from ..models.registry import (
    ModelSpec,
    create_model,
    is_pretrained,
    load_weights,
    model_spec,
    options_in,
)
from ..models.signature import is_packaged
from ..models.trained import load_model, stem_of
from ..training.checkpoint import Checkpoint, Epoch
from ..training.distillation import DistillationTargets, with_feature_outputs
from ..training.heads import stem_for
from ..training.kinds import TRAINING
from ..training.labelled import Labelled, shape_for
from ..training.lanes import current_lane
from ..training.loop import EpochChooser, run_epochs
from ..training.prepare import Compilation, Setup
from ..training.result import UNTRACKED, FitResult, RuntimeUsed, Tracking
from ..training.runtime import Runtime
from ..training.statistics import channel_statistics
from ..training.step import Stepper
from .learner import Learner

WATCHED_IMAGES = 300


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Network(Learner):
    """One network.

    Attributes:
        model: Anything that `model_spec` takes. Default: the recipe's.
        taught: What a teacher says of more images.
    """

    model: str | keras.Model | ModelSpec | None = None
    taught: DistillationTargets | None = None

    @functools.cached_property
    def spec(self) -> ModelSpec:
        return super().spec if self.model is None else model_spec(self.model)

    def image_size(self) -> Shape | Area | None:
        usual = Area(mobilenet.SIDE) if self._weights_are_a_stem else super().image_size()
        return shape_for(self.model) or usual

    def lanes(self) -> Sequence[str | None]:
        runtime = self.runtime.for_batch(self.recipe.batch_size)
        return runtime.lanes(self.spec.small) if self.spec.fixed else [None]

    def ancestors(self) -> dict[str, keras.Model]:
        return {seen.EARLIER: self._earlier} if self._earlier else {}

    @functools.cached_property
    def _earlier(self) -> keras.Model | None:
        """The trained model that was given as the model or as the weights, if one was."""
        from_file = str(self.weights).endswith(".keras") and Path(self.weights).is_file()
        start = load_model(self.weights) if from_file else self.model
        return start if isinstance(start, keras.Model) and is_packaged(start) else None

    @property
    def _weights_are_a_stem(self) -> bool:
        is_publishers = self.weights == "pretrained" or str(self.weights).endswith(".safetensors")
        return self.spec.takes_stem and is_publishers

    def _started(self, images: Images, width: int) -> tuple[keras.Model, dict[str, Any], str]:
        """Build the network. Return it with its options, and where its weights came from."""
        spec, weights = self.spec, None if self._weights_are_a_stem else self.weights
        options = options_in(weights, spec) | dict(self.options)
        if self.recipe.standardise and spec.accepts("mean") and spec.accepts("std"):
            options = {**channel_statistics(images), **options}
        with precision_policy("float32"), seeded(self.seed):
            network = create_model(spec, images.shape[1:], width, **options)
        origin = weights(network) if callable(weights) else load_weights(spec, network, weights)
        given = isinstance(self.model, keras.Model) and weights is None
        return network, options, "those of the given model" if given else origin

    def _is_pretrained(self) -> bool:
        given = isinstance(self.model, keras.Model) and is_pretrained(self.model)
        return given or bool(self.weights is not None and self.spec.load_pretrained)

    def epoch_chooser(self, stepper: Stepper, frozen: keras.Model | None) -> EpochChooser | None:
        """Give None, to keep the last epoch. `frozen` is any backbone that `stepper` leaves out."""
        return None

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, spec = time.perf_counter(), self.spec
        runtime = self.runtime.for_batch(self.recipe.batch_size)
        devices, width = runtime.devices(), signature.task.width
        signature.task.check_labels(split.labels)
        split = dataclasses.replace(split, images=for_random_access(split.images))
        network, options, origin = self._started(split.images, width)
        signature = signature.replace(model=spec.name, options=spec.defaults() | options)
        recipe = self.recipe.for_pretrained() if self._is_pretrained() else self.recipe
        data = Labelled(split, signature, tuple(range(width)))
        stem = self.stem or (self._earlier and stem_of(self._earlier))
        if self._weights_are_a_stem:
            stem, origin = stem_for(recipe, network, split.images, self.weights)
        setup = Setup(network, data, recipe, self.seed, self.taught, stem, runtime.allows_xla)
        plan, batches, parts = setup.plan, setup.batches, frozen_parts(network)
        trained, _ = with_feature_outputs(network, setup.compilation.objective.teacher_features)
        head_only = parts is not None and plan.augmentation is None and not plan.mixup
        shortcut = None
        if parts and head_only:
            trained = parts[1]
            batches = dataclasses.replace(batches, images=self.features(parts[0], batches.images))
        build = json.dumps([split.images.shape[1:], width, options])
        lane = current_lane()  # It keeps the step, so that the next seed or fold need not compile.
        make = lane.keeping_last(make_stepper) if spec.fixed else make_stepper
        with lane.on_device():
            stepper = make(spec, build, setup.compilation, runtime, head_only)
        stepper.restart(trained.get_weights())
        state = Checkpoint(None, "")
        if tracking.checkpoint:
            run = fingerprint(network), content_checksum(split), plan, self.seed, runtime.policy()
            owner = hashlib.sha256(
                repr(run).encode() + batches.targets[:, :width].round(2).tobytes()
            )
            state = Checkpoint(tracking.checkpoint, owner.hexdigest())
        seconds = time.perf_counter() - started
        monitor = _monitor(stepper, tracking.watch) if tracking.watch and not head_only else None
        best = self.epoch_chooser(stepper, parts[0] if parts and head_only else None)
        with lane.stepping():
            history = run_epochs(
                stepper, batches, plan, devices, state, tracking.on_progress, monitor, best
            )
        release_freed_memory()
        trained.set_weights(stepper.network.get_weights())
        used: RuntimeUsed = {
            "strategy": devices.name,
            "replicas": devices.strategy.num_replicas_in_sync,
            "precision": runtime.policy(),
            "xla": stepper.xla,
        }
        if stepper.micro_batch:
            used["micro_batch"] = stepper.micro_batch
        started = time.perf_counter()
        model = setup.packaged(network, setup.signature)
        seconds += sum(epoch["seconds"] for epoch in history) + time.perf_counter() - started
        is_bare = len(model.layers) == 3  # Nothing comes before the network, or after it.
        if parts and is_bare:
            shortcut = self.features.through(*parts)
        return FitResult(
            model,
            history,
            plan.summary(),
            used,
            origin,
            seconds,
            plan.notes,
            shortcut,
            fixed_features=np.hstack([x.features for x in setup.heads]) if setup.heads else None,
        )


def _monitor(stepper: Stepper, watch: Split) -> Callable[[], Epoch]:
    sample, predict = watch.at_most(WATCHED_IMAGES).in_memory(), Predictor(stepper.network)

    objective = stepper.objective

    def monitor() -> Epoch:
        pair = objective.task.targets(sample.labels), predict(sample.images)
        return {
            "val_loss": float(np.mean(objective.losses(*pair))),
            f"val_{objective.task.training_metric}": float(np.mean(objective.metric_values(*pair))),
        }

    return monitor


def make_stepper(
    spec: ModelSpec, build: str, compilation: Compilation, runtime: Runtime, head_only: bool = False
) -> Stepper:
    """Build the copy of a network that trains. `build` is JSON: shape, classes and options."""
    shape, classes, options = json.loads(build)
    with runtime.devices().strategy.scope(), precision_policy(runtime.policy()):
        network = create_model(spec, shape, classes, **options)
    parts = frozen_parts(network) if head_only else None
    return Stepper(
        compilation.apply(parts[1] if parts else network),
        runtime.compiles(spec.xla_on_cpu),
        spec.micro_batch(shape) * (8 if gpus() else 1) if spec.micro_batch else None,
        spec.small and TRAINING[kind_of(shape).name].fusing and runtime.fuses(compilation.steps),
    )
