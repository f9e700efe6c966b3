"""From labelled images to a model file and a report: plan, fit, assess, write."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

import keras

from ..evaluation.assessment import Assessment
from ..evaluation.cross_validation import OutOfFold, cross_validate
from ..evaluation.learning_curve import fit_curve
from ..files import PathLike, digest
from ..notes import Note, Severity
from ..progress import console, progress
from ..reporting import terminal
from ..reporting.cohort import cohort_table
from ..reporting.model_report import Report, Training
from ..reporting.study import Study
from ..runs.train_folder import Output
from ..text import words
from ..training.result import FitResult, Tracking
from ..training.runtime import Runtime
from .baseline import linear_baseline
from .evaluate import report_on
from .loading import novelty_of
from .train_config import TrainConfig
from .train_output import describe, write_run
from .train_plan import Plan, plan_run


@dataclasses.dataclass(frozen=True)
class TrainRun:
    """The saved model, its scores on held-out images, and as `floor` those of a linear model."""

    model: keras.Model
    assessment: Report
    floor: Assessment
    out: Path

    def _repr_html_(self) -> str:
        return self.assessment._repr_html_()


class Fits(NamedTuple):
    """The fits of the run's protocol, and those of a learning curve's smaller protocols."""

    outer: OutOfFold
    smaller: Sequence[OutOfFold]


def train(data: Any, out: PathLike, **keywords: Any) -> TrainRun | None:
    """Train, judge on held-out images, and write `model.keras` and `report.html` in `out`.

    An interrupted call resumes from its last epoch. In a cluster, only the chief writes; the other
    workers return None.

    Args:
        data: Anything that `load_dataset` takes.
        out: The folder to write.
        **keywords: The fields of `TrainConfig`, such as `model`, `folds` and `sensitivity`; and
            those of `load_dataset`, such as `task` and `group_by`.

    Example:
        >>> run = zk.train((images, labels), "run", model="logreg")
        >>> print(run.assessment.scores["accuracy"])
        1.000 (0.541 to 1.000)
    """
    config = TrainConfig.of(data, out, **keywords)
    runtime = config.runtime or Runtime()
    if not runtime.devices().is_chief:
        _fit(plan_run(dataclasses.replace(config, verbose=False), runtime), None)
        return None
    output = Output(out, config.overwrite)
    plan = plan_run(config, runtime)
    with output.staging(digest(plan.settings)) as stage:
        fitted, report = _assess(plan, _fit(plan, stage))
        write_run(stage, plan, fitted, report)
    return TrainRun(fitted.model, report, cast(Assessment, report.baseline), Path(out))


def _tell(plan: Plan, notes: Sequence[Note], most_lines: int) -> None:
    if plan.config.verbose and notes:
        console.print(*terminal.note_lines(notes, most_lines), sep="\n")


def _fit(plan: Plan, stage: Path | None) -> Fits:
    """Fit every fold. A worker of a cluster has no `stage` for checkpoints, and only trains."""
    # Only a few notes fit, and one who follows an earlier run looks for this one.
    kept = [note for note in plan.protocol.notes if note.code == "split_kept"]
    _tell(plan, [*kept, *plan.inspection.notes, *plan.protocol.notes], most_lines=3)
    learner, signature, verbose = plan.learner, plan.signature, plan.config.verbose
    with progress(f"Training {learner.name}", verbose) as on_progress:
        tracking = Tracking(stage and stage / "checkpoint.npz", on_progress)
        outer = cross_validate(learner, signature, plan.protocol, tracking, bool(stage))
    smaller = []
    for number, protocol in enumerate(plan.smaller, 1):
        with progress(f"Learning curve, {number} of {len(plan.smaller)}", verbose) as on_progress:
            tracking = Tracking(stage and stage / f"share{number}.npz", on_progress)
            smaller.append(
                cross_validate(plan.uncalibrated, signature, protocol, tracking, bool(stage))
            )
    return Fits(outer, smaller)


def _assess(plan: Plan, fits: Fits) -> tuple[FitResult, Report]:
    protocol, fitted = plan.protocol, fits.outer.last
    scored, has_folds = fits.outer.assessed(protocol), len(protocol.folds) > 1
    unlike = [] if has_folds else novelty_of(fitted.signature, protocol.tested).notes
    notes = [*fitted.notes, *(note for note in unlike if note.severity is Severity.WARNING)]
    training = Training(
        protocol.folds[-1].train,
        linear_baseline(protocol, plan.signature.task),
        fits.outer.histories,
        protocol.watched,
        describe(plan, fitted),
        plan.inspection,
    )
    report = report_on(
        fitted.model,
        protocol.tested,
        scored.outputs,
        protocol.method,
        [*plan.inspection.notes, *protocol.notes, *notes],
        predictions=scored.predictions,
        fold_tasks=scored.fold_tasks,
        folds=scored.folds,
        sites=scored.sites,
        subgroups=plan.subgroups,
        training=training,
    )
    _tell(plan, [*notes, *report.cautions()], most_lines=2)
    results = [*(folds.assessed(protocol) for folds in fits.smaller), report]
    study = Study(
        {name: part.assessed(protocol) for name, part in fits.outer.parts.items()},
        fit_curve([*plan.smaller, protocol], results) if plan.smaller else None,
        cohort_table(plan.protocol, plan.inspection.dataset, _described_columns(plan, fitted)),
    )
    return fitted, dataclasses.replace(report, study=study)


def _described_columns(plan: Plan, fitted: FitResult) -> list[str]:
    """Choose the columns of Table 1: age and sex, and those that the run uses."""
    usual = [h for h in plan.inspection.dataset.columns if {"age", "sex", "gender"} & set(words(h))]
    used = [*(one.name for one in fitted.signature.covariates), *plan.subgroups]
    return list(dict.fromkeys([*usual, *used]))
