"""An assessment in tables and sentences, for the terminal, the page and the model card."""

import re
from collections.abc import Iterator

import numpy as np

from ..errors import WARNING, arg, counted
from ..evaluation.assessment import CLASS_METRICS, Assessment
from ..evaluation.corruptions import CORRUPTIONS
from ..evaluation.metrics import RISK_TITLES, TITLES
from .tables import Table

_FEW_TEST_IMAGES = 10


def overall_table(assessment: Assessment, floor: Assessment | None = None) -> Table:
    columns, groups = {"Model": assessment}, assessment.split.groups
    note = "In brackets: 95% intervals"
    note += "." if groups is None else ", which treat patients as whole groups."
    if patients := assessment.by_patient:
        columns = {f"By {assessment.noun}": assessment, "By patient": patients}
        note += f" By patient: {patients.method}."
    elif groups is not None and len(set(groups)) < len(groups):
        note += " There are no scores by patient, since some patients have several labels."
    note += f" {_calibration_note(assessment)}"
    if floor:
        columns["Logistic regression floor"] = floor
    rows = [
        [(TITLES | RISK_TITLES)[name], *(str(column.scores[name]) for column in columns.values())]
        for name in assessment.scores
    ]
    return Table(f"Scores on {assessment.method}", ["Score", *columns], rows, note)


def _calibration_note(assessment: Assessment) -> str:
    task = assessment.task
    whose = (
        f"Both are for {task.positive!r}"
        if task.positive
        else f"The slope is the mean over the {task.noun}, and the intercept the furthest from 0"
    )
    return (
        "True risks have a calibration slope of 1 and an intercept of 0; below that, they are too "
        f"extreme, or too high. {whose}. A slope is undefined if the classes do not overlap."
    )


def class_table(assessment: Assessment, intervals: bool = True, unit: str = "") -> Table:
    task, labels = assessment.task, assessment.split.labels
    counts = [(task.answers(labels, question) == 1).sum() for question in task.questions().values()]
    rows = [
        [
            name,
            str(count),
            *(str(value) if intervals else str(value).split()[0] for value in scores.values()),
        ]
        for (name, scores), count in zip(assessment.class_scores.items(), counts, strict=True)
    ]
    title = "Each class against the rest" + (", by patient" if unit else "")
    unit = unit or f"{assessment.noun.capitalize()}s"
    return Table(title, ["Class", unit, *CLASS_METRICS.values()], rows, _positive_note(assessment))


def _positive_note(assessment: Assessment) -> str:
    if not (positive := assessment.task.positive):
        return ""
    note = f"The positive class is {positive!r}."
    rates, rate = assessment.class_scores[positive], assessment.prevalence
    found, passed = rates["sensitivity"].value, rates["specificity"].value
    if rate and 0 < (called := rate * found + (1 - rate) * (1 - passed)) < 1:
        note += (
            f" At a prevalence of {rate:g}, its sensitivity and specificity would give a PPV of "
            f"{rate * found / called:.3f} and an NPV of {(1 - rate) * passed / (1 - called):.4f}."
        )
    return note


def subgroup_tables(assessment: Assessment) -> Iterator[Table]:
    positive, metrics = assessment.task.positive, ["accuracy", "balanced_accuracy", "roc_auc"]
    metrics = list(dict.fromkeys([*metrics, assessment.task.headline]))
    rates = ("sensitivity", "specificity") if positive else ()
    header = [
        f"{assessment.noun.capitalize()}s",
        "Patients",
        *(TITLES[m] for m in metrics),
        *map(str.capitalize, rates),
    ]
    for column, parts in assessment.by_subgroup.items():
        rows = [
            [
                value,
                str(len(part.split)),
                "" if part.split.groups is None else str(len(set(part.split.groups))),
                *(str(part.scores[metric]) for metric in metrics),
                *(str(part.class_scores[str(positive)][rate]) for rate in rates),
            ]
            for value, part in parts.items()
        ]
        note = "A subgroup's balanced accuracy averages over the classes that it has."
        yield Table(f"Scores by {column}", [column, *header], rows, note).without_empty_columns()


def robustness_tables(assessment: Assessment) -> Iterator[Table]:
    rows = []
    for (name, severity), score in assessment.robustness.items():
        own = CORRUPTIONS.get(name)
        strength = own.wording.format(own.strengths[severity - 1]) if own else ""
        rows.append([name, str(severity or ""), strength, str(score)])
    header = ["Corruption", "Severity", "Strength", TITLES[assessment.task.main_metric]]
    if rows:
        yield Table("Robustness", header, rows, "Images are corrupted at the model's own size.")


def cautions(assessment: Assessment, floor: Assessment | None) -> list[str]:
    found = []
    task = assessment.task
    metric = "macro_f1" if task.name == "multiclass" else task.headline
    metric = "roc_auc" if assessment.threshold else metric
    if floor and assessment.scores[metric].value <= floor.scores[metric].value:
        found.append("The model does not beat logistic regression on pixels.")
    counts = assessment.split.counts(task.width)
    if (fewest := int(min(counts[counts > 0], default=0))) < _FEW_TEST_IMAGES:
        found.append(
            f"A class was tested on only {counted(fewest, assessment.noun)}, so little is "
            f"known of it. Add images, or test on all of them with {arg('folds', 5)}."
        )
    return found


def how_well(assessment: Assessment) -> str:
    def percent(name: str, scores: dict) -> str:
        value, low, high = scores[name]
        return f"{value:.0%}" + (
            "" if np.isnan(low) else f" (95% interval {low:.0%} to {high:.0%})"
        )

    start, positive = f"On {assessment.method}, it", assessment.task.positive
    if positive and not np.isnan((rates := assessment.class_scores[positive])["roc_auc"].value):
        return (
            f"{start} found {percent('sensitivity', rates)} of the {assessment.noun}s of "
            f"{positive!r}, and rightly passed {percent('specificity', rates)} of the others."
        )
    if (name := assessment.task.headline) != "balanced_accuracy":
        return f"{start} scored {assessment.scores[name]} in {TITLES[name].replace('Qua', 'qua')}."
    right = percent("balanced_accuracy", assessment.scores)
    return f"{start} recognised on average {right} of each class's {assessment.noun}s."


def what_to_mind(assessment: Assessment, floor: Assessment | None) -> str:
    """One sentence, with the start of every warning."""
    warnings = [note.removeprefix(WARNING) for note in assessment.notes if note.startswith(WARNING)]
    starts = [
        re.split(r"\n|(?<=[a-z')])\. |: ", text)[0].rstrip(".")
        for text in (*warnings, *cautions(assessment, floor))
    ]
    points = list(dict.fromkeys(text[0].lower() + text[1:] for text in starts))
    if not assessment.split.has_patients:
        points.append("patients were not known, so one may have been both trained and tested on")
    general = "these scores hold only for images like the ones tested here"
    return f"Be careful: {'; '.join([*points, f'and {general}']) if points else general}."
