"""What a recipe's rules choose for a set of training images.

A change to a rule or to a constant here needs a new `revision` of each recipe that uses it.
"""

import dataclasses
import math
from typing import NotRequired, TypedDict

import keras
import numpy as np

from ..common import ceil_div
from ..data.kinds import CASE, IMAGE, VOLUME, InputKind, kind_in
from ..data.stores import Images
from ..layers import TrimFrame
from .augment import AUGMENTATIONS, Augmentation
from .exposure import background_share, safe_exposure, size_share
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

MILD_MIXUP = 0.4
"""Beta's alpha for more than two classes, where an even blend of two can look like a third."""

LEAST_SIDE = 24
"""Smaller images get no site changes and no trimming: a blur or a box would leave little."""

FULL_BLUR_SIDE = 112
"""Smaller images are blurred less, since their finest texture is all that they have."""

COLOUR_DECIDES = 0.5
SIZE_DECIDES = 0.8
"""A stain or a size is spared if this share of its variance lies between the classes."""

UPRIGHT_MAGNIFICATION = (0.72, 1.6)
"""Images with a top and a bottom show anatomy, whose framing varies less than a microscope's."""

FRAMED_SHARE = 0.25
"""If more of the training images have a frame, it is part of them, and is not trimmed."""

_FRAME_IMAGES = 100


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


def site_change(
    recipe: Recipe, kind: InputKind, pictures: Images, labels: np.ndarray, symmetry: str
) -> SiteChange | None:
    """What another site may do to these images without changing their class."""
    if not recipe.site_changes or kind is VOLUME or min(pictures.shape[1:3]) < LEAST_SIDE:
        return None
    blur = SiteChange.blur * min(1.0, math.sqrt(min(pictures.shape[1:3]) / FULL_BLUR_SIDE))
    change = SiteChange(recipe.site_changes, blur=blur)
    if not (recipe.exposure or recipe.tint) or background_share(pictures, labels) > COLOUR_DECIDES:
        change = dataclasses.replace(change, stain=0.0)
    if symmetry == "none" or not recipe.zoom or size_share(pictures, labels) > SIZE_DECIDES:
        return dataclasses.replace(change, magnification=(1.0, 1.0))
    if symmetry in ("horizontal", "vertical"):
        return dataclasses.replace(change, magnification=UPRIGHT_MAGNIFICATION)
    return change


def trims_frames(recipe: Recipe, images: Images) -> bool:
    if (
        not recipe.trim_frames
        or kind_in(images) is not IMAGE
        or min(images.shape[1:3]) < LEAST_SIDE
    ):
        return False
    sample = np.asarray(images[:: ceil_div(len(images), _FRAME_IMAGES)], "float32")
    margins = [keras.ops.convert_to_numpy(near) for near, _ in TrimFrame().margins(sample)]
    return bool(np.hstack(margins).any(axis=1).mean() <= FRAMED_SHARE)


def make_plan(recipe: Recipe, images: Images, labels: np.ndarray) -> TrainingPlan:
    """`labels` are the task's strata."""
    kind = kind_in(images)
    length, batch = len(labels), kind.batch_size(images, recipe.batch_size)
    pictures, owners = kind.pictures(images)
    if recipe.balanced:
        length = ceil_div(max(length, LEAST_BALANCED_EPOCH), batch) * batch
    order = Order(batch, length, recipe.balanced)
    by_rule = round(recipe.steps_per_root_image * math.sqrt(len(labels)) / order.steps)
    symmetry = choose_symmetry(pictures, labels[owners], recipe.symmetry)
    augmentation = AUGMENTATIONS[kind.name](
        views=SYMMETRIES[symmetry],
        shift=recipe.shift,
        rotation=recipe.rotation and {"none": 0.0, "all": 45.0}.get(symmetry, recipe.rotation),
        zoom=0.0 if symmetry == "none" else recipe.zoom,
        crop_area=recipe.crop_area or (0.75 if max(pictures.shape[1:3]) <= 64 else 0.08),
        jitter=recipe.jitter,
        exposure=safe_exposure(pictures, labels[owners], recipe.exposure, recipe.tint),
        site=site_change(recipe, kind, pictures, labels[owners], symmetry),
    )
    epochs = recipe.epochs or max(LEAST_EPOCHS, by_rule)
    repeats = recipe.mixup == "auto" and epochs * length >= MIXUP_PASSES * len(labels)
    repeats &= kind is not CASE  # Images of two cases make no pairs.
    alpha = 1.0 if len(np.unique(labels)) == 2 else MILD_MIXUP
    return TrainingPlan(
        recipe,
        order,
        epochs,
        symmetry,
        None if augmentation == type(augmentation)() else augmentation,
        alpha if recipe.mixup == "on" or repeats else 0.0,
        trims_frames(recipe, images),
    )
