"""What identifies a run."""

import dataclasses
import json
import re
from pathlib import Path
from typing import Any

from zach_keras.files import checksum, digest
from zach_keras.migration import first_defaults
from zach_keras.models.registry import ModelSpec, model_spec
from zach_keras.training.recipes import RECIPES, Recipe
from zach_keras.training.runtime import Runtime


@dataclasses.dataclass(frozen=True)
class DataSpec:
    """How to open a data set again, and what it was when the run was planned."""

    source: str
    size: int | None
    data_dir: str | None
    name: str
    checksum: str
    image_shape: tuple[int, ...]
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)
    task: str = "multiclass"

    def located(self) -> dict[str, Any]:
        """Give the arguments of `open_data` in a form that works from any working folder."""
        found = {
            "source": self.source,
            "size": self.size,
            "data_dir": self.data_dir,
            **self.reading,
        }
        for name in ("source", "data_dir", "image_root"):
            if (path := found.get(name)) and Path(path).exists():
                found[name] = str(Path(path).absolute())
        return found


@dataclasses.dataclass(frozen=True)
class Run:
    """One model trained once.

    Attributes:
        shots: Images a class, or None for the whole train split.
        options: Arguments of the model's factory that differ from its defaults.
        weights: None, "pretrained" or a path.
        splits: The splits to score after training.
        curves: Score the validation split during training, for the record only.
        keep_model: Store the model file. It is not part of the run's identity.
    """

    data: DataSpec
    model: str
    recipe: Recipe
    seed: int
    shots: int | None = None
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    weights: str | None = None
    runtime: Runtime = dataclasses.field(default_factory=Runtime)
    splits: tuple[str, ...] = ("val", "test")
    curves: bool = False
    keep_model: bool = True

    def settings(self) -> dict[str, Any]:
        """List everything but the seed that can change a result."""
        spec = model_spec(self.model)
        settings = {
            "data_checksum": self.data.checksum,
            "image_shape": self.data.image_shape,
            "model": self.model,
            "options": self.options,
            "weights": self.weights,
            "recipe": recipe_changes(self.recipe),
            "shots": self.shots,
            "splits": self.splits,
            "strategy": self.runtime.strategy_name(),
            "precision": self.runtime.policy(),
            "xla": self.runtime.compiles(spec.xla_on_cpu),
        }
        if self.weights not in (None, "pretrained"):
            settings["weights"] = f"sha256:{checksum(str(self.weights), 'sha256')}"
        if self.data.task != "multiclass":
            settings["task"] = self.data.task
        if code := spec.file_checksum():
            settings["factory_checksum"] = code
        if defaults := changed_defaults(spec):
            settings["defaults"] = defaults
        return json.loads(json.dumps(settings))

    def relative_path(self) -> Path:
        name = f"{self.recipe.name}-{digest(self.settings())}"
        return Path("runs", *map(_safe, (self.data.name, self.model, name)), f"seed-{self.seed}")

    def __str__(self) -> str:
        shots = f" {self.shots} shots" if self.shots else ""
        changes = {**self.options, **recipe_changes(self.recipe, RECIPES.get(self.recipe.name))}
        variant = "".join(f" {name}={value}" for name, value in changes.items())
        return f"{self.data.name} {self.model} {self.recipe.name}{variant}{shots} seed {self.seed}"

    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Run":
        fields = json.loads(text)
        for name, kind in (("data", DataSpec), ("recipe", Recipe), ("runtime", Runtime)):
            fields[name] = kind(**fields[name])
        return cls(**fields)


def changed_defaults(spec: ModelSpec) -> dict[str, Any]:
    """Find a model's defaults that have changed. An unchanged model thus keeps its runs."""
    first = first_defaults(spec.name)
    return {k: v for k, v in spec.defaults().items() if k not in first or first[k] != v}


def recipe_changes(recipe: Recipe, base: Recipe | None = None) -> dict[str, Any]:
    """Find the fields that differ from `base`. A field that is added later renames no run."""
    defaults = dataclasses.asdict(base or Recipe())
    return {k: v for k, v in dataclasses.asdict(recipe).items() if v != defaults[k]}


def _safe(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)[:80]
