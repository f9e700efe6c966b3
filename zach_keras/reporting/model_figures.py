"""Figures about one model or one data set."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.layout_probe import LayoutProbe
from ..evaluation.metrics import TITLES
from ..training.checkpoint import History
from . import style
from .plots import Chapter, Plot


@style.house_style()
def training_plot(fits: Sequence[History], watched: str, metric: str, reported: float) -> Plot:
    """Draw each fit, on its training batches and on the images that it was watched on.

    `reported` is the table's value of the metric. It takes the place of the last watched point.
    """
    epochs = [{"fit": n, **epoch} for n, history in enumerate(fits, 1) for epoch in history]
    numbers = pd.DataFrame(epochs).reindex(
        columns=["fit", "epoch", "loss", metric, "val_loss", f"val_{metric}"]
    )
    is_last = numbers.epoch == numbers.epoch.groupby(numbers.fit).transform("max")
    numbers.loc[is_last, f"val_{metric}"] = np.nan
    numbers.loc[is_last, f"reported_{metric}"] = reported
    figure, panels = style.panels(2, extra=1.8)
    for axes, name in zip(panels, ("loss", metric), strict=True):
        for _, fit in numbers.groupby("fit"):
            for colour, key, label in zip(
                style.COLOURS, (name, f"val_{name}"), ("training batches", watched), strict=False
            ):
                if len(points := fit[["epoch", key]].dropna()):
                    axes.plot(points.epoch, points[key], ".-", label=label, color=colour, ms=3)
        axes.set(xlabel="Epoch", ylabel=TITLES.get(name, name.capitalize()))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.plot(numbers.epoch.max(), reported, "*", color="black", ms=9, label="as in the table")
    style.shared_legend(figure)
    caption = (
        "Training curves. The last weights are kept, and no curve was used to choose them. "
        "Training batches are augmented. The held-out line is the bare network on up to 300 "
        "images, without its calibration and threshold. The star is the finished model."
    )
    return Plot("training", figure, caption, numbers, Chapter.TRAINING)


@style.house_style()
def probe_figure(probe: LayoutProbe) -> Figure:
    figure = Figure((8.4, 3.0), layout="constrained")
    left, right = figure.subfigures(1, 2, squeeze=False, width_ratios=(5, 3))[0]
    grid = left.subplots(2, len(probe.examples[0]))
    for row, images, name in zip(grid, probe.examples, ("Intact", "Shuffled"), strict=True):
        for axes, image in zip(row, images, strict=True):
            style.show_image(axes, image)
        row[0].text(-0.1, 0.5, name, transform=row[0].transAxes, ha="right", va="center")
    axes = right.subplots()
    for index, (value, low, high) in enumerate((probe.intact, probe.shuffled)):
        axes.bar(index, value, 0.6, color=style.COLOURS[index])
        axes.vlines(index, low, high, color="black")
    axes.axhline(probe.chance, color="black", linestyle=":")
    axes.text(1.4, probe.chance, "chance", va="bottom")
    axes.set(ylim=(0, 1.02), xlim=(-0.5, 2), ylabel="Balanced accuracy")
    axes.set_title(f"Difference {probe.difference}", fontsize=9)
    axes.set_xticks([0, 1], ["Intact", "Shuffled"])
    figure.suptitle(probe.conclusion)
    return figure
