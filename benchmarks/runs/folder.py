"""The run folder. docs/run-folder.md describes its format."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import Any, cast

import numpy as np
from filelock import FileLock

from zach_keras.errors import InputError
from zach_keras.evaluation.metrics import METRICS, TITLES
from zach_keras.files import PathLike, ensure_writable, write_csv, write_json
from zach_keras.runs.record import RunRecord, read_record, read_versioned, without_nan
from zach_keras.tasks import Task, stored_task
from zach_keras.training.recipes import RECIPES
from zach_keras.version import FORMAT_VERSION

from .spec import Run, recipe_changes

COLUMNS = (
    *("dataset", "model", "recipe", "seed", *METRICS, "train_test_gap"),
    *(f"val_{metric}" for metric in METRICS),
    *("params", "trainable_params", "train_seconds", "model_path", "shots", "image_size"),
    *("epochs", "variant", "weights", "strategy", "precision", "xla", "official"),
    *("data_checksum", "settings_id", "run_path", "task"),
    *(name for name in TITLES if name not in METRICS),
)


@dataclasses.dataclass(frozen=True)
class Result:
    """A finished run: its folder, and the content of its `run.json`."""

    path: Path
    record: RunRecord

    def __getitem__(self, key: str) -> Any:
        return cast(dict[str, Any], self.record)[key]

    @functools.cached_property
    def task(self) -> Task:
        stored = {"class_weights": self.record.get("class_weights"), "names": self["class_names"]}
        return stored_task({"task": self["task"], **stored})

    @property
    def metric(self) -> str:
        return self.task.main_metric

    def score(self, metric: str | None = None, split: str = "test") -> float:
        """Give one score, by default the main one. It is NaN if undefined or not measured."""
        value = self["scores"].get(split, {}).get(metric or self.metric)
        return math.nan if value is None else value

    @property
    def gap(self) -> float:
        return self.score(split="train") - self.score()

    @property
    def variant(self) -> str:
        """How the run departs from its model's and its recipe's defaults."""
        settings = self["settings"]
        standard = recipe_changes(RECIPES[self["recipe"]]) if self["recipe"] in RECIPES else {}
        changed = {
            name: self["full_recipe"].get(name)
            for name in sorted({*standard, *settings["recipe"]})
            if standard.get(name) != settings["recipe"].get(name)
        }
        return " ".join(f"{k}={v}" for k, v in {**settings["options"], **changed}.items())

    @property
    def model_path(self) -> Path | None:
        return path if (path := self.path / "model.keras").exists() else None

    def predictions(self, split: str = "test") -> tuple[np.ndarray, np.ndarray]:
        """Read the labels and the probabilities of a split."""
        with np.load(self.path / "predictions.npz") as stored:
            return stored[f"{split}_labels"], stored[f"{split}_probabilities"]

    def patients(self, split: str = "test") -> np.ndarray | None:
        """Give a number for each image's patient, if the patients are known."""
        with np.load(self.path / "predictions.npz") as stored:
            return stored.get(f"{split}_patients")


class RunFolder:
    """A folder of runs that several commands may share."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        if (marker := self.path / "format.json").is_file():
            read_versioned(marker)

    @classmethod
    def create(cls, path: PathLike) -> "RunFolder":
        """Open a folder for writing, or fail now."""
        folder = cls(ensure_writable(path))
        marker = folder.path / "format.json"
        if (folder.path / "results.csv").exists() and not marker.exists():
            raise InputError(f"{path} holds a results.csv of another kind. Use another folder.")
        if not marker.exists() or read_versioned(marker)["format_version"] < FORMAT_VERSION:
            write_json(marker, {"format": "zach-keras runs", "format_version": FORMAT_VERSION})
        ensure_writable(folder.path / "runs")
        return folder

    def path_of(self, run: Run) -> Path:
        return self.path / run.relative_path()

    def result(self, run: Run) -> Result | None:
        path = self.path_of(run)
        return (
            Result(path, read_record(path / "run.json")) if (path / "run.json").exists() else None
        )

    def results(self) -> list[Result]:
        found = [Result(p.parent, read_record(p)) for p in self.path.glob("runs/*/*/*/*/run.json")]
        return sorted(found, key=lambda result: (result.path.parent, result["seed"]))

    def failures(self) -> list[dict[str, Any]]:
        paths = sorted(self.path.glob("runs/*/*/*/*/failure.json"))
        return [read_versioned(path) for path in paths if not path.with_name("run.json").exists()]

    def record_failure(self, run: Run, reason: str) -> None:
        failure = {"format_version": FORMAT_VERSION, "run": str(run), "reason": reason}
        write_json(self.path_of(run) / "failure.json", failure)

    def lock(self, run: Run) -> FileLock:
        """Lock a run. The operating system frees the lock when its holder dies."""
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
            **{metric: result.score(metric) for metric in TITLES},
            **{f"val_{metric}": result.score(metric, "val") for metric in METRICS},
            "train_test_gap": result.gap,
            "model_path": model and model.relative_to(self.path).as_posix(),
            "image_size": "x".join(
                dict.fromkeys(map(str, filter(None, settings["image_shape"][:-1])))
            ),
            "epochs": result["plan"].get("epochs"),
            "variant": result.variant,
            "run_path": result.path.relative_to(self.path).as_posix(),
        }
        return without_nan([values[column] for column in COLUMNS])
