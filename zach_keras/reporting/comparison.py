"""Two models, or a model and a reader, on the same images."""

import dataclasses
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..evaluation import curves
from ..evaluation.curves import BinaryTarget
from ..evaluation.intervals import Difference, Estimate
from ..evaluation.readers import ReaderPoint
from ..files import write_json
from ..outputs import replacing
from ..runs.record import without_nan
from ..runs.train_folder import FIGURES
from . import class_figures, style
from .page import Page
from .plots import Plot, write_plots
from .study import differences_table
from .tables import Table


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """A beside B.

    Attributes:
        names: Of both.
        scores: By score, those of A and of B.
        differences: By score, A minus B: `value`, `low`, `high` and `p`.
        curves: By name, what is drawn of each.
        points: For a reader, each cut of their grades.
    """

    names: tuple[str, str]
    images: int
    scores: Mapping[str, tuple[Estimate, Estimate]]
    differences: Mapping[str, Difference]
    curves: Mapping[str, BinaryTarget | np.ndarray]
    notes: tuple[str, ...] = ()
    points: Sequence[ReaderPoint] = ()

    def tables(self) -> list[Table]:
        rows = {name: [*pair, self.differences[name]] for name, pair in self.scores.items()}
        title = f"A, {self.names[0]}, and B, {self.names[1]}, on {self.images} images"
        tables = [differences_table(title, ["A", "B", "A less B", "p"], rows)]
        if self.points:
            header = [
                "Specificity",
                "Reader's sensitivity",
                "Model's sensitivity",
                "Model less reader",
                "p",
            ]
            rows = {point.cut: list(point[1:]) for point in self.points}
            cuts = differences_table("The model at the reader's specificity", header, rows)
            tables.append(dataclasses.replace(cuts, header=["Positive from", *header]))
        return tables

    @style.house_style()
    def plot(self) -> Plot:
        """ROC curves; or for numbers, the share of errors below each size."""

        def draw(axes: Axes, curve: pd.DataFrame, name: str, look: dict[str, Any]) -> Any:
            if "error" in curve:
                return axes.step(curve.error, curve.share, where="post", **look)
            marked = look | {"marker": "o", "ms": 4} if self.points and len(curve) < 15 else look
            return class_figures.draw_roc(axes, curve, marked, band=False)

        tables = {}
        for name, curve in self.curves.items():
            if isinstance(curve, BinaryTarget):
                tables[name], labels = curves.roc_curve(curve), ("1 - specificity", "Sensitivity")
            else:
                shares = np.arange(1, len(curve) + 1) / len(curve)
                tables[name] = pd.DataFrame({"error": np.sort(curve), "share": shares})
                labels = ("Absolute error", "Share of images within it")
        figure, numbers = class_figures.curves_figure(
            tables, draw, xlabel=labels[0], ylabel=labels[1]
        )
        return Plot("comparison", figure, "Both on the same images.", numbers)

    def as_dict(self) -> dict[str, Any]:
        def plainly(value: Any) -> Any:
            return value if isinstance(value, str) else value._asdict()

        sides = (
            {name: pair[side]._asdict() for name, pair in self.scores.items()} for side in (0, 1)
        )
        return {
            "names": self.names,
            "images": self.images,
            "scores": dict(zip("ab", sides, strict=True)),
            "differences": {name: value._asdict() for name, value in self.differences.items()},
            "reader": [
                {k: plainly(v) for k, v in point._asdict().items()} for point in self.points
            ],
            "notes": self.notes,
        }

    def _page(self, plots: Sequence[Plot]) -> Page:
        page = Page("Comparison")
        for table in self.tables():
            page.table(table)
        page.figures((plot.figure, plot.caption) for plot in plots)
        for note in self.notes:
            page.details(note)
        return page

    def _repr_html_(self) -> str:
        return self._page([]).render()

    def write(self, folder: Path, overwrite: bool = False) -> None:
        """`comparison.json`, `comparison.html`, and the figure with its numbers."""
        plots = [self.plot()] if self.curves else []
        record, page = folder / "comparison.json", folder / "comparison.html"
        with replacing(record, overwrite), replacing(page, overwrite):
            write_plots(folder / FIGURES, plots, overwrite)
            write_json(record, without_nan(self.as_dict()))
            self._page(plots).write(page)
