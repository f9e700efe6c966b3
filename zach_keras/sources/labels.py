"""From labels as they were typed to classes."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping, Sequence

from ..errors import InputError, arg, counted
from ..text import clean, spelling_key
from .listing import Reading

_MISSING = {"na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown", "unlabelled", "unlabeled"}
_MISSING |= {"-1", "#ref!", "#value!", "#name?", "#div/0!"}


def requests_of(reading: Reading) -> dict[str, str | None]:
    """What is asked for, or was in training: a label's new name, or None to leave it out."""
    renames, ignored = reading.rename_label or {}, reading.ignore_label
    if not isinstance(renames, Mapping):
        texts = [renames] if isinstance(renames, str) else list(renames)
        renames = {text.rpartition("=")[0]: text.rpartition("=")[2] for text in texts}
    if not all(clean(str(old)) and clean(str(new)) for old, new in renames.items()):
        raise InputError(f"{arg('rename_label')} takes OLD=NEW, with neither blank.")
    ignored = [ignored] if isinstance(ignored, str | int) else ignored or ()
    return {
        **reading.stored.get("relabelled", {}),
        **{clean(str(old)): clean(str(new)) for old, new in renames.items()},
        **{clean(str(label)): None for label in ignored},
    }


def _finder(names: Iterable[str]) -> Mapping[str, str]:
    return {spelling_key(name): name for name in names}


def _check_stored_renames(
    renames: Mapping[str, str | None], present: Mapping[str, str], known: Sequence[str]
) -> None:
    """Labels that are all the model's classes may or may not have been renamed already."""
    if not present.keys() <= _finder(known).keys():
        return
    for old, new in renames.items():
        if new and spelling_key(old) in present and spelling_key(old) != spelling_key(new):
            raise InputError(
                f"In training, the label {old!r} was renamed to {new!r}, and the model has a class "
                f"{old!r} too. Say which is meant here: {arg('rename_label', f'{old}={new}')}, or "
                f"{arg('rename_label', f'{old}={old}')}."
            )


def classes_for(
    counts: Mapping[str, int], reading: Reading, known: Sequence[str] = ()
) -> tuple[dict[str, str | None], list[str]]:
    """The class of each spelling, or None if it is left out, and notes on what was done.

    Args:
        counts: The number of images with each spelling.
        reading: For the labels to ignore and to rename.
        known: A model's classes. Their spelling wins.
    """
    requests, notes = requests_of(reading), []
    asked = _finder(requests)
    present = _finder(counts)
    given = requests_of(dataclasses.replace(reading, stored={}))
    _check_stored_renames({k: v for k, v in requests.items() if k not in given}, present, known)
    if absent := [label for label in given if spelling_key(label) not in present]:
        option = arg("ignore_label" if requests[absent[0]] is None else "rename_label")
        shown = ", ".join(map(repr, list(counts)[:30]))
        notes.append(f"{option} names {absent[0]!r}, which no image has. The labels are {shown}.")
    fixed = [*filter(None, requests.values()), *known]
    # Otherwise the most common spelling names the class, and the shortest that of a number.
    by_rank = sorted(counts, key=lambda s: (len(s) * s[-1:].isdigit(), -counts[s], s), reverse=True)
    spellings = _finder([*by_rank, *fixed])
    classes: dict[str, str | None] = {}
    merged = collections.defaultdict(list)
    for spelling, count in counts.items():
        key = spelling_key(spelling)
        if (request := spelling if spelling in requests else asked.get(key)) is not None:
            target = classes[spelling] = requests[request]
            done = f"Renamed {spelling!r} to {target!r}"
            done = done if target else f"Left out the label {spelling!r}"
            notes.append(f"{done}: {counted(count, 'image')}.")
            continue
        classes[spelling] = spelling if spelling in fixed else spellings[key]
        if classes[spelling] != spelling:
            merged[spellings[key]].append(repr(spelling))
    for name, others in merged.items():
        notes.append(f"Read as the label {name!r}, spelled another way: {', '.join(others)}.")
    for name in dict.fromkeys(filter(None, classes.values())):
        if name.casefold() in _MISSING and name not in fixed:
            notes.append(
                f"{name!r} is a class here. If it means that the label is missing, leave it out "
                f"with {arg('ignore_label', name)}."
            )
    if not any(classes.values()):
        raise InputError(f"{arg('ignore_label')} leaves no images.")
    return classes, notes
