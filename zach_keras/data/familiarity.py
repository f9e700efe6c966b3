"""Whether an image looks like those that a model was trained on.

About sixty numbers describe an image's brightness, layout, texture and colour. A model keeps their
mean and covariance over its training images, and an image is unfamiliar if it lies far from those
in Mahalanobis distance. The network plays no part, so this works for any model and any export.
"""

import dataclasses
import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..common import Tensor, on_all_cores
from ..inputs import pictures_of
from ..inputs.stores import Images, batches, taken

_SIDES = {56: 2, 28: 2, 14: 1, 7: 1}
"""Edges are measured at these sizes, in so many regions a side."""

_THINNED_SIDE = 96
"""From this side on, every second pixel is described, which takes a quarter of the time."""

_LAYOUT, _BATCH = 4, 64
_MOST_IMAGES = 2000
LEAST_IMAGES = 10
_FOLDS = 10
_QUANTILE, _MARGIN = 0.9, 1.2
"""The limit is this quantile of the training images' distances, out of fold, times the margin."""


@functools.cache
def _areas(length: int, side: int) -> np.ndarray:
    """Weigh each pixel by its share of each of at most `side` equal spans."""
    edges, pixels = np.linspace(0, length, min(side, length) + 1), np.arange(length)
    overlap = np.minimum(edges[1:, None], pixels + 1) - np.maximum(edges[:-1, None], pixels)
    return np.ascontiguousarray((overlap.clip(0) / edges[1]).T, "float32")


def _pooled(values: Tensor, side: int, xp: Any) -> Tensor:
    """Average (batch, height, width) over at most `side` x `side` equal areas."""
    if max(values.shape[1:]) <= side:
        return values
    for _ in range(2):
        _, lines, length = values.shape
        areas = _areas(length, side)
        # Keras would make a Tensordot of three axes, which tf2onnx converts slowly and wrongly.
        means = xp.matmul(xp.reshape(values, (-1, length)), areas)
        values = xp.transpose(xp.reshape(means, (-1, lines, areas.shape[1])), (0, 2, 1))
    return values


def measures(images: Tensor, xp: Any = np) -> list[tuple[str, Tensor]]:
    """Measure named groups of numbers, each (batch, count). `xp` is NumPy or `keras.ops`."""

    def mean(values: Tensor) -> Tensor:
        return xp.mean(values, axis=(-2, -1), keepdims=True)

    planes = xp.stack([images[..., channel] for channel in range(images.shape[-1])], axis=1)
    grey = xp.mean(planes, axis=1)
    centred = grey - mean(grey)
    spread = xp.sqrt(mean(centred * centred)) + 1
    z = centred / spread
    parts = [("contrast", xp.log(spread)), ("brightness", xp.log(mean(grey) + 8))]
    parts += [("layout", _pooled(z, _LAYOUT, xp) / 2)]
    parts += [("histogram", 2 * mean(xp.tanh(z))), ("histogram", 2 * mean(xp.abs(z)))]
    for side, regions in _SIDES.items():
        small, name = _pooled(z, side, xp), "fine edges" if side > 14 else "coarse edges"
        for step in (small[:, 1:] - small[:, :-1], small[:, :, 1:] - small[:, :, :-1]):
            if 0 not in tuple(step.shape[1:]):
                parts.append((name, xp.log(_pooled(xp.abs(step), regions, xp) + 0.01)))
                parts.append((name, xp.log(xp.sqrt(mean(step * step)) + 0.01)))
    if images.shape[-1] > 1 and images.shape[1] > 1:
        colour = planes - xp.expand_dims(grey, 1)
        rest, steps = colour - (tint := mean(colour)), colour[:, :, 1:] - colour[:, :, :-1]
        parts += [("tint", tint / 32), ("colours", xp.log(xp.sqrt(mean(rest * rest)) + 1))]
        parts.append(("tint of bright parts", mean(colour * xp.expand_dims(z, 1)) / 8))
        parts.append(("colour edges", xp.log(mean(xp.abs(steps)) + 0.1)))
    return [(name, xp.reshape(part, (-1, int(np.prod(part.shape[1:]))))) for name, part in parts]


def describe(images: Tensor, xp: Any = np, stride: int = 1) -> Tensor:
    """Give one row of all the `measures` for each float32 image, from every `stride`-th pixel."""
    parts = measures(images[:, ::stride, ::stride], xp)
    return xp.concatenate([part for _, part in parts], axis=1)


def descriptions_of(pictures: Images, stride: int) -> np.ndarray:
    """Apply `describe` to batches that stay in a core's cache."""

    def of_batch(batch: np.ndarray) -> np.ndarray:
        planes = np.moveaxis(batch[:, ::stride, ::stride], 3, 1).astype("float32", order="C")
        return describe(np.moveaxis(planes, 1, 3))

    return np.vstack(on_all_cores(of_batch, batches(pictures, _BATCH)))


@dataclasses.dataclass(frozen=True, eq=False)
class Familiar:
    """The centre of the training images' descriptions, and a map that whitens them.

    Attributes:
        limit: An image is unfamiliar beyond this distance from the centre.
        stride: The stride at which images must be described.
    """

    centre: np.ndarray
    whitening: np.ndarray
    limit: float = 1.0
    stride: int = 1

    @classmethod
    def _of(cls, rows: np.ndarray) -> "Familiar":
        covariance = np.cov(rows.T)
        covariance += np.diag(0.01 * np.diag(covariance) + 2e-4)
        whitening = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return cls(rows.mean(axis=0).astype("float32"), whitening.astype("float32"))

    @classmethod
    def fit(cls, images: Images, groups: np.ndarray | None = None) -> "Familiar | None":
        """Fit to images, or return None for too few. A patient's images stay in one fold."""
        images, owners = pictures_of(images)
        groups = owners if groups is None else groups[owners]
        if len(images) < LEAST_IMAGES:
            return None
        sample = np.sort(np.random.RandomState(0).permutation(len(images))[:_MOST_IMAGES])
        stride = 2 if min(images.shape[1:3]) >= _THINNED_SIDE else 1
        rows = descriptions_of(taken(images, sample), stride).astype("float64")
        units = np.arange(len(rows))
        if len(set(groups[sample])) >= 3:
            units = np.unique(groups[sample], return_inverse=True)[1]
        folds = [units % _FOLDS == fold for fold in np.unique(units % _FOLDS)]
        distances = np.concatenate([cls._of(rows[~held])._distance(rows[held]) for held in folds])
        limit = _MARGIN * float(np.quantile(distances, _QUANTILE))
        return dataclasses.replace(cls._of(rows), limit=limit, stride=stride)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Familiar":
        centre, whitening = (np.array(stored[key], "float32") for key in ("centre", "whitening"))
        return cls(centre, whitening, stored["limit"], stored["stride"])

    def as_dict(self) -> dict[str, Any]:
        arrays = {"centre": self.centre, "whitening": self.whitening}
        rounded = {name: values.astype(float).round(4).tolist() for name, values in arrays.items()}
        return rounded | {"limit": self.limit, "stride": self.stride}

    @functools.cached_property
    def spreads(self) -> np.ndarray:
        return np.linalg.inv(self.whitening)

    def _distance(self, rows: Tensor, xp: Any = np) -> Tensor:
        white = xp.matmul(rows - self.centre, self.whitening)
        return xp.sqrt(xp.sum(white * white, axis=1))

    def flags(self, descriptions: Tensor, xp: Any = np) -> Tensor:
        """Say for each image whether it is unfamiliar. A blank frame always is."""
        return xp.logical_or(
            self._distance(descriptions, xp) > self.limit, descriptions[:, 0] < 0.5
        )

    def unfamiliar(self, images: Images) -> np.ndarray:
        """Flag each unfamiliar row. A case is unfamiliar if most of its images are."""
        pictures = pictures_of(images)
        return pictures.mostly(self.flags(descriptions_of(pictures.images, self.stride)))
