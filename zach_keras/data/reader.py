"""From a manifest to pixels, with a row for each prediction. Every command reads files this way."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import cast

import numpy as np

from ..decoding.files import FileFacts
from ..decoding.rule import Area, Size
from ..decoding.source import Source
from ..inputs import IMAGE
from ..inputs.case import check_case_length
from ..inputs.reading import Decoded, decode_files
from ..inputs.stores import Images, Stacks
from ..notes import Note
from ..notes import reading as notes
from ..sources.cases import by_case
from ..sources.manifest import CASES, REGIONS, Item, Manifest
from ..sources.walk import left_out, named_as_masks


@dataclasses.dataclass(frozen=True, eq=False)
class Inputs:
    """Decoded images, cases or volumes. Each field but `notes` has an entry for each of them.

    Attributes:
        images: The pixels.
        names: What to call each row.
        notes: What the user should be told.
        files: The facts of each row's files, if it has files.
        items: The manifest's items behind each row. A case has several.
        patients: The id of each row's patient, or a blank.
        columns: The other columns of the tables that listed them.
    """

    images: Images
    names: list[str]
    notes: list[Note]
    files: Sequence[FileFacts] | None = None
    items: Sequence[Sequence[Item]] = ()
    patients: Sequence[str] = ()
    columns: Mapping[str, Sequence[str]] = dataclasses.field(default_factory=dict)

    @property
    def masks(self) -> list[str]:
        """The file of each row's region, or a blank."""
        masks = [Source(facts.path).mask or "" for facts in self.files or ()]
        return masks or [""] * len(self.names)


def decode(manifest: Manifest, items: Sequence[Item], size: Size) -> tuple[list[Item], Decoded]:
    """Decode some of a gathered manifest's items, and return those that are usable.

    The manifest loses the others, and gains notes and the rule that was applied.
    """
    decoded = _decoded(manifest, items, size)
    usable = [items[row] for row in decoded.kept]
    is_mask_like = [facts.few_values for facts in decoded.files]
    masks = _masks_among(manifest, usable, is_mask_like)
    if masks and any(facts.span for facts in decoded.files):
        # The masks have had a say in the window, and in the notes on it.
        rest = [item for item in items if item not in masks]
        decoded = _decoded(manifest, rest, size)
        usable = [rest[row] for row in decoded.kept]
    elif masks:
        rows = np.flatnonzero([item not in masks for item in usable])
        files = [decoded.files[row] for row in rows]
        decoded = dataclasses.replace(decoded, images=decoded.images.view(rows), files=files)
        usable = [usable[row] for row in rows]
    manifest.remove(set(items) - set(usable))
    manifest.notes += decoded.notes
    for item, facts in zip(usable, decoded.files, strict=True):
        item.dicom_patient = facts.patient
    regions, stated = manifest.roles.get(REGIONS), manifest.stated
    mask_column = regions and stated.get("mask_name", regions.name)
    manifest.decoding = decoded.decoding.replace(
        case_by=manifest.case_by and stated.get("case_name", manifest.case_by),
        mask_column=decoded.decoding.mask_column or mask_column,
    )
    manifest.is_fitted = _is_fitted(decoded, size)
    return usable, decoded


def _is_fitted(decoded: Decoded, size: Size) -> bool:
    """Say whether a part of these images could have led to another window or another size."""
    rule = decoded.decoding
    sizes_vary = len({(facts.height, facts.width) for facts in decoded.files}) > 1
    is_capped = isinstance(size, Area) and rule.sides == (size.side, size.side)
    is_chosen = size is None or (isinstance(size, Area) and not is_capped)
    return bool(rule.window or rule.spacing or (sizes_vary and is_chosen))


def _decoded(manifest: Manifest, items: Sequence[Item], size: Size) -> Decoded:
    all_decide = manifest.stated.get("scale_from") == "all"
    return decode_files(
        [item.path for item in items],
        size,
        kind=manifest.kind or IMAGE,
        training=[all_decide or item.split in ("", "train") for item in items],
        intensity_rule=manifest.reading.intensity,
        skip_bad=manifest.reading.skip_bad,
        verbose=manifest.reading.verbose,
    )


def _masks_among(manifest: Manifest, items: list[Item], is_mask_like: list[bool]) -> set[Item]:
    """Return the masks that only their pixels give away, and note any other mask-like images."""
    suspects = [odd and not item.listed for item, odd in zip(items, is_mask_like, strict=True)]
    masks = list(itertools.compress(items, named_as_masks(items, suspects)))
    manifest.notes += left_out(masks, notes.masks_by_pixels)
    gone = set(masks)
    doubtful = [item.path for item in itertools.compress(items, is_mask_like) if item not in gone]
    if 0 < len(doubtful) < len(items) - len(masks):
        manifest.notes.append(notes.may_be_masks(doubtful))
    return gone


def in_rows(manifest: Manifest, items: Sequence[Item], decoded: Decoded) -> Inputs:
    """Make a row of each decoded item, or of each case. Both come from `decode`."""
    images: Images = decoded.images
    names, files, rows = [item.name for item in items], decoded.files, [[item] for item in items]
    if CASES in manifest.roles:
        # A case's files are in order of name, so that the order of a table does not matter.
        rows = [sorted(case, key=lambda item: item.name) for case in by_case(items)]
        place = {item: number for number, item in enumerate(items)}
        numbers = [[place[item] for item in case] for case in rows]
        names, by_file = [case[0].case for case in rows], cast(Stacks, images)
        members = [np.concatenate([by_file.members[n] for n in some]) for some in numbers]
        for name, frames in zip(names, members, strict=True):
            check_case_length(len(frames), f"The case {name}")
        images = Stacks(by_file.images, members)
        files = [files[n]._replace(others=tuple(files[k] for k in rest)) for n, *rest in numbers]
    columns = {header: [_shared_cell(row, header) for row in rows] for header in manifest.headers}
    patients = [max(item.patient for item in row) for row in rows]
    return Inputs(images, names, list(manifest.notes), files, rows, patients, columns)


def _shared_cell(items: Sequence[Item], header: str) -> str:
    """Return the cell that all these items have, or else a blank."""
    cells = {item.columns.get(header, "") for item in items}
    return cells.pop() if len(cells) == 1 else ""
