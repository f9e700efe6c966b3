"""The work of `benchmarks.robustness`."""

import itertools
from collections.abc import Iterator, Sequence

import keras
import numpy as np

import zach_keras as zk
from zach_keras.evaluation.corruptions import CLEAN, each_corruption
from zach_keras.inference.predictor import Predictor
from zach_keras.progress import console

from ..runs.groups import Group
from ..summaries.score_tables import labels_of
from .attacks import BUDGETS, STEPS, Attacker

COLUMNS = ("dataset", "model", "seed", "corruption", "severity", "score")


def _probabilities(model: keras.Model, split: zk.Split) -> Iterator[tuple[str, int, np.ndarray]]:
    predict, attacker = Predictor(model), Attacker(model)
    for name, severity, images in ((CLEAN, 0, split.images), *each_corruption(split.images)):
        yield name, severity, predict(images)
    for name, budget in itertools.product(STEPS, BUDGETS):
        attacked = attacker.each_batch(split.images, split.labels, name, budget)
        yield name, budget, np.vstack(list(map(predict, attacked)))


def rows_of(
    title: str, dataset: zk.Dataset, groups: Sequence[Group], most: int | None
) -> Iterator[tuple]:
    """Compute the main score of each run, on the split that it was judged on."""
    split = dataset.split(groups[0].split)
    split, models = split.at_most(most or len(split)).in_memory(), [g["model"] for g in groups]
    for group, label in zip(groups, labels_of(groups, ignore=()), strict=True):
        name = group["model"] if models.count(group["model"]) == 1 else label
        for result in group.results:
            run = f"{title} {name} seed {result['seed']}"
            if result.model_path is None:
                console.print(f"{run}: left out, since its model was discarded")
                continue
            task, model = result.task, zk.load_model(result.model_path)
            for corruption, severity, values in _probabilities(model, split):
                score = task.scores(split.labels, values, task.decide(values))[task.main_metric]
                yield title, name, result["seed"], corruption, severity, score.value
            console.print(f"{run}: done")
