"""The figures of a report on classes, grades or findings."""

from collections.abc import Callable, Mapping
from typing import Any, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..evaluation import curves
from ..evaluation.assessment import Assessment
from ..evaluation.curves import BinaryTarget
from ..tasks.classification import Classification
from . import fonts, style
from .plots import Plot

_MOST_NAMED_CURVES = 16
_MOST_NUMBERED_CLASSES = 20
_MOST_BANDS = 2


def binary_targets(assessment: Assessment, outputs: np.ndarray) -> dict[str, BinaryTarget]:
    """Those that a report draws, if both of their outcomes occur."""
    task, patients, targets = cast(Classification, assessment.task), assessment.patients, {}
    for name in task.curve_targets():
        class_mask = task.binary_targets()[name]
        outcomes = task.outcomes(assessment.split.labels, class_mask)
        if {0, 1} <= set(outcomes[known := outcomes >= 0].tolist()):
            risks = task.risks(outputs, class_mask)[known]
            owners = None if patients is None else patients[known]
            targets[name] = BinaryTarget(outcomes[known] == 1, risks, owners)
    return targets


def curves_figure(
    tables: Mapping[str, pd.DataFrame],
    draw: Callable[[Axes, pd.DataFrame, str, dict[str, Any]], Any],
    **settings: Any,
) -> tuple[Figure, pd.DataFrame]:
    """A line for each table, and all their numbers. `draw` takes its name and style too."""
    figure, (axes,) = style.panels(1, width=3.4, height=3.4, extra=1.4 * (len(tables) > 1))
    lines = [
        draw(axes, table, name, {"linewidth": 1.3, **style.line_style(order)})[0]
        for order, (name, table) in enumerate(tables.items())
    ]
    axes.set(**settings)
    axes.set_box_aspect(1)
    labels = fonts.class_labels(list(tables))
    if len(tables) == 1:
        axes.set_title(labels[0])
    elif 0 < len(tables) <= _MOST_NAMED_CURVES:
        # The space keeps a name that starts with an underscore in the legend.
        figure.legend(lines, [f" {label}" for label in labels], loc="outside right upper")
    numbers = pd.concat(tables, names=["curve", None]).reset_index(0) if tables else pd.DataFrame()
    return figure, numbers


def draw_roc(axes: Axes, curve: pd.DataFrame, look: dict[str, Any], band: bool) -> Any:
    """The band joins the outer corners of the boxes that both rates' intervals span."""
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    if band and len(ends := curve.dropna()):
        upper = np.c_[1 - ends.specificity_high, ends.sensitivity_high]
        lower = np.c_[1 - ends.specificity_low, ends.sensitivity_low]
        outline = np.vstack([[0, 0], upper, [1, 1], lower[::-1]])
        axes.fill(*outline.T, color=look["color"], alpha=0.15, linewidth=0)
    return axes.plot(1 - curve.specificity, curve.sensitivity, **look)


@style.house_style()
def confusion_plot(assessment: Assessment) -> Plot:
    task = cast(Classification, assessment.task)
    matrix, outcomes = task.confusion(assessment.split.labels, assessment.predictions)
    names = fonts.class_labels(task.names)
    grid = max(2.0, min(0.42 * len(names), 8.4), 0.14 * len(names))
    side, columns = min(18.0, 2.0 + 0.06 * max(map(len, names)) + grid), outcomes or names
    figure, (axes,) = style.panels(1, width=side, height=side)
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="" if outcomes else "Predicted", ylabel="Finding" if outcomes else "True")
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.55 else "black" if count else "0.7"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    numbers = pd.DataFrame(matrix, columns=list(outcomes or task.names))
    numbers.insert(0, "true", list(task.names), allow_duplicates=True)
    caption = f"Numbers of {assessment.noun}s, shaded by their share of the row."
    return Plot("confusion-matrix", figure, caption + fonts.key(task.names), numbers)


@style.house_style()
def roc_plot(assessment: Assessment) -> Plot:
    targets = binary_targets(assessment, assessment.outputs)
    band = len(targets) <= _MOST_BANDS

    def draw(axes: Axes, curve: pd.DataFrame, name: str, look: dict[str, Any]) -> Any:
        rates = assessment.class_scores[name]
        point = 1 - rates["specificity"].value, rates["sensitivity"].value
        axes.plot(*point, "o", color=look["color"], mec="black", ms=6, clip_on=False, zorder=3)
        return draw_roc(axes, curve, look, band)

    tables = {name: curves.roc_curve(target) for name, target in targets.items()}
    figure, numbers = curves_figure(tables, draw, xlabel="1 - specificity", ylabel="Sensitivity")
    caption = "ROC, against the other classes. A dot marks where the model's rule lies."
    shading = " The band spans the 95% intervals of both rates." if band else ""
    return Plot("roc", figure, caption + shading, numbers)


@style.house_style()
def calibration_plot(assessment: Assessment) -> Plot:
    targets = binary_targets(assessment, assessment.at_tested_mix)

    def draw(axes: Axes, curve: pd.DataFrame, name: str, look: dict[str, Any]) -> Any:
        axes.plot([0, 1], [0, 1], ":", color="0.6")
        if len(targets) <= _MOST_BANDS:
            ends = curve.observed_low, curve.observed_high
            axes.fill_between(curve.predicted, *ends, color=look["color"], alpha=0.15, linewidth=0)
        return axes.plot(curve.predicted, curve.observed, **look)

    tables = {name: curves.calibration_curve(target) for name, target in targets.items()}
    figure, numbers = curves_figure(tables, draw, xlabel="Predicted risk", ylabel="Observed share")
    moved = " Risks are moved back to the tested mix of classes." if assessment.prevalence else ""
    caption = f"Calibration, smoothed. Below the diagonal, the model claims too much.{moved}"
    return Plot("calibration", figure, caption, numbers)


@style.house_style()
def precision_recall_plot(assessment: Assessment) -> Plot:
    def draw(axes: Axes, curve: pd.DataFrame, name: str, look: dict[str, Any]) -> Any:
        steps = np.r_[0, curve.recall], np.r_[curve.precision[0], curve.precision]
        return axes.step(*steps, where="pre", **look)

    targets = binary_targets(assessment, assessment.outputs)
    tables = {name: curves.precision_recall_curve(target) for name, target in targets.items()}
    figure, numbers = curves_figure(
        tables, draw, xlabel="Recall", ylabel="Precision", ylim=(0, 1.03)
    )
    return Plot("precision-recall", figure, "Precision and recall.", numbers, on_page=False)


@style.house_style()
def decision_plot(assessment: Assessment) -> Plot:
    def draw(axes: Axes, curve: pd.DataFrame, name: str, look: dict[str, Any]) -> Any:
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.plot(curve.threshold, curve["all"], ":", color=look["color"], linewidth=1)
        return axes.plot(curve.threshold, curve.model, **look)

    targets = binary_targets(assessment, assessment.at_tested_mix)
    tables = {name: curves.decision_curve(target) for name, target in targets.items()}
    top = max((target.truth.mean() for target in targets.values()), default=1)
    axis = {"xlabel": "Threshold (dotted: act on all)", "ylim": (-0.2 * top, 1.1 * top)}
    figure, numbers = curves_figure(tables, draw, ylabel="Net benefit", **axis)
    return Plot("decision-curve", figure, "Net benefit.", numbers, on_page=False)
