"""A run's ledger: the part of the split that each image was in, and the label that it had.

The next round of labelling reads it. The run's `manifest.csv` cannot serve, since users edit that.
"""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from .. import migration
from ..data.copies.digests import image_ids
from ..data.copies.outlines import matching_outline, outlines
from ..data.dataset import Split
from ..data.kept_splits import NEW, TRAINING
from ..files import atomic
from ..inputs import parts_of
from ..sources.patients import patient_key
from ..tasks import Task

SPLITS_FILE = "splits.npz"
"""The ledger of the labelled images."""
OFFERED_FILE = "offered.npz"
"""The ledger of the unlabelled images that `review` has offered, in this or an earlier round."""


@dataclasses.dataclass(frozen=True, eq=False)
class Ledger:
    """Entries for some images, cases or volumes, by which they are known again after a move.

    Attributes:
        table: A row an entry, with its `name`, the `digest` of its file, its `patient`, its
            `label`, the `first_label` that it had in any round, its `part` as
            `data.kept_splits` numbers them, and whether a model had `chosen` it as hard.
        outlines: A sketch of each entry, which survives resizing and saving in another format.
    """

    table: pd.DataFrame
    outlines: np.ndarray

    @classmethod
    def of(cls, splits: Sequence[Split], task: Task | None = None) -> "Ledger":
        """List the rows of these splits, in no part yet. Without a task, they have no labels."""
        return cls.joined([cls._of_split(split, task) for split in splits])

    @classmethod
    def _of_split(cls, split: Split, task: Task | None) -> "Ledger":
        labels = task.texts(split.labels) if task else ""
        columns = {"name": split.names(), "digest": image_ids(split), "patient": split.patients}
        table = pd.DataFrame(columns).assign(label=labels, first_label=labels)
        images, owners = parts_of(split.images)
        first_images = np.unique(owners, return_index=True)[1]
        return cls(table.assign(part=NEW, chosen=False), outlines(images)[first_images])

    @classmethod
    def joined(cls, ledgers: Sequence["Ledger"]) -> "Ledger":
        # An entry without a sketch gets a blank one, which matches nothing.
        width = max(one.outlines.shape[1] for one in ledgers)
        sketches = [np.pad(x.outlines, ((0, 0), (0, width - x.outlines.shape[1]))) for x in ledgers]
        table = pd.concat([one.table for one in ledgers], ignore_index=True)
        return cls(table, np.concatenate(sketches))

    @classmethod
    def read(cls, path: Path) -> "Ledger":
        with np.load(path) as stored:
            columns = dict(stored)
        sketches = columns.pop("outlines")
        return cls(pd.DataFrame(columns), sketches)

    @classmethod
    def of_run(cls, folder: Path) -> "Ledger":
        if (folder / SPLITS_FILE).is_file():
            return cls.read(folder / SPLITS_FILE)
        table = pd.DataFrame(migration.ledger_columns(folder))
        return cls(table, np.zeros((len(table), 0), "uint8"))

    def write(self, path: Path) -> None:
        columns = {str(name): np.array(cells.tolist()) for name, cells in self.table.items()}
        with atomic(path) as temporary:
            np.savez_compressed(temporary, allow_pickle=False, outlines=self.outlines, **columns)

    def __len__(self) -> int:
        return len(self.table)

    def take(self, rows: np.ndarray) -> "Ledger":
        return Ledger(self.table.iloc[rows].reset_index(drop=True), self.outlines[rows])

    def assign(self, **columns: object) -> "Ledger":
        return Ledger(self.table.assign(**columns), self.outlines)

    def entries_by_content(self, rows: "Ledger") -> np.ndarray:
        """Return the entry here that shows the same image as each of the `rows`, or -1."""
        entries = np.full(len(rows), -1)
        # Identical files, and the regions of one file, are told apart by name if they can be.
        for columns in (["digest", "name"], ["digest"]):
            self._pair_off(rows, entries, columns)
        left, unpaired = np.flatnonzero(entries < 0), self.unpaired(entries)
        sketched = matching_outline(rows.outlines[left], self.outlines[unpaired])
        entries[left[sketched >= 0]] = unpaired[sketched[sketched >= 0]]
        return entries

    def with_entries_by_name(self, rows: "Ledger", entries: np.ndarray) -> np.ndarray:
        """Complete `entries_by_content` with the files that were edited and kept their names."""
        entries = entries.copy()
        self._pair_off(rows, entries, ["name"])
        return entries

    def unpaired(self, entries: np.ndarray) -> np.ndarray:
        """Return the entries here that are not among these."""
        return np.setdiff1d(np.arange(len(self)), entries)

    def _pair_off(self, rows: "Ledger", entries: np.ndarray, columns: list[str]) -> None:
        """Fill in `entries` where these columns are equal. Repeats are paired in their order."""

        def keys(table: pd.DataFrame) -> pd.MultiIndex:
            repeat = table.groupby(columns).cumcount()
            return pd.MultiIndex.from_frame(table[columns].assign(repeat=repeat))

        left, unpaired = np.flatnonzero(entries < 0), self.unpaired(entries)
        if len(left) and len(unpaired):
            found = keys(self.table.iloc[unpaired]).get_indexer(keys(rows.table.iloc[left]))
            entries[left[found >= 0]] = unpaired[found[found >= 0]]

    def parts_by_patient(self, rows: "Ledger") -> np.ndarray:
        """Return the part that each row's patient has here, or `NEW`. A tested part wins."""
        named = self.table[(self.table.patient != "") & (self.table.part >= TRAINING)]
        parts = named.part.groupby(named.patient.map(patient_key)).max()
        return rows.table.patient.map(patient_key).map(parts).fillna(NEW).to_numpy(int, copy=True)


def offered_by(folder: Path) -> Ledger | None:
    """Read what `review` has offered for the run in this folder, if anything."""
    return Ledger.read(folder / OFFERED_FILE) if (folder / OFFERED_FILE).is_file() else None
