"""A data set from a folder or a CSV of image files."""

import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError
from .dataset import SPLITS, Dataset, Split, content_checksum
from .decoding import dicom
from .decoding import plain as formats
from .decoding.files import Decoding, decode_files, listed
from .sources.folder import Item, list_folder
from .sources.table import list_csv

DICOM_PATIENT = ("dicom", "patientid", "patient-id", "patient_id")


@dataclasses.dataclass(frozen=True)
class FileOptions:
    """How to read image files.

    Attributes:
        group_by: A CSV column; "dicom" for DICOM's patient ID; or a regular expression whose first
            group, or whole match, in the relative path names the patient.
        skip_bad: Leave out missing, empty and broken images.
        intensity: The window of deep images: "auto", "shared" or "per-image".
        path_column: The CSV column of paths, if it has an unusual name.
        label_column: The same for labels.
        verbose: Show progress.
    """

    group_by: str | None = None
    skip_bad: bool = False
    intensity: str = "auto"
    path_column: str | None = None
    label_column: str | None = None
    verbose: bool = False


def _groups(items: Sequence[Item], group_by: str) -> list[str]:
    if items[0].group is not None:
        return [str(item.group) for item in items]
    if group_by.lower() in DICOM_PATIENT:
        groups = [_patient(item.path) for item in items]
        fault = "have no DICOM patient ID"
    else:
        try:
            pattern = re.compile(group_by)
        except re.error as error:
            raise InputError(f"--group-by {group_by!r} is not a valid pattern: {error}.") from error
        matches = [pattern.search(item.name) for item in items]
        groups = [(match and match[min(1, pattern.groups)]) or "" for match in matches]
        fault = "do not match it as a pattern"
    if lacking := [item.name for item, group in zip(items, groups, strict=True) if not group]:
        heading = f"--group-by {group_by!r} is not a CSV column, and {len(lacking)} files {fault}."
        raise InputError(listed(heading, lacking, 10))
    return groups


def _patient(path: Path) -> str:
    with formats.reading(path):
        return dicom.patient_id(path) if dicom.is_dicom(path) else ""


def load_files(source: Path, size: int | Decoding | None, options: FileOptions) -> Dataset:
    if source.is_dir():
        items, notes = list_folder(source)
    else:
        items = list_csv(source, options.path_column, options.label_column, options.group_by)
        notes = []
    decoded = decode_files(
        [item.path for item in items],
        size,
        training=[item.split == "train" for item in items],
        intensity_rule=options.intensity,
        skip_bad=options.skip_bad,
        verbose=options.verbose,
    )
    notes += decoded.notes
    listed_labels = {item.label for item in items}
    items = [items[row] for row in decoded.kept]
    names = sorted({item.label for item in items})
    if lost := sorted(listed_labels - set(names)):
        notes.append(f"No usable image is left of: {', '.join(lost)}.")
    folded = [name.casefold() for name in names]
    if alike := [name for name in names if folded.count(name.casefold()) > 1]:
        notes.append(f"These labels differ only in case, and stay apart: {', '.join(alike)}.")
    index = {name: number for number, name in enumerate(names)}
    whole = Split(
        decoded.images,
        np.array([index[item.label] for item in items]),
        np.array([item.name for item in items], object),
        np.array(_groups(items, options.group_by), object) if options.group_by else None,
    )
    rows = [[row for row, item in enumerate(items) if item.split == name] for name in SPLITS]
    train, val, test = (whole.take(part) if part else None for part in rows)
    return Dataset(
        source.resolve().name if source.is_dir() else source.stem,
        tuple(names),
        content_checksum(train, val, test, class_names=names),
        train,
        val,
        test,
        notes=tuple(notes),
        decoding=decoded.decoding.as_dict(),
    )
