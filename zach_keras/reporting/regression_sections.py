"""The parts of a report on numbers."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..errors import counted
from ..evaluation.assessment import Assessment
from ..evaluation.intervals import Estimate
from ..evaluation.metrics import TITLES
from . import fonts, style
from .plots import Chapter, Plot
from .sections import Sections, in_prose


class RegressionSections(Sections):
    title = "Regression report"
    label_title = "Values"
    linear_model = "ridge regression"
    more_is_better = False
    number_format = ".4g"

    def purpose(self) -> str:
        return "estimate a number"

    def result(self) -> str:
        scores = self.assessment.scores
        return (
            f"the mean absolute error (MAE) was {in_prose(scores['mae'], '.4g')}, against "
            f"{scores['mae_of_mean'].value:.4g} for always predicting the mean"
        )

    def weakest(self) -> list[str]:
        assessment = self.assessment
        ranges = assessment.task.strata(assessment.split.labels)
        errors = pd.Series(assessment.outputs[:, 0] - assessment.split.labels)
        by_range = errors.abs().groupby(ranges).mean()
        if len(by_range) < 2:
            return []
        worst = by_range.idxmax()
        values = assessment.split.labels[ranges == worst]
        return [
            f"The error was largest for true values from {values.min():.4g} to "
            f"{values.max():.4g}, with an MAE of {by_range[worst]:.4g} and a bias of "
            f"{errors[ranges == worst].mean():.4g}."
        ]

    def score_rows(self) -> dict[str, Estimate]:
        return {TITLES[name]: score for name, score in self.assessment.scores.items()}

    def scores_note(self) -> str:
        return (
            "Errors are in the labels' unit. The bias is the predicted minus the true value. R² "
            "holds for the range of values tested here."
        )

    def main_scores(self) -> dict[str, Estimate]:
        names = ("mae", "bias", "r2", "coverage")
        return {TITLES[name]: self.assessment.scores[name] for name in names}

    def mistakes_shown(self, shown: int, wrong: int) -> str:
        count = counted(len(self.assessment.split), self.assessment.noun)
        return f"These are the {shown} largest errors among {count}." if shown else ""

    def caption(self, labels: np.ndarray, row: int) -> str:
        return f"{np.ravel(labels[row])[0]:.4g}"

    def plots(self) -> Iterator[Plot]:
        true, predicted = self.assessment.split.labels, self.assessment.outputs[:, 0]
        numbers = pd.DataFrame({"true": true, "predicted": predicted.astype("float64")})
        if self.assessment.sites is not None:
            numbers["site"] = self.assessment.sites
        yield _agreement_plot(numbers)
        yield _bland_altman_plot(numbers)

    @style.house_style()
    def plot_beside(self, assessments: Mapping[str, Assessment]) -> Plot:
        figure, (axes,) = style.panels(1, width=3.5, height=3.5 + 0.18 * len(assessments))
        tables, lines = [], []
        for index, (name, one) in enumerate(assessments.items()):
            errors = np.sort(one.task.doubt(one.split.labels, one.outputs))
            shares = np.arange(1, len(errors) + 1) / len(errors)
            lines += axes.step(errors, shares, where="post", **style.line_style(index))
            tables.append(pd.DataFrame({"error": errors, "share": shares, "of": name}))
        axes.set(xlabel="Absolute error", ylabel="Share of images within it")
        style.legend_below(axes, lines, [f" {n}" for n in fonts.class_labels(list(assessments))])
        caption = "The distribution of absolute errors on the same images."
        return Plot("comparison", figure, caption, pd.concat(tables))


def _scatter(axes: Axes, numbers: pd.DataFrame, x: str, y: str) -> None:
    """Each site has a colour of its own."""
    sites = dict(list(numbers.groupby("site"))) if "site" in numbers else {"": numbers}
    points = [
        axes.scatter(some[x], some[y], 12, alpha=0.6, linewidths=0, **style.point_style(index))
        for index, some in enumerate(sites.values())
    ]
    if len(sites) > 1:
        style.legend_below(axes, points, [f" {n}" for n in fonts.class_labels(list(sites))], 2)


@style.house_style()
def _agreement_plot(numbers: pd.DataFrame) -> Plot:
    figure, (axes,) = style.panels(1, width=3.4, height=3.4 + 0.5 * ("site" in numbers))
    values = numbers[["true", "predicted"]].to_numpy()
    axes.plot(*[[values.min(), values.max()]] * 2, ":", color="0.6")
    _scatter(axes, numbers, "true", "predicted")
    axes.set(xlabel="True", ylabel="Predicted", aspect="equal")
    caption = "Predicted against true values."
    return Plot("predicted-against-true", figure, caption, numbers, Chapter.SUMMARY)


@style.house_style()
def _bland_altman_plot(pairs: pd.DataFrame) -> Plot:
    errors = pairs.predicted - pairs.true
    bias, reach = errors.mean(), 1.96 * errors.std()
    numbers = pd.DataFrame({"mean": (pairs.true + pairs.predicted) / 2, "difference": errors})
    numbers = numbers.assign(bias=bias, lower_limit=bias - reach, upper_limit=bias + reach)
    numbers = numbers.join(pairs.filter(["site"]))
    figure, (axes,) = style.panels(1, width=4.2, height=3.4 + 0.5 * ("site" in numbers))
    _scatter(axes, numbers, "mean", "difference")
    for level, dashes in ((bias - reach, "--"), (bias, "-"), (bias + reach, "--")):
        axes.axhline(level, color="0.4", linestyle=dashes, linewidth=1)
    axes.set(xlabel="Mean of predicted and true", ylabel="Predicted minus true")
    caption = (
        f"Bland-Altman plot. The bias is {bias:.4g}, and the 95% limits of agreement are "
        f"{bias - reach:.4g} and {bias + reach:.4g}."
    )
    return Plot("bland-altman", figure, caption, numbers, Chapter.SCORES)
