"""Paired differences between runs, and between runs and readers."""

import dataclasses
import datetime
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..data.copies.digests import image_ids
from ..data.covariates import is_missing
from ..errors import InputError, arg
from ..evaluation import pooling, readers
from ..evaluation.assessment import Assessment
from ..evaluation.protocols import patient_notes
from ..files import PathLike
from ..notes import Note
from ..notes import scores as say
from ..reporting.comparison import Comparison, Pair, Run
from ..runs.tested import Tested, common_task, in_terms_of, read_tested, shared_rows


def compare(
    a: Any,
    b: Any = None,
    *more: Any,
    out: PathLike | None = None,
    reader: str | Iterable[str] | None = None,
    overwrite: bool = False,
) -> Comparison:
    """Compare any number of runs, and readers, on the test images that the runs share.

    All are scored against the newest labels, and within sites if any run left sites out.

    Args:
        a: A folder that `train` or `evaluate` wrote, what one of those returned, or a list of such.
        b: Another run. The result's `differences` are `a` minus `b`.
        *more: Further runs. A third argument that is no run is taken for `out`.
        out: A folder for `comparison.json`, `comparison.html` and the figures.
        reader: One or several columns of the table with a person's grade, call or number. A
            column may name the grade from which a reading is positive, as in "BIRADS>=4a".
        overwrite: Replace files in `out` even if they have been edited.

    Example:
        >>> first = zk.evaluate(model, (images, labels))
        >>> zk.compare(first, first).differences["accuracy"].value
        0.0
    """
    if out is None and len(more) == 1 and not _is_run(more[0]):
        out, more = more[0], ()
    sources = [*(a if isinstance(a, list | tuple) else [a]), *([] if b is None else [b]), *more]
    columns = [reader] if isinstance(reader, str) else list(reader or ())
    if not sources or len(sources) + len(columns) < 2:
        raise InputError(f"Give a second run, or {arg('reader')}.")
    runs, changed, notes = _on_shared_images(_named(list(map(_tested, sources))))
    pairs = []
    for column in columns:
        for run in runs:
            pair, remarks = _with_reader(run, column)
            pairs.append(pair)
            notes += [note for note in remarks if note not in notes]
    if sites := runs[0].assessment.by_site:
        notes.append(say.scored_within_sites(len(sites)))
    notes += patient_notes(runs[0].assessment.split)
    comparison = Comparison(runs, pairs, changed, tuple(notes))
    if out is not None:
        comparison.write(Path(out), overwrite)
    return comparison


def _is_run(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return source is not None
    path = Path(source)
    return path.is_file() or (path / "run.json").is_file() or (path / "evaluation.json").is_file()


def _tested(source: Any) -> Tested:
    report = getattr(source, "assessment", source)
    if not isinstance(report, Assessment):
        return read_tested(source)
    training, split = getattr(report, "training", None), report.split
    return Tested(
        str(getattr(source, "out", "")),
        report,
        image_ids(split),
        split.masks,
        getattr(report, "scored_at", datetime.datetime.now(datetime.UTC)),
        training and len(training.train),
    )


def _named(runs: Sequence[Tested]) -> list[Tested]:
    """Call each run by its folder's name, or by as much of its path as tells it from the others."""
    parts = [Path(run.name).absolute().parts if run.name else () for run in runs]
    depth = 1
    while len({some[-depth:] for some in parts}) < len(set(parts)):
        depth += 1
    names = [str(Path(*some[-depth:])) if some else "run" for some in parts]
    return [
        run._replace(name=name if names.count(name) == 1 else f"{name} {number}")
        for number, (run, name) in enumerate(zip(runs, names, strict=True), 1)
    ]


def _on_shared_images(runs: Sequence[Tested]) -> tuple[list[Run], int, list[Note]]:
    """Give all the runs the same images, labels, patients and sites; and count changed labels."""
    task, rows = common_task(runs), shared_rows(runs)
    cut = [in_terms_of(task, run.assessment.of_rows(r)) for run, r in zip(runs, rows, strict=True)]
    ages = sorted(range(len(runs)), key=lambda index: (runs[index].scored_at, index))
    newest_first = [cut[index] for index in reversed(ages)]
    split = newest_first[0].split
    grouped = max((one.split for one in newest_first), key=lambda one: one.has_patients)
    columns = {name: cells for i in ages for name, cells in cut[i].split.columns.items()}
    split = dataclasses.replace(
        split, groups=grouped.groups, anonymous=grouped.anonymous, columns=columns
    )
    sites = next((one.sites for one in newest_first if one.sites is not None), None)
    differs = [~np.isclose(one.split.labels, split.labels, rtol=1e-7, atol=0) for one in cut]
    changed = np.any(differs, axis=0).reshape(len(split), -1).any(axis=1)
    notes, counts = [], [len(run.assessment.split) for run in runs]
    if max(counts) > len(split):
        notes.append(say.test_sets_differ(len(split), counts))
    if changed.any():
        paths = np.array(split.names())[changed].tolist()
        notes.append(say.labels_differ(paths, len(split), runs[ages[-1]].name))
    elif len(runs) > 1:
        notes.append(say.labels_agree(len(split)))
    scored = [
        Run(run.name, dataclasses.replace(one, split=split, sites=sites), run.labels)
        for run, one in zip(runs, cut, strict=True)
    ]
    return scored, int(changed.sum()), notes


def _with_reader(run: Run, column: str) -> tuple[Pair, list[Note]]:
    columns = run.assessment.split.columns
    reader = readers.Reader.parsed(column, columns)
    cells = np.asarray(columns[reader.header])
    rows = np.flatnonzero(~is_missing(cells))
    if not len(rows):
        raise InputError(f"The column {reader.header} is blank for all the tested images.")
    model, names = run.assessment.of_rows(rows), (run.name, reader.header)
    skipped = len(cells) - len(rows)
    notes = [say.reader_skipped(reader.header, skipped)] if skipped else []
    if not getattr(model.task, "positive", None):
        if reader.cut:
            raise InputError(
                f"The cut in {column} needs a positive class. Train with {arg('positive_class')}."
            )
        # A reader gives no probabilities.
        metrics = [name for name in model.task.compared if name not in ("roc_auc", "brier")]
        return Pair.of(
            names, model, readers.as_assessment(model, list(cells[rows])), metrics
        ), notes
    ours, theirs, points, chosen = readers.against_grades(model, cells[rows], reader)
    pair = Pair.of(names, ours, theirs, ["roc_auc"])
    scores = {**pair.scores, "sensitivity": (chosen.model_sensitivity, chosen.reader_sensitivity)}
    differences = {**pair.differences, "sensitivity": chosen.difference}
    if reader.cut or len(points) == 1:  # Then neither threshold was chosen on these images.
        rates = [one.raw_class_scores[one.task.names[1]] for one in (ours, theirs)]
        for rate in ("sensitivity", "specificity"):
            first, second = rates[0][rate], rates[1][rate]
            scores[f"own_{rate}"] = ours.interval_of(first), theirs.interval_of(second)
            differences[f"own_{rate}"] = pooling.difference_of(first, second, ours.patients)
    if reader.cut:
        notes.append(say.reader_cut_named(reader.header, reader.cut, chosen.specificity.value))
    elif len(points) > 1:
        notes.append(say.reader_cut_chosen(reader.header, chosen.cut, chosen.specificity.value))
    if theirs.scores["roc_auc"].value < 0.5:
        notes.append(say.reader_reversed(reader.header))
    return Pair(names, (ours, theirs), scores, differences, points, reader.cut), notes
