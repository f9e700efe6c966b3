"""The parts of a report on numbers."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ..evaluation.intervals import Estimate
from ..evaluation.metrics import TITLES
from . import style
from .plots import Plot
from .sections import Sections


class RegressionSections(Sections):
    title = "Regression report"
    linear_model = "ridge regression"
    caveat = "R² depends on how widely the true values vary. It describes the range tested here."

    def purpose(self) -> str:
        return "estimate a number"

    def how_well(self) -> str:
        scores = self.assessment.scores
        value, low, high = scores["mae"]
        interval = "" if np.isnan(low) else f" (95% interval {low:.3g} to {high:.3g})"
        return (
            f"was off by {value:.3g} on average{interval}, where always answering the mean is off "
            f"by {scores['mae_of_mean'].value:.3g}"
        )

    def scores_note(self) -> str:
        return "Errors are in the labels' unit. The bias is the predicted less the true value."

    def main_scores(self) -> dict[str, Estimate]:
        return {TITLES[name]: self.assessment.scores[name] for name in ("mae", "bias", "r2")}

    def caption(self, labels: np.ndarray, row: int) -> str:
        return f"{np.ravel(labels[row])[0]:.4g}"

    def plots(self) -> Iterator[Plot]:
        true, predicted = self.assessment.split.labels, self.assessment.outputs[:, 0]
        yield _agreement_plot(true, predicted.astype("float64"))
        yield _bland_altman_plot(true, predicted.astype("float64"))


@style.house_style()
def _agreement_plot(true: np.ndarray, predicted: np.ndarray) -> Plot:
    figure, (axes,) = style.panels(1, width=3.4, height=3.4)
    ends = [min(true.min(), predicted.min()), max(true.max(), predicted.max())]
    axes.plot(ends, ends, ":", color="0.6")
    axes.scatter(true, predicted, 12, color=style.COLOURS[0], alpha=0.6, linewidths=0)
    axes.set(xlabel="True", ylabel="Predicted", aspect="equal")
    numbers = pd.DataFrame({"true": true, "predicted": predicted})
    return Plot("predicted-against-true", figure, "Predicted against true values.", numbers)


@style.house_style()
def _bland_altman_plot(true: np.ndarray, predicted: np.ndarray) -> Plot:
    numbers = pd.DataFrame({"mean": (true + predicted) / 2, "difference": predicted - true})
    bias, reach = numbers.difference.mean(), 1.96 * numbers.difference.std()
    numbers = numbers.assign(bias=bias, lower_limit=bias - reach, upper_limit=bias + reach)
    figure, (axes,) = style.panels(1, width=4.2, height=3.4)
    axes.scatter(numbers["mean"], numbers.difference, 12, style.COLOURS[0], alpha=0.6, linewidths=0)
    for level, dashes in ((bias - reach, "--"), (bias, "-"), (bias + reach, "--")):
        axes.axhline(level, color="0.4", linestyle=dashes, linewidth=1)
    axes.set(xlabel="Mean of predicted and true", ylabel="Predicted less true")
    caption = (
        f"Bland-Altman plot. The bias is {bias:.3g}, and the 95% limits of agreement are "
        f"{bias - reach:.3g} and {bias + reach:.3g}."
    )
    return Plot("bland-altman", figure, caption, numbers)
