"""Figures about one model or one data set."""

from collections.abc import Sequence
from typing import cast

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from ..evaluation.assessment import Assessment
from ..evaluation.layout_probe import Probe
from ..evaluation.metrics import ratio
from ..targets.scores import CalibrationError
from ..training.checkpoint import History
from . import fonts, style

_MOST_NAMED_CURVES = 16
_MOST_NUMBERED_CLASSES = 20


@style.house_style()
def learning_curves(fits: Sequence[History], watched: str) -> Figure:
    """One line for each fit, on its training batches and on the images that it was watched on."""
    figure, panels = style.panels(2, extra=1.8)
    histories = [cast(list[dict[str, float]], history) for history in fits]
    for axes, name in zip(panels, ("loss", "accuracy"), strict=True):
        for history in histories:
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
        axes.set(xlabel="Epoch", ylabel=name.capitalize())
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    style.shared_legend(figure)
    return figure


@style.house_style()
def confusion_figure(assessment: Assessment) -> Figure:
    (matrix, outcomes), names = assessment.confusion, fonts.class_labels(assessment.class_names)
    columns = outcomes or names
    side = min(
        18.0,
        2.0
        + 0.06 * max(map(len, names))
        + max(2.0, min(0.42 * len(names), 8.4), 0.14 * len(names)),
    )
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
    return figure


@style.house_style()
def roc_figure(assessment: Assessment) -> Figure:
    task, labels, positive = assessment.task, assessment.split.labels, assessment.task.positive
    names, questions = list(task.questions()), list(task.questions().values())
    figure, (axes,) = style.panels(1, width=3.4, height=3.4, extra=0 if positive else 1.4)
    shown = [names.index(positive)] if positive else list(map(names.index, task.curves()))
    lines = {}
    for order, index in enumerate(shown):
        truth = task.answers(labels, questions[index])
        if {0, 1} <= set(truth.tolist()):
            risks = task.risks(assessment.probabilities, questions[index])
            false, true, _ = roc_curve(truth[truth >= 0], risks[truth >= 0])
            lines[index] = axes.plot(false, true, linewidth=1.3, **style.line_style(order))[0]
            rates = assessment.class_scores[names[index]]
            point = 1 - rates["specificity"].value, rates["sensitivity"].value
            axes.plot(
                *point,
                "o",
                color=lines[index].get_color(),
                mec="black",
                ms=6,
                clip_on=False,
                zorder=3,
            )
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    axes.set(xlabel="1 - specificity", ylabel="Sensitivity", aspect="equal")
    if positive:
        axes.set_title(fonts.class_labels(names)[shown[0]])
    elif 0 < len(lines) <= _MOST_NAMED_CURVES:
        # The space keeps a name that starts with an underscore in the legend.
        figure.legend(
            lines.values(),
            [f" {fonts.class_labels(names)[i]}" for i in lines],
            loc="outside right upper",
        )
    return figure


@style.house_style()
def reliability_figure(assessment: Assessment) -> Figure:
    """The risk of the positive class if there is one; otherwise the top class's probability."""
    values, labels = assessment.at_tested_mix, assessment.split.labels
    figure, (axes,) = style.panels(1, width=3.4, height=3.4)
    if positive := (task := assessment.task).positive:
        question, names = task.questions()[positive], list(task.questions())
        truth, name = (
            task.answers(labels, question),
            fonts.class_labels(names)[names.index(positive)],
        )
        curve = CalibrationError(task.risks(values, question)[truth >= 0], truth[truth >= 0] == 1)
        axes.set(xlabel=f"Predicted risk of {name}", ylabel="Observed share")
    else:
        curve = cast(CalibrationError, task.scores(labels, values, assessment.predictions)["ece"])
        of = "a finding" if task.independent else "the top class"
        axes.set(xlabel=f"Probability of {of}", ylabel="Share that are right")
    count = curve.by_bin()
    claimed, seen = (ratio(curve.by_bin(v), count) for v in (curve.probabilities, curve.outcomes))
    axes.plot([0, 1], [0, 1], ":", color="0.6")
    axes.scatter(claimed, seen, 8 + 200 * count / count.max(), color=style.COLOURS[0], alpha=0.8)
    axes.set_aspect("equal")
    return figure


@style.house_style()
def probe_figure(probe: Probe) -> Figure:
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
