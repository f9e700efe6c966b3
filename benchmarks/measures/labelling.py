"""The work of `benchmarks.labelling`.

The lists are made by `review`'s own code. The learner is the default model's linear head without
its network, which is fitted in milliseconds, so that there can be many seeds.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import scipy.stats

import zach_keras as zk
from zach_keras.decoding.rule import USUAL_SIDE, Area
from zach_keras.evaluation import review
from zach_keras.evaluation.assessment import Assessment
from zach_keras.learners.second_opinion import fixed_features, linear_head, out_of_fold_outputs
from zach_keras.reporting.tables import Table
from zach_keras.tasks import Task

from .folders import name_of, table_or_folder

FIRST, EACH_ROUND, ROUNDS = 40, 20, 3
"""The number of labels at the start and in each round, and the number of rounds."""
RAREST = 0.1
"""The rarest class of a pool has this share of the commonest one's images."""
PLANTED = 0.1


@dataclasses.dataclass(frozen=True)
class Described:
    """A data set whose images have been replaced by their features.

    Attributes:
        whole: All the splits as one.
        sides: The split of each row.
    """

    name: str
    task: Task
    whole: zk.Split
    features: np.ndarray
    sides: np.ndarray

    @classmethod
    def load(cls, source: Path, label_column: str | None = None) -> "Described":
        table = table_or_folder(source)
        dataset = zk.load_dataset(table, Area(USUAL_SIDE), label_column=label_column)
        dataset.split("test")
        whole = dataset.merged().split("train")
        sides = np.concatenate([[name] * len(split) for name, split in dataset.splits()])
        features = fixed_features(whole.images)
        blank = np.zeros((len(whole), 1, 1, 1), "uint8")
        whole = dataclasses.replace(whole, images=blank, paths=np.arange(len(whole)))
        return cls(name_of(source), dataset.target, whole, features, sides)

    def outputs(self, labelled: np.ndarray) -> np.ndarray:
        """Train on these rows, and predict all."""
        head = linear_head(self.features[labelled], self.whole.take(labelled), self.task)
        logits = (self.features - head.centre) / head.spread @ head.kernel + head.bias
        return self.task.link.outputs(logits)

    def assessed(self, outputs: np.ndarray, rows: np.ndarray) -> Assessment:
        own = outputs[rows].astype("float32")
        return Assessment(self.whole.take(rows), self.task, own, self.task.decide(own), "")

    def score(self, outputs: np.ndarray) -> float:
        """The task's headline score on the test split."""
        rows = self.sides == "test"
        given = self.whole.labels[rows], outputs[rows], self.task.decide(outputs[rows])
        return self.task.scores(*given)[self.task.headline].value


def _pool(data: Described, random: np.random.RandomState) -> np.ndarray:
    """Draw the rows of one project, in random order but for two of each class at the start.

    The classes' sizes fall by equal factors, and the seed decides which are rare.
    """
    rows = random.permutation(np.flatnonzero(data.sides != "test"))
    strata = data.task.strata(data.whole.labels[rows])
    members = [rows[strata == one] for one in random.permutation(np.unique(strata))]
    shares = np.geomspace(1, RAREST if data.task.has_classes else 1, len(members))
    members = [
        some[: max(2, round(share * len(members[0])))]
        for some, share in zip(members, shares, strict=True)
    ]
    rest = random.permutation(np.concatenate([some[2:] for some in members]))
    return np.concatenate([*(some[:2] for some in members), rest])


def _ranked(
    data: Described, outputs: np.ndarray, labelled: np.ndarray, pool: np.ndarray
) -> np.ndarray:
    known = data.features[labelled], data.features[pool]
    return pool[review.most_useful_first(data.task, outputs[pool], lambda: known)]


def play(data: Described, seed: int) -> tuple[float, float, float]:
    """Score the first labels, and the last round with random labels and with `review`'s."""
    rows = _pool(data, np.random.RandomState(seed))
    labelled, pool = rows[:FIRST], rows[FIRST:]
    outputs = data.outputs(labelled)
    first = data.score(outputs)
    for _ in range(ROUNDS if len(pool) else 0):
        pool = _ranked(data, outputs, labelled, pool)
        labelled, pool = np.r_[labelled, pool[:EACH_ROUND]], pool[EACH_ROUND:]
        outputs = data.outputs(labelled)
    return first, data.score(data.outputs(rows[: len(labelled)])), data.score(outputs)


def _with_interval(values: np.ndarray) -> str:
    """The mean over seeds, with its 95% interval."""
    if len(values) < 2:
        return f"{values.mean():+.3f}"
    margin = scipy.stats.sem(values) * scipy.stats.t.ppf(0.975, len(values) - 1)
    return f"{values.mean():+.3f} ({values.mean() - margin:+.3f} to {values.mean() + margin:+.3f})"


def choosing_table(sets: Sequence[Described], seeds: int) -> Table:
    scores = {data.name: np.array([play(data, seed) for seed in range(seeds)]) for data in sets}
    if len(sets) > 1 and len({data.task.headline for data in sets}) == 1:
        scores["Mean"] = np.mean(list(scores.values()), axis=0)
    rows = [
        [name, *(f"{x:.3f}" for x in found.mean(axis=0)), _with_interval(found[:, 2] - found[:, 1])]
        for name, found in scores.items()
    ]
    last = FIRST + ROUNDS * EACH_ROUND
    header = ["Set", f"{FIRST} labels", f"{last} at random", f"{last} by review", "Gain"]
    metrics = ", ".join(dict.fromkeys(data.task.headline for data in sets))
    return Table(f"What to label next: {metrics} on the test split, {seeds} seeds", header, rows)


def plant(data: Described, seed: int) -> tuple[int, int, int]:
    """Give some training images another's label. Count those, the listed ones, and both."""
    random, rows = np.random.RandomState(seed), np.flatnonzero(data.sides == "train")
    split = data.whole.take(rows)
    labels, strata = split.labels.copy(), data.task.strata(split.labels)
    planted = random.permutation(len(rows))[: round(PLANTED * len(rows))]
    for row in planted:
        labels[row] = split.labels[random.choice(np.flatnonzero(strata != strata[row]))]
    split = dataclasses.replace(split, labels=labels)
    outputs = out_of_fold_outputs(data.features[rows], split, data.task)
    listed = review.suspects(data.task, labels, outputs)[: review.most_suspects(len(rows))]
    return len(planted), len(listed), int(np.isin(planted, listed).sum())


def checking_table(sets: Sequence[Described], seeds: int) -> Table:
    rows = []
    for data in sets:
        planted, listed, found = np.mean([plant(data, seed) for seed in range(seeds)], axis=0)
        counts = ((data.sides == "train").sum(), planted, listed)
        rows.append([data.name, *(f"{count:.0f}" for count in counts), f"{found / planted:.0%}"])
    header = ["Set", "Labels", "Made wrong", "Listed", "Wrong ones found"]
    return Table(f"Labels to check, {seeds} seeds", header, rows)
