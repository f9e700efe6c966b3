"""What was understood of a data set, and what in it could mislead a model or a reader."""

import collections
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from ..decoding.files import FileFacts
from ..errors import abbreviated
from ..inputs.levels import flat_note, flat_rows
from ..notes import Note
from ..notes import reading as say
from ..sources.manifest import Manifest
from ..tasks import DEFAULT_TASK
from .confounding import column_scores, confounding_notes
from .copies.search import Copies
from .dataset import Dataset

_SHORTCUTS: dict[str, Callable[[FileFacts], Any]] = {
    "size": lambda facts: (facts.height, facts.width, facts.height / facts.width),
    "file format": lambda facts: facts.format,
    "bit depth": lambda facts: facts.bits,
}
_SHORTCUT_LEAD = 0.3
"""The share of the way from chance to a perfect score at which a shortcut is reported."""


def _shortcut_score(values: np.ndarray, labels: np.ndarray) -> float | None:
    """Return a small tree's balanced accuracy out of fold, if that is worth a warning."""
    # A tree gains over chance only by the files that differ from the usual one.
    groups = np.unique(values, axis=0, return_inverse=True)[1].ravel()
    is_unusual = groups != np.bincount(groups).argmax()
    if (np.bincount(labels, is_unusual) / np.bincount(labels)).max() < _SHORTCUT_LEAD:
        return None
    # These take over a second to import, and files that are nearly all alike never get here.
    from scipy.stats import chi2_contingency
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.tree import DecisionTreeClassifier

    count = labels.max() + 1
    tree = DecisionTreeClassifier(max_leaf_nodes=2 * count, class_weight="balanced", random_state=0)
    splitter = StratifiedKFold(3, shuffle=True, random_state=0)
    table = np.zeros((count, count))
    np.add.at(table, (labels, cross_val_predict(tree, values, labels, cv=splitter)), 1)
    score, chance = np.mean(np.diag(table) / table.sum(axis=1)), 1 / count
    p = chi2_contingency(table[:, table.any(axis=0)], correction=False).pvalue
    # One small class that is given away is enough, however many others there are.
    overlap = np.diag(table) / np.maximum(table.sum(axis=0), table.sum(axis=1))
    given_away = (overlap[table.sum(axis=1) < len(labels) / 2] > 0.9).any()
    is_notable = given_away or score >= chance + _SHORTCUT_LEAD * (1 - chance)
    return float(score) if p < 0.02 and is_notable else None


@dataclasses.dataclass(frozen=True, eq=False)
class Inspection:
    """A data set as it was read. `str` gives the summary that the commands print."""

    dataset: Dataset

    @functools.cached_property
    def by_class(self) -> Dataset:
        return self.dataset.as_classes()

    @functools.cached_property
    def counts(self) -> dict[str, list[int]]:
        """For each split, the number of images of each class."""
        classes = self.by_class
        return {name: part.counts(classes.num_classes).tolist() for name, part in classes.splits()}

    @property
    def classes(self) -> dict[str, int]:
        totals = map(sum, zip(*self.counts.values(), strict=True))
        return dict(zip(self.by_class.class_names, totals, strict=True))

    @property
    def splits(self) -> dict[str, int]:
        return {name: len(split) for name, split in self.dataset.splits()}

    @property
    def manifest(self) -> Manifest:
        return self.dataset.manifest or Manifest([])

    @functools.cached_property
    def unlabelled(self) -> int:
        """The number of images, cases or volumes whose label is blank."""
        return self.manifest.count_unlabelled()

    @functools.cached_property
    def patients_by_split(self) -> dict[str, set[str]]:
        """An image whose patient is unknown, beside others that have one, counts as a patient."""
        splits = dict(self.dataset.splits())
        if not any(split.has_patients for split in splits.values()):
            return {}
        return {name: set(map(str, s.groups)) for name, s in splits.items() if s.groups is not None}

    @property
    def patients(self) -> int | None:
        return len(set().union(*self.patients_by_split.values())) or None

    @functools.cached_property
    def found_copies(self) -> Copies:
        return Copies.find(dict(self.dataset.splits()))

    @property
    def copies(self) -> list[list[str]]:
        """The paths of each group of images that are copies of one another."""
        search = self.found_copies
        return [list(map(search.name_of, members)) for members in search.groups()]

    @functools.cached_property
    def _files(self) -> list[FileFacts]:
        return [f for _, s in self.dataset.splits() if s.files is not None for f in s.files]

    @property
    def sizes(self) -> dict[str, int]:
        """The number of files of each width x height, the most common first."""
        sizes = (
            f"{file.width} x {file.height}"
            for first in self._files
            for file in (first, *first.others)
        )
        return dict(collections.Counter(sizes).most_common())

    @property
    def formats(self) -> dict[str, int]:
        files = (file for first in self._files for file in (first, *first.others))
        return dict(collections.Counter(f"{f.bits}-bit {f.format}" for f in files).most_common())

    @functools.cached_property
    def columns(self) -> dict[str, float]:
        """The table's other columns, by how well each alone predicts the label."""
        return column_scores(self.dataset.columns, self.by_class.labels, self.dataset.groups)

    @functools.cached_property
    def notes(self) -> tuple[Note, ...]:
        confounded = confounding_notes(
            self.columns, min(filter(None, self.classes.values()), default=0)
        )
        return (
            *self.dataset.notes,
            *self._flat(),
            *self._shared_patients(),
            *self._absent(),
            *self._shortcuts(),
            *confounded,
            *self.found_copies.notes(self.dataset.target),
        )

    def _flat(self) -> list[Note]:
        """Report the flat images among arrays. Flat files are reported as they are decoded."""
        splits = [(name, split) for name, split in self.dataset.splits() if split.files is None]
        return flat_note([f"{name} row {n}" for name, s in splits for n in flat_rows(s.images)])

    def _shared_patients(self) -> Iterator[Note]:
        """Report the patients, or else the files with several regions, that two splits share."""
        sides = collections.defaultdict(list)
        for name, split in self.dataset.splits():
            for group in set(map(str, () if split.groups is None else split.groups)):
                sides[group].append(name)
        shared = sorted(f"{group}: {' and '.join(s)}" for group, s in sides.items() if len(s) > 1)
        if shared:
            noun = "patient" if self.patients else "file"
            yield say.splits_share_patients(shared, len(sides), noun)

    def _absent(self) -> Iterator[Note]:
        for split, counts in self.counts.items():
            if absent := [n for n, count in zip(self.classes, counts, strict=True) if not count]:
                yield say.split_lacks_classes(split, absent)

    def _shortcuts(self) -> Iterator[Note]:
        """Report each fact about the files, such as their size, that tells the class."""
        labels = self.dataset.target.strata(self.dataset.labels)
        rows = np.flatnonzero(np.bincount(labels)[labels] >= 3)
        classes, labels = np.unique(labels[rows], return_inverse=True)
        for name, fact in _SHORTCUTS.items() if self._files and len(classes) > 1 else ():
            values = np.array([fact(self._files[row]) for row in rows]).reshape(len(rows), -1)
            values = np.unique(values, return_inverse=True)[1].reshape(values.shape)
            if score := _shortcut_score(values, labels):
                yield say.file_shortcut(name, score, 1 / len(classes))

    def facts(self, whole: bool = False) -> dict[str, str]:
        """Return the summary's lines by topic. Unless `whole`, none holds any part of a path."""

        def counts(values: dict[str, int], most: int) -> str:
            shown = ", ".join(f"{name} ({count:,})" for name, count in list(values.items())[:most])
            return shown + (f" and {len(values) - most:,} more" if len(values) > most else "")

        (*depth, height, width, channels), kind = self.dataset.image_shape, self.dataset.kind
        sides = " x ".join(map(str, filter(None, (width, height, *depth))))
        by_split = {name: len(patients) for name, patients in self.patients_by_split.items()}
        patients = "unknown, so one patient's images may fall on both sides of a split"
        if self.patients:
            patients = f"{self.patients:,}" + (
                f": {counts(by_split, 3)}" if len(by_split) > 1 else ""
            )
        colours = ", ".join(self.dataset.read_by.sequences) or ("grey", "colour")[channels > 1]
        spacing = self.dataset.read_by.spacing or ()
        total, split = sum(self.splits.values()), list(self.splits) != ["train"]
        facts = {
            f"{kind.name.capitalize()}s": (
                f"{total:,}: {counts(self.splits, 3)}" if split else f"{total:,}, not split"
            ),
            "Unlabelled": f"{self.unlabelled:,}" if self.unlabelled else "",
            **kind.facts([part.images for _, part in self.dataset.splits()]),
            "Task": "" if self.dataset.task == DEFAULT_TASK else self.dataset.task,
            "Classes" if self.dataset.target.has_classes else "Values": counts(self.classes, 30),
            "Patients": patients,
            "Columns' AUC": abbreviated([f"{k} ({v:.2f})" for k, v in self.columns.items()], 8),
            "Read with": self.manifest.understood(shareable=not whole),
            "Files": counts(self.formats, 6),
            "Sizes": counts(self.sizes, 3),
            "Model's input": f"{sides}, {colours}",
            "Voxel, in mm": " x ".join(f"{step:.3g}" for step in spacing[::-1]),
        }
        return {topic: text for topic, text in facts.items() if text}

    def __str__(self) -> str:
        facts = self.facts(whole=True)
        lines = [f"{topic + ':':15}{text}" for topic, text in facts.items()]
        return "\n".join([*lines, *(note.abridged() for note in self.notes)])

    def as_dict(self) -> dict[str, Any]:
        return {
            "task": self.dataset.task,
            "input": self.dataset.kind.name,
            "classes": self.classes,
            "splits": self.splits,
            "classes_by_split": {
                name: dict(zip(self.classes, counts, strict=True))
                for name, counts in self.counts.items()
            },
            "patients": self.patients,
            "unlabelled": self.unlabelled,
            "inferred": dict(self.dataset.inferred),
            "origins": {name: str(role.origin) for name, role in self.manifest.roles.items()},
            "image_shape": list(self.dataset.image_shape),
            "formats": self.formats,
            "sizes": self.sizes,
            "copies": self.copies,
            "columns": self.columns,
            "notes": list(self.notes),
        }
