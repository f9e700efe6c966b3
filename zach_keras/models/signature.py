"""All that travels with a trained model."""

import base64
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from .. import migration
from ..data.copies.digests import DIGEST
from ..data.covariates import Covariate
from ..data.dataset import Split
from ..data.familiarity import Familiar
from ..decoding.rule import Decoding
from ..errors import InputError
from ..inputs import InputKind, kind_of
from ..inputs.levels import Levels
from ..layers import ClassNames, CovariateRegression, Views
from ..layers.class_names import ARGUMENTS
from ..sources.reading import StoredReading
from ..tasks import Task, stored_task
from ..tasks.calibrator import CalibrationRecord
from ..version import FORMAT_VERSION


class Seen(NamedTuple):
    """Images that a model has seen: for which `use`, read by which decoding, and their digests."""

    use: str
    decoding: Decoding
    digests: np.ndarray

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Seen":
        numbers = np.frombuffer(base64.b64decode(stored["digests"]), DIGEST)
        return cls(stored["use"], Decoding.from_dict(stored["decoding"]), numbers)

    def as_dict(self) -> dict[str, Any]:
        text = base64.b64encode(self.digests.astype(DIGEST).tobytes()).decode()
        return {"use": self.use, "decoding": self.decoding, "digests": text}


class RecipeUsed(NamedTuple):
    name: str
    revision: int
    balanced: bool


@dataclasses.dataclass(frozen=True, eq=False)
class Signature:
    """What a model predicts, how its input is read, and what it learned from.

    A `ClassNames` layer stores it. Every command reads files by it, as training did.

    Attributes:
        task: What is predicted, with the outputs' names and the decision rule.
        decoding: How files become pixels.
        reading: How files are found and joined.
        formats: The formats of the training files, such as "JPEG". Empty if it is not known.
        covariates: The columns of a table that it takes beside the images.
        levels, familiar: Statistics of the training images.
        seen: The images that it has learned from.
        calibration: The goal that it last met on held-out images.
        adapted: Whether it has since been adapted to another site, and not calibrated there.
        model, options, recipe: What was trained, and how.
        selected: What `auto` chose.
        run: The id of the settings of the `train` run that made it.
        classifier_scale: A factor that its classifier's weights include.
        extra: A user's own details.
    """

    task: Task
    decoding: Decoding
    reading: StoredReading = dataclasses.field(default_factory=StoredReading)
    formats: tuple[str, ...] = ()
    covariates: tuple[Covariate, ...] = ()
    levels: Levels | None = None
    familiar: Familiar | None = None
    seen: tuple[Seen, ...] = ()
    calibration: CalibrationRecord | None = None
    adapted: bool = False
    model: str | None = None
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    recipe: RecipeUsed | None = None
    selected: str | None = None
    run: str | None = None
    classifier_scale: float = 1.0
    extra: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    @classmethod
    def for_data(cls, split: Split, task: Task) -> "Signature":
        """Make the signature of a model that is yet to be trained on this split."""
        formats = {file.format for file in (() if split.files is None else split.files)}
        return cls(task, split.read_by, split.reading, tuple(sorted(formats)))

    @classmethod
    def read(cls, layer: ClassNames, shape: Sequence[int], has_views: bool = False) -> "Signature":
        """Read a signature from its layer, for a model with this input shape."""
        stored = migration.signature_fields(layer.stored(), has_views)
        task = stored_task(stored)
        for key in (*ARGUMENTS, *task.as_dict(), "format_version"):
            stored.pop(key, None)
        decoding = Decoding.from_dict({**(stored.pop("decoding", 0) or {}), "shape": tuple(shape)})
        fields = {
            field: parse(value)
            for field, (key, parse) in _STORED.items()
            if (value := stored.pop(key, None))
        }
        return cls(task, decoding, **fields, extra=stored)

    def layer(self) -> ClassNames:
        values = {
            **vars(self),
            "seen": [images.as_dict() for images in self.seen],
            "calibration": self.calibration and dataclasses.asdict(self.calibration),
            "recipe": self.recipe and self.recipe._asdict(),
        }
        stored = {key: values[field] for field, (key, _) in _STORED.items()}
        stored |= {"decoding": self.decoding, "format_version": FORMAT_VERSION}
        return ClassNames.storing({**self.extra, **stored, **self.task.as_dict()})

    def replace(self, **changes: Any) -> "Signature":
        return dataclasses.replace(self, **changes)

    @property
    def kind(self) -> InputKind:
        return kind_of(self.decoding.shape)

    @property
    def known_classes(self) -> tuple[str, ...]:
        """The class names that settle how other data's labels and folders are read."""
        return self.task.names if self.task.has_classes else ()

    def rule_in_words(self) -> list[str]:
        """Say how the model decides, and what its outputs mean."""
        balanced = self.recipe.balanced if self.recipe else None
        sentences = self.task.calibrator().in_words(self.calibration, balanced)
        moved = "The model was then adapted to another site, and not calibrated there."
        return [*sentences, moved] if self.adapted else sentences


_STORED: dict[str, tuple[str, Callable[[Any], Any]]] = {
    "reading": ("reading", dict),
    "formats": ("file_formats", tuple),
    "covariates": ("covariates", lambda entries: tuple(map(Covariate.from_dict, entries))),
    "levels": ("levels", dict),
    "familiar": ("familiar", Familiar.from_dict),
    "seen": ("seen", lambda entries: tuple(map(Seen.from_dict, entries))),
    "calibration": ("rule", lambda fields: CalibrationRecord(**fields)),
    "adapted": ("adapted", bool),
    "model": ("model", str),
    "options": ("options", dict),
    "recipe": ("recipe", lambda fields: RecipeUsed(**fields)),
    "selected": ("chosen", str),
    "run": ("run", str),
    "classifier_scale": ("classifier_scale", float),
}
"""For each field but the first two and the last: its key in the layer's JSON, and its parser."""


def is_packaged(model: keras.Model) -> bool:
    return isinstance(model.layers[-1], ClassNames)


def class_names_of(model: keras.Model) -> ClassNames:
    """Return the layer that holds a trained model's class names and decision rule.

    Example:
        >>> zk.class_names_of(model).names
        ('0', '1', '2')
    """
    if not is_packaged(model):
        raise InputError(
            "This model holds no class names, so zach-keras did not train it. "
            "Add them with zach_keras.package(model, class_names) and save the result."
        )
    return model.layers[-1]


def image_model_of(model: keras.Model) -> keras.Model:
    """Return the image model inside a model with covariates, and any other model as it is."""
    if not any(isinstance(layer, CovariateRegression) for layer in model.layers):
        return model
    return next(layer for layer in model.layers if isinstance(layer, keras.Model))


def signature_of(model: keras.Model) -> Signature:
    has_views = any(isinstance(layer, Views) for layer in model.layers)
    return Signature.read(class_names_of(model), image_model_of(model).input_shape[1:], has_views)


def with_signature(model: keras.Model, signature: Signature) -> keras.Model:
    """Give a model another signature. The result shares all of its other layers."""
    return keras.Model(model.input, signature.layer()(class_names_of(model).input), name=model.name)
