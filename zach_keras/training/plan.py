"""What a recipe's rules choose for a set of training images.

A change to a rule or to a constant here needs a new `revision` of each recipe that uses it.
"""

import dataclasses
import math
from collections.abc import Collection, Mapping
from typing import NotRequired, TypedDict

import keras
import numpy as np

from ..common import ceil_div
from ..inputs import kind_in
from ..inputs.stores import Images
from ..notes import Note
from ..notes import training as notes
from ..tasks import Task
from .augment import Augmentation
from .cues import LOW_BAR, SITE_BAR, TONES, CueTest
from .frames import frame_widths, trimmed
from .kinds import training_of
from .pipeline import Order
from .recipes import Recipe
from .sites import SiteChange
from .symmetry import SYMMETRIES, check_symmetry, choose_symmetry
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

MEASURED_CUES = {"regression": ("size", "brightness", "contrast")}
"""By task, the cues that are spared untested: a number may be a measurement of any of them."""

_FRAME_IMAGES = 100


class PlanSummary(TypedDict):
    """A plan as the run record holds it. A linear probe's has only `optimizer` and `c`."""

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
    standardises: NotRequired[bool]
    spared: NotRequired[list[str]]


@dataclasses.dataclass(frozen=True)
class TrainingPlan:
    """A recipe with its rules applied to the training images.

    Attributes:
        spared: The cues that no step may erase, each with two classes that need it; see `cues`.
    """

    recipe: Recipe
    order: Order
    epochs: int
    symmetry: str
    augmentation: Augmentation | None
    mixup: float = 0.0
    trims_frames: bool = False
    spared: Mapping[str, tuple[str, str]] = dataclasses.field(default_factory=dict, hash=False)

    @property
    def site(self) -> SiteChange | None:
        return self.augmentation.site if self.augmentation else None

    @property
    def standardises(self) -> bool:
        """Whether a model may discard each image's colour, contrast and strength of detail."""
        needs_detail = "sharpness" in self.spared or "blocks" in self.spared
        return bool(self.site and self.site.stain) and not needs_detail

    @property
    def notes(self) -> tuple[Note, ...]:
        return (notes.cues_spared(self.spared),) if self.spared else ()

    def as_seen(self, images: Images) -> Images:
        """Give the images as the network inside the saved model will see them."""
        return trimmed(images) if self.trims_frames else images

    @property
    def tied_mirrors(self) -> tuple[int, ...]:
        """The mirrors by which filters may be tied, in place of averaging views; see `tying`."""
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
            "standardises": self.standardises,
            "spared": list(self.spared),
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
    recipe: Recipe, side: int, spared: Collection[str], symmetry: str
) -> SiteChange | None:
    """Choose what another site may do to flat images without changing their label."""
    if not recipe.site_changes or side < LEAST_SIDE:
        return None
    blur = SiteChange.blur * min(1.0, math.sqrt(side / FULL_BLUR_SIDE))
    change = SiteChange(recipe.site_changes, blur=blur)
    if "sharpness" in spared:
        change = dataclasses.replace(change, blur=0.0, grain=0.0)
    if not (recipe.exposure or recipe.tint) or any(tone in spared for tone in TONES):
        change = dataclasses.replace(change, stain=0.0)
    if "marks" in spared or "orientation" in spared:  # A box could pass for the mark, or hide it.
        change = dataclasses.replace(change, box=0.0)
    if "frames" in spared:
        change = dataclasses.replace(change, frame=0.0)
    # Magnifying also blurs an image, and crops whatever lies near its edges.
    needs_scale = any(cue in spared for cue in ("size", "sharpness", "frames", "orientation"))
    if symmetry == "none" or not recipe.zoom or needs_scale:
        return dataclasses.replace(change, magnification=(1.0, 1.0))
    if symmetry in ("horizontal", "vertical"):
        return dataclasses.replace(change, magnification=UPRIGHT_MAGNIFICATION)
    return change


def trims_frames(recipe: Recipe, images: Images, spared: Collection[str]) -> bool:
    """Decide whether frames are trimmed.

    Trimming enlarges an image. If size carries the label, no training image may have a frame.
    """
    is_possible = training_of(images).framing and min(images.shape[1:3]) >= LEAST_SIDE
    if not recipe.trim_frames or not is_possible or "frames" in spared:
        return False
    framed = frame_widths(images[:: ceil_div(len(images), _FRAME_IMAGES)]).any(axis=1)
    return bool(framed.mean() <= (0 if "size" in spared else FRAMED_SHARE))


def _cues_at_risk(recipe: Recipe, side: int) -> list[str]:
    """List the cues that this recipe's rules could erase, apart from the mirrors'."""
    changes_site = recipe.site_changes and side >= LEAST_SIDE
    has_rules = recipe.exposure or recipe.tint or recipe.site_changes or recipe.zoom
    at_risk = dict.fromkeys(TONES, recipe.exposure or recipe.tint) | {
        "sharpness": changes_site,
        "blocks": changes_site,
        "marks": changes_site,
        "size": recipe.zoom,
        "position": has_rules and recipe.shift,
        "angle": has_rules and recipe.rotation,
        "frames": changes_site or (recipe.trim_frames and side >= LEAST_SIDE),
    }
    return [cue for cue, step in at_risk.items() if step]


def make_plan(
    recipe: Recipe,
    images: Images,
    labels: np.ndarray,
    task: Task,
    patients: np.ndarray | None = None,
    xla: bool = True,
) -> TrainingPlan:
    """Apply a recipe's rules. Without `patients`, each row counts as a patient of its own."""
    kind, steps = kind_in(images), training_of(images)
    length, batch = len(labels), kind.batch_size(images, recipe.batch_size)
    if recipe.balanced:
        length = ceil_div(max(length, LEAST_BALANCED_EPOCH), batch) * batch
    order = Order(batch, length, recipe.balanced)
    by_rule = round(recipe.steps_per_root_image * math.sqrt(len(labels)) / order.steps)
    epochs = recipe.epochs or max(LEAST_EPOCHS, by_rule)

    pictures, owners = kind.pictures(images)
    (*sides, channels), strata = pictures.shape[1:], task.strata(labels)[owners]
    classes, measured = task.as_classes(labels), MEASURED_CUES.get(task.name, ())
    test = CueTest(
        pictures,
        classes._replace(labels=classes.labels[owners]),
        strata,
        owners if patients is None else patients[owners],
        LOW_BAR if measured else SITE_BAR,
    )
    check_symmetry(pictures, recipe.symmetry)
    symmetry = recipe.symmetry
    if symmetry == "auto":
        symmetry = choose_symmetry(pictures, strata, test.needs_orientation)
        if symmetry != "all":  # The mirrors that a fixed orientation rules out were not tested.
            test.needs_orientation(SYMMETRIES["flips"], SITE_BAR)
    for cue in _cues_at_risk(recipe, min(sides)):
        test.needs(cue)
    spared = {*test.spared, *measured}
    if "blocks" in spared:  # Any movement takes the seams from their places.
        spared |= {"sharpness", "size", "position", "angle"}

    keeps_tone = any(tone in test.spared for tone in TONES)
    exposure = 0.0 if keeps_tone or "brightness" in spared else recipe.exposure
    rotation = recipe.rotation and {"none": 0.0, "all": 45.0}.get(symmetry, recipe.rotation)
    augmentation = steps.augmentation(
        views=SYMMETRIES[symmetry],
        shift=0.0 if "position" in spared else recipe.shift,
        rotation=0.0 if "angle" in spared else rotation,
        zoom=0.0 if symmetry == "none" or "size" in spared else recipe.zoom,
        crop_area=recipe.crop_area or (0.75 if max(sides) <= 64 else 0.08),
        jitter=recipe.jitter,
        exposure=(exposure, exposure, 0.0 if keeps_tone or channels == 1 else recipe.tint),
        site=site_change(recipe, min(sides), spared, symmetry) if steps.site_changes else None,
    )
    is_idle = augmentation == steps.augmentation()
    repeats = recipe.mixup == "auto" and epochs * length >= MIXUP_PASSES * len(labels)
    mixes = recipe.mixup == "on" or (repeats and steps.mixup)
    return TrainingPlan(
        recipe,
        order,
        epochs,
        symmetry,
        None if is_idle else dataclasses.replace(augmentation, xla=xla),
        task.mixup_alpha(labels) if mixes else 0.0,
        trims_frames(recipe, images, spared),
        test.spared,
    )
