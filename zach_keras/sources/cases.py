"""Which images make one case: those with one id, at one site, of one patient."""

import collections
import dataclasses
import functools
import operator
import os
from collections.abc import Callable, Iterable

from ..decoding.rule import Decoding
from ..errors import InputError, arg, counted, listed
from ..inputs.case import check_case_length
from ..notes import reading as notes
from ..text import words
from .columns import SITE, header_key
from .manifest import CASES, PRESENT, UNSETTLED, WAY_OUT, Basis, Item, Manifest, Role
from .patients import column_named, one_spelling_each, patient_key
from .patterns import matched
from .reading import Origin
from .walk import folders_of, images_below, shared_length

FOLDER = "folder"


def name_cases(manifest: Manifest, model: Decoding | None) -> None:
    """Give each item its case. `model` is the decoding of a trained model, if there is one."""
    given, stored = manifest.reading.case_by, model.case_by if model else None
    by = given or stored
    if any(os.path.isdir(item.path) for item in manifest.items):
        manifest.items = [file for item in manifest.items for file in _files_of(item)]
        by = given
    items = manifest.items
    if by is None or (len(items) == 1 and not given):
        manifest.roles[CASES] = Role("each file or listed folder", Origin.GUESSED)
        by = FOLDER if any(item.case for item in items) else by
        for item in items:
            item.case = item.case or item.name
    else:
        _join(manifest, by, by == stored)
        if by.lower() == FOLDER:
            keep_apart(
                manifest, lambda item: os.path.abspath(os.path.dirname(item.path)), "folders"
            )
        elif items[0].listed and manifest.basis_of(CASES) is not Basis.PATTERN:
            keep_apart(manifest, lambda item: f"table {item.source + 1}", "tables")
            keep_apart(manifest, _site_of, "sites")
        else:
            _keep_folders_apart(manifest, model is not None, by == stored)
    (name, _), count = collections.Counter((i.case, i.patient) for i in items).most_common(1)[0]
    check_case_length(count, f"The case {name}")
    for members in by_case(items):
        # A table often labels only the first row of a case.
        labelled = next((item for item in members if item.is_labelled), members[0])
        for item in (item for item in members if not item.is_labelled):
            item.label, item.marks = labelled.label, labelled.marks
    manifest.case_by = by


def by_case(items: Iterable[Item]) -> list[list[Item]]:
    cases = collections.defaultdict(list)
    for item in items:
        cases[item.case].append(item)
    return list(cases.values())


def _files_of(item: Item) -> list[Item]:
    if not os.path.isdir(item.path):
        return [item]
    files = images_below(item.path)[0]
    if not files:
        raise InputError(f"The case {item.name} has no images in {item.path}.")
    return [
        dataclasses.replace(
            item, path=file.path, name=f"{item.name}/{file.name}", case=item.name, listed=False
        )
        for file in files
    ]


def _ids(manifest: Manifest, by: str, stored: bool) -> tuple[Role, list[str]]:
    items, origin = manifest.items, manifest.reading.origin("case_by", stored=True)
    if header := column_named(manifest, by):
        return Role(header, origin, Basis.COLUMN), [item.columns.get(header, "") for item in items]
    if by.lower() == "patient" and any(item.patient for item in items):
        return Role("the patient", origin), [item.patient for item in items]
    if by.lower() == FOLDER:
        folders = [i.name.rpartition("/")[0] or os.path.dirname(i.path) or "." for i in items]
        return Role("each folder", origin), folders
    if by.isidentifier():  # As a pattern, it would join every image whose path holds the word.
        return Role(by, origin), [""] * len(items)
    return Role(by, origin, Basis.PATTERN), matched("case_by", by, manifest, stored)


def _join(manifest: Manifest, by: str, stored: bool) -> None:
    manifest.roles[CASES], ids = _ids(manifest, by, stored)
    items, reading, spelled = manifest.items, manifest.reading, one_spelling_each(ids)
    if by.lower() == FOLDER or "case_by" in reading.from_manifest:  # These are exact already.
        spelled = {text: text for text in spelled}
    for item, text in zip(items, ids, strict=True):
        item.case = spelled[text]
    if lacking := [item.name for item in items if not item.case]:
        whose = f"The model's images are joined by {by!r}, which"
        heading = (
            f"{arg('case_by', by) if reading.case_by else whose} finds no case for "
            f"{counted(len(lacking), 'image')}. Give {arg('case_by')} a column, a level of "
            f"folders, a pattern on the path, or the word {FOLDER}."
        )
        raise InputError(listed(heading, lacking, 10))
    if merged := {text: first for text, first in spelled.items() if text != first}:
        manifest.notes.append(notes.id_spellings("case", merged))


def keep_apart(manifest: Manifest, owner: Callable[[Item], str], plural: str) -> None:
    """Split each case whose images have several owners. A blank owner agrees with one other."""
    lines = []
    for items in by_case(manifest.items):
        owners = list(map(owner, items))
        if len(set(owners) - {""}) < 2:
            continue
        paths, id = [name.split(os.sep) for name in owners], items[0].case
        shared = shared_length(paths)
        for item, parts in zip(items, paths, strict=True):
            item.case = "/".join([*parts[shared:], id])
        lines.append(f"{id}: {', '.join(dict.fromkeys(item.case for item in items))}")
    if lines:
        manifest.notes.append(notes.cases_kept_apart(plural, lines))


def _site_of(item: Item) -> str:
    """Read a column such as "hospital", or a folder such as "site_2" below the given one."""
    for header, cell in item.columns.items():
        if SITE.fullmatch(header_key(header)):
            return patient_key(cell)
    for folder in (item.relative or item.name).split("/")[:-1]:
        first, *rest = words(folder) or [""]
        if rest and SITE.fullmatch(first):
            return folder
    return ""


def _keep_folders_apart(manifest: Manifest, trained: bool, stored: bool) -> None:
    """Let an id from a path count only within as many levels of folders as a training case."""
    levels = manifest.reading.stored.get("case_levels") if stored else None
    if trained and levels is None:
        together = collections.Counter((item.case, folders_of(item)) for item in manifest.items)
        levels = 0 if max(together.values()) > 1 else None
    if levels is not None:
        top = slice(-levels or None)
        keep_apart(manifest, lambda item: os.path.join("", *folders_of(item)[top]), "folders")
    keep_apart(manifest, _site_of, "sites")
    spans = {}
    for items in by_case(manifest.items):
        folders = list(set(map(folders_of, items)))
        spans[items[0].case] = max(map(len, folders)) - shared_length(folders)
    manifest.settings["case_levels"] = max(spans.values())
    if spread := [name for name, span in spans.items() if span]:
        manifest.notes.append(notes.cases_span_folders(spread))


def settle_cases(manifest: Manifest) -> None:
    """Give all images of a labelled case one label, split and patient, or name those that differ.

    A blank agrees with anything, so a finding is known if any of the case's images says.
    """
    cases = by_case(manifest.labelled_items)
    for field in ("label", "split", "patient"):
        _check_agreement(cases, field, operator.attrgetter(field))
    for column, finding in enumerate(manifest.findings):
        _check_agreement(cases, "label", functools.partial(_finding_in_words, column, finding))
    for items in cases:
        split, patient = max(item.split for item in items), max(item.patient for item in items)
        marks = tuple(
            next((one for one in column if one != UNSETTLED), UNSETTLED)
            for column in zip(*(item.marks for item in items), strict=True)
        )
        for item in items:
            item.split, item.patient, item.marks = split, patient, marks


def _finding_in_words(column: int, finding: str, item: Item) -> str:
    return {PRESENT: finding, UNSETTLED: ""}.get(item.marks[column], f"no {finding}")


def _check_agreement(cases: Iterable[list[Item]], what: str, text: Callable[[Item], str]) -> None:
    lines = []
    for items in cases:
        examples = {text(item): item for item in reversed(items) if text(item)}
        if len(examples) > 1:
            shown = sorted(f"{item.name} ({value})" for value, item in examples.items())
            lines.append(f"{items[0].case}: {', '.join(shown)}")
    if lines:
        heading = (
            f"A case has one {what}, and the images of {counted(len(lines), 'case')} have "
            f"conflicting {what}s. Correct them, or join the images by something else. {WAY_OUT}"
        )
        raise InputError(listed(heading, lines, 20))
