"""Which parts of an image a model relies on."""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from scipy.ndimage import gaussian_filter

import mdmlp_keras

from ..common import Tensor, tf
from ..decoding.resize import resize
from ..inference.predictor import never_alone
from ..layers.frames import TrimFrame
from ..models.parts import walk
from ..models.trained import network_of
from ..tasks import Task
from .evidence import evidence_of

WINDOW_SHARE = 0.25
POSITIONS = {2: 10, 3: 6}
"""The number of steps along each axis, by the number of axes."""
LEAST_MAP_SIDE = 10
_BLUR_PARTS = 14
"""A map is smoothed by this part of its side."""


def has_attention_tool(model: keras.Model) -> bool:
    """Return whether the model has the tool, and feeds it the model's own input as it is."""
    tools = [layer for layer in walk(model) if isinstance(layer, mdmlp_keras.MDAttnTool)]
    return bool(tools) and None not in model.input_shape[1:]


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
    heat = evidence_of(task).relevance(total / np.maximum(count, 1))
    return heat / max(heat.max(), 1e-12)


def _with_feature_maps(
    model: keras.Model, batch: np.ndarray, tape: Any
) -> tuple[Tensor, list[Tensor]]:
    """A model's outputs, and the maps of its convolutions, sums and activations, in order."""
    maps = []
    kinds = (keras.layers.ReLU, keras.layers.Activation, keras.layers.Add)

    def recording(call: Callable[..., Tensor], *arguments: Any, **options: Any) -> Tensor:
        output = call(*arguments, **options)
        if len(output.shape) > 3 and min(output.shape[1:-1]) > 1:
            tape.watch(output)
            maps.append(output)
        return output

    layers = [x for x in walk(model) if isinstance(x, kinds) or "Conv" in type(x).__name__]
    calls = [layer.call for layer in layers]
    try:
        for layer, call in zip(layers, calls, strict=True):
            layer.call = functools.partial(recording, call)
        return model(tf.constant(batch, "float32"), training=False), maps
    finally:
        for layer, call in zip(layers, calls, strict=True):
            layer.call = call


def has_feature_maps(model: keras.Model) -> bool:
    """Return whether the model has convolutions beyond one that cuts patches."""
    kinds = (keras.layers.Conv2D, keras.layers.Conv3D)
    return sum(isinstance(layer, kinds) for layer in walk(model)) > 1


def _gradcam(task: Task, maps: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Selvaraju et al., 2017: the last map's channels, weighted by their mean gradients."""
    values, slopes = maps[-1]
    contributions = values @ slopes.reshape(-1, slopes.shape[-1]).mean(axis=0)
    return [evidence_of(task).relevance(contributions - np.median(contributions))]


def _layercam(task: Task, maps: Sequence[tuple[np.ndarray, np.ndarray]]) -> list[np.ndarray]:
    """Jiang et al., 2021: each value is weighted by its own gradient, so finer maps can be used.

    The coarsest maps, whose cells see most of the image, point at a lesion half as often.
    """
    least = min(LEAST_MAP_SIDE, max(max(values.shape[:-1]) for values, _ in maps))
    fine = (pair for pair in maps if max(pair[0].shape[:-1]) >= least)
    sums = ((values * evidence_of(task).relevance(slopes)).sum(axis=-1) for values, slopes in fine)
    return [gaussian_filter(x, np.divide(x.shape, _BLUR_PARTS)).clip(0) for x in sums]


CAMS = {"layercam": _layercam, "gradcam": _gradcam}


def activation_map(
    model: keras.Model,
    task: Task,
    column: int,
    batch: np.ndarray,
    shape: Sequence[int],
    method: str,
) -> np.ndarray:
    """Compute one of the `CAMS` at a shape, scaled to 0-1.

    `batch` holds one image or volume. Among a model's views, the first is the unmirrored one.
    """
    with tf.GradientTape() as tape:
        outputs, maps = _with_feature_maps(model, batch[never_alone(batch)], tape)
        evidence = evidence_of(task).of(outputs, column, keras.ops)
    slopes = tape.gradient(evidence, maps, unconnected_gradients="zero")
    pairs = [(a.numpy()[0], b.numpy()[0]) for a, b in zip(maps, slopes, strict=True)]
    heat, inside = np.zeros(shape, "float32"), _inside_frame(model, batch)
    for coarse in CAMS[method](task, pairs):
        scaled = coarse[..., None] / max(coarse.max(), 1e-12)
        heat[inside] += resize(scaled, heat[inside].shape)[..., 0]
    return heat / max(heat.max(), 1e-12)


def _inside_frame(model: keras.Model, batch: np.ndarray) -> tuple[slice, ...]:
    """The part of the image that the feature maps cover."""
    trims = (layer for layer in walk(model) if isinstance(layer, TrimFrame))
    margins = (
        pair
        for layer in itertools.islice(trims, 1)
        for pair in layer.margins(batch.astype("float32"))
    )
    return tuple(slice(int(near[0, 0]), -int(far[0, 0]) or None) for near, far in margins)
