"""`inspection.html`, and the account of the data that a report shares with it."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ..common import ceil_div
from ..data.copies.search import Member
from ..data.dataset import Split
from ..data.sampling import memberships
from ..data.summary import Inspection
from .tables import Table

if TYPE_CHECKING:
    from .page import Page

_SAMPLED_CLASSES = 30
_COPY_GROUPS = 60


def classes_table(inspection: Inspection) -> Table:
    counts, patients = inspection.counts, inspection.patients_by_split
    rows = [
        [name, *(f"{some[index]:,}" for some in counts.values())]
        for index, name in enumerate(inspection.classes)
    ]
    noun = f"{inspection.dataset.kind.name}s"
    rows.append([f"All {noun}", *(f"{count:,}" for count in inspection.splits.values())])
    if patients:
        rows.append(["Patients", *(f"{len(patients.get(name, ())):,}" for name in counts)])
    header = [
        inspection.dataset.target.noun.capitalize(),
        *([noun.capitalize()] if list(counts) == ["train"] else counts),
    ]
    return Table("", header, rows)


def add_samples(page: "Page", split: Split, names: tuple[str, ...], each: int) -> None:
    page.heading("Sample images, as the model sees them")
    split = split.as_classes(names)
    names = split.class_names
    kind, entries = split.kind, list[tuple[np.ndarray, str]]()
    each = ceil_div(each, kind.thumbnail_width)
    members = map(np.flatnonzero, memberships(split.labels, len(names)).T)
    for name, rows in zip((*names, "No finding"), members, strict=True):
        if len(rows) and len(entries) < _SAMPLED_CLASSES:
            spread = rows[np.unique(np.linspace(0, len(rows) - 1, each).astype(int))]
            entries.append((spread, f"{name} ({len(rows)} {kind.name}s)"))
    shown = thumbnails(split, np.concatenate([rows for rows, _ in entries]))
    page.gallery(([shown[row] for row in rows], [text]) for rows, text in entries)


def thumbnails(split: Split, rows: np.ndarray) -> dict[int, np.ndarray]:
    """Make a thumbnail for each row, reading an archive only once."""
    rows = np.unique(rows)
    return dict(zip(rows.tolist(), map(split.kind.thumbnail, split.take(rows).images), strict=True))


def write_inspection(path: Path, inspection: Inspection) -> None:
    from .page import Page  # Matplotlib takes a second to import, and only a page needs it.

    dataset, copies = inspection.dataset, inspection.found_copies
    page = Page(f"What was read from {dataset.name}")
    page.table(Table("", [], list(inspection.facts(whole=True).items())))
    page.heading("Classes by split")
    page.table(classes_table(inspection))
    page.heading("Notes, and what was left out")
    page.notes(inspection.notes)
    if not inspection.notes:
        page.text("Nothing was left out, and nothing looks wrong.")
    add_samples(page, next(dataset.splits())[1], dataset.class_names, each=12)
    if groups := copies.groups():
        page.heading("Copies, side by side")
        # Those that span splits or labels come first.
        groups.sort(
            key=lambda group: len({(m[0], copies.label_of(m, dataset.target)) for m in group}) == 1
        )
        shown = [group[:3] for group in groups[:_COPY_GROUPS]]
        if len(shown) < len(groups):
            page.text(f"The first {len(shown)} of {len(groups)} groups. inspection.json has all.")
        images: dict[Member, np.ndarray] = {}
        for name, split in dataset.splits():
            rows = np.array([row for group in shown for side, row in group if side == name], int)
            images |= {(name, row): image for row, image in thumbnails(split, rows).items()}
        page.gallery(
            (
                [images[member] for member in group],
                [
                    f"{copies.name_of(m)} ({m[0]}, {copies.label_of(m, dataset.target)})"
                    for m in group
                ],
            )
            for group in shown
        )
    page.write(path)
