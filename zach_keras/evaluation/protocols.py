"""Which images a training run learns from, and which it is judged on."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ..data import splitting
from ..data.copies.search import Copies
from ..data.covariates import header_in
from ..data.dataset import Dataset, Split
from ..errors import InputError, arg, counted, listed
from ..inputs.stores import for_random_access
from ..tasks import Task
from ..text import spelling_key

FEW_PATIENTS = 15
MOST_SITES = 30


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """One fit. It predicts `rows` of the tested images, and `watch` gives its learning curves."""

    train: Split
    rows: np.ndarray
    watch: Split | None


@dataclasses.dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    """The fits of a run. The last one's model is saved; together they predict all of `tested`."""

    folds: list[Fold]
    tested: Split
    method: str
    watched: str
    notes: list[str]

    def with_images(self, change: Callable[[Split], Split]) -> "EvaluationProtocol":
        """The same splits of changed images, without learning curves or a last fit on all."""
        folds = [Fold(change(f.train), f.rows, None) for f in self.folds if len(f.rows)]
        return dataclasses.replace(self, folds=folds, tested=change(self.tested))


def make_protocol(
    dataset: Dataset, seed: int, folds: int | None, test_share: float, copies: Copies | None = None
) -> EvaluationProtocol:
    whole, names = dataset.split("train"), dataset.class_names
    given = dataset.test or dataset.val
    if given and folds:
        raise InputError(
            f"{dataset.name} has splits of its own. Leave out {arg('folds')}, or merge them."
        )
    if given:
        protocol = _given(dataset, given)
    else:
        protocol = drawn(whole, names, seed, folds, test_share, copies)
    protocol.notes.extend(dataset.target.training_notes(whole.labels, whole.kind.name))
    protocol.notes.extend(patient_notes(protocol.tested))
    return protocol


def patient_notes(tested: Split) -> list[str]:
    if tested.groups is None or not tested.has_patients:
        return [
            "The patients are unknown. The intervals are too narrow if one has several images, and "
            f"the scores too high if one was also trained on. Name them with {arg('group_by')}."
        ]
    count = len(set(tested.groups))
    note = f"The scores come from {counted(count, 'patient')}."
    if count >= FEW_PATIENTS:
        return [note]
    return [
        f"Warning: only {counted(count, 'patient')} {'was' if count == 1 else 'were'} tested, "
        "so the scores say little about others. Check that the patients were read rightly, "
        f"or test them all with {arg('folds', 5)}."
    ]


def _given(dataset: Dataset, tested: Split) -> EvaluationProtocol:
    train, tested = dataset.split("train"), dataclasses.replace(tested)
    splitting.check_classes(dataclasses.replace(train, groups=None), dataset.class_names)
    name = "test" if dataset.test else "val"
    return EvaluationProtocol(
        [Fold(train, np.arange(len(tested)), dataset.val)],
        tested,
        f"the {len(tested)} {tested.kind.name}s of the {name} split",
        "validation split",
        [],
    )


def _draw_apart(
    whole: Split, copies: Copies, names: Sequence[str], seed: int, folds: int | None, share: float
) -> tuple[list[splitting.Rows], list[str]]:
    """Folds, or one hold-out, that keep each patient on one side, and copies too if they can."""
    given = whole.columns.get("fold", np.array([]))
    if len(given_folds := np.unique(given)) == folds:
        pairs = [
            (np.flatnonzero(given != fold), np.flatnonzero(given == fold)) for fold in given_folds
        ]
        units, notes = copies.joined("train").groups, ["The data's own folds were used."]
        if units is not None and any(set(units[train]) & set(units[test]) for train, test in pairs):
            notes.append(
                "Warning: those folds share patients or copies, which flatters the scores."
            )
        return pairs, notes
    notes = (
        [f"The data's own folds were not used; {arg('folds', len(given_folds))} would."]
        if given_folds[1:].size
        else []
    )

    def draw(split: Split) -> list[splitting.Rows]:
        if folds is None:
            return [splitting.hold_out(split, names, seed, share)]
        return splitting.folds(split, names, folds, seed)

    pairs = draw(whole)
    for identical_only, kind in ((False, "copies"), (True, "identical images")):
        if (joined := copies.joined("train", identical_only)) is copies.splits["train"]:
            break
        try:
            return draw(joined), [*notes, f"All {kind} were kept on one side of each split."]
        except InputError:
            notes.append(f"Warning: there are too many {kind} to keep them on one side of a split.")
    return pairs, notes


def drawn(
    whole: Split,
    names: Sequence[str],
    seed: int,
    folds: int | None,
    test_share: float = 0.2,
    copies: Copies | None = None,
) -> EvaluationProtocol:
    """A hold-out; or folds, and then a fit on all the images."""
    paths = np.array(whole.names(), object)
    whole = dataclasses.replace(whole, images=for_random_access(whole.images), paths=paths)
    copies = copies or Copies.find({"train": whole})
    pairs, notes = _draw_apart(whole, copies, names, seed, folds, test_share)
    grouped = "" if whole.groups is None else ", split by row"
    grouped = ", split by patient" if whole.has_patients else grouped
    if folds is None:
        train, test = map(whole.take, pairs[0])
        method = f"{len(test)} held-out {whole.kind.name}s{grouped}"
        return EvaluationProtocol(
            [Fold(train, np.arange(len(test)), test)], test, method, "held out", notes
        )
    fits = [Fold(whole.take(train), test, whole.take(test)) for train, test in pairs]
    fits.append(Fold(whole, np.arange(0), None))
    notes.append("The saved model was trained on all the images. The folds' models were scored.")
    method = f"{len(whole)} {whole.kind.name}s, out of fold in {folds} folds{grouped}"
    return EvaluationProtocol(fits, whole, method, "held-out fold", notes)


def sites_of(split: Split, column: str) -> np.ndarray:
    """Each image's site, in its first spelling."""
    cells = pd.Series(split.columns[header_in(split.columns, column, arg("site"))]).astype(str)
    if blank := list(itertools.compress(split.names(), cells.str.strip() == "")):
        raise InputError(
            listed(f"{counted(len(blank), 'image')} have no site under {column}.", blank, 10)
        )
    sites = cells.groupby(cells.map(spelling_key)).transform("first").to_numpy(object)
    if not 1 < (count := len(set(sites))) <= MOST_SITES:
        raise InputError(f"{arg('site')} takes 2 to {MOST_SITES} sites, and {column} has {count}.")
    return sites


def leave_each_site_out(whole: Split, task: Task, sites: np.ndarray) -> EvaluationProtocol:
    """And then a fit on all. No fit learns from a patient or a copy that its left-out site has."""
    whole = dataclasses.replace(whole, paths=np.array(whole.names(), object))
    units, fits, notes = Copies.find({"train": whole}).joined("train").groups, [], []
    for site in sorted(set(sites)):
        is_shared = np.isin(units, units[sites == site]) if units is not None else sites == site
        train, rows = whole.take(np.flatnonzero(~is_shared)), np.flatnonzero(sites == site)
        try:
            task.check_labels(train.labels)
        except InputError as error:
            raise InputError(f"With the site {site!r} left out: {error}") from error
        if count := int(is_shared.sum() - len(rows)):
            notes.append(
                f"With {site!r} left out, so were {counted(count, whole.kind.name)} of its "
                "patients, "
                "or copies of its images, at other sites."
            )
        fits.append(Fold(train, rows, whole.take(rows)))
    notes += ["The saved model was trained on all the sites.", *patient_notes(whole)]
    method = f"{len(whole)} {whole.kind.name}s, each with its site left out of training"
    last = Fold(whole, np.arange(0), None)
    return EvaluationProtocol([*fits, last], whole, method, "left-out site", notes)
