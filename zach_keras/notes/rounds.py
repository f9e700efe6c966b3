"""Notes on a run that follows an earlier one, and on the review between the two."""

from collections.abc import Sequence

from ..errors import arg, counted
from .note import Note, Severity


def split_kept(tested_again: int, new: int, new_tested: int, noun: str) -> Note:
    added = f"Of {counted(new, f'new {noun}')}, {new_tested:,} joined them."
    return Note(
        "split_kept",
        f"The earlier run's split was kept, with its {counted(tested_again, f'test {noun}')}.",
        added if new else "The seed does not change it.",
    )


def split_drawn_anew(argument: str) -> Note:
    return Note(
        "split_drawn_anew",
        f"The earlier run's split was not kept, since {arg(argument)} asks for another.",
        "The two runs are therefore tested on different images.",
        severity=Severity.CAUTION,
    )


def split_changed(names: Sequence[str], noun: str) -> Note:
    return Note(
        "split_changed",
        f"The data's own split moves {counted(len(names), noun)} from where the earlier run had "
        "them.",
        "The data's split was used, so the two runs' scores are not comparable.",
        names,
        Severity.CAUTION,
    )


def earlier_run_unreadable() -> Note:
    return Note(
        "earlier_run_unreadable",
        "The split of the run that this one replaces could not be read, so a new one was drawn.",
        severity=Severity.CAUTION,
    )


def moved_with_twin(names: Sequence[str], noun: str) -> Note:
    return Note(
        "moved_with_twin",
        f"{counted(len(names), noun).capitalize()} moved to another part of the split.",
        "They now share a patient, or a copy, with that part.",
        names,
        Severity.CAUTION,
    )


def chosen_not_tested(count: int, noun: str) -> Note:
    return Note(
        "chosen_not_tested",
        f"{counted(count, noun).capitalize()} that review chose as hard went to training only.",
        "Testing on them would lower the score as the model improves.",
    )


def chosen_of_tested_patients(names: Sequence[str], noun: str) -> Note:
    return Note(
        "chosen_of_tested_patients",
        f"Left out {counted(len(names), noun)} that review chose as hard, of held-out patients.",
        "Training on them would raise the score unfairly, and testing on them would lower it.",
        names,
        Severity.CAUTION,
    )


def test_labels_corrected(changes: Sequence[str], tested: int) -> Note:
    verb = "was" if len(changes) == 1 else "were"
    return Note(
        "test_labels_corrected",
        f"{counted(len(changes), 'test label')} of {tested:,} {verb} corrected.",
        "Correcting only the labels that a model disputes flatters it. State this with the scores.",
        changes,
        Severity.WARNING,
    )


def test_images_removed(names: Sequence[str], noun: str) -> Note:
    verb = "is" if len(names) == 1 else "are"
    return Note(
        "test_images_removed",
        f"{counted(len(names), f'earlier test {noun}')} {verb} no longer in the labelled data.",
        "Removing the ones that a model gets wrong flatters it. State this with the scores.",
        names,
        Severity.WARNING,
    )


def not_offered(names: Sequence[str], reason: str, noun: str) -> Note:
    """`reason` is "blank", "copy" or "held out"."""
    reasons = {
        "blank": "blank",
        "copy": "copied from a labelled one, or from one that is higher in the list",
        "held out": "of a held-out patient or split, so not to be trained on",
    }
    summary = f"Passed over {counted(len(names), f'unlabelled {noun}')}: {reasons[reason]}."
    return Note("not_offered", summary, items=names)


def offer_unrecorded() -> Note:
    return Note(
        "offer_unrecorded",
        "The run's folder cannot be written, so it does not record which images were offered.",
        "Copy the column chosen_by along with any label from next.csv, or they may be tested on.",
        severity=Severity.WARNING,
    )
