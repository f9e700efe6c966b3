"""The tables and the figure of `benchmarks.robustness`."""

from collections.abc import Sequence

import pandas as pd
from matplotlib.figure import Figure

from zach_keras.errors import InputError
from zach_keras.evaluation.corruptions import CLEAN
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table

from ..measures.attacks import STEPS
from ..measures.robustness import COLUMNS


def as_frame(rows: Sequence[tuple]) -> pd.DataFrame:
    """Average over seeds, with a row a data set, corruption and severity, and a column a model."""
    if not rows:
        raise InputError("No run has kept its model. Run them again without --discard-models.")
    frame = pd.DataFrame(rows, columns=COLUMNS)
    return frame.pivot_table("score", ["dataset", "corruption", "severity"], "model", sort=False)


def tables(scores: pd.DataFrame) -> dict[str, Table]:
    complete = scores.dropna(axis=1)
    note = "Means over seeds, severities and data sets."
    if left_out := [name for name in scores if name not in complete]:
        note += f" Left out, since they lack a data set: {', '.join(left_out)}."

    def table(title: str, values: pd.DataFrame, digits: int) -> Table:
        means = values.groupby("corruption", sort=False).mean().T
        rows = [[name, *(f"{v:.{digits}f}" for v in row)] for name, row in means.iterrows()]
        return Table(title, ["Model", *means], rows, note)

    ranks = complete.rank(axis=1, ascending=False)
    return {
        "robustness-scores": table("Main score", complete, 3),
        "robustness-ranks": table("Mean rank, where 1 is best", ranks, 1),
    }


@style.house_style()
def figure(scores: pd.DataFrame) -> Figure:
    """Plot scores against severity. Each line starts from the clean score."""
    sets = scores.index.unique("dataset")
    names = [name for name in scores.index.unique("corruption") if name != CLEAN]
    drawn = Figure((1.5 * len(names) + 2, 1.7 * len(sets) + 0.6), layout="constrained")
    grid = drawn.subplots(len(sets), len(names), sharex="col", sharey=True, squeeze=False)
    for row, dataset in zip(grid, sets, strict=True):
        own = scores.xs(dataset)
        for axes, name in zip(row, names, strict=True):
            line = pd.concat([own.xs(CLEAN), own.xs(name)])
            for index, model in enumerate(scores):
                axes.plot(line.index, line[model], label=model, ms=3, **style.point_style(index))
            axes.set(xticks=line.index, ylim=(0, 1))
        row[0].set_ylabel(style.short(dataset, 22))
    for top, bottom, name in zip(grid[0], grid[-1], names, strict=True):
        top.set_title(name)
        bottom.set_xlabel("Levels of 255" if name in STEPS else "Severity")
    style.shared_legend(drawn)
    return drawn
