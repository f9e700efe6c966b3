"""Where a network's features end and its classifier starts. No layer's name is read."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from ..common import Tensor
from ..errors import InputError
from ..layers import Calibration, ClassNames, MeanOverViews
from ..tasks.links import IDENTITY, Link
from .parts import walk

_RESHAPING = (layers.Identity, layers.Flatten, layers.Reshape, layers.Dropout, ClassNames)
_POOLING = (layers.Average, layers.Maximum, MeanOverViews)
"""These layers turn probabilities into probabilities."""


def output_width(network: keras.Model) -> int | None:
    return getattr(network, "output_shape", (None,))[-1]


def classifier_of(network: keras.Model, width: int | None = None) -> keras.Layer | None:
    """Find the last layer whose kernel has a column for each output. Keras sorts by depth."""
    width = width or output_width(network)
    kinds = layers.Dense | layers.Conv1D | layers.Conv2D
    with_kernels = [layer for layer in walk(network) if isinstance(layer, kinds) and layer.built]
    return next(
        (layer for layer in reversed(with_kernels) if layer.kernel.shape[-1] == width), None
    )


def use_link(network: keras.Model, link: Link) -> None:
    """Give a classifier that ends in a softmax a task's link instead."""
    head = classifier_of(network)
    if head is not None and head.activation is keras.activations.softmax:
        head.activation = keras.activations.get(None if link is IDENTITY else link.activation)


def outputs_of(network: keras.Model, shape: tuple[int, ...]) -> tuple[int, str]:
    """Count a network's outputs, and tell which of `tasks.links.ACTIVATIONS` they come from."""
    images = (
        np.random.RandomState(0)
        .uniform(0, 255, (2, *(side or 2 for side in shape)))
        .astype("float32")
    )
    outputs = network(ops.convert_to_tensor(images), training=False)
    if len(getattr(outputs, "shape", ())) != 2:
        raise InputError("The model must return one row of scores for each image, and no more.")
    values = ops.convert_to_numpy(ops.cast(outputs, "float32"))
    slack = 1e-4 if keras.backend.standardize_dtype(outputs.dtype) == "float32" else 2e-2
    if not np.isfinite(values).all() or (
        values.min() >= 0 and np.abs(values.sum(axis=1) - 1).max() < slack
    ):
        activation = "softmax"
    else:
        activation = "logits"
    operations = [*getattr(network, "operations", ())[-1:]]
    tail = [op for op in operations if not isinstance(op, keras.Layer)] or [
        layer
        for layer in walk(network)
        if not isinstance(layer, (keras.Model, *_RESHAPING, *_POOLING))
    ]
    is_sigmoid = (
        type(tail[-1]).__name__ == "Sigmoid"
        or getattr(tail[-1], "activation", None) is keras.activations.sigmoid
        or (isinstance(tail[-1], Calibration) and tail[-1].link == "sigmoid")
    )
    if activation == "logits" and not is_sigmoid and 0 <= values.min() <= values.max() <= 1:
        is_sigmoid = _saturates(network, images, values.shape[1])
    return values.shape[1], "sigmoid" if is_sigmoid and values.min() >= 0 else activation


def _saturates(network: keras.Model, images: np.ndarray, width: int) -> bool:
    """Tell whether a far larger bias leaves the outputs at most 1, as a hidden sigmoid does."""
    if (bias := getattr(classifier_of(network, width), "bias", None)) is None:
        return False
    with keras.StatelessScope([(bias, ops.convert_to_tensor(bias) + 100)]):
        return float(ops.max(network(ops.convert_to_tensor(images), training=False))) <= 1


def features_before(model: keras.Model, layer: keras.Layer) -> keras.Model:
    """Build a model that ends at the input of a layer, at any depth. It shares the weights."""
    holder = next(outer for outer in model.layers if any(inner is layer for inner in walk(outer)))
    reached = []

    def call(operation: Any, *arguments: Any, **options: Any) -> Tensor:
        if operation is holder:
            inner = layers.Identity() if holder is layer else features_before(holder, layer)
            reached.append(inner(arguments[0]))
        return operation(*arguments, **options)

    if not hasattr(model, "inputs"):
        raise InputError("This model has no graph to take features from. Start it with an Input.")
    x = images = keras.Input(model.input_shape[1:])
    if isinstance(model, keras.Sequential):
        for step in model.layers:
            x = call(step, x)
    else:
        same = keras.tree.pack_sequence_as(model.input, [images])
        keras.models.clone_model(model, same, lambda step: step, call_function=call)
    return keras.Model(images, reached[0])
