"""An assessment that can write its page and its predictions, and show itself in a notebook."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..data.dataset import Split
from ..data.summary import Inspection
from ..decoding.rule import Decoding
from ..errors import WARNING, counted
from ..evaluation.assessment import Assessment, Recorded
from ..files import PathLike, write_csv
from ..inference.answers import answers_of
from ..inference.predictions import Predictions
from ..inputs.reading import original
from ..outputs import replacing
from ..runs.fingerprints import image_ids
from ..training.checkpoint import History
from . import score_tables
from .inspection_page import add_samples, classes_table
from .model_figures import training_plot
from .page import Page
from .plots import Plot, write_plots
from .sections import Sections
from .study import Study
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
    baseline: Assessment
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
        covariates: The columns that it takes beside the images.
        shift: How the images as a group differ from the training images, if they do.
        study: What else was asked for.
    """

    model_name: str = "model"
    rule: Sequence[str] = ()
    decoding: Decoding | None = None
    covariates: Sequence[str] = ()
    training: Training | None = None
    shift: str | None = None
    study: Study = dataclasses.field(default_factory=Study)

    @property
    def baseline(self) -> Assessment | None:
        return self.training.baseline if self.training else None

    @functools.cached_property
    def sections(self) -> Sections:
        return score_tables.sections_of(self)

    def cautions(self) -> list[str]:
        name, baseline = self.sections.comparable_score(), self.baseline
        beaten = baseline and self.scores[name].value <= baseline.scores[name].value
        linear = (
            [f"The model does not beat {self.sections.linear_model} on pixels."] if beaten else []
        )
        return linear + self.sections.cautions()

    def _what_to_mind(self) -> str:
        """One sentence, with the start of every warning."""
        warned = [note.removeprefix(WARNING) for note in self.notes if note.startswith(WARNING)]
        starts = [
            re.split(r"\n|(?<=[a-z')])\. |: ", text)[0].rstrip(".")
            for text in (*warned, *self.cautions())
        ]
        points = list(dict.fromkeys(text[0].lower() + text[1:] for text in starts))
        if not self.split.has_patients:
            points.append(
                "patients were not known, so one may have been both trained and tested on"
            )
        general = "these scores hold only for images like the ones tested here"
        return f"Be careful: {'; '.join([*points, f'and {general}']) if points else general}."

    def summary(self) -> list[str]:
        """What was trained, how well it did, and what to be careful of."""
        purpose = self.sections.purpose()
        first = f"A {self.model_name} was tested on how well it can {purpose}."
        if self.training:
            train = self.training.train
            patients = counted(len(set(np.asarray(train.groups).ravel())), "patient")
            whose = f" of {patients}" if train.has_patients else ""
            beside = f", with {', '.join(self.covariates)}," if self.covariates else ""
            images = f"{counted(len(train), self.noun)}{whose}{beside}"
            first = f"A {self.model_name} was trained on {images} to {purpose}."
        how_well = f"On {self.method}, it {self.sections.how_well()}."
        return [first, *self.study.headline(self), how_well, self._what_to_mind()]

    def tables(self, intervals: bool = True) -> list[Table]:
        """Without `intervals`, the wide ones fit a terminal. Any sites come first."""
        study = list(self.study.tables(self))
        return [
            *study[: (sites := self.sites is not None)],
            score_tables.overall_table(self, self.baseline),
            *self.sections.tables(intervals),
            *study[sites:],
            *score_tables.subgroup_tables(self),
            *score_tables.robustness_tables(self),
        ]

    @functools.cached_property
    def plots(self) -> list[Plot]:
        plots, training = [*self.sections.plots(), *self.study.plots(self)], self.training
        if training and any(training.histories):
            metric = self.task.training_metric
            plots.append(
                training_plot(
                    training.histories, training.watched, metric, self.scores[metric].value
                )
            )
        return plots

    def as_dict(self) -> Recorded:
        return cast(Recorded, {**super().as_dict(), **self.study.as_dict(self)})

    def write_figures(self, folder: PathLike, overwrite: bool = False) -> None:
        """Each figure as a PDF of its own, with its numbers as CSV."""
        write_plots(Path(folder), self.plots, overwrite)

    def write_columns(self, path: PathLike, overwrite: bool = False) -> None:
        """For `compare`: each image's path, a digest of it, and its other cells in the table."""
        columns = [self.split.names(), image_ids(self.split), *self.split.columns.values()]
        with replacing(path, overwrite):
            write_csv(path, ["path", "digest", *self.split.columns], zip(*columns, strict=True))

    def _opening(self) -> Page:
        page = Page(self.sections.title)
        page.lead(" ".join(self.summary()))
        page.warning(NOT_A_DEVICE)
        for caution in self.cautions():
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
        page.text(self.sections.caveat)
        page.heading("Errors and confidence")
        page.figures((plot.figure, plot.caption) for plot in self.plots if plot.on_page)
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
            page.figures(
                (plot.figure, plot.caption) for plot in self.plots if plot.name == "training"
            )
            page.table(Table("", ["Setting", "Value"], list(training.settings.items())))
        with replacing(path, overwrite) as file:
            page.write(file)

    def _add_mistakes(self, page: Page) -> None:
        split, paths, told = self.split, self.split.names(), self.sections.caption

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
            page.text("None of these was wrong.")

    def _origins(self) -> dict[str, list[object]]:
        columns = {"patient": self.split.groups, "fold": self.folds}
        return {k: [""] * len(self.split) if v is None else v.tolist() for k, v in columns.items()}

    def write_predictions(self, path: PathLike, overwrite: bool = False) -> None:
        """The columns of `predict`, then the truth, `patient` and `fold`."""
        predictions = Predictions(self.split.names(), self.task, self.outputs, self.predictions)
        truth = self.task.texts(self.split.labels)
        predictions.write_csv(path, truth, more=self._origins(), overwrite=overwrite)

    def write_review(self, path: PathLike) -> None:
        """Every image, from the label that is most likely wrong."""
        suggested = dict(answers_of(self.task).review_columns(self.split.labels, self.evidence))
        columns: dict[str, Any] = {"path": self.split.names(), **suggested, **self._origins()}
        rows = ([column[row] for column in columns.values()] for row in self.by_doubt())
        write_csv(path, ["rank", *columns], ([rank, *row] for rank, row in enumerate(rows, 1)))
