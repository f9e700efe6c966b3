"""How a recipe becomes data, an optimiser with its schedule, and a loss."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from ..common import ceil_div, gpus, tf
from ..data.dataset import Split
from ..data.familiarity import Familiar
from ..data.signature import RecipeUsed, Signature
from ..errors import InputError
from ..files import PathLike
from ..inference import seen
from ..inference.calibration import adjusted
from ..inference.predictor import Predictor
from ..inputs import parts_of
from ..inputs.levels import levels_of
from ..inputs.pixel_arrays import scale_note
from ..inputs.stores import Images, for_random_access, taken
from ..layers import Calibration, ClassNames, PatchWhitening
from ..models.copying import copy_of, stops_training
from ..models.head import classifier_of, outputs_of, use_link
from ..models.parts import walk
from ..models.registry import is_pretrained, suits_xla
from ..models.trained import network_of, package
from ..tasks import stored_task
from ..tasks.calibrator import Adjustment
from .distillation import DistillationTargets, can_match_features, with_feature_outputs
from .heads import STEP_SHARES, Head, blend, fit_heads, stem_for, takes_heads
from .kinds import training_of
from .labelled import Labelled, labelled, shape_for
from .objective import TRAINING_METRICS, Objective, OnPlainLabels, TaskLoss
from .optimizers import ConvMuon, SharedLossScale, make_optimizer
from .pipeline import Batches
from .plan import TrainingPlan, make_plan, schedule
from .recipes import Recipe, get_recipe
from .statistics import NORM_BATCHES, refresh_batch_norm
from .symmetry import SYMMETRIES
from .tying import Ties, can_tie, tie_statistics

WHITENING_IMAGES = 500


@dataclasses.dataclass(frozen=True)
class Compilation:
    """All that a compiled training step depends on, apart from the network."""

    recipe: Recipe
    steps: int
    objective: Objective
    outputs: int
    mirrors: tuple[int, ...] = ()

    def apply(
        self, network: keras.Model, jit_compile: bool = False, metrics: Sequence[Any] = ()
    ) -> keras.Model:
        """Compile the network, with any outputs for a teacher's features, in its own strategy."""
        recipe, head, task = self.recipe, classifier_of(network, self.outputs), self.objective.task
        use_link(network, task.link)
        strategy = getattr(network, "distribute_strategy", None)
        spread = strategy is not None and strategy.num_replicas_in_sync > 1
        config = self.objective.get_config()
        ties = Ties(network, self.mirrors) if self.mirrors else None
        with strategy.scope() if strategy else contextlib.nullcontext():
            network, guesses = with_feature_outputs(network, self.objective.teacher_features)
            optimizer = make_optimizer(
                recipe.optimizer,
                schedule(recipe, self.steps),
                recipe.weight_decay,
                network.trainable_variables,
                [*head.weights, *guesses] if head else (),
                recipe.epsilon,
            )
            if isinstance(optimizer, ConvMuon):
                optimizer.ties = ties
            if any(layer.compute_dtype == "float16" for layer in walk(network)):
                optimizer = SharedLossScale(optimizer)
            optimizer.build(network.trainable_variables)
            network.compile(
                optimizer,
                TaskLoss(**config),
                metrics=[
                    TRAINING_METRICS[task.training_metric](**config),
                    *(OnPlainLabels(m, **config) for m in metrics if m != task.training_metric),
                ],
                jit_compile=jit_compile and not spread,
            )
        return network


class Setup:
    """A network that has been adapted to its training images, and how to train it on them.

    Attributes:
        dataset: Yields one epoch of batches on each pass, differently augmented each time.
        epochs: How many the recipe asks for. The learning rate reaches its end after these.
        plan: What the recipe's rules chose.
        notes: What was inferred about the data, or left out of it.
    """

    def __init__(
        self,
        network: keras.Model,
        data: Labelled,
        recipe: Recipe,
        seed: int,
        taught: DistillationTargets | None = None,
        stem: keras.Model | None = None,
        xla: bool = True,
    ) -> None:
        check_seed(seed)
        task, labels = data.signature.task, data.split.labels
        task.check_labels(labels)
        task, images = task.fitted(labels), for_random_access(data.split.images)
        use_link(network, task.link)
        outputs, activation = outputs_of(network, images.shape[1:])
        task.check_outputs(outputs, activation)
        self.network, self.notes, self._unfitted = network, data.notes, data.signature.task
        self.signature = data.signature.replace(task=task)
        self._split = dataclasses.replace(data.split, images=images)
        targets, groups, matched = task.targets(labels), task.balanced_by(labels), np.empty((0, 0))
        patients = np.arange(len(labels)) if data.split.groups is None else data.split.groups
        if taught:
            strangers = [f"taught {row}" for row in range(len(taught.images))]
            patients = np.array([*map(str, patients), *strangers])
            likeliest = task.most_probable(taught.outputs)
            images, labels = data.split.kind.joined(images, taught.images), np.r_[labels, likeliest]
            targets = np.vstack([targets, taught.outputs])
            groups = np.r_[groups, task.balanced_by(likeliest)]
        targets = task.smoothed(targets, recipe.label_smoothing)
        if taught and taught.teacher_features is not None and can_match_features(network):
            targets = np.hstack([targets, matched := taught.teacher_features])
        self._has_heads, self._stem = takes_heads(recipe, network, images), stem
        if self._has_heads:
            steps = STEP_SHARES[task.link.name] * recipe.steps_per_root_image
            recipe = recipe.replace(steps_per_root_image=steps)
        self.plan = plan = make_plan(recipe, images, labels, task, patients, xla)
        self.notes = (*self.notes, *plan.notes)
        mirrors = _start(network, plan, parts_of(self._split.images).images)
        self.epochs = plan.epochs
        self.batches = Batches(
            plan.as_seen(images), targets, groups, plan.order, seed, plan.augmentation, plan.mixup
        )
        objective = Objective(task, activation, data.labels, matched.shape[1])
        self.compilation = Compilation(recipe, plan.steps, objective, outputs, mirrors)

    @functools.cached_property
    def dataset(self) -> tf.data.Dataset:
        def steps_done() -> int:
            # JAX takes the variables' values away while it trains.
            on_tensorflow = keras.backend.backend() == "tensorflow"
            return int(self.network.optimizer.iterations.numpy()) if on_tensorflow else 0

        return self.batches.epoch_by_epoch(steps_done)

    @functools.cached_property
    def heads(self) -> list[Head]:
        """The linear heads that `finish` joins to the network. They learn from the labels alone."""
        if not self._has_heads:
            return []
        images = taken(self.batches.images, np.arange(len(self._split)))  # As the network saw them.
        split = dataclasses.replace(self._split, images=images)
        return fit_heads(split, self.signature.task, self.plan, self.batches.seed, self._stem)

    def encode(self, labels: Any) -> np.ndarray:
        """Turn text labels into numbers for `validation_data`, since Keras takes no text."""
        numbers = dict(
            zip(self.signature.task.names, self.compilation.objective.labels, strict=True)
        )
        texts = list(map(str, labels))
        if strangers := set(texts) - set(numbers):
            raise InputError(f"The label {min(strangers)!r} is not among {', '.join(numbers)}.")
        return np.array([numbers[text] for text in texts])

    def finish(
        self, positive_class: str | None = None, threshold: float | None = None
    ) -> keras.Model:
        """Return the model to save: a float32 copy of the network, with its heads and signature.

        Args:
            positive_class: See `ClassNames`.
            threshold: See `ClassNames`.
        """
        rule = {"positive_class": positive_class, "threshold": threshold}
        given = {name: value for name, value in rule.items() if value is not None}
        task = stored_task(self._unfitted.as_dict() | given).fitted(self._split.labels)
        try:
            network = copy_of(self.network, "float32", self.batches.images.shape[1:])
        except InputError as error:  # It has been trained, so it must not be lost over this.
            if not hasattr(self.network, "inputs"):
                raise
            warnings.warn(f"{error} The result shares its weights instead.", stacklevel=2)
            network = self.network
        return self.packaged(network, self.signature.replace(task=task))

    def packaging(self) -> dict[str, Any]:
        """Give what a checkpoint of the bare network needs in order to predict; see `TaskLoss`."""
        plan, steps = self.plan, training_of(self._split.images)
        shape = tuple(self._split.images.shape[1:])
        signature = self.signature.replace(decoding=self.signature.decoding.replace(shape=shape))
        return {
            "signature": signature.layer().stored(),
            "centre_crop": plan.recipe.centre_crop if steps.framing else 1.0,
            "trim_frames": plan.trims_frames,
        }

    def packaged(self, network: keras.Model, signature: Signature) -> keras.Model:
        """Do what `finish` does, to a float32 network that the caller gives up."""
        plan, recipe = self.plan, self.plan.recipe
        if recipe.fresh_statistics:
            refresh_batch_norm(network, self.batches.between(plan.steps, plan.steps + NORM_BATCHES))
        views = SYMMETRIES[plan.symmetry] if recipe.average_views else (0,)
        is_tied = self.compilation.mirrors and tie_statistics(network) == self.compilation.mirrors
        activation, task, split = self.compilation.objective.activation, signature.task, self._split
        scaling = task.logit_scaling(1.0 if self.heads else recipe.logit_scale)
        is_plain = scaling == (1, None) and activation == task.link.activation

        def wrapped(names: ClassNames, heads: Sequence[Any] = ()) -> keras.Model:
            return package(
                network,
                names,
                views if training_of(split.images).mirror_views and not is_tied else (0,),
                recipe.centre_crop if training_of(split.images).framing else 1.0,
                None if is_plain else Calibration(activation, *scaling, task.link.name),
                plan.trims_frames,
                heads,
            )

        predictor = Predictor(wrapped(signature.layer()))

        def predict(rows: np.ndarray) -> np.ndarray:
            return predictor(taken(split.images, rows))

        joined = blend(self.heads, task, split.labels, predict)
        model = wrapped(described(signature, split, recipe).layer(), joined.layers)
        risks = Adjustment(task)
        if recipe.balanced:
            risks = task.calibrator().unbalanced(split.labels, joined.predict)
        return adjusted(model, dataclasses.replace(risks, scale=joined.scale))


def _start(network: keras.Model, plan: TrainingPlan, images: Images) -> tuple[int, ...]:
    """Fit any new whitening to the images, and return the mirrors that the filters are tied by."""
    untrained = [x for x in walk(network) if isinstance(x, PatchWhitening) and not x.adapted]
    mirrors = plan.tied_mirrors if can_tie(network) else ()
    for layer in untrained:
        sample = images[:: ceil_div(len(images), WHITENING_IMAGES)]
        layer.adapt(sample, plan.standardises, by_parity=bool(mirrors))
    if mirrors and untrained:
        Ties(network, mirrors).tie(keep_scale=True)
    return mirrors if mirrors and Ties(network, mirrors).hold() else ()


def described(signature: Signature, split: Split, recipe: Recipe) -> Signature:
    """Add to a signature what a trained model keeps of its training."""
    trained = signature.replace(
        decoding=signature.decoding.replace(shape=tuple(split.images.shape[1:])),
        recipe=RecipeUsed(recipe.name, recipe.revision, recipe.balanced),
        levels=levels_of(split.images),
        familiar=Familiar.fit(split.images, split.groups),
        calibration=None,
        adapted=False,
        classifier_scale=1.0,
    )
    return seen.recorded(trained, seen.TRAINING, split.images)


def check_seed(seed: int) -> None:
    if not isinstance(seed, int | np.integer) or not 0 <= seed < 2**32:
        raise InputError(f"A seed must be a whole number from 0 to {2**32 - 1}, not {seed}.")


def prepare(
    model: keras.Model,
    data: Any,
    recipe: str | Recipe = "tuned",
    seed: int = 0,
    *,
    class_names: Sequence[str] | ClassNames | None = None,
    epochs: int | None = None,
    jit_compile: bool | None = None,
    pretrained: bool | None = None,
    metrics: Sequence[Any] = (),
    weights: PathLike | None = None,
    **load_options: Any,
) -> Setup:
    """Adapt a model to its training images and compile it, ready for `model.fit`.

    `validation_data` takes raw pixels, and labels as they are here, or if they are text, from
    the setup's `encode`.

    Args:
        model: Any Keras model from raw pixels, 0-255, to probabilities or logits.
        data: `(images, labels)`, or anything else that `load_dataset` takes. Its train split is
            used, at the model's size.
        recipe: A name in `RECIPES`, or a `Recipe`.
        seed: Fixes the order and the augmentation.
        class_names: The name of each label. Default: the labels themselves.
        epochs: Overrides the recipe. Give it here, so that the schedule fits it.
        jit_compile: Default: on a GPU, and on a CPU for the models that gain from XLA. False
            also keeps XLA out of the augmentation.
        pretrained: Use the recipe's gentler optimiser for pretrained models. Default: if
            `create_model` loaded its weights, or it has over a million and has been trained.
        metrics: More of Keras's metrics, or their names. They get hard labels, in training too.
            One of a binary target, such as `AUC`, is about the second of two classes.
        weights: For `compact_cnn`: "pretrained", or a local copy of MobileNetV4's file. `finish`
            then puts its frozen stem beside the network, as `train` does.
        **load_options: For `load_dataset`, such as `task`. A softmax in the model's classifier
            becomes the task's link, such as a sigmoid for several findings.

    Example:
        >>> network = zk.compact_cnn((8, 8, 3), 3, stem_units=[8])
        >>> setup = zk.prepare(network, (images, labels), epochs=2)
        >>> history = network.fit(setup.dataset, epochs=setup.epochs, verbose=0)
        >>> setup.finish().save("model.keras")
    """
    if not isinstance(model, keras.Model):
        raise InputError("prepare takes a Keras model. Build one with create_model.")
    if network_of(model) is not model:
        raise InputError("This model is packaged. To train it further, prepare network_of(model).")
    if stops_training(model):
        raise InputError(
            "This model calls Resizing with training=False, which in Keras 3.16 freezes its batch "
            "norm and dropout. Open its file with zk.load_model, which repairs that."
        )
    given = labelled(data, class_names, shape_for(model), **load_options)
    if scale_note(255)[0] in given.notes:
        raise InputError(
            "The pixels run from 0 to 1, and the model takes 0 to 255, in validation_data and in "
            "predict too. Multiply them by 255."
        )
    for note in given.notes:
        warnings.warn(note, stacklevel=2)
    recipe = get_recipe(recipe).overridden(epochs=epochs)
    if recipe.best_epoch:
        raise InputError("model.fit keeps the last epoch. Use best_epoch=False, and a callback.")
    if is_pretrained(model) if pretrained is None else pretrained:
        recipe = recipe.for_pretrained()
    given = dataclasses.replace(given, signature=given.signature.replace(seen=()))
    stem = stem_for(recipe, model, given.split.images, weights)[0] if weights else None
    setup = Setup(model, given, recipe, seed, stem=stem, xla=jit_compile is not False)
    if jit_compile is None:
        jit_compile = keras.backend.backend() == "jax" or bool(gpus()) or suits_xla(model)
    setup.compilation.apply(model, jit_compile, metrics)
    model.loss.packaging = setup.packaging()
    return setup
