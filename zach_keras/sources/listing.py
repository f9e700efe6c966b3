"""What a user may say about their data, and what a source makes of it."""

import dataclasses
import difflib
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypedDict

from ..errors import InputError, arg, listed
from ..files import PathLike
from ..inputs import KINDS
from ..quantities import DECIMAL_MARKS
from ..tasks import TASKS
from ..text import words


class StoredReading(TypedDict, total=False):
    """How a model's training files were listed. Other data is read so too, as far as it fits.

    Attributes:
        path_column, label_columns, split_column, group_by, layout: As the user gave them.
        inferred_label: The label column, if the user named none.
        label_passed_over: The table had a column called label, and the user named another.
        relabelled: The new name of each renamed label, and None for each ignored one.
        levels: What each level of folders was, if all the files lay equally deep.
        depths: For `group_by` and `case_by`, the last parts of a path that the pattern read.
        case_levels: The last levels of folders in which the files of one case differed.
        decimal, missing_code: As the user gave them.
        label_unit: The unit of a regression's labels, if the table stated one.
    """

    path_column: str
    label_columns: list[str]
    split_column: str
    group_by: str
    layout: str
    inferred_label: str
    label_passed_over: bool
    relabelled: dict[str, str | None]
    levels: list[str]
    depths: dict[str, int]
    case_levels: int
    decimal: str
    missing_code: list[str]
    label_unit: str


@dataclasses.dataclass(frozen=True)
class Reading:
    """How to read data. What is left out is inferred, and reported.

    Attributes:
        group_by: What names the patient: a column; "dicom" for DICOM's patient ID; a regular
            expression whose first group, or whole match, is searched in the relative path; or
            "none". Default: a patient column, level of folders or DICOM ID, if there is one.
        skip_bad: Leave out missing, empty and broken images, and rows without a label.
        intensity: The window of deep images: "auto", "shared" or "per-image".
        path_column: A table's column of paths or image ids.
        label_column: Its column of labels.
        label_columns: Its yes-or-no columns, each named after its class or finding.
        split_column: Its column of train, val and test; or "none".
        sheet: The sheet of a workbook.
        image_root: The folder below which a table's images are. Default: the table's own.
        layout: What each level of folders is, such as "patient/class".
        encoding: Of a CSV file, and of folder names that are not UTF-8.
        ignore_label: One or several labels whose images are left out.
        rename_label: A mapping from old to new labels, or texts of the form "OLD=NEW".
        task: "multiclass", "ordinal", "multilabel" or "regression". Default: a model's, a
            MedMNIST set's, or what the labels show.
        class_order: The grades from the mildest, unless they are numbers. It implies "ordinal".
        case_by: What joins images into a case: a column, a level of `layout`, "folder", or a
            regular expression as for `group_by`.
        input: "image", "case" or "volume". Default: a model's, or by the files.
        mask_column: A table's column of masks. Each image is cropped to its mask, with a margin.
        decimal: "point" or "comma", for a column whose own cells do not say what `1,500` is.
        missing_code: One or several texts such as "score=-9999", which name a number that means
            "missing" in a column. "score=none" says that every number there was measured.
        verbose: Show progress.
        stored: A trained model's settings, for what is not given here.
    """

    group_by: str | None = None
    skip_bad: bool = False
    intensity: str = "auto"
    path_column: str | None = None
    label_column: str | None = None
    label_columns: str | Iterable[str] | None = None
    split_column: str | None = None
    sheet: str | None = None
    image_root: PathLike | None = None
    layout: str | None = None
    encoding: str | None = None
    ignore_label: str | int | Iterable[str | int] | None = None
    rename_label: str | Iterable[str] | Mapping[Any, Any] | None = None
    task: str | None = None
    class_order: str | Iterable[Any] | None = None
    case_by: str | None = None
    input: str | None = None
    mask_column: str | None = None
    decimal: str | None = None
    missing_code: str | int | Iterable[str | int] | None = None
    verbose: bool = False
    stored: StoredReading = dataclasses.field(default_factory=StoredReading)

    def __post_init__(self) -> None:
        for name, choices in (("task", TASKS), ("input", KINDS), ("decimal", DECIMAL_MARKS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise InputError(f"{arg(name)} must be one of {', '.join(choices)}, not {value!r}.")
        if self.class_order is not None and self.task not in (None, "ordinal"):
            raise InputError(f"{arg('class_order')} is for grades, not the {self.task} task.")
        if self.case_by and self.input not in (None, "case"):
            raise InputError(f"{arg('case_by')} joins flat images. Leave out {arg('input')}.")
        if self.class_order is not None:
            object.__setattr__(self, "task", "ordinal")

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> "Reading":
        names = [field.name for field in dataclasses.fields(cls)]
        for name in options.keys() - names:
            close = difflib.get_close_matches(name, names, 1)
            hint = f"Did you mean {close[0]}?" if close else f"There are: {', '.join(names)}."
            raise InputError(f"There is no argument {name}. {hint}")
        return cls(**options)

    @property
    def several_labels(self) -> bool:
        """Whether the task that was asked for lets an image have several labels."""
        return self.task is not None and TASKS[self.task].several_labels

    @property
    def number_answers(self) -> StoredReading:
        """What the user said of the numbers in a table, for `NumberColumn.answered`."""
        answers: StoredReading = {"decimal": self.decimal} if self.decimal else {}
        if (codes := self.missing_code) is not None:
            several = [codes] if isinstance(codes, str | int | float) else codes
            answers["missing_code"] = list(map(str, several))
        return answers

    def refuse(self, names: Iterable[str], source: str) -> None:
        """An option that cannot apply is an error: the user expects it to do something."""
        for name in names:
            if getattr(self, name) and not is_none(getattr(self, name)):
                raise InputError(f"{arg(name)} does not apply to {source}. Leave it out.")


TABLE_OPTIONS = (
    "path_column",
    "label_column",
    "label_columns",
    "split_column",
    "sheet",
    "image_root",
    "mask_column",
)


def is_none(option: object) -> bool:
    return isinstance(option, str) and option.lower() == "none"


@dataclasses.dataclass(slots=True)
class Item:
    """One file, or the folder of a series.

    Attributes:
        path: Where it is.
        name: As the user knows it: a relative path with slashes, or a table's id.
        patient: Blank if unknown.
        columns: The other cells of its row, or its other levels of folders.
        marks: Its cells under the listing's `findings`.
        case: The name of its case, if there are cases.
        relative: What a pattern is searched in, if not `name`: its path below the given folder.
        source: The number of the folder, table or file that it was given with.
        listed: A table names this very file, so it is never taken for a mask.
        row: If its row has several images, the name of the first.
    """

    path: str
    name: str
    label: str = ""
    split: str = "train"
    patient: str = ""
    columns: dict[str, str] = dataclasses.field(default_factory=dict)
    marks: Sequence[str] = ()
    case: str = ""
    relative: str = ""
    source: int = 0
    listed: bool = False
    row: str = ""


@dataclasses.dataclass
class Listing:
    """Files, how they were understood, and what the user should be told.

    Attributes:
        inferred: Such as {"label column": "diagnosis"}.
        findings: The names of the label columns, if an image can have several.
        settings: For a model of these files to store.
    """

    items: list[Item] = dataclasses.field(default_factory=list)
    inferred: dict[str, str] = dataclasses.field(default_factory=dict)
    notes: list[str] = dataclasses.field(default_factory=list)
    findings: Sequence[str] = ()
    settings: StoredReading = dataclasses.field(default_factory=StoredReading)


def understood(inferred: Mapping[str, str], whole: bool = True) -> str:
    """What was inferred, in a line. Unless `whole`, it holds no part of a path."""
    shown = {name: value for name, value in inferred.items() if whole or name != "image root"}
    for key in ("patient key", "cases"):
        if not whole and shown.get(key, "").startswith("the pattern"):
            shown[key] = "a pattern on the path"
    return "; ".join(f"{name}: {value}" for name, value in shown.items())


def reading_note(inferred: Mapping[str, str]) -> list[str]:
    """Its first line is fit for a shareable report, and any other says the rest."""
    short, whole = understood(inferred, whole=False), understood(inferred)
    return [listed(f"Read with {short}", [] if short == whole else [whole])] if inferred else []


_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "dev", "tune", "tuning"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout", "eval", "evaluation"), "test"),
}
_SPLIT = re.compile(
    rf"({'|'.join(_SPLIT_WORDS)})(sets?|data|dataset|images?|imgs?|split|dir|folder)?"
)


def split_named(text: str) -> str | None:
    """The split that a name such as "Valid", "training_set" or "seg_test" stands for."""
    parts = words(re.sub(r"(?i)(h[oe]ld)[ _-]out", r"\1out", text))
    splits = {_SPLIT_WORDS[match[1]] for match in map(_SPLIT.fullmatch, parts) if match}
    if splits == {"train", "val"}:
        return "train"
    return splits.pop() if len(splits) == 1 else None
