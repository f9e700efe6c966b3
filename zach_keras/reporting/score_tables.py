"""An assessment in tables, for the terminal, the page and the model card."""

from collections.abc import Iterator, Mapping

from ..evaluation.assessment import Assessment
from ..evaluation.corruptions import CORRUPTIONS
from ..evaluation.metrics import RISK_TITLES, TITLES
from .class_sections import ClassSections, FindingSections
from .regression_sections import RegressionSections
from .sections import Sections
from .tables import Table

SECTIONS: dict[str, type[Sections]] = {
    "multiclass": ClassSections,
    "ordinal": ClassSections,
    "multilabel": FindingSections,
    "regression": RegressionSections,
}


def sections_of(assessment: Assessment) -> Sections:
    return SECTIONS[assessment.task.name](assessment)


def overall_table(assessment: Assessment, baseline: Assessment | None = None) -> Table:
    columns, groups = {"Model": assessment}, assessment.split.groups
    note = "In brackets: 95% intervals"
    note += "." if groups is None else ", which treat patients as whole groups."
    if patients := assessment.by_patient:
        columns = {f"By {assessment.noun}": assessment, "By patient": patients}
        note += f" By patient: {patients.method}."
    elif groups is not None and len(set(groups)) < len(groups):
        note += " There are no scores by patient, since some patients have several labels."
    note += f" {sections_of(assessment).scores_note()}"
    if baseline:
        columns[f"Baseline: {sections_of(assessment).linear_model}"] = baseline
    rows = [
        [(TITLES | RISK_TITLES)[name], *(str(column.scores[name]) for column in columns.values())]
        for name in assessment.scores
    ]
    return Table(f"Scores on {assessment.method}", ["Score", *columns], rows, note)


def parts_table(title: str, column: str, parts: Mapping[str, Assessment], note: str = "") -> Table:
    """The main scores of some parts of the tested images."""
    rows, header = [], []
    for name, part in parts.items():
        scores, groups = sections_of(part).main_scores(), part.split.groups
        patients = "" if groups is None else str(len(set(groups)))
        rows.append([name, str(len(part.split)), patients, *map(str, scores.values())])
        header = [column, f"{part.noun.capitalize()}s", "Patients", *scores]
    averaged = "A balanced accuracy averages over the classes that a row has."
    note = f"{note} {averaged}".strip() if TITLES["balanced_accuracy"] in header else note
    return Table(title, header, rows, note).without_empty_columns()


def subgroup_tables(assessment: Assessment) -> Iterator[Table]:
    for column, parts in assessment.by_subgroup.items():
        yield parts_table(f"Scores by {column}", column, parts)


def robustness_tables(assessment: Assessment) -> Iterator[Table]:
    rows = []
    for (name, severity), score in assessment.robustness.items():
        corruption = CORRUPTIONS.get(name)
        strength = (
            corruption.wording.format(corruption.strengths[severity - 1]) if corruption else ""
        )
        rows.append([name, str(severity or ""), strength, str(score)])
    header = ["Corruption", "Severity", "Strength", TITLES[assessment.task.main_metric]]
    if rows:
        yield Table("Robustness", header, rows, "Images are corrupted at the model's own size.")
