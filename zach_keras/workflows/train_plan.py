"""All that `train` decides before it trains, so that a mistake costs no time."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import keras
import numpy as np

from ..data.confounding import GIVEN_AWAY
from ..data.covariates import Covariate, header_in
from ..data.dataset import Dataset, content_checksum
from ..data.loading import load_for_training
from ..data.signature import Signature
from ..data.summary import Inspection
from ..decoding.rule import Decoding, Shape, as_size
from ..errors import InputError, arg
from ..evaluation.assessment import subgroups_of
from ..evaluation.learning_curve import smaller_protocols
from ..evaluation.protocols import EvaluationProtocol
from ..evaluation.sites import check_covariates
from ..files import digest
from ..inference import seen
from ..learners import make_learner
from ..learners.covariates import WithCovariates
from ..learners.finetuned import EarlierModel, FineTuned, slowed
from ..learners.learner import Learner
from ..learners.sites import WithoutLeftOutSites, site_keys
from ..models.registry import list_models, options_in
from ..models.signature import is_packaged, signature_of
from ..models.trained import load_model
from ..notes import protocols as say
from ..progress import console
from ..reporting import terminal
from ..runs import fingerprints
from ..sources.manifest import Manifest
from ..tasks import Task
from ..training.recipes import get_recipe
from ..training.runtime import Runtime
from .loading import load_for_model, novelty_of
from .operating_point import OperatingPoint
from .pool import Pool
from .train_config import TrainConfig
from .train_round import Round, earlier_run, inheriting, next_round


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    """A configuration applied to its data.

    Attributes:
        config: The arguments.
        inspection: The data, and what was found in it.
        learner: What each fold fits, with its covariates and its calibration.
        signature: The signature of the models that will be trained.
        protocol: The folds.
        point: Where the models are calibrated.
        pool: The unlabelled images that may be learned from.
        subgroups: For each column, the subgroup of each tested image.
        settings: All that the trained weights depend on.
        smaller: The protocols of a learning curve.
        uncalibrated: What those protocols fit, since their score needs no threshold.
        round: What the run leaves for the next round of labelling.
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
    smaller: Sequence[EvaluationProtocol]
    uncalibrated: Learner
    round: Round

    def ancestors(self) -> Iterator[tuple[str, Any, keras.Model]]:
        """Yield each trained model that is learned from, after its use and its source."""
        config = self.config
        sources = {seen.TEACHER: config.teacher, seen.EARLIER: config.init or config.weights}
        return ((use, sources[use], model) for use, model in self.learner.ancestors().items())


def plan_run(config: TrainConfig, runtime: Runtime) -> Plan:
    earlier = EarlierModel.open(config.init) if config.init else None
    learner = _learner(config, earlier, runtime)
    before, notes = earlier_run(config)
    if before and config.after is not None:  # The column of sites bears on how patients are read.
        config = inheriting(config, before)
    dataset = _load(config, learner, earlier)
    learner.check(dataset.kind)
    this_round = next_round(config, dataset, before)
    _check_chief_agrees(this_round, runtime)
    config, inspection, protocol = this_round.config, this_round.inspection, this_round.protocol
    dataset = inspection.dataset
    protocol.notes.extend(notes)
    if config.verbose:
        console.print(
            *terminal.data_lines(inspection), *runtime.summary(learner.spec.xla_on_cpu), sep="\n"
        )
    subgroups = subgroups_of(protocol.tested, config.subgroup)
    task, inherits_thresholds = _task(config, dataset.target, earlier)
    if earlier:
        learner = FineTuned(
            learner=learner,
            earlier=earlier,
            inherits_thresholds=inherits_thresholds,
            **learner.shared(),
        )
    columns = _covariates(config.covariates or (), inspection, protocol)
    smaller = smaller_protocols(protocol, task, config.seed) if config.learning_curve else []
    signature = Signature.for_data(dataset.split("train"), task)
    signature = seen.inherited(signature, learner.ancestors())
    point, pool = _point_and_pool(config, learner, signature, protocol, dataset)
    if pool and config.site:
        sites = frozenset(site_keys(protocol.tested, config.site))
        learner = WithoutLeftOutSites(
            learner=learner, column=config.site, sites=sites, **learner.shared()
        )
        if unplaced := int((site_keys(pool.split, config.site) == "").sum()):
            protocol.notes.append(say.unlabelled_without_site(unplaced, config.site))
    learner = learner.with_unlabelled(pool.split if pool else None)
    uncalibrated = _with_covariates(learner, columns)
    learner = point.cross_fitted(learner, pool, protocol.folds[-1].train)
    learner = point.calibrated(_with_covariates(learner, columns))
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
    if this_round.is_imposed:
        settings["split"] = this_round.split_digest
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
        smaller,
        uncalibrated,
        this_round,
    )
    for use, source, ancestor in plan.ancestors():
        overlap: Any = fingerprints.overlap_notes(source, ancestor, protocol.tested, use)
        unrecorded = say.ancestor_unrecorded(seen.USES[use])
        protocol.notes.extend([unrecorded] if overlap is None else overlap)
    if earlier:
        unlike = novelty_of(earlier.signature, dataset.split("train")).notes
        protocol.notes.extend(map(say.about_earlier_model, unlike))
    return plan


def _check_chief_agrees(this_round: Round, runtime: Runtime) -> None:
    """A worker that cannot see the chief's earlier run would train on the chief's test images."""
    ours = int(this_round.split_digest, 16)
    if runtime.devices().from_chief(ours) != ours:
        raise InputError(
            "This worker has split the data otherwise than the chief. Give every worker the same "
            f"data, and a copy of any earlier run with {arg('after')}."
        )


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
    options |= {"site": config.site} if config.site else {}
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


def _covariates(
    given: str | Iterable[str], inspection: Inspection, protocol: EvaluationProtocol
) -> tuple[Covariate, ...]:
    """Find the covariates and check their cells. The protocol gains any warnings."""
    columns = inspection.dataset.columns
    names = ([given] if given in columns else given.split(",")) if isinstance(given, str) else given
    headers = tuple(dict.fromkeys(header_in(columns, n.strip(), arg("covariates")) for n in names))
    covariates = tuple(Covariate.fit(h, columns[h], inspection.dataset.reading) for h in headers)
    protocol.notes.extend(check_covariates(covariates, protocol))
    protocol.notes.extend(
        say.covariate_gives_label_away(header, inspection.columns[header])
        for header in headers
        if inspection.columns.get(header, 0) >= GIVEN_AWAY
    )
    return covariates


def _with_covariates(learner: Learner, columns: tuple[Covariate, ...]) -> Learner:
    if not columns:
        return learner
    return WithCovariates(learner=learner, columns=columns, **learner.shared())


def _task(config: TrainConfig, task: Task, earlier: EarlierModel | None) -> tuple[Task, bool]:
    """Give the task the rule that was asked for, and say if an earlier model's threshold stays."""
    task = task.calibrator().inheriting(earlier.signature.task) if earlier else task
    positive = None if config.positive_class is None else str(config.positive_class)
    requested = task.calibrator().requested(config.goal, positive, config.threshold)
    return requested, bool(task.stored_thresholds().items() & requested.stored_thresholds().items())


def _point_and_pool(
    config: TrainConfig,
    learner: Learner,
    signature: Signature,
    protocol: EvaluationProtocol,
    dataset: Dataset,
) -> tuple[OperatingPoint, Pool | None]:
    """Choose the images to calibrate on, and the unlabelled images that are unrelated to them."""
    trains = [fold.train for fold in protocol.folds]
    validation = dataset.val if dataset.test and protocol.sites is None else None
    point = OperatingPoint(config.goal, config.threshold)
    point = point.planned(signature.task, learner, trains, validation)
    if config.unlabelled is None:
        return point, None
    source = _blank_rows(dataset) if config.unlabelled is True else config.unlabelled
    pool = Pool.read(source, signature, verbose=config.verbose, **config.load_options)
    pool = pool.without_tested(protocol.tested)
    if point.validation:
        rest = pool.without(point.validation, "validation")
        if rest.split:
            pool = rest
        else:
            protocol.notes.append(say.validation_trained_on())
            point = point.planned(signature.task, learner, trains, None)
    protocol.notes.extend(pool.notes)
    return point, pool


def _blank_rows(dataset: Dataset) -> Manifest:
    """List the data's own unlabelled images, less those that it keeps for testing."""
    pool = dataset.manifest.unlabelled() if dataset.manifest else Manifest([])
    pool.remove([item for item in pool.items if item.split in ("val", "test")])
    if not pool.items:
        raise InputError(
            f"The data has no blank labels to learn from. Give {arg('unlabelled')} a folder."
        )
    return pool
