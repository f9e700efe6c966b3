"""Which images a training run learns from, and which it is judged on."""

import dataclasses

import numpy as np

from ..data import splitting
from ..data.copies import duplicate_notes, keeping_copies_together
from ..data.dataset import Dataset, Split
from ..data.stores import for_random_access
from ..errors import InputError

_IMBALANCE = 3


@dataclasses.dataclass(frozen=True, eq=False)
class Stage:
    """One fit. It predicts `rows` of the tested images, and `watch` gives its learning curves."""

    train: Split
    rows: np.ndarray
    watch: Split | None


@dataclasses.dataclass(frozen=True, eq=False)
class Protocol:
    """The fits of a run. The last one's model is saved; together they predict all of `tested`."""

    stages: list[Stage]
    tested: Split
    method: str
    watched: str
    notes: list[str]


def make_protocol(dataset: Dataset, seed: int, folds: int | None, test_share: float) -> Protocol:
    dataset.require_single_label()
    whole, names = dataset.split("train"), dataset.class_names
    given = dataset.test or dataset.val
    if given and folds:
        raise InputError(f"{dataset.name} has splits of its own. Leave out --folds, or merge them.")
    if given:
        protocol = _given(dataset, given)
    else:
        whole = dataclasses.replace(whole, images=for_random_access(whole.images))
        protocol = _drawn(whole, names, seed, folds, test_share)
    counts = np.bincount(whole.labels)
    if counts.max() >= _IMBALANCE * counts.min():
        protocol.notes.append(
            f"The classes are imbalanced: from {counts.min()} to {counts.max()} images. "
            "Judge by macro-F1 or balanced accuracy, not by accuracy."
        )
    return protocol


def _given(dataset: Dataset, tested: Split) -> Protocol:
    splits, train = dict(dataset.splits()), dataset.split("train")
    splitting.check_classes(dataclasses.replace(train, groups=None), dataset.class_names)
    sides: dict[str, list[str]] = {}
    for name, split in splits.items():
        for group in () if split.groups is None else set(split.groups):
            sides.setdefault(str(group), []).append(name)
    if shared := sorted(group for group, where in sides.items() if len(where) > 1):
        raise InputError(
            f"{len(shared)} groups are in several of the given splits, such as {shared[0]!r} in "
            f"{' and '.join(sides[shared[0]])}. Keep each in one, or merge the splits."
        )
    name = "test" if dataset.test else "val"
    return Protocol(
        [Stage(train, np.arange(len(tested)), dataset.val)],
        tested,
        f"the {len(tested)} images of the {name} split",
        "validation split",
        duplicate_notes(splits, dataset.class_names),
    )


def _drawn(
    whole: Split, names: tuple[str, ...], seed: int, folds: int | None, test_share: float
) -> Protocol:
    def draw(split: Split) -> list[splitting.Rows]:
        if folds is None:
            return [splitting.hold_out(split, names, seed, test_share)]
        return splitting.folds(split, names, folds, seed)

    pairs, notes = draw(whole), []
    if (joined := keeping_copies_together(whole)) is not whole:
        try:
            pairs = draw(joined)
            notes.append("Identical images were kept on one side of each split.")
        except InputError:
            notes.append("There are too many identical images to keep them on one side of a split.")
    grouped = "" if whole.groups is None else ", split by group"
    if folds is None:
        train, test = map(whole.take, pairs[0])
        notes = duplicate_notes({"train": train, "test": test}, names) + notes
        method = f"{len(test)} held-out images{grouped}"
        return Protocol([Stage(train, np.arange(len(test)), test)], test, method, "held out", notes)
    stages = [Stage(whole.take(train), test, whole.take(test)) for train, test in pairs]
    stages.append(Stage(whole, np.arange(0), None))
    notes = duplicate_notes({"all": whole}, names) + notes
    notes.append("The saved model was trained on all the images. The folds' models were scored.")
    method = f"{len(whole)} images, out of fold in {folds} folds{grouped}"
    return Protocol(stages, whole, method, "held-out fold", notes)
