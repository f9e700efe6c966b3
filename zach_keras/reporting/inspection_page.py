"""`inspection.html`, and the account of the data that a report shares with it."""

from pathlib import Path

import numpy as np

from ..data.copies import Member
from ..data.dataset import Split
from ..data.summary import Inspection
from .page import Page
from .tables import Table

_SAMPLED_CLASSES = 30
_COPY_GROUPS = 60


def classes_table(inspection: Inspection) -> Table:
    counts, patients = inspection.counts, inspection.patients_by_split
    rows = [
        [name, *(f"{some[index]:,}" for some in counts.values())]
        for index, name in enumerate(inspection.classes)
    ]
    rows.append(["All images", *(f"{count:,}" for count in inspection.splits.values())])
    if patients:
        rows.append(["Patients", *(f"{len(patients.get(name, ())):,}" for name in counts)])
    header = ["Class", *(["Images"] if list(counts) == ["train"] else counts)]
    return Table("", header, rows)


def add_samples(page: Page, split: Split, names: tuple[str, ...], each: int) -> None:
    page.heading("Sample images, as the model sees them")
    classes = np.unique(split.labels)[:_SAMPLED_CLASSES]
    members = [np.flatnonzero(split.labels == label) for label in classes]
    spread = [rows[np.unique(np.linspace(0, len(rows) - 1, each).astype(int))] for rows in members]
    sample = np.concatenate(spread)
    images = split.images[sample]
    page.gallery(
        (images[split.labels[sample] == label], [f"{names[label]} ({len(rows)} images)"])
        for label, rows in zip(classes, members, strict=True)
    )


def write_inspection(path: Path, inspection: Inspection) -> None:
    dataset, copies = inspection.dataset, inspection.found_copies
    page = Page(f"What was read from {dataset.name}")
    page.table(Table("", [], list(inspection.facts(whole=True).items())))
    page.heading("Classes by split")
    page.table(classes_table(inspection))
    page.heading("Notes, and what was left out")
    for note in inspection.notes or ["Nothing was left out, and nothing looks wrong."]:
        page.details(note)
    add_samples(page, next(dataset.splits())[1], dataset.class_names, each=12)
    if groups := copies.groups():
        page.heading("Copies, side by side")
        # Those that span splits or labels come first.
        groups.sort(key=lambda group: len({(m[0], copies.label_of(m)) for m in group}) == 1)
        shown = [group[:3] for group in groups[:_COPY_GROUPS]]
        if len(shown) < len(groups):
            page.text(f"The first {len(shown)} of {len(groups)} groups. inspection.json has all.")
        images: dict[Member, np.ndarray] = {}
        for name, split in dataset.splits():
            members = [member for group in shown for member in group if member[0] == name]
            rows = np.array([row for _, row in members], int)
            images.update(zip(members, split.images[rows], strict=True))
        page.gallery(
            (
                [images[member] for member in group],
                [
                    f"{copies.name_of(m)} ({m[0]}, {dataset.class_names[copies.label_of(m)]})"
                    for m in group
                ],
            )
            for group in shown
        )
    page.write(path)
