"""An assessment that can write its page and its predictions, and show itself in a notebook."""

import dataclasses
import datetime
import functools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..data.copies.digests import image_ids
from ..data.dataset import Split
from ..data.summary import Inspection
from ..decoding.rule import Decoding
from ..errors import counted
from ..evaluation.assessment import Assessment, Recorded
from ..files import PathLike, write_csv
from ..inference.answers import answers_of
from ..inference.predictions import Predictions
from ..inputs.reading import original
from ..notes import Note, Severity
from ..notes import scores as say
from ..outputs import replacing
from ..training.checkpoint import History
from . import score_tables, sites
from .inspection_page import add_samples, classes_table
from .model_figures import training_plot
from .page import Page
from .plots import Chapter, Plot, write_plots
from .sections import Sections, listing
from .study import Study
from .tables import Table

NOT_A_DEVICE = (
    "This model is not a medical device. It is for research, and must not be used to diagnose or "
    "treat anyone."
)
_ONLY_LIKE_THESE = "These scores hold only for images like the ones tested here."
_PATIENTS_UNKNOWN = "Patients were not known, so one may have been both trained and tested on."

_SAMPLES_A_CLASS = 3
_SHOWN_MISTAKES = 12
_LISTED_MISTAKES = 200
_SHOWN_SIDE = 320


@dataclasses.dataclass(frozen=True)
class Training:
    """What a report adds when it describes a training run.

    Attributes:
        train: The images that the saved model learned from.
        baseline: A linear model on pixels, under the same splits.
        histories: The training history of each fit that was scored.
        watched: What the training curves call the held-out images.
        settings: The run's settings in words, by topic.
        inspection: The data, and what was found in it.
    """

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
        model_name: The model and its size, in words.
        rule: Sentences on how the model picks a class, and on what its probabilities mean.
        decoding: How the model reads files.
        covariates: The columns that the model takes beside the images.
        training: The training run, or None in an evaluation.
        shift: How the images as a group differ from the training images, if they do.
        study: What else was asked for.
        scored_at: When the images were scored. `compare` takes the newest labels by it.
    """

    model_name: str = "model"
    rule: Sequence[str] = ()
    decoding: Decoding | None = None
    covariates: Sequence[str] = ()
    training: Training | None = None
    shift: str | None = None
    study: Study = dataclasses.field(default_factory=Study)
    scored_at: datetime.datetime = dataclasses.field(
        default_factory=lambda: datetime.datetime.now(datetime.UTC)
    )

    @property
    def baseline(self) -> Assessment | None:
        return self.training.baseline if self.training else None

    @functools.cached_property
    def sections(self) -> Sections:
        return score_tables.sections_of(self)

    def cautions(self) -> list[Note]:
        """Warn of what the scores themselves show. The `notes` are about the data."""
        name, baseline = self.sections.comparable_score(), self.baseline
        is_beaten = baseline and self.scores[name].value <= baseline.scores[name].value
        linear = [say.baseline_not_beaten(self.sections.linear_model)] if is_beaten else []
        return linear + self.sections.cautions()

    def warnings(self) -> list[str]:
        """Give a sentence for each thing that undermines the scores."""
        notes = [*self.notes, *self.cautions()]
        summaries = [note.summary for note in notes if note.severity is Severity.WARNING]
        unknown = [] if self.split.has_patients else [_PATIENTS_UNKNOWN]
        return list(dict.fromkeys([*summaries, *unknown, _ONLY_LIKE_THESE]))

    def _what_was_done(self) -> str:
        purpose = self.sections.purpose()
        if not self.training:
            return f"A {self.model_name} was tested on how well it can {purpose}."
        train = self.training.train
        patients = counted(len(set(train.patients) - {""}), "patient")
        whose = f" of {patients}" if train.has_patients else ""
        beside = f", together with {listing(self.covariates)}," if self.covariates else ""
        images = f"{counted(len(train), self.noun)}{whose}{beside}"
        return f"A {self.model_name} was trained on {images} to {purpose}."

    def findings(self) -> list[str]:
        """State the result and the weakest class or site, in sentences that suit a paper."""
        result = [f"On {self.method}, {self.sections.result()}."]
        results = sites.site_sentences(self) if self.by_site else result
        return [*results, *self.sections.weakest(), *self.study.sentences(self)]

    def summary(self) -> list[str]:
        """Say what was trained, how well it did, and what to be careful of."""
        *most, last = (text[0].lower() + text[1:].rstrip(".") for text in self.warnings())
        careful = f"Be careful: {'; '.join([*most, f'and {last}']) if most else last}."
        return [self._what_was_done(), " ".join(self.findings()), careful]

    def _tables_by_chapter(self, intervals: bool = True) -> Iterator[tuple[Chapter, Table]]:
        sections = self.sections
        scores = [
            score_tables.overall_table(self, self.baseline),
            *sections.class_tables(intervals),
        ]
        by_chapter = {
            Chapter.SITES: [sites.sites_table(self)] if self.by_site else [],
            Chapter.SCORES: scores,
            Chapter.CALIBRATION: sections.calibration_tables(),
            Chapter.SUBGROUPS: list(score_tables.subgroup_tables(self)),
            Chapter.ROBUSTNESS: list(score_tables.robustness_tables(self)),
        }
        yield from ((chapter, table) for chapter, some in by_chapter.items() for table in some)
        yield from self.study.tables(self)

    def tables(self, intervals: bool = True) -> list[Table]:
        """List the tables of scores. Without `intervals`, the wide ones fit a terminal."""
        return [table for _, table in self._tables_by_chapter(intervals)]

    @functools.cached_property
    def plots(self) -> list[Plot]:
        plots, training = [*self.sections.plots(), *self.study.plots(self)], self.training
        if self.by_site:
            plots.append(sites.forest_plot(self))
        if training and any(training.histories):
            metric = self.task.training_metric
            reported = self.scores[metric].value
            plots.append(training_plot(training.histories, training.watched, metric, reported))
        return plots

    def as_dict(self) -> Recorded:
        record = {**super().as_dict(), **self.study.as_dict(self)}
        record["scored_at"] = self.scored_at.isoformat()
        if self.training:
            record["training_images"] = len(self.training.train)
        return cast(Recorded, record)

    def write_figures(self, folder: PathLike, overwrite: bool = False) -> None:
        """Write each figure as a PDF of its own, with its numbers as CSV."""
        write_plots(Path(folder), self.plots, overwrite)

    def write_columns(self, path: PathLike, overwrite: bool = False) -> None:
        """Write each image's path, its digest and its other cells in the table, for `compare`."""
        columns = [self.split.names(), image_ids(self.split), *self.split.columns.values()]
        with replacing(path, overwrite):
            write_csv(path, ["path", "digest", *self.split.columns], zip(*columns, strict=True))

    def _rule_text(self) -> str:
        if self.folds is None:
            return " ".join(self.rule)
        part = "site" if self.by_site else "fold"
        own = f"Each {part} was scored with a rule that was made in the same way, without it."
        return " ".join(["This is the saved model's rule.", *self.rule, own])

    def _repr_html_(self) -> str:
        page = Page(self.sections.title)
        page.opening([self._what_was_done(), *self.findings()], [*self.warnings(), NOT_A_DEVICE])
        page.text(self._rule_text())
        for table in self.tables():
            page.table(table)
        page.notes(self.notes)
        return page.render()

    def write_report(
        self, path: PathLike, shareable: bool = False, overwrite: bool = False
    ) -> None:
        """Write the page. A shareable one holds no image of the data and no path.

        Without `overwrite`, a file is replaced only if we wrote it and it is unchanged.
        """
        page, tables = Page(self.sections.title), list(self._tables_by_chapter())
        for chapter in Chapter:
            figures = [
                (plot.figure, plot.caption) for plot in self.plots if plot.chapter is chapter
            ]
            own_tables = [table for place, table in tables if place is chapter]
            if chapter is Chapter.SUMMARY:
                page.links()
                sentences = [self._what_was_done(), *self.findings()]
                page.opening(sentences, [*self.warnings(), NOT_A_DEVICE], figures)
            elif chapter is Chapter.MISTAKES:
                self._add_mistakes(page, shareable)
            elif chapter is Chapter.DATA:
                self._add_data(page, own_tables, shareable)
            elif chapter is Chapter.TRAINING and self.training:
                settings = Table("", ["Setting", "Value"], list(self.training.settings.items()))
                page.chapter(chapter, figures, [settings])
            elif figures or own_tables:
                rule = self._rule_text() if chapter is Chapter.SCORES else ""
                page.chapter(chapter, figures, own_tables, rule)
        with replacing(path, overwrite) as file:
            page.write(file)

    def _add_data(self, page: Page, tables: Sequence[Table], shareable: bool) -> None:
        page.chapter(Chapter.DATA)
        if self.training and self.split.files is not None:
            page.text(
                "To find wrong labels and choose which images to label next, run zach-keras "
                "review on this run's folder."
            )
        page.notes([*self.notes, *self.cautions()], shareable)
        if training := self.training:
            facts = training.inspection.facts(whole=not shareable)
            tables = [*tables, classes_table(training.inspection), Table("", [], [*facts.items()])]
        for table in tables:
            page.table(table)
        if not shareable:
            shown = training.train if training else self.split
            add_samples(page, shown, self.class_names, _SAMPLES_A_CLASS)

    def _add_mistakes(self, page: Page, shareable: bool) -> None:
        split, paths, told = self.split, self.split.names(), self.sections.caption
        wrong = self.worst_mistakes(len(split))
        shown, rest = np.split(wrong, [0 if shareable else _SHOWN_MISTAKES])

        def lines(row: int) -> list[str]:
            site = [] if self.sites is None else [f"Site: {self.sites[row]}"]
            truth, answer = told(split.labels, row), told(self.predictions, row)
            return [f"True: {truth}", f"Predicted: {answer}", *site, paths[row]]

        def picture(row: int) -> np.ndarray:
            image = None
            if split.files is not None and self.decoding:
                image = original(split.files[row], self.decoding, _SHOWN_SIDE)
            return split.kind.thumbnail(split.images[row]) if image is None else image

        if not (sentence := self.sections.mistakes_shown(len(shown), len(wrong))):
            return
        page.chapter(Chapter.MISTAKES, text=sentence)
        page.gallery(([picture(row)], lines(row)) for row in shown)
        if len(rest) and not shareable:
            listed = rest[:_LISTED_MISTAKES]
            which = "other" if len(listed) == len(rest) else "next"
            heading = f"The {which} {len(listed)}. predictions.csv has every {self.noun}'s answer."
            page.details("\n".join([heading, *("; ".join(lines(row)) for row in listed)]))

    def _origins(self) -> dict[str, list[object]]:
        folds = [""] * len(self.split) if self.folds is None else self.folds.tolist()
        return {"patient": self.split.patients.tolist(), "fold": folds}

    def write_predictions(self, path: PathLike, overwrite: bool = False) -> None:
        """Write the columns of `predict`, then the truth, `patient` and `fold`."""
        split = self.split
        predictions = Predictions(
            split.names(), self.task, self.outputs, self.predictions, masks=split.masks
        )
        truth = self.task.texts(split.labels)
        predictions.write_csv(path, truth, more=self._origins(), overwrite=overwrite)

    def write_review(self, path: PathLike) -> None:
        """List every image, starting with the label that is most likely wrong."""
        suggested = dict(answers_of(self.task).review_columns(self.split.labels, self.evidence))
        columns: dict[str, Any] = {"path": self.split.names(), **suggested, **self._origins()}
        if any(masks := self.split.masks):
            columns["mask"] = masks
        rows = ([column[row] for column in columns.values()] for row in self.by_doubt())
        write_csv(path, ["rank", *columns], ([rank, *row] for rank, row in enumerate(rows, 1)))
