"""A linear model on the features of a frozen backbone, fitted by scikit-learn."""

import dataclasses
import functools
import time
import zlib
from typing import cast

import keras
import numpy as np
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from ..common import tf, traced
from ..data.dataset import Split
from ..data.signature import Signature
from ..decoding.resize import to_bytes
from ..inputs import parts_of
from ..inputs.stores import Images, for_random_access, on_disk
from ..models.head import use_link
from ..models.parts import frozen_parts
from ..models.trained import package
from ..tasks import Task
from ..training.plan import make_plan
from ..training.prepare import described
from ..training.recipes import Recipe
from ..training.result import UNTRACKED, FitResult, Tracking
from .network import Network


def changed_copies(split: Split, task: Task, recipe: Recipe, xla: bool = True) -> Images:
    """Change each image as if another site had taken it.

    An image's own pixels are its seed, so that every fold and run can reuse the copy's features.
    """
    parts, owners = parts_of(split.images)
    everywhere = dataclasses.replace(recipe, site_changes=1.0)
    augmentation = make_plan(everywhere, parts, split.labels[owners], task, xla=xla).augmentation
    if augmentation is None:
        return split.images
    change = traced(augmentation)
    seeds = (tf.constant([zlib.crc32(part.tobytes()), 0], "int64") for part in parts)
    copies = (change(part[None], seed).numpy() for part, seed in zip(parts, seeds, strict=True))
    return split.kind.rebuilt(split.images, on_disk(map(to_bytes, copies), parts.shape[1:]))


def _standardised(head: keras.Model, features: np.ndarray) -> np.ndarray:
    """Set a head's frozen batch norm, if it has one, and return what that makes of the features."""
    values = features.astype("float64")
    for layer in (x for x in head.layers if isinstance(x, keras.layers.BatchNormalization)):
        scaler = StandardScaler().fit(values)
        values = scaler.transform(values)
        layer.set_weights([scaler.mean_, scaler.scale_**2 - layer.epsilon])
    return values


class LinearProbe(Network):
    """A logistic regression on frozen features, for a model whose entry has a `logistic_c`."""

    def fit(self, split: Split, signature: Signature, tracking: Tracking = UNTRACKED) -> FitResult:
        started, spec, recipe, labels = time.perf_counter(), self.spec, self.recipe, split.labels
        signature.task.check_labels(labels)
        task = signature.task.fitted(labels)
        split = dataclasses.replace(split, images=for_random_access(split.images))
        network, options, origin = self._started(split.images, task.width)
        backbone, head = cast(tuple[keras.Model, keras.Model], frozen_parts(network))
        versions = [self.features(backbone, split.images)]
        if spec.learns_site_changes and recipe.site_changes:
            copies = changed_copies(split, task, recipe, self.runtime.allows_xla)
            versions.append(self.features(backbone, copies))
        values, c = _standardised(head, np.vstack(versions)), (spec.logistic_c or 1) / len(versions)
        with threadpool_limits(1):
            every_label = np.concatenate([labels] * len(versions))
            weights = task.fit_linear(values, every_label, c, recipe.balanced)
        use_link(head, task.link)
        if recipe.balanced:
            logits = values @ weights[:-1] + weights[-1]
            risks = task.calibrator().unbalanced(labels, lambda r: task.link.outputs(logits[r]))
            task, weights[-1] = risks.task, weights[-1] + risks.offsets
        head.layers[-1].set_weights([weights[:-1], weights[-1]])
        signature = signature.replace(task=task, model=spec.name, options=spec.defaults() | options)
        model, predict = (
            package(network, described(signature, split, recipe).layer()),
            self.features.through(backbone, head),
        )
        scale, offsets = task.logit_scaling()
        return FitResult(
            model,
            [],
            {"optimizer": "lbfgs", "c": spec.logistic_c or 1},
            {"strategy": "single", "replicas": 1, "precision": "float32", "xla": False},
            origin,
            time.perf_counter() - started,
            shortcut=lambda images: task.link.shifted(predict(images), scale, offsets or 0),
            features=functools.partial(self.features, backbone),
        )
