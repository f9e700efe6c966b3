"""Simulated classifiers whose true scores are known.

A class's evidence is a unit normal, raised for the true class. A patient has one class, and the
patient's images share part of their noise. The probabilities are the exact posterior, or are
sharpened to make a model overconfident. Grades and findings are read off the same evidence.
"""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, ndtr, ndtri, softmax

from zach_keras.evaluation.assessment import CLASS_METRICS
from zach_keras.evaluation.intervals import Estimate, difference, estimate
from zach_keras.evaluation.metrics import METRICS, RISK_TITLES, TITLES
from zach_keras.progress import progress
from zach_keras.reporting.tables import Table
from zach_keras.tasks import TASKS, marks
from zach_keras.tasks.multiclass import Multiclass
from zach_keras.tasks.scores import Score, mean, share

from ..runs.seeds import over_seeds

ACCURACIES = (0.6, 0.8, 0.9, 0.95, 0.98)
WIDTH_AT = 100
_POPULATION = 300_000
_RIVAL = 0.85


@dataclasses.dataclass(frozen=True)
class Case:
    """`seed_spread` is the deviation of a model's strength between seeds, as a share of it."""

    accuracy: float
    images: tuple[int, ...]
    patients: int = 0
    correlation: float = 0.0
    sharpening: float = 1.0
    seeds: int = 0
    seed_spread: float = 0.0
    task: str = "multiclass"

    @property
    def kind(self) -> str:
        return "Seeds" if self.seeds else "Patients" if self.patients else "Images"


class Outcome(NamedTuple):
    """`width` is a multiple of 3.92 times the estimate's root-mean-square error."""

    kind: str
    score: str
    case: Case
    truth: float
    coverage: float
    width: float
    withheld: float


FEW_CASES = (
    *(Case(accuracy, (n, n)) for accuracy, n in ((0.6, 10), (0.8, 20), (0.95, 30), (0.98, 100))),
    *(Case(0.9, images) for images in ((10, 200), (10,) * 5)),
    *(Case(0.9, (count, count), sharpening=2.5) for count in (100, 20)),
    Case(0.9, (100, 100), 10, 0.8),
    Case(0.7, (100, 100), 5, 0.8),
    Case(0.95, (100, 100), 30, 0.8),
    Case(0.9, (100, 100), 30, 0.3),
)


def cases() -> Iterator[Case]:
    for accuracy in ACCURACIES:
        for count in (10, 20, 30, 100, 500):
            yield Case(accuracy, (count, count))
        yield from (Case(accuracy, images) for images in ((10, 200), (10,) * 5, (100,) * 5))
        yield from (Case(accuracy, (count, count), sharpening=2.5) for count in (20, 100))
        sizes = ((5, 20), (5, 100), (10, 100), (30, 100), (100, 100), (100, 500))
        for (patients, count), correlation in itertools.product(sizes, (0.3, 0.8)):
            yield Case(accuracy, (count, count), patients, correlation)
        for task, (patients, count) in itertools.product(
            ("ordinal", "multilabel"), ((0, 10), (0, 30), (0, 100), (30, 100))
        ):
            yield Case(accuracy, (count,) * 5, patients, 0.5 * bool(patients), task=task)
        for seeds, spread, count in itertools.product((3, 5, 10), (0.03, 0.2), (10, 100, 500)):
            yield Case(accuracy, (count, count), seeds=seeds, seed_spread=spread)


@functools.cache
def _task(classes: int) -> Multiclass:
    return Multiclass(tuple(map(str, range(classes))))


@functools.cache
def _strength(accuracy: float, classes: int) -> float:
    points, weights = np.polynomial.hermite_e.hermegauss(40)
    weights /= weights.sum()
    return brentq(lambda lift: ndtr(points + lift) ** (classes - 1) @ weights - accuracy, 0, 9)


def _recall(labels: np.ndarray, evidence: np.ndarray) -> Score:
    right = evidence.argmax(axis=1) == labels
    return mean(share(right & (labels == c), labels == c) for c in range(evidence.shape[1]))


def _draw(case: Case, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw labels, patients and noise. Patients differ in their numbers of images."""
    classes = len(case.images)
    counts = np.array(case.images)
    if case.kind == "Images":  # As in a clinic, the mix of classes is drawn too.
        counts = np.maximum(random.multinomial(counts.sum(), counts / counts.sum()), 2)
    labels = np.repeat(np.arange(classes), counts)
    groups = np.arange(len(labels))
    for label, count in enumerate(case.images if case.patients else ()):
        own = np.arange(label, case.patients, classes)
        shares = random.dirichlet(np.full(len(own), 4.0))
        groups[labels == label] = np.r_[own, random.choice(own, count - len(own), p=shares)]
    shared, own_noise = random.standard_normal((2, len(labels), classes))
    noise = case.correlation**0.5 * shared[groups] + (1 - case.correlation) ** 0.5 * own_noise
    return labels, groups, noise


def _other_task(case: Case, labels: np.ndarray, noise: np.ndarray) -> dict[str, Any]:
    """The scores that only grades or findings have. `accuracy` is that of a pair of classes."""
    width, lift = len(case.images), 2 * ndtri(case.accuracy)
    task = TASKS[case.task](tuple(map(str, range(width))))
    if task.several_labels:  # A second finding comes with every other class.
        labels = marks(labels, width) | marks(np.where(labels % 2, labels - 1, -1), width)
        values = expit(lift * (lift * (labels - 0.5) + 0.6 * noise[:, :1] + 0.8 * noise))
        found = task.scores(labels, values, task.decide(values))
        return {f"Findings: {TITLES[name]}": found[name] for name in METRICS}
    chosen = np.rint(labels + noise[:, 0] / lift).clip(0, width - 1).astype(int)
    found = task.scores(labels, np.eye(width)[chosen], chosen)
    return {TITLES[name]: found[name] for name in TITLES if name not in METRICS}


def trial(case: Case, random: np.random.Generator) -> dict[str, Estimate]:
    """Compute every interval of one simulated test set."""
    labels, groups, noise = _draw(case, random)
    if case.task != "multiclass":
        return {name: estimate(s, groups) for name, s in _other_task(case, labels, noise).items()}
    task = _task(len(case.images))
    lift = _strength(case.accuracy, task.width)
    signal = lift * task.targets(labels)

    def another(strength: float) -> Score:
        """A model that finds much the same images hard."""
        return _recall(
            labels, strength * signal + 0.8 * noise + 0.6 * random.normal(size=noise.shape)
        )

    if case.seeds:
        strengths = 1 + case.seed_spread * random.normal(size=(2, case.seeds))
        ours, theirs = list(map(another, strengths[0])), list(map(another, _RIVAL * strengths[1]))
        return {"Mean": over_seeds(ours), "Difference": over_seeds(ours, theirs)}
    probabilities = softmax(case.sharpening * lift * (signal + noise), axis=1)
    given = labels, probabilities, task.decide(probabilities)
    scores = {METRICS[name]: score for name, score in task.scores(*given).items()}
    reported = task.reported_scores(*given, probabilities)
    scores |= {title: reported[name] for name, title in RISK_TITLES.items()}
    scores |= {
        f"Class {CLASS_METRICS[k]}": v for k, v in task.class_scores(*given)[task.names[0]].items()
    }
    found = {name: estimate(score, groups) for name, score in scores.items()}
    paired = difference(_recall(labels, signal + noise), another(_RIVAL), groups)
    return {**found, "Difference": paired}


@functools.cache
def _population(
    accuracy: float, mix: tuple[float, ...], sharpening: float, task: str
) -> dict[str, float]:
    images = tuple(round(part * _POPULATION) for part in mix)
    found = trial(
        Case(accuracy, images, sharpening=sharpening, task=task), np.random.default_rng(0)
    )
    calibrated = sharpening == 1 and len(set(mix)) == 1
    return {k: 0.0 if calibrated and k == METRICS["ece"] else v.value for k, v in found.items()}


def truth(case: Case) -> dict[str, float]:
    if not case.seeds:
        mix = tuple(count / sum(case.images) for count in case.images)
        return _population(case.accuracy, mix, case.sharpening, case.task)
    lifts = _strength(case.accuracy, 2) * np.array([1, _RIVAL])
    ours, theirs = ndtr(lifts / np.sqrt(2 + (lifts * case.seed_spread) ** 2))
    return {"Mean": ours, "Difference": ours - theirs}


def outcomes_of(case: Case, trials: int) -> Iterator[Outcome]:
    random = np.random.default_rng(1)
    found = [trial(case, random) for _ in range(trials)]
    for name, true in truth(case).items():
        value, low, high = np.array([one[name] for one in found]).T
        shown = ~np.isnan(low)
        if not shown.any():  # A calibration slope is not given for so few images.
            continue
        covered = np.mean((low[shown] <= true) & (true <= high[shown]))
        needed = 2 * 1.96 * np.sqrt(np.nanmean((value - true) ** 2))
        width = np.mean((high - low)[shown]) / needed
        yield Outcome(
            case.kind,
            name,
            case,
            *(round(float(x), 3) for x in (true, covered, width, 1 - shown.mean())),
        )


def simulate(trials: int, few: bool = False) -> list[Outcome]:
    every, outcomes = list(FEW_CASES if few else cases()), list[Outcome]()
    with progress("Simulating") as report:
        for done, case in enumerate(every, 1):
            outcomes += outcomes_of(case, trials)
            report(done, len(every))
    return outcomes


def summary(outcomes: list[Outcome], trials: int) -> Table:
    grouped = collections.defaultdict(list)
    for outcome in outcomes:
        grouped[outcome.kind, outcome.score].append(outcome)
    rows = []
    for (kind, score), some in grouped.items():
        coverages = [outcome.coverage for outcome in some]
        most = np.inf if score in RISK_TITLES.values() else 0.985
        widths = [o.width for o in some if set(o.case.images) == {WIDTH_AT} and o.truth < most]
        shares = (f"{share:.1%}" for share in (min(coverages), np.mean(coverages)))
        rows.append(
            [kind, score, str(len(some)), *shares, f"{np.median(widths):.2f}", f"{max(widths):.2f}"]
        )
    header = ["Over", "Score", "Cases", "Least coverage", "Mean", "Median width", "Greatest"]
    note = (
        f"{trials} trials a case. Widths are at {WIDTH_AT} images a class and true scores up to "
        "0.98, as multiples of 3.92 times the estimate's true error, which no real interval knows."
    )
    return Table("Coverage of the 95% intervals", header, rows, note)
