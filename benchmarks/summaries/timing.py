"""Latency and throughput of a folder's models, measured one at a time while nothing trains."""

import dataclasses
import gc
from collections.abc import Sequence

from filelock import FileLock, Timeout

from zach_keras.errors import InputError
from zach_keras.models.registry import create_model, list_models
from zach_keras.models.trained import load_model, package
from zach_keras.progress import progress
from zach_keras.training.symmetry import SYMMETRIES

from ..measures.cost import seconds_a_batch
from ..runs.folder import RunFolder
from ..runs.groups import Group

BATCH = 16


@dataclasses.dataclass(frozen=True)
class Timing:
    latency_ms: float
    images_a_second: float


def is_training(folder: RunFolder) -> bool:
    for path in folder.path.glob("runs/*/*/*/*/.lock"):
        try:
            FileLock(path).acquire(timeout=0).lock.release()
        except Timeout:
            return True
    return False


def _time(group: Group) -> Timing | None:
    if path := group.first.model_path:
        try:
            model = load_model(path)
        except InputError:  # A user's own layers are not registered here.
            return None
    elif group["model"] in list_models():
        settings, names = group["settings"], group["class_names"]
        network = create_model(
            group["model"], settings["image_shape"], len(names), **settings["options"]
        )
        symmetry = group["plan"].get("symmetry") if group["full_recipe"]["average_views"] else None
        model = package(network, names, SYMMETRIES[symmetry or "none"])
    else:
        return None
    xla = group["runtime"]["xla"]
    return Timing(
        1000 * seconds_a_batch(model, 1, xla), BATCH / seconds_a_batch(model, BATCH, xla, 3)
    )


def time_models(groups: Sequence[Group]) -> dict[str, Timing]:
    """Time each group's model, by settings ID. Models of one shape share a measurement."""
    measured: dict[str, Timing | None] = {}
    timings = {}
    with progress("Timing models") as report:
        for index, group in enumerate(groups):
            settings = group["settings"]
            shape = [settings[name] for name in ("model", "options", "image_shape", "xla")]
            key = repr([shape, group["plan"].get("symmetry"), group["recipe"]])
            if key not in measured:
                measured[key] = _time(group)
                gc.collect()
            if timing := measured[key]:
                timings[group["settings_id"]] = timing
            report(index + 1, len(groups))
    return timings
