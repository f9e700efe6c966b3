"""An assessment in tables and sentences, for the terminal, the page and the model card."""

from collections.abc import Iterator

import numpy as np

from ..errors import arg, counted
from ..evaluation.assessment import CLASS_METRICS, Assessment
from ..evaluation.corruptions import CORRUPTIONS
from ..evaluation.metrics import TITLES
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
    if floor:
        columns["Logistic regression floor"] = floor
    rows = [
        [TITLES[name], *(str(column.scores[name]) for column in columns.values())]
        for name in assessment.scores
    ]
    return Table(f"Scores on {assessment.method}", ["Score", *columns], rows, note)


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
    """The first sentence of the gravest warning."""
    marks = ("Warning: ", "Duplicates across splits")
    warnings = [note.removeprefix(marks[0]) for note in assessment.notes if note.startswith(marks)]
    general = "these scores hold only for images like the ones tested here"
    if not (found := [*warnings, *cautions(assessment, floor)]):
        unknown = ", and patients were not known, so one may have been both trained and tested on"
        return f"Be careful: {general}{unknown if assessment.split.groups is None else ''}."
    first = found[0].partition("\n")[0].partition(". ")[0].rstrip(".")
    first = first.replace("Duplicates", "there are duplicates").partition(": ")[0]
    return f"Be careful: {first[0].lower()}{first[1:]}; and {general}."
