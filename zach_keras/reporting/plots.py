"""A figure with its numbers, and its place in a report."""

import enum
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from ..files import write_csv
from ..outputs import replacing
from . import style


class Chapter(enum.StrEnum):
    """The parts of a report, in their order. Each value is a heading."""

    SUMMARY = "Summary"
    SITES = "Sites"
    MISTAKES = "Worst mistakes"
    SCORES = "Scores"
    CALIBRATION = "Calibration"
    COVARIATES = "Clinical variables"
    SUBGROUPS = "Subgroups"
    ROBUSTNESS = "Robustness"
    LEARNING_CURVE = "Learning curve"
    DATA = "Data"
    TRAINING = "Training"


class Plot(NamedTuple):
    """A figure.

    Attributes:
        name: The stem of its files.
        figure: The drawing.
        caption: What it shows, in a paper's words.
        numbers: What was drawn, for its CSV file.
        chapter: Where a report shows it, or None if it is only written to its files.
    """

    name: str
    figure: Figure
    caption: str
    numbers: pd.DataFrame
    chapter: Chapter | None = None


def write_plots(folder: Path, plots: Iterable[Plot], overwrite: bool) -> None:
    """Write each figure as a PDF, with its numbers as CSV."""
    for plot in plots:
        with replacing(folder / f"{plot.name}.pdf", overwrite) as path:
            style.save(plot.figure, path)
        cells = plot.numbers.astype(object).where(plot.numbers.notna(), None)
        with replacing(folder / f"{plot.name}.csv", overwrite) as path:
            write_csv(path, list(cells.columns), cells.itertuples(index=False))
