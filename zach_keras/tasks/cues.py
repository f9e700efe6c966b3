"""What in an image carries its label, and so must be spared by augmentation."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

Sample = tuple[np.ndarray, np.ndarray]
"""Some float32 images of one stratum, and their labels."""
EXPOSURE_DECIDES = 1 / 3
STAIN_DECIDES = 0.5
SIZE_DECIDES = 0.8
"""A quantity carries the class if this share of its variance lies between the classes."""


class Cues(NamedTuple):
    """For each quantity, whether it carries the label. The `stain` is the background's colour."""

    brightness: bool = False
    contrast: bool = False
    colour: bool = False
    stain: bool = False
    size: bool = False
    position: bool = False
    angle: bool = False
    sharpness: bool = False


def _level_and_colour(channels: np.ndarray) -> np.ndarray:
    logarithms = np.log(channels + 1)
    level = logarithms.mean(axis=1, keepdims=True)
    return np.c_[level, logarithms - level]


def _exposure(images: np.ndarray) -> np.ndarray:
    contrast = np.log(images.std(axis=(1, 2, 3)) + 1)
    return np.c_[contrast, _level_and_colour(images.mean(axis=(1, 2)))]


def _background(images: np.ndarray) -> np.ndarray:
    """From the median colour. A large dark cell would lower the mean, whatever the stain."""
    return _level_and_colour(np.median(images, axis=(1, 2)))


def _area(images: np.ndarray) -> np.ndarray:
    """The logarithm of the number of pixels that stand out from the background, by any amount."""
    energy = np.square(images - np.median(images, axis=(1, 2), keepdims=True)).sum(axis=3) + 1e-3
    return np.log(energy.sum(axis=(1, 2)) ** 2 / np.square(energy).sum(axis=(1, 2)))[:, None]


def _share_between(classes: Sequence[np.ndarray]) -> np.ndarray:
    """For each column, the share of its variance that lies between the classes."""
    within = np.mean([values.var(axis=0) for values in classes], axis=0)
    between = np.var([values.mean(axis=0) for values in classes], axis=0)
    return between / (between + within + 1e-12)


def cues_between_classes(samples: Iterable[Sample]) -> Cues:
    measured = [(_exposure(images), _background(images), _area(images)) for images, _ in samples]
    exposure, background, area = map(_share_between, zip(*measured, strict=True))
    contrast, brightness, *colours = (exposure > EXPOSURE_DECIDES).tolist()
    stain, size = bool(background.max() > STAIN_DECIDES), bool(area[0] > SIZE_DECIDES)
    return Cues(brightness, contrast, any(colours), stain, size)
