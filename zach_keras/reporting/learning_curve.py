"""The table and the figure of a learning curve."""

import numpy as np
import pandas as pd

from ..evaluation.intervals import Estimate
from ..evaluation.learning_curve import LearningCurve
from ..evaluation.metrics import TITLES
from . import style
from .plots import Chapter, Plot
from .tables import Table


def curve_table(curve: LearningCurve, unit: str) -> Table:
    sizes = [*(f"{size:.0f}" for size in curve.sizes), f"{2 * curve.sizes[-1]:.0f}, projected"]
    rows = list(zip(sizes, map(str, [*curve.scores, curve.doubled]), strict=True))
    note = (
        f"Twice the data would probably give {curve.doubled.value:.3f}, if the error goes on "
        f"falling by a power law. {4 * curve.tested} test {unit} would halve the intervals."
    )
    return Table("Learning curve", [f"Training {unit}", TITLES[curve.metric]], rows, note)


@style.house_style()
def curve_plot(curve: LearningCurve, unit: str) -> Plot:
    numbers = pd.DataFrame([*curve.scores, curve.doubled], columns=list(Estimate._fields))
    numbers.insert(0, unit, sizes := np.array([*curve.sizes, 2 * curve.sizes[-1]]))
    numbers["projected"] = [0] * len(curve.sizes) + [1]
    figure, (axes,) = style.panels(1, width=4.2, height=3.4)
    axes.plot(between := np.geomspace(sizes[0], sizes[-1]), curve.fitted(between), ":", color="0.5")
    colours = [style.COLOURS[flag] for flag in numbers.projected]
    axes.vlines(sizes, numbers.low, numbers.high, colours)
    axes.scatter(sizes, numbers.value, 22, colours, zorder=3)
    axes.set(xscale="log", xlabel=f"Training {unit}", ylabel=TITLES[curve.metric])
    axes.set_xticks(sizes, [f"{size:.0f}" for size in sizes])
    axes.minorticks_off()
    return Plot(
        "learning-curve",
        figure,
        "The learning curve. The last point is projected.",
        numbers,
        Chapter.LEARNING_CURVE,
    )
