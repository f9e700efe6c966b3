"""Compiling the augmentation's steps with XLA, each once a process, unless XLA is off."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

from ..common import traced

_IS_ALLOWED = contextvars.ContextVar("xla_is_allowed", default=True)


@contextlib.contextmanager
def allowing_xla(is_allowed: bool) -> Iterator[None]:
    """Decide for the steps that are called or traced inside this block.

    A compiled function is compiled whatever the function around it says, so it must be left out.
    """
    token = _IS_ALLOWED.set(is_allowed)
    try:
        yield
    finally:
        _IS_ALLOWED.reset(token)


def compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a function unless XLA is off.

    XLA makes one pass over the pixels where plain operations would make a dozen.
    """
    return _with_xla(function) if _IS_ALLOWED.get() else function


@functools.cache
def _with_xla(function: Callable[..., Any]) -> Callable[..., Any]:
    return traced(function, jit_compile=True)
