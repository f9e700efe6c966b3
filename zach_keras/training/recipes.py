"""Recipes, which are plain data, and the plan that one becomes on a set of training images."""

import dataclasses
import math
from typing import Any

import numpy as np

from ..data.stores import Images
from ..errors import InputError
from .augment import Augmentation
from .optimizers import rate_at
from .pipeline import Order
from .symmetry import SYMMETRIES, choose_symmetry

STEPS_PER_ROOT_IMAGE = 60
LEAST_EPOCHS = 10
LEAST_BALANCED_EPOCH = 256
"""A balanced epoch shows at least this many images, however few there are."""

MIXUP_PASSES = 120
"""Mixup's rule: two classes, and training shows the average image at least this many times.

With more classes, a blend of two can look like a third.
"""


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are the ZACH-ViT paper's protocol.

    Attributes:
        name: Its name in commands and results.
        default_model: The model to train if none is named.
        optimizer: "adam", "adamw", "sgd" (PyTorch's, with Nesterov momentum) or "muon".
        learning_rate: The peak rate.
        pretrained_learning_rate: If set, pretrained models take this rate, with AdamW.
        weight_decay: On kernels alone.
        batch_size: Images in a step, over all devices.
        epochs: None follows the rule: 60 times the square root of the image count in steps, and
            at least ten epochs.
        schedule: "constant", or "cosine" after a linear warm-up.
        warmup: The share of training spent on the warm-up.
        start_rate: The rate at which the warm-up starts.
        end_rate: The rate at which the cosine ends.
        label_smoothing: The share of each target that is spread over all classes.
        balanced: Show each class equally often, in full batches.
        symmetry: The mirrors to train on: "auto" or a key of `symmetry.SYMMETRIES`.
        shift: See `Augmentation`.
        rotation: See `Augmentation`. If all eight mirrors are allowed, so is every angle. If none
            is, the images have a fixed layout, and are neither rotated nor zoomed.
        zoom: See `Augmentation`.
        crop_area: See `Augmentation`. None is 0.75 up to 64 px and 0.08 above.
        jitter: See `Augmentation`.
        standardise: Give the training images' mean and deviation to models that take them.
        centre_crop: The share of each side that the trained model looks at.
        average_views: The trained model averages over the mirrors that it was trained on.
        logit_scale: After training, the classifier's weights are multiplied by this, which undoes
            the caution that label smoothing teaches. Two-class models do not need it.
        mixup: Blend pairs of images and their targets: "on", "off", or "auto" for `MIXUP_PASSES`.
    """

    name: str = "paper"
    default_model: str = "zach-vit"
    optimizer: str = "adam"
    learning_rate: float = 1e-4
    pretrained_learning_rate: float | None = None
    weight_decay: float = 0.0
    batch_size: int = 16
    epochs: int | None = 23
    schedule: str = "constant"
    warmup: float = 0.0
    start_rate: float = 0.0
    end_rate: float = 0.0
    label_smoothing: float = 0.0
    balanced: bool = False
    symmetry: str = "none"
    shift: float = 0.0
    rotation: float = 0.0
    zoom: float = 0.0
    crop_area: float | None = 1.0
    jitter: float = 0.0
    standardise: bool = False
    centre_crop: float = 1.0
    average_views: bool = False
    logit_scale: float = 1.0
    mixup: str = "off"

    def __post_init__(self) -> None:
        for name in ("learning_rate", "batch_size", "epochs", "logit_scale", "centre_crop"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"The {name.replace('_', ' ')} must be above 0, not {value}.")
        for name, choices in (
            ("optimizer", ("adam", "adamw", "sgd", "muon")),
            ("schedule", ("constant", "cosine")),
            ("symmetry", ("auto", *SYMMETRIES)),
            ("mixup", ("auto", "on", "off")),
        ):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with those changes that are not None. A given rate also holds when pretrained."""
        changes = {name: value for name, value in changes.items() if value is not None}
        if "learning_rate" in changes and self.pretrained_learning_rate:
            changes.setdefault("pretrained_learning_rate", changes["learning_rate"])
        return dataclasses.replace(self, **changes)

    def for_pretrained(self) -> "Recipe":
        if self.pretrained_learning_rate is None:
            return self
        return self.replace(optimizer="adamw", learning_rate=self.pretrained_learning_rate)


# Commands, run times and scores: docs/fewshot.md, docs/tuned.md and docs/mdmlp.md.
RECIPES = {
    "paper": Recipe(),
    "tuned": Recipe(
        name="tuned",
        default_model="zach-vit-plus",
        optimizer="muon",
        learning_rate=4e-3,
        pretrained_learning_rate=1e-4,
        weight_decay=0.1,
        batch_size=32,
        epochs=None,
        schedule="cosine",
        warmup=0.05,
        label_smoothing=0.1,
        balanced=True,
        symmetry="auto",
        shift=0.1,
        rotation=15.0,
        zoom=0.15,
        standardise=True,
        average_views=True,
        logit_scale=1.5,
        mixup="auto",
    ),
    "mdmlp": Recipe(
        name="mdmlp",
        default_model="mdmlp",
        optimizer="sgd",
        learning_rate=0.1,
        weight_decay=1e-4,
        batch_size=128,
        epochs=200,
        schedule="cosine",
        warmup=0.05,
        start_rate=1e-4,
        end_rate=1e-6,
        symmetry="horizontal",
        crop_area=None,
        jitter=0.4,
        standardise=True,
        centre_crop=0.875,
    ),
}


def get_recipe(recipe: str | Recipe) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    if recipe not in RECIPES:
        raise InputError(f"There is no recipe {recipe!r}. Choose from {', '.join(RECIPES)}.")
    return RECIPES[recipe]


@dataclasses.dataclass(frozen=True)
class Plan:
    """A recipe with its rules applied to the training images."""

    recipe: Recipe
    order: Order
    epochs: int
    symmetry: str
    augmentation: Augmentation | None
    mixup: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return self.order.steps

    @property
    def steps(self) -> int:
        return self.epochs * self.order.steps

    def rate(self, step: int) -> float:
        """The learning rate of a step, counted from 0."""
        recipe = self.recipe
        if recipe.schedule == "constant":
            return recipe.learning_rate
        warmup = recipe.warmup * self.steps
        # A warm-up from zero would waste its first step, and a one-step run altogether.
        position = step if recipe.start_rate else step + 0.5
        return rate_at(
            position, self.steps, recipe.learning_rate, warmup, recipe.start_rate, recipe.end_rate
        )

    def summary(self) -> dict[str, Any]:
        return {
            "optimizer": self.recipe.optimizer,
            "learning_rate": self.recipe.learning_rate,
            "batch_size": self.order.batch_size,
            "epochs": self.epochs,
            "steps": self.steps,
            "symmetry": self.symmetry,
            "mixup": self.mixup,
        }


def make_plan(recipe: Recipe, images: Images, labels: np.ndarray) -> Plan:
    length, batch = len(labels), recipe.batch_size
    if recipe.balanced:
        length = -(-max(length, LEAST_BALANCED_EPOCH) // batch) * batch
    order = Order(batch, length, recipe.balanced)
    by_rule = round(STEPS_PER_ROOT_IMAGE * math.sqrt(len(labels)) / order.steps)
    symmetry = choose_symmetry(images, labels, recipe.symmetry)
    augmentation = Augmentation(
        views=SYMMETRIES[symmetry],
        shift=recipe.shift,
        rotation=recipe.rotation and {"none": 0.0, "all": 45.0}.get(symmetry, recipe.rotation),
        zoom=0.0 if symmetry == "none" else recipe.zoom,
        crop_area=recipe.crop_area or (0.75 if max(images.shape[1:3]) <= 64 else 0.08),
        jitter=recipe.jitter,
    )
    epochs = recipe.epochs or max(LEAST_EPOCHS, by_rule)
    blends = len(np.unique(labels)) == 2 and epochs * length >= MIXUP_PASSES * len(labels)
    return Plan(
        recipe,
        order,
        epochs,
        symmetry,
        None if augmentation == Augmentation() else augmentation,
        recipe.mixup == "on" or (recipe.mixup == "auto" and blends),
    )
