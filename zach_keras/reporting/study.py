"""What a report adds on request: covariates, sites and a learning curve."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..evaluation.assessment import CLASS_METRICS, Assessment, plain
from ..evaluation.intervals import Difference, Estimate
from ..evaluation.learning_curve import LearningCurve
from ..evaluation.metrics import RISK_TITLES, TITLES
from ..evaluation.pooling import Pooled
from . import fonts, style
from .cohort import cohort_plot
from .plots import Plot
from .score_tables import parts_table
from .tables import Table


def differences_table(
    title: str, header: Sequence[str], rows: Mapping[str, Sequence[Any]]
) -> Table:
    """By score, estimates and `Difference`s. Each of those is followed by its p-value."""

    def cells(value: Any) -> list[str]:
        if not isinstance(value, Difference):
            return [str(value)]
        return [
            str(value),
            "" if np.isnan(value.p) else f"{value.p:.3f}" if value.p >= 0.001 else "<0.001",
        ]

    body = [
        [
            (CLASS_METRICS | TITLES | RISK_TITLES).get(name, name),
            *(cell for value in row for cell in cells(value)),
        ]
        for name, row in rows.items()
    ]
    note = (
        "Differences are paired, with 95% intervals by patient. No p-value allows for the others."
    )
    return Table(title, ["Score", *header], body, note)


@dataclasses.dataclass(frozen=True, eq=False)
class Study:
    """The parts of a training run's report that go beyond one model on one test.

    Attributes:
        parts: With covariates, the images alone and the variables alone.
    """

    parts: Mapping[str, Assessment] = dataclasses.field(default_factory=dict)
    curve: LearningCurve | None = None
    cohort: Table | None = None

    def gains(self, whole: Assessment) -> dict[str, dict[str, Difference]]:
        """Subtract each part's scores from those of the whole model."""
        return {name: whole.minus(part) for name, part in self.parts.items()}

    def headline(self, whole: Assessment) -> list[str]:
        sentences, title = [], TITLES[metric := whole.task.compared[0]]
        if across := whole.pooled:
            sentences.append(
                f"At a site that was left out of training, its {title} was {across.mean}, pooled "
                f"over sites that ranged from {across.lowest:.3f} to {across.highest:.3f}."
            )
        for name, gain in list(self.gains(whole).items())[1:]:
            sentences.append(
                f"Over the {name.lower()}, the images changed the {title} by {gain[metric]}."
            )
        return sentences

    def tables(self, whole: Assessment) -> Iterator[Table]:
        if whole.sites is not None:
            across, note = whole.pooled, "Too few sites have a score to pool them."
            if across:
                note = f"Pooled {TITLES[whole.task.compared[0]]}, by random effects: {across.mean}."
                if not np.isnan(across.new_site.low):
                    note += " A new site would probably lie from {1:.3f} to {2:.3f}.".format(
                        *across.new_site
                    )
            yield parts_table("Each site, when it was left out", "Site", whole.by_site, note)
        if gains := self.gains(whole):
            columns = [*self.parts.values(), whole]
            rows = {
                name: [
                    *(one.scores[name] for one in columns),
                    *(gain[name] for gain in gains.values()),
                ]
                for name in next(iter(gains.values()))
            }
            header = [
                *self.parts,
                "Both",
                *(cell for name in gains for cell in (f"Both less {name.lower()}", "p")),
            ]
            yield differences_table("Images and clinical variables", header, rows)
        if curve := self.curve:
            unit = "patients" if whole.split.has_patients else f"{whole.noun}s"
            sizes = [
                *(f"{size:.0f}" for size in curve.sizes),
                f"{2 * curve.sizes[-1]:.0f}, projected",
            ]
            body = list(zip(sizes, map(str, [*curve.scores, curve.doubled]), strict=True))
            note = (
                f"Twice the data would probably give {curve.doubled.value:.3f}, if the error goes "
                "on "
                f"falling by a power law. {4 * curve.tested} test {unit} would halve the intervals."
            )
            yield Table("Learning curve", [f"Training {unit}", TITLES[curve.metric]], body, note)
        if self.cohort and (self.parts or whole.sites is not None):
            yield self.cohort

    def plots(self, whole: Assessment) -> Iterator[Plot]:
        if whole.sites is not None:
            metric = whole.task.compared[0]
            scores = {name: site.scores[metric] for name, site in whole.by_site.items()}
            yield _forest_plot(scores, whole.pooled, TITLES[metric])
        if self.curve:
            yield _learning_plot(
                self.curve, "patients" if whole.split.has_patients else f"{whole.noun}s"
            )
        if self.cohort:
            yield cohort_plot(self.cohort)

    def as_dict(self, whole: Assessment) -> dict[str, Any]:
        record: dict[str, Any] = {}
        for name, gain in self.gains(whole).items():
            record.setdefault("covariates", {})[name.lower().replace(" ", "_")] = {
                "scores": plain(self.parts[name].scores),
                "differences": {score: value._asdict() for score, value in gain.items()},
            }
        return record | ({"learning_curve": self.curve.as_dict()} if self.curve else {})


@style.house_style()
def _forest_plot(sites: Mapping[str, Estimate], across: Pooled | None, title: str) -> Plot:
    rows = [*sites.items(), *([("Pooled", across.mean)] if across else [])]
    rows += [("A new site", across.new_site)] if across and np.isfinite(across.new_site.low) else []
    figure, (axes,) = style.panels(1, width=4.8, height=1.0 + 0.32 * len(rows))
    for place, (_, (value, low, high)) in enumerate(rows):
        colour = style.COLOURS[place >= len(sites)]
        axes.hlines(place, low, high, colour, "-" if place <= len(sites) else ":")
        axes.plot(
            value, place, "sD"[place >= len(sites)], color=colour, visible=place <= len(sites)
        )
    axes.set_yticks(range(len(rows)), fonts.class_labels([name for name, _ in rows]))
    axes.set(xlabel=title, ylim=(len(rows) - 0.5, -0.5))
    numbers = pd.DataFrame(
        [(name, *score) for name, score in rows], columns=["site", *Estimate._fields]
    )
    return Plot("sites", figure, "Each site when it was left out, with 95% intervals.", numbers)


@style.house_style()
def _learning_plot(curve: LearningCurve, unit: str) -> Plot:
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
        "learning-curve", figure, "The learning curve. The last point is projected.", numbers
    )
