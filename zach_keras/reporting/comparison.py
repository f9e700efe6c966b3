"""Runs beside one another, and beside readers, on the same images."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..evaluation.assessment import CLASS_METRICS, Assessment, plain
from ..evaluation.intervals import Difference, Estimate
from ..evaluation.metrics import RISK_TITLES, TITLES
from ..evaluation.readers import ReaderPoint
from ..files import write_json
from ..notes import Note, Severity
from ..outputs import replacing
from ..runs.record import without_nan
from ..runs.train_folder import FIGURES
from . import fonts, style
from .page import Page
from .plots import Plot, write_plots
from .score_tables import PAIRED_NOTE, difference_cells, sections_of
from .sections import in_prose, p_in_prose
from .tables import Table

_TITLES = CLASS_METRICS | TITLES | RISK_TITLES | {
    "sensitivity": "Sensitivity at the reader's specificity",
    "own_sensitivity": "Sensitivity at each one's own threshold",
    "own_specificity": "Specificity at each one's own threshold",
}  # fmt: skip
_MOST_CURVES = 12


class Run(NamedTuple):
    """A run on the shared images. `labels` is its number of training images, if that is known."""

    name: str
    assessment: Assessment
    labels: int | None


@dataclasses.dataclass(frozen=True, eq=False)
class Pair:
    """Two runs, or a run and a reader, on the same images.

    Attributes:
        names: The names of both.
        assessments: The assessments of both.
        scores: For each score's name, the estimates of both.
        differences: For each score's name, the first minus the second.
        points: For a reader, each cut of their grades.
        cut: The cut of a reader's grades that was named beforehand, such as "≥ 4a".
    """

    names: tuple[str, str]
    assessments: tuple[Assessment, Assessment]
    scores: Mapping[str, tuple[Estimate, Estimate]]
    differences: Mapping[str, Difference]
    points: Sequence[ReaderPoint] = ()
    cut: str = ""

    @classmethod
    def of(
        cls, names: tuple[str, str], first: Assessment, second: Assessment, metrics: Sequence[str]
    ) -> "Pair":
        scores = {name: (first.scores[name], second.scores[name]) for name in metrics}
        return cls(names, (first, second), scores, first.minus(second, metrics))

    @property
    def images(self) -> int:
        return len(self.assessments[0].split)

    @property
    def metric(self) -> str:
        return next(iter(self.scores))

    @functools.cached_property
    def by_site(self) -> dict[str, "Pair"]:
        """The first score at each site."""
        first, second = (one.by_site for one in self.assessments)
        return {s: Pair.of(self.names, first[s], second[s], [self.metric]) for s in first}

    def sentence(self) -> str:
        form, difference = (
            sections_of(self.assessments[0]).number_format,
            self.differences[self.metric],
        )
        first, second = (in_prose(score, form) for score in self.scores[self.metric])
        within = ", averaged within sites," if self.by_site else ""
        title = _TITLES[self.metric]
        title = title if title.isupper() else title.lower()
        sentence = (
            f"The {title}{within} was {first} for {self.names[0]} and {second} for "
            f"{self.names[1]}, a difference of {in_prose(difference, form)}"
            f"{p_in_prose(difference.p)}."
        )
        if not self.cut:
            return sentence
        ours, theirs = (in_prose(score, ".0%") for score in self.scores["sensitivity"])
        return (
            f"{sentence} At the specificity of {self.names[1]} {self.cut}, the sensitivities were "
            f"{ours} and {theirs}{p_in_prose(self.differences['sensitivity'].p)}."
        )

    def _row(self, title: str, metric: str) -> list[str]:
        return [title, *map(str, self.scores[metric]), *difference_cells(self.differences[metric])]

    def tables(self, labels: Sequence[int | None] = ()) -> list[Table]:
        first, second = self.names
        rows = [["Training labels", *(f"{n:,}" if n else "" for n in labels), "", ""]] * any(labels)
        for site, pair in self.by_site.items():
            rows.append(pair._row(f"{_TITLES[self.metric]} at {site}", self.metric))
        within = ", mean over sites" if self.by_site else ""
        rows += [self._row(_TITLES[metric] + within, metric) for metric in self.scores]
        title = f"{first} and {second} {self.cut}".strip() + f", on {self.images} images"
        header = ["Score", first, second, f"{first} minus {second}", "p"]
        tables = [Table(title, header, rows, PAIRED_NOTE)]
        if len(self.points) > 1:
            header = ["Cut", "Specificity", "Reader's sensitivity", "Model's sensitivity"]
            rows = [
                [point.cut, *map(str, point[1:4]), *difference_cells(point.difference)]
                for point in self.points
            ]
            title = f"{first} at the specificity of each cut of {second}"
            tables.append(Table(title, [*header, "Model minus reader", "p"], rows))
        return tables

    def as_dict(self) -> dict[str, Any]:
        def plainly(value: Any) -> Any:
            return value if isinstance(value, str) else value._asdict()

        sides = (plain({name: both[side] for name, both in self.scores.items()}) for side in (0, 1))
        record = {
            "names": self.names,
            "cut": self.cut or None,
            "images": self.images,
            "scores": dict(zip("ab", sides, strict=True)),
            "differences": {name: value._asdict() for name, value in self.differences.items()},
            "reader": [{k: plainly(v) for k, v in p._asdict().items()} for p in self.points],
        }
        sites = {site: pair.as_dict() for site, pair in self.by_site.items()}
        return record | ({"sites": sites} if sites else {})


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """Any number of runs and readers, on the test images that the runs share.

    `names`, `images`, `scores`, `differences` and `points` are those of the first two runs, or of
    a lone run and its first reader. A difference is the first minus the second.

    Attributes:
        runs: Each run, in the order given.
        readers: Each run beside each reader.
        changed_labels: The number of shared images on whose label the runs differ.
        notes: What a reader of the comparison should know.
    """

    runs: Sequence[Run]
    readers: Sequence[Pair] = ()
    changed_labels: int = 0
    notes: tuple[Note, ...] = ()

    def _pair(self, first: Run, second: Run) -> Pair:
        metrics = first.assessment.task.compared
        return Pair.of((first.name, second.name), first.assessment, second.assessment, metrics)

    @functools.cached_property
    def _main(self) -> Pair:
        return self._pair(*self.runs[:2]) if len(self.runs) > 1 else self.readers[0]

    @functools.cached_property
    def gains(self) -> list[Pair]:
        """Subtract the first run's score from each later run's."""
        return [self._pair(run, self.runs[0]) for run in self.runs[1:]]

    @property
    def names(self) -> tuple[str, str]:
        return self._main.names

    @property
    def images(self) -> int:
        return self._main.images

    @property
    def scores(self) -> Mapping[str, tuple[Estimate, Estimate]]:
        return self._main.scores

    @property
    def differences(self) -> Mapping[str, Difference]:
        return self._main.differences

    @property
    def points(self) -> Sequence[ReaderPoint]:
        return self._main.points

    def sentences(self) -> list[str]:
        """State the results, in sentences that suit a paper."""
        if len(self.runs) == 1:
            return [pair.sentence() for pair in self.readers]
        ends = self._main if len(self.runs) == 2 else self.gains[-1]
        opening = f"{len(self.runs)} runs were scored on the same {self.images:,} test images."
        return [opening, *(pair.sentence() for pair in (ends, *self.readers))]

    def _runs_table(self) -> Table:
        first, task = self.runs[0], self.runs[0].assessment.task
        metrics = list(dict.fromkeys([task.compared[0], task.headline]))
        rows = []
        for run, gain in zip(self.runs, [None, *self.gains], strict=True):
            rows.append([run.name, f"{run.labels:,}" if run.labels else ""])
            for metric in metrics:
                change = difference_cells(gain.differences[metric]) if gain else ["", ""]
                rows[-1] += [str(run.assessment.scores[metric]), *change]
        scores = (cell for name in metrics for cell in (TITLES[name], f"Minus {first.name}", "p"))
        title = f"{len(self.runs)} runs, on {self.images} images"
        table = Table(title, ["Run", "Training labels", *scores], rows, PAIRED_NOTE)
        return table.without_empty_columns()

    def tables(self) -> list[Table]:
        tables = [self._runs_table()] if len(self.runs) > 2 else []
        if len(self.runs) == 2:
            tables = self._main.tables([run.labels for run in self.runs])
        return tables + [table for pair in self.readers for table in pair.tables()]

    @style.house_style()
    def _labels_plot(self) -> Plot:
        """Runs are placed by their number of labels if those differ, and else in their order."""
        metric, first = self._main.metric, self.runs[0]
        gains = [Difference(0, 0, 0, np.nan), *(pair.differences[metric] for pair in self.gains)]
        scores = pd.DataFrame([run.assessment.scores[metric] for run in self.runs])
        changes = pd.DataFrame(gains)
        counts = [run.labels or 0 for run in self.runs]
        by_labels = all(counts) and len(set(counts)) == len(counts)
        places = np.array(counts if by_labels else range(len(counts)))
        names = fonts.class_labels([run.name for run in self.runs], 16)
        figure, panels = style.panels(2, columns=1, width=4.4, height=2.1)
        titles = TITLES[metric], f"Minus {names[0]}"
        for axes, table, title in zip(panels, (scores, changes), titles, strict=True):
            order = places.argsort()
            axes.vlines(places, table.low, table.high, style.COLOURS[0])
            axes.plot(places[order], table.value[order], "o-" if by_labels else "o", linewidth=1)
            axes.set(ylabel=title, xlabel="Training labels" if by_labels else "", xmargin=0.15)
            if not by_labels:
                ticks = [
                    f"{name}\n{n:,} labels" if n else name
                    for name, n in zip(names, counts, strict=True)
                ]
                axes.set_xticks(places, ticks, fontsize=8, rotation=45 * (len(ticks) > 4))
            elif len(counts) <= 6:
                axes.set_xticks(places)
        panels[1].axhline(0, color="0.6", linewidth=0.8)
        runs = pd.DataFrame(
            [(run.name, run.labels) for run in self.runs], columns=["run", "labels"]
        )
        numbers = pd.concat([runs, scores, changes.add_prefix("difference_")], axis=1)
        caption = (
            f"Above, each run's {TITLES[metric]} with its 95% CI. Below, its paired difference "
            f"from {first.name}."
        )
        return Plot("score-by-labels", figure, caption, numbers)

    def plots(self) -> list[Plot]:
        plots = [self._labels_plot()] if len(self.runs) > 1 else []
        rivals = {run.name: run.assessment for run in self.runs}
        sections = sections_of(self.runs[0].assessment)
        if len(self.runs) > 1 and len(rivals) <= _MOST_CURVES:
            plots.append(sections.plot_beside(rivals))
        # A reader is drawn beside the last run, on the images that they read.
        for pair in self.readers:
            if pair.names[0] == self.runs[-1].name:
                plot = sections.plot_beside(dict(zip(pair.names, pair.assessments, strict=True)))
                taken = sum(other.name.startswith(plot.name) for other in plots)
                plots.append(plot._replace(name=f"{plot.name}-{taken + 1}") if taken else plot)
        return plots

    def as_dict(self) -> dict[str, Any]:
        runs = [
            {
                "name": run.name,
                "labels": run.labels,
                "scores": plain(
                    {n: run.assessment.scores[n] for n in run.assessment.task.compared}
                ),
                "minus_first": gain.as_dict()["differences"] if gain else None,
            }
            for run, gain in zip(self.runs, [None, *self.gains], strict=True)
        ]
        return self._main.as_dict() | {
            "runs": runs,
            "readers": [pair.as_dict() for pair in self.readers],
            "changed_labels": self.changed_labels,
            "notes": self.notes,
        }

    def _page(self, plots: Sequence[Plot]) -> Page:
        page, figures = Page("Comparison"), [(plot.figure, plot.caption) for plot in plots]
        warnings = [note.summary for note in self.notes if note.severity > Severity.INFO]
        page.opening(self.sentences(), warnings, figures[:1])
        for table in self.tables():
            page.table(table)
        page.figures(figures[1:])
        page.heading("Notes")
        page.notes(self.notes)
        return page

    def _repr_html_(self) -> str:
        return self._page([]).render()

    def write(self, folder: Path, overwrite: bool = False) -> None:
        """Write `comparison.json`, `comparison.html`, and each figure with its numbers."""
        plots = self.plots()
        record, page = folder / "comparison.json", folder / "comparison.html"
        with replacing(record, overwrite), replacing(page, overwrite):
            write_plots(folder / FIGURES, plots, overwrite)
            write_json(record, without_nan(self.as_dict()))
            self._page(plots).write(page)
