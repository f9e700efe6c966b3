"""Training, scoring and storing one run."""

import functools
import json
from pathlib import Path
from typing import Any

import numpy as np

from zach_keras.data.dataset import Dataset, Split
from zach_keras.data.sampling import few_shot_rows
from zach_keras.data.signature import Signature
from zach_keras.errors import InputError, arg
from zach_keras.evaluation.assessment import Assessment
from zach_keras.files import atomic, remove_partials
from zach_keras.inference.features import FeatureCache
from zach_keras.models.trained import save_model
from zach_keras.progress import OnProgress
from zach_keras.runs.record import make_record, write_record
from zach_keras.tasks import Task
from zach_keras.training.checkpoint import write_history
from zach_keras.training.result import FitResult, Tracking

from .best_epoch import study_learner
from .folder import RunFolder
from .grid import open_data
from .spec import Run

SCORED_TRAINING_IMAGES = 2000
"""The train-test gap uses at most this many training images."""

_TRAINING_SHARE = 0.9

_features = FeatureCache()


@functools.lru_cache(maxsize=1)
def _open_data(source: str, size: int | None, data_dir: str | None, reading: str) -> Dataset:
    return open_data(source, size, data_dir, **json.loads(reading))


def execute(
    run: Run, folder: RunFolder, report: OnProgress | None = None, write: bool = True
) -> None:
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
    shared: dict[str, Any] = {
        "recipe": run.recipe,
        "seed": run.seed,
        "runtime": run.runtime,
        "features": _features,
        "validation": dataset.val if dataset.target.has_classes else None,
    }
    learner = study_learner(run.model, options=run.options, weights=run.weights, **shared)
    tracking = Tracking(path / "checkpoint.npz", tell, dataset.val if run.curves else None)
    signature = Signature.for_data(train, dataset.target)
    fitted = learner.fit(train, signature, tracking.part(0, _TRAINING_SHARE))
    if not write:
        return
    splits = {"train": train.at_most(SCORED_TRAINING_IMAGES)}
    splits.update((name, split) for name, split in dataset.splits() if name in run.splits)
    predict = fitted.predictor()
    probabilities = {name: predict(split.images) for name, split in splits.items()}
    if not all(np.isfinite(values).all() for values in probabilities.values()):
        raise InputError(f"The trained model returns NaN. Try a lower {arg('learning_rate')}.")
    _store(run, path, dataset, fitted, rows, splits, probabilities)
    folder.write_results()


def _scores(task: Task, labels: np.ndarray, probabilities: np.ndarray) -> dict[str, Any]:
    """Accuracy is that of the most probable label, as in MedMNIST's evaluator."""
    scores = task.scores(labels, probabilities, task.decide(probabilities))
    if "accuracy" in scores:
        likeliest = task.most_probable(probabilities)
        scores["accuracy"] = task.scores(labels, probabilities, likeliest)["accuracy"]
    return {name: score.value for name, score in scores.items()}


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
    task, judged = fitted.signature.task, run.splits[-1]
    values = probabilities[judged]
    method = f"the {len(values)} {dataset.kind.name}s of the {judged} split"
    assessment = Assessment(splits[judged], task, values, task.decide(values), method)
    record = make_record(
        "benchmark", dataset, run.recipe, run.seed, run.settings(), fitted, assessment
    )
    record["scores"] |= {k: _scores(task, splits[k].labels, p) for k, p in probabilities.items()}
    record["model_bytes"], record["source"] = model_bytes, run.data.located()
    record["train_rows"] = None if rows is None else rows.tolist()
    write_record(path / "run.json", record)  # Last: it marks the run as finished.
    for name in ("checkpoint.npz", "failure.json"):
        (path / name).unlink(missing_ok=True)
