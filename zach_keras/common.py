"""The few names that every package needs."""

import contextlib
import ctypes
import functools
import importlib
import itertools
import os
import platform
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from threadpoolctl import threadpool_limits

from .errors import InputError

Tensor: TypeAlias = Any
"""A tensor of whichever backend Keras runs on, or a symbolic one."""


class _Lazy:
    """Imports a module at first use. Layers work without TensorFlow, and data without Keras."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        try:
            return getattr(importlib.import_module(self._module), name)
        except ImportError as error:
            raise InputError("This needs TensorFlow: pip install tensorflow") from error


if TYPE_CHECKING:
    import keras as lazy_keras
    import tensorflow as tf
else:
    lazy_keras, tf = _Lazy("keras"), _Lazy("tensorflow")


def on_tensorflow() -> bool:
    return lazy_keras.backend.backend() == "tensorflow"


def require_tensorflow(work: str) -> None:
    """Raise an InputError unless Keras runs on TensorFlow. `work` is the sentence's subject."""
    if not on_tensorflow():
        raise InputError(
            f"{work} needs Keras's TensorFlow backend, and this is {lazy_keras.backend.backend()}. "
            "Install tensorflow, and set KERAS_BACKEND=tensorflow before importing Keras."
        )


def from_benchmarks(module: str, needed_for: str) -> Any:
    """Import a module of `benchmarks`, which holds what only the papers' studies need."""
    try:
        return importlib.import_module(f"benchmarks.{module}")
    except ImportError as error:
        raise InputError(
            f"{needed_for} is in zach-keras's package benchmarks, which cannot be imported: "
            f"{error}. A folder or file of your own with that name may hide it."
        ) from error


def traced(function: Callable[..., Any], **options: Any) -> Any:
    """A `tf.function` of its own.

    TensorFlow counts traces by a function's code, so it would take a few models for retracing.
    """
    return tf.function(functools.partial(function), autograph=False, **options)


def gpus() -> list[Any]:
    return tf.config.get_visible_devices("GPU")


def ceil_div(top: int, bottom: int) -> int:
    return (top + bottom - 1) // bottom


_MOST_THREADS, _READ_AHEAD = 8, 16
_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUP = Path("/proc/self/cgroup")


def _limits(*files: str) -> list[list[int]]:
    """The numbers in those files of this process's control groups, and of the groups above."""
    lines = _OWN_CGROUP.read_text().splitlines() if _OWN_CGROUP.exists() else []
    groups = (line.split(":", 2)[1:] for line in lines)
    limits = []
    for controller, name in groups:
        for folder in (group := Path(name.lstrip("/")), *group.parents):
            with contextlib.suppress(OSError, ValueError):  # Absent, or "max".
                texts = ((_CGROUP / controller / folder / file).read_text() for file in files)
                limits.append(list(map(int, " ".join(texts).split())))
    return [numbers for numbers in limits if numbers[0] > 0]


def cpu_cores() -> int:
    """The cores that this process may use, within a container's or Slurm's limit."""
    allowed = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quotas = _limits("cpu.max") + _limits("cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min([allowed, *(ceil_div(quota, period) for quota, period in quotas)])


def on_all_cores(function: Callable[[Any], Any], batches: Iterable[Any]) -> list[Any]:
    """Map a function over batches in threads. NumPy's own threads help with its products alone.

    Only a few batches are read ahead.
    """
    source, threads = iter(batches), min(cpu_cores(), _MOST_THREADS)
    if len(some := list(itertools.islice(source, _READ_AHEAD))) < 2:
        return list(map(function, some))
    results: list[Any] = []
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1, "blas"):
        while some:
            results += pool.map(function, some)
            some = list(itertools.islice(source, _READ_AHEAD))
    return results


def memory_bytes() -> int:
    """The memory that this process and its children may use. It needs `os.sysconf`."""
    limits = _limits("memory.max") + _limits("memory.limit_in_bytes")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return min([physical, *(limit for (limit,) in limits)])


def keep_freed_memory() -> bool:
    """Have glibc reuse large blocks in this process, and say whether it agreed.

    By default it maps and unmaps each large tensor, and the page faults can double a step's time.
    `zach_cli.set_up` calls this; the library leaves the choice to its caller.
    """
    if platform.libc_ver()[0] != "glibc":
        return False
    trim_threshold, mmap_threshold = -1, -3
    libc = ctypes.CDLL(None)
    return bool(libc.mallopt(trim_threshold, 2**30) and libc.mallopt(mmap_threshold, 2**28))


def release_freed_memory() -> None:
    """Return what glibc has kept. It keeps it thread by thread, so other work would add its own."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
