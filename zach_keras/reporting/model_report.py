"""An assessment that can write its page and its predictions, and show itself in a notebook."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..data.dataset import Split
from ..data.decoding.files import original
from ..data.decoding.rule import Decoding
from ..data.summary import Inspection
from ..errors import counted
from ..evaluation.assessment import Assessment
from ..evaluation.metrics import CALIBRATION_BINS
from ..files import PathLike, write_csv
from ..inference.predictions import Predictions
from ..outputs import replacing
from ..targets import marks
from ..training.checkpoint import History
from . import fonts, model_figures, score_tables
from .inspection_page import add_samples, classes_table
from .page import Page
from .tables import Table

NOT_A_DEVICE = (
    "This model is not a medical device. It is for research, and must not be used to diagnose or "
    "treat anyone."
)

_SAMPLES_A_CLASS = 3
_MISTAKES = 12
_SHOWN_SIDE = 320


@dataclasses.dataclass(frozen=True)
class Training:
    """What a report adds when it describes a training run."""

    train: Split
    floor: Assessment
    histories: Sequence[History]
    watched: str
    settings: Mapping[str, str]
    inspection: Inspection


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Report(Assessment):
    """An `Assessment` of a known model.

    Attributes:
        model_name: With its size, in words.
        rule: How it picks a class, and what its probabilities mean.
        decoding: How it reads files.
        shift: How the images as a group differ from the training images, if they do.
    """

    model_name: str = "model"
    rule: Sequence[str] = ()
    decoding: Decoding | None = None
    training: Training | None = None
    shift: str | None = None

    @property
    def floor(self) -> Assessment | None:
        return self.training.floor if self.training else None

    def summary(self) -> list[str]:
        """Three sentences: what was trained, how well it did, and what to be careful of."""
        *most, last = names = self.class_names
        classes = (
            f"{len(names)} {self.task.noun}" if len(names) > 4 else f"{', '.join(most)} and {last}"
        )
        purpose = self.task.purpose.format(classes)
        first = f"A {self.model_name} was tested on how well it can {purpose}."
        if self.training:
            train = self.training.train
            patients = counted(len(set(np.asarray(train.groups).ravel())), "patient")
            whose = f" of {patients}" if train.has_patients else ""
            images = f"{counted(len(train), self.noun)}{whose}"
            first = f"A {self.model_name} was trained on {images} to {purpose}."
        return [first, score_tables.how_well(self), score_tables.what_to_mind(self, self.floor)]

    def tables(self) -> list[Table]:
        found = [score_tables.overall_table(self, self.floor), score_tables.class_table(self)]
        if self.by_patient:
            found.append(score_tables.class_table(self.by_patient, unit="Patients"))
        return [*found, *score_tables.subgroup_tables(self), *score_tables.robustness_tables(self)]

    def _opening(self) -> Page:
        page = Page("Classifier report")
        page.lead(" ".join(self.summary()))
        page.warning(NOT_A_DEVICE)
        for caution in score_tables.cautions(self, self.floor):
            page.warning(caution)
        page.heading("Scores")
        page.text(" ".join(self.rule))
        for table in self.tables():
            page.table(table)
        return page

    def _repr_html_(self) -> str:
        page = self._opening()
        for note in self.notes:
            page.details(note)
        return page.render()

    def write_report(
        self, path: PathLike, shareable: bool = False, overwrite: bool = False
    ) -> None:
        """Write the page. A shareable one holds no image of the data and no path.

        Without `overwrite`, a file is replaced only if we wrote it and it is unchanged.
        """
        page, training = self._opening(), self.training
        page.text(
            "PPV, NPV, PR-AUC (average precision) and calibration depend on how common each class "
            "is. They describe the mix of classes tested here."
        )
        page.heading("Errors and confidence")
        self._add_figures(page)
        if self.notes or training:
            page.heading("About the data")
            if training:
                page.table(
                    Table("", [], list(training.inspection.facts(whole=not shareable).items()))
                )
                page.table(classes_table(training.inspection))
            for note in self.notes:
                page.details(note.partition("\n")[0] if shareable else note)
        if not shareable:
            self._add_mistakes(page)
            shown = training.train if training else self.split
            add_samples(page, shown, self.class_names, _SAMPLES_A_CLASS)
        if training:
            page.heading("Training")
            if any(training.histories):
                page.figure(
                    model_figures.learning_curves(training.histories, training.watched),
                    "Learning curves. The last weights are kept: no curve was used to choose them. "
                    "Training batches are augmented, and their loss includes label smoothing.",
                )
            page.table(Table("", ["Setting", "Value"], list(training.settings.items())))
        with replacing(path, overwrite) as file:
            page.write(file)

    def _add_figures(self, page: Page) -> None:
        moved = " Risks are moved back to the tested mix of classes." if self.prevalence else ""
        captions = {
            model_figures.confusion_figure: f"Numbers of {self.noun}s, shaded by their share of "
            f"the row.{fonts.key(self.class_names)}",
            model_figures.roc_figure: "ROC, against the other classes. A dot marks the operating "
            "point: where the model's rule lies.",
            model_figures.reliability_figure: f"Reliability in {CALIBRATION_BINS} bins; a dot's "
            f"area shows its number of images. Below the diagonal, it claims too much.{moved}",
        }
        page.figures((draw(self), caption) for draw, caption in captions.items())

    def _add_mistakes(self, page: Page) -> None:
        split, paths, task = self.split, self.split.names(), self.task

        def told(labels: np.ndarray, row: int) -> str:
            values = self.probabilities[row, marks(labels[[row]], task.width)[0] == 1]
            text = task.texts(labels[[row]])[0] or "no finding"
            return text + "".join(f" ({value:.2g})" for value in values)

        def entry(row: int) -> tuple[list[np.ndarray], list[str]]:
            image = None
            if split.files is not None and self.decoding:
                image = original(split.files[row], self.decoding, _SHOWN_SIDE)
            return [split.kind.thumbnail(split.images[row]) if image is None else image], [
                f"True: {told(split.labels, row)}",
                f"Predicted: {told(self.predictions, row)}",
                paths[row],
            ]

        page.heading("Worst mistakes")
        if len(rows := self.worst_mistakes(_MISTAKES)):
            page.gallery(map(entry, rows))
        else:
            page.text("None of these was classified wrongly.")

    def _origins(self) -> dict[str, list[object]]:
        columns = {"patient": self.split.groups, "fold": self.folds}
        return {k: [""] * len(self.split) if v is None else v.tolist() for k, v in columns.items()}

    def write_predictions(self, path: PathLike, overwrite: bool = False) -> None:
        """The columns of `predict`, then `true_label`, `patient` and `fold`."""
        chosen, truth = map(self.task.texts, (self.predictions, self.split.labels))
        found = Predictions(self.split.names(), chosen, self.probabilities, self.class_names)
        found.write_csv(path, truth, more=self._origins(), overwrite=overwrite)

    def write_review(self, path: PathLike) -> None:
        """Every image, from the label that is most likely wrong."""
        values, labels = self.evidence, self.split.labels
        found = self.task.suggestion(labels, values)
        columns: dict[str, Any] = {
            "path": self.split.names(),
            "label": self.task.texts(labels),
            "suggested": self.task.texts(found.labels),
            "label_probability": found.own,
            "suggested_probability": found.other,
            **self._origins(),
        }
        rows = ([column[row] for column in columns.values()] for row in self.by_doubt())
        write_csv(path, ["rank", *columns], ([rank, *row] for rank, row in enumerate(rows, 1)))
