"""Figures about one model or one data set."""

from collections.abc import Sequence

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..evaluation.layout_probe import LayoutProbe
from ..evaluation.metrics import TITLES
from ..training.checkpoint import History
from . import style


@style.house_style()
def learning_curves(fits: Sequence[History], watched: str, metric: str) -> Figure:
    """One line for each fit, on its training batches and on the images that it was watched on."""
    figure, panels = style.panels(2, extra=1.8)
    for axes, name in zip(panels, ("loss", metric), strict=True):
        for history in fits:
            for index, (key, label) in enumerate(
                ((name, "training batches"), (f"val_{name}", watched))
            ):
                if points := [(epoch["epoch"], epoch[key]) for epoch in history if key in epoch]:
                    axes.plot(
                        *zip(*points, strict=True),
                        ".-",
                        label=label,
                        color=style.COLOURS[index],
                        ms=3,
                    )
        axes.set(xlabel="Epoch", ylabel=TITLES.get(name, name.capitalize()))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.shared_legend(figure)
    return figure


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
