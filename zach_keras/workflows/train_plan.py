"""All that `train` decides before it trains, so that a mistake costs no time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from ..data.confounding import GIVEN_AWAY
from ..data.covariates import header_in
from ..data.dataset import Dataset, content_checksum
from ..data.loading import load_for_training
from ..data.summary import Inspection
from ..decoding.rule import Decoding, Shape, as_size
from ..errors import WARNING, InputError, arg
from ..evaluation.assessment import subgroups_of
from ..evaluation.learning_curve import smaller_protocols
from ..evaluation.protocols import EvaluationProtocol, leave_each_site_out, make_protocol, sites_of
from ..files import digest
from ..inference import seen
from ..learners import make_learner
from ..learners.covariates import WithCovariates
from ..learners.finetuned import EarlierModel, FineTuned, slowed
from ..learners.learner import Learner
from ..models.registry import list_models, options_in
from ..models.signature import Signature, is_packaged, signature_of
from ..models.trained import load_model
from ..progress import console
from ..runs import fingerprints
from ..tasks import Task
from ..training.recipes import get_recipe
from ..training.runtime import Runtime
from .loading import load_for_model, novelty_of
from .operating_point import OperatingPoint
from .pool import Pool
from .train_config import TrainConfig


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A configuration applied to its data.

    Attributes:
        signature: Of the models that will be trained.
        pool: The unlabelled images that may be learned from.
        subgroups: By column, that of each tested image.
        settings: All that the trained weights depend on.
        sites: That of each tested image, if each is left out in turn.
        smaller: The protocols of a learning curve.
    """

    config: TrainConfig
    inspection: Inspection
    learner: Learner
    signature: Signature
    protocol: EvaluationProtocol
    point: OperatingPoint
    pool: Pool | None
    subgroups: dict[str, np.ndarray]
    settings: dict[str, Any]
    sites: np.ndarray | None
    smaller: Sequence[EvaluationProtocol]

    def ancestors(self) -> Iterator[tuple[str, Any, keras.Model]]:
        """The use of each trained model that is learned from, what it was opened from, and it."""
        config = self.config
        sources = {seen.TEACHER: config.teacher, seen.EARLIER: config.init or config.weights}
        return ((use, sources[use], model) for use, model in self.learner.ancestors().items())


def plan_run(config: TrainConfig, runtime: Runtime) -> Plan:
    earlier = EarlierModel.open(config.init) if config.init else None
    learner = _learner(config, earlier, runtime)
    inspection = Inspection(dataset := _load(config, learner, earlier))
    if config.verbose:
        console.print(str(inspection), *runtime.summary(learner.spec.xla_on_cpu), sep="\n")
    learner.check(dataset.kind)
    protocol, sites = _protocol(config, inspection)
    subgroups = subgroups_of(protocol.tested, config.subgroup)
    task, inherits_thresholds = _task(config, dataset.target, earlier)
    if earlier:
        learner = FineTuned(
            learner=learner,
            earlier=earlier,
            inherits_thresholds=inherits_thresholds,
            **learner.shared(),
        )
    if config.covariates:
        columns = _covariates(config.covariates, inspection, protocol.notes)
        learner = WithCovariates(learner=learner, columns=columns, **learner.shared())
    smaller = smaller_protocols(protocol, task, config.seed) if config.learning_curve else []
    signature = seen.inherited(
        Signature.for_data(dataset.split("train"), task), learner.ancestors()
    )
    point = _operating_point(
        config, learner, task, protocol, dataset.val if dataset.test and sites is None else None
    )
    pool = None
    if config.unlabelled is not None:
        pool = Pool.read(
            config.unlabelled, signature, verbose=config.verbose, **config.load_options
        )
        pool = pool.without_tested(protocol.tested)
        if (
            point.uses_validation
            and (rest := pool.without(dataset.split("val"), "validation")).split
        ):
            pool = rest
        elif point.uses_validation:
            protocol.notes.append("The validation images are trained on, so they set no threshold.")
            point = _operating_point(config, learner, task, protocol, None)
        protocol.notes.extend(pool.notes)
        learner = learner.with_unlabelled(pool.split)
    settings = {
        "data_checksum": dataset.checksum,
        "image_shape": dataset.image_shape,
        "task": dataset.task,
        **learner.settings(dataset.image_shape, task.width),
        "folds": config.folds,
        "test_share": config.test_share,
        "site": config.site,
        "columns": content_checksum(
            class_names=[str(c.tolist()) for c in dataset.columns.values()]
        ),
    }
    signature = signature.replace(run=digest(settings))
    plan = Plan(
        config,
        inspection,
        learner,
        signature,
        protocol,
        point,
        pool,
        subgroups,
        settings,
        sites,
        smaller,
    )
    for use, source, ancestor in plan.ancestors():
        overlap = fingerprints.overlap_notes(source, ancestor, protocol.tested, use)
        unknown = f"If any tested images {seen.USES[use]}, the scores flatter the model."
        protocol.notes.extend([unknown] if overlap is None else overlap)
    if earlier:
        unlike = novelty_of(earlier.signature, dataset.split("train")).notes
        protocol.notes.extend(f"For the earlier model: {n.removeprefix(WARNING)}" for n in unlike)
    return plan


def _learner(config: TrainConfig, earlier: EarlierModel | None, runtime: Runtime) -> Learner:
    recipe, model, options = get_recipe(config.recipe), config.model, config.options or {}
    if earlier:
        recipe, (model, options) = slowed(recipe), earlier.rebuilt(model, options)
    elif model is None and config.teacher is None and str(config.weights).endswith(".keras"):
        stored = load_model(str(config.weights))  # It may be of an earlier release's default.
        model = signature_of(stored).model if is_packaged(stored) else None
        model = model if model in list_models() else None
    learner = make_learner(
        model,
        config.teacher,
        config.unlabelled is not None,
        recipe=recipe.overridden(epochs=config.epochs, learning_rate=config.learning_rate),
        seed=config.seed,
        runtime=runtime,
        options=options,
        weights=None if config.weights == "random" else config.weights,
    )
    if earlier:
        return learner
    options = options_in(config.weights, learner.spec) | learner.spec.changed_options(options)
    pretrained = learner.spec.load_pretrained and not config.weights
    return learner.replace(options=options, weights="pretrained" if pretrained else learner.weights)


def _load(config: TrainConfig, learner: Learner, earlier: EarlierModel | None) -> Dataset:
    size, options = as_size(config.image_size), {"verbose": config.verbose, **config.load_options}
    if str(config.weights).endswith(".keras") and options_in(config.weights, learner.spec):
        size = size or Shape(load_model(str(config.weights)).input_shape[1:])  # Its layers need it.
    needed = earlier.signature.decoding if earlier else learner.image_size()
    if size and isinstance(needed, Shape | Decoding):
        asked = (size, size) if isinstance(size, int) else getattr(size, "sides", None)
        if asked != needed.sides:
            raise InputError(f"The model takes {needed.shape}. Leave out {arg('image_size')}.")
        size = None
    if earlier is None:
        return load_for_training(config.data, size or needed, **options)
    reading = earlier.signature.reading.copy()  # A label that was ignored may be a new class now.
    reading["relabelled"] = {k: v for k, v in reading.get("relabelled", {}).items() if v}
    return load_for_model(earlier.signature.replace(reading=reading), config.data, **options)


def _protocol(config: TrainConfig, inspection: Inspection) -> tuple[EvaluationProtocol, Any]:
    """And the site of each tested image, if there are sites."""
    dataset = inspection.dataset
    if config.site is None:
        drawing = config.seed, config.folds, config.test_share, inspection.found_copies
        return make_protocol(dataset, *drawing), None
    whole = dataset.merged().split("train")
    protocol = leave_each_site_out(whole, dataset.target, sites := sites_of(whole, config.site))
    if len(inspection.splits) > 1:
        protocol.notes.append(
            "The data's own splits were merged, since sites are left out instead."
        )
    return protocol, sites


def _covariates(
    given: str | Iterable[str], inspection: Inspection, notes: list[str]
) -> tuple[str, ...]:
    """Their headers. `notes` gain a warning on any that gives the label away."""
    columns = inspection.dataset.columns
    names = ([given] if given in columns else given.split(",")) if isinstance(given, str) else given
    headers = tuple(dict.fromkeys(header_in(columns, n.strip(), arg("covariates")) for n in names))
    notes += [
        f"{WARNING}the covariate {header} gives the label away: alone, it has a ROC-AUC of "
        f"{inspection.columns[header]:.2f}. Check that it is known before the diagnosis is."
        for header in headers
        if inspection.columns.get(header, 0) >= GIVEN_AWAY
    ]
    return headers


def _task(config: TrainConfig, task: Task, earlier: EarlierModel | None) -> tuple[Task, bool]:
    """With the rule that was asked for; and whether it keeps an earlier model's threshold."""
    task = task.calibrator().inheriting(earlier.signature.task) if earlier else task
    positive = None if config.positive_class is None else str(config.positive_class)
    requested = task.calibrator().requested(config.goal, positive, config.threshold)
    return requested, bool(task.stored_thresholds().items() & requested.stored_thresholds().items())


def _operating_point(
    config: TrainConfig, learner: Learner, task: Task, protocol: EvaluationProtocol, val: Any
) -> OperatingPoint:
    by_recipe = learner.recipe.temperature and not task.stored_thresholds()
    if not (config.goal.asked or by_recipe or task.calibrator().is_required):
        return OperatingPoint(config.goal, protocol)
    point = OperatingPoint.plan(config.goal, task, protocol, val, config.seed)
    return dataclasses.replace(point, threshold=config.threshold)
