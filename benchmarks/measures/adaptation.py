"""The work of `benchmarks.adaptation`."""

import collections
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import zach_keras as zk
from zach_keras.data.familiarity import Familiar
from zach_keras.inference.shift import Compared
from zach_keras.reporting.tables import Table

from .native import development_rows

BATCH, BATCHES, FEW, SKEWED = 30, 100, 20, 54


def _sites(home: Path, outside: Path | None) -> tuple[zk.Dataset, dict[str, zk.Dataset]]:
    """Load the home set with the classes that the outside set has too, and each site's images."""
    data = zk.inspect(home).dataset
    if outside is None:
        return data, {"Home": data}
    away = zk.load_dataset(outside, data.read_by)
    data = zk.load_dataset(data, ignore_label=sorted({*data.class_names} - {*away.class_names}))
    return data, {"Home": data, "Outside": away}


def _scored(data: zk.Dataset) -> zk.Split:
    return (data.test or data.split("train")).in_memory()


def alarms(home: Path, outside: Path | None) -> Table:
    """Count how often a batch is reported as shifted. This needs no trained network."""
    data, sites = _sites(home, outside)
    train, random, rows = data.split("train"), np.random.RandomState(0), []
    if (familiar := Familiar.fit(train.images, train.groups)) is None:
        raise zk.InputError(f"{home} has too few training images.")
    for site, split in zip(sites, map(_scored, sites.values()), strict=True):
        shares = []
        for one_class in (False, True):
            labels = np.resize(np.unique(split.labels), BATCHES)
            pools = (np.flatnonzero((split.labels == label) | (not one_class)) for label in labels)
            batches = (split.take(random.permutation(pool)[:BATCH]) for pool in pools)
            shares.append(
                np.mean([bool(Compared(familiar, b.images).shift(b.groups)) for b in batches])
            )
        words = Compared(familiar, split.images).shift(split.groups) or "none"
        rows.append([site, *(f"{share:.0%}" for share in shares), words])
    header = ["Site", f"Of batches of {BATCH}", "Of one class", "All its images"]
    return Table(f"Shifts reported against {home}", header, rows)


def _samples(labels: np.ndarray, seed: int) -> Iterator[tuple[str, np.ndarray]]:
    order = np.random.RandomState(seed).permutation(len(labels))
    yield from (("All", order), (f"{FEW} images", order[:FEW]))
    for label in np.unique(labels):
        most = order[labels[order] == label][:SKEWED]
        yield f"90% of class {label}", np.r_[most, order[labels[order] != label][: len(most) // 9]]


def gains(home: Path, outside: Path, seeds: Sequence[int]) -> Table:
    """Score each adapted model on all of the outside set, whose labels it never saw."""
    data, sites = _sites(home, outside)
    away, scores = _scored(sites["Outside"]), collections.defaultdict(list)
    truth = np.array(sites["Outside"].class_names)[away.labels]
    untouched = np.setdiff1d(np.arange(len(away)), development_rows(len(away)))
    for seed in seeds:
        models = {"Nothing": zk.fit(data.split("train"), seed=seed).model}
        with warnings.catch_warnings(action="ignore"):
            for name, rows in _samples(away.labels, seed):
                models[name] = zk.adapt(models["Nothing"], away.take(rows))
        for name, model in models.items():
            called = np.array(zk.predict(model, away).labels)
            parts = slice(None), untouched
            scores[name].append([balanced_accuracy_score(truth[p], called[p]) for p in parts])
    rows_of = [[name, *(f"{s:.3f}" for s in np.mean(own, axis=0))] for name, own in scores.items()]
    header = ["Adapted on", "Balanced accuracy", "On the untouched half"]
    return Table(f"{outside}, the mean of {len(seeds)} seeds", header, rows_of)
