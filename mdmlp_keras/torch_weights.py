"""Loading the authors' PyTorch weights, without PyTorch."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from .attention_tool import MDAttnTool
from .layers import MDBlock


def _variables_by_torch_name(model: keras.Model) -> dict[str, keras.Variable]:
    embedding, classifier = model.get_layer("embedding"), model.get_layer("classifier")
    pairs = {
        "stem.Linear": (embedding.kernel, embedding.bias),
        "head.Linear": (classifier.kernel, classifier.bias),
    }
    blocks = [layer for layer in model.layers if isinstance(layer, MDBlock)]
    owners: dict[str, Any] = {f"blocks.MDLayer{i}": block for i, block in enumerate(blocks)}
    for layer in model.layers:
        if isinstance(layer, MDAttnTool):
            owners["stem.MDAttnTool.img_attn_tool"] = layer
    for prefix, owner in owners.items():
        for mixer in owner.mixers:
            name = f"{prefix}.{mixer.name[0]}layer"
            pairs[f"{name}.norm"] = (mixer.norm.gamma, mixer.norm.beta)
            pairs[f"{name}.dense1"] = (mixer.kernel_1, mixer.bias_1)
            pairs[f"{name}.dense2"] = (mixer.kernel_2, mixer.bias_2)
    return {
        f"{name}.{kind}": variable
        for name, pair in pairs.items()
        for kind, variable in zip(("weight", "bias"), pair, strict=True)
    }


def set_torch_weights(model: keras.Model, state_dict: Mapping[str, Any]) -> None:
    """Load the authors' `state_dict`, as names and arrays, into an `mdmlp` of the same shape.

    Names without a dot are not weights, and are ignored.

    Raises:
        ValueError: If the arrays do not fit. The model is then unchanged.

    Example:
        >>> mk.set_torch_weights(mk.mdmlp(depth=1), {})  # doctest: +ELLIPSIS
        Traceback (most recent call last):
        ValueError: ...
    """
    variables = _variables_by_torch_name(model)
    given = {name for name in state_dict if "." in name}
    for names, fault in ((set(variables) - given, "lacks"), (given - set(variables), "has extra")):
        if names:
            raise ValueError(f"The state dict {fault} weights: {len(names)}, such as {min(names)}.")
    values = {name: np.asarray(state_dict[name]).T for name in variables}
    for name, variable in variables.items():
        if values[name].shape != tuple(variable.shape):
            raise ValueError(
                f"{name} has shape {values[name].T.shape}, but the model needs "
                f"{tuple(variable.shape)[::-1]}."
            )
    for name, variable in variables.items():
        variable.assign(values[name])
