"""The figures of a report on classes, grades or findings. Curves are drawn for each site."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..common import ceil_div
from ..evaluation import curves
from ..evaluation.assessment import Assessment
from ..evaluation.curves import BinaryTarget, binary_targets
from ..evaluation.intervals import Estimate
from ..tasks.classification import Classification
from . import fonts, style
from .plots import Chapter, Plot

_MOST_NAMED_CURVES = 16
_MOST_NUMBERED_CLASSES = 20
_MOST_BANDS = 2
_MOST_MATRICES = 4
_MOST_PANELS = 15
_FEW_GRADES = 15
_LEAST_FOR_A_CURVE = 10
"""A calibration curve is shown if this many images have the outcome, and as many lack it."""


class Curve(NamedTuple):
    """One line of a figure.

    Attributes:
        numbers: The curve's points.
        remark: What its entry in the legend says after its name.
        point: The place of a dot, such as the model's operating point.
        target: The outcomes and risks that it was made from.
    """

    numbers: pd.DataFrame
    target: BinaryTarget
    remark: str = ""
    point: tuple[float, float] | None = None


Curves = Mapping[tuple[str, str], Curve]
"""Curves by their site, which is blank without sites, and their binary target."""
Draw = Callable[[Axes, Curve, dict[str, Any], bool], Any]
"""Draws a curve in a style, with or without its band, and returns its line."""


def _by_site(
    assessment: Assessment, table: Callable[[BinaryTarget], pd.DataFrame], at_mix: bool = False
) -> dict[tuple[str, str], Curve]:
    """`at_mix` moves the risks back from a prevalence to the tested mix of classes."""
    found: dict[tuple[str, str], Curve] = {}
    for site, part in (assessment.by_site or {"": assessment}).items():
        targets = binary_targets(part, part.at_tested_mix if at_mix else part.outputs)
        found |= {(site, name): Curve(table(one), one) for name, one in targets.items()}
    return found


def _panels(lines: Curves) -> dict[str, dict[str, Curve]]:
    """One target gets a line for each site. Several get a panel for each site."""
    panels: dict[str, dict[str, Curve]] = {}
    has_one_target = len({name for _, name in lines}) == 1
    for (site, name), curve in lines.items():
        title, label = (name, site) if has_one_target else (site, name)
        panels.setdefault(title, {})[label] = curve
    return panels


def _figure(panels: Mapping[str, Mapping[str, Curve]], draw: Draw, **settings: Any) -> Figure:
    """Draw square panels, each with its legend below it. A name has one colour throughout."""
    names = list(dict.fromkeys(name for lines in panels.values() for name in lines))
    labels = dict(zip(names, fonts.class_labels(names), strict=True))
    has_remarks = any(curve.remark for lines in panels.values() for curve in lines.values())
    columns = 1 if has_remarks or max(map(len, labels.values()), default=0) > 16 else 2
    is_named = len(names) <= _MOST_NAMED_CURVES and (has_remarks or any(names))
    legend = 0.18 * ceil_div(len(names), columns) + 0.3 if is_named else 0
    figure, grid = style.panels(max(len(panels), 1), width=3.5, height=3.5 + legend)
    titles = fonts.class_labels(list(panels))
    for axes, title, lines in zip(grid, titles, panels.values(), strict=False):
        handles, texts = [], []
        for name, curve in lines.items():
            look = {"linewidth": 1.3, **style.line_style(names.index(name))}
            handles.append(draw(axes, curve, look, len(lines) <= _MOST_BANDS))
            # The space keeps a name that starts with an underscore in the legend.
            texts.append(" " + ": ".join(filter(None, (labels[name], curve.remark))))
        axes.set(title=title, box_aspect=1, **settings)
        if is_named:
            style.legend_below(axes, handles, texts, columns)
    return figure


def _numbers(lines: Curves) -> pd.DataFrame:
    if not lines:
        return pd.DataFrame()
    tables = {key: curve.numbers for key, curve in lines.items()}
    numbers = pd.concat(tables, names=["site", "curve", None]).reset_index(["site", "curve"])
    return numbers if any(site for site, _ in lines) else numbers.drop(columns="site")


def _plot(
    name: str, lines: Curves, draw: Draw, caption: str, chapter: Chapter | None, **settings: Any
) -> Plot:
    figure = _figure(_panels(lines), draw, **settings)
    return Plot(name, figure, caption, _numbers(lines), chapter if lines else None)


def _draw_matrix(axes: Axes, task: Classification, part: Assessment) -> pd.DataFrame:
    matrix, outcomes = task.confusion(part.split.labels, part.predictions)
    names = fonts.class_labels(task.names)
    columns = outcomes or names
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto" if outcomes else "equal")
    fit = len(columns) * max(map(len, columns)) <= 22
    slant: dict[str, Any] = (
        {} if fit else {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    )
    axes.set_xticks(range(len(columns)), columns, **slant)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="" if outcomes else "Predicted", ylabel="Finding" if outcomes else "True")
    if len(names) <= _MOST_NUMBERED_CLASSES:
        for (row, column), count in np.ndenumerate(matrix):
            colour = "white" if shares[row, column] > 0.55 else "black" if count else "0.7"
            axes.text(column, row, str(count), ha="center", va="center", color=colour)
    numbers = pd.DataFrame(matrix, columns=list(outcomes or task.names))
    numbers.insert(0, "true", list(task.names), allow_duplicates=True)
    return numbers


@style.house_style()
def confusion_plot(assessment: Assessment) -> Plot:
    """A few small matrices go by site. Otherwise the sites' counts are added."""
    task, sites = cast(Classification, assessment.task), assessment.by_site
    is_split = 0 < len(sites) <= _MOST_MATRICES and task.width <= 3
    parts = sites if is_split else {"": assessment}
    grid = max(1.1 if is_split else 1.8, min(0.34 * task.width, 8.4), 0.14 * task.width)
    side = min(18.0, 0.7 + 0.06 * max(map(len, fonts.class_labels(task.names))) + grid)
    figure, panels = style.panels(len(parts), columns=2, width=side, height=side)
    tables = {}
    for axes, title, site in zip(panels, fonts.class_labels(list(parts)), parts, strict=True):
        tables[site] = _draw_matrix(axes, task, parts[site])
        axes.set_title(title)
    numbers = pd.concat(tables, names=["site", None])
    numbers = numbers.reset_index(0, drop=not is_split, allow_duplicates=True)
    summed = ", over all sites" if sites and not is_split else ""
    caption = (
        f"Confusion matrix. Numbers of {assessment.noun}s{summed}, shaded by their share of the "
        f"row.{fonts.key(task.names)}"
    )
    return Plot("confusion-matrix", figure, caption, numbers, Chapter.SUMMARY)


def area_remark(area: Estimate) -> str:
    interval = "" if np.isnan(area.low) else f" ({area.low:.3f} to {area.high:.3f})"
    return f"AUC {area.value:.3f}{interval}"


def roc_curves(assessment: Assessment) -> Curves:
    lines = _by_site(assessment, curves.roc_curve)
    for (site, name), curve in lines.items():
        rates = assessment.by_site.get(site, assessment).class_scores[name]
        point = 1 - rates["specificity"].value, rates["sensitivity"].value
        lines[site, name] = curve._replace(remark=area_remark(rates["roc_auc"]), point=point)
    return lines


def _draw_roc(axes: Axes, curve: Curve, look: dict[str, Any], band: bool) -> Any:
    """The band joins the outer corners of the boxes that both rates' intervals span."""
    points, ends = curve.numbers, curve.numbers.dropna()
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    if band and len(ends):
        upper = np.c_[1 - ends.specificity_high, ends.sensitivity_high]
        lower = np.c_[1 - ends.specificity_low, ends.sensitivity_low]
        outline = np.vstack([[0, 0], upper, [1, 1], lower[::-1]])
        axes.fill(*outline.T, color=look["color"], alpha=0.15, linewidth=0)
    if curve.point:
        axes.plot(*curve.point, "o", color=look["color"], mec="black", clip_on=False, zorder=3)
    elif len(points) < _FEW_GRADES:  # A reader has a point for each grade.
        look = look | {"marker": "s", "markersize": 3}
    return axes.plot(1 - points.specificity, points.sensitivity, **look)[0]


_ROC_AXES = {"xlabel": "1 - specificity", "ylabel": "Sensitivity"}


@style.house_style()
def roc_plot(assessment: Assessment) -> Plot:
    lines = roc_curves(assessment)
    caption = "ROC curves, with each AUC and its 95% CI. A dot marks the operating point."
    if all(len(panel) <= _MOST_BANDS for panel in _panels(lines).values()):
        caption += " A band spans the 95% CIs of both rates."
    if assessment.ranks_within_folds:
        caption += " A curve joins all the folds, and its AUC is the mean of theirs."
    return _plot("roc", lines, _draw_roc, caption, Chapter.SCORES, **_ROC_AXES)


@style.house_style()
def rival_roc_plot(rivals: Mapping[str, Curves]) -> Plot:
    """Draw a panel for each site and target, with a line for each run or reader."""
    panels: dict[str, dict[str, Curve]] = {}
    tables = []
    for rival, lines in rivals.items():
        for (site, name), curve in lines.items():
            panels.setdefault(f"{site}: {name}" if site else name, {})[rival] = curve
        tables.append(_numbers(lines).assign(of=rival))

    def draw(axes: Axes, curve: Curve, look: dict[str, Any], band: bool) -> Any:
        return _draw_roc(axes, curve, look, band=False)

    caption = "ROC curves on the same images, with each AUC and its 95% CI."
    if len(panels) > _MOST_PANELS:
        caption += f" These are the first {_MOST_PANELS} of {len(panels)} panels."
        panels = dict(list(panels.items())[:_MOST_PANELS])
    return Plot("comparison", _figure(panels, draw, **_ROC_AXES), caption, pd.concat(tables))


@style.house_style()
def calibration_plot(assessment: Assessment) -> Plot:
    def draw(axes: Axes, curve: Curve, look: dict[str, Any], band: bool) -> Any:
        points, (truth, risks, _) = curve.numbers, curve.target
        axes.plot([0, 1], [0, 1], ":", color="0.6")
        if band:
            ends = points.observed_low, points.observed_high
            axes.fill_between(points.predicted, *ends, color=look["color"], alpha=0.15, linewidth=0)
            ticks = np.unique(np.c_[risks.round(3), np.where(truth, 1.03, -0.03)], axis=0)
            axes.plot(*ticks.T, "|", color=look["color"], alpha=0.5, markersize=5)
        return axes.plot(points.predicted, points.observed, **look)[0]

    lines = _by_site(assessment, curves.calibration_curve, at_mix=True)
    supported = {
        key: curve
        for key, curve in lines.items()
        if np.bincount(curve.target.truth).min() >= _LEAST_FOR_A_CURVE
    }
    caption = "Calibration curves. Below the diagonal, the predicted risks are too high."
    if all(len(panel) <= _MOST_BANDS for panel in _panels(supported).values()):
        caption += f" A band is a 95% CI, and each tick is one {assessment.noun}."
    if len(supported) < len(lines):
        caption += f" A curve needs {_LEAST_FOR_A_CURVE} {assessment.noun}s of each outcome."
    if assessment.prevalence:
        caption += " The risks are moved back to the tested mix of classes."
    chapter = Chapter.CALIBRATION if supported else None
    axes = {"xlabel": "Predicted risk", "ylabel": "Observed proportion"}
    return _plot("calibration", supported or lines, draw, caption, chapter, **axes)


@style.house_style()
def precision_recall_plot(assessment: Assessment) -> Plot:
    def draw(axes: Axes, curve: Curve, look: dict[str, Any], band: bool) -> Any:
        recall, precision = curve.numbers.recall, curve.numbers.precision
        return axes.step(np.r_[0, recall], np.r_[precision[0], precision], where="pre", **look)[0]

    lines = _by_site(assessment, curves.precision_recall_curve)
    axes = {"xlabel": "Recall", "ylabel": "Precision", "ylim": (0, 1.03)}
    return _plot("precision-recall", lines, draw, "Precision-recall curves.", None, **axes)


@style.house_style()
def decision_plot(assessment: Assessment) -> Plot:
    def draw(axes: Axes, curve: Curve, look: dict[str, Any], band: bool) -> Any:
        points = curve.numbers
        axes.axhline(0, color="0.6", linewidth=0.8)
        axes.plot(points.threshold, points["all"], ":", color=look["color"], linewidth=1)
        return axes.plot(points.threshold, points.model, **look)[0]

    lines = _by_site(assessment, curves.decision_curve, at_mix=True)
    top = max((curve.target.truth.mean() for curve in lines.values()), default=1)
    caption = (
        "Decision curves: the net benefit of acting on the model, beside that of treating all "
        "(dotted) and of treating none (zero)."
    )
    axes = {"xlabel": "Threshold probability", "ylabel": "Net benefit"}
    limits = -0.2 * top, 1.1 * top
    return _plot("decision-curve", lines, draw, caption, Chapter.CALIBRATION, ylim=limits, **axes)
