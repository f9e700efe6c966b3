"""What a recipe's rules choose for a set of training images.

A change to a rule or to a constant here needs a new `revision` of each recipe that uses it.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import NotRequired, TypedDict

import keras
import numpy as np

from ..common import ceil_div
from ..inputs import kind_in
from ..inputs.stores import Images
from ..layers import TrimFrame
from ..tasks import Task
from ..tasks.cues import Cues, Sample
from .augment import AUGMENTATIONS, Augmentation
from .pipeline import Order
from .recipes import Recipe
from .sites import SiteChange
from .symmetry import SYMMETRIES, choose_symmetry
from .tying import LEFT_RIGHT, UP_DOWN

LEAST_EPOCHS = 10
LEAST_BALANCED_EPOCH = 256
"""A balanced epoch shows at least this many images, however few there are."""

MIXUP_PASSES = 120
"""Mixup's rule: training shows the average image at least this many times."""

LEAST_SIDE = 24
"""Smaller images get no site changes and no trimming: a blur or a box would leave little."""

FULL_BLUR_SIDE = 112
"""Smaller images are blurred less, since their finest texture is all that they have."""

UPRIGHT_MAGNIFICATION = (0.72, 1.6)
"""Images with a top and a bottom show anatomy, whose framing varies less than a microscope's."""

FRAMED_SHARE = 0.25
"""If more of the training images have a frame, it is part of them, and is not trimmed."""

_FRAME_IMAGES = 100
_CUE_IMAGES = 50


class PlanSummary(TypedDict):
    """For the record. A head that scikit-learn fits has only `optimizer` and `c`."""

    optimizer: str
    c: NotRequired[float]
    learning_rate: NotRequired[float]
    batch_size: NotRequired[int]
    epochs: NotRequired[int]
    steps: NotRequired[int]
    symmetry: NotRequired[str]
    mixup: NotRequired[bool]
    exposure: NotRequired[list[float]]
    site_changes: NotRequired[list[str]]
    trims_frames: NotRequired[bool]


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """A recipe with its rules applied to the training images."""

    recipe: Recipe
    order: Order
    epochs: int
    symmetry: str
    augmentation: Augmentation | None
    mixup: float = 0.0
    trims_frames: bool = False

    @property
    def site(self) -> SiteChange | None:
        return self.augmentation.site if self.augmentation else None

    @property
    def standardises(self) -> bool:
        """Whether a model may discard each image's colour and contrast."""
        return bool(self.site and self.site.stain)

    @property
    def tied_mirrors(self) -> tuple[int, ...]:
        """Those that a stem may be tied by, in place of views; see `tying`."""
        if not self.recipe.average_views or self.recipe.optimizer != "muon":
            return ()
        return tuple(view for view in SYMMETRIES[self.symmetry] if view in (LEFT_RIGHT, UP_DOWN))

    @property
    def steps_per_epoch(self) -> int:
        return self.order.steps

    @property
    def steps(self) -> int:
        return self.epochs * self.order.steps

    def summary(self) -> PlanSummary:
        return {
            "optimizer": self.recipe.optimizer,
            "learning_rate": self.recipe.learning_rate,
            "batch_size": self.order.batch_size,
            "epochs": self.epochs,
            "steps": self.steps,
            "symmetry": self.symmetry,
            "mixup": bool(self.mixup),
            "exposure": list(self.augmentation.exposure) if self.augmentation else [0.0] * 3,
            "site_changes": self.site.kinds() if self.site else [],
            "trims_frames": self.trims_frames,
        }


def schedule(recipe: Recipe, steps: int) -> float | keras.optimizers.schedules.LearningRateSchedule:
    peak, start, warmup = recipe.learning_rate, recipe.start_rate, recipe.warmup * steps
    if recipe.schedule == "constant":
        return peak
    decay = max(steps - warmup, 1e-9)
    if not start:  # A step at a rate of zero would be wasted, so each takes that of its middle.
        start, warmup = peak / max(2 * warmup, 1), warmup - 0.5
    rise = {"warmup_target": peak, "warmup_steps": warmup} if warmup > 0 else {}
    alpha = recipe.end_rate / peak
    return keras.optimizers.schedules.CosineDecay(start if rise else peak, decay, alpha, **rise)


def site_change(recipe: Recipe, side: int, cues: Cues, symmetry: str) -> SiteChange | None:
    """What another site may do to flat images without changing their label."""
    if not recipe.site_changes or side < LEAST_SIDE:
        return None
    blur = SiteChange.blur * min(1.0, math.sqrt(side / FULL_BLUR_SIDE))
    change = SiteChange(recipe.site_changes, blur=blur)
    if cues.sharpness:
        change = dataclasses.replace(change, blur=0.0, grain=0.0)
    if not (recipe.exposure or recipe.tint) or cues.stain:
        change = dataclasses.replace(change, stain=0.0)
    if symmetry == "none" or not recipe.zoom or cues.size:
        return dataclasses.replace(change, magnification=(1.0, 1.0))
    if symmetry in ("horizontal", "vertical"):
        return dataclasses.replace(change, magnification=UPRIGHT_MAGNIFICATION)
    return change


def trims_frames(recipe: Recipe, images: Images, cues: Cues) -> bool:
    """Trimming enlarges an image. If size carries the label, no training image may have a frame."""
    if not recipe.trim_frames or not kind_in(images).is_flat or min(images.shape[1:3]) < LEAST_SIDE:
        return False
    sample = np.asarray(images[:: ceil_div(len(images), _FRAME_IMAGES)], "float32")
    margins = [keras.ops.convert_to_numpy(near) for near, _ in TrimFrame().margins(sample)]
    return bool(np.hstack(margins).any(axis=1).mean() <= (0 if cues.size else FRAMED_SHARE))


def _samples(pictures: Images, labels: np.ndarray, strata: np.ndarray) -> Iterator[Sample]:
    for stratum in np.unique(strata):
        rows = np.flatnonzero(strata == stratum)
        rows = rows[:: ceil_div(len(rows), _CUE_IMAGES)]
        yield pictures[rows].astype("float32"), labels[rows]


def make_plan(recipe: Recipe, images: Images, labels: np.ndarray, task: Task) -> TrainingPlan:
    kind = kind_in(images)
    length, batch = len(labels), kind.batch_size(images, recipe.batch_size)
    if recipe.balanced:
        length = ceil_div(max(length, LEAST_BALANCED_EPOCH), batch) * batch
    order = Order(batch, length, recipe.balanced)
    by_rule = round(recipe.steps_per_root_image * math.sqrt(len(labels)) / order.steps)
    epochs = recipe.epochs or max(LEAST_EPOCHS, by_rule)

    pictures, owners = kind.pictures(images)
    (*sides, channels), strata = pictures.shape[1:], task.strata(labels)[owners]
    symmetry = choose_symmetry(pictures, strata, recipe.symmetry)
    has_rules = recipe.exposure or recipe.tint or recipe.site_changes or recipe.zoom
    cues = task.cues(_samples(pictures, labels[owners], strata)) if has_rules else Cues()
    rotation = recipe.rotation and {"none": 0.0, "all": 45.0}.get(symmetry, recipe.rotation)
    augmentation = AUGMENTATIONS[kind.name](
        views=SYMMETRIES[symmetry],
        shift=0.0 if cues.position else recipe.shift,
        rotation=0.0 if cues.angle else rotation,
        zoom=0.0 if symmetry == "none" or cues.size else recipe.zoom,
        crop_area=recipe.crop_area or (0.75 if max(sides) <= 64 else 0.08),
        jitter=recipe.jitter,
        exposure=(
            0.0 if cues.brightness else recipe.exposure,
            0.0 if cues.contrast else recipe.exposure,
            0.0 if cues.colour or channels == 1 else recipe.tint,
        ),
        site=site_change(recipe, min(sides), cues, symmetry) if kind.axes == 2 else None,
    )
    repeats = recipe.mixup == "auto" and epochs * length >= MIXUP_PASSES * len(labels)
    mixes = recipe.mixup == "on" or (repeats and not kind.joins_files)  # Cases make no pairs.
    return TrainingPlan(
        recipe,
        order,
        epochs,
        symmetry,
        None if augmentation == type(augmentation)() else augmentation,
        task.mixup_alpha(labels) if mixes else 0.0,
        trims_frames(recipe, images, cues),
    )
