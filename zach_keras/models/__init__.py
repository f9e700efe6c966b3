"""The models, and the table that registers them."""

import functools

from .linear import logreg
from .registry import ModelSpec, create_model, list_models, model_spec, register_model
from .zach_vit import set_reference_weights, zach_vit
from .zach_vit_plus import zach_vit_plus

__all__ = [
    "ModelSpec",
    "create_model",
    "list_models",
    "model_spec",
    "register_model",
    "set_reference_weights",
    "zach_vit",
    "zach_vit_plus",
]

_SCRATCH = ("all", "scratch")

for _spec in (
    ModelSpec("zach-vit", functools.partial(zach_vit, resize=224), _SCRATCH, xla_on_cpu=True),
    ModelSpec("zach-vit-plus", zach_vit_plus),
    ModelSpec("logreg", logreg, groups=("frozen",), logistic_c=1.0),
):
    register_model(_spec)
