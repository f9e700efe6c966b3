"""Calibrating probabilities, moving them to a prevalence, and choosing a threshold."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, logit, softmax
from scipy.stats import rankdata

from ..data.dataset import Split
from ..errors import InputError, arg, counted
from ..layers import Calibration, ClassNames
from ..models.trained import class_names_of
from ..targets import task_of

LEAST_A_CLASS = 2

_NUDGE = 1e-4
"""Keeps the image that sets a threshold on its own side of it, whatever a runtime rounds."""


@dataclasses.dataclass(frozen=True)
class Goal:
    """What a user asks of the probabilities and the threshold. See `calibrate` for the fields.

    If nothing is asked, only a temperature is fitted, which changes no most probable class.
    """

    sensitivity: float | None = None
    specificity: float | None = None
    prevalence: float | None = None
    calibrate: bool = False

    def __post_init__(self) -> None:
        for name in self.given:
            if not 0 < (value := getattr(self, name)) < 1:
                raise InputError(f"{arg(name)} is a share between 0 and 1, not {value}.")
        if self.sensitivity and self.specificity:
            raise InputError(f"Give {arg('sensitivity')} or {arg('specificity')}, not both.")

    @property
    def given(self) -> list[str]:
        names = ("sensitivity", "specificity", "prevalence")
        return [name for name in names if getattr(self, name) is not None]

    @property
    def asked(self) -> bool:
        return self.calibrate or bool(self.given)

    @property
    def rate(self) -> float | None:
        return self.sensitivity or self.specificity

    def check(self, names: ClassNames) -> None:
        if self.given and names.positive_class is None:
            raise InputError(
                f"{arg(self.given[0])} is about one class. Name it with {arg('positive_class')}: "
                f"{', '.join(names.names)}."
            )

    def rated(self, names: ClassNames, labels: np.ndarray) -> np.ndarray:
        """Which images the rate is measured on."""
        return (labels == names.positive) == bool(self.sensitivity)

    def shortage(self, names: ClassNames, labels: np.ndarray, where: str) -> str | None:
        """Why these labels are too few, if they are."""
        if self.rate:
            needed = math.ceil(self.rate / (1 - self.rate) - 1e-9)
            if (count := int(self.rated(names, labels).sum())) < needed:
                kind = "" if self.sensitivity else "other than "
                return (
                    f"A {self.given[0]} of {self.rate:g} needs at least {needed} images "
                    f"{kind or 'of '}{names.positive_class!r} to choose a threshold on, and there "
                    f"are {count} in {where}. Add some, or ask for at most "
                    f"{math.floor(100 * count / (count + 1)) / 100:g}."
                )
        counts = np.bincount(labels, minlength=len(names.names))
        if counts.min() < LEAST_A_CLASS:
            return (
                f"Calibration needs at least {LEAST_A_CLASS} images of each class, and there are "
                f"{counts.min()} of {names.names[counts.argmin()]!r} in {where}."
            )
        return None


def _logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(probabilities.astype("float64"), 1e-30))


def shifted(probabilities: np.ndarray, scale: float, offsets: Sequence[float]) -> np.ndarray:
    """What `layers.Calibration` computes."""
    return softmax(scale * _logits(probabilities) + offsets, axis=1).astype("float32")


def prior_shift(classes: int, positive: int, old: float, new: float) -> np.ndarray:
    """The offsets that move one class's rate, and leave the others in proportion."""
    return (np.arange(classes) == positive) * (logit(new) - logit(old))


@dataclasses.dataclass(frozen=True, eq=False)
class Adjustment:
    """A scale and offsets for the logits, and the rule that then picks a class."""

    scale: float
    offsets: tuple[float, ...]
    names: ClassNames
    notes: tuple[str, ...] = ()

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return shifted(probabilities, self.scale, self.offsets)

    def applied(self, model: keras.Model) -> keras.Model:
        """A model that shares this one's network. Its own last calibration is folded in."""
        x, last = class_names_of(model).input, model.layers[-2]
        source, scale, offsets = "softmax", self.scale, np.array(self.offsets)
        if isinstance(last, Calibration):
            x, source, scale = last.input, last.source, scale * last.scale
            offsets = offsets + self.scale * np.array(last.offsets or 0.0)
        x = Calibration(source, scale, offsets.tolist())(x)
        return keras.Model(model.input, self.names.replace()(x), name=model.name)


def _fit(targets: np.ndarray, probabilities: np.ndarray, whole: bool) -> tuple[float, np.ndarray]:
    """The most probable scale, and offsets if `whole`, under a weak prior.

    Targets are softened as Platt's are, so that images without a mistake cannot make the model
    certain. A scale alone is fitted with all classes weighing the same, as in training.
    """
    logits, counts = _logits(probabilities), targets.sum(axis=0)
    own = (targets @ counts)[:, None]
    weights = np.ones_like(own) if whole else len(own) / len(counts) / own
    soft = targets * (own + 1) / (own + 2) + (1 - targets) / (own + 2) / (len(counts) - 1)

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, offsets = np.exp(values[0]) * logits, values[1:]
        found = log_softmax(scaled + offsets, axis=1)
        slope = weights * (np.exp(found) - soft)
        prior = np.r_[1.0, np.full(len(offsets), 0.05)] * values
        gradient = np.r_[(slope * scaled).sum(), slope.sum(axis=0)]
        return prior @ values / 2 - (weights * soft * found).sum(), gradient + prior

    bounds = [(-5, 3), *[(None, None) if whole else (0, 0)] * len(counts)]
    best = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(best[0])), best[1:]


def _design_effect(values: np.ndarray, groups: np.ndarray | None) -> float:
    """How many images count as one, given how alike each patient's rank."""
    if groups is None:
        return 1.0
    ranks = rankdata(values) - (len(values) + 1) / 2
    by_patient = np.bincount(np.unique(groups, return_inverse=True)[1], ranks)
    return max(1.0, float(by_patient @ by_patient) / max(float(ranks @ ranks), 1e-9))


def _threshold(goal: Goal, values: np.ndarray, groups: np.ndarray | None) -> tuple[float, bool]:
    """The threshold, and whether the images sufficed once their patients are allowed for.

    A new image is as likely to fall in any of the n + 1 gaps between n earlier ones. The k-th
    worst is therefore passed with probability 1 - k / (n + 1).
    """
    assert goal.rate
    effect = _design_effect(values, groups)
    spare = math.floor((len(values) + effect) * (1 - goal.rate) - effect + 1e-9)
    worst_first = np.sort(values)[:: 1 if goal.sensitivity else -1].astype("float64")
    edge = float(worst_first[max(spare, 0)])
    step = max(_NUDGE * min(edge, 1 - edge), 2e-7 * edge)
    edge += -step if goal.sensitivity else step
    return min(max(edge, 1e-30), 1 - 1e-7), spare >= 0


def adjust(
    goal: Goal, names: ClassNames, split: Split, probabilities: np.ndarray, where: str
) -> Adjustment:
    """Meet a goal on images that the model behind `probabilities` was not trained on."""
    targets, notes = task_of(names).targets(split.labels), []
    scale, offsets = _fit(targets, probabilities, goal.asked)
    if goal.prevalence:
        share = float(targets[:, names.positive].mean())
        offsets = offsets + prior_shift(len(offsets), names.positive, share, goal.prevalence)
    threshold = names.threshold
    if goal.rate:
        rated = split.take(rows := np.flatnonzero(goal.rated(names, split.labels)))
        values = shifted(probabilities[rows], scale, offsets.tolist())[:, names.positive]
        threshold, enough = _threshold(goal, values, rated.groups)
        if not enough and rated.groups is not None:
            notes.append(
                f"Warning: the threshold rests on {counted(len(set(rated.groups)), 'patient')}, "
                f"too few for a {goal.given[0]} of {goal.rate:g}. New patients may fall short."
            )
    elif goal.prevalence and threshold is None:
        notes.append(
            "There is no threshold, so the most probable class is chosen, and a rare one seldom "
            f"will be. {arg('sensitivity')} chooses one."
        )
    record: dict[str, Any] = {
        **dataclasses.asdict(goal),
        "calibrate": goal.asked,
        "chosen_on": where,
    }
    before = names.details.get("rule", {})
    record["scale"] = scale * before.get("scale", 1.0)
    record["offsets"] = (offsets + scale * np.array(before.get("offsets", 0.0))).tolist()
    names = names.replace(threshold=threshold, details={"rule": record})
    return Adjustment(scale, tuple(offsets.tolist()), names, tuple(notes))


def stored_adjustment(earlier: ClassNames, names: ClassNames) -> Adjustment | None:
    """All the calibration that an earlier model's threshold was set on, for a fine-tuned model."""
    if not (rule := earlier.details.get("rule")) or names.threshold is None:
        return None
    known = dict(zip(earlier.names, rule["offsets"], strict=True))
    offsets = [known.get(name, 0.0) for name in names.names]
    rule = {**rule, "offsets": offsets, "chosen_on": "the earlier model's images"}
    note = (
        "Warning: the threshold and the calibration are the earlier model's, and its weights have "
        f"changed. {arg('sensitivity')} or {arg('specificity')} chooses them anew."
    )
    return Adjustment(rule["scale"], tuple(offsets), names.replace(details={"rule": rule}), (note,))


def rule_in_words(names: ClassNames) -> list[str]:
    """How a model picks a class, and what its probabilities mean."""
    details = names.details
    rule: dict[str, Any] = details.get("rule", {})
    positive = repr(names.names[names.positive])
    decision = "The most probable class is chosen."
    if names.threshold is not None:
        decision = f"{positive} is chosen when its probability is at least {names.threshold:.4g}."
        for name in ("sensitivity", "specificity"):
            if rule.get(name):
                decision += f" That was set on {rule['chosen_on']}, for a {name} of {rule[name]:g}."
    fitted = f"calibrated on {rule['chosen_on']}" if rule else "not calibrated on held-out images"
    if rule.get("prevalence"):
        mix = f"that {100 * rule['prevalence']:g}% of images are {positive}"
    elif rule.get("calibrate"):
        mix = "the mix of classes among those"
    elif (balanced := details.get("recipe", {}).get("balanced")) is None:
        return [decision]
    else:
        mix = "equally common classes" if balanced else "the training images' mix of classes"
    return [decision, f"The probabilities were {fitted}, and assume {mix}."]
