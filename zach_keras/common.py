"""The few names that every package needs."""

import os
from typing import Any, TypeAlias

Tensor: TypeAlias = Any
"""A tensor of whichever backend Keras runs on, or a symbolic one."""


def ceil_div(top: int, bottom: int) -> int:
    return (top + bottom - 1) // bottom


def cpu_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
