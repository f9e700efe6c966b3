"""Whether brightness, contrast, colour and size may vary without changing an image's class."""

from collections.abc import Callable

import numpy as np

from ..common import ceil_div
from ..data.stores import Images

TELLING_SHARE = 1 / 3
"""A quantity tells the class if this share of its variance lies between the classes."""

_IMAGES_A_CLASS = 50


def _between_classes(
    images: Images, labels: np.ndarray, measure: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """For each column that `measure` gives, the share of its variance that lies between classes."""
    classes = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        sample = images[rows[:: ceil_div(len(rows), _IMAGES_A_CLASS)]]
        classes.append(measure(sample.astype("float32")))
    within = np.mean([values.var(axis=0) for values in classes], axis=0)
    between = np.var([values.mean(axis=0) for values in classes], axis=0)
    return between / (between + within + 1e-12)


def _level_and_colour(channels: np.ndarray) -> np.ndarray:
    logarithms = np.log(channels + 1)
    level = logarithms.mean(axis=1, keepdims=True)
    return np.c_[level, logarithms - level]


def _exposure(images: np.ndarray) -> np.ndarray:
    contrast = np.log(images.std(axis=(1, 2, 3)) + 1)
    return np.c_[contrast, _level_and_colour(images.mean(axis=(1, 2)))]


def _background(images: np.ndarray) -> np.ndarray:
    return _level_and_colour(np.median(images, axis=(1, 2)))


def _area(images: np.ndarray) -> np.ndarray:
    """The logarithm of the number of pixels that stand out from the background, by any amount."""
    energy = np.square(images - np.median(images, axis=(1, 2), keepdims=True)).sum(axis=3) + 1e-3
    return np.log(energy.sum(axis=(1, 2)) ** 2 / np.square(energy).sum(axis=(1, 2)))[:, None]


def safe_exposure(
    images: Images, labels: np.ndarray, exposure: float, tint: float
) -> tuple[float, float, float]:
    """`Augmentation.exposure`. What tells the class is not changed."""
    if not exposure and not tint:
        return 0.0, 0.0, 0.0
    tells = _between_classes(images, labels, _exposure) > TELLING_SHARE
    contrast, level = (0.0 if telling else exposure for telling in tells[:2])
    return level, contrast, 0.0 if images.shape[-1] == 1 or tells[2:].any() else tint


def background_share(images: Images, labels: np.ndarray) -> float:
    """How far an image's median colour gives its class, from 0 to 1.

    The mean would not do: a large dark cell lowers it, whatever the stain.
    """
    return float(_between_classes(images, labels, _background).max())


def size_share(images: Images, labels: np.ndarray) -> float:
    """How far the size of what an image shows gives its class, from 0 to 1."""
    return float(_between_classes(images, labels, _area)[0])
