"""All that travels with a trained model. It can be read without Keras."""

import base64
import dataclasses
import json
import zipfile
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .. import migration
from ..decoding.rule import Decoding
from ..files import PathLike, model_file
from ..inputs import InputKind, kind_of
from ..inputs.levels import Levels
from ..sources.reading import StoredReading
from ..tasks import RULE_FIELDS, Task, stored_task
from ..tasks.calibrator import CalibrationRecord
from ..version import FORMAT_VERSION
from .copies.digests import DIGEST
from .covariates import Covariate
from .dataset import Split
from .familiarity import Familiar

if TYPE_CHECKING:
    from ..layers import ClassNames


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
    def read(
        cls, stored: Mapping[str, Any], shape: Sequence[int], has_views: bool = False
    ) -> "Signature":
        """Read what a `ClassNames` layer has stored, for a model with this input shape."""
        stored = migration.signature_fields(stored, has_views)
        task = stored_task(stored)
        for key in (*RULE_FIELDS, *task.as_dict(), "format_version"):
            stored.pop(key, None)
        decoding = Decoding.from_dict({**(stored.pop("decoding", 0) or {}), "shape": tuple(shape)})
        fields = {
            field: parse(value)
            for field, (key, parse) in _STORED.items()
            if (value := stored.pop(key, None))
        }
        return cls(task, decoding, **fields, extra=stored)

    def layer(self) -> "ClassNames":
        from ..layers import ClassNames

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


def signature_in_file(source: PathLike) -> Signature | None:
    """Read the signature of a `.keras` file or of a run's, if it can be told without loading it."""
    path = model_file(source)
    try:
        with zipfile.ZipFile(path) as archive:
            layers = json.loads(archive.read("config.json"))["config"]["layers"]
        kinds = [layer["registered_name"] for layer in layers]
        if kinds[-1] != "zach_keras>ClassNames":
            return None
        names = layers[-1]["config"]
        shapes = (layer["config"].get("batch_shape", ())[1:] for layer in layers)
        shape = max(shapes, key=len)  # Any other inputs are covariates.
        stored = json.loads(names["details"]) | {key: names.get(key) for key in RULE_FIELDS}
        return Signature.read(stored, shape, "zach_keras>Views" in kinds)
    except Exception:  # A bad file raises many kinds. Loading it will name the fault.
        return None
