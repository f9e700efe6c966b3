"""The mean of several learners' logits."""

import dataclasses
import math
from collections.abc import Mapping, Sequence

import keras
import numpy as np

from ..data.dataset import Split
from ..data.signature import Signature
from ..decoding.resize import to_bytes
from ..inference.predictor import Predictor
from ..inputs import kind_in
from ..inputs.stores import Images, batches, on_disk
from ..models.ensemble import ensemble_network
from ..models.parts import image_input
from ..tasks import Task
from ..training.prepare import described
from ..training.result import UNTRACKED, FitResult, Tracking
from .learner import Learner
from .network import Network

_HALVED_ABOVE = 160


def _halved(images: Images) -> Images:
    """Halve large images, as `ensemble_network` does."""
    height, width, channels = images.shape[-3] // 2, images.shape[-2] // 2, images.shape[-1]
    if math.prod(images.shape[-3:-1]) <= _HALVED_ABOVE**2:
        return images
    kind = kind_in(images)
    whole = batches(kind.parts(images).images, 64)
    parts = (part[:, : 2 * height, : 2 * width].astype("float32") for part in whole)
    halves = (np.mean([x[:, i::2, j::2] for i, j in np.ndindex(2, 2)], axis=0) for x in parts)
    return kind.rebuilt(images, on_disk(map(to_bytes, halves), (height, width, channels)))


def mean_outputs(task: Task, members: Sequence[np.ndarray]) -> np.ndarray:
    return task.link.outputs(task.link.logits(np.array(members)).mean(axis=0))


class HalvedNetwork(Network):
    """Trains on large images at half their size, as a member of an ensemble."""

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        def halved(part: Split) -> Split:
            return Split(_halved(part.images), part.labels, groups=part.groups, task=part.task)

        tracking = dataclasses.replace(tracking, watch=tracking.watch and halved(tracking.watch))
        fitted = super().fit(halved(split), signature, tracking)
        exact = Predictor(ensemble_network([fitted.model], split.images.shape[1:]))
        return dataclasses.replace(fitted, shortcut=exact)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Ensemble(Learner):
    """Fits each of its `members`, and reports the training history of the last."""

    members: Mapping[str, Learner]

    def fit_members(
        self, split: Split, signature: Signature, tracking: Tracking
    ) -> dict[str, FitResult]:
        share = 1 / len(self.members)
        return {
            name: member.fit(split, signature, tracking.part(n * share, (n + 1) * share, name))
            for n, (name, member) in enumerate(self.members.items())
        }

    def joined(self, fits: Sequence[FitResult], split: Split, signature: Signature) -> FitResult:
        task = signature.task.fitted(split.labels)
        task = task.with_log_weights([fit.signature.task for fit in fits])
        network = ensemble_network([fit.model for fit in fits], split.images.shape[1:])
        layer = described(signature.replace(task=task), split, self.recipe).layer()
        x = network(images := image_input(network.input_shape[1:]))
        return dataclasses.replace(
            fits[-1],
            model=keras.Model(images, layer(x), name=f"trained_{network.name}"),
            weights="; ".join(fit.weights for fit in fits),
            seconds=sum(fit.seconds for fit in fits),
            shortcut=lambda images: mean_outputs(task, [fit.predictor()(images) for fit in fits]),
        )

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        fits = self.fit_members(split, signature, tracking)
        return self.joined(list(fits.values()), split, signature)
