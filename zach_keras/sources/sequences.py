"""Several scans of one patient, such as T1, T2 and FLAIR, as the channels of one volume."""

import collections
import contextlib
import dataclasses
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from ..decoding import formats, volumes
from ..decoding.pixels import BadImage
from ..decoding.rule import Decoding
from ..decoding.source import Source
from ..errors import InputError, arg, counted, listed
from .listing import Item, Listing, Reading
from .walk import left_out

_NAMED = re.compile(
    r"(?<![a-z0-9])((?:t1(?:w|n|c|ce|gd|wce|km)?|t2(?:w|f|star)?|flair|mprage|dwi|adc|pdw?|swi|stir"
    r"|tof|hbv|ktrans|cbf|cbv|mtt|tmax|cta?|pet|suv|mri?)"
    r"(?:[_\- ]?(?:ce|gd|post|pre|fs))*)(?![a-z0-9])"
)
_NUMBERED = re.compile(r"(.*\d\D*)_(000\d)")
"""nnU-Net numbers a patient's channels from 0000, after an id."""
_SYNONYMS = {
    **dict.fromkeys(("t1w", "t1n"), "t1"),
    **dict.fromkeys(("t1c", "t1gd", "t1wce", "t1km"), "t1ce"),
    **{"t2w": "t2", "t2f": "flair", "t2flair": "flair", "t2wflair": "flair", "pdw": "pd"},
}
_RARE = 0.25
"""A sequence that a smaller share of the patients have is left out."""


def subject_and_sequence(path: str) -> tuple[str, str]:
    """A scan's path without the name of its sequence, and that name. It may be its folder's too."""
    above, stem = os.path.split(re.sub(r"\.(nii(\.gz)?|dcm)$", "", path.casefold()))
    if match := _NUMBERED.fullmatch(stem):
        return os.path.join(above, match[1]), match[2]
    if not _NAMED.search(stem) or _NAMED.fullmatch(os.path.basename(above)):
        above, stem = os.path.dirname(above), os.path.join(os.path.basename(above), stem)
    name = re.sub(r"[_\- ]", "", "".join(dict.fromkeys(_NAMED.findall(stem))))
    return os.path.join(above, _NAMED.sub("", stem).strip("_-. ")), _SYNONYMS.get(name, name)


def _on_one_grid(items: Iterable[Item]) -> bool:
    with contextlib.suppress(BadImage), formats.faults():
        return volumes.on_one_grid([volumes.open_scan(item.path) for item in items])
    return True  # Decoding will say what is wrong.


def _inferred(subjects: Sequence[Mapping[str, Item]], listing: Listing) -> list[str]:
    """The sequences that most patients have several of, on one grid."""
    counts = collections.Counter(name for scans in subjects for name in scans)
    several = [scans for scans in subjects if len(scans) > 1]
    names = sorted(name for name, count in counts.items() if count >= _RARE * len(subjects))
    from_zero = not any(map(str.isdecimal, names)) or counts["0000"] > len(subjects) / 2
    if 2 * len(several) < len(subjects) or len(names) < 2 or not from_zero:
        return []
    if any(_on_one_grid(scans.values()) for scans in several[:5]):
        return names
    listing.notes.append(
        f"The sequences {', '.join(names)} are not on one grid, so each is a volume of its own. "
        "Register them to one another to use them together."
    )
    return []


def join_sequences(listing: Listing, reading: Reading, model: Decoding | None) -> None:
    """Make one item of each patient's sequences. `model` is a trained one's decoding."""
    if (model and not model.sequences) or all(Source(i.path).sequences for i in listing.items):
        return
    subjects: dict[Any, dict[str, Item]] = collections.defaultdict(dict)
    others = []
    for item in listing.items:
        subject, name = subject_and_sequence(os.path.abspath(item.path))
        scans = subjects[subject, item.label, tuple(item.marks), item.split] if name else {}
        if not name or scans.setdefault(name, item) is not item:
            others.append(item)
    names = list(model.sequences) if model else _inferred(list(subjects.values()), listing)
    if not names:
        return
    folders = {os.path.dirname(i.path) for scans in subjects.values() for i in scans.values()}
    lacking = [f"{i.name}: all" for i in others if os.path.dirname(i.path) not in folders]
    unused, listing.items = [i for i in others if os.path.dirname(i.path) in folders], []
    for scans in subjects.values():
        unused += [item for name, item in scans.items() if name not in names]
        if absent := [name for name in names if name not in scans]:
            lacking.append(f"{next(iter(scans.values())).name}: {', '.join(absent)}")
            continue
        first, paths = scans[names[0]], {name: str(scans[name].path) for name in names}
        listing.items.append(dataclasses.replace(first, path=Source(first.path, paths)))
    heading = f"Not all of {', '.join(names)} are there for {counted(len(lacking), 'patient')}."
    if lacking and not (reading.skip_bad and listing.items):
        fix = f"Add them, or leave those patients out with {arg('skip_bad', True)}."
        raise InputError(listed(f"{heading} {fix}", lacking, 20))
    listing.inferred["sequences"] = ", ".join(names)
    listing.notes.append(f"The sequences {', '.join(names)} are the channels of each volume.")
    listing.notes += [listed(f"{heading} They were left out.", lacking, 20)] if lacking else []
    listing.notes += left_out(unused, "none of those sequences")
