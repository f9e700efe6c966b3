"""The work of `benchmarks.tasks`."""

import dataclasses
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np
import pandas as pd

import zach_keras as zk
from zach_keras.data.sampling import few_shot_rows
from zach_keras.data.signature import Signature
from zach_keras.evaluation.assessment import Assessment
from zach_keras.evaluation.cross_validation import cross_validate
from zach_keras.evaluation.intervals import Estimate, estimate
from zach_keras.evaluation.metrics import TITLES
from zach_keras.evaluation.protocols import drawn
from zach_keras.inputs import parts_of
from zach_keras.inputs.stores import Stacks
from zach_keras.learners.network import Network
from zach_keras.progress import console
from zach_keras.reporting.tables import Table
from zach_keras.tasks import Task, stored_task
from zach_keras.tasks.scores import Score
from zach_keras.training.result import FitResult

from ..runs.seeds import over_seeds

FRAMES_A_CLIP = 8
SHOTS = 50
MOSAICS, MOSAIC_SIDE = 400, 112
CASES, CASE_LENGTHS = 200, (4, 16)

Answer = tuple[FitResult, np.ndarray, np.ndarray]
"""A fit, and its probabilities and decisions for the scored rows."""


@dataclasses.dataclass(frozen=True)
class Study:
    """Ways to train, each from a seed. The others are compared with the first."""

    title: str
    scored: zk.Split
    task: Task
    metric: str
    ways: Mapping[str, Callable[[int], Answer]]


def _answer(train: zk.Split, names: zk.ClassNames, scored: zk.Split, seed: int) -> Answer:
    fitted = zk.fit(train, names, seed=seed)
    return fitted, (values := fitted.predictor()(scored.images)), names.decide(values)


def _names(dataset: zk.Dataset, task: str) -> zk.ClassNames:
    return zk.ClassNames(dataset.class_names, details={"task": task})


def grades(source: str, split: str) -> Study:
    dataset = zk.inspect(source, task="ordinal").dataset
    scored, names = dataset.split(split).in_memory(), _names(dataset, dataset.task)

    def way(task: str, seed: int) -> Answer:
        train = dataset.split("train").take(few_shot_rows(dataset, SHOTS, seed))
        return _answer(train, _names(dataset, task), scored, seed)

    ways = {task: functools.partial(way, task) for task in ("ordinal", "multiclass")}
    return Study(
        f"{source}, {SHOTS} a grade", scored, stored_task(names.stored()), "quadratic_kappa", ways
    )


def volumes(source: str, split: str) -> Study:
    dataset = zk.inspect(source).dataset
    scored, names = dataset.split(split), _names(dataset, dataset.task)
    way = functools.partial(_answer, dataset.split("train"), names, scored)
    return Study(source, scored, stored_task(names.stored()), "roc_auc", {"3D stem": way})


def mosaics(source: str, split: str) -> Study:
    """Four images each, from one split, labelled with the classes that they show."""
    dataset = zk.load_dataset(source, MOSAIC_SIDE // 2)

    def built(name: str) -> zk.Split:
        cells = dataset.split(name).in_memory()
        rows = np.random.RandomState(0).randint(len(cells), size=(MOSAICS, 2, 2))
        images = cells.images[rows].swapaxes(2, 3).reshape(MOSAICS, MOSAIC_SIDE, MOSAIC_SIDE, -1)
        return zk.Split(images, np.eye(dataset.num_classes)[cells.labels[rows]].max(axis=(1, 2)))

    scored, names = built(split), zk.ClassNames(dataset.class_names, details={"task": "multilabel"})
    way = functools.partial(_answer, built("train"), names, scored)
    title = f"Mosaics constructed from {source}"
    return Study(title, scored, stored_task(names.stored()), "roc_auc", {"multilabel": way})


def cases(source: str, split: str, positive_class: str) -> Study:
    """Half of the cases have one to three images of the positive class among the others."""
    dataset, names = zk.inspect(source).dataset, zk.ClassNames(["negative", "positive"])
    if positive_class not in dataset.class_names:
        raise zk.InputError(f"Give --positive-class one of: {', '.join(dataset.class_names)}.")

    def built(name: str) -> zk.Split:
        cells, random, members = dataset.split(name).in_memory(), np.random.RandomState(0), []
        marked = cells.labels == dataset.class_names.index(positive_class)
        for label in (labels := np.arange(CASES) % 2):
            length, count = (
                random.randint(CASE_LENGTHS[0], CASE_LENGTHS[1] + 1),
                random.randint(1, 4),
            )
            sides = ((marked, label * count), (~marked, length - label * count))
            drawn = [random.choice(np.flatnonzero(side), n, replace=False) for side, n in sides]
            members.append(random.permutation(np.concatenate(drawn)))
        return zk.Split(Stacks(cells.images, members), labels)

    train, scored = built("train"), built(split)

    def averaged(seed: int) -> Answer:
        images, owners = parts_of(train.images)
        fitted = zk.fit(zk.Split(images, train.labels[owners]), names, seed=seed)
        images, owners = parts_of(scored.images)
        risks = np.bincount(owners, fitted.predictor()(images)[:, 1]) / np.bincount(owners)
        return fitted, (values := np.c_[1 - risks, risks]), names.decide(values)

    ways: dict[str, Callable[[int], Answer]] = {
        "The encoder over a case": functools.partial(_answer, train, names, scored),
        "The mean of each image's prediction": averaged,
    }
    return Study(
        f"Cases constructed from {source}", scored, stored_task(names.stored()), "roc_auc", ways
    )


def table(study: Study, seeds: Sequence[int]) -> Table:
    rows, first, groups = [], list[Score](), study.scored.groups
    for name, way in study.ways.items():
        scores, seconds = [], []
        for seed in seeds:
            fitted, *answer = way(seed)
            scores.append(
                cast(Score, study.task.scores(study.scored.labels, *answer)[study.metric])
            )
            seconds.append(fitted.seconds)
            console.print(f"{name}, seed {seed}: {scores[-1].value:.3f}")
        found: Estimate = (
            over_seeds(scores, (), groups) if scores[1:] else estimate(scores[0], groups)
        )
        lead = str(over_seeds(first, scores, groups)) if first else ""
        each = ", ".join(f"{score.value:.3f}" for score in scores)
        size = f"{fitted.model.count_params() / 1e6:.2f}M"
        rows.append([name, size, each, str(found), lead, f"{np.median(seconds):.0f}"])
        first = first or scores
    header = ["Way", "Parameters", "Seeds", TITLES[study.metric], "The first's lead", "Seconds"]
    return Table(study.title, header, rows).without_empty_columns()


def clips(source: str, seed: int, folds: int = 3, side: int = 56) -> Table:
    """Cross-validate by patient a model of whole clips, and the mean of a model of frames."""
    dataset = zk.load_dataset(source, side)
    whole, task, rows = dataset.split("train"), dataset.target, []
    protocol = drawn(whole, task.names, seed, folds).with_images(lambda split: split)
    signature, learner = Signature.for_data(whole, task), Network(seed=seed)
    by_clip = cross_validate(learner, signature, protocol).outputs
    by_frame = np.zeros_like(by_clip)
    for fold in protocol.folds:
        frames, owners = parts_of(fold.train.images)
        some = zk.Split(frames, fold.train.labels[owners]).at_most(FRAMES_A_CLIP * len(fold.train))
        frames, owners = parts_of(whole.take(fold.rows).images)
        outputs = zk.fit(some, task.names, seed=seed).predictor()(frames)
        by_frame[fold.rows] = pd.DataFrame(outputs).groupby(owners).mean()
    for name, outputs in (("Whole clips", by_clip), ("The mean over frames", by_frame)):
        scores = Assessment(whole, task, outputs, task.decide(outputs), "").scores
        rows.append([name, str(scores["roc_auc"]), str(scores["balanced_accuracy"])])
    return Table(f"{source}, in {folds} folds", ["Model", "ROC-AUC", "Balanced accuracy"], rows)
