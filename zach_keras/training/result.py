"""What fitting gives, and how a caller follows it."""

import dataclasses
import functools
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import keras
import numpy as np

from ..data.dataset import Split
from ..data.signature import Signature
from ..inference.calibration import adjusted
from ..inference.predictor import Predictor
from ..inputs.stores import Images
from ..models.joint import with_covariates
from ..models.signature import signature_of
from ..notes import Note
from ..progress import OnProgress
from ..tasks.calibrator import Adjustment
from .checkpoint import History
from .plan import PlanSummary


class RuntimeUsed(TypedDict):
    strategy: str
    replicas: int
    precision: str
    xla: bool
    micro_batch: NotRequired[int]


@dataclasses.dataclass(frozen=True)
class FitResult:
    """A trained model and the record of its training.

    Attributes:
        model: The trained model with its views and signature. It is always in float32.
        history: One entry an epoch.
        plan: What the recipe's rules chose.
        runtime: The strategy, precision and XLA setting that were in effect.
        weights: What the weights started from.
        seconds: Time spent on training, over all attempts.
        notes: What was inferred about the data, or left out of it.
        shortcut: Gives the model's outputs with less work than the model takes.
        features: Gives a linear probe's frozen features, which a student can learn to match.
        parts: Fits to a part of the input, such as the images alone, by name, for the report.
        fixed_features: For each training image, features that owe nothing to any label, if the
            model has such.
        out_of_fold: For each training image, the outputs of a fit that did not see it, if such
            fits were made.
    """

    model: keras.Model
    history: History
    plan: PlanSummary
    runtime: RuntimeUsed
    weights: str
    seconds: float
    notes: tuple[Note, ...] = ()
    shortcut: Callable[[Images], np.ndarray] | None = None
    features: Callable[[Images], np.ndarray] | None = None
    parts: Mapping[str, "FitResult"] = dataclasses.field(default_factory=dict)
    fixed_features: np.ndarray | None = None
    out_of_fold: np.ndarray | None = None

    @functools.cached_property
    def signature(self) -> Signature:
        return signature_of(self.model)

    def predictor(self) -> Callable[[Images], np.ndarray]:
        """Return a function from images to outputs. With covariates, it is the image model's."""
        return self.shortcut or self._traced

    def outputs_for(self, split: Split) -> np.ndarray:
        return with_covariates(self.model, self.predictor()(split.images), split.columns)

    def adjusted(self, adjustment: Adjustment, chosen_on: Images | None = None) -> "FitResult":
        """Apply another calibration and decision rule; see `inference.calibration.adjusted`."""
        predict, is_joint = self.predictor(), bool(self.signature.covariates)
        return dataclasses.replace(
            self,
            model=adjusted(self.model, adjustment, chosen_on),
            notes=(*self.notes, *adjustment.notes),
            shortcut=predict if is_joint else lambda images: adjustment(predict(images)),
            out_of_fold=None if self.out_of_fold is None else adjustment(self.out_of_fold),
        )

    @functools.cached_property
    def _traced(self) -> Predictor:
        return Predictor(self.model, self.runtime["xla"], self.runtime.get("micro_batch"))


@dataclasses.dataclass(frozen=True)
class Tracking:
    """How a fit is followed. None of it changes the result.

    Attributes:
        checkpoint: A file to write after each epoch, and to resume this very fit from.
        on_progress: Told of each step.
        watch: Images to score now and then, for the learning curves.
    """

    checkpoint: Path | None = None
    on_progress: OnProgress | None = None
    watch: Split | None = None

    def part(self, start: float, end: float, name: str = "", **changes: Any) -> "Tracking":
        """Track the fit that does this span of the work. `name` marks its checkpoint."""
        path, tell = self.checkpoint, self.on_progress
        fields: dict[str, Any] = {
            "checkpoint": path and path.with_name(f"{path.stem}-{name}.npz") if name else path,
            "on_progress": tell
            and (lambda done, total: tell(start + (end - start) * done / total, 1)),
        }
        return dataclasses.replace(self, **fields | changes)


UNTRACKED = Tracking()
