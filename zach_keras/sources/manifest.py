"""The manifest: a row for each item, in which every source of data meets."""

import dataclasses
import enum
import os
import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ..decoding.rule import Decoding
from ..decoding.source import Source
from ..inputs.kind import InputKind
from ..notes import Note
from ..text import words
from .reading import Origin, Reading, StoredReading

WAY_OUT = (
    "Or give a table with the columns path, label, patient and split, like the manifest.csv that "
    "inspect writes."
)
"""Ends a refusal that a table of the user's own would settle."""

PRESENT, ABSENT, UNSETTLED = "1", "0", "(unsettled)"
"""An item's marks for a finding. It is unsettled if its readers are tied, or if nobody says."""


@dataclasses.dataclass(slots=True, eq=False)
class Item:
    """A file and its region, the folder of a series, or a row of an array.

    A blank text means that the source does not say.

    Attributes:
        path: Where the file is. A `Source` also knows its mask and its other sequences.
        name: What the user calls the item: a relative path with slashes, or a table's id.
        label: The item's class or number, as text.
        marks: In place of a label, a mark for each of the manifest's `findings`.
        split: "train", "val" or "test".
        patient: The patient's id.
        case: The name of its case, if images are joined into cases.
        columns: The other cells of its row, or its other levels of folders.
        group: What it stays with in every split: its patient, or else its file, row or case.
        dicom_patient: The id in the file's header, once the file is decoded.
        relative: The item's path below the given folder, if that differs from `name`.
        source: The number of the folder, table or file that it was given with.
        listed: Whether a table names this very file, which is then never taken for a mask.
        row: The name of the first image in its row of a table. A row can list several.
    """

    path: str
    name: str
    label: str = ""
    marks: Sequence[str] = ()
    split: str = ""
    patient: str = ""
    case: str = ""
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    group: str = ""
    dicom_patient: str = ""
    relative: str = ""
    source: int = 0
    listed: bool = False
    row: str = ""

    @property
    def is_labelled(self) -> bool:
        return bool(self.label or self.marks)

    @property
    def mask(self) -> str | None:
        return self.path.mask if isinstance(self.path, Source) else None

    @property
    def key(self) -> tuple[str, str]:
        """The absolute paths of the file and its mask, which identify the item in any run."""
        path = os.path.abspath(self.path) if self.path else self.name
        return path, os.path.abspath(self.mask) if self.mask else ""


class Basis(enum.Enum):
    """What a role is read from, in words that take the role's name."""

    VALUE = "{}"
    COLUMN = "the column {}"
    FOLDERS = "the folders' names"
    PATTERN = "the pattern {}"
    DICOM = "DICOM's patient ID"


class Role(NamedTuple):
    """How one thing was read, such as the label or the patient.

    Attributes:
        name: The column, the pattern, or else the choice itself, such as a layout.
        origin: Whether that was given, stored or guessed.
        basis: Which of those `name` is.
    """

    name: str
    origin: Origin
    basis: Basis = Basis.VALUE

    def __str__(self) -> str:
        return self.basis.value.format(self.name)


LAYOUT, IMAGE_ROOT, PATH_COLUMN = "layout", "image root", "path column"
LABEL_COLUMN, LABEL_COLUMNS, SPLIT_COLUMN = "label column", "label columns", "split column"
PATIENT, CASES, REGIONS, SITES = "patient key", "cases", "regions", "sites"
"""The roles that other steps look at. These are also keys of `inferred` in `run.json`."""


@dataclasses.dataclass(eq=False)
class Manifest:
    """The items of some data, and how they were understood. Each step of reading refines it.

    Attributes:
        items: Labelled and unlabelled items, in the source's order.
        reading: The options that it is read with.
        roles: How each thing was read, by a name such as "label column".
        notes: What the user should be told.
        settings: What a model of this data stores, in order to read other data alike.
        classes: The classes in their order, once that is known. A source may state them.
        findings: The names of the items' marks, if an image can have several findings.
        task: The name of the task, once that is known. A source may state it.
        kind: What one prediction is made for, once the files are gathered.
        case_by: What joined the images into cases, if anything did.
        decoding: How the files became pixels, once they are decoded.
        is_fitted: Whether that rule depends on which of the images were trained on.
        stated: All that a `manifest.csv` said in its column `read_with`.
    """

    items: list[Item]
    reading: Reading = dataclasses.field(default_factory=Reading)
    roles: dict[str, Role] = dataclasses.field(default_factory=dict)
    notes: list[Note] = dataclasses.field(default_factory=list)
    settings: StoredReading = dataclasses.field(default_factory=StoredReading)
    classes: Sequence[str] = ()
    findings: Sequence[str] = ()
    task: str | None = None
    kind: InputKind | None = None
    case_by: str | None = None
    decoding: Decoding | None = None
    is_fitted: bool = False
    stated: dict[str, Any] = dataclasses.field(default_factory=dict)

    @property
    def labelled_items(self) -> list[Item]:
        return [item for item in self.items if item.is_labelled]

    def unlabelled(self) -> "Manifest":
        """Return the pool of items without a label, as a manifest that `load_inputs` takes."""
        items = [item for item in self.items if not item.is_labelled]
        return dataclasses.replace(self, items=items, roles=dict(self.roles), notes=[], settings={})

    def count_unlabelled(self) -> int:
        """Count the images, cases or volumes in the pool."""
        return len({item.case or item for item in self.items if not item.is_labelled})

    @property
    def headers(self) -> list[str]:
        """The headers of the items' other columns."""
        return list(dict.fromkeys(header for item in self.items for header in item.columns))

    def remove(self, items: Iterable[Item]) -> None:
        gone = set(items)
        self.items = [item for item in self.items if item not in gone]

    def basis_of(self, role: str) -> Basis | None:
        return self.roles[role].basis if role in self.roles else None

    def understood(self, shareable: bool = False) -> str:
        """Say in a line how the data was read. A `shareable` line holds no part of a path."""
        parts = []
        for name, role in self.roles.items():
            text = "a pattern on the path" if shareable and role.basis is Basis.PATTERN else role
            origin = "" if role.origin is Origin.GUESSED else f" ({role.origin})"
            if not (shareable and name == IMAGE_ROOT):
                parts.append(f"{name}: {text}{origin}")
        return "; ".join(parts)


_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "tune", "tuning"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "eval", "evaluation"), "test"),
}
_SPLIT = re.compile(
    rf"({'|'.join(_SPLIT_WORDS)})(sets?|data|dataset|images?|imgs?|split|dir|folder)?"
)


def split_named(text: str) -> str | None:
    """Return the split that a name such as "Valid", "training_set" or "seg_test" stands for."""
    parts = words(re.sub(r"(?i)(h[oe]ld)[ _-]out", r"\1out", text))
    splits = {_SPLIT_WORDS[match[1]] for match in map(_SPLIT.fullmatch, parts) if match}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None
