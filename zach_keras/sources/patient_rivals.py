"""Doubts about who the patient is: another column that could be it, or ids that two sites share.

A wrong guess puts one patient on both sides of a split, so a guess with a rival is a question.
"""

import collections
import math
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from ..errors import InputError, arg, counted
from ..notes import reading as notes
from ..text import spelling_key, words
from .columns import ID_WORDS, SITE, header_key, names_a_person
from .manifest import PATIENT, REGIONS, SITES, Basis, Item, Manifest, Role
from .patients import NOBODY, column_named, patient_key, values_by
from .reading import Origin

_DESCRIPTIONS = {
    *("age", "sex", "gender", "date", "time", "year", "day", "days", "size", "width", "height"),
    *("weight", "bmi", "score", "label", "class", "category", "diagnosis", "dx", "type", "subtype"),
    *("subclass", "histology", "pathology", "grade", "stage", "birads", "icd", "snomed", "finding"),
    *("findings", "note", "notes", "comment", "description", "report", "fold", "split", "chosen"),
}
"""A column with one of these words in its header describes an image, unless it numbers them."""
_DATE = re.compile(r"\d{1,4}[-/.]\d\d?[-/.]\d{2,4}\b.*")
_PATIENT_CODE = re.compile(r"(patient|subject|subj|sub|pat|pt|p) ?\d+")
_CODE = re.compile(r"[a-z]+ ?\d+|(?=.*\d)[\w-]{6,}")
_HARDLY = 0.4
"""A label hardly changes within a column if it does at most this share as often as by chance."""
_BY_CHANCE = 1e-3
_LARGEST_SHARE = 0.4
"""No patient has a larger share of the data."""
_FEW_IDS, _FEW_CODES, _FEW_WORDS = 4, 8, 10
"""Fewer different values are categories: under a header such as `x_id`; as codes; as words."""
_MOSTLY_SHARED = 0.5
_CONFLICTING = 0.2


class _Joins(NamedTuple):
    """How a column joins units that are otherwise apart.

    Attributes:
        sizes: The number of units with each value.
        changes: The share of the joined pairs whose labels differ.
        by_chance: The share of all pairs of units whose labels differ.
    """

    sizes: pd.Series
    changes: float
    by_chance: float

    @classmethod
    def of(cls, rows: pd.DataFrame) -> "_Joins":
        """Measure a table with the columns value and label, and a row for each value and unit."""
        sizes, alike = rows.value.value_counts(), rows.value_counts(["value", "label"])
        agreeing = (alike * (alike - 1)).groupby("value").sum() / sizes
        changes = 1 - agreeing.sum() / max(1, (sizes - 1).sum())
        return cls(sizes, changes, 1 - (rows.label.value_counts(normalize=True) ** 2).sum())

    @property
    def joined(self) -> int:
        return int((self.sizes - 1).sum())

    @property
    def keeps_the_label(self) -> bool:
        return self.changes <= _HARDLY * self.by_chance

    @property
    def is_no_accident(self) -> bool:
        changed = round(self.changes * self.joined)
        return scipy.special.bdtr(changed, self.joined, self.by_chance) < _BY_CHANCE


def _rows(cells: Sequence[str], units: Sequence[object], strata: np.ndarray) -> pd.DataFrame:
    keys = {cell: patient_key(cell) for cell in set(cells)}
    rows = pd.DataFrame({"value": list(map(keys.get, cells)), "unit": units, "label": strata})
    return rows[~rows.value.isin(NOBODY)].drop_duplicates(["value", "unit"])


def drop_counter(manifest: Manifest, strata: np.ndarray) -> None:
    """Undo the guess that a column such as `lesion_id` is the patient, if it only counts 1, 2, 3.

    Args:
        manifest: A manifest whose patients have been found.
        strata: The class of each labelled item, or its range of values.
    """
    role, items = manifest.roles.get(PATIENT), manifest.labelled_items
    if not role or (role.basis, role.origin) != (Basis.COLUMN, Origin.GUESSED):
        return
    joins = _Joins.of(_rows([item.patient for item in items], range(len(items)), strata))
    has_few_values = len(joins.sizes) < _FEW_CODES <= joins.joined
    is_counter = has_few_values and (len(joins.sizes) <= 2 or not joins.keeps_the_label)
    if is_counter and not names_a_person(role.name):
        del manifest.roles[PATIENT]
        for item in manifest.items:
            item.patient = ""


def ask_about_rivals(manifest: Manifest, strata: np.ndarray) -> None:
    """Raise if another column joins groups as a patient would. The arguments are as above."""
    role, items = manifest.roles.get(PATIENT), manifest.labelled_items
    is_refused = manifest.reading.group_by or manifest.settings.get("group_by") == "none"
    if is_refused or (role and role.origin is not Origin.GUESSED):
        return
    taken = {manifest.roles[name].name for name in (PATIENT, REGIONS) if name in manifest.roles}
    columns = {
        header: [item.columns.get(header, "") for item in items]
        for header in manifest.headers
        if header not in taken
    }
    if role and role.basis is not Basis.DICOM and any(item.dicom_patient for item in items):
        columns["dicom"] = [item.dicom_patient for item in items]
    units = pd.factorize(np.array([item.group for item in items], object))[0]
    for header, cells in columns.items():
        is_person = names_a_person(header)
        parts = set(words(header))
        if not is_person and _DESCRIPTIONS & parts and not ID_WORDS & parts:
            continue
        joins = _Joins.of(rows := _rows(cells, units, strata))
        if not joins.joined or len(joins.sizes) < 2:
            continue
        if is_person or _could_be_patient(header, rows, joins, manifest):
            raise InputError(_question(header, joins, role, is_person))


def _could_be_patient(header: str, rows: pd.DataFrame, joins: _Joins, manifest: Manifest) -> bool:
    """Judge a column by its data. A finer copy of the label keeps the label too, but is no id."""
    count, values = len(joins.sizes), list(joins.sizes.index)
    if not joins.keeps_the_label or joins.sizes.max() > max(2, _LARGEST_SHARE * len(rows)):
        return False
    if count <= rows.label.nunique() or all(map(_DATE.fullmatch, values)):
        return False
    parts = set(words(header))
    names = [name for name in map(spelling_key, manifest.classes) if len(name) > 2]
    is_category = bool(SITE.fullmatch(header_key(header)) or _DESCRIPTIONS & parts)
    is_category |= any(name in value for name in names for value in values)
    if not is_category:
        if header == "dicom" or ID_WORDS & parts or all(map(_PATIENT_CODE.fullmatch, values)):
            return count >= _FEW_IDS
        # Codes that are mostly unique do not repeat by accident, however seldom they repeat.
        if 2 * count > len(rows) and all(map(_CODE.fullmatch, values)):
            return count >= _FEW_CODES
    if not joins.is_no_accident or _is_measurement(rows):
        return False
    if not is_category and all(re.search(r"\d", value) for value in values):
        return count >= _FEW_CODES
    # People are many and have few images each. Subtypes and sites are few and have many.
    return count >= max(_FEW_WORDS, 1.5 * math.sqrt(len(manifest.labelled_items)))


def _is_measurement(rows: pd.DataFrame) -> bool:
    """Say whether the values are numbers that go with the label by their size, as ids need not."""
    numbers = pd.to_numeric(rows.value.str.extract(r"^[<>(\[]?(-?\d+\.?\d*)")[0])
    if numbers.isna().any() or rows.value.str.len().min() > 12:
        return False
    if (numbers % 1).any():
        return True
    # Patients are often numbered class by class, so their ids go with the label too.
    count, least = numbers.nunique(), numbers.min()
    is_dense = count >= max(12, 0.9 * (numbers.max() - least + 1))
    if (is_dense and not 1 < least < 100) or least >= 10_000:
        return False
    ranks = numbers.rank()
    return ranks.groupby(rows.label).transform("mean").var() > 0.5 * ranks.var()


def _question(header: str, joins: _Joins, role: Role | None, is_person: bool) -> str:
    rival = "DICOM's patient ID" if header == "dicom" else f"The column {header}"
    evidence = f"it makes {counted(len(joins.sizes), 'group')} of {joins.sizes.sum():,}"
    evidence += "" if is_person else ", and the label hardly changes within them"
    if role is None:
        return (
            f"{rival} looks like the patient: {evidence}. If it is, give "
            f"{arg('group_by', header)}, so that no patient is both trained and tested on. If the "
            f"images are of different patients, give {arg('group_by', 'none')}."
        )
    answer = "dicom" if role.basis is Basis.DICOM else role.name
    return (
        f"It is not clear who the patient is. {rival} joins images that {role} keeps apart: "
        f"{evidence}. Give {arg('group_by', header)} or {arg('group_by', answer)}."
    )


def separate_sites(manifest: Manifest, strata: np.ndarray | None = None) -> None:
    """Put the site before each patient's id, if every site numbers its patients from 1.

    The rival reading is that patients visited several sites. They then keep one id, so that they
    stay on one side of a split.

    Args:
        manifest: A manifest whose patients have been found.
        strata: The class of each labelled item. Without labels, nothing is guessed or asked.
    """
    reading, numbered_by = manifest.reading, manifest.reading.stored.get("numbered_by")
    usual = next((h for h in manifest.headers if SITE.fullmatch(header_key(h))), None)
    named = reading.site or numbered_by
    header = (column_named(manifest, named) if named else None) or usual
    origin = reading.origin("site", stored=bool(numbered_by))
    if header is None:
        if reading.patient_ids == "per-site":
            raise InputError(
                f"{arg('patient_ids', 'per-site')} needs a column called site or hospital."
            )
        return
    if reading.site:
        manifest.roles[SITES] = Role(header, origin, Basis.COLUMN)
    first: dict[str, str] = {}
    cells = (item.columns.get(header, "") for item in manifest.items)
    sites = [first.setdefault(spelling_key(cell), cell) for cell in cells]
    if reading.patient_ids or numbered_by or strata is None:
        per_site = reading.patient_ids == "per-site" or (numbered_by and not reading.patient_ids)
    else:
        per_site = _are_numbered_by_site(manifest, header, sites, strata)
    if per_site and PATIENT in manifest.roles:
        manifest.roles[SITES] = Role(header, origin, Basis.COLUMN)
        manifest.settings["numbered_by"] = header
        manifest.notes.append(notes.patients_per_site(header))
        for item, site in zip(manifest.items, sites, strict=True):
            if item.patient and site and not item.patient.startswith(f"{site}/"):
                item.patient = f"{site}/{item.patient}"


def _are_numbered_by_site(
    manifest: Manifest, header: str, sites: Sequence[str], strata: np.ndarray
) -> bool:
    """Judge the ids that occur at several sites, or ask if the data leaves that open."""
    patients = [item.patient for item in manifest.items]
    ids_at = {site: ids - {""} for site, ids in values_by(sites, patients).items()}
    counts = collections.Counter(patient for ids in ids_at.values() for patient in ids)
    shared = {patient for patient, count in counts.items() if count > 1}
    if not shared:
        return False
    mostly_shared = [
        ids for ids in ids_at.values() if len(ids & shared) >= max(3, _MOSTLY_SHARED * len(ids))
    ]
    # In dermatology a "site" is a part of the body, and one patient has several.
    is_clinic = manifest.reading.site or not header_key(header).startswith("site")
    is_clinic = is_clinic or all(any(map(SITE.fullmatch, words(site))) for site in ids_at)
    if mostly_shared and is_clinic:
        counted_up = all(map(_are_counted_up, mostly_shared))
        conflict = _conflicts(manifest, header, shared, strata) >= _CONFLICTING
        if counted_up and conflict:
            return True
        if counted_up or conflict:
            raise InputError(
                f"{counted(len(shared), 'patient id')} occur under more than one {header}. If each "
                f"site numbers its own patients, give {arg('patient_ids', 'per-site')}. If they "
                f"are the same people, give {arg('patient_ids', 'shared')}."
            )
    if is_clinic or mostly_shared:
        manifest.notes.append(notes.patients_at_several_sites(header, sorted(shared)))
    return False


def _are_counted_up(ids: set[str]) -> bool:
    """Say whether ids run as 1, 2, 3 or P101, P102, P103 do, perhaps with gaps."""
    matches = [re.fullmatch(r"\D*(\d{1,5})", patient_key(text)) for text in ids]
    numbers = {int(match[1]) for match in matches if match}
    return all(matches) and 2 * len(numbers) > max(numbers) - min(numbers)


def _conflicts(manifest: Manifest, header: str, shared: set[str], strata: np.ndarray) -> float:
    """Return the share of the shared ids whose sites disagree on their label or on their sex."""
    items = manifest.labelled_items

    def share(values: Sequence[object]) -> float:
        by_site: Mapping[str, dict[str, set]] = collections.defaultdict(dict)
        for item, value in zip(items, values, strict=True):
            if item.patient in shared and value != "":
                by_site[item.patient].setdefault(item.columns.get(header, ""), set()).add(value)
        compared = [list(sites.values()) for sites in by_site.values() if len(sites) > 1]
        return sum(not set.intersection(*some) for some in compared) / max(1, len(compared))

    def initial(item: Item, column: str) -> str:
        return item.columns.get(column, "")[:1].casefold()

    sexes = [column for column in manifest.headers if {"sex", "gender"} & set(words(column))]
    return max(map(share, [strata.tolist(), *([initial(i, c) for i in items] for c in sexes)]))
