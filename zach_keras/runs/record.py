"""`run.json`: one schema for `train` and for the benchmarks."""

import dataclasses
import importlib.metadata
import json
import math
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NotRequired, cast

from .. import migration
from ..common import cpu_cores, gpus, tf
from ..data.dataset import Dataset
from ..errors import InputError
from ..evaluation.assessment import Assessment, Plain, Recorded
from ..files import digest, write_json
from ..models.parts import trainable_parameters
from ..notes import Note, Severity
from ..training.plan import PlanSummary
from ..training.recipes import Recipe
from ..training.result import FitResult, RuntimeUsed
from ..version import FORMAT_VERSION, __version__


class RunRecord(Recorded):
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
    warnings: NotRequired[list[str]]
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
    """Make a record with the keys that every run has."""
    signature = fitted.signature
    task, rule = signature.task, signature.task.as_dict()
    details = map(tf.config.experimental.get_device_details, gpus())
    record = {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "dataset": dataset.name,
        "official": dataset.official,
        "class_names": list(task.names),
        "task": task.name,
        "model": signature.model,
        "options": signature.options,
        "recipe": recipe.name,
        "full_recipe": dataclasses.asdict(recipe),
        "seed": seed,
        "settings": settings,
        "settings_id": digest(settings),
        "plan": fitted.plan,
        "runtime": fitted.runtime,
        "weights": fitted.weights,
        **{key: rule.get(key) for key in ("positive_class", "threshold", "class_weights")},
        "thresholds": task.stored_thresholds(),
        **assessment.as_dict(),
        "params": fitted.model.count_params(),
        "trainable_params": trainable_parameters(fitted.model),
        "train_seconds": round(fitted.seconds, 3),
        "notes": list(assessment.notes),
        "warnings": warnings_among(assessment.notes),
        "versions": versions(),
        "hardware": {
            "machine": platform.machine(),
            "cpu_cores": cpu_cores(),
            "threads": tf.config.threading.get_intra_op_parallelism_threads(),
            "gpus": [gpu.get("device_name") for gpu in details],
        },
    }
    return cast(RunRecord, record)


def warnings_among(notes: Iterable[Note]) -> list[str]:
    """Sum up each note that undermines the scores, in a sentence that is safe to share."""
    return [note.summary for note in notes if note.severity is Severity.WARNING]


def versions() -> dict[str, str]:
    return {
        "zach-keras": __version__,
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        **{name: importlib.metadata.version(name) for name in ("keras", "numpy", "scikit-learn")},
    }


def write_record(path: Path, record: RunRecord) -> None:
    write_json(path, without_nan(record))


def read_record(path: Path) -> RunRecord:
    """Read a run of any format version, in today's schema."""
    record = migration.run_record(read_versioned(Path(path)))
    # A field that is newer than the run takes its default, which does nothing.
    record["full_recipe"] = dataclasses.asdict(Recipe()) | record["full_recipe"]
    return cast(RunRecord, record)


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
    """Replace each NaN, which JSON lacks, by None."""
    if isinstance(value, dict):
        return {key: without_nan(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [without_nan(item) for item in value]
    return None if isinstance(value, float) and math.isnan(value) else value
