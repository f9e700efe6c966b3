"""Finished runs that differ in their seed alone. Nothing else is ever averaged."""

import dataclasses
import functools
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from zach_keras.evaluation.intervals import Estimate, difference
from zach_keras.files import digest
from zach_keras.tasks.scores import Score

from .folder import Result
from .seeds import over_seeds


@dataclasses.dataclass(frozen=True)
class Group:
    results: tuple[Result, ...]

    @property
    def first(self) -> Result:
        return self.results[0]

    def __getitem__(self, key: str) -> Any:
        return self.first[key]

    @property
    def seeds(self) -> list[int]:
        return [result["seed"] for result in self.results]

    @property
    def split(self) -> str:
        """The split that the runs are judged on."""
        return self["settings"]["splits"][-1]

    def scores(self, metric: str | None = None) -> list[float]:
        return [result.score(metric, self.split) for result in self.results]

    def mean(self, metric: str | None = None) -> float:
        return float(np.mean(self.scores(metric)))

    def only(self, seeds: Iterable[int]) -> "Group":
        wanted = set(seeds)
        if wanted >= set(self.seeds):
            return self
        return Group(tuple(result for result in self.results if result["seed"] in wanted))

    @functools.cached_property
    def _main_scores(self) -> list[Score]:
        metric = self.first.metric
        stored = ((result.task, *result.predictions(self.split)) for result in self.results)
        return [cast(Score, task.scores(y, p, task.decide(p))[metric]) for task, y, p in stored]

    def interval(self) -> Estimate:
        """Estimate the mean of the main score, with an interval over both images and seeds."""
        return over_seeds(self._main_scores, groups=self.first.patients(self.split))

    def difference(self, other: "Group", one_seed: bool = False) -> Estimate | None:
        """Subtract another group on the same data, paired by image and by their shared seeds.

        With `one_seed`, a single shared seed gets an interval over the images alone.
        """
        if not (seeds := set(self.seeds) & set(other.seeds)):
            return None
        ours, theirs = self.only(seeds)._main_scores, other.only(seeds)._main_scores
        patients = self.first.patients(self.split)
        if one_seed and len(seeds) == 1:
            return difference(ours[0], theirs[0], patients)
        return over_seeds(ours, theirs, patients)

    def key_without(self, *names: str) -> str:
        """Make a key that is equal for groups whose settings differ in the given fields alone."""
        return digest({k: v for k, v in self["settings"].items() if k not in names})


def group_results(results: Iterable[Result]) -> list[Group]:
    """Group the results in order of first appearance, and sort each group by seed."""
    found: dict[tuple[str, str], dict[int, Result]] = {}
    for result in results:
        found.setdefault((result["dataset"], result["settings_id"]), {})[result["seed"]] = result
    return [Group(tuple(seeds[seed] for seed in sorted(seeds))) for seeds in found.values()]
