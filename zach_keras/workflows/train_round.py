"""One round of labelling: a run keeps the split of the run before it, and says what has changed."""

import dataclasses
from pathlib import Path

import numpy as np

from ..data.dataset import Dataset
from ..data.kept_splits import NEW, TRAINING
from ..data.summary import Inspection
from ..errors import InputError, arg, counted, listed
from ..evaluation import kept_protocols as kept
from ..evaluation.protocols import EvaluationProtocol
from ..files import digest
from ..notes import Note
from ..notes import rounds as say
from ..runs.earlier_run import EarlierRun, Recognised, differ
from ..runs.ledger import Ledger
from ..sources.manifest import Item
from ..sources.reading import is_none
from .train_config import TrainConfig
from .train_split import arranged, own_parts


@dataclasses.dataclass(frozen=True, eq=False)
class Round:
    """A run's data and protocol, and what it leaves for the next round.

    Attributes:
        config: The arguments, with the folds, sites or test share that the earlier run had.
        inspection: The data, in the splits that are used.
        protocol: The fits, with notes on what was kept and what has changed.
        ledger: The data's rows in their first order, and then the earlier rows that are gone.
        items: The manifest's items behind each of those first rows.
        offered: The images that `review` has offered so far.
        is_imposed: Whether the split depends on more than the data and the arguments.
    """

    config: TrainConfig
    inspection: Inspection
    protocol: EvaluationProtocol
    ledger: Ledger
    items: list[tuple[Item, ...]]
    offered: Ledger | None
    is_imposed: bool

    @property
    def split_digest(self) -> str:
        """A short name for the parts of the data's rows, and for which of them may be tested."""
        return digest(self.ledger.table[["part", "chosen"]][: len(self.items)].to_dict("list"))


def earlier_run(config: TrainConfig) -> tuple[EarlierRun | None, list[Note]]:
    """Open the run that `after` names, or else the run that this one will replace."""
    if config.after is not None:
        return EarlierRun.open(config.after), []
    if not Path(config.out, "run.json").is_file():
        return None, []
    try:
        return EarlierRun.open(config.out), []
    except InputError:
        return None, [say.earlier_run_unreadable()]


def next_round(config: TrainConfig, dataset: Dataset, earlier: EarlierRun | None) -> Round:
    """Split the data as the earlier run did, if there is one and it was of the same data."""
    rows = Ledger.of([split for _, split in dataset.splits()], dataset.target)
    chosen = kept.marked_as_chosen(dataset)
    found = _recognised(config, earlier, rows, dataset) if earlier else None
    if earlier:
        chosen |= earlier.chosen_among(rows, found)
    if not (earlier and found):
        return _with_new_split(config, dataset, rows.assign(chosen=chosen), earlier)
    rows = rows.assign(chosen=chosen, first_label=found.first_labels)
    config = inheriting(config, earlier)
    dataset, known = _without_repeated_split(dataset, earlier, found)
    if reason := _reason_for_new_split(config, dataset, earlier, found, rows):
        return _with_new_split(config, dataset, rows, earlier, reason)

    inspection, protocol, parts = arranged(config, dataset, known, chosen, earlier.drew_its_split)
    rows, noun = rows.assign(part=parts), dataset.kind.name
    gone = earlier.ledger.take(earlier.ledger.unpaired(found.entries))
    earlier_decides = NEW in own_parts(config, dataset) or bool(
        config.folds and earlier.drew_its_split
    )
    protocol.notes.extend(
        _notes_on_kept_split(config, rows, found, noun) if earlier_decides else ()
    )
    protocol.notes.extend(_notes_on_labels(config, rows, noun))
    if removed := gone.table.name[_is_tested(config, gone)].tolist():
        protocol.notes.append(say.test_images_removed(removed, noun))
    ledger = Ledger.joined([rows, gone])
    is_imposed = earlier_decides or bool(chosen.any())
    return Round(config, inspection, protocol, ledger, _items(dataset), earlier.offered, is_imposed)


def _with_new_split(
    config: TrainConfig, dataset: Dataset, rows: Ledger, earlier: EarlierRun | None, *notes: Note
) -> Round:
    chosen, unknown = rows.table.chosen.to_numpy(), np.full(len(rows), NEW)
    inspection, protocol, parts = arranged(config, dataset, unknown, chosen, is_ours=False)
    rows, offered = rows.assign(part=parts), earlier.offered if earlier else None
    protocol.notes.extend([*notes, *_notes_on_labels(config, rows, dataset.kind.name)])
    return Round(config, inspection, protocol, rows, _items(dataset), offered, bool(chosen.any()))


def _items(dataset: Dataset) -> list[tuple[Item, ...]]:
    return [items for _, split in dataset.splits() for items in split.listed_items]


def _recognised(
    config: TrainConfig, earlier: EarlierRun, rows: Ledger, dataset: Dataset
) -> Recognised | None:
    """Look the data up in the earlier run. None means that the run was of other data."""
    found = earlier.recognised(rows, dataset)
    if config.after is None:
        return found if found.is_same_data else None
    if (found.known == NEW).all():
        raise InputError(
            f"The data shares no image and no patient with the run in {earlier.folder}. Give the "
            f"earlier labels together with the new ones, or leave out {arg('after')}."
        )
    return found


def inheriting(config: TrainConfig, earlier: EarlierRun) -> TrainConfig:
    """Take the earlier run's way of testing, where the arguments ask for none of their own."""
    if config.test_share != TrainConfig.test_share:
        return config
    config = dataclasses.replace(config, test_share=earlier.test_share)
    # A command that replaces a run, and leaves out its folds, no longer wants them.
    if config.after is None or config.folds or config.site:
        return config
    return dataclasses.replace(config, folds=earlier.folds, site=earlier.site)


def _without_repeated_split(
    dataset: Dataset, earlier: EarlierRun, found: Recognised
) -> tuple[Dataset, np.ndarray]:
    """Merge splits that only repeat what the earlier run drew, as those of its manifest do.

    They are ours to keep whole by patient, and do not stand in the way of folds. Also return each
    row's known part. A split that is stated for a new patient counts as known.
    """
    own = kept.own_splits(dataset)
    drew_hold_out = earlier.drew_its_split and not (earlier.folds or earlier.site)
    agrees = not _moved(own, found).any() and kept.VALIDATION not in own
    if not (kept.has_own_splits(dataset) and drew_hold_out and agrees):
        return dataset, found.known
    return dataset.merged(), np.where(found.known == NEW, own, found.known)


def _moved(parts: np.ndarray, found: Recognised) -> np.ndarray:
    """Mark the rows whose part differs from the one that the earlier run gave them."""
    return (parts != NEW) & (found.parts != NEW) & (parts != found.parts)


def _reason_for_new_split(
    config: TrainConfig, dataset: Dataset, earlier: EarlierRun, found: Recognised, rows: Ledger
) -> Note | None:
    """Say why the earlier split cannot be kept, unless it can."""
    is_drawn = not (config.folds or config.site or kept.has_own_splits(dataset))
    drops_splits = is_none(config.load_options.get("split_column")) and config.after is None
    differences = {
        "site": config.site != earlier.site,
        "folds": config.folds != earlier.folds,
        "test_share": config.test_share != earlier.test_share and is_drawn,
        "split_column": drops_splits and not earlier.drew_its_split,
    }
    if config.after is not None and earlier.folds and kept.has_own_splits(dataset):
        raise InputError(
            f"The data has splits of its own, and the run in {earlier.folder} had folds. Keep "
            f"those with {arg('split_column', 'none')}, or leave out {arg('after')}."
        )
    if any(differences.values()):
        return say.split_drawn_anew(next(name for name, differs in differences.items() if differs))
    moved = rows.table.name[_moved(own_parts(config, dataset), found)].tolist()
    if moved and config.after is not None:
        fix = "remove its column fold" if config.folds else f"give {arg('split_column', 'none')}"
        heading = (
            f"The data's own split moves {counted(len(moved), dataset.kind.name)} from where the "
            f"run in {earlier.folder} had them. To keep that run's split, {fix}. To use the "
            f"data's, leave out {arg('after')}."
        )
        raise InputError(listed(heading, moved, 5))
    return say.split_changed(moved, dataset.kind.name) if moved else None


def _is_tested(config: TrainConfig, ledger: Ledger) -> np.ndarray:
    parts = ledger.table.part
    in_tested_part = parts > TRAINING if config.folds else parts == kept.TESTED
    return (in_tested_part & ~ledger.table.chosen).to_numpy()


def _notes_on_kept_split(
    config: TrainConfig, ledger: Ledger, found: Recognised, noun: str
) -> list[Note]:
    tested, is_new, table = _is_tested(config, ledger), found.parts == NEW, ledger.table
    notes = [say.split_kept(sum(tested & ~is_new), sum(is_new), sum(tested & is_new), noun)]
    if moved := table.name[_moved(table.part.to_numpy(), found)].tolist():
        notes.append(say.moved_with_twin(moved, noun))
    return notes


def _notes_on_labels(config: TrainConfig, ledger: Ledger, noun: str) -> list[Note]:
    """Report the tested labels that have changed, and what became of the chosen images."""
    table, notes = ledger.table, []
    tested = table[_is_tested(config, ledger)]
    corrected = tested[differ(tested.first_label, tested.label)]
    if len(corrected):
        changes = [
            f"{name}: from {old or 'no finding'} to {new or 'no finding'}"
            for name, old, new in corrected[["name", "first_label", "label"]].to_numpy()
        ]
        notes.append(say.test_labels_corrected(changes, len(tested)))
    # Among several fits, a chosen image is trained on by all that do not test its patient.
    is_left_out = table.chosen & (table.part > TRAINING) & (not (config.folds or config.site))
    if trained := int((table.chosen & ~is_left_out).sum()):
        notes.append(say.chosen_not_tested(trained, noun))
    if is_left_out.any():
        notes.append(say.chosen_of_tested_patients(table.name[is_left_out].tolist(), noun))
    return notes
