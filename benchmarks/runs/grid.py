"""From the arguments of a benchmark to a checked list of runs."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zach_keras.data.dataset import Dataset
from zach_keras.data.loading import load_dataset
from zach_keras.data.sampling import few_shot_rows
from zach_keras.data.splitting import hold_out
from zach_keras.errors import InputError
from zach_keras.inputs import kind_of
from zach_keras.models.registry import model_spec
from zach_keras.training.prepare import check_seed
from zach_keras.training.recipes import Recipe
from zach_keras.training.runtime import Runtime

from .spec import DataSpec, Run


def open_data(source: str, size: int | None, data_dir: str | None, **reading: Any) -> Dataset:
    """Load data for a benchmark. Image files without a test split get a fixed hold-out."""
    dataset = load_dataset(source, size, data_dir, **reading)
    train = dataset.split("train")
    if dataset.test is None and train.paths is not None:
        kept, held = hold_out(train, dataset.class_names, seed=0)
        return dataclasses.replace(dataset, train=train.take(kept), test=train.take(held))
    return dataset


@dataclasses.dataclass(frozen=True)
class Grid:
    """What the runs of one benchmark share. See `Run` for the fields."""

    seeds: Sequence[int]
    shots: Sequence[int | None] = (None,)
    size: int | None = None
    data_dir: str | None = None
    runtime: Runtime = dataclasses.field(default_factory=Runtime)
    splits: tuple[str, ...] = ("val", "test")
    curves: bool = False
    keep_model: bool = True
    reading: dict[str, Any] = dataclasses.field(default_factory=dict)

    def check_data(self, source: str) -> DataSpec:
        """Open a data set now, so that its faults show before anything is trained."""
        dataset = open_data(source, self.size, self.data_dir, **self.reading)
        dataset.split(self.splits[-1])
        if dataset.as_classes().num_classes < 2:
            raise InputError(f"{dataset.name} has only one class. Training needs at least two.")
        for shots in self.shots:
            few_shot_rows(dataset, 1 if shots is None else shots, 0)
        found = dataset.name, dataset.checksum, dataset.image_shape
        return DataSpec(source, self.size, self.data_dir, *found, self.reading, dataset.task)

    def unchecked_data(self, source: str) -> DataSpec:
        """Describe data without opening or fetching it, so that runs can be listed."""
        return DataSpec(source, self.size, self.data_dir, Path(source).stem, "", ())

    def runs(
        self,
        data: DataSpec,
        model: str,
        recipe: Recipe,
        options: Mapping[str, Any] | None = None,
        weights: str | None = None,
    ) -> list[Run]:
        """List a run for each number of shots and each seed. Pretrained models start pretrained."""
        spec = model_spec(model)
        spec.check_kind(kind_of(data.image_shape))
        for seed in self.seeds:
            check_seed(seed)
        if weights not in (None, "pretrained", "random") and not Path(str(weights)).is_file():
            raise InputError(f"There is no weights file at {weights}.")
        weights = weights or ("pretrained" if spec.load_pretrained else None)
        shared = Run(
            data,
            model,
            recipe,
            0,
            options=spec.changed_options(options or {}),
            weights=None if weights == "random" else weights,
            runtime=self.runtime.for_batch(recipe.batch_size),
            splits=self.splits,
            curves=self.curves,
            keep_model=self.keep_model,
        )
        return [
            dataclasses.replace(shared, shots=shots, seed=seed)
            for shots in dict.fromkeys(self.shots)
            for seed in dict.fromkeys(self.seeds)
        ]


def distinct(runs: Sequence[Run]) -> list[Run]:
    """List the runs in order, without repeats."""
    return list({run.to_json(): run for run in runs}.values())
