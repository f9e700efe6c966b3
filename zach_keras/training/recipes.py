"""Recipes, which are plain data."""

import dataclasses
import math
from typing import Any

from ..errors import InputError
from .symmetry import SYMMETRIES

_OPTIONAL = ("epochs", "crop_area", "pretrained_learning_rate")


@dataclasses.dataclass(frozen=True)
class Recipe:
    """How to train. The defaults are the ZACH-ViT paper's protocol.

    Attributes:
        name: The recipe's name in commands and results.
        default_model: The model to train if none is named.
        optimizer: "adam", "adamw", "sgd" (PyTorch's, with Nesterov momentum) or "muon".
        learning_rate: The peak rate.
        pretrained_learning_rate: If set, pretrained models take this rate, with AdamW.
        weight_decay: On kernels alone.
        batch_size: Images in a step, over all devices.
        epochs: None follows the rule: `steps_per_root_image` times the square root of the image
            count in steps, and at least ten epochs.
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
        exposure: The largest change of an image's brightness and of its contrast, as a share. A
            rule spares either if it tells the class.
        tint: The largest change of each colour's strength, as a share.
        site_changes: The share of each batch that is made to look like another site's; see
            `SiteChange`. Rules spare what tells the class.
        trim_frames: The trained model cuts off a plain frame, unless its training images had them.
        standardise: Give the training images' mean and deviation to models that take them.
        centre_crop: The share of each side that the trained model looks at.
        average_views: The trained model answers alike for the mirrors that it was trained on: by
            tied filters if it can have them, and otherwise by averaging over views.
        logit_scale: The trained model multiplies its network's logits by this, which undoes the
            caution that label smoothing teaches. Two-class models do not need it.
        mixup: Blend pairs of images and their targets: "on", "off", or "auto" for a rule.
        fresh_statistics: After training, measure batch norm's statistics anew on the last weights.
        temperature: `train` fits one, if it has images that are neither trained nor reported on.
        revision: Counts changes to the recipe's rules, so that no run by older ones is reused.
        epsilon: The epsilon of Adam and AdamW.
        best_epoch: Keep the weights of the epoch with the best macro-F1 on the validation split.
            Only the benchmarks can, since they report on another.
        linear_head: Join a linear model on fixed wavelets to a network with `compact_cnn`'s stem,
            for flat images; see `heads`. That network then takes half of the rule's steps, unless
            it learns findings. The head's cross-validation replaces `logit_scale`.

    Example:
        >>> zk.RECIPES["paper"].replace(batch_size=8, epochs=None).epochs is None
        True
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
    fresh_statistics: bool = False
    temperature: bool = False
    exposure: float = 0.0
    tint: float = 0.0
    steps_per_root_image: float = 60
    revision: int = 1
    site_changes: float = 0.0
    trim_frames: bool = False
    epsilon: float = 1e-7
    best_epoch: bool = False
    linear_head: bool = False

    def __post_init__(self) -> None:
        for name in ("learning_rate", "batch_size", "epochs", "logit_scale", "centre_crop"):
            if (value := getattr(self, name)) is not None and not 0 < value < math.inf:
                raise InputError(f"The {name.replace('_', ' ')} must be above 0, not {value}.")
        if not 0 <= self.site_changes <= 1:
            raise InputError(f"site_changes must be a share from 0 to 1, not {self.site_changes}.")
        for name, choices in (
            ("optimizer", ("adam", "adamw", "sgd", "muon")),
            ("schedule", ("constant", "cosine")),
            ("symmetry", ("auto", *SYMMETRIES)),
            ("mixup", ("auto", "on", "off")),
        ):
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    def replace(self, **changes: Any) -> "Recipe":
        """A copy with these changes. A given rate also holds for pretrained models.

        None restores the rule of a field that has one, and leaves any other as it is.
        """
        changes = {k: v for k, v in changes.items() if v is not None or k in _OPTIONAL}
        if "learning_rate" in changes and self.pretrained_learning_rate:
            changes.setdefault("pretrained_learning_rate", changes["learning_rate"])
        return dataclasses.replace(self, **changes)

    def overridden(self, **given: Any) -> "Recipe":
        """A copy with those arguments or flags that were given: None changes nothing."""
        return self.replace(**{name: value for name, value in given.items() if value is not None})

    def for_pretrained(self) -> "Recipe":
        if self.pretrained_learning_rate is None:
            return self
        return self.replace(optimizer="adamw", learning_rate=self.pretrained_learning_rate)


# Commands, run times and scores: docs/results/.
RECIPES = {
    "paper": Recipe(),
    "best-epoch": Recipe(name="best-epoch", epsilon=1e-8, best_epoch=True),
    "tuned": Recipe(
        name="tuned",
        default_model="compact-cnn",
        optimizer="muon",
        learning_rate=8e-3,
        pretrained_learning_rate=1e-4,
        weight_decay=0.2,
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
        site_changes=0.5,
        trim_frames=True,
        mixup="auto",
        fresh_statistics=True,
        temperature=True,
        exposure=0.25,
        tint=0.05,
        linear_head=True,
        revision=5,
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
