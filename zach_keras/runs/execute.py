"""Training, scoring and storing one run."""

import functools
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ..data.dataset import Dataset, Split
from ..data.sampling import few_shot_rows
from ..data.stores import Images, batches
from ..errors import InputError, arg
from ..evaluation.assessment import Assessment
from ..files import atomic, remove_partials
from ..inference.features import FeatureCache
from ..inference.predictor import Predictor
from ..models.parts import frozen_parts
from ..models.registry import is_import_path
from ..models.trained import class_names_of, network_of, save_model, views_of
from ..progress import Report
from ..targets import Task, task_of
from ..training.checkpoint import write_history
from ..training.fit import FitResult, fit_network
from .folder import RunFolder
from .grid import open_data
from .record import make_record, write_record
from .spec import Run

SCORED_TRAINING_IMAGES = 2000
"""The train-test gap uses at most this many training images."""

_TRAINING_SHARE = 0.9

_features = FeatureCache()
_predictors: dict[str, Predictor] = {}


@functools.lru_cache(maxsize=1)
def _open_data(source: str, size: int | None, data_dir: str | None, reading: str) -> Dataset:
    return open_data(source, size, data_dir, **json.loads(reading))


def execute(run: Run, folder: RunFolder, report: Report | None = None, write: bool = True) -> None:
    """Carry out a run, from its checkpoint if it has one. The caller holds the run's lock.

    Args:
        run: What to train.
        folder: Where to store it.
        report: Told the share of the run that is done.
        write: False on the workers of a cluster other than its chief.
    """
    tell = report or (lambda done, total: None)
    data = run.data
    dataset = _open_data(data.source, data.size, data.data_dir, json.dumps(data.reading))
    if dataset.checksum != run.data.checksum:
        raise InputError(f"{run.data.source} changed while the benchmark ran. Start it again.")
    path, train = folder.path_of(run), dataset.split("train")
    rows = few_shot_rows(dataset, run.shots, run.seed) if run.shots else None
    train = train if rows is None else train.take(rows).in_memory()
    if write:
        remove_partials(path)
    fitted = fit_network(
        train,
        dataset.names(),
        run.model,
        run.recipe,
        seed=run.seed,
        options=run.options,
        weights=run.weights,
        runtime=run.runtime,
        checkpoint=path / "checkpoint.npz",
        report=lambda done, total: tell(_TRAINING_SHARE * done / total, 1),
        watch=dataset.val if run.curves else None,
        features=_features,
    )
    if not write:
        return
    splits = {"train": train.at_most(SCORED_TRAINING_IMAGES)}
    splits.update((name, split) for name, split in dataset.splits() if name in run.splits)
    predict = _predictor(run, fitted)
    probabilities = {name: predict(split.images) for name, split in splits.items()}
    if not all(np.isfinite(values).all() for values in probabilities.values()):
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    _store(run, path, dataset, fitted, rows, splits, probabilities)
    folder.write_results()


def _compiled(run: Run, fitted: FitResult) -> Predictor:
    """A predictor with the fitted weights. The last is reused for a model of the same build."""
    build = (
        run.relative_path().parent,
        class_names_of(fitted.model).details["options"],
        views_of(fitted.model),
        class_names_of(fitted.model).class_weights,
    )
    if (key := repr(build)) not in _predictors:
        _predictors.clear()
        _predictors[key] = fitted.compiled()
    _predictors[key].model.set_weights(fitted.model.get_weights())
    return _predictors[key]


def _predictor(run: Run, fitted: FitResult) -> Callable[[Images], np.ndarray]:
    parts = frozen_parts(network_of(fitted.model))
    if parts is None or len(fitted.model.layers) > 3:  # Views or a crop come before the backbone.
        # A user's factory may build something else for each seed.
        return fitted.predictor() if is_import_path(run.model) else _compiled(run, fitted)
    extract, head = _features.extractor(parts[0]), Predictor(parts[1])
    return lambda images: np.concatenate(
        [head(extract(x)) for x in batches(images, 256 if images.ndim == 4 else 1)]
    )


def _scores(task: Task, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """Accuracy is that of the most probable label, as in MedMNIST's evaluator."""
    found = task.scores(labels, probabilities, task.decide(probabilities))
    likeliest = task.scores(labels, probabilities, task.most_probable(probabilities))
    return {name: score.value for name, score in found.items()} | {
        "accuracy": likeliest["accuracy"].value
    }


def _store(
    run: Run,
    path: Path,
    dataset: Dataset,
    fitted: FitResult,
    rows: np.ndarray | None,
    splits: dict[str, Split],
    probabilities: dict[str, np.ndarray],
) -> None:
    model_path = path / "model.keras"
    save_model(fitted.model, model_path)
    model_bytes = model_path.stat().st_size
    if not run.keep_model:
        model_path.unlink()
    arrays: dict[str, Any] = {f"{name}_labels": split.labels for name, split in splits.items()}
    arrays.update((f"{name}_probabilities", values) for name, values in probabilities.items())
    for name, split in splits.items():
        if split.groups is not None:
            arrays[f"{name}_patients"] = np.unique(split.groups, return_inverse=True)[1]
    with atomic(path / "predictions.npz") as temporary:
        np.savez_compressed(temporary, **arrays)
    write_history(path / "history.csv", fitted.history)
    names, judged = class_names_of(fitted.model), run.splits[-1]
    values = probabilities[judged]
    method = f"the {len(values)} {dataset.kind.name}s of the {judged} split"
    assessment = Assessment(
        splits[judged],
        names.names,
        values,
        names.decide(values),
        method,
        names.positive_class,
        task_name=names.task,
        class_weights=names.class_weights,
    )
    record = make_record(
        "benchmark", dataset, run.recipe, run.seed, run.settings(), fitted, assessment
    )
    record["scores"] |= {
        k: _scores(task_of(names), splits[k].labels, p) for k, p in probabilities.items()
    }
    record["model_bytes"], record["source"] = model_bytes, run.data.located()
    record["train_rows"] = None if rows is None else rows.tolist()
    write_record(path / "run.json", record)  # Last: it marks the run as finished.
    for name in ("checkpoint.npz", "failure.json"):
        (path / name).unlink(missing_ok=True)
