"""Which images a training run learns from, and which it is judged on."""

import dataclasses
from collections.abc import Callable, Sequence

import numpy as np

from ..data import splitting
from ..data.copies.search import Copies
from ..data.dataset import Dataset, Split
from ..errors import InputError, arg
from ..inputs.stores import for_random_access
from ..notes import Note
from ..notes import protocols as say

FEW_PATIENTS = 15


@dataclasses.dataclass(frozen=True, eq=False)
class Fold:
    """One fit. It predicts `rows` of the tested images, and `watch` gives its learning curves."""

    train: Split
    rows: np.ndarray
    watch: Split | None


@dataclasses.dataclass(frozen=True, eq=False)
class EvaluationProtocol:
    """The fits of a run. The last one's model is saved; together they predict all of `tested`.

    Attributes:
        folds: The fits.
        tested: The images that are scored.
        method: Which images those are, in words.
        watched: What the training curves call the images that they follow.
        notes: What a reader should know about the split.
        sites: The site of each tested image, or None unless each site is left out in turn.
        parts: For a split that was drawn, the fold of each of the data's rows; see `of_parts`.
    """

    folds: list[Fold]
    tested: Split
    method: str
    watched: str
    notes: list[Note]
    sites: np.ndarray | None = None
    parts: np.ndarray | None = None

    def with_images(self, change: Callable[[Split], Split]) -> "EvaluationProtocol":
        """Change the images of each split, and drop the training curves and any fit on all."""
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
    protocol.notes.extend(data_notes(dataset, protocol))
    return protocol


def data_notes(dataset: Dataset, protocol: EvaluationProtocol) -> list[Note]:
    """Say what a reader should know of the training labels and of the tested patients."""
    whole = dataset.split("train")
    notes = dataset.target.training_notes(whole.labels, whole.kind.name)
    return [*notes, *patient_notes(protocol.tested)]


def patient_notes(tested: Split) -> list[Note]:
    if tested.groups is None or not tested.has_patients:
        return [say.patients_unknown()]
    count = len(set(tested.groups))
    return [say.patients_tested(count) if count >= FEW_PATIENTS else say.few_patients_tested(count)]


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


def fold_names(cells: np.ndarray) -> list[str]:
    """List the folds that a column names, with 10 after 9."""
    return sorted(set(cells) - {""}, key=lambda name: (len(name), name))


def _draw_apart(
    whole: Split, copies: Copies, names: Sequence[str], seed: int, folds: int | None, share: float
) -> tuple[list[splitting.Rows], list[Note]]:
    """Draw folds or a hold-out. Each patient stays on one side, and so do copies if they can."""
    given = np.asarray(whole.columns.get("fold", []), str)
    given_folds = fold_names(given)
    if len(given_folds) == folds and "" not in given:
        pairs = [
            (np.flatnonzero(given != fold), np.flatnonzero(given == fold)) for fold in given_folds
        ]
        units, notes = copies.joined("train").groups, [say.given_folds_used()]
        if units is not None and any(set(units[train]) & set(units[test]) for train, test in pairs):
            notes.append(say.given_folds_leak())
        return pairs, notes
    notes = [say.given_folds_unused(len(given_folds))] if 1 < len(given_folds) != folds else []

    def draw(split: Split) -> list[splitting.Rows]:
        if folds is None:
            return [splitting.hold_out(split, names, seed, share)]
        return splitting.folds(split, names, folds, seed)

    pairs = draw(whole)
    for identical_only in (False, True):
        joined = copies.joined("train", identical_only)
        if joined is copies.splits["train"]:
            break
        try:
            return draw(joined), [*notes, say.copies_kept_together(identical_only)]
        except InputError:
            notes.append(say.copies_not_kept_together(identical_only))
    return pairs, notes


def drawn(
    whole: Split,
    names: Sequence[str],
    seed: int,
    folds: int | None,
    test_share: float = 0.2,
    copies: Copies | None = None,
) -> EvaluationProtocol:
    """Draw a hold-out; or draw folds, and add a last fit on all the images."""
    whole = _for_folds(whole)
    copies = copies or Copies.find({"train": whole})
    pairs, notes = _draw_apart(whole, copies, names, seed, folds, test_share)
    parts = np.zeros(len(whole), int)
    for number, (_, test) in enumerate(pairs, 1):
        parts[test] = number
    return of_parts(whole, parts, folds, notes, np.zeros(len(whole), bool))


def _for_folds(whole: Split) -> Split:
    """Make each row quick to read, and give it a name that stays when rows are taken."""
    paths = np.array(whole.names(), object)
    return dataclasses.replace(whole, images=for_random_access(whole.images), paths=paths)


def of_parts(
    whole: Split, parts: np.ndarray, folds: int | None, notes: list[Note], untested: np.ndarray
) -> EvaluationProtocol:
    """Make the protocol of a hold-out, or of folds and a last fit on all the images.

    Args:
        whole: The images.
        parts: Each row's fold, from 1. A hold-out is one fold, and part 0 is always trained on.
        folds: The number of folds, or None for a hold-out.
        notes: What a reader should know about the parts.
        untested: The rows that are held out with their fold, but not scored.
    """
    whole, is_tested = _for_folds(whole), (parts > 0) & ~untested
    tested = whole if is_tested.all() else whole.take(np.flatnonzero(is_tested))
    grouped = "" if whole.groups is None else ", split by row"
    grouped = ", split by patient" if whole.has_patients else grouped
    if folds is None:
        fit = Fold(whole.take(np.flatnonzero(parts == 0)), np.arange(len(tested)), tested)
        method = f"{len(tested)} held-out {whole.kind.name}s{grouped}"
        return EvaluationProtocol([fit], tested, method, "held out", notes, parts=parts)
    fits = []
    for fold in range(1, folds + 1):
        rows = np.flatnonzero(parts[is_tested] == fold)
        fits.append(Fold(whole.take(np.flatnonzero(parts != fold)), rows, tested.take(rows)))
    fits.append(Fold(whole, np.arange(0), None))
    notes = [*notes, say.saved_model_saw_all("fold")]
    method = f"{len(tested)} {whole.kind.name}s, out of fold in {folds} folds{grouped}"
    return EvaluationProtocol(fits, tested, method, "held-out fold", notes, parts=parts)
