"""What a user may say about their data, and what a model remembers of that."""

import dataclasses
import difflib
import enum
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from ..errors import InputError, arg
from ..files import PathLike
from ..inputs import KINDS
from ..quantities import DECIMAL_MARKS
from ..tasks import TASKS
from ..text import clean

PATIENT_IDS = ("shared", "per-site")


class Origin(enum.StrEnum):
    """Where a choice about the data came from."""

    GIVEN = "given"
    """The user gave it as a flag."""
    STORED = "stored"
    """A trained model or a `manifest.csv` brought it along."""
    GUESSED = "guessed"


class StoredReading(TypedDict, total=False):
    """How a model's training files were listed. Other data is read so too, as far as it fits.

    Attributes:
        path_column, label_columns, split_column, group_by, layout: As the user gave them.
        numbered_by: The column of sites, if each site numbered its own patients.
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
    numbered_by: str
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
        patient_ids: "per-site" if each site numbers its own patients, or "shared" if one id at
            two sites is one patient. Default: by the data.
        site: The column of sites. Default: one called site, hospital or the like.
        skip_bad: Leave out missing, empty and broken images.
        intensity: The window of deep images: "auto", "shared" or "per-image".
        path_column: A table's column of paths or image ids.
        label_column: A table's column of labels. A blank cell marks an unlabelled image.
        label_columns: A table's yes-or-no columns, each named after its class or finding.
        split_column: A table's column of train, val and test; or "none".
        sheet: The sheet of a workbook.
        image_root: The folder below which a table's images are. Default: the table's own.
        layout: What each level of folders is, such as "patient/class".
        encoding: The encoding of a CSV file, and of folder names that are not UTF-8.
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
        from_manifest: The options that a `manifest.csv` filled in.
    """

    group_by: str | None = None
    patient_ids: str | None = None
    site: str | None = None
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
    from_manifest: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        every_choice: dict[str, Iterable[str]] = {
            "task": TASKS,
            "input": KINDS,
            "decimal": DECIMAL_MARKS,
            "patient_ids": PATIENT_IDS,
        }
        for name, choices in every_choice.items():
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

    @property
    def given_relabelling(self) -> dict[str, str | None]:
        """The new name of each label that the user renames, and None for each ignored one."""
        renames, ignored = self.rename_label or {}, self.ignore_label
        if not isinstance(renames, Mapping):
            texts = [renames] if isinstance(renames, str) else list(renames)
            renames = {text.rpartition("=")[0]: text.rpartition("=")[2] for text in texts}
        if not all(clean(str(old)) and clean(str(new)) for old, new in renames.items()):
            raise InputError(f"{arg('rename_label')} takes OLD=NEW, with neither blank.")
        ignored = [ignored] if isinstance(ignored, str | int) else ignored or ()
        return {
            **{clean(str(old)): clean(str(new)) for old, new in renames.items()},
            **{clean(str(label)): None for label in ignored},
        }

    @property
    def relabelling(self) -> dict[str, str | None]:
        """The user's relabelling, on top of that of a model's training."""
        return {**self.stored.get("relabelled", {}), **self.given_relabelling}

    def origin(self, *options: str, stored: bool = False) -> Origin:
        """Say where the choice came from that any of these options makes.

        Args:
            *options: Names of fields.
            stored: Whether a model's setting was used, if none of them is set.
        """
        for option in options:
            if getattr(self, option):
                return Origin.STORED if option in self.from_manifest else Origin.GIVEN
        return Origin.STORED if stored else Origin.GUESSED

    def replace(self, **changes: Any) -> "Reading":
        return dataclasses.replace(self, **changes)

    def refuse(self, names: Iterable[str], source: str) -> None:
        """Raise if any of these options is given, since the user expects it to do something."""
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
