"""From labelled images to a model file and a report."""

import contextlib
import dataclasses
import functools
import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.dataset import Dataset, Split, content_checksum
from ..data.decoding.rule import Decoding, Shape, as_size, conform
from ..data.sampling import rows_by_class
from ..data.summary import Inspection, abridged
from ..errors import InputError, arg
from ..evaluation.assessment import Assessment, plain, subgroups_of
from ..evaluation.cross_validation import cross_validate
from ..evaluation.protocols import EvaluationProtocol, make_protocol
from ..files import PathLike, checksum
from ..inference.calibration import Goal
from ..layers import ClassNames
from ..models.copying import fingerprint
from ..models.parts import seeded
from ..models.registry import create_model, options_in
from ..models.trained import decoding_of, save_model
from ..progress import console, progress
from ..reporting.model_card import write_model_card
from ..reporting.model_report import Report, Training
from ..runs import fingerprints
from ..runs.record import RunRecord, make_record, write_record
from ..runs.spec import digest, factory_checksum
from ..runs.train_folder import FILES, Output
from ..training.checkpoint import write_history
from ..training.finetune import EarlierModel, slowed
from ..training.fit import FitResult, fit_network
from ..training.prepare import check_seed
from ..training.recipes import Recipe, get_recipe
from ..training.runtime import Runtime
from .evaluate import report_on
from .fit import Method, is_auto
from .loading import load_for_model, load_for_training, pixel_notes
from .operating_point import OperatingPoint
from .teaching import load_unlabelled

FLOOR_IMAGES = 2000
FLOOR_SIDE = 32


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
        unlabelled: See `fit`. Copies of tested images, and tested patients, are left out.
        options: Arguments of the model's factory.
        runtime: Where and how to compute.
        shareable: Leave images and paths out of the report.
        overwrite: Replace a finished run in `out`.
        verbose: Show notes and progress.
        **load_options: For `load_dataset`, such as `group_by` and `skip_bad`.

    Example:
        >>> run = zk.train((images, labels), "run", model="logreg")
        >>> print(run.assessment.scores["accuracy"])
        1.000 (0.541 to 1.000)
    """
    arguments = _as_json({k: v for k, v in locals().items() if k not in ("verbose", "overwrite")})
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
    spec = method.spec
    if not earlier:
        options = options_in(weights, spec) | spec.changed_options(options or {})
        if spec.load_pretrained and not weights:
            method = dataclasses.replace(method, weights="pretrained")

    dataset = _load(data, as_size(image_size), earlier, method, verbose=verbose, **load_options)
    inspection = Inspection(dataset)
    if verbose:
        console.print(str(inspection))
    protocol = make_protocol(dataset, seed, folds, test_share, inspection.found_copies)
    subgroups = subgroups_of(protocol.tested, subgroup)
    if earlier:
        protocol.notes.extend(pixel_notes(earlier.model, dataset.split("train")))
        kept_class, kept_threshold = earlier.decision(dataset.class_names)
        if positive_class in (None, kept_class):
            positive_class, threshold = (
                kept_class,
                kept_threshold if threshold is None else threshold,
            )
    if threshold is not None and positive_class is None:
        raise InputError(f"A threshold applies to one class. Name it with {arg('positive_class')}.")
    names = ClassNames(
        dataset.class_names, None if positive_class is None else str(positive_class), threshold
    )
    goal.check(names)
    point = OperatingPoint(goal, protocol)
    if goal.asked or (recipe.temperature and threshold is None):
        point = OperatingPoint.plan(goal, names, dataset, protocol, seed)
    pool = None
    if unlabelled is not None:
        rule = Decoding.from_dict(dataset.decoding, dataset.image_shape)
        pool, more = load_unlabelled(
            unlabelled, rule, protocol.tested, verbose=verbose, **load_options
        )
        protocol.notes.extend(more)
    if teacher is not None and not is_auto(teacher):
        protocol.notes.append(
            "If the teacher was trained on any tested image, the scores flatter the model."
        )
    for note in protocol.notes if verbose else ():
        console.print(abridged(note))

    source = earlier.description if earlier else str(method.weights or "random")
    settings: dict[str, Any] = {
        "data_checksum": dataset.checksum,
        "image_shape": dataset.image_shape,
        "model": method.name,
        "factory_checksum": factory_checksum(spec),
        "options": spec.defaults() | dict(options or {}),
        "recipe": dataclasses.asdict(recipe),
        "weights": f"sha256:{checksum(source, 'sha256')}" if Path(source).is_file() else source,
        "seed": seed,
        "folds": folds,
        "test_share": test_share,
        "strategy": runtime.strategy_name(),
        "precision": runtime.policy(),
        "xla": runtime.compiles(spec.xla_on_cpu),
    }
    if taught:
        settings["teacher"] = (
            teacher if is_auto(teacher) else teacher and fingerprint(method.teacher)
        )
        settings["unlabelled"] = pool and content_checksum(pool)
    if not spec.fixed and not earlier:  # Its name does not say what it builds.
        with seeded(seed):
            built = create_model(spec, dataset.image_shape, dataset.num_classes, **options or {})
        settings["factory_checksum"] = digest(
            {"file": factory_checksum(spec), "built": fingerprint(built)}
        )
    if earlier:
        initial = functools.partial(earlier.load_into, class_names=names.names)
        method = dataclasses.replace(method, weights=initial)
    stored = names.replace(details={"decoding": dataset.decoding, "run": digest(settings)})
    candidate = method.candidate(stored, pool, options, seed=seed, runtime=runtime)

    with output.staging(digest(settings)) if output else contextlib.nullcontext() as stage:
        with progress(f"Training {method.name}", verbose) as report:
            found = cross_validate(
                candidate, protocol, stage and stage / "checkpoint", report, chief
            )
        inner = None
        if point.inner:
            with progress("Calibrating in inner folds", verbose) as report:
                inner = cross_validate(
                    candidate, point.inner, stage and stage / "inner", report, chief
                )
        if stage is None:
            return None
        decided = point.decide(found, inner)
        fitted = dataclasses.replace(found.last, model=decided.model)
        for note in (*fitted.notes, *decided.notes) if verbose else ():
            console.print(note)
        assessment = report_on(
            decided.model,
            protocol.tested,
            decided.probabilities,
            protocol.method,
            [*inspection.notes, *protocol.notes, *fitted.notes, *decided.notes],
            predictions=decided.predictions,
            thresholds=decided.thresholds,
            folds=found.folds if folds else None,
            subgroups=subgroups,
        )
        record = make_record("train", dataset, recipe, seed, settings, fitted, assessment)
        record["arguments"], record["data"] = arguments, inspection.as_dict()
        floor, trained = _floor(protocol, names), protocol.folds[-1].train
        described = _describe(record, trained)
        training = Training(
            trained, floor, found.histories, protocol.watched, described, inspection
        )
        assessment = dataclasses.replace(assessment, training=training)
        seen = [
            trained,
            *([pool] if pool else []),
            *([dataset.val] if dataset.val and point.split is dataset.val else []),
        ]
        fingerprints.write(stage, digest(settings), seen)
        _write_files(stage, fitted, assessment, record, shareable)
    return TrainRun(decided.model, assessment, floor, Path(out))


def _as_json(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """A call as it can be repeated. What JSON cannot hold, such as an array, is only named."""

    def convert(value: Any) -> Any:
        if isinstance(value, Recipe | Runtime):
            return dataclasses.asdict(value)
        return os.fspath(value) if isinstance(value, os.PathLike) else f"<{type(value).__name__}>"

    flat = {**arguments, **arguments["load_options"]}
    del flat["load_options"]
    if not isinstance(flat["data"], str | os.PathLike):
        flat["data"] = convert(flat["data"])
    for name in ("data", "init", "weights", "teacher", "unlabelled", "image_root", "out"):
        if isinstance(path := flat.get(name), str | os.PathLike) and os.path.exists(path):
            flat[name] = os.path.abspath(path)
    return json.loads(json.dumps(flat, default=convert, skipkeys=True))


def _load(
    data: Any, size: Any, earlier: EarlierModel | None, method: Method, **options: Any
) -> Dataset:
    own = decoding_of(earlier.model) if earlier else method.size()
    if size and isinstance(own, Shape | Decoding):
        if own.shape[:2] != ((size, size) if isinstance(size, int) else size.shape):
            raise InputError(f"The model takes {own.shape}. Leave out {arg('image_size')}.")
        size = None
    if earlier:
        return load_for_model(earlier.model, data, **options)
    return load_for_training(data, size or own, **options)


def _floor(protocol: EvaluationProtocol, names: ClassNames) -> Assessment:
    """Logistic regression under the same splits, from small, balanced samples."""
    *size, channels = protocol.tested.images.shape[1:]
    shape = (*(min(side, FLOOR_SIDE) for side in size), channels)
    each = max(1, FLOOR_IMAGES // len(names.names))

    def small(split: Split) -> Split:
        if split is not protocol.tested:
            split = split.take(rows_by_class(split.labels, each, np.random.RandomState(0)))
        return Split(conform(split.images, shape), split.labels)

    candidate = functools.partial(
        fit_network, class_names=names, model="logreg", runtime=Runtime("single")
    )
    found = cross_validate(candidate, protocol.with_images(small))
    return report_on(found.last.model, protocol.tested, found.probabilities, protocol.method, ())


def _describe(record: RunRecord, trained: Split) -> dict[str, str]:
    def listing(values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())

    shape = " x ".join(map(str, record["settings"]["image_shape"]))
    balanced = " Each class was shown equally often." if record["full_recipe"]["balanced"] else ""
    return {
        "Model": f"{record['model']}, {record['params']:,} parameters",
        "Started from": record["weights"],
        "Images": f"{len(trained)}, at {shape}.{balanced}",
        "Recipe": f"{record['recipe']}: {listing(record['plan'])}, seed {record['seed']}",
        "Floor": f"up to {FLOOR_IMAGES} of the training images, at up to {FLOOR_SIDE} px",
        "Run": f"{listing(record['runtime'])}, {record['train_seconds']:.0f} s",
        "Versions": listing(record["versions"]),
        "Data checksum": record["settings"]["data_checksum"],
    }


def _write_files(
    stage: Path, fitted: FitResult, report: Report, record: RunRecord, shareable: bool
) -> None:
    save_model(fitted.model, stage / "model.keras")
    write_history(stage / "history.csv", fitted.history)
    report.write_report(stage / "report.html", shareable)
    report.write_predictions(stage / "predictions.csv", overwrite=True)
    if report.folds is not None:
        report.write_review(stage / "review.csv")
    write_model_card(stage / "model-card.md", report)
    record["rule"], record["floor"] = (
        list(report.rule),
        plain(report.floor.scores if report.floor else {}),
    )
    record["model_bytes"] = (stage / "model.keras").stat().st_size
    record["files"] = [name for name in FILES if (stage / name).exists()]
    write_record(stage / "run.json", record)
