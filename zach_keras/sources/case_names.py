"""Which images make one case: those with one id, at one site, of one patient."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Sequence

from ..decoding.rule import Decoding
from ..errors import InputError, arg, counted, listed
from ..inputs.case import check_case_length
from ..text import words
from .columns import header_key
from .listing import Item, Listing, Reading
from .patients import NOBODY, patient_key
from .patterns import matched
from .walk import folders_of, images_below, shared_length

FOLDER = "folder"
_SITE = "(site|centre|center|hospital|clinic|institution)"


def name_cases(listing: Listing, reading: Reading, model: Decoding | None) -> str | None:
    """Give each item its case, and return what joined them. `model` is a trained one's rule."""
    given, stored = reading.case_by, model.case_by if model else None
    by = given or stored
    if any(os.path.isdir(item.path) for item in listing.items):
        listing.items = [file for item in listing.items for file in _files_of(item)]
        by = given
    items = listing.items
    if by is None or (len(items) == 1 and not given):
        listing.inferred["cases"] = "each file or listed folder"
        by = FOLDER if any(item.case for item in items) else by
        for item in items:
            item.case = item.case or item.name
    else:
        _join(listing, reading, by, by == stored)
        if by.lower() == FOLDER:
            keep_apart(listing, lambda item: os.path.abspath(os.path.dirname(item.path)), "folders")
        elif items[0].listed and not listing.inferred["cases"].startswith("the pattern"):
            keep_apart(listing, lambda item: f"table {item.source + 1}", "tables")
            keep_apart(listing, _site_of, "sites")
        else:
            _keep_folders_apart(listing, reading, model is not None, by == stored)
    (name, _), count = collections.Counter((i.case, i.patient) for i in items).most_common(1)[0]
    check_case_length(count, f"The case {name}")
    return by


def _files_of(item: Item) -> list[Item]:
    if not os.path.isdir(item.path):
        return [item]
    if not (files := images_below(item.path)[0]):
        raise InputError(f"The case {item.name} has no images in {item.path}.")
    return [
        dataclasses.replace(
            item, path=file.path, name=f"{item.name}/{file.name}", case=item.name, listed=False
        )
        for file in files
    ]


def _ids(listing: Listing, reading: Reading, by: str, stored: bool) -> tuple[str, list[str]]:
    items = listing.items
    headers = {header_key(header): header for header in items[0].columns}
    if header := by if by in items[0].columns else headers.get(header_key(by)):
        return f"the column {header}", [item.columns.get(header, "") for item in items]
    if by.lower() == "patient" and any(item.patient for item in items):
        return "the patient", [item.patient for item in items]
    if by.lower() == FOLDER:
        return "each folder", [
            i.name.rpartition("/")[0] or os.path.dirname(i.path) or "." for i in items
        ]
    if by.isidentifier():  # As a pattern, it would join every image whose path holds the word.
        return by, [""] * len(items)
    return f"the pattern {by}", matched("case_by", by, listing, reading, stored)


def _join(listing: Listing, reading: Reading, by: str, stored: bool) -> None:
    listing.inferred["cases"], ids = _ids(listing, reading, by, stored)
    items, keys = listing.items, list(map(patient_key, ids))
    if lacking := [item.name for item, key in zip(items, keys, strict=True) if key in NOBODY]:
        whose = f"The model's images are joined by {by!r}, which"
        heading = (
            f"{arg('case_by', by) if reading.case_by else whose} finds no case for "
            f"{counted(len(lacking), 'image')}. Give {arg('case_by')} a column, a level of "
            f"folders, a pattern on the path, or the word {FOLDER}."
        )
        raise InputError(listed(heading, lacking, 10))
    keys = ids if by.lower() == FOLDER else keys
    spelled = dict(zip(keys[::-1], ids[::-1], strict=True))
    for item, key in zip(items, keys, strict=True):
        item.case = spelled[key]
    if merged := {f"{id} = {i.case}" for i, id in zip(items, ids, strict=True) if id != i.case}:
        heading = f"Read as another spelling of a case's id: {counted(len(merged), 'id')}."
        listing.notes.append(listed(heading, sorted(merged), 10))


def _by_case(items: Sequence[Item]) -> list[list[Item]]:
    cases = collections.defaultdict(list)
    for item in items:
        cases[item.case].append(item)
    return list(cases.values())


def keep_apart(listing: Listing, owner: Callable[[Item], str], plural: str) -> None:
    """Split each case whose images have several owners. A blank owner agrees with one other."""
    lines = []
    for items in _by_case(listing.items):
        owners = list(map(owner, items))
        if len(set(owners) - {""}) < 2:
            continue
        paths, id = [name.split(os.sep) for name in owners], items[0].case
        shared = shared_length(paths)
        for item, parts in zip(items, paths, strict=True):
            item.case = "/".join([*parts[shared:], id])
        lines.append(f"{id}: {', '.join(dict.fromkeys(item.case for item in items))}")
    if lines:
        heading = f"Taken for a case in each of several {plural}: {counted(len(lines), 'id')}."
        listing.notes.append(listed(heading, lines, 10))


def _site_of(item: Item) -> str:
    """From a column such as "hospital", or a folder such as "site_2" below the given one."""
    for header, cell in item.columns.items():
        if re.fullmatch(f"{_SITE}(id|name|code)?", header_key(header)):
            return patient_key(cell)
    folders = (item.relative or item.name).split("/")[:-1]
    return next((name for name in folders if re.match(f"{_SITE} ", " ".join(words(name)))), "")


def _keep_folders_apart(listing: Listing, reading: Reading, trained: bool, stored: bool) -> None:
    """An id from a path counts only within as many levels of folders as a training case spanned."""
    levels = reading.stored.get("case_levels") if stored else None
    if trained and levels is None:
        together = collections.Counter((item.case, folders_of(item)) for item in listing.items)
        levels = 0 if max(together.values()) > 1 else None
    if levels is not None:
        top = slice(-levels or None)
        keep_apart(listing, lambda item: os.path.join("", *folders_of(item)[top]), "folders")
    keep_apart(listing, _site_of, "sites")
    spans = {}
    for items in _by_case(listing.items):
        folders = list(set(map(folders_of, items)))
        spans[items[0].case] = max(map(len, folders)) - shared_length(folders)
    listing.settings["case_levels"] = max(spans.values())
    if spread := [name for name, span in spans.items() if span]:
        heading = f"Joined from several folders: {counted(len(spread), 'case')}."
        listing.notes.append(listed(heading, spread, 10))
