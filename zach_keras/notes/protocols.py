"""Notes on how a run's images were split, and on what its models learned from."""

from collections.abc import Sequence

from ..errors import arg, counted
from .note import Note, Severity


def patients_unknown() -> Note:
    return Note(
        "patients_unknown",
        "The patients are unknown, so one may have been both trained and tested on.",
        "If so, the scores are too high. If a patient has several images, the intervals are too "
        f"narrow. Name the patients with {arg('group_by')}.",
        severity=Severity.CAUTION,
    )


def patients_tested(count: int) -> Note:
    return Note("patients_tested", f"The scores come from {counted(count, 'patient')}.")


def few_patients_tested(count: int) -> Note:
    return Note(
        "few_patients_tested",
        f"Only {counted(count, 'patient')} {'was' if count == 1 else 'were'} tested, so the scores "
        "say little about others.",
        f"Check that the patients were read correctly, or test them all with {arg('folds', 5)}.",
        severity=Severity.WARNING,
    )


def given_folds_used() -> Note:
    return Note("given_folds_used", "The data's own folds were used.")


def given_folds_leak() -> Note:
    return Note(
        "given_folds_leak",
        "The data's own folds share patients or copies, which flatters the scores.",
        severity=Severity.WARNING,
    )


def given_folds_unused(count: int) -> Note:
    return Note(
        "given_folds_unused",
        "The data's own folds were not used.",
        f"To use them, give {arg('folds', count)}.",
    )


def _copies(identical_only: bool) -> str:
    return "identical images" if identical_only else "copies"


def copies_kept_together(identical_only: bool) -> Note:
    summary = f"All {_copies(identical_only)} were kept on one side of each split."
    return Note("copies_kept_together", summary)


def copies_not_kept_together(identical_only: bool) -> Note:
    return Note(
        "copies_not_kept_together",
        f"There are too many {_copies(identical_only)} to keep them on one side of a split.",
        severity=Severity.WARNING,
    )


def saved_model_saw_all(part: str) -> Note:
    """`part` is "fold" or "site"."""
    return Note(
        "saved_model_saw_all",
        f"The saved model was trained on all the {part}s.",
        f"Each {part} was scored by a model that was trained and calibrated without it.",
    )


def validation_trained_on() -> Note:
    return Note(
        "validation_trained_on", "The validation images are trained on, so they set no threshold."
    )


def unlabelled_left_out(names: Sequence[str], relation: str, role: str) -> Note:
    """`relation` is "images" for copies, "patients" or "cases". `role` names the held-out part."""
    reason = f"{'copies ' * (relation == 'images')}of {role} {relation}"
    summary = f"Left out {counted(len(names), 'unlabelled image')}: {reason}."
    return Note("unlabelled_left_out", summary, items=names)


def unlabelled_trained_on(count: int) -> Note:
    summary = f"The model also learned from {counted(count, 'unlabelled image')}."
    return Note("unlabelled_trained_on", summary)


def unlabelled_without_site(count: int, column: str) -> Note:
    return Note(
        "unlabelled_without_site",
        f"The site of {counted(count, 'unlabelled image')} is unknown, so a model may have "
        "learned from the site that it was tested at.",
        f"List them in a table with the column {column}.",
        severity=Severity.WARNING,
    )


def ancestor_unrecorded(use: str) -> Note:
    """`use` is a value of `inference.seen.USES`."""
    return Note(
        "ancestor_unrecorded",
        f"If any tested images {use}, the scores flatter the model.",
        severity=Severity.CAUTION,
    )


def training_unrecorded() -> Note:
    return Note(
        "training_unrecorded",
        "If the model was trained on any of these images, the scores flatter it.",
        severity=Severity.CAUTION,
    )


def about_earlier_model(note: Note) -> Note:
    """What would be a warning in `predict` is expected when a model is fine-tuned."""
    return Note("about_earlier_model", f"For the earlier model: {note.summary}", items=note.items)


def covariate_gives_label_away(header: str, area: float) -> Note:
    return Note(
        "covariate_gives_label_away",
        f"The covariate {header} gives the label away.",
        f"Alone, it has a ROC-AUC of {area:.2f}. Check that it is known before the diagnosis is.",
        severity=Severity.WARNING,
    )


def splits_merged() -> Note:
    return Note(
        "splits_merged", "The data's own splits were merged, since sites are left out instead."
    )


def shared_with_site(site: str, count: int, noun: str) -> Note:
    return Note(
        "shared_with_site",
        f"With the site {site!r} left out, so were {counted(count, noun)} from other sites.",
        "They belong to its patients, or are copies of its images.",
    )


def site_with_one_class(site: str, name: str) -> Note:
    return Note(
        "site_with_one_class",
        f"The site {site!r} has only one label, {name!r}.",
        "Scores that compare classes, such as the ROC-AUC, are undefined there, so their mean "
        "over sites leaves it out. A model trained on it may take its look for that label.",
        severity=Severity.WARNING,
    )


def covariate_apart_at_site(header: str, site: str) -> Note:
    return Note(
        "covariate_apart_at_site",
        f"The values of {header} at the site {site!r} hardly overlap those of the other sites.",
        "Check that all the sites use one unit.",
        severity=Severity.WARNING,
    )
