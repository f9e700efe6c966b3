"""The images of a review: a run's labelled ones, and the unlabelled ones that it may offer."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..data.copies.search import Copies
from ..data.dataset import Dataset, Split
from ..data.loading import load_dataset
from ..data.signature import Signature
from ..data.unlabelled import load_inputs
from ..errors import InputError, arg
from ..inputs.levels import flat_rows
from ..notes import Note
from ..notes import rounds as say
from ..runs.earlier_run import EarlierRun
from ..sources import manifest_file
from ..sources.gathering import gather
from ..sources.listing import list_unlabelled
from ..sources.manifest import PATIENT, REGIONS, Basis, Item, Manifest
from ..sources.reading import Reading
from .pool import Pool, as_split

_FOR_THE_RUN = ("image_root", "skip_bad", "verbose")
"""The options that also apply to the run's own data. All apply to other unlabelled images."""


def labelled_data(run: EarlierRun, signature: Signature, options: dict[str, Any]) -> Dataset:
    """Read a run's data again: from its manifest, or else as its arguments say."""
    source, decoding, stated = run.folder / manifest_file.NAME, signature.decoding, {}
    arguments = run.record.get("arguments", {})
    if source.is_file():
        decoding = decoding.replace(case_by=None, mask_column=decoding.mask_column and "mask")
    else:
        source = arguments.get("data", "")
        stated = {
            f.name: arguments[f.name] for f in dataclasses.fields(Reading) if f.name in arguments
        }
    if not run.record.get("data", {}).get("formats"):
        raise InputError(
            f"The run in {run.folder} lists no image files, which a page of labels needs. Train "
            "on a folder or a table of images, and review that run."
        )
    stated |= {name: options[name] for name in _FOR_THE_RUN if name in options}
    try:
        return load_dataset(source, decoding, **stated)
    except InputError as error:
        raise InputError(
            f"The images of the run in {run.folder} cannot be read again. If they have moved, name "
            f"their new folder with {arg('image_root')}.\n{error}"
        ) from error


def unlabelled_data(
    dataset: Dataset, sources: Sequence[Any], signature: Signature, options: dict[str, Any]
) -> tuple[Split | None, list[Note]]:
    """Decode the data's blank rows and the other sources, whose files join its manifest."""
    manifest, decoding = dataset.manifest, signature.decoding
    assert manifest is not None
    reading = Reading.of({"stored": signature.reading, **options, "skip_bad": True})
    pools = [manifest.unlabelled()]
    if sources:
        pools.append(
            list_unlabelled(sources, reading, signature.known_classes, decoding.mask_column)
        )
        gather(pools[-1], decoding)
        _join(pools[-1], manifest)
    splits, notes = [], list[Any]()
    for pool in (pool for pool in pools if pool.items):
        stated = [item.patient for item in pool.items]
        inputs = load_inputs(pool, decoding, reading)
        for item, patient in zip(pool.items, stated, strict=True):
            item.patient = item.patient or patient
        splits.append(as_split(inputs, decoding))
        notes += [*pool.notes, *inputs.notes]
        if pool is not pools[0]:
            manifest.items += _without_roles(pool, (i for row in inputs.items for i in row))
    if len(splits) > 1:
        splits = [Dataset("", ("",), "", splits[0], splits[1]).merged().split("train")]
    return (splits[0] if splits else None), notes


def _join(pool: Manifest, manifest: Manifest) -> None:
    """Drop the files that the manifest has, and rename the cases whose names it has taken."""
    listed = {os.path.realpath(path) + mask for path, mask in (i.key for i in manifest.items)}
    pool.remove([i for i in pool.items if os.path.realpath(i.key[0]) + i.key[1] in listed])
    taken = {item.case for item in manifest.items} - {""}
    for item in pool.items:
        while item.case in taken:
            item.case = f"new/{item.case}"


def _without_roles(pool: Manifest, items: Iterable[Item]) -> list[Item]:
    """Drop the cells that a manifest writes under headers of its own, such as the patient's."""
    roles = (pool.roles.get(name) for name in (PATIENT, REGIONS))
    headers = {role.name for role in roles if role and role.basis is Basis.COLUMN}
    kept = list(items)
    for item in kept:
        item.columns = {h: cell for h, cell in item.columns.items() if h not in headers}
    return kept


def worth_offering(
    ranked: Split, labelled: Split, held_out: np.ndarray, signature: Signature
) -> tuple[np.ndarray, list[Note]]:
    """Find the rows of a ranked pool that a new label would not be wasted on.

    Args:
        ranked: Unlabelled images, from the most useful.
        labelled: The run's images.
        held_out: Which of those the next run will not train on.
        signature: The signature of the run's model.
    """
    originals = Copies.find({"labelled": labelled, "pool": ranked}).originals
    is_first = np.isin(np.arange(len(ranked)), np.unique(originals["pool"], return_index=True)[1])
    reasons = {
        "blank": np.isin(np.arange(len(ranked)), flat_rows(ranked.images)),
        "copy": np.isin(originals["pool"], originals["labelled"]) | ~is_first,
        "held out": np.array([row[0].split in ("val", "test") for row in ranked.listed_items]),
    }
    if held_out.any():
        held = labelled.take(np.flatnonzero(held_out))
        relations = Pool.of(ranked, signature).relations(held).values()
        reasons["held out"] |= np.any([*relations], axis=0)
    notes, passed_over = [], np.zeros(len(ranked), bool)
    for reason, rows in reasons.items():
        if names := np.array(ranked.names())[rows & ~passed_over].tolist():
            notes.append(say.not_offered(names, reason, ranked.kind.name))
        passed_over |= rows
    return np.flatnonzero(~passed_over), notes
