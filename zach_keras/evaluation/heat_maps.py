"""Which parts of an image a model relies on."""

import itertools
from collections.abc import Callable

import keras
import numpy as np

import mdmlp_keras

from ..models.parts import walk
from ..models.trained import network_of
from ..tasks import Task

WINDOW_SHARE = 0.25
POSITIONS = {2: 10, 3: 6}
"""Along each axis, by the number of axes."""


def has_attention_tool(model: keras.Model) -> bool:
    return any(isinstance(layer, mdmlp_keras.MDAttnTool) for layer in walk(model))


def attention_map(model: keras.Model, image: np.ndarray) -> np.ndarray:
    """The absolute value of `MDAttnTool`'s map, as in the MDMLP paper, stretched to 0-1."""
    weights = np.abs(mdmlp_keras.attention_maps(network_of(model), image[None])[0])
    return (weights - weights.min()) / max(float(np.ptp(weights)), 1e-12)


def occlusion_map(
    task: Task, evidence: Callable[[np.ndarray], np.ndarray], image: np.ndarray
) -> np.ndarray:
    """How far a task's evidence falls when each part is hidden, scaled to 0-1.

    A window a quarter of each side is filled with the image's median colour, at up to 10 x 10
    positions, or 6 x 6 x 6 in a volume. A pixel gets the mean fall of the windows that cover it.
    This needs no gradients, so it suits every model.
    """

    def spans(side: int) -> list[slice]:
        width = max(1, round(side * WINDOW_SHARE))
        starts = np.linspace(0, side - width, POSITIONS[image.ndim - 1]).round().astype(int)
        return [slice(start, start + width) for start in np.unique(starts)]

    windows = list(itertools.product(*map(spans, image.shape[:-1])))
    copies = np.repeat(image[None], len(windows) + 1, axis=0)
    usual = np.median(image.reshape(-1, image.shape[-1]), axis=0)
    for copy, window in zip(copies[1:], windows, strict=True):
        copy[window] = usual
    odds = evidence(copies)
    total, count = np.zeros((2, *image.shape[:-1]))
    for fall, window in zip(odds[0] - odds[1:], windows, strict=True):
        total[window] += fall
        count[window] += 1
    heat = task.relevance(total / np.maximum(count, 1))
    return heat / max(heat.max(), 1e-12)
