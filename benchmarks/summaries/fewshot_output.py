"""What `benchmarks.fewshot` prints and draws when its runs are done."""

import shutil
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from zach_keras.evaluation.metrics import TITLES
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table

from ..runs.folder import RunFolder
from ..runs.groups import Group, group_results
from .score_tables import by_data, data_key, labels_of, score_table

_TUNED = (
    "This protocol is not our best: on a part of PathMNIST, --recipe tuned gave a macro-F1 of "
    "0.84 where the paper's gave 0.35."
)
"""These figures come from docs/results/tuned.md and docs/results/zach-vit.md."""


@style.house_style()
def shots_figure(groups: Sequence[Group]) -> Figure | None:
    """Score against images a class, for the data sets that were run at several."""
    groups = [group for group in groups if group["settings"]["shots"]]
    label_of = dict(zip(map(id, groups), labels_of(groups), strict=True))
    order = list(dict.fromkeys(label_of.values()))
    sets = {
        title: members
        for title, members in by_data(groups).items()
        if len({group["settings"]["shots"] for group in members}) > 1
    }
    if not sets:
        return None
    figure, panels = style.panels(len(sets), extra=0.7 + 0.07 * max(map(len, order)))
    for axes, (title, members) in zip(panels, sets.items(), strict=True):
        members = sorted(members, key=lambda group: group["settings"]["shots"])
        for index, label in enumerate(order):
            if line := [group for group in members if label_of[id(group)] == label]:
                axes.errorbar(
                    [group["settings"]["shots"] for group in line],
                    [group.mean() for group in line],
                    [np.std(g.scores(), ddof=1) if len(g.seeds) > 1 else 0 for g in line],
                    label=label,
                    capsize=2,
                    **style.point_style(index),
                )
        shots = sorted({group["settings"]["shots"] for group in members})
        axes.set(xscale="log", xlabel="Images a class", title=title)
        axes.set_ylabel(f"{TITLES[members[0].first.metric]} (mean ± std)")
        axes.set_xticks(shots, map(str, shots))
        axes.minorticks_off()
    style.shared_legend(figure)
    return figure


def _show_to_fit(table: Table) -> None:
    """Print a table. One too wide for the terminal is turned on its side, a few runs at a time."""
    room = shutil.get_terminal_size((10_000, 0)).columns
    if (
        sum(max(map(len, cells)) + 2 for cells in zip(table.header, *table.rows, strict=True))
        < room
    ):
        table.show()
        return
    step = max(1, (room - 27) // (2 + max(len(cell) for row in table.rows for cell in row)))
    for start in range(0, len(table.rows), step):
        header, *rows = zip(table.header, *table.rows[start : start + step], strict=True)
        Table(table.title, header, rows, table.note * (start + step >= len(table.rows))).show()


def show_results(groups: Sequence[Group], out: Path) -> None:
    """Print the groups, with the `logreg` floor of the same data if the folder has it."""

    def task(group: Group) -> tuple:
        return (*data_key(group), group["settings"]["shots"])

    floored = {task(group) for group in groups if group["model"] == "logreg"}
    wanted = {task(group) for group in groups} - floored
    stored = group_results(r for r in RunFolder(out).results() if r["model"] == "logreg")
    floors = {task(group): group for group in stored if task(group) in wanted}
    groups = [*groups, *floors.values()]
    for title, members in by_data(groups).items():
        _show_to_fit(score_table(title, members))
    if wanted - set(floors):
        print("Run again with --model logreg to add the baseline: logistic regression on pixels.")
    if figure := shots_figure(groups):
        style.save(figure, out / "learning-curve.png", out / "learning-curve.pdf")
        print(f"Learning curve: {out / 'learning-curve.png'}")
    if groups and not any(group["recipe"] == "tuned" for group in groups):
        print(_TUNED)
