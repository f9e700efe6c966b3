"""Whose image each one is."""

import contextlib
import re
from collections.abc import Sequence

import numpy as np

from ..errors import InputError, arg, counted, listed
from ..text import clean, spelling_key
from .listing import Listing, Reading, is_none
from .patterns import matched

_DICOM = ("dicom", "patientid", "patient-id", "patient_id")
NOBODY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "anonymous", "?", "-"}


def patient_key(text: str) -> str:
    """Equal for ids that differ in case, or as 007, 7 and 7.0 do. 1.1 is not 1.10."""
    if re.fullmatch(r"-?\d+[.,]0*[1-9]\d*", typed := clean(text).removeprefix("'")):
        return typed
    return re.sub(r"^0+(?=\d+$)", "", spelling_key(text))


def patients_of(listing: Listing, in_files: Sequence[str], reading: Reading) -> np.ndarray | None:
    """The patient of each item, or None. The listing is told where they came from.

    Args:
        listing: Its items may have patients already, from a column or a folder.
        in_files: The id in each DICOM file.
        reading: For `group_by`.
    """
    asked, items = reading.group_by, listing.items
    source = listing.inferred.pop("patient key", None)
    ids = [item.patient for item in items]
    if wanted := asked or reading.stored.get("group_by"):
        listing.settings["group_by"] = wanted
    if is_none(wanted):
        return None
    settled = source and wanted and (source.startswith("the column") or wanted.lower() == "patient")
    if source is None:
        source, ids = "DICOM's patient ID", list(in_files)
    if wanted and not settled:
        with contextlib.suppress(*(() if asked else (InputError,))):  # A stored one need not fit.
            source, ids = _as_asked(wanted, listing, in_files, reading)
    keys = list(map({text: patient_key(text) for text in set(ids)}.get, ids))
    unknown = [item.name for item, key in zip(items, keys, strict=True) if key in NOBODY]
    if asked and (blank := [item.name for item, id in zip(items, ids, strict=True) if not id]):
        heading = f"{arg('group_by', asked)} finds no patient for {counted(len(blank), 'image')}."
        raise InputError(listed(heading, blank, 10))
    if not (known := set(keys) - NOBODY):
        return _rows(listing)
    if not asked and len(known) == 1 and len(items) > 1:
        listing.notes.append(
            f"By {source}, all images are of one patient, as in anonymised files. It was not used. "
            f"Name the patients with {arg('group_by')}."
        )
        return _rows(listing)
    listing.inferred["patient key"] = str(source)
    spelled = dict(zip(keys[::-1], ids[::-1], strict=True))
    merged = {f"{i} = {spelled[k]}" for i, k in zip(ids, keys, strict=True) if i != spelled[k]}
    if merged:
        heading = f"Read as another spelling of a patient's id: {counted(len(merged), 'id')}."
        listing.notes.append(listed(heading, sorted(merged), 10))
    if unknown:
        heading = f"Without a patient, so each counts as its own: {counted(len(unknown), 'image')}."
        listing.notes.append(listed(heading, unknown, 10))
    pairs = zip(items, keys, strict=True)
    names = [f"({i.row or i.name})" if key in NOBODY else spelled[key] for i, key in pairs]
    return np.array(names, object)


def _rows(listing: Listing) -> np.ndarray | None:
    """Without patients, the images of one row of a table still belong together."""
    if all(item.row in ("", item.name) or item.case for item in listing.items):
        return None
    listing.inferred["patient key"] = "each row"
    return np.array([f"({item.row or item.name})" for item in listing.items], object)


def _as_asked(
    asked: str, listing: Listing, in_files: Sequence[str], reading: Reading
) -> tuple[str, list[str]]:
    items = listing.items
    if asked in items[0].columns:
        return f"the folders for {asked}", [item.columns.get(asked, "") for item in items]
    if asked.lower() in _DICOM:
        source, ids, fault = "DICOM's patient ID", list(in_files), "have no DICOM patient ID"
    else:
        ids = matched("group_by", asked, listing, reading, asked == reading.stored.get("group_by"))
        source, fault = f"the pattern {asked}", "do not match it as a pattern"
    if lacking := [item.name for item, id in zip(items, ids, strict=True) if not id]:
        heading = f"{arg('group_by', asked)} is not a CSV column, and {len(lacking)} files {fault}."
        raise InputError(listed(heading, lacking, 10))
    return source, ids
