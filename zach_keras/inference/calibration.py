"""Calibrating probabilities, moving them to a prevalence, and choosing a threshold."""

import dataclasses
import math
import re
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_softmax, logit, softmax
from scipy.stats import rankdata

from ..data.dataset import Split
from ..data.sampling import rows_by_class
from ..errors import InputError, arg, counted
from ..layers import Calibration, ClassNames
from ..models.trained import class_names_of
from ..targets import Task, marks, task_of
from . import seen

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]
"""From logits to a value and its slope."""

LEAST_A_CLASS = 2
_RISK_IMAGES = 500

_NUDGE = 1e-4
"""Keeps the image that sets a threshold on its own side of it, whatever a runtime rounds."""


@dataclasses.dataclass(frozen=True)
class Goal:
    """What a user asks of the probabilities and the threshold. See `calibrate` for the fields.

    If nothing is asked, the risks stay at the training data's mix, and the labels as they are.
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
        for_each = task_of(names).independent and not self.prevalence
        if self.given and names.positive_class is None and not for_each:
            raise InputError(
                f"{arg(self.given[-1])} is about one class. Name it with {arg('positive_class')}: "
                f"{', '.join(names.names)}."
            )

    def rated(self, answers: np.ndarray) -> np.ndarray:
        """Which images the rate is measured on."""
        return answers == int(bool(self.sensitivity))

    def shortage(self, names: ClassNames, labels: np.ndarray, where: str) -> str | None:
        """Why these labels are too few, if they are."""
        task = task_of(names)
        for name, question in task.aims().items() if (rate := self.rate or 0) else ():
            needed = math.ceil(rate / (1 - rate) - 1e-9)
            if (count := int(self.rated(task.answers(labels, question)).sum())) < needed:
                kind = "" if self.sensitivity else "other than "
                return (
                    f"A {self.given[0]} of {rate:g} needs at least {needed} images "
                    f"{kind or 'of '}{name!r} to choose a threshold on, and there "
                    f"are {count} in {where}. Add some, or ask for at most "
                    f"{math.floor(100 * count / (count + 1)) / 100:g}."
                )
        for mark, word in ((1, "of"), (0, "without")):
            if (counts := (marks(labels, task.width) == mark).sum(axis=0)).min() < LEAST_A_CLASS:
                return (
                    f"Calibration needs at least {LEAST_A_CLASS} images {word} each class, and "
                    f"there are {counts.min()} {word} {names.names[counts.argmin()]!r} in {where}."
                )
        return None


def logits_of(probabilities: np.ndarray, independent: bool = False) -> np.ndarray:
    """As `layers.calibration.as_logits`."""
    values = probabilities.astype("float64")
    rest = np.log(np.maximum(1 - values, 1e-7)) if independent else 0
    return np.log(np.maximum(values, 1e-30)) - rest


def from_logits(logits: np.ndarray, independent: bool = False) -> np.ndarray:
    return (expit(logits) if independent else softmax(logits, axis=1)).astype("float32")


def shifted(
    probabilities: np.ndarray, scale: float, offsets: Any, independent: bool = False
) -> np.ndarray:
    """What `layers.Calibration` computes."""
    return from_logits(scale * logits_of(probabilities, independent) + offsets, independent)


def prior_shift(task: Task, labels: np.ndarray, rate: float) -> np.ndarray:
    """The offsets that move the positive class from its rate among these labels to another."""
    question = task.questions()[str(task.positive)]
    answers = task.answers(labels, question)
    return question * (logit(rate) - logit((answers == 1).sum() / max(1, (answers >= 0).sum())))


@dataclasses.dataclass(frozen=True, eq=False)
class Adjustment:
    """A scale and offsets for the logits, and the rule that then picks a class."""

    scale: float
    offsets: tuple[float, ...]
    names: ClassNames
    notes: tuple[str, ...] = ()

    def __call__(self, probabilities: np.ndarray) -> np.ndarray:
        return shifted(probabilities, self.scale, self.offsets, task_of(self.names).independent)

    def seen_on(self, split: Split) -> "Adjustment":
        """With the images that it was chosen on in the model's record."""
        names = seen.recorded(self.names, seen.CALIBRATION, split.images)
        return dataclasses.replace(self, names=names)

    def applied(self, model: keras.Model) -> keras.Model:
        """A model that shares this one's network. Its own last calibration is folded in."""
        x, last = class_names_of(model).input, model.layers[-2]
        independent, offsets = task_of(self.names).independent, np.array(self.offsets)
        source, scale = "sigmoid" if independent else "softmax", self.scale
        if isinstance(last, Calibration):
            x, source, scale = last.input, last.source, scale * last.scale
            offsets = offsets + self.scale * np.array(last.offsets or 0.0)
        if isinstance(last, Calibration) or scale != 1 or offsets.any():
            x = Calibration(source, scale, offsets.tolist(), independent)(x)
        return keras.Model(model.input, self.names.replace()(x), name=model.name)


def to_risks(
    names: ClassNames, labels: np.ndarray, predict: Callable[[np.ndarray], np.ndarray]
) -> Adjustment:
    """For a model of balanced batches: risks at its training data's mix, and the same labels.

    Offsets are fitted so that the mean risk of the training images is their share. Bayes' rule
    would overshoot, since balancing moves a network less the better it fits its images.

    Args:
        names: The model's.
        labels: Of its training images.
        predict: From rows of those to the model's probabilities.
    """
    task, offsets = task_of(names), np.zeros(len(names.names))
    targets, strata = task.targets(labels), task.strata(labels)
    mix = np.nanmean(targets, axis=0, dtype="float64")
    if task.independent or np.ptp(mix):
        rows = rows_by_class(strata, max(20, _RISK_IMAGES // task.width), np.random.RandomState(0))
        shares = np.bincount(strata)[strata[rows]] / np.bincount(strata[rows])[strata[rows]]
        loss = _cross_entropy(targets[rows], (shares / shares.mean())[:, None], task.independent)
        logits = logits_of(np.nan_to_num(predict(rows)), task.independent)
        _, offsets = _most_probable(logits, loss, fit_scale=False)
    names = names.replace(class_weights=np.exp(-offsets), details={"mix": mix.tolist()})
    return Adjustment(1.0, tuple(offsets.tolist()), names)


def _cross_entropy(targets: np.ndarray, weights: np.ndarray, independent: bool) -> Loss:
    """A target of NaN is unknown."""
    weights, known = weights * ~np.isnan(targets), np.nan_to_num(targets)

    def loss(logits: np.ndarray) -> tuple[float, np.ndarray]:
        if independent:
            each, risks = np.logaddexp(0, logits) - known * logits, expit(logits)
        else:
            each, risks = -known * log_softmax(logits, axis=1), softmax(logits, axis=1)
        return (weights * each).sum(), weights * (risks - known)

    return loss


def _most_probable(
    logits: np.ndarray, loss: Loss, fit_scale: bool = True, fit_offsets: bool = True
) -> tuple[float, np.ndarray]:
    """The scale and the offsets, under a weak prior."""

    def cost(values: np.ndarray) -> tuple[float, np.ndarray]:
        scaled, offsets = np.exp(values[0]) * logits, values[1:]
        value, slope = loss(scaled + offsets)
        prior = np.r_[1.0, np.full(len(offsets), 0.05)] * values
        return prior @ values / 2 + value, np.r_[(slope * scaled).sum(), slope.sum(axis=0)] + prior

    scale, offset = (-5, 3) if fit_scale else (0, 0), (None, None) if fit_offsets else (0, 0)
    bounds = [scale, *[offset] * logits.shape[1]]
    best = minimize(cost, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return float(np.exp(best[0])), best[1:]


def _fit_each(targets: np.ndarray, probabilities: np.ndarray) -> tuple[float, np.ndarray]:
    """For findings: Platt's scaling of each, with one slope for all."""
    yes, no = targets == 1, targets == 0
    soft = np.where(yes, 1 - 1 / (yes.sum(axis=0) + 2), 1 / (no.sum(axis=0) + 2))
    loss = _cross_entropy(np.where(yes | no, soft, np.nan), np.ones(1), independent=True)
    return _most_probable(logits_of(probabilities, True), loss)


def _fit(
    targets: np.ndarray, probabilities: np.ndarray, mix: np.ndarray, fit_offsets: bool = True
) -> tuple[float, np.ndarray]:
    """For a softmax, with the images weighted to a mix of classes.

    Targets are softened as Platt's are, so that images without a mistake cannot make the model
    certain.
    """
    counts = targets.sum(axis=0)
    own = (targets @ counts)[:, None]
    soft = targets * (own + 1) / (own + 2) + (1 - targets) / (own + 2) / (len(counts) - 1)
    loss = _cross_entropy(soft, len(own) * (targets @ mix)[:, None] / own, independent=False)
    return _most_probable(logits_of(probabilities), loss, fit_offsets=fit_offsets)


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


def _best_f1_threshold(answers: np.ndarray, values: np.ndarray) -> float:
    """Half of the best F1, which for calibrated probabilities attains it (Lipton et al., 2014).

    It is steadier than the threshold at which these few images happen to score best.
    """
    hits = np.cumsum(answers[answers >= 0][np.argsort(-values[answers >= 0])])
    return float((hits / (np.arange(1, len(hits) + 1) + hits[-1])).max())


def adjust(
    goal: Goal, names: ClassNames, split: Split, probabilities: np.ndarray, where: str
) -> Adjustment:
    """Meet a goal on images that the model behind `probabilities` was not trained on."""
    task, labels, notes = task_of(names), split.labels, []
    targets, log_weights = task.targets(labels), names.log_weights
    if task.independent:
        scale, offsets = _fit_each(targets, probabilities)
    elif goal.asked:
        scale, offsets = _fit(targets, probabilities, targets.mean(axis=0))
    else:
        mix = np.array(names.details.get("mix", np.full(task.width, 1 / task.width)))
        scale, offsets = _fit(targets, probabilities, mix, fit_offsets=bool(log_weights.any()))
    log_weights = scale * log_weights - offsets  # The weighted classes keep their order.
    if goal.asked and not task.independent:
        log_weights = -np.log(task.width * targets.mean(axis=0, dtype="float64"))
    moved = prior_shift(task, labels, goal.prevalence) if goal.prevalence else 0 * offsets
    offsets, thresholds = offsets + moved, task.thresholds()
    values = shifted(probabilities, scale, offsets, task.independent)
    for index, name in enumerate(names.names if task.independent else ()):
        best = _best_f1_threshold(labels[:, index], values[:, index])
        thresholds.setdefault(name, float(expit(logit(best) + moved[index])))
    for name, question in task.aims().items() if goal.rate else ():
        rated = split.take(rows := np.flatnonzero(goal.rated(task.answers(labels, question))))
        risks = task.risks(values[rows], question)
        thresholds[name], enough = _threshold(goal, risks, rated.groups)
        if not enough and rated.groups is not None:
            patients = counted(len(set(rated.groups)), "patient")
            notes.append(
                f"Warning: the threshold for {name!r} rests on {patients}, too few for a "
                f"{goal.given[0]} of {goal.rate:g}. New patients may fall short."
            )
    if goal.prevalence and not thresholds and not names.class_weights:
        notes.append(
            "There is no threshold, so the most probable class is chosen, and a rare one seldom "
            f"will be. {arg('sensitivity')} chooses one."
        )
    record: dict[str, Any] = {
        **dataclasses.asdict(goal),
        "calibrate": goal.asked or task.independent,
        "chosen_on": where,
    }
    earlier_scale, earlier_offsets = _whole_calibration(names)
    record["scale"] = scale * earlier_scale
    record["offsets"] = (offsets + scale * earlier_offsets).tolist()
    weights = names.class_weights and np.exp(log_weights - moved).round(12)
    names = task.with_thresholds(thresholds).replace(details={"rule": record, "adapted": False})
    return Adjustment(
        scale, tuple(offsets.tolist()), names.replace(class_weights=weights), tuple(notes)
    )


def _whole_calibration(names: ClassNames) -> tuple[float, np.ndarray]:
    """The scale and the offsets that lie between a model's network and its probabilities."""
    rule = names.details.get("rule") or {}
    return rule.get("scale", 1.0), np.array(rule.get("offsets", -names.log_weights))


def with_same_decisions(
    adjustment: Adjustment, old: ClassNames, goal: Goal, probabilities: np.ndarray
) -> Adjustment:
    """Move each old threshold that the goal does not choose anew, so that it decides as it did."""
    before, after = task_of(old), task_of(adjustment.names)
    thresholds = after.thresholds()
    for name, threshold in before.thresholds().items():
        if goal.rate and name in before.aims():
            continue
        question = before.questions()[name]
        row = probabilities.mean(axis=0, dtype="float64") + 1e-30
        row[question] *= threshold / row[question].sum()
        row[~question] *= (1 - threshold) / row[~question].sum()
        moved = before.risks(adjustment(row[None]), question)[0]
        thresholds[name] = float(np.clip(moved, 1e-30, 1 - 1e-7))
    return dataclasses.replace(adjustment, names=after.with_thresholds(thresholds))


def inherited_adjustment(earlier: ClassNames, names: ClassNames) -> Adjustment:
    """Put a fine-tuned model on the scale that an earlier model's thresholds were set on."""
    scale, whole = _whole_calibration(earlier)
    offsets, log_weights = -names.log_weights, names.log_weights
    for index, name in enumerate(names.names):
        if name in earlier.names:
            offsets[index] = whole[earlier.names.index(name)]
            log_weights[index] = earlier.log_weights[earlier.names.index(name)]
    rule = {
        **(earlier.details.get("rule") or {"calibrate": True}),
        "scale": scale,
        "offsets": offsets.tolist(),
        "chosen_on": "the earlier model's images",
    }
    note = (
        "Warning: the threshold and the calibration are the earlier model's, and its weights have "
        f"changed. {arg('sensitivity')} or {arg('specificity')} chooses them anew."
    )
    weights = earlier.class_weights and np.exp(log_weights)
    return Adjustment(
        scale,
        tuple((offsets + scale * names.log_weights).tolist()),
        names.replace(class_weights=weights, details={"rule": rule}),
        (note,),
    )


def rule_in_words(names: ClassNames) -> list[str]:
    """How a model picks a class, and what its probabilities mean."""
    details = names.details
    rule: dict[str, Any] = details.get("rule") or {}
    task, where = task_of(names), rule.get("chosen_on", "")
    if details.get("format_version", 1) < 3:  # Then, `calibrate` went on to name its folder.
        where = re.sub(r"(?s)^(\d+ \w+) of .*", r"\1", where)
    positive, decision = repr(task.positive), task.rule()
    whose = f"That for {positive}" if task.independent and task.positive else "That"
    for name in ("sensitivity", "specificity") if task.thresholds() else ():
        if rule.get(name):
            decision += f" {whose} was set on {where}, for a {name} of {rule[name]:g}."
    sentences = [decision]
    if reason := details.get("positive_since", {}).get(names.positive_class):
        sentences.append(f"The positive class is {positive}, since {reason}.")
    if details.get("adapted"):
        sentences.append("The model was then adapted to another site, and not calibrated again.")
    fitted = f"calibrated on {where}" if rule else "not calibrated on held-out images"
    if rule.get("prevalence"):
        mix = f"that {100 * rule['prevalence']:g}% of images are {positive}"
    elif rule.get("calibrate"):
        mix = "the mix of classes among those"
    elif (balanced := details.get("recipe", {}).get("balanced")) is None:
        return sentences
    elif names.class_weights or not balanced:
        mix = "the training images' mix of classes"
    elif task.independent:
        mix = "that rare findings are commoner than in the data"
    else:
        mix = "equally common classes"
    return [*sentences, f"The probabilities were {fitted}, and assume {mix}."]
