"""Training, scoring and storing one run."""

import dataclasses
import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.dataset import Dataset, Split
from ..data.sampling import few_shot_rows
from ..data.stores import Images, batches
from ..errors import InputError
from ..evaluation.metrics import score
from ..files import atomic, remove_partials, write_json
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.parts import frozen_parts
from ..models.registry import is_import_path
from ..models.trained import class_names_of, network_of, save_model, views_of
from ..progress import Report
from ..training.checkpoint import write_history
from ..training.fit import Fitted, fit
from .features import FeatureCache
from .folder import FORMAT_VERSION, RunFolder, environment, without_nan
from .plan import open_data
from .spec import Run, digest

SCORED_TRAINING_IMAGES = 2000
"""The train-test gap uses at most this many training images."""

_TRAINING_SHARE = 0.9

_open_data = functools.lru_cache(maxsize=1)(open_data)
_features = FeatureCache()
_predictors: dict[str, Predictor] = {}


def execute(run: Run, folder: RunFolder, report: Report | None = None, write: bool = True) -> None:
    """Carry out a run, from its checkpoint if it has one. The caller holds the run's lock.

    Args:
        run: What to train.
        folder: Where to store it.
        report: Told the share of the run that is done.
        write: False on the workers of a cluster other than its chief.
    """
    tell = report or (lambda done, total: None)
    dataset = _open_data(run.data.source, run.data.size, run.data.data_dir)
    if dataset.checksum != run.data.checksum:
        raise InputError(f"{run.data.source} changed while the benchmark ran. Start it again.")
    path, train = folder.path_of(run), dataset.split("train")
    rows = few_shot_rows(dataset, run.shots, run.seed) if run.shots else None
    train = train if rows is None else train.take(rows).in_memory()
    if write:
        remove_partials(path)
    fitted = fit(
        train,
        ClassNames(dataset.class_names, details={"decoding": dataset.decoding}),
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
        raise InputError("The trained model returns NaN. Try a lower --learning-rate.")
    _store(run, path, dataset, fitted, rows, splits, probabilities)
    folder.write_results()


def _compiled(run: Run, fitted: Fitted) -> Predictor:
    """A predictor with the fitted weights. The last is reused for a model of the same build."""
    build = (
        run.relative_path().parent,
        class_names_of(fitted.model).details,
        views_of(fitted.model),
    )
    if (key := repr(build)) not in _predictors:
        _predictors.clear()
        _predictors[key] = fitted.predictor()
    _predictors[key].model.set_weights(fitted.model.get_weights())
    return _predictors[key]


def _predictor(run: Run, fitted: Fitted) -> Callable[[Images], np.ndarray]:
    parts = frozen_parts(network_of(fitted.model))
    if parts is None or len(fitted.model.layers) > 3:  # Views or a crop come before the backbone.
        # A user's factory may build something else for each seed.
        return fitted.predictor() if is_import_path(run.model) else _compiled(run, fitted)
    extract, head = _features.extractor(parts[0]), Predictor(parts[1])
    return lambda images: np.concatenate([head(extract(x)) for x in batches(images, 256)])


def count_parameters(model: keras.Model) -> dict[str, int]:
    return {
        "params": model.count_params(),
        "trainable_params": sum(math.prod(v.shape) for v in model.trainable_weights),
    }


def _store(
    run: Run,
    path: Path,
    dataset: Dataset,
    fitted: Fitted,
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
    with atomic(path / "predictions.npz") as temporary:
        np.savez_compressed(temporary, **arrays)
    write_history(path / "history.csv", fitted.history)
    settings = run.settings()
    record = {
        "format_version": FORMAT_VERSION,
        "dataset": dataset.name,
        "official": dataset.official,
        "class_names": dataset.class_names,
        "model": run.model,
        "recipe": run.recipe.name,
        "seed": run.seed,
        "settings_id": digest(settings),
        "settings": settings,
        "full_recipe": dataclasses.asdict(run.recipe),
        "plan": fitted.plan,
        "runtime": fitted.runtime,
        "weights": fitted.weights,
        "scores": {name: score(splits[name].labels, p) for name, p in probabilities.items()},
        **count_parameters(fitted.model),
        "model_bytes": model_bytes,
        "train_seconds": round(fitted.seconds, 3),
        **environment(),
        "train_rows": None if rows is None else rows.tolist(),
    }
    write_json(path / "run.json", without_nan(record))  # Last: it marks the run as finished.
    for name in ("checkpoint.npz", "failure.json"):
        (path / name).unlink(missing_ok=True)
