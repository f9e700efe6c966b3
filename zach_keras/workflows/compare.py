"""Paired differences between two runs, or between a run and a reader."""

import dataclasses
import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..data.covariates import MISSING, header_in
from ..data.dataset import Split
from ..errors import WARNING, InputError, arg
from ..evaluation import readers
from ..evaluation.assessment import Assessment
from ..evaluation.intervals import estimate, paired_test
from ..evaluation.protocols import patient_notes
from ..files import PathLike, read_csv
from ..inference.answers import answers_of
from ..reporting.class_figures import binary_targets
from ..reporting.comparison import Comparison
from ..runs.fingerprints import image_ids
from ..tasks import stored_task
from ..tasks.scores import against_the_rest
from ..text import spelling_key


class Tested(NamedTuple):
    """A run's or an evaluation's predictions. `ids` are None in a folder from before format 3."""

    name: str
    assessment: Assessment
    ids: list[str] | None


def _numbered(keys: Iterable[str]) -> pd.Index:
    """Keys that repeat are told apart by their order."""
    series = pd.Series(list(keys))
    return pd.MultiIndex.from_arrays([series, series.groupby(series).cumcount()])


def _open(source: PathLike) -> Tested:
    path = Path(source)
    files = [path] if path.is_file() else [path / "run.json", path / "evaluation.json"]
    if (file := next(filter(Path.is_file, files), None)) is None or file.suffix != ".json":
        raise InputError(f"{path} is not a folder that train or evaluate wrote.")
    try:
        record = json.loads(file.read_text(encoding="utf-8"))
        table = read_csv(file.with_name(record.get("predictions", "predictions.csv")))
        names = record.get("class_names") or list(table.loc[:, "label":"true_label"])[1:-1]
        task = stored_task({**record, "names": names, "threshold": None, "thresholds": None})
        labels, outputs, decisions = answers_of(task).parsed(table)
    except (OSError, ValueError, KeyError) as error:
        raise InputError(f"The predictions in {path} are missing or edited: {error}") from error
    columns, ids = {}, None
    if (beside := file.with_name(record.get("columns", "columns.csv"))).is_file():
        others = read_csv(beside)
        if ((rows := _numbered(others.path).get_indexer(_numbered(table.path))) >= 0).all():
            columns = {name: cells.to_numpy()[rows] for name, cells in others.iloc[:, 2:].items()}
            ids = others.iloc[rows, 1].tolist()
    groups = table.patient.to_numpy() if "patient" in table and table.patient.all() else None
    blank = np.zeros((len(table), 1, 1, 1), "uint8")
    split = Split(blank, labels, table.path.to_numpy(), groups, columns, task=task.name)
    prevalence = record.get("prevalence") or record.get("arguments", {}).get("prevalence")
    return Tested(str(path), Assessment(split, task, outputs, decisions, "", (), prevalence), ids)


def _aligned(a: Tested, b: Tested) -> Assessment:
    """B with A's rows and order of classes. Images are matched by content, or else by path."""
    first, second = a.assessment, b.assessment
    if first.task.name != second.task.name or set(first.task.names) != set(second.task.names):
        raise InputError(f"{a.name} and {b.name} differ in their task or their classes.")
    by_content = a.ids and b.ids and a.ids[0].partition(":")[0] == b.ids[0].partition(":")[0]
    ours, theirs = (
        _numbered((by_content and one.ids) or one.assessment.split.names()) for one in (a, b)
    )
    if (shared := int(((rows := theirs.get_indexer(ours)) >= 0).sum())) < max(
        len(ours), len(theirs)
    ):
        raise InputError(
            f"The two were tested on different images: {len(ours)} and {len(theirs)}, of which "
            f"{shared} are the same. Evaluate both on one set, or train both with one seed."
        )
    labels, decisions = (
        first.task.aligned(y[rows], second.task.names).labels
        for y in (second.split.labels, second.predictions)
    )
    if not np.array_equal(labels, first.split.labels):
        raise InputError("The two were tested on the same images, but with different labels.")
    outputs = second.outputs[rows][:, list(map(second.task.names.index, first.task.names))]
    return dataclasses.replace(
        first, outputs=outputs, predictions=decisions, prevalence=second.prevalence
    )


def _curves(name: str, one: Assessment) -> dict[str, Any]:
    if not one.task.has_classes:
        return {name: one.task.doubt(one.split.labels, one.outputs)}
    targets = binary_targets(one, one.outputs)
    return {name if len(targets) == 1 else f"{name}: {key}": t for key, t in targets.items()}


def _paired(
    names: tuple[str, str], a: Assessment, b: Assessment, metrics: Sequence[str]
) -> Comparison:
    scores = {name: (a.scores[name], b.scores[name]) for name in metrics}
    curves = _curves("A", a) | _curves("B", b)
    return Comparison(
        names, len(a.split), scores, a.minus(b, metrics), curves, tuple(patient_notes(a.split))
    )


def _with_reader(run: Tested, column: str) -> Comparison:
    whole = run.assessment
    cells = whole.split.columns[header_in(whole.split.columns, column, arg("reader"))]
    rows = np.flatnonzero([spelling_key(cell) not in MISSING for cell in cells])
    if not len(rows):
        raise InputError(f"The column {column} is blank for all the tested images.")
    model, names = whole.of_rows(rows), (run.name, f"the reader {column}")
    notes = [f"Left out {len(cells) - len(rows)} images that the reader did not read."] * (
        len(rows) < len(cells)
    )
    if not getattr(model.task, "positive", None):
        metrics = [name for name in model.task.compared if name not in ("roc_auc", "brier")]
        paired = _paired(names, model, readers.as_assessment(model, list(cells[rows])), metrics)
        return dataclasses.replace(paired, notes=(*notes, *paired.notes))
    ours, theirs, points = readers.against_grades(model, list(cells[rows]))
    first, second = (against_the_rest(t.truth, t.truth, t.risks)["roc_auc"] for t in (ours, theirs))
    best = max(points, key=lambda point: point.specificity.value + point.reader_sensitivity.value)
    notes.append(
        f"The sensitivities are at the reader's specificity of {best.specificity.value:.3f}, with "
        f"{best.cut!r} and above as positive"
        + (": their best cut on these images." if points[1:] else ".")
    )
    if second.value < 0.5:
        notes.append(f"{WARNING}the reader's higher grades go with the negative class here.")
    scores = {
        "roc_auc": (estimate(first, ours.patients), estimate(second, ours.patients)),
        "sensitivity": (best.model_sensitivity, best.reader_sensitivity),
    }
    differences = {
        "roc_auc": paired_test(first, second, ours.patients),
        "sensitivity": best.difference,
    }
    notes += patient_notes(model.split)
    curves = {"Model": ours, "Reader": theirs}
    return Comparison(names, len(ours.truth), scores, differences, curves, tuple(notes), points)


def compare(
    a: Any,
    b: Any = None,
    out: PathLike | None = None,
    *,
    reader: str | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare two models on the same images, or one with a person.

    Args:
        a: A folder that `train` or `evaluate` wrote, or what one of those returned.
        b: Another. Differences are A minus B.
        out: A folder for `comparison.json`, `comparison.html` and the figure.
        reader: In place of `b`, a column of the table with a person's grade, call or number.
        overwrite: Replace files in `out` even if they have been edited.

    Example:
        >>> first = zk.evaluate(model, (images, labels))
        >>> zk.compare(first, first).differences["accuracy"].value
        0.0
    """
    if (b is None) == (reader is None):
        raise InputError(f"Give either a second run or {arg('reader')}.")

    def tested(source: Any, name: str) -> Tested:
        source = getattr(source, "assessment", source)
        return (
            Tested(name, source, image_ids(source.split))
            if isinstance(source, Assessment)
            else _open(source)
        )

    first = tested(a, "the first")
    if reader is not None:
        comparison = _with_reader(first, reader)
    else:
        second = tested(b, "the second")
        ours, theirs = first.assessment, _aligned(first, second)
        if ours.patients is None and second.assessment.patients is not None:
            ours, theirs = _aligned(second, first), second.assessment
        comparison = _paired((first.name, second.name), ours, theirs, ours.task.compared)
    if out is not None:
        comparison.write(Path(out), overwrite)
    return comparison
