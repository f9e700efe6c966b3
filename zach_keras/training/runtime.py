"""Devices, distribution strategy, precision and XLA."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import importlib.util
import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from ..common import cpu_cores as cpu_cores
from ..common import gpus, require_tensorflow, tf
from ..common import keep_freed_memory as keep_freed_memory
from ..errors import InputError, arg, counted
from ..models.copying import precision_policy as precision_policy

NVIDIA_GPUS = Path("/proc/driver/nvidia/gpus")
LEAST_IMAGES_A_GPU = 64
CORES_A_LANE, MOST_CPU_LANES = 4, 3
FUSED_STEPS = 700
"""From so many steps on, fusing saves more time than it takes to compile."""

CHOICES = {
    "strategy": ("auto", "single", "mirrored", "multi-worker"),
    "precision": ("auto", "float32", "mixed_float16", "mixed_bfloat16"),
    "xla": ("auto", "on", "off"),
}


@dataclasses.dataclass(frozen=True)
class Runtime:
    """Where and how to compute.

    Attributes:
        strategy: "auto" is multi-worker if TF_CONFIG names several workers, mirrored if a batch has
            64 images for each of several GPUs, and otherwise single.
        precision: "auto" is float32 on CPU, bfloat16 on GPUs from compute capability 8, and
            float16 with loss scaling on 7.x.
        xla: "auto" is on for GPUs, and on CPU for the models whose registry entry says it helps.
            "off" compiles nothing at all.

    Example:
        >>> zk.Runtime(precision="mixed_bfloat16").policy()
        'mixed_bfloat16'
    """

    strategy: str = "auto"
    precision: str = "auto"
    xla: str = "auto"

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")

    def strategy_name(self) -> str:
        if self.strategy != "auto":
            return self.strategy
        return "multi-worker" if _cluster_size() > 1 else "single"

    def for_batch(self, batch_size: int) -> Runtime:
        """Turn "auto" into mirrored, if each of several GPUs would have enough to do."""
        is_open = self.strategy == "auto" and self.strategy_name() == "single"
        is_large = 1 < len(gpus()) <= batch_size // LEAST_IMAGES_A_GPU
        return dataclasses.replace(self, strategy="mirrored") if is_open and is_large else self

    def lanes(self, is_small: bool) -> list[str | None]:
        """List a device for each fit that may run at once: each GPU, or a few cores of the CPU."""
        if self.strategy_name() != "single":
            return [None]
        if gpus():
            return [f"GPU:{number}" for number in range(len(gpus()))]
        return [None] * (
            max(1, min(cpu_cores() // CORES_A_LANE, MOST_CPU_LANES)) if is_small else 1
        )

    def policy(self) -> str:
        if self.precision != "auto":
            return self.precision
        details = map(tf.config.experimental.get_device_details, gpus())
        oldest = min((item.get("compute_capability", (0,))[0] for item in details), default=0)
        return "mixed_bfloat16" if oldest >= 8 else "mixed_float16" if oldest == 7 else "float32"

    @property
    def allows_xla(self) -> bool:
        """Whether anything may be compiled, such as the augmentation and a frozen backbone."""
        return self.xla != "off"

    def compiles(self, helps_on_cpu: bool) -> bool:
        return self.xla == "on" or (self.xla == "auto" and (helps_on_cpu or bool(gpus())))

    def fuses(self, steps: int) -> bool:
        """Tell whether XLA should compile what lies between a CPU's convolutions; see `Stepper`."""
        is_plain = self.strategy_name() == "single" and self.policy() != "mixed_float16"
        return self.xla == "auto" and not gpus() and is_plain and steps >= FUSED_STEPS

    def summary(self, helps_on_cpu: bool = False) -> list[str]:
        """Describe the device, the precision and XLA, and warn if an NVIDIA GPU lies unused."""
        details = map(tf.config.experimental.get_device_details, gpus())
        names = ", ".join(gpu.get("device_name", "GPU") for gpu in details)
        device = names or f"CPU, {counted(cpu_cores(), 'core')}"
        xla = "on" if self.compiles(helps_on_cpu) else "off"
        lines = [f"Device: {device}; {self.policy()}; XLA {xla}."]
        hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
        if not tf.config.list_physical_devices("GPU") and not hidden and any(NVIDIA_GPUS.glob("*")):
            installed = importlib.util.find_spec("nvidia") and importlib.util.find_spec(
                "nvidia.cudnn"
            )
            cause = (
                "CUDA failed to load, often for an old driver. ZACH_KERAS_VERBOSE=1 shows why."
                if installed
                else 'CUDA\'s libraries are missing. Install them with: pip install ".[gpu]"'
            )
            lines.append(f"Warning: TensorFlow cannot use this machine's NVIDIA GPU. {cause}")
        return lines

    def devices(self) -> Devices:
        """Start the strategy. For multi-worker, call this before any other TensorFlow work."""
        require_tensorflow("Training by fit or train")
        return _devices(self.strategy_name())


def _cluster_size() -> int:
    try:
        cluster = json.loads(os.environ.get("TF_CONFIG") or "{}").get("cluster", {})
        return len(cluster.get("worker", ())) + len(cluster.get("chief", ()))
    except (ValueError, AttributeError) as error:
        raise InputError(f"TF_CONFIG is not a JSON object with a cluster: {error}") from error


@dataclasses.dataclass(frozen=True)
class Devices:
    """A started strategy, and what its workers need to act as one."""

    name: str
    strategy: tf.distribute.Strategy
    is_chief: bool = True

    def from_chief(self, array: Any) -> np.ndarray:
        """Give every worker the chief's value of an array. All of them must call this."""
        array = np.asarray(array)
        if self.name != "multi-worker":
            return array
        contribution = array.astype("float64") if self.is_chief else np.zeros(array.shape)
        spread = self.strategy.experimental_distribute_values_from_function(
            lambda context: tf.constant(contribution * (context.replica_id_in_sync_group == 0))
        )
        return np.asarray(self.strategy.reduce("SUM", spread, axis=None)).astype(array.dtype)


@functools.cache
def _devices(name: str) -> Devices:
    for gpu in gpus():
        with contextlib.suppress(RuntimeError, ValueError):  # The caller has set it up already.
            tf.config.experimental.set_memory_growth(gpu, True)
    if name == "single":
        return Devices(name, tf.distribute.get_strategy())
    if name == "mirrored":
        devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
        return Devices(name, tf.distribute.MirroredStrategy(devices))
    if not _cluster_size():
        raise InputError(
            "The multi-worker strategy needs TF_CONFIG to name the workers. "
            f"Set it on each machine, or use {arg('strategy', 'auto')}."
        )
    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    resolver = strategy.cluster_resolver
    first = "chief" if "chief" in resolver.cluster_spec().jobs else "worker"
    return Devices(name, strategy, (resolver.task_type, resolver.task_id) == (first, 0))
