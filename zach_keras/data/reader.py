"""From a listing to decoded files without their masks, with their patients. Every command's way."""

import itertools
from typing import NamedTuple

import numpy as np

from ..decoding.files import FileFacts
from ..decoding.rule import Decoding, Size
from ..errors import arg, counted, listed
from ..inputs.kind import InputKind
from ..inputs.reading import Decoded, decode_files
from ..inputs.stores import Images
from ..sources.listing import Item, Listing, Reading
from ..sources.walk import left_out, named_as_masks


class Files(NamedTuple):
    """One row a file. `rows` are their places in the listing as it was given."""

    images: Images
    facts: list[FileFacts]
    rows: np.ndarray
    decoding: Decoding


def read_listed(listing: Listing, size: Size, kind: InputKind, reading: Reading) -> Files:
    """Decode a listing's files. It loses the items that are left out, and gains notes on them."""
    decoded = _decoded(listing.items, size, kind, reading)
    listing.items = [listing.items[row] for row in decoded.kept]
    rows = _without_masks(listing, [facts.few_values for facts in decoded.files])
    places = decoded.kept[rows]
    if len(rows) < len(decoded.kept) and any(facts.span for facts in decoded.files):
        # The masks have had a say in the window, and in the notes on it.
        skipped = [note for note in decoded.notes if note.startswith("Skipped")]
        decoded, rows = _decoded(listing.items, size, kind, reading), list(range(len(rows)))
        decoded.notes.extend(skipped)
    listing.notes += decoded.notes
    facts = [decoded.files[row] for row in rows]
    return Files(decoded.images.view(np.array(rows)), facts, places, decoded.decoding)


def _decoded(items: list[Item], size: Size, kind: InputKind, reading: Reading) -> Decoded:
    return decode_files(
        [item.path for item in items],
        size,
        kind=kind,
        training=[item.split == "train" for item in items],
        intensity_rule=reading.intensity,
        skip_bad=reading.skip_bad,
        verbose=reading.verbose,
    )


def _without_masks(listing: Listing, few_values: list[bool]) -> list[int]:
    """Take out the masks that only their pixels give away, and return the rows that stay."""
    items = listing.items
    suspects = [few and not item.listed for item, few in zip(items, few_values, strict=True)]
    masks = named_as_masks(items, suspects)
    listing.notes += left_out(list(itertools.compress(items, masks)), "masks, by their pixels")
    rows = [row for row, is_mask in enumerate(masks) if not is_mask]
    listing.items = [items[row] for row in rows]
    if 0 < len(odd := [items[row].path for row in rows if few_values[row]]) < len(rows):
        heading = (
            f"As few pixel values as a mask has, unlike the rest: {counted(len(odd), 'image')}. "
            f"If they are masks, move them, or leave out their class with {arg('ignore_label')}."
        )
        listing.notes.append(listed(heading, odd, 10))
    return rows
