"""A figure with its numbers."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from ..files import write_csv
from ..outputs import replacing
from . import style


class Plot(NamedTuple):
    """`name` is that of its files. One that is not `on_page` is only written to those."""

    name: str
    figure: Figure
    caption: str
    numbers: pd.DataFrame
    on_page: bool = True


def write_plots(folder: Path, plots: Iterable[Plot], overwrite: bool) -> None:
    """Each as a PDF, with its numbers as CSV."""
    for plot in plots:
        with replacing(folder / f"{plot.name}.pdf", overwrite) as path:
            style.save(plot.figure, path)
        cells = plot.numbers.astype(object).where(plot.numbers.notna(), None)
        with replacing(folder / f"{plot.name}.csv", overwrite) as path:
            write_csv(path, list(cells.columns), cells.itertuples(index=False))
