"""A teacher's knowledge, and unlabelled images, put into the small model."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any, Self

import keras
import numpy as np

from ..data.dataset import Split, content_checksum
from ..data.signature import Signature
from ..decoding.rule import Decoding
from ..errors import InputError
from ..inference import seen
from ..inference.predictor import Predictor
from ..inputs import InputKind
from ..inputs.stores import Images
from ..models.copying import fingerprint
from ..models.signature import signature_of
from ..training.distillation import DistillationTargets, principal_features
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Learner
from .network import Network


def teacher_decoding(split: Split, decoding: Decoding) -> Decoding:
    """Read a teacher's images at twice the student's size, if the files are large enough."""
    sides = [] if split.files is None else [min(f.height, f.width) for f in split.files]
    *length, height, width, channels = decoding.shape
    if not sides or np.median(sides) < 1.3 * min(height, width) or height * width > 128**2:
        return decoding
    return decoding.replace(shape=(*length, 2 * height, 2 * width, channels))


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Distilled(Network):
    """Trains the network on the labels, and on a teacher's outputs for the unlabelled images.

    Without those, the teacher speaks on the labelled images themselves. If it has a linear probe's
    features, the network also learns to match those, on both kinds of image.

    Attributes:
        teacher: A trained model, or what trains one. Default: the network teaches itself.
        pool: The unlabelled images.
    """

    teacher: Learner | keras.Model | None = None
    pool: Split | None = None

    def check(self, kind: InputKind) -> None:
        if isinstance(self.teacher, Learner):
            self.teacher.check(kind)
        super().check(kind)

    def ancestors(self) -> dict[str, keras.Model]:
        given = {seen.TEACHER: self.teacher} if isinstance(self.teacher, keras.Model) else {}
        return given | super().ancestors()

    def with_unlabelled(self, pool: Split | None) -> Self:
        return self.replace(pool=pool)

    def settings(self, shape: Sequence[int], width: int) -> dict[str, Any]:
        teacher: Any = self.teacher
        if teacher is not None:
            trains = isinstance(teacher, Learner)
            teacher = teacher.settings(shape, width) if trains else fingerprint(teacher)
        pool = self.pool and content_checksum(self.pool)
        return super().settings(shape, width) | {"teacher": teacher, "unlabelled": pool}

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, task, pool = time.perf_counter(), signature.task, self.pool
        student, images_by = (
            Network(model=self.model, **self.shared()),
            functools.cache(split.images_by),
        )
        signature = seen.recorded(signature, seen.TRAINING, pool.images) if pool else signature
        predict: Callable[[Images], np.ndarray]
        if isinstance(self.teacher, keras.Model):
            predict, known, describe = Predictor(self.teacher), signature_of(self.teacher), None
            origin = "a given model"
        else:
            decoding = signature.decoding
            decoding = teacher_decoding(split, decoding) if self.teacher else decoding
            shown = dataclasses.replace(split, images=images_by(decoding))
            first = tracking.part(0, 0.6, "teacher", watch=None)
            fitted = (self.teacher or student).fit(shown, signature, first)
            predict, known, describe = fitted.predictor(), fitted.signature, fitted.features
            origin = f"a model that started from {fitted.weights}"
        if known.task.link is not task.link:
            raise InputError(f"The teacher's task is {known.task.name}, not {task.name}.")
        if set(names := known.task.names) != set(task.names):
            raise InputError(
                f"The teacher's classes are not the data's. It has: {', '.join(names)}."
            )
        asked = pool.images_by(known.decoding) if pool else images_by(known.decoding)
        # A student that is shown its classes equally often must not learn risks.
        outputs = known.task.weighted(predict(asked)) if self.recipe.balanced else predict(asked)
        outputs = outputs[:, list(map(names.index, task.names))].astype("float32")
        features = describe and np.vstack([describe(images_by(known.decoding)), describe(asked)])
        images_by.cache_clear()
        matched = None if features is None else principal_features(features)
        taught = DistillationTargets((pool or split).images, outputs, matched)
        fitted = student.replace(taught=taught).fit(split, signature, tracking.part(0.6, 1))
        weights, seconds = f"{fitted.weights}; taught by {origin}", time.perf_counter() - started
        return dataclasses.replace(fitted, weights=weights, seconds=seconds)
