"""Compiling the augmentation's steps, each once a process."""

import functools
from collections.abc import Callable
from typing import Any

from ..common import traced


@functools.cache
def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """XLA makes one pass over the pixels where plain operations would make a dozen."""
    return traced(function, jit_compile=True)
