"""An assessment in tables, for the terminal, the page and the model card."""

from collections.abc import Iterator, Mapping

from ..evaluation.assessment import Assessment
from ..evaluation.corruptions import CORRUPTIONS
from ..evaluation.intervals import Difference
from ..evaluation.metrics import TITLES
from .class_sections import ClassSections, FindingSections, GradeSections
from .regression_sections import RegressionSections
from .sections import Sections, p_value, views_of
from .tables import Table

SECTIONS: dict[str, type[Sections]] = {
    "multiclass": ClassSections,
    "ordinal": GradeSections,
    "multilabel": FindingSections,
    "regression": RegressionSections,
}

PAIRED_NOTE = (
    "Differences are paired, with 95% CIs in brackets. P-values are not adjusted for multiple "
    "comparisons."
)


def sections_of(assessment: Assessment) -> Sections:
    return SECTIONS[assessment.task.name](assessment)


def difference_cells(difference: Difference) -> list[str]:
    return [str(difference), p_value(difference.p)]


def overall_table(assessment: Assessment, baseline: Assessment | None = None) -> Table:
    sections, views, groups = sections_of(assessment), views_of(assessment), assessment.split.groups
    columns = {site or "Model": part for site, part in views.items()}
    note = "In brackets: 95% confidence intervals (CI)"
    note += ", which allow for clustering by patient." if assessment.split.has_patients else "."
    if patients := assessment.by_patient:
        for site, part in views.items():
            if part.by_patient:
                columns[f"{site}, by patient" if site else "By patient"] = part.by_patient
        note += f" By patient: {patients.method}."
    elif groups is not None and assessment.split.has_patients and len(set(groups)) < len(groups):
        note += " There are no scores by patient, since some patients have several labels."
    if baseline:
        for site in views:
            columns[f"Baseline at {site}" if site else "Baseline"] = baseline.by_site.get(
                site, baseline
            )
        note += f" The baseline is {sections.linear_model} on pixels, with no chosen threshold."
    scores = [sections_of(part).score_rows() for part in columns.values()]
    rows = [[title, *(str(column[title]) for column in scores)] for title in scores[0]]
    title = "Scores pooled over sites" if assessment.pooled else f"Scores on {assessment.method}"
    return Table(title, ["Score", *columns], rows, f"{note} {sections.scores_note()}")


def parts_table(title: str, column: str, parts: Mapping[str, Assessment], note: str = "") -> Table:
    """Tabulate the main scores of some parts of the tested images, such as sites."""
    rows, header = [], []
    for name, part in parts.items():
        scores = sections_of(part).main_scores()
        patients = str(len(set(part.split.patients) - {""}) or "")
        rows.append([name, str(len(part.split)), patients, *map(str, scores.values())])
        header = [column, f"{part.noun.capitalize()}s", "Patients", *scores]
    if TITLES["balanced_accuracy"] in header:
        note += " A balanced accuracy averages over the classes that a row has."
    return Table(title, header, rows, note.strip()).without_empty_columns()


def subgroup_tables(assessment: Assessment) -> Iterator[Table]:
    note = "Each score is the mean of those within sites." if assessment.by_site else ""
    for column, parts in assessment.by_subgroup.items():
        yield parts_table(f"Scores by {column}", column, parts, note)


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
