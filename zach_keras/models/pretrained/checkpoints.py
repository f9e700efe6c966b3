"""Fetching safetensors files, and copying them into layers that are named as timm names them."""

from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ...errors import InputError, arg, require
from ...files import checksum
from ...layers import ClassToken, PositionalEmbedding, SelfAttention
from ...layers.mixing import Affine
from ...layers.windows import WindowAttention
from ..head import classifier_of
from ..parts import frozen_parts, walk

Tensors = Mapping[str, np.ndarray]
Loader = Callable[[keras.Model, Path | None], str]

NEW = "hidden"
"""The name of a layer before the classifier that no checkpoint has."""


REVISIONS = {
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/vit-base-patch16-224": "3f49326eb077187dfe1c2a2bb15fbd74e6ab91e3",
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/deit_small_patch16_224.fb_in1k": "91327a9c99f98fe6b524cd4d397b7226b80e1365",
    "timm/mambaout_tiny.in1k": "d080941663a60c42d015ecf8d8fad86d12694208",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/swin_tiny_patch4_window7_224.ms_in1k": "4cc3a7275b50b53a7bec45f32c236ebe64227cff",
}
"""The commit of each repository, so that a publisher's update changes no result."""


def fetch(repository: str) -> Path:
    hub, revision = require("huggingface_hub", "pretrained"), REVISIONS[repository]
    try:
        return Path(hub.hf_hub_download(repository, "model.safetensors", revision=revision))
    except Exception as error:  # The hub's errors have no common base.
        raise InputError(
            f"Cannot get the pretrained weights {repository} ({type(error).__name__}). Download "
            f"https://huggingface.co/{repository}/resolve/{revision}/model.safetensors another "
            f"way, and give its path as {arg('weights')}."
        ) from error


def _in_order(layer: keras.Layer, prefix: str) -> Iterator[tuple[str, Any]]:
    """Name the weights of a kernel or a norm, whose arrays are in PyTorch's order."""
    kinds = ("weight", "bias", "running_mean", "running_var")
    return zip((f"{prefix}.{kind}" for kind in kinds), layer.weights, strict=False)


def _variables(layer: keras.Layer, prefix: str) -> list[tuple[str, Any]]:
    if isinstance(layer, SelfAttention):
        names = (
            f"{prefix}.{part}.{kind}" for part in ("qkv", "proj") for kind in ("weight", "bias")
        )
        return list(zip(names, layer.weights, strict=True))
    if isinstance(layer, WindowAttention):
        table = (f"{prefix}.relative_position_bias_table", layer.offset_bias)
        return [
            table,
            *_in_order(layer.qkv, f"{prefix}.qkv"),
            *_in_order(layer.projection, f"{prefix}.proj"),
        ]
    if isinstance(layer, ClassToken | PositionalEmbedding):
        return [(prefix, layer.weights[0])]
    if isinstance(layer, Affine):
        return [(f"{prefix}.gamma", layer.scale)]
    return list(_in_order(layer, prefix))


def assign(model: keras.Model, tensors: Tensors) -> None:
    """Set every weight but the head's. A layer's name is its timm name with "-" for "."."""
    parts, done = frozen_parts(model), set()
    head = None if parts else classifier_of(model)
    for layer in walk(parts[0] if parts else model):
        own = [v for v in layer.weights if id(v) not in done]
        if isinstance(layer, keras.Model) or not own or layer is head or layer.name == NEW:
            continue
        for name, variable in _variables(layer, layer.name.replace("-", ".")):
            if name not in tensors:
                raise ValueError(f"it has no {name}")
            value = np.asarray(tensors[name], "float32")
            if isinstance(layer, keras.layers.DepthwiseConv2D) and value.ndim == 4:
                value = value.transpose(2, 3, 0, 1)
            elif name.endswith(".weight"):
                value = value.transpose(2, 3, 1, 0) if value.ndim == 4 else value.T
            variable.assign(value[0] if isinstance(layer, PositionalEmbedding) else value)
            done.add(id(variable))


def loader(
    repository: str, convert: Callable[[Tensors], Tensors] = dict, licence: str = ""
) -> Loader:
    """Make a `ModelSpec.load_pretrained` for one repository of the Hugging Face hub."""

    def load(model: keras.Model, path: Path | None) -> str:
        safetensors = require("safetensors", "pretrained")
        file = path or fetch(repository)
        try:
            tensors = require("safetensors.numpy", "pretrained").load_file(file)
        except safetensors.SafetensorError as error:
            raise InputError(f"{file} is damaged or is not a safetensors file.") from error
        assign(model, convert(tensors))
        named = f"{repository} (licence: {licence})" if licence else repository
        return f"{named}, sha256:{checksum(file, 'sha256')}"

    return load
