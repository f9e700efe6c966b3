"""`model="auto"`: the small model, a pretrained probe, or their blend, by cross-validation."""

import contextlib
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, cast

import numpy as np

from ..data.dataset import Split
from ..data.decoding.resize import to_bytes
from ..data.kinds import kind_in
from ..data.stores import Images, batches, for_random_access, on_disk
from ..errors import InputError
from ..files import PathLike
from ..inference.calibration import from_logits, logits_of
from ..inference.features import FeatureCache
from ..inference.predictor import Predictor
from ..layers import ClassNames
from ..models.blend import blend
from ..models.registry import create_model
from ..models.trained import class_names_of, package
from ..progress import Report
from ..targets import Task, task_of
from ..targets.scores import Score
from ..training.fit import FitResult, fit_network
from ..training.prepare import described
from ..training.recipes import Recipe
from .cross_validation import cross_validate
from .intervals import difference, estimate
from .metrics import TITLES
from .protocols import drawn

AUTO = "auto"
SIDE = 224
PROBE, SMALLER_PROBE = "convnext-layers", "dinov2-layers"
BLEND = "blend"

FOLDS = 3
TRIAL_SHARE = 0.5
"""In a fold, the small model trains for this share of the rule's steps."""

_HALVED_ABOVE = 160


def probe_for(weights: PathLike | None) -> str:
    """The probe whose weights these are. If they cannot be had, it says how to get them."""
    if weights:
        with contextlib.suppress(InputError):
            create_model(SMALLER_PROBE, (SIDE, SIDE, 3), 2, weights, blocks=[1])
            return SMALLER_PROBE
    create_model(PROBE, (SIDE, SIDE, 3), 2, weights or "pretrained", blocks=[1])
    return PROBE


def _halved(images: Images) -> Images:
    """As `blend` halves them, for the small model."""
    height, width, channels = images.shape[-3] // 2, images.shape[-2] // 2, images.shape[-1]
    if math.prod(images.shape[-3:-1]) <= _HALVED_ABOVE**2:
        return images
    kind = kind_in(images)
    whole = batches(kind.parts(images).images, 64)
    parts = (part[:, : 2 * height, : 2 * width].astype("float32") for part in whole)
    halves = (np.mean([x[:, i::2, j::2] for i, j in np.ndindex(2, 2)], axis=0) for x in parts)
    return kind.rebuilt(images, on_disk(map(to_bytes, halves), (height, width, channels)))


def _blended(task: Task, *probabilities: np.ndarray) -> np.ndarray:
    logits = logits_of(np.array(probabilities), task.independent)
    return from_logits(logits.mean(axis=0), task.independent)


def _class_weights(fits: Mapping[str, FitResult]) -> list[float] | None:
    """Those of their blend."""
    rules = [class_names_of(fitted.model) for fitted in fits.values()]
    mean = np.mean([rule.log_weights for rule in rules], axis=0)
    return np.exp(mean).tolist() if any(rule.class_weights for rule in rules) else None


def choose(scores: Mapping[str, Score], groups: np.ndarray | None) -> str:
    """The blend, unless the paired 95% interval puts another above it."""
    clear = [name for name in scores if difference(scores[name], scores[BLEND], groups).low > 0]
    return max(clear, key=lambda name: scores[name].value, default=BLEND)


def fit_auto(
    split: Split,
    names: ClassNames,
    recipe: Recipe,
    *,
    seed: int = 0,
    options: Mapping[str, Any] | None = None,
    weights: PathLike | None = None,
    checkpoint: Path | None = None,
    report: Report | None = None,
    watch: Split | None = None,
    features: FeatureCache | None = None,
    compare: bool = True,
    **shared: Any,
) -> FitResult:
    """Choose inside `split`, and train on all of it.

    Args:
        weights: A local copy of the probe's.
        compare: False always blends.
        split, names, recipe, seed, options, checkpoint, report, watch, features: As for `fit`.
    """
    probe_name = probe_for(weights) if weights else PROBE
    started, task, features = time.perf_counter(), task_of(names), features or FeatureCache()
    split = dataclasses.replace(split, images=for_random_access(split.images))
    train: Callable[..., FitResult] = functools.partial(
        fit_network, class_names=names, seed=seed, **shared
    )

    def stage(start: float, end: float) -> Report | None:
        return report and (lambda done, total: report(start + (end - start) * done / total, 1))

    def small(
        part: Split, recipe: Recipe = recipe, watch: Split | None = None, **more: Any
    ) -> FitResult:
        part = Split(_halved(part.images), part.labels)
        watch = watch and Split(_halved(watch.images), watch.labels)
        fitted = train(part, recipe=recipe, options=options, watch=watch, **more)
        exact = Predictor(blend([fitted.model], split.images.shape[1:]))
        return dataclasses.replace(fitted, shortcut=exact)

    def probe(part: Split, **_: Any) -> FitResult:
        source = weights or "pretrained"
        return train(part, model=probe_name, recipe=recipe, weights=source, features=features)

    fits = {probe_name: probe(split)}
    fits[recipe.default_model] = own = small(
        split, watch=watch, checkpoint=checkpoint, report=stage(0.2, 0.55)
    )
    chosen, note, protocol = BLEND, "The models were blended without a comparison.", None
    with contextlib.suppress(InputError):  # There are too few images for folds.
        protocol = drawn(split, names.names, seed, FOLDS).with_images(lambda part: part)
    if compare and protocol:
        brief = recipe.replace(steps_per_root_image=TRIAL_SHARE * recipe.steps_per_root_image)
        trials = checkpoint and checkpoint.with_name(f"{checkpoint.stem}-trial")
        candidates: dict[str, Callable[..., FitResult]] = {
            probe_name: probe,
            recipe.default_model: functools.partial(small, recipe=brief),
        }
        found = {
            name: cross_validate(candidate, protocol, trials, stage(0.55, 1)).probabilities
            for name, candidate in candidates.items()
        }
        found[BLEND] = _blended(task, *found.values())
        plain = ClassNames(names.names, None, None, {"task": task.name}, _class_weights(fits))
        scores = {
            name: cast(Score, task.scores(split.labels, p, plain.decide(p))[task.headline])
            for name, p in found.items()
        }
        chosen = choose(scores, split.groups)
        lines = [f"{name} {estimate(score, split.groups)}" for name, score in scores.items()]
        note = (
            f"Chosen: {chosen}. {TITLES[task.headline]} in {FOLDS} short folds of the training "
            f"images: {'; '.join(lines)}. The blend is kept unless another is clearly better."
        )
    fitted = fits if chosen == BLEND else {chosen: fits[chosen]}
    members = list(fitted.values())
    details = {
        "model": AUTO,
        "options": class_names_of(own.model).details["options"],
        "chosen": chosen,
        "mix": np.nanmean(task.targets(split.labels), axis=0, dtype="float64").tolist(),
    }
    network = blend([member.model for member in members], split.images.shape[1:])
    names = described(names.replace(details=details), split, recipe)
    return dataclasses.replace(
        own,
        model=package(network, names.replace(class_weights=_class_weights(fitted))),
        weights="; ".join(member.weights for member in members),
        seconds=time.perf_counter() - started,
        notes=(note,),
        features=fits[probe_name].features,
        shortcut=lambda images: _blended(task, *(member.predictor()(images) for member in members)),
    )
