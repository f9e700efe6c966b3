"""Whether brightness, contrast and colour may vary without changing an image's class."""

import numpy as np

from ..common import ceil_div
from ..data.stores import Images

TELLING_SHARE = 1 / 3
"""A quantity tells the class if this share of its variance lies between the classes."""

_IMAGES_A_CLASS = 50


def safe_exposure(
    images: Images, labels: np.ndarray, exposure: float, tint: float
) -> tuple[float, float, float]:
    """`Augmentation.exposure`. What tells the class is not changed."""
    if not exposure and not tint:
        return 0.0, 0.0, 0.0
    classes = []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        sample = images[rows[:: ceil_div(len(rows), _IMAGES_A_CLASS)]].astype("float32")
        channels = np.log(sample.mean(axis=(1, 2)) + 1)
        level = channels.mean(axis=1, keepdims=True)
        classes.append(np.c_[level, np.log(sample.std(axis=(1, 2, 3)) + 1), channels - level])
    within = np.mean([values.var(axis=0) for values in classes], axis=0)
    between = np.var([values.mean(axis=0) for values in classes], axis=0)
    tells = between > TELLING_SHARE * (between + within)
    level, contrast = (0.0 if telling else exposure for telling in tells[:2])
    return level, contrast, 0.0 if images.shape[-1] == 1 or tells[2:].any() else tint
