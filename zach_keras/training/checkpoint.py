"""The state of a run after its last whole epoch."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from ..errors import InputError
from ..files import atomic, write_csv
from .runtime import Devices

History = list[dict[str, float]]


def save(path: Path, variables: Sequence[keras.Variable], history: History) -> None:
    with atomic(path) as temporary:
        np.savez(temporary, *(v.numpy() for v in variables), history=json.dumps(history))


def restore(path: Path | None, variables: Sequence[keras.Variable], devices: Devices) -> History:
    """Load a checkpoint if the chief has one, on every worker, and return its epochs."""
    found = devices.is_chief and path is not None and path.exists()
    if not devices.from_chief(found):
        return []
    values, history = [variable.numpy() for variable in variables], []
    if found and path is not None:
        try:
            with np.load(path) as stored:
                values = [stored[f"arr_{index}"] for index in range(len(variables))]
                history = json.loads(str(stored["history"]))
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError) as error:
            raise InputError(f"{path} is damaged. Delete it to train this run afresh.") from error
    for variable, value in zip(variables, values, strict=True):
        variable.assign(devices.from_chief(value))
    epochs = int(devices.from_chief(len(history)))
    return history if found else [{"seconds": 0.0} for _ in range(epochs)]


def write_history(path: Path, history: History) -> None:
    columns = list(dict.fromkeys(name for epoch in history for name in epoch)) or ["epoch"]
    write_csv(path, columns, ([epoch.get(name) for name in columns] for epoch in history))
