"""`report.html`, and the tables that it shares with the terminal."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from ..data.dataset import Split
from ..data.summary import Inspection
from ..evaluation.assessment import CLASS_METRICS, Assessment
from ..evaluation.metrics import CALIBRATION_BINS, METRICS
from ..training.checkpoint import History
from . import fonts, model_figures
from .inspection_page import add_samples, classes_table
from .page import Page
from .tables import Table

NOT_A_DEVICE = (
    "This model is not a medical device. It is for research, and must not be used to diagnose or "
    "treat anyone. These scores hold only for images like the ones tested here."
)

_SAMPLES_A_CLASS = 3
_MISTAKES = 12
_FEW_TEST_IMAGES = 10


@dataclasses.dataclass(frozen=True)
class TrainingRecord:
    """What a report adds when it describes a training run."""

    train: Split
    floor: Assessment
    histories: Sequence[History]
    watched: str
    settings: Mapping[str, str]
    inspection: Inspection


def overall_table(assessment: Assessment, floor: Assessment | None = None) -> Table:
    columns = {"Model": assessment, **({"Logistic regression floor": floor} if floor else {})}
    rows = [
        [title, *(str(column.scores[name]) for column in columns.values())]
        for name, title in METRICS.items()
    ]
    unit = "images" if assessment.split.groups is None else "whole groups (patients)"
    note = f"In brackets: 95% bootstrap intervals, resampling {unit}."
    return Table(f"Scores on {assessment.method}", ["Score", *columns], rows, note)


def class_table(assessment: Assessment, intervals: bool = True) -> Table:
    counts = assessment.scorer.matrix().sum(axis=1)
    rows = [
        [
            name,
            str(count),
            *(str(value) if intervals else str(value).split()[0] for value in scores.values()),
        ]
        for (name, scores), count in zip(assessment.class_scores.items(), counts, strict=True)
    ]
    note = ""
    if positive := assessment.positive_class:
        rule = f"is at least {assessment.threshold:g}" if assessment.threshold else "is the higher"
        note = f"The positive class is {positive!r}, chosen when its probability {rule}."
    header = ["Class", "Images", *CLASS_METRICS.values()]
    return Table("Each class against the rest", header, rows, note)


def cautions(assessment: Assessment, floor: Assessment | None) -> list[str]:
    found = []
    if floor and assessment.scores["macro_f1"].value <= floor.scores["macro_f1"].value:
        found.append("The model does not beat logistic regression on pixels in macro-F1.")
    counts = np.bincount(assessment.split.labels)
    if (fewest := counts[counts > 0].min()) < _FEW_TEST_IMAGES:
        found.append(
            f"A class was tested on only {fewest} image{'s' * int(fewest > 1)}. With so few, even "
            "the intervals understate the uncertainty. Add images, or use --folds."
        )
    return found


def write_report(
    path: Path,
    assessment: Assessment,
    training: TrainingRecord | None = None,
    shareable: bool = False,
) -> None:
    """Write the page. A shareable one holds no image of the data and no path."""
    floor = training.floor if training else None
    page = Page("Classifier report")
    page.warning(NOT_A_DEVICE)
    for caution in cautions(assessment, floor):
        page.warning(caution)
    page.heading("Scores")
    page.table(overall_table(assessment, floor))
    page.table(class_table(assessment))
    page.text(
        "PPV, NPV, PR-AUC (average precision) and calibration depend on how common each class is. "
        "They describe the mix of classes tested here. An interval of no width means that no "
        "such error occurred among these images, not that none will."
    )
    if assessment.notes or training:
        page.heading("About the data")
        if training:
            page.table(Table("", [], list(training.inspection.facts().items())))
            page.table(classes_table(training.inspection))
        for note in assessment.notes:
            page.details(note.partition("\n")[0] if shareable else note)
    page.heading("Errors and confidence")
    page.figure(
        model_figures.confusion_figure(assessment),
        "Confusion matrix: numbers of images, shaded by their share of the true class."
        + fonts.key(assessment.class_names),
    )
    page.figure(model_figures.roc_figure(assessment), "ROC curves, each class against the rest.")
    page.figure(
        model_figures.reliability_figure(assessment),
        f"Reliability curve in {CALIBRATION_BINS} bins; a dot's area shows its number of images. "
        "Dots below the diagonal are overconfident.",
    )
    if not shareable:
        _add_pictures(page, assessment, training.train if training else assessment.split)
    if training:
        page.heading("Training")
        if any(training.histories):
            page.figure(
                model_figures.learning_curves(training.histories, training.watched),
                "Learning curves. The last weights are kept: no curve was used to choose them. "
                "Training batches are augmented, and their loss includes label smoothing.",
            )
        page.table(Table("", ["Setting", "Value"], list(training.settings.items())))
    page.write(path)


def _add_pictures(page: Page, assessment: Assessment, shown: Split) -> None:
    names, split = assessment.class_names, assessment.split

    def caption(row: int) -> list[str]:
        truth, chosen = split.labels[row], assessment.predictions[row]
        return [
            f"True: {names[truth]} ({assessment.probabilities[row, truth]:.2f})",
            f"Predicted: {names[chosen]} ({assessment.probabilities[row, chosen]:.2f})",
            f"row {row}" if split.paths is None else split.paths[row],
        ]

    page.heading("Worst mistakes")
    if len(rows := assessment.worst_mistakes(_MISTAKES)):
        page.gallery(zip(split.images[rows][:, None], map(caption, rows), strict=True))
    else:
        page.text("None of these images was classified wrongly.")
    add_samples(page, shown, names, _SAMPLES_A_CLASS)
