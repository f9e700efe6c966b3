"""`manifest.csv`: a manifest as a table that goes back in with the same result.

Its columns hold what was resolved. What a column cannot say, such as the order of grades, stands
as JSON in the last column, `read_with`. That is on every row, so rows can be sorted or removed.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from ..decoding.rule import Decoding
from ..decoding.source import Source
from ..errors import InputError
from ..files import PathLike, write_csv
from ..inputs import IMAGE
from ..tasks import DEFAULT_TASK
from . import findings
from .columns import could_name_label, header_key
from .manifest import CASES, LABEL_COLUMN, PATIENT, REGIONS, SITES, Basis, Item, Manifest
from .reading import Origin, Reading

NAME = "manifest.csv"
READ_WITH = "read_with"
_OPTIONS = (
    *("task", "input", "label_column", "group_by", "patient_ids", "case_by", "mask_column"),
    *("intensity", "decimal", "missing_code"),
)
"""The keys of `read_with` that are options of `Reading`."""
_FACTS = ("classes", "label_name", "case_name", "mask_name", "row_column", "scale_from")
"""The other keys of `read_with`.

`classes` are in their order. Each `_name` is what the user's own data called that thing, so that a
model of the manifest reads more such data. `row_column` joins images that have no patient.
`scale_from` is "all" if the test images too decided the window and the size.
"""

ByItem = Mapping[tuple[str, str], object]
"""A cell for each `Item.key`."""


def with_stated(reading: Reading, cells: Iterable[str], source: str) -> tuple[Reading, dict]:
    """Fill in the options that a `read_with` column states and the user has not given.

    Returns:
        The options, and all that the column states.
    """
    stated: dict[str, Any] = {}
    for cell in set(filter(None, cells)):
        try:
            one = dict(json.loads(" ".join(cell.split())))
        except (ValueError, TypeError) as error:
            raise InputError(
                f"In {source}, {cell!r} under {READ_WITH} is not a JSON object. Copy that cell "
                "from another row, or clear it."
            ) from error
        for key, value in one.items():
            if key not in (*_OPTIONS, *_FACTS) or stated.setdefault(key, value) != value:
                raise InputError(
                    f"In {source}, {key!r} under {READ_WITH} is unknown, or differs between rows."
                )
    default = Reading()
    options = {
        name: stated[name]
        for name in _OPTIONS
        if name in stated and getattr(reading, name) == getattr(default, name)
    }
    if reading.label_columns:
        options.pop("label_column", None)
    if reading.input not in (None, "case"):
        options.pop("case_by", None)
    try:
        return reading.replace(**options, from_manifest=frozenset(options)), stated
    except TypeError as error:
        raise InputError(f"In {source}, the column {READ_WITH} has been damaged.") from error


def write_manifest(
    path: PathLike, manifest: Manifest, splits: ByItem | None = None, folds: ByItem | None = None
) -> None:
    """Write `manifest_table` as CSV."""
    table = manifest_table(manifest, splits, folds)
    write_csv(path, list(table.columns), table.itertuples(index=False))


def manifest_table(
    manifest: Manifest, splits: ByItem | None = None, folds: ByItem | None = None
) -> pd.DataFrame:
    """Return a resolved manifest as text, with a row for each file and region.

    Args:
        manifest: The manifest of a `Dataset`.
        splits: The split that was drawn for each item, in place of the data's own.
        folds: The fold that was drawn for each item.
    """
    items, keys = manifest.items, [item.key for item in manifest.items]
    columns: dict[str, Sequence[object]] = {
        "path": [path for path, _ in keys],
        "label": [item.label or findings.as_cell(item.marks, manifest.findings) for item in items],
        "patient": [item.patient for item in items],
        "split": [(splits or {}).get(key, i.split) for key, i in zip(keys, items, strict=True)],
    }
    if REGIONS in manifest.roles:
        columns["mask"] = [mask for _, mask in keys]
    if any(item.case not in ("", item.name) for item in items):
        columns["case"] = [item.case for item in items]
    if (site := manifest.roles.get(SITES)) and site.origin is Origin.GIVEN:
        columns["site"] = [item.columns.get(site.name, "") for item in items]
    last: dict[str, Sequence[object]] = {}
    # Images without a patient that were listed in one row must stay together.
    if any(i.group not in ("", i.key[0]) for i in items if not (i.patient or i.case)):
        last["row"] = [item.group for item in items]
    if folds:
        last["fold"] = [folds.get(key, "") for key in keys]
    own = _own_columns(manifest, [*columns, *last, READ_WITH])
    if stated := _statement(manifest, [*columns, *last], list(own), is_drawn=bool(splits)):
        last[READ_WITH] = [json.dumps(stated, ensure_ascii=False)] * len(items)
    table = pd.DataFrame({**columns, **own, **last}, dtype=object).map(str)
    if any(Source(item.path).sequences for item in items):
        table["path"] = list(map(_files_of, items))
        table = table.explode("path", ignore_index=True)
    return table


def _files_of(item: Item) -> list[str]:
    paths = Source(item.path).sequences.values() or [item.path]
    return [Item(path, item.name).key[0] for path in paths]


def _own_columns(manifest: Manifest, taken: Sequence[str]) -> dict[str, list[str]]:
    """Return the user's other columns, less those that now stand under a fixed header."""
    moved = {
        role.name
        for name in (PATIENT, REGIONS)
        if (role := manifest.roles.get(name)) and role.basis is Basis.COLUMN
    }
    for name, fixed in ((CASES, "case"), (SITES, "site")):
        if fixed in taken and (role := manifest.roles.get(name)) and role.name == fixed:
            moved.add(fixed)
    if manifest.stated or not any(item.columns.get("patient") for item in manifest.items):
        moved.add("patient")
    reserved, own = set(map(header_key, taken)), dict[str, list[str]]()
    for header in manifest.headers:
        cells = [item.columns.get(header, "") for item in manifest.items]
        if header not in moved:
            while header_key(header) in reserved or header in own:
                header = f"original_{header.lstrip('_')}"
            own[header] = cells
    return own


def _statement(
    manifest: Manifest, fixed: Sequence[str], own: Sequence[str], is_drawn: bool
) -> dict[str, Any]:
    """Return what must be stated because a guess from the table alone could differ."""
    reading, stated = manifest.reading, dict[str, Any]()
    if manifest.task != DEFAULT_TASK or findings.could_be_misread(manifest.classes):
        stated["task"] = manifest.task
        if manifest.classes:
            stated["classes"] = list(manifest.classes)
        elif (name := label_name(manifest)) != "label":
            stated["label_name"] = name
    if any(map(could_name_label, own)):
        stated["label_column"] = "label"
    has_rivals = own or any(item.dicom_patient for item in manifest.items)
    if has_rivals and (reading.group_by or "group_by" in manifest.settings):
        stated["group_by"] = "patient"
    if reading.patient_ids == "shared":
        stated["patient_ids"] = "shared"
    if manifest.kind and (manifest.kind is not IMAGE or reading.input):
        stated["input"] = manifest.kind.name
    for header, option in (("case", "case_by"), ("mask", "mask_column"), ("row", "row_column")):
        if header in fixed:
            stated[option] = header
    decoding = manifest.decoding or Decoding(())
    for key, called in (("case", decoding.case_by), ("mask", decoding.mask_column)):
        if key in fixed and called not in (None, key):
            stated[f"{key}_name"] = called
    if reading.intensity != "auto":
        stated["intensity"] = reading.intensity
    all_decided = is_drawn and not any(item.split for item in manifest.items)
    all_decided |= manifest.stated.get("scale_from") == "all"
    if all_decided and manifest.is_fitted:
        stated["scale_from"] = "all"
    return stated | dict(reading.number_answers)


def label_name(manifest: Manifest) -> str:
    """Return the header that the user gave the labels, which may state their unit."""
    return manifest.stated.get("label_name") or str(manifest.roles.get(LABEL_COLUMN, "label"))
