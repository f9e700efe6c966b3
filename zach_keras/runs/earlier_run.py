"""The run that a new one follows, and what it knew of the new run's images."""

import dataclasses
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd

from ..data.dataset import Dataset
from ..data.kept_splits import NEW, TRAINING
from ..errors import InputError
from ..files import PathLike
from . import fingerprints
from .ledger import Ledger, offered_by
from .record import RunRecord, read_record

_LEAST_SHARED = 0.1
"""Data that shares less of its images with a run is other data, unless the user says otherwise."""


def run_folder(run: object) -> Path:
    """Find the folder of a finished run, given that folder, a file in it, or what `train` gave."""
    source = getattr(run, "out", run)
    if not isinstance(source, str | Path):
        raise InputError(f"A run is the folder that train wrote, not a {type(run).__name__}.")
    path = Path(source).expanduser()
    folder = path.parent if path.is_file() else path
    if not (folder / "run.json").is_file():
        raise InputError(f"{path} is not a folder that train has finished: it has no run.json.")
    return folder


def differ(first: pd.Series, second: pd.Series) -> np.ndarray:
    """Compare labels as text. The order of findings does not count."""
    pairs = zip(first, second, strict=True)
    return np.array([set(one.split("|")) != set(other.split("|")) for one, other in pairs], bool)


@dataclasses.dataclass(frozen=True, eq=False)
class Recognised:
    """What an earlier run knew of each row of some data.

    Attributes:
        entries: The row's entry in that run's ledger, or -1.
        parts: The part that the row itself was in, or `NEW`.
        patients_parts: The part that the row's patient was in, or `NEW`.
        first_labels: The label that the row had in the first round that it was part of.
        is_same_data: Whether enough of the images and their labels are the same for the split to
            be kept unasked.
    """

    entries: np.ndarray
    parts: np.ndarray
    patients_parts: np.ndarray
    first_labels: pd.Series
    is_same_data: bool

    @property
    def known(self) -> np.ndarray:
        """Return the part that each row belongs in, by itself or by its patient, or `NEW`."""
        return np.where(self.parts == NEW, self.patients_parts, self.parts)


@dataclasses.dataclass(frozen=True, eq=False)
class EarlierRun:
    """A finished run of `train`.

    Attributes:
        ledger: The run's labelled images, and those of its own earlier runs.
        offered: The images that `review` has offered for labelling.
    """

    folder: Path
    record: RunRecord
    ledger: Ledger
    offered: Ledger | None

    @classmethod
    def open(cls, run: PathLike) -> "EarlierRun":
        folder = run_folder(run)
        record = read_record(folder / "run.json")
        try:
            return cls(folder, record, Ledger.of_run(folder), offered_by(folder))
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise InputError(
                f"The split of the run in {folder} cannot be read, since a file is missing or "
                f"damaged: {error}"
            ) from error

    @property
    def folds(self) -> int | None:
        return self.record["settings"].get("folds")

    @property
    def site(self) -> str | None:
        return self.record["settings"].get("site")

    @property
    def test_share(self) -> float:
        return self.record["settings"]["test_share"]

    @property
    def drew_its_split(self) -> bool:
        """Whether the run drew its split, and its data had no test or validation split."""
        return len(self.record.get("data", {}).get("splits", ())) <= 1

    def chosen_among(self, rows: Ledger, found: Recognised | None) -> np.ndarray:
        """Return which rows `review` chose as hard. A row labelled before stays as it was."""
        chosen = np.zeros(len(rows), bool)
        if self.offered is not None:
            chosen = self.offered.entries_by_content(rows) >= 0
        if found is None:
            return chosen
        was_chosen = self.ledger.table.chosen.to_numpy()[found.entries]
        return np.where(found.entries >= 0, was_chosen, chosen)

    def recognised(self, rows: Ledger, dataset: Dataset) -> Recognised:
        """Look up the `rows`, which list all the splits of the data set."""
        ledger = self.ledger
        entries = ledger.entries_by_content(rows)
        learned, of_learned_patient = self._learned_unlisted(dataset)
        shared = ((entries >= 0) | learned).sum()
        # The rows of arrays are named by their place, which says little once some have moved.
        if not shared or all(split.paths is not None for _, split in dataset.splits()):
            entries = ledger.with_entries_by_name(rows, entries)
        unlisted = np.where(learned, TRAINING, NEW)
        parts = np.where(entries >= 0, ledger.table.part.to_numpy()[entries], unlisted)
        patients_parts = ledger.parts_by_patient(rows)
        patients_parts[(patients_parts == NEW) & of_learned_patient] = TRAINING
        labels = self._labels_then(entries, rows, dataset)
        # Most labels differ when the same images are labelled for another question.
        is_same_data = differ(labels.label, rows.table.label).sum() < max(1, sum(entries >= 0) / 2)
        is_same_data &= shared >= _LEAST_SHARED * min(len(ledger), len(rows))
        return Recognised(entries, parts, patients_parts, labels.first_label, bool(is_same_data))

    def _labels_then(self, entries: np.ndarray, rows: Ledger, dataset: Dataset) -> pd.DataFrame:
        """Return the `label` and `first_label` that each row had. A new row has today's.

        A class that was renamed, or merged into another, goes by its new name.
        """
        listed, labels = entries >= 0, rows.table[["label", "first_label"]].copy()
        then = self.ledger.table[labels.columns].iloc[entries[listed]]
        lost = set(self.record["class_names"]) - set(dataset.class_names)
        successors = labels.label[listed].groupby(then.label.to_numpy()).unique()
        renamed = {old: new[0] for old, new in successors.items() if old in lost and len(new) == 1}
        labels.loc[listed] = then.replace(renamed).to_numpy()
        return labels

    def _learned_unlisted(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
        """Find the trained images and patients, if the ledger lists only the tested ones."""
        lists_all = (self.ledger.table.part == TRAINING).any() or self.folds or self.site
        stored = None if lists_all else fingerprints.read(self.folder)
        if stored is None:
            return np.zeros(len(dataset.labels), bool), np.zeros(len(dataset.labels), bool)
        splits = [split for _, split in dataset.splits()]
        return (
            np.concatenate([fingerprints.learned_images(stored, split) for split in splits]),
            np.concatenate([fingerprints.learned_patients(stored, split) for split in splits]),
        )
