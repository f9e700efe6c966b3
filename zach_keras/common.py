"""The few names that every package needs."""

import functools
import importlib
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

from .errors import InputError

Tensor: TypeAlias = Any
"""A tensor of whichever backend Keras runs on, or a symbolic one."""


class _TensorFlow:
    """Imports TensorFlow at first use, so that layers and models work without it."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        try:
            return getattr(importlib.import_module("tensorflow"), name)
        except ImportError as error:
            raise InputError("This needs TensorFlow: pip install tensorflow") from error


if TYPE_CHECKING:
    import tensorflow as tf
else:
    tf = _TensorFlow()


def traced(function: Callable[..., Any], **options: Any) -> Any:
    """A `tf.function` of its own.

    TensorFlow counts traces by a function's code, so it would take a few models for retracing.
    """
    return tf.function(functools.partial(function), autograph=False, **options)


def gpus() -> list[Any]:
    return tf.config.get_visible_devices("GPU")


def ceil_div(top: int, bottom: int) -> int:
    return (top + bottom - 1) // bottom


def cpu_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
