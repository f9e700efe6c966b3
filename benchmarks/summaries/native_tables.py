"""The tables and the figure of `benchmarks.native`."""

import collections
import dataclasses
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from zach_keras.evaluation.intervals import Estimate, difference, estimate
from zach_keras.reporting import style
from zach_keras.reporting.tables import Table
from zach_keras.tasks.risks import slope_and_intercept
from zach_keras.tasks.scores import Score, mean, share

from ..measures.native import Outcome, development_rows
from ..runs.seeds import over_seeds

TITLES = {
    "default": "The default",
    "pretrained": "--weights pretrained",
    "one-site": "--site-changes off",
    "auto": "--model auto",
    "teacher": "--teacher auto --unlabelled",
    "teacher-alone": "--teacher auto alone",
    "self-taught": "--unlabelled alone",
    "probe": "DINOv2-small, linear probe",
    "resnet18": "ResNet-18, fine-tuned",
}


def _score(outcomes: Sequence[Outcome]) -> Score:
    """The mean balanced accuracy of one seed's outcomes, whose images are laid end to end."""
    sets = np.repeat(range(len(outcomes)), [len(outcome.labels) for outcome in outcomes])
    labels = np.concatenate([outcome.labels for outcome in outcomes])
    right = labels == np.concatenate([outcome.predictions for outcome in outcomes])
    classes = (
        [(sets == n) & (labels == c) for c in set(one.labels)] for n, one in enumerate(outcomes)
    )
    return mean(mean(share(right & own, own) for own in some) for some in classes)


def _by_seed(outcomes: Sequence[Outcome]) -> list[Score]:
    seeds = dict.fromkeys(outcome.seed for outcome in outcomes)
    return [_score([outcome for outcome in outcomes if outcome.seed == seed]) for seed in seeds]


def _interval(ours: Sequence[Outcome], theirs: Sequence[Outcome] = ()) -> Estimate:
    first = [outcome for outcome in ours if outcome.seed == ours[0].seed]
    patients = np.array([f"{o.data} {patient}" for o in first for patient in o.patients])
    scores, others = _by_seed(ours), _by_seed(theirs)
    if len(scores) > 1:
        return over_seeds(scores, others, patients)
    return difference(scores[0], others[0], patients) if others else estimate(scores[0], patients)


def _by_way(outcomes: Sequence[Outcome], shots: int) -> dict[str, list[Outcome]]:
    found = collections.defaultdict(list)
    for outcome in outcomes:
        if outcome.shots == shots:
            found[outcome.way].append(outcome)
    return found


def _slope(outcome: Outcome) -> float:
    """The calibration slope, as the mean over the classes that have one."""
    labels, columns = np.array(outcome.labels), np.array(outcome.probabilities).T
    slopes = (slope_and_intercept(1 * (labels == c), risks)[0] for c, risks in enumerate(columns))
    return mean(slopes).value


def tables(outcomes: Sequence[Outcome], split: str) -> dict[str, Table]:
    copies = {outcome.data: len(outcome.copies) for outcome in outcomes if outcome.copies}
    left_out = "".join(
        f" Left out as copies of training images: {count} of {name}'s."
        for name, count in copies.items()
    )
    outcomes = [outcome.without(outcome.copies) for outcome in outcomes]
    shots, sets = max(o.shots for o in outcomes), list(dict.fromkeys(o.data for o in outcomes))
    ways, scores, slopes, costs = _by_way(outcomes, shots), [], [], []
    for way, some in ways.items():
        each = (mean(_by_seed([o for o in some if o.data == name])).value for name in sets)
        lead = (
            ""
            if way == "default" or "default" not in ways
            else str(_interval(some, ways["default"]))
        )
        scores.append(
            [TITLES[way], *(f"{value:.3f}" for value in each), str(_interval(some)), lead]
        )
        first = [outcome for outcome in some if outcome.seed == some[0].seed]
        by_set = ([_slope(o) for o in some if o.data == name] for name in sets)
        slopes.append([TITLES[way], *(f"{np.mean(values):.2f}" for values in by_set)])
        costs.append(
            [
                TITLES[way],
                f"{max(outcome.params for outcome in some) / 1e6:.2f}M",
                *(f"{outcome.seconds:.0f}" for outcome in first),
                f"{np.median([outcome.latency_ms for outcome in some]):.0f}",
            ]
        )
    seeds = len({outcome.seed for outcome in outcomes})
    over = (
        f"images, patients and {seeds} seeds"
        if seeds > 1
        else "images and patients: one seed was run"
    )
    title = f"Balanced accuracy at {shots} images a class, {split} split"
    header = ["Way", "Parameters", *(f"{name}, s" for name in sets), "Latency, ms"]
    return {
        "scores": Table(
            title,
            ["Way", *sets, "Mean", "Against the default"],
            scores,
            f"95% intervals over {over}.{left_out}",
        ).without_empty_columns(),
        "slopes": Table("Calibration slope, without a validation split", ["Way", *sets], slopes),
        "costs": Table(
            "Costs", header, costs, "Training times are the first seed's."
        ).without_empty_columns(),
    }


def _untouched(outcome: Outcome) -> Outcome:
    return outcome.without([*development_rows(len(outcome.labels)), *outcome.copies])


def away_tables(outcomes: Sequence[Outcome], split: str) -> dict[str, Table]:
    """Recipes are chosen on one half of each outside set, so the other is also scored alone."""
    parts = {"away": ("the development half", outcomes)}
    if split == "test":
        parts = {
            "away": ("all images", outcomes),
            "away-untouched": ("the half that chose nothing", [*map(_untouched, outcomes)]),
        }
    return {
        name: dataclasses.replace(
            tables(some, split)["scores"], title=f"Balanced accuracy at another clinic, {images}"
        )
        for name, (images, some) in parts.items()
    }


def _loss(outcomes: Sequence[Outcome], kind: str) -> float:
    spoilt = [dataclasses.replace(o, predictions=o.damaged[kind]) for o in outcomes]
    return mean(_by_seed(outcomes)).value - mean(_by_seed(spoilt)).value


def damage_tables(outcomes: Sequence[Outcome]) -> dict[str, Table]:
    outcomes = [outcome.without(outcome.copies) for outcome in outcomes]
    kinds, rows = list(outcomes[0].damaged), []
    for way, some in _by_way(outcomes, max(o.shots for o in outcomes)).items():
        sets = dict.fromkeys(o.data for o in some)
        losses = np.array(
            [[_loss([o for o in some if o.data == name], kind) for kind in kinds] for name in sets]
        )
        for name, values in (*zip(sets, losses, strict=True), ("Mean", losses.mean(axis=0))):
            own = [o for o in some if name in (o.data, "Mean")]
            changed = np.concatenate([np.not_equal(o.predictions, o.damaged["frame"]) for o in own])
            cells = (f"{value:.3f}" for value in (*values, values.mean()))
            rows.append([TITLES[way], name, *cells, f"{changed.mean():.1%}"])
    header = ["Way", "Set", *kinds, "Mean", "Answers that a frame changes"]
    return {"damage": Table("Loss of balanced accuracy under damage", header, rows)}


@style.house_style()
def shots_figure(outcomes: Sequence[Outcome]) -> Figure:
    outcomes = [outcome.without(outcome.copies) for outcome in outcomes]
    sets, every = list(dict.fromkeys(o.data for o in outcomes)), sorted({o.shots for o in outcomes})
    figure, panels = style.panels(len(sets), width=2.5, height=2.3, extra=1.8)
    for axes, name in zip(panels, sets, strict=True):
        own = [outcome for outcome in outcomes if outcome.data == name]
        for index, way in enumerate(_by_way(own, every[0])):
            values = [mean(_by_seed(_by_way(own, shots)[way])).value for shots in every]
            axes.plot(every, values, label=TITLES[way], **style.point_style(index))
        axes.set(title=name, xlabel="Images a class", ylabel="Balanced accuracy", xticks=every)
    style.shared_legend(figure)
    return figure
