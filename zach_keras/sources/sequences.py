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
from ..notes import reading as notes
from .manifest import Item, Manifest, Role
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
    """Return a scan's path without the name of its sequence, and that name."""
    above, stem = os.path.split(
        re.sub(r"\.(nii(\.gz)?|dcm|nrrd|nhdr|mha|mhd)$", "", path.casefold())
    )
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


def _inferred(subjects: Sequence[Mapping[str, Item]], manifest: Manifest) -> list[str]:
    """Return the sequences that most patients have several of, on one grid."""
    counts = collections.Counter(name for scans in subjects for name in scans)
    several = [scans for scans in subjects if len(scans) > 1]
    names = sorted(name for name, count in counts.items() if count >= _RARE * len(subjects))
    from_zero = not any(map(str.isdecimal, names)) or counts["0000"] > len(subjects) / 2
    if 2 * len(several) < len(subjects) or len(names) < 2 or not from_zero:
        return []
    if any(_on_one_grid(scans.values()) for scans in several[:5]):
        return names
    manifest.notes.append(notes.sequences_off_grid(names))
    return []


def join_sequences(manifest: Manifest, model: Decoding | None) -> None:
    """Make one item of each patient's sequences. `model` is a trained model's decoding."""
    if (model and not model.sequences) or all(Source(i.path).sequences for i in manifest.items):
        return
    subjects: dict[Any, dict[str, Item]] = collections.defaultdict(dict)
    others = []
    for item in manifest.items:
        subject, name = subject_and_sequence(os.path.abspath(item.path))
        scans = (
            subjects[subject, item.label, tuple(item.marks), item.split, item.mask] if name else {}
        )
        if not name or scans.setdefault(name, item) is not item:
            others.append(item)
    names = list(model.sequences) if model else _inferred(list(subjects.values()), manifest)
    if not names:
        return
    folders = {os.path.dirname(i.path) for scans in subjects.values() for i in scans.values()}
    lacking = [f"{i.name}: all" for i in others if os.path.dirname(i.path) not in folders]
    unused, manifest.items = [i for i in others if os.path.dirname(i.path) in folders], []
    for scans in subjects.values():
        unused += [item for name, item in scans.items() if name not in names]
        if absent := [name for name in names if name not in scans]:
            lacking.append(f"{next(iter(scans.values())).name}: {', '.join(absent)}")
            continue
        first, paths = scans[names[0]], {name: str(scans[name].path) for name in names}
        manifest.items.append(dataclasses.replace(first, path=Source(first.path, paths)))
    if lacking and not (manifest.reading.skip_bad and manifest.items):
        heading = (
            f"Not all of {', '.join(names)} are there for {counted(len(lacking), 'patient')}. "
            f"Add them, or leave those patients out with {arg('skip_bad', True)}."
        )
        raise InputError(listed(heading, lacking, 20))
    origin = manifest.reading.origin(stored=bool(model))
    manifest.roles["sequences"] = Role(", ".join(names), origin)
    manifest.notes.append(notes.sequences_joined(names))
    manifest.notes += [notes.sequences_lacking(names, lacking)] if lacking else []
    manifest.notes += left_out(unused, notes.other_sequences)
