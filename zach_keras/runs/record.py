"""`run.json`: one schema for `train` and for the benchmarks, and its migration from version 1."""

import dataclasses
import importlib.metadata
import json
import math
import platform
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from ..common import cpu_cores, gpus, tf
from ..data.dataset import Dataset
from ..errors import InputError
from ..evaluation.assessment import Assessment, Plain, Scores
from ..files import write_json
from ..models.parts import trainable_parameters
from ..models.registry import first_defaults
from ..models.trained import class_names_of
from ..targets import task_of
from ..training.fit import FitResult, RuntimeUsed
from ..training.plan import PlanSummary
from ..training.recipes import Recipe
from ..version import FORMAT_VERSION, __version__
from .spec import digest


class RunRecord(Scores):
    """docs/run-folder.md describes each key."""

    format_version: int
    kind: Literal["train", "benchmark"]
    dataset: str
    official: bool
    class_names: list[str]
    task: str
    model: str
    options: dict[str, Any]
    recipe: str
    full_recipe: dict[str, Any]
    seed: int
    settings: dict[str, Any]
    settings_id: str
    plan: PlanSummary
    runtime: RuntimeUsed
    weights: str
    positive_class: str | None
    threshold: float | None
    thresholds: NotRequired[dict[str, float]]
    class_weights: NotRequired[list[float] | None]
    params: int
    trainable_params: int
    train_seconds: float
    notes: list[str]
    versions: dict[str, str]
    hardware: dict[str, Any]
    model_bytes: NotRequired[int]
    train_rows: NotRequired[list[int] | None]
    source: NotRequired[dict[str, Any]]
    arguments: NotRequired[dict[str, Any]]
    data: NotRequired[dict[str, Any]]
    rule: NotRequired[list[str]]
    floor: NotRequired[Plain]
    files: NotRequired[list[str]]


def make_record(
    kind: Literal["train", "benchmark"],
    dataset: Dataset,
    recipe: Recipe,
    seed: int,
    settings: dict[str, Any],
    fitted: FitResult,
    assessment: Assessment,
) -> RunRecord:
    """The keys that every run has."""
    names, packages = class_names_of(fitted.model), ("keras", "numpy", "scikit-learn")
    details = map(tf.config.experimental.get_device_details, gpus())
    own = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "dataset": dataset.name,
        "official": dataset.official,
        "class_names": list(names.names),
        "task": names.task,
        "model": names.details["model"],
        "options": names.details["options"],
        "recipe": recipe.name,
        "full_recipe": dataclasses.asdict(recipe),
        "seed": seed,
        "settings": settings,
        "settings_id": digest(settings),
        "plan": fitted.plan,
        "runtime": fitted.runtime,
        "weights": fitted.weights,
        "positive_class": assessment.positive_class or names.positive_class,
        "threshold": names.threshold,
        "thresholds": task_of(names).thresholds(),
        "class_weights": names.class_weights and list(names.class_weights),
        **assessment.as_dict(),
        "params": fitted.model.count_params(),
        "trainable_params": trainable_parameters(fitted.model),
        "train_seconds": round(fitted.seconds, 3),
        "notes": list(assessment.notes),
        "versions": {
            "zach-keras": __version__,
            "python": platform.python_version(),
            "tensorflow": tf.__version__,
            **{name: importlib.metadata.version(name) for name in packages},
        },
        "hardware": {
            "machine": platform.machine(),
            "cpu_cores": cpu_cores(),
            "threads": tf.config.threading.get_intra_op_parallelism_threads(),
            "gpus": [gpu.get("device_name") for gpu in details],
        },
    }
    return cast(RunRecord, own)


def write_record(path: Path, record: RunRecord) -> None:
    write_json(path, without_nan(record))


def read_record(path: Path) -> RunRecord:
    """A run of any format version, in today's schema."""
    record = read_versioned(path)
    return cast(RunRecord, _from_version_1(record) if record["format_version"] == 1 else record)


def _from_version_1(old: Mapping[str, Any]) -> dict[str, Any]:
    """That version had two schemas. What one did not hold is left empty."""
    settings = old["settings"]
    record: dict[str, Any] = {"positive_class": None, "threshold": None, "notes": []}
    record["task"] = "multiclass"
    record["options"] = first_defaults(settings["model"]) | settings["options"]
    if "settings_id" in old:
        judged = old["scores"].get(settings["splits"][-1], {})
        scores = {name: {"value": v, "low": None, "high": None} for name, v in judged.items()}
        record |= {"method": "", "images": 0, "class_scores": {}, "confusion_matrix": []}
        record |= {**old, "kind": "benchmark", "scores": scores | old["scores"]}
    else:
        record |= {**old, "kind": "train", "dataset": "", "official": False}
        record |= {"model": settings["model"], "seed": settings["seed"]}
        record |= {"recipe": settings["recipe"]["name"], "full_recipe": settings["recipe"]}
        record["settings_id"] = digest(settings)
    # A field that is newer than the run takes its default, which does nothing.
    return record | {"full_recipe": dataclasses.asdict(Recipe()) | record["full_recipe"]}


def read_versioned(path: Path) -> dict[str, Any]:
    try:
        record = json.loads(path.read_text(encoding="utf-8"))
        newer = record["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Delete it, and run the command again.") from error
    if newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade zach-keras."
        )
    return record


def without_nan(value: Any) -> Any:
    """The same value with None for NaN, which JSON lacks."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
