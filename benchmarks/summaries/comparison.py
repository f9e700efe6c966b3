"""Models side by side over data sets: the ZACH-ViT paper's figures and rank tests."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from zach_keras.common import ceil_div
from zach_keras.evaluation.intervals import Estimate
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table

from ..grids import papers
from ..runs.groups import Group
from .ranks import ALPHA, Ranking
from .score_tables import INTERVALS, by_data, labels_of
from .timing import Timing


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Groups at one number of shots, by data set and then by model label."""

    cells: dict[str, dict[str, Group]]

    @classmethod
    def of(cls, groups: Sequence[Group]) -> "Comparison":
        label = dict(zip(map(id, groups), labels_of(groups), strict=True))
        sets = by_data(groups).items()
        return cls({title: {label[id(g)]: g for g in members} for title, members in sets})

    @property
    def models(self) -> dict[str, Group]:
        return {label: group for row in self.cells.values() for label, group in row.items()}

    def scores(self) -> pd.DataFrame:
        """Tabulate data sets by models. A model that lacks one of a set's seeds gets NaN."""
        means = {}
        for title, row in self.cells.items():
            seeds = {seed for group in row.values() for seed in group.seeds}
            means[title] = {k: g.mean() for k, g in row.items() if set(g.seeds) == seeds}
        return pd.DataFrame(list(means.values()), list(means), list(self.models), dtype=float)

    def complete(self) -> pd.DataFrame:
        """The models that have a score on every data set. Nothing is imputed."""
        return self.scores().dropna(axis=1)

    def scratch(self, labels: Sequence[str]) -> list[str]:
        models = self.models
        return [
            k for k in labels if models[k]["weights"] == "random" and models[k]["model"] != "logreg"
        ]

    def differences(self, title: str) -> Table | None:
        row = self.cells[title]
        rows = [
            [first, second, str(len(set(row[first].seeds) & set(row[second].seeds))), str(found)]
            for first in sorted(row, key=lambda label: -row[label].mean())
            for second in row
            if (row[first].mean(), first) > (row[second].mean(), second)
            and (found := row[first].difference(row[second]))
        ]
        note = "Paired by test image and shared seed; not corrected for multiplicity."
        header = ["Model", "Minus", "Seeds", "Difference (95% interval)"]
        return Table(f"Differences on {title}", header, rows, note + INTERVALS) if rows else None

    def costs(self, timings: Mapping[str, Timing]) -> Table:
        rows = [
            [
                title,
                label,
                f"{group['trainable_params']:,}",
                f"{group['params']:,}",
                f"{quoted:.2f}" if (quoted := papers.TABLE_1.get(group["model"])) else "",
                f"{group['model_bytes'] / 1e6:.2f}",
                f"{t.latency_ms:.1f}" if (t := timings.get(group["settings_id"])) else "",
                group["weights"],
            ]
            for title, row in self.cells.items()
            for label, group in row.items()
        ]
        header = ["Data", "Model", "Trainable", "All parameters", "Paper (M, quoted)", "File (MB)"]
        note = "Files hold no optimiser state. Latency: the median for one image, timed alone."
        return Table(
            "Size and latency", [*header, "Latency (ms)", "Started from"], rows, note
        ).without_empty_columns()

    def _scatter(
        self, points: dict[str, dict[str, tuple[float, float]]], xlabel: str
    ) -> Figure | None:
        order = list(self.models)
        if not (points := {title: found for title, found in points.items() if found}):
            return None
        height = max(2.9, 0.22 * len(order) / ceil_div(len(points), 3))
        figure, panels = style.panels(
            len(points), height=height, extra=0.7 + 0.07 * max(map(len, order))
        )
        for axes, (title, found) in zip(panels, points.items(), strict=True):
            for label, point in found.items():
                axes.plot(
                    *point, linestyle="", label=label, **style.point_style(order.index(label))
                )
            low, high = np.log10(
                [min(x for x, _ in found.values()), max(x for x, _ in found.values())]
            )
            axes.set(xscale="log", xlabel=xlabel, ylabel="Main score", title=title)
            axes.set_xlim(10 ** np.floor(low - 0.05), 10 ** np.ceil(high + 0.05))
            axes.xaxis.set_major_formatter(EngFormatter(sep="") if low > 2 else "{x:g}")
            axes.tick_params("x", which="minor", labelbottom=False)
        style.shared_legend(figure)
        return figure

    @style.house_style()
    def efficiency(self, overall: bool) -> Figure | None:
        def size(group: Group) -> float:  # A frozen pretrained extractor counts too.
            return group["trainable_params" if group["weights"] == "random" else "params"]

        points = {
            t: {k: (size(g), g.mean()) for k, g in row.items()} for t, row in self.cells.items()
        }
        if overall:
            means = self.complete().mean()
            title = f"Mean over data sets (n = {len(self.cells)})"
            points = {title: {k: (size(self.models[k]), means[k]) for k in means.index}}
        return self._scatter(points, "Parameters")

    @style.house_style()
    def latency(self, timings: Mapping[str, Timing]) -> Figure | None:
        points = {
            title: {
                k: (t.latency_ms, g.mean())
                for k, g in row.items()
                if (t := timings.get(g["settings_id"]))
            }
            for title, row in self.cells.items()
        }
        return self._scatter(points, "Latency (ms)")

    @style.house_style()
    def gaps(self) -> Figure:
        order = list(self.models)
        figure, panels = style.panels(len(self.cells), height=1 + 0.25 * len(order), width=3.8)
        for axes, (title, row) in zip(panels, self.cells.items(), strict=True):
            for index, group in enumerate(row.values()):
                values = [result.gap for result in group.results]
                axes.barh(index, np.mean(values), 0.6, color=style.COLOURS[5])
                axes.plot(values, [index] * len(values), ".", color="black", markersize=4)
            axes.set_yticks(range(len(row)), [style.short(label) for label in row])
            axes.set(xlabel="Train minus test", title=title, ylim=(len(row) - 0.5, -0.5))
        return figure

    def lead(self) -> tuple[pd.Series, int] | None:
        """Give ZACH-ViT's lead on each data set, over the scratch models that ran on every set."""
        scores, models = self.complete(), self.models
        label = {
            models[k]["model"]: k
            for k in scores
            if models[k]["recipe"] == "paper" and models[k]["model"] in papers.SCRATCH_MODELS
        }
        if not ((ours := label.pop("zach-vit", None)) and label):
            return None
        return scores[ours] - scores[list(label.values())].mean(axis=1), len(label)

    @style.house_style()
    def regime_spectrum(self, measured: Mapping[str, Estimate] | None = None) -> Figure | None:
        """Plot ZACH-ViT's lead against what the probe `measured`, or else the paper's rating."""
        strengths = measured or {
            title: Estimate(strength, strength, strength)
            for title, row in self.cells.items()
            for name, strength in papers.DATASETS.items()
            if next(iter(row.values()))["dataset"] in (name, name.removesuffix("mnist"))
        }
        if not (strengths and (found := self.lead())):
            return None
        figure, (axes,) = style.panels(1, width=4.2, height=3.2, extra=1.6)
        for index, (title, (value, low, high)) in enumerate(strengths.items()):
            lead, look = found[0][title], style.point_style(index)
            axes.plot(value, lead, linestyle="", label=title, **look)
            axes.hlines(lead, low, high, look["color"])
        axes.axhline(0, color="0.6", linestyle=":")
        axes.set_xlabel("Balanced accuracy lost when patches are shuffled")
        if not measured:
            rated = "Spatial structure, as the paper rates it"
            axes.set(xticks=range(1, 6), xlim=(0.5, 5.5), xlabel=rated)
        axes.set_ylabel(f"Lead over {found[1]} other scratch models")
        style.shared_legend(figure)
        return figure


def rank_table(title: str, ranking: Ranking, sets: int) -> Table:
    best = ranking.mean_ranks.index[0]
    rows = [
        [name, f"{rank:.2f}", "" if name == best else f"{ranking.pairwise.loc[best, name]:.3f}"]
        for name, rank in ranking.mean_ranks.items()
    ]
    note = (
        f"Over {sets} data sets: Friedman chi-squared {ranking.statistic:.2f}, p = "
        f"{ranking.p_value:.3g}. Nemenyi critical difference at {ALPHA}: "
        f"{ranking.critical_difference:.2f}."
    )
    return Table(title, ["Model", "Mean rank", "Nemenyi p against the best"], rows, note)


@style.house_style()
def critical_difference_diagram(ranking: Ranking) -> Figure:
    """Draw a row a model, and a bar for each largest set that Nemenyi's test cannot separate."""
    ranks, reach = ranking.mean_ranks.to_numpy(), ranking.critical_difference
    ends = [int(np.flatnonzero(ranks - rank < reach)[-1]) for rank in ranks]
    spans = [(i, end) for i, end in enumerate(ends) if end > i and end not in ends[:i]]
    figure, (axes,) = style.panels(1, width=6.0, height=1.0 + 0.24 * (len(ranks) + len(spans) / 2))
    top = -0.5 - len(spans) / 2
    axes.hlines(range(len(ranks)), 0.8, ranks, color="0.85", linewidth=0.8)
    axes.vlines(ranks, top, range(len(ranks)), color="0.6", linewidth=0.8)
    axes.plot(ranks, range(len(ranks)), "o", color=style.COLOURS[0])
    for level, (first, last) in enumerate(spans):
        axes.hlines(
            top + (level + 1) / 2, ranks[first] - 0.03, ranks[last] + 0.03, "black", linewidth=3
        )
    axes.set_yticks(range(len(ranks)), list(ranking.mean_ranks.index))
    axes.set(
        xlim=(0.8, len(ranks) + 0.2), ylim=(len(ranks) - 0.5, top), xticks=range(1, len(ranks) + 1)
    )
    axes.set_xlabel(f"Mean rank (1 is best); critical difference {reach:.2f}")
    return figure
