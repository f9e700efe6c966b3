"""Notes on a task's labels, and on the thresholds and intervals that are fitted to them."""

from collections.abc import Sequence

from ..errors import abbreviated, arg, counted
from .note import Note, Severity


def regression_inferred(numbers: int) -> Note:
    return Note(
        "regression_inferred",
        f"The labels are {numbers:,} different numbers with decimals, so the task is regression.",
        f"If they are classes, give {arg('task', 'multiclass')}.",
    )


def imbalanced(fewest: int, most: int, noun: str) -> Note:
    return Note(
        "imbalanced",
        f"The classes are imbalanced: from {fewest} to {most} {noun}s.",
        "Judge by macro-F1 or balanced accuracy, not by accuracy.",
    )


def unknown_to_model(names: Sequence[str]) -> Note:
    return Note(
        "unknown_to_model",
        "Some classes are unknown to the model, so their images always count as errors.",
        f"They are: {abbreviated(names)}.",
        severity=Severity.WARNING,
    )


def absent_from_data(names: Sequence[str], noun: str) -> Note:
    return Note(
        "absent_from_data",
        f"The data lacks {len(names)} of the model's {noun}.",
        f"It has no images of: {abbreviated(names, 20)}.",
        severity=Severity.WARNING,
    )


def threshold_inherited() -> Note:
    return Note(
        "threshold_inherited",
        "The threshold and the calibration are the earlier model's, and its weights have changed.",
        f"{arg('sensitivity')} or {arg('specificity')} chooses them anew.",
        severity=Severity.WARNING,
    )


def threshold_on_few_patients(target: str, patients: int, measure: str, rate: float) -> Note:
    return Note(
        "threshold_on_few_patients",
        f"The threshold for {target!r} rests on {counted(patients, 'patient')}, too few for a "
        f"{measure} of {rate:g}.",
        "New patients may fall short.",
        severity=Severity.WARNING,
    )


def prevalence_without_threshold() -> Note:
    return Note(
        "prevalence_without_threshold",
        "There is no threshold, so the most probable class is chosen, and a rare one seldom "
        "will be.",
        f"{arg('sensitivity')} chooses one.",
        severity=Severity.CAUTION,
    )


def interval_on_few_patients() -> Note:
    return Note(
        "interval_on_few_patients",
        "The prediction interval rests on few patients, so it may be too narrow.",
        severity=Severity.WARNING,
    )


def no_interval() -> Note:
    return Note(
        "no_interval",
        "The model has no prediction interval yet.",
        "Run calibrate on unseen images.",
        severity=Severity.CAUTION,
    )
