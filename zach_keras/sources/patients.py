"""Whose image each one is, and which images must therefore stay on one side of a split."""

import collections
import contextlib
import re
from collections.abc import Hashable, Iterable, Mapping, Sequence

from ..errors import InputError, arg, counted, listed
from ..notes import reading as notes
from ..text import clean, spelling_key
from .columns import header_key
from .manifest import PATIENT, WAY_OUT, Basis, Item, Manifest, Role
from .patterns import matched
from .reading import Origin, is_none

_DICOM = ("dicom", "patientid", "patient-id", "patient_id")
NOBODY = {"", "na", "n/a", "#n/a", "nan", "null", "none", "unknown", "anonymous", "?", "-"}


def patient_key(text: str) -> str:
    """Return a key that is equal for ids that differ in case, or as 007, 7 and 7.0 do.

    1.1 and 1.10 stay apart.
    """
    typed = clean(text).removeprefix("'")
    if re.fullmatch(r"-?\d+[.,]0*[1-9]\d*", typed):
        return typed
    return re.sub(r"^0+(?=\d+$)", "", spelling_key(text))


def one_spelling_each(ids: Iterable[str]) -> dict[str, str]:
    """Map each id to its first spelling, and one that names nobody to a blank."""
    first: dict[str, str] = dict.fromkeys(NOBODY, "")
    return {text: first.setdefault(patient_key(text), text) for text in dict.fromkeys(ids)}


def find_patients(manifest: Manifest) -> None:
    """Give each item its patient, or a blank. The files' DICOM headers must have been read."""
    reading, items = manifest.reading, manifest.items
    wanted = reading.group_by or reading.stored.get("group_by")
    if wanted and "group_by" not in reading.from_manifest:
        manifest.settings["group_by"] = wanted
    role, ids = _ids(manifest, wanted)
    spelled = one_spelling_each(ids)
    known = set(spelled.values()) - {""}
    if len(known) == 1 and len(items) > 1 and not reading.group_by:
        manifest.notes.append(notes.one_patient(str(role)))
        known = set()
    for item, text in zip(items, ids, strict=True):
        item.patient = spelled[text] if known else ""
    if not known:
        manifest.roles.pop(PATIENT, None)
        return
    manifest.roles[PATIENT] = role
    if merged := {text: first for text, first in spelled.items() if first not in ("", text)}:
        manifest.notes.append(notes.id_spellings("patient", merged))
    if unknown := [item.name for item in manifest.labelled_items if not item.patient]:
        manifest.notes.append(notes.without_patient(unknown))


def _ids(manifest: Manifest, wanted: str | None) -> tuple[Role, list[str]]:
    """Return what names the patients, and each item's id as it is typed there."""
    reading, items = manifest.reading, manifest.items
    listed_role, origin = manifest.roles.get(PATIENT), reading.origin("group_by", stored=True)
    in_files = Role("", Origin.GUESSED, Basis.DICOM), [item.dicom_patient for item in items]
    if is_none(wanted):
        return in_files[0], [""] * len(items)
    # A table has already taken the wanted column, or else one with a usual name.
    is_settled = listed_role and (listed_role.basis is Basis.COLUMN or wanted == "patient")
    if wanted and not is_settled:
        # A model's setting need not fit other data.
        with contextlib.suppress(*(() if origin is Origin.GIVEN else (InputError,))):
            return _as_asked(manifest, wanted, origin)
    ids = [item.patient for item in items]
    if listed_role is None or not (any(ids) or reading.group_by):
        return in_files
    if origin is Origin.GIVEN and (blank := _lacking(manifest, ids)):
        heading = f"{arg('group_by', wanted)} finds no patient for {counted(len(blank), 'image')}."
        raise InputError(listed(heading, blank, 10))
    # A manifest.csv of DICOM files has no id for those that were unlabelled, and never opened.
    both = [
        (ours, theirs) for ours, theirs in zip(ids, in_files[1], strict=True) if ours and theirs
    ]
    if both and all(ours == theirs for ours, theirs in both):
        ids = [item.patient or item.dicom_patient for item in items]
    return listed_role, ids


def _lacking(manifest: Manifest, ids: Sequence[str]) -> list[str]:
    """Name the items that need a patient and have none. Those of the unlabelled pool need none."""
    has_labels = bool(manifest.labelled_items)
    pairs = zip(manifest.items, ids, strict=True)
    return [item.name for item, text in pairs if not text and item.is_labelled == has_labels]


def _as_asked(manifest: Manifest, asked: str, origin: Origin) -> tuple[Role, list[str]]:
    items = manifest.items
    if asked in items[0].columns:  # A level of folders that the layout names.
        return Role(asked, origin, Basis.COLUMN), [item.columns.get(asked, "") for item in items]
    if asked.lower() in _DICOM:
        role, ids = Role("", origin, Basis.DICOM), [item.dicom_patient for item in items]
        fault = "have no DICOM patient ID"
    else:
        is_stored = asked == manifest.reading.stored.get("group_by")
        role = Role(asked, origin, Basis.PATTERN)
        ids, fault = matched("group_by", asked, manifest, is_stored), "do not match it as a pattern"
    if lacking := _lacking(manifest, ids):
        heading = (
            f"{arg('group_by', asked)} is not a CSV column, and {len(lacking)} files {fault}. "
            f"Name another. {WAY_OUT}"
        )
        raise InputError(listed(heading, lacking, 10))
    return role, ids


def group_items(items: Sequence[Item]) -> None:
    """Give one group to all items that share a patient, a case, a table's row or a file.

    A group is named after its patient, or else after its first file.
    """
    groups = {item: [item] for item in items}
    first_with: dict[tuple[str, Hashable], Item] = {}
    for item in items:
        for tie in _ties(item):
            ours, theirs = groups[item], groups[first_with.setdefault(tie, item)]
            if ours is not theirs:
                smaller, larger = sorted((ours, theirs), key=len)
                larger += smaller
                groups |= dict.fromkeys(smaller, larger)
    for group in {id(group): group for group in groups.values()}.values():
        patients = [item.patient for item in group if item.patient]
        name = min(patients or (item.key[0] for item in group))
        for item in group:
            item.group = name


def _ties(item: Item) -> list[tuple[str, Hashable]]:
    ties = {
        "patient": item.patient,
        "case": item.case,
        "row": item.row and not item.case and (item.source, item.row),
        "file": item.mask and item.key[0],
    }
    return [(kind, value) for kind, value in ties.items() if value]


def column_named(manifest: Manifest, name: str) -> str | None:
    """Return the header of the items' column with this name, however it is spelled."""
    headers = manifest.headers
    alike = (header for header in headers if header_key(header) == header_key(name))
    return name if name in headers else next(alike, None)


def values_by(keys: Iterable[str], values: Iterable[Hashable]) -> Mapping[str, set]:
    """Return the different values that occur beside each key that is not blank."""
    found = collections.defaultdict(set)
    for key, value in zip(keys, values, strict=True):
        if key:
            found[key].add(value)
    return found
