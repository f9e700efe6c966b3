"""Which rows a run tests on: by site, as the data says, as an earlier run did, or by a draw."""

from typing import NamedTuple

import numpy as np

from ..data.copies.search import Copies
from ..data.dataset import Dataset
from ..data.kept_splits import NEW, TRAINING
from ..data.summary import Inspection
from ..evaluation import kept_protocols as kept
from ..evaluation.protocols import EvaluationProtocol, data_notes, make_protocol, of_parts
from ..evaluation.sites import leave_each_site_out, sites_of
from ..notes import protocols as say
from .train_config import TrainConfig


class Arranged(NamedTuple):
    """The data in the splits that are used, its protocol, and the part of each row as it came."""

    inspection: Inspection
    protocol: EvaluationProtocol
    parts: np.ndarray


def own_parts(config: TrainConfig, dataset: Dataset) -> np.ndarray:
    """The part that the data itself gives each row, or `NEW`."""
    if config.site:
        return np.full(len(dataset.labels), kept.TESTED)
    return kept.own_folds(dataset, config.folds) if config.folds else kept.own_splits(dataset)


def arranged(
    config: TrainConfig, dataset: Dataset, known: np.ndarray, chosen: np.ndarray, is_ours: bool
) -> Arranged:
    """Give each row a part, and make the protocol.

    Args:
        config: The arguments.
        dataset: The data.
        known: Each row's part in the earlier run, or `NEW`.
        chosen: Whether `review` chose each row as hard.
        is_ours: Whether any folds that the data states only repeat the earlier run's draw. Those
            may change to keep a patient whole, and the user's own may not.
    """
    if config.site:
        protocol = _by_site(config.site, inspection := Inspection(dataset), chosen)
        return Arranged(inspection, protocol, own_parts(config, dataset))
    if kept.has_own_splits(dataset) or (not config.folds and kept.VALIDATION in known):
        return _in_given_splits(config, dataset, known, chosen)
    return _in_drawn_parts(config, dataset, known, chosen, is_ours)


def _by_site(column: str, inspection: Inspection, chosen: np.ndarray) -> EvaluationProtocol:
    dataset, has_splits = inspection.dataset, list(inspection.splits) != ["train"]
    whole, copies = dataset.merged().split("train"), None if has_splits else inspection.found_copies
    protocol = leave_each_site_out(whole, dataset.target, sites_of(whole, column), copies, chosen)
    if len(inspection.splits) > 1:
        protocol.notes.append(say.splits_merged())
    return protocol


def _in_given_splits(
    config: TrainConfig, dataset: Dataset, known: np.ndarray, chosen: np.ndarray
) -> Arranged:
    """Rows with a split of their own stay there. Any others follow their twins."""
    parts = own = kept.own_splits(dataset)
    if not config.folds and (NEW in own or chosen[own > TRAINING].any()):
        # Only a run that follows another adds new patients to the data's own test split.
        sizes = np.bincount(known[(known != NEW) & ~chosen], minlength=3)
        shares = sizes / sizes.sum() if sizes.any() else (1, 0, 0)
        merged, stated = dataset.merged(), np.where(own == NEW, known, own)
        copies = Copies.find({"train": merged.split("train")})
        parts, _ = kept.completed(merged, copies, stated, chosen, shares, config.seed)
        parts = np.where(own == NEW, parts, own)
        dataset = kept.rearranged(dataset, parts, chosen)
    protocol = make_protocol(dataset, config.seed, config.folds, config.test_share)
    return Arranged(Inspection(dataset), protocol, parts)


def _in_drawn_parts(
    config: TrainConfig, dataset: Dataset, known: np.ndarray, chosen: np.ndarray, is_ours: bool
) -> Arranged:
    inspection, own = Inspection(dataset), own_parts(config, dataset)
    copies, stated = inspection.found_copies, np.where(own == NEW, known, own)
    is_settled = NEW not in own and not is_ours
    if not chosen.any() and (is_settled or (stated == NEW).all()):
        protocol = make_protocol(dataset, config.seed, config.folds, config.test_share, copies)
        return Arranged(inspection, protocol, np.asarray(protocol.parts))
    shares = kept.shares_of(config.folds, config.test_share)
    parts, notes = kept.completed(dataset, copies, stated, chosen, shares, config.seed)
    if not is_ours and (own != NEW).any():
        leaks = (parts != own)[own != NEW].any()
        notes = [say.given_folds_leak() if leaks else say.given_folds_used()]
        parts = np.where(own == NEW, parts, own)
    protocol = of_parts(dataset.split("train"), parts, config.folds, notes, chosen)
    protocol.notes.extend(data_notes(dataset, protocol))
    return Arranged(inspection, protocol, parts)
