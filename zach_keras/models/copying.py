"""Copies of a model in another precision, or with another number of classes."""

import contextlib
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import keras
from keras import layers

from ..errors import InputError
from ..layers import CaseImages, LinearHead, PatchWhitening, Wavelets
from ..layers.bicubic import BicubicResize
from .head import classifier_of, output_width
from .parts import image_input, walk

_PREPROCESSING = (layers.Rescaling, layers.Resizing, layers.Normalization)
_ON_RAW_PIXELS = (PatchWhitening, Wavelets, BicubicResize, CaseImages)
_FLOAT32 = (*_PREPROCESSING, *_ON_RAW_PIXELS, LinearHead, layers.Softmax)


@contextlib.contextmanager
def precision_policy(name: str) -> Iterator[None]:
    """Build layers under a policy, and put the caller's back afterwards."""
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def stops_training(model: keras.Model) -> bool:
    """Tell whether a model calls `Resizing` with `training=False`, as some stored ones do.

    In Keras 3.16 that freezes batch norm and dropout in all later layers. A copy is free of it.
    """

    def calls_it(config: Any) -> bool:
        nodes = config.get("inbound_nodes", ()) if config["class_name"] == "Resizing" else ()
        return any(node["kwargs"].get("training") is False for node in nodes)

    holders = (
        graph
        for graph in walk(model)
        if isinstance(graph, keras.Function)
        and any(isinstance(layer, layers.Resizing) for layer in graph.layers)
    )
    return any(calls_it(config) for graph in holders for config in graph.get_config()["layers"])


def _resizing_as_an_operation(layer: Any, *arguments: Any, **options: Any) -> Any:
    if isinstance(layer, layers.Resizing) and options.get("training") is False:
        settings = ("interpolation", "antialias", "crop_to_aspect_ratio", "pad_to_aspect_ratio")
        same = {name: getattr(layer, name) for name in settings}
        return keras.ops.image.resize(arguments[0], (layer.height, layer.width), **same)
    return layer(*arguments, **options)


def copy_of(
    model: keras.Model, policy: str, shape: tuple[int, ...] = (), classes: int | None = None
) -> keras.Model:
    """Copy a model and its weights into an uncompiled Functional or Sequential model.

    Args:
        model: The original, which is left as it is.
        policy: The copy's precision. The preprocessing and the classifier stay in float32.
        shape: The shape of an image, for a model that does not know it.
        classes: Give the copy this many outputs, from a classifier with new weights.
    """
    head, order = classifier_of(model), list(walk(model))
    tail = order[order.index(head) :] if head else order[-1:]
    new_head = classes not in (None, output_width(model))

    def clone(layer: Any) -> Any:
        try:
            return rebuilt(layer)
        except (ValueError, TypeError, NotImplementedError):
            if layer.weights:
                raise
            return layer  # Such as a Lambda. Without weights, it can be shared.

    def rebuilt(layer: Any) -> Any:
        config = layer.get_config()
        if "dtype" in config:
            exact = isinstance(layer, _FLOAT32) or layer in tail
            config["dtype"] = "float32" if exact else policy
        if layer is head and new_head:
            config["units" if "units" in config else "filters"] = classes
        return type(layer).from_config(config)

    try:
        with precision_policy(policy):
            has_graph = hasattr(model, "inputs")
            call = _resizing_as_an_operation if stops_training(model) else None
            copy = (
                keras.models.clone_model(model, None, clone, call, recursive=True)
                if has_graph
                else clone(model)
            )
            if not has_graph or (shape and None in copy.input_shape[-3:]):
                images = image_input(shape)
                copy = keras.Model(images, copy(images), name=model.name)
        fresh = {id(weight) for weight in head.weights} if head and new_head else ()
        for new, old in zip(copy.weights, model.weights, strict=True):
            if id(old) not in fresh:
                new.assign(keras.ops.convert_to_numpy(old))
    except (ValueError, TypeError, NotImplementedError) as error:
        reason = " ".join(str(error).split())[:300]
        raise InputError(
            f"Cannot copy the model {model.name}. Each of its layers needs a get_config that "
            f"rebuilds it, as it does for saving: {reason}"
        ) from error
    return copy


def in_float32(model: keras.Model) -> keras.Model:
    """Return the model itself, or a float32 copy if it is in mixed precision."""
    mixed = any(layer.compute_dtype != "float32" for layer in walk(model))
    return copy_of(model, "float32") if mixed else model


def fingerprint(model: keras.Model) -> str:
    """Hash a model's layers, their settings and their weights, but not their names."""
    digest = hashlib.sha256()
    for layer in walk(model):
        digest.update(type(layer).__name__.encode())
        with contextlib.suppress(NotImplementedError):
            config = {} if isinstance(layer, keras.Model) else layer.get_config()
            plain = {k: v for k, v in config.items() if k != "name" and not isinstance(v, dict)}
            digest.update(json.dumps(plain, default=lambda value: type(value).__name__).encode())
    for values in model.get_weights():
        digest.update(values.tobytes())
    return digest.hexdigest()
