"""`model="auto"`: the small model, a pretrained linear probe, or both, by cross-validation."""

import contextlib
import dataclasses
import time
from collections.abc import Mapping
from typing import cast

import numpy as np

from ..data.dataset import Split
from ..decoding.rule import Area
from ..errors import InputError
from ..evaluation.cross_validation import cross_validate
from ..evaluation.intervals import difference, estimate
from ..evaluation.metrics import TITLES
from ..evaluation.protocols import drawn
from ..files import PathLike
from ..inputs import InputKind
from ..inputs.stores import for_random_access
from ..models.registry import create_model
from ..models.signature import Signature
from ..tasks import Task
from ..tasks.scores import Score
from ..training.result import UNTRACKED, FitResult, Tracking
from .ensemble import Ensemble, HalvedNetwork, mean_outputs
from .learner import Learner
from .linear import LinearProbe

SIDE = 224
PROBE, SMALLER_PROBE = "convnext-layers", "dinov2-layers"
BOTH = "ensemble"
FOLDS = 3
TRIAL_SHARE = 0.5
"""In a fold, the small model trains for this share of the rule's steps."""


def probe_for(weights: PathLike | None) -> str:
    """The probe whose weights these are. If they cannot be had, it says how to get them."""
    if weights:
        with contextlib.suppress(InputError):
            create_model(SMALLER_PROBE, (SIDE, SIDE, 3), 2, weights, blocks=[1])
            return SMALLER_PROBE
    create_model(PROBE, (SIDE, SIDE, 3), 2, weights or "pretrained", blocks=[1])
    return PROBE


def choose(scores: Mapping[str, Score], groups: np.ndarray | None) -> str:
    """The ensemble, unless the paired 95% interval puts another above it."""
    clear = [name for name in scores if difference(scores[name], scores[BOTH], groups).low > 0]
    return max(clear, key=lambda name: scores[name].value, default=BOTH)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Auto(Learner):
    """Its `weights` are a local copy of the linear probe's."""

    probe: str = ""

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "probe", self.probe or probe_for(self.weights))

    @property
    def name(self) -> str:
        return "auto"

    def image_size(self) -> Area:
        return Area(SIDE)

    def check(self, kind: InputKind) -> None:
        kind.require(("image", "case"), "auto", "Its probe sees flat images. Leave it out.")

    def ensemble(self) -> Ensemble:
        pretrained = self.shared(weights=self.weights or "pretrained", options={})
        members = {
            self.probe: LinearProbe(model=self.probe, **pretrained),
            self.spec.name: HalvedNetwork(**self.shared(weights=None)),
        }
        return Ensemble(members=members, **self.shared())

    def _compare(
        self, split: Split, signature: Signature, task: Task, tracking: Tracking
    ) -> tuple[str, str]:
        """The best in short folds, decided by the ensemble's `task`; and a note that says so."""
        try:
            protocol = drawn(split, task.names, self.seed, FOLDS).with_images(lambda part: part)
        except InputError:  # There are too few images for folds.
            return BOTH, "The models were averaged without a comparison."
        steps = TRIAL_SHARE * self.recipe.steps_per_root_image
        brief = self.replace(recipe=self.recipe.replace(steps_per_root_image=steps))
        outputs = {
            name: cross_validate(member, signature, protocol, tracking).at_mix_of(task)
            for name, member in brief.ensemble().members.items()
        }
        outputs[BOTH] = mean_outputs(task, list(outputs.values()))
        scores = {
            name: cast(Score, task.scores(split.labels, values, task.decide(values))[task.headline])
            for name, values in outputs.items()
        }
        best = choose(scores, split.groups)
        lines = [f"{name} {estimate(score, split.groups)}" for name, score in scores.items()]
        return best, (
            f"Chosen: {best}. {TITLES[task.headline]} in {FOLDS} short folds of the training "
            f"images: {'; '.join(lines)}. The ensemble is kept unless another is clearly better."
        )

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, ensemble = time.perf_counter(), self.ensemble()
        split = dataclasses.replace(split, images=for_random_access(split.images))
        fits = ensemble.fit_members(split, signature, tracking.part(0, 0.55))
        tasks = [fit.signature.task for fit in fits.values()]
        task = signature.task.without_thresholds().with_log_weights(tasks)
        best, note = self._compare(split, signature, task, tracking.part(0.55, 1, "trial"))
        small = fits[self.spec.name]
        signature = signature.replace(
            model=self.name, options=small.signature.options, selected=best
        )
        members = list(fits.values()) if best == BOTH else [fits[best]]
        joined = ensemble.joined(members, split, signature)
        return dataclasses.replace(
            small,
            model=joined.model,
            weights=joined.weights,
            shortcut=joined.shortcut,
            seconds=time.perf_counter() - started,
            notes=(note,),
            features=fits[self.probe].features,
        )
