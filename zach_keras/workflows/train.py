"""From labelled images to a model file and a report."""

import contextlib
import dataclasses
import functools
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.dataset import Dataset, Split
from ..data.decoding.rule import conform
from ..data.sampling import rows_by_class
from ..data.summary import Inspection
from ..errors import InputError
from ..evaluation.assessment import Assessment
from ..evaluation.protocols import Protocol, make_protocol
from ..files import PathLike, checksum, write_json
from ..inference.predictions import Predictions
from ..layers import ClassNames
from ..models.registry import model_spec
from ..models.trained import decoding_of, save_model
from ..progress import console, progress
from ..reporting.model_report import TrainingRecord, write_report
from ..runs.execute import count_parameters
from ..runs.folder import FORMAT_VERSION, environment, without_nan
from ..runs.spec import digest, factory_checksum
from ..runs.train_folder import Output
from ..training.checkpoint import write_history
from ..training.finetune import RATE_FACTOR, Start
from ..training.fit import Fitted, check_seed, fit
from ..training.recipes import Recipe, get_recipe
from ..training.runtime import Runtime
from .evaluate import assess
from .loading import load_for_model, load_for_training, pixel_notes

FLOOR_IMAGES = 2000
FLOOR_SIDE = 32


@dataclasses.dataclass(frozen=True)
class Trained:
    """The saved model, its scores on held-out images, and those of logistic regression."""

    model: keras.Model
    assessment: Assessment
    floor: Assessment
    out: Path


def train(
    data: Any,
    out: PathLike,
    *,
    model: str | None = None,
    recipe: str | Recipe = "tuned",
    epochs: int | None = None,
    learning_rate: float | None = None,
    seed: int = 0,
    image_size: int | None = None,
    folds: int | None = None,
    test_share: float = 0.2,
    positive_class: str | None = None,
    threshold: float | None = None,
    init: PathLike | None = None,
    weights: PathLike | None = None,
    options: Mapping[str, Any] | None = None,
    runtime: Runtime | None = None,
    shareable: bool = False,
    overwrite: bool = False,
    verbose: bool = False,
    **load_options: Any,
) -> Trained | None:
    """Train, judge on held-out images, and write `model.keras` and `report.html` in `out`.

    An interrupted call resumes from its last epoch. In a cluster, only the chief writes; the other
    workers return None.

    Args:
        data: Anything that `load_dataset` takes.
        out: The folder to write.
        model: A name in the registry. Default: the recipe's.
        recipe: A name in `RECIPES`, or a `Recipe`.
        epochs: Overrides the recipe.
        learning_rate: Overrides the recipe.
        seed: Fixes the split and the training.
        image_size: The side that images are resized to.
        folds: Cross-validate, then train on all the images. For data without splits.
        test_share: The share to hold out, for data without splits.
        positive_class: Of a binary task.
        threshold: The least probability at which the positive class is chosen.
        init: An earlier model's file to fine-tune. It sets the model and the image size.
        weights: "pretrained", "random" or a file. Models that have pretrained weights use them.
        options: Arguments of the model's factory.
        runtime: Where and how to compute.
        shareable: Leave images and paths out of the report.
        overwrite: Replace a finished run in `out`.
        verbose: Show notes and progress.
        **load_options: For `load_dataset`, such as `group_by` and `skip_bad`.
    """
    check_seed(seed)
    if threshold is not None and positive_class is None:
        raise InputError("A threshold applies to one class. Name it with --positive-class.")
    if init and weights:
        raise InputError("Give --init or --weights, not both.")
    runtime = runtime or Runtime()
    chief = runtime.devices().is_chief
    output = Output(out, overwrite) if chief else None
    recipe = get_recipe(recipe)
    start = Start.from_file(init, model) if init else None
    if start:
        recipe = dataclasses.replace(recipe, learning_rate=recipe.learning_rate * RATE_FACTOR)
    recipe = recipe.replace(epochs=epochs, learning_rate=learning_rate)
    spec = model_spec(start.name if start else model or recipe.default_model)
    options = {**(start.options if start else {}), **spec.changed_options(options or {})}
    dataset = _load(data, image_size, start, verbose=verbose and chief, **load_options)
    inspection = Inspection(dataset)
    if verbose and chief:
        console.print(str(inspection))
    protocol = make_protocol(dataset, seed, folds, test_share, inspection.found_copies)
    if start:
        protocol.notes.extend(pixel_notes(start.model, dataset.split("train")))
    names = ClassNames(
        dataset.class_names, positive_class, threshold, {"decoding": dataset.decoding}
    )
    notes = [*inspection.notes, *protocol.notes]
    for note in protocol.notes if verbose and chief else ():
        console.print(note)
    weights = weights or ("pretrained" if spec.load_pretrained and not start else "random")
    source = start.description if start else str(weights)
    settings = {
        "data_checksum": dataset.checksum,
        "image_shape": dataset.image_shape,
        "model": spec.name,
        "factory_checksum": factory_checksum(spec),
        "options": options,
        "recipe": dataclasses.asdict(recipe),
        "weights": f"sha256:{checksum(source, 'sha256')}" if Path(source).is_file() else source,
        "seed": seed,
        "folds": folds,
        "test_share": test_share,
        "strategy": runtime.strategy_name(),
        "precision": runtime.policy(),
        "xla": runtime.compiles(spec.xla_on_cpu),
    }
    initial: Any = None if weights == "random" else weights
    if start:
        initial = functools.partial(start.load_into, class_names=names.names)
    with output.staging(digest(settings)) if output else contextlib.nullcontext(Path()) as stage:
        probabilities = np.zeros((len(protocol.tested), len(names.names)), "float32")
        histories = []
        for number, step in enumerate(protocol.folds, 1):
            count = f" {number} of {len(protocol.folds)}" if folds else ""
            with progress(f"Training {spec.name}{count}", verbose and chief) as report:
                fitted = fit(
                    step.train,
                    names,
                    spec.name,
                    recipe,
                    seed=seed,
                    options=options,
                    weights=initial,
                    runtime=runtime,
                    checkpoint=stage / f"checkpoint-{number}.npz" if chief else None,
                    report=report,
                    watch=step.watch,
                )
            if chief and len(step.rows):
                probabilities[step.rows] = fitted.predictor()(
                    protocol.tested.take(step.rows).images
                )
                histories.append(fitted.history)
        if not chief:
            return None
        if not np.isfinite(probabilities).all():
            raise InputError("The trained model returns NaN. Try a lower --learning-rate.")
        assessment = assess(protocol.tested, names, probabilities, protocol.method, notes)
        floor = assess(protocol.tested, names, _floor(protocol, names), protocol.method, ())
        trained = protocol.folds[-1].train
        described = _describe(fitted, settings, trained)
        record = TrainingRecord(trained, floor, histories, protocol.watched, described, inspection)
        write_report(stage / "report.html", assessment, record, shareable)
        _write_files(stage, fitted, assessment, floor, settings, inspection)
    return Trained(fitted.model, assessment, floor, Path(out))


def _load(data: Any, side: int | None, start: Start | None, **options: Any) -> Dataset:
    if start:
        decoding = decoding_of(start.model)
        if side and decoding.shape[:2] != (side, side):
            raise InputError(f"The earlier model takes {decoding.shape}. Leave out --image-size.")
        return load_for_model(start.model, data, **options)
    return load_for_training(data, side, **options)


def _floor(protocol: Protocol, names: ClassNames) -> np.ndarray:
    """Logistic regression's probabilities under the same splits, from small, balanced samples."""
    *size, channels = protocol.tested.images.shape[1:]
    shape = (*(min(side, FLOOR_SIDE) for side in size), channels)
    probabilities = np.zeros((len(protocol.tested), len(names.names)), "float32")
    for stage in (stage for stage in protocol.folds if len(stage.rows)):
        each = max(1, FLOOR_IMAGES // len(names.names))
        sample = stage.train.take(rows_by_class(stage.train.labels, each, np.random.RandomState(0)))
        small = Split(conform(sample.images, shape), sample.labels)
        predict = fit(small, names, "logreg", runtime=Runtime("single")).predictor()
        probabilities[stage.rows] = predict(conform(protocol.tested.take(stage.rows).images, shape))
    return probabilities


def _describe(fitted: Fitted, settings: dict[str, Any], trained: Split) -> dict[str, str]:
    def listing(values: Mapping[str, Any]) -> str:
        return ", ".join(f"{name.replace('_', ' ')} {value}" for name, value in values.items())

    balanced = " Each class was shown equally often, so probabilities assume equal frequencies."
    return {
        "Model": f"{settings['model']}, {fitted.model.count_params():,} parameters",
        "Started from": fitted.weights,
        "Images": f"{len(trained)}, at {' x '.join(map(str, settings['image_shape']))}."
        + balanced * settings["recipe"]["balanced"],
        "Recipe": f"{settings['recipe']['name']}: {listing(fitted.plan)}, seed {settings['seed']}",
        "Floor": f"up to {FLOOR_IMAGES} of the training images, at up to {FLOOR_SIDE} px",
        "Run": f"{listing(fitted.runtime)}, {fitted.seconds:.0f} s",
        "Versions": listing(environment()["versions"]),
        "Data checksum": settings["data_checksum"],
    }


def _write_files(
    stage: Path,
    fitted: Fitted,
    assessment: Assessment,
    floor: Assessment,
    settings: dict[str, Any],
    inspection: Inspection,
) -> None:
    save_model(fitted.model, stage / "model.keras")
    write_history(stage / "history.csv", fitted.history)
    split, names = assessment.split, assessment.class_names
    paths = [f"row {row}" for row in range(len(split))] if split.paths is None else split.paths
    chosen = [names[index] for index in assessment.predictions]
    Predictions(list(paths), chosen, assessment.probabilities, names).write_csv(
        stage / "predictions.csv", [names[index] for index in split.labels]
    )
    record = {
        "format_version": FORMAT_VERSION,
        "class_names": names,
        "settings": settings,
        "data": inspection.as_dict(),
        "plan": fitted.plan,
        "runtime": fitted.runtime,
        "weights": fitted.weights,
        **assessment.as_dict(),
        "floor": {name: value._asdict() for name, value in floor.scores.items()},
        **count_parameters(fitted.model),
        "train_seconds": round(fitted.seconds, 3),
        "notes": assessment.notes,
        **environment(),
    }
    write_json(stage / "run.json", without_nan(record))
