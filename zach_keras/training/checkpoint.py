"""The state of a run after its last whole epoch."""

import dataclasses
import json
import zipfile
from collections.abc import Sequence
from pathlib import Path

import keras
import numpy as np

from ..errors import InputError
from ..files import atomic, write_csv
from .runtime import Devices

Epoch = dict[str, float]
"""An epoch's record holds `epoch`, `learning_rate` and `seconds`, and the `loss` and the task's
metric on its augmented batches. Scores on validation images start with `val_`."""
History = list[Epoch]


@dataclasses.dataclass(frozen=True)
class Checkpoint:
    """A file, and a digest of the model, the data and the settings that may resume from it."""

    path: Path | None
    owner: str

    def save(self, variables: Sequence[keras.Variable], history: History) -> None:
        if self.path:
            with atomic(self.path) as temporary:
                values = (variable.numpy() for variable in variables)
                np.savez(temporary, *values, history=json.dumps(history), owner=self.owner)

    def _read(self, count: int) -> tuple[list[np.ndarray], History] | None:
        if self.path is None or not self.path.exists():
            return None
        try:
            with np.load(self.path) as stored:
                history = json.loads(str(stored["history"]))
                if "owner" not in stored:  # Nothing shows that the file is this run's.
                    return None
                if str(stored["owner"]) == self.owner:
                    return [stored[f"arr_{index}"] for index in range(count)], history
        except (zipfile.BadZipFile, KeyError, ValueError, EOFError, TypeError) as error:
            raise InputError(f"{self.path} is damaged. Delete it to train afresh.") from error
        raise InputError(
            f"{self.path} is the checkpoint of another run: its model, data, recipe or seed "
            "differs. Delete it to train afresh, or choose another place."
        )

    def restore(self, variables: Sequence[keras.Variable], devices: Devices) -> History:
        """Load the chief's file, if it has one, on every worker, and return its epochs."""
        state = self._read(len(variables)) if devices.is_chief else None
        if not devices.from_chief(state is not None):
            return []
        values, history = state or ([variable.numpy() for variable in variables], [])
        for variable, value in zip(variables, values, strict=True):
            variable.assign(devices.from_chief(value))
        epochs = int(devices.from_chief(len(history)))
        return history if state else [{"seconds": 0.0} for _ in range(epochs)]


def write_history(path: Path, history: History) -> None:
    columns = list(dict.fromkeys(name for epoch in history for name in epoch)) or ["epoch"]
    write_csv(path, columns, ([epoch.get(name) for name in columns] for epoch in history))
