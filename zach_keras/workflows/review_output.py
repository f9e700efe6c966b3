"""The page and the table that `review` writes."""

import dataclasses
import itertools
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from ..data.dataset import Dataset, Split
from ..data.signature import Signature
from ..decoding.source import Source
from ..evaluation.kept_protocols import BY_MODEL, CHOSEN_COLUMN
from ..files import digest
from ..inputs.reading import original
from ..notes import Note
from ..reporting.review_page import Card, ReviewPage
from ..runs.earlier_run import EarlierRun
from ..sources import manifest_file
from ..sources.manifest import Item, Manifest

CHECKED_COLUMN = "label_checked"
"""Marks a label that a person has confirmed or corrected, so that it is not listed again."""
_SHOWN_SIDE = 512


@dataclasses.dataclass(frozen=True)
class Listed:
    """The rows of one of the two lists in their order, with the answers that are hidden."""

    split: Split
    answers: Sequence[str]
    sites: Sequence[str] = ()


def make_page(
    run: EarlierRun,
    dataset: Dataset,
    signature: Signature,
    suspects: Listed,
    offered: Listed,
    notes: Sequence[Note],
) -> tuple[ReviewPage, pd.DataFrame]:
    """Make the page, and the table of `next.csv`."""
    manifest = cast(Manifest, dataset.manifest)
    table, rows_of = manifest_file.manifest_table(manifest), _rows_by_item(manifest)

    def cards(listed: Listed, marks: dict[str, str]) -> list[Card]:
        split, made = listed.split, []
        for row, items in enumerate(split.listed_items):
            rows = [number for item in items for number in rows_of[item]]
            name = items[0].case or "/".join(Path(items[0].key[0]).parts[-2:])
            site = f" ({listed.sites[row]})" if listed.sites and listed.sites[row] else ""
            picture = _picture(split, row, signature)
            identity, label = digest({"key": items[0].key}), table.label[rows[0]]
            made.append(
                Card(identity, name + site, picture, label, listed.answers[row], rows, marks)
            )
        return made

    chosen = {CHOSEN_COLUMN: BY_MODEL}
    page = ReviewPage(
        f"Review of {run.folder.resolve().name}",
        dataset.target,
        dataset.kind.name,
        table,
        cards(suspects, {CHECKED_COLUMN: "yes"}),
        cards(offered, chosen | ({"split": "train"} if table.split.any() else {})),
        f"zach-keras train manifest.csv --after {shlex.quote(str(run.folder))} --out NEW_RUN",
        f"zach-keras review {run.record['settings_id']}",
        notes,
    )
    queue = table.iloc[[row for card in page.unlabelled for row in card.rows]].assign(**chosen)
    unwanted = ("split", "fold", manifest_file.READ_WITH)
    filled = [h for h in queue.columns[2:] if h not in unwanted and queue[h].any()]
    return page, queue[["path", "label", *filled]]


def _picture(split: Split, row: int, signature: Signature) -> np.ndarray:
    """Show a file larger than the model sees it. A region, case or volume is as in `inspect`."""
    is_region = split.listed_items[row][0].mask is not None
    facts = cast(np.ndarray, split.files)[row]
    picture = None if is_region else original(facts, signature.decoding, _SHOWN_SIDE)
    return split.kind.thumbnail(split.images[row]) if picture is None else picture


def _rows_by_item(manifest: Manifest) -> dict[Item, range]:
    """Find the rows that each item fills in its table. A volume has one for each sequence."""
    counts = (len(Source(item.path).sequences) or 1 for item in manifest.items)
    bounds = itertools.pairwise(itertools.accumulate(counts, initial=0))
    return dict(zip(manifest.items, itertools.starmap(range, bounds), strict=True))
