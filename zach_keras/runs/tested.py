"""Reading back what a run or an evaluation predicted, and matching several by their images."""

import dataclasses
import datetime
import functools
import json
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..data.dataset import Split
from ..errors import InputError, abbreviated, arg
from ..evaluation.assessment import Assessment
from ..files import PathLike, read_csv
from ..inference.answers import answers_of
from ..migration import unknown_patients
from ..tasks import Task, stored_task
from ..tasks.calibrator import Goal


class Tested(NamedTuple):
    """The predictions of a run or of an evaluation.

    Attributes:
        name: What a comparison calls it.
        assessment: The predictions, beside the labels that the run had.
        ids: A digest of each image, or None in a folder from before format 3.
        masks: The file of each row's region, or a blank.
        scored_at: When it was scored, which tells whose labels are the newest.
        labels: The number of its training images, if that is known.
    """

    name: str
    assessment: Assessment
    ids: list[str] | None
    masks: Sequence[str]
    scored_at: datetime.datetime
    labels: int | None


def read_tested(source: PathLike) -> Tested:
    """Open a folder that `train` or `evaluate` wrote, or the JSON file in it."""
    path = Path(source)
    files = [path] if path.is_file() else [path / "run.json", path / "evaluation.json"]
    file = next(filter(Path.is_file, files), None)
    if file is None or file.suffix != ".json":
        raise InputError(f"{path} is not a folder that train or evaluate wrote.")
    try:
        record = json.loads(file.read_text(encoding="utf-8"))
        table = read_csv(file.with_name(record.get("predictions", "predictions.csv")))
        names = record.get("class_names") or list(table.loc[:, "label":"true_label"])[1:-1]
        task = stored_task({**record, "names": names, "threshold": None, "thresholds": None})
        labels, outputs, decisions = answers_of(task).parsed(table)
        # A class may be called "fold" too, so these are looked for after the true label.
        origins = table.loc[:, answers_of(task).truth_column :].rename(
            columns=lambda h: h.lstrip("_")
        )
        blank = pd.Series("", table.index)
        folds = origins.get("fold", blank)
        folds = folds.to_numpy(int) if folds.all() else None
        has_sites = "sites" in record
        sites = (
            np.array(sorted(record["sites"]), object)[np.asarray(folds) - 1] if has_sites else None
        )
    except (OSError, ValueError, KeyError, IndexError, TypeError) as error:
        raise InputError(f"The predictions in {path} are missing or edited: {error}") from error
    columns, ids = {}, None
    if (beside := file.with_name(record.get("columns", "columns.csv"))).is_file():
        others = read_csv(beside)
        rows = _numbered(others.path).get_indexer(_numbered(table.path))
        if (rows >= 0).all():
            columns = {name: cells.to_numpy()[rows] for name, cells in others.iloc[:, 2:].items()}
            ids = others.iloc[rows, 1].tolist()
    groups = origins.get("patient", blank)
    anonymous = unknown_patients(groups, record.get("format_version", 1))
    split = Split(np.zeros((len(table), 1, 1, 1), "uint8"), labels, task=task.name)
    split = dataclasses.replace(split, paths=table.path.to_numpy(), columns=columns)
    if groups.any() or table.path.duplicated().any():
        units = groups.where(groups != "", table.path).to_numpy()
        split = dataclasses.replace(split, groups=units, anonymous=anonymous)
    prevalence = record.get("prevalence") or record.get("arguments", {}).get("prevalence")
    assessment = Assessment(split, task, outputs, decisions, "", (), prevalence, folds, sites=sites)
    written = datetime.datetime.fromtimestamp(file.stat().st_mtime, datetime.UTC)
    scored_at = datetime.datetime.fromisoformat(record.get("scored_at", written.isoformat()))
    masks = origins.get("mask", blank).tolist()
    return Tested(str(path), assessment, ids, masks, scored_at, record.get("training_images"))


def _numbered(keys: Sequence[str], order: np.ndarray | None = None) -> pd.Index:
    """Tell keys that repeat apart by their `order`, which by default is that of the rows."""
    series = pd.Series(list(keys))
    ordered = series if order is None else series.iloc[order]
    return pd.MultiIndex.from_arrays([series, ordered.groupby(ordered).cumcount().sort_index()])


def shared_rows(runs: Sequence[Tested]) -> list[np.ndarray]:
    """Find each run's rows of the images that all were tested on, in the first run's order.

    Images are matched by their content if all the runs hashed the same thing, or else by path.
    """
    kinds = {run.ids[0].partition(":")[0] if run.ids else None for run in runs}
    by_content = len(kinds) == 1 and None not in kinds

    def keys(run: Tested) -> pd.Index:
        # The regions of one file, and identical files, are matched by their names.
        paths = run.assessment.split.names()
        order = np.lexsort([[Path(text).name for text in texts] for texts in (paths, run.masks)])
        return _numbered(run.ids if by_content and run.ids else paths, order)

    indexes = list(map(keys, runs))
    shared = functools.reduce(lambda kept, index: kept[kept.isin(index)], indexes)
    if len(shared) < 2:
        raise InputError(
            f"The runs were tested on different images: {abbreviated(list(map(len, indexes)))}, "
            f"of which they share {len(shared)}. Train the later ones with {arg('after', 'RUN')}, "
            "which keeps that run's test patients, or evaluate all on one set."
        )
    return [index.get_indexer(shared) for index in indexes]


def common_task(runs: Sequence[Tested]) -> Task:
    """Choose the first task that has all the runs' classes: a later run may have gained one."""
    widest = max(runs, key=lambda run: run.assessment.task.width)
    task = widest.assessment.task
    for run in runs:
        own = run.assessment.task
        if own.name != task.name or not set(own.names) <= set(task.names):
            raise InputError(f"{run.name} and {widest.name} differ in their task or their classes.")
    return task


def in_terms_of(task: Task, assessment: Assessment) -> Assessment:
    """Put an assessment into a task's order of classes. Any that it lacks get a risk of 0."""
    names = assessment.task.names
    labels, decisions = (
        task.aligned(values, names).labels
        for values in (assessment.split.labels, assessment.predictions)
    )
    padded = np.pad(assessment.outputs, ((0, 0), (0, 1)))
    outputs = padded[:, [names.index(name) if name in names else -1 for name in task.names]]
    split = dataclasses.replace(assessment.split, labels=labels)
    if assessment.prevalence:  # That rate is of its own positive class.
        task = task.calibrator().requested(Goal(), assessment.positive_class, None)
    return dataclasses.replace(
        assessment, split=split, task=task, outputs=outputs, predictions=decisions, fold_tasks={}
    )
