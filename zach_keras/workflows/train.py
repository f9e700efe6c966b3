"""From labelled images to a model file and a report."""

import contextlib
import dataclasses
import functools
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

import keras

from ..data.dataset import Dataset, content_checksum
from ..data.decoding.rule import Decoding, Shape, as_size
from ..data.summary import Inspection, abridged
from ..errors import WARNING, InputError, arg
from ..evaluation.assessment import Assessment, subgroups_of
from ..evaluation.cross_validation import Candidate, cross_validate
from ..evaluation.protocols import EvaluationProtocol, make_protocol
from ..files import PathLike, checksum
from ..inference import seen
from ..inference.calibration import Goal
from ..inference.features import FeatureCache
from ..layers import ClassNames
from ..models.copying import fingerprint
from ..models.parts import seeded
from ..models.registry import create_model, options_in
from ..models.trained import decoding_of, load_model, reading_of
from ..progress import console, progress
from ..reporting.model_report import Report
from ..runs import fingerprints
from ..runs.record import make_record
from ..runs.spec import digest, factory_checksum
from ..runs.train_folder import Output
from ..targets import task_of
from ..training.finetune import EarlierModel, slowed
from ..training.prepare import check_seed
from ..training.recipes import Recipe, get_recipe
from ..training.runtime import Runtime
from .evaluate import report_on
from .fit import Method, is_auto
from .loading import load_for_model, load_for_training, novelty_of
from .operating_point import OperatingPoint
from .train_output import as_json, write_run
from .unlabelled import Pool


@dataclasses.dataclass(frozen=True)
class TrainRun:
    """The saved model, its scores on held-out images, and those of logistic regression."""

    model: keras.Model
    assessment: Report
    floor: Assessment
    out: Path

    def _repr_html_(self) -> str:
        return self.assessment._repr_html_()


def train(
    data: Any,
    out: PathLike,
    *,
    model: str | keras.Model | None = None,
    recipe: str | Recipe = "tuned",
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    image_size: int | tuple[int, int] | str | None = None,
    folds: int | None = None,
    test_share: float = 0.2,
    positive_class: str | None = None,
    threshold: float | None = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
    prevalence: float | None = None,
    calibrate: bool = False,
    subgroup: str | Iterable[str] | None = None,
    init: PathLike | keras.Model | None = None,
    weights: PathLike | None = None,
    teacher: PathLike | keras.Model | None = None,
    unlabelled: Any = None,
    options: Mapping[str, Any] | None = None,
    runtime: Runtime | None = None,
    shareable: bool = False,
    overwrite: bool = False,
    verbose: bool = False,
    **load_options: Any,
) -> TrainRun | None:
    """Train, judge on held-out images, and write `model.keras` and `report.html` in `out`.

    An interrupted call resumes from its last epoch. In a cluster, only the chief writes; the other
    workers return None.

    Args:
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
        positive_class: The class that a threshold, a sensitivity or a prevalence is for.
        threshold: The least probability at which the positive class is chosen.
        sensitivity: See `calibrate`. The validation split is used, or else folds inside the
            training images.
        specificity: Likewise.
        prevalence: Likewise.
        calibrate: Calibrate on those images, even without any of the three above.
        subgroup: One or several columns of a table to give scores by.
        init: An earlier model to fine-tune. It sets the model, the image size and the threshold.
        weights: "pretrained", "random" or a file. Models that have pretrained weights use them.
        teacher: See `fit`.
        unlabelled: See `fit`. Copies and patients of images that are held out are left out.
        options: Arguments of the model's factory.
        runtime: Where and how to compute.
        shareable: Leave images and paths out of the report.
        overwrite: Replace a finished run in `out`.
        verbose: Show notes and progress.
        **load_options: For `load_dataset`, such as `task`, `group_by` and `case_by`.

    Example:
        >>> run = zk.train((images, labels), "run", model="logreg")
        >>> print(run.assessment.scores["accuracy"])
        1.000 (0.541 to 1.000)
    """
    arguments = as_json({k: v for k, v in locals().items() if k not in ("verbose", "overwrite")})
    check_seed(seed)
    goal = Goal(sensitivity, specificity, prevalence, calibrate)
    if threshold is not None and goal.rate:
        raise InputError(f"Give {arg('threshold')} or {arg(goal.given[0])}, not both.")
    if init and (is_auto(model) or is_auto(teacher)):
        raise InputError(f"{arg('init')} does not go with auto. Give a trained {arg('teacher')}.")
    if init and weights:
        raise InputError(f"Give {arg('init')} or {arg('weights')}, not both.")
    runtime = runtime or Runtime()
    chief = runtime.devices().is_chief
    verbose, output = verbose and chief, Output(out, overwrite) if chief else None
    recipe, earlier = get_recipe(recipe), EarlierModel.open(init) if init else None
    recipe = (slowed(recipe) if earlier else recipe).overridden(
        epochs=epochs, learning_rate=learning_rate
    )
    if earlier:
        model, options = earlier.rebuilt(model, options or {})
    taught = teacher is not None or unlabelled is not None
    method = Method(model, recipe, None if weights == "random" else weights, teacher, taught)
    size = as_size(image_size)
    if not earlier:
        stored = options_in(weights, method.spec)
        if stored and str(weights).endswith(".keras"):  # Its layers may depend on its size.
            size = size or Shape(load_model(str(weights)).input_shape[1:])
        options = stored | method.spec.changed_options(options or {})
        if method.spec.load_pretrained and not weights:
            method = dataclasses.replace(method, weights="pretrained")

    dataset = _load(data, size, earlier, method, verbose=verbose, **load_options)
    inspection = Inspection(dataset)
    if verbose:
        console.print(str(inspection), *runtime.summary(method.spec.xla_on_cpu), sep="\n")
    method.check(dataset.kind)
    protocol = make_protocol(dataset, seed, folds, test_share, inspection.found_copies)
    subgroups = subgroups_of(protocol.tested, subgroup)
    names, inherited = _decision(dataset, positive_class, threshold, goal, earlier)
    point = _operating_point(goal, names, dataset, protocol, recipe, seed)
    pool = None
    if unlabelled is not None:
        pool = Pool.read(unlabelled, names, dataset.image_shape, verbose=verbose, **load_options)
        pool = pool.without_tested(protocol.tested)
        if (
            point.uses_validation
            and (rest := pool.without(dataset.split("val"), "validation")).split
        ):
            pool = rest
        elif point.uses_validation:
            protocol.notes.append("The validation images are trained on, so they set no threshold.")
            spent = dataclasses.replace(dataset, val=None)
            point = _operating_point(goal, names, spent, protocol, recipe, seed)
        protocol.notes.extend(pool.notes)
    ancestors = method.ancestors() | ({seen.EARLIER: earlier.model} if earlier else {})
    sources = {seen.TEACHER: teacher, seen.EARLIER: init or weights}
    for use, ancestor in ancestors.items():
        overlap = fingerprints.overlap_notes(sources[use], ancestor, protocol.tested, use)
        unknown = f"If any tested images {seen.USES[use]}, the scores flatter the model."
        protocol.notes.extend([unknown] if overlap is None else overlap)
    if earlier:
        unlike = novelty_of(earlier.model, dataset.split("train")).notes
        protocol.notes.extend(f"For the earlier model: {n.removeprefix(WARNING)}" for n in unlike)
    for note in protocol.notes if verbose else ():
        console.print(abridged(note))

    settings = _settings(dataset, method, options or {}, earlier, pool, runtime, seed)
    settings |= {"folds": folds, "test_share": test_share}
    if earlier:
        initial = functools.partial(earlier.load_into, class_names=names.names)
        method = dataclasses.replace(method, weights=initial)
    names = seen.inherited(names, ancestors).replace(details={"run": digest(settings)})
    features = FeatureCache()

    def candidate(pool: Pool | None) -> Candidate:
        more = pool.split if pool and pool.split else None
        fit = method.candidate(names, more, options, seed=seed, runtime=runtime, features=features)
        return earlier.on_its_scale(fit) if earlier and inherited else fit

    with output.staging(digest(settings)) if output else contextlib.nullcontext() as stage:
        with progress(f"Training {method.name}", verbose) as report:
            found = cross_validate(
                candidate(pool), protocol, stage and stage / "checkpoint", report, chief
            )
        inner = None
        if point.inner:
            with progress("Calibrating in inner folds", verbose) as report:
                unseen = pool and pool.without(point.inner.tested, "training")
                inner = cross_validate(
                    candidate(unseen), point.inner, stage and stage / "inner", report, chief
                )
        if stage is None:
            return None
        decided = dataclasses.replace(point, inherited=inherited).decide(found, inner)
        fitted = decided.fitted
        unlike = [] if folds else novelty_of(fitted.model, protocol.tested).notes
        last_notes = [*fitted.notes, *(note for note in unlike if note.startswith(WARNING))]
        for note in last_notes if verbose else ():
            console.print(abridged(note))
        assessment = report_on(
            fitted.model,
            protocol.tested,
            decided.probabilities,
            protocol.method,
            [*inspection.notes, *protocol.notes, *last_notes],
            predictions=decided.predictions,
            fold_rules=decided.fold_rules,
            folds=found.folds if folds else None,
            subgroups=subgroups,
        )
        record = make_record("train", dataset, recipe, seed, settings, fitted, assessment)
        record["arguments"] = arguments
        learned = [protocol.folds[-1].train, *([pool.split] if pool else [])]
        learned += [dataset.split("val")] if point.uses_validation else []
        before = (fingerprints.beside(sources[use], model) for use, model in ancestors.items())
        fingerprints.write(stage, digest(settings), learned, list(filter(None, before)))
        assessment = write_run(
            stage, record, assessment, fitted, found, protocol, inspection, shareable
        )
    return TrainRun(fitted.model, assessment, cast(Assessment, assessment.floor), Path(out))


def _load(
    data: Any, size: Any, earlier: EarlierModel | None, method: Method, **options: Any
) -> Dataset:
    own = decoding_of(earlier.model) if earlier else method.size()
    if size and isinstance(own, Shape | Decoding):
        if own.sides != ((size, size) if isinstance(size, int) else size.sides):
            raise InputError(f"The model takes {own.shape}. Leave out {arg('image_size')}.")
        size = None
    if earlier:
        stored = reading_of(earlier.model)  # A label that was ignored may be a new class now.
        stored["relabelled"] = {k: v for k, v in stored.get("relabelled", {}).items() if v}
        return load_for_model(earlier.model, data, stored=stored, **options)
    return load_for_training(data, size or own, **options)


def _decision(
    dataset: Dataset,
    positive: str | None,
    threshold: float | None,
    goal: Goal,
    earlier: EarlierModel | None,
) -> tuple[ClassNames, bool]:
    """What was asked for, or else the earlier model's rule; and whether it has its thresholds."""
    if positive is None and earlier:
        positive = earlier.positive_class(dataset.class_names)
    task = task_of(dataset.names(None if positive is None else str(positive)))
    goal.check(task.names)
    if threshold is not None and positive is None and not task.independent:
        raise InputError(f"A threshold applies to one class. Name it with {arg('positive_class')}.")
    if threshold is not None and not 0 < threshold < 1:
        raise InputError(f"The threshold must lie between 0 and 1, not {threshold}.")
    anew = task.aims() if threshold or goal.rate else {}
    kept = {k: v for k, v in (earlier.thresholds(task) if earlier else {}).items() if k not in anew}
    thresholds = kept | (dict.fromkeys(anew, threshold) if threshold else {})
    return task.with_thresholds(thresholds) if thresholds else task.names, bool(kept)


def _operating_point(
    goal: Goal,
    names: ClassNames,
    dataset: Dataset,
    protocol: EvaluationProtocol,
    recipe: Recipe,
    seed: int,
) -> OperatingPoint:
    if goal.asked or (recipe.temperature and not task_of(names).thresholds()):
        return OperatingPoint.plan(goal, names, dataset, protocol, seed)
    return OperatingPoint(goal, protocol)


def _settings(
    dataset: Dataset,
    method: Method,
    options: Mapping[str, Any],
    earlier: EarlierModel | None,
    pool: Pool | None,
    runtime: Runtime,
    seed: int,
) -> dict[str, Any]:
    """All that the trained weights depend on, apart from how the data is split."""
    spec, code = method.spec, factory_checksum(method.spec)
    if not spec.fixed and not earlier:  # Its name does not say what it builds.
        with seeded(seed):
            built = create_model(spec, dataset.image_shape, dataset.num_classes, **options)
        code = digest({"file": code, "built": fingerprint(built)})
    source = earlier.description if earlier else str(method.weights or "random")
    teacher = method.teacher
    return {
        "data_checksum": dataset.checksum,
        "image_shape": dataset.image_shape,
        "task": dataset.task,
        "model": method.name,
        "factory_checksum": code,
        "options": spec.defaults() | dict(options),
        "recipe": dataclasses.asdict(method.recipe),
        "weights": f"sha256:{checksum(source, 'sha256')}" if Path(source).is_file() else source,
        "teacher": fingerprint(teacher) if isinstance(teacher, keras.Model) else teacher,
        "unlabelled": pool and content_checksum(pool.split),
        "seed": seed,
        "strategy": runtime.strategy_name(),
        "precision": runtime.policy(),
        "xla": runtime.compiles(spec.xla_on_cpu),
    }
