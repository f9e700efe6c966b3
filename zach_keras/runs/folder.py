"""The run folder. docs/run-folder.md describes its format."""

import dataclasses
import importlib.metadata
import json
import math
import platform
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from filelock import FileLock

from ..errors import InputError
from ..evaluation.metrics import METRICS, main_metric
from ..files import PathLike, ensure_writable, write_csv, write_json
from ..training.recipes import RECIPES, Recipe
from ..training.runtime import cpu_cores, gpus
from ..version import __version__
from .spec import Run, recipe_changes

FORMAT_VERSION = 1

COLUMNS = (
    *("dataset", "model", "recipe", "seed", *METRICS, "train_test_gap"),
    *(f"val_{metric}" for metric in METRICS),
    *("params", "trainable_params", "train_seconds", "model_path", "shots", "image_size"),
    *("epochs", "variant", "weights", "strategy", "precision", "xla", "official"),
    *("data_checksum", "settings_id", "run_path"),
)


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run: its folder, and the content of its `run.json`."""

    path: Path
    record: dict[str, Any]

    def __getitem__(self, key: str) -> Any:
        return self.record[key]

    @property
    def metric(self) -> str:
        return main_metric(len(self["class_names"]))

    def score(self, metric: str | None = None, split: str = "test") -> float:
        """One score, by default the main one; NaN if it is undefined or was not measured."""
        value = self["scores"].get(split, {}).get(metric or self.metric)
        return math.nan if value is None else value

    @property
    def gap(self) -> float:
        return self.score(split="train") - self.score()

    @property
    def full_recipe(self) -> dict[str, Any]:
        """Every field. One that is newer than the run takes its default, which does nothing."""
        return {**dataclasses.asdict(Recipe()), **self["full_recipe"]}

    @property
    def variant(self) -> str:
        """How the run departs from its model's and its recipe's defaults."""
        settings = self["settings"]
        standard = recipe_changes(RECIPES[self["recipe"]]) if self["recipe"] in RECIPES else {}
        changed = {
            name: self.full_recipe.get(name)
            for name in sorted({*standard, *settings["recipe"]})
            if standard.get(name) != settings["recipe"].get(name)
        }
        return " ".join(f"{k}={v}" for k, v in {**settings["options"], **changed}.items())

    @property
    def model_path(self) -> Path | None:
        return path if (path := self.path / "model.keras").exists() else None

    def predictions(self, split: str = "test") -> tuple[np.ndarray, np.ndarray]:
        """The labels and the probabilities of a split."""
        with np.load(self.path / "predictions.npz") as stored:
            return stored[f"{split}_labels"], stored[f"{split}_probabilities"]


class RunFolder:
    """A folder of runs that several commands may share."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if (marker := self.path / "format.json").is_file():
            _read(marker)

    @classmethod
    def create(cls, path: PathLike) -> "RunFolder":
        """Open a folder for writing, or fail now."""
        folder = cls(ensure_writable(path))
        if not (marker := folder.path / "format.json").exists():
            if (folder.path / "results.csv").exists() and not marker.exists():
                raise InputError(f"{path} holds a results.csv of another kind. Use another folder.")
            write_json(marker, {"format": "zach-keras runs", "format_version": FORMAT_VERSION})
        ensure_writable(folder.path / "runs")
        return folder

    def path_of(self, run: Run) -> Path:
        return self.path / run.relative_path()

    def result(self, run: Run) -> Result | None:
        path = self.path_of(run)
        return Result(path, _read(path / "run.json")) if (path / "run.json").exists() else None

    def results(self) -> list[Result]:
        found = [Result(p.parent, _read(p)) for p in self.path.glob("runs/*/*/*/*/run.json")]
        return sorted(found, key=lambda result: (result.path.parent, result["seed"]))

    def failures(self) -> list[dict[str, Any]]:
        paths = sorted(self.path.glob("runs/*/*/*/*/failure.json"))
        return [_read(path) for path in paths if not path.with_name("run.json").exists()]

    def record_failure(self, run: Run, reason: str) -> None:
        failure = {"format_version": FORMAT_VERSION, "run": str(run), "reason": reason}
        write_json(self.path_of(run) / "failure.json", failure)

    def lock(self, run: Run) -> FileLock:
        """The operating system frees this lock when its holder dies."""
        return FileLock(ensure_writable(self.path_of(run)) / ".lock")

    def write_results(self) -> None:
        """Rebuild `results.csv` from the runs, which are the record."""
        with FileLock(self.path / ".lock"):
            write_csv(self.path / "results.csv", COLUMNS, map(self._row, self.results()))

    def _row(self, result: Result) -> list[Any]:
        settings, model = result["settings"], result.model_path
        values = {
            **settings,
            **result.record,
            **result["runtime"],
            **{metric: result.score(metric) for metric in METRICS},
            **{f"val_{metric}": result.score(metric, "val") for metric in METRICS},
            "train_test_gap": result.gap,
            "model_path": model and model.relative_to(self.path).as_posix(),
            "image_size": "x".join(dict.fromkeys(map(str, settings["image_shape"][:2]))),
            "epochs": result["plan"].get("epochs"),
            "variant": result.variant,
            "run_path": result.path.relative_to(self.path).as_posix(),
        }
        return without_nan([values[column] for column in COLUMNS])


def _read(path: Path) -> dict[str, Any]:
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


def environment() -> dict[str, Any]:
    """The software and hardware of this process, for a record."""
    packages = ("keras", "numpy", "scikit-learn")
    return {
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
            "gpus": [
                tf.config.experimental.get_device_details(gpu).get("device_name") for gpu in gpus()
            ],
        },
    }
