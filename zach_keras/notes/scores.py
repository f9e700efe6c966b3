"""Notes on what a run's scores, or a comparison of runs, can show."""

from collections.abc import Sequence

from ..errors import abbreviated, arg, counted
from .note import Note, Severity


def baseline_not_beaten(linear_model: str) -> Note:
    return Note(
        "baseline_not_beaten",
        f"The model does not beat {linear_model} on pixels.",
        severity=Severity.WARNING,
    )


def class_barely_tested(name: str, count: int, noun: str, has_folds: bool) -> Note:
    advice = "Add images." if has_folds else f"Add images, or test all with {arg('folds', 5)}."
    return Note(
        "class_barely_tested",
        f"The class {name!r} was tested on only {counted(count, noun)}, so little is known of it.",
        advice,
        severity=Severity.WARNING,
    )


def test_sets_differ(shared: int, counts: Sequence[int]) -> Note:
    return Note(
        "test_sets_differ",
        f"The runs were tested on different images, so all are scored on the {shared:,} that they "
        "share.",
        f"Their own test sets have {abbreviated(counts)} images. To keep one test set from run to "
        f"run, train with {arg('after', 'RUN')}.",
        severity=Severity.CAUTION,
    )


def labels_differ(names: Sequence[str], shared: int, newest: str) -> Note:
    return Note(
        "labels_differ",
        f"The runs' labels differ for {len(names):,} of the {shared:,} shared test images.",
        f"All are scored against the newest labels, those of {newest}. If labels were corrected "
        "only where a model disagreed, that flatters the model.",
        names,
        Severity.CAUTION,
    )


def labels_agree(shared: int) -> Note:
    return Note("labels_agree", f"None of the {shared:,} shared test images has changed its label.")


def scored_within_sites(count: int) -> Note:
    return Note(
        "scored_within_sites",
        f"Each score is the mean of those within the {count} sites, weighted by their size.",
        "It describes these two sites, and not sites in general." if count == 2 else "",
    )


def reader_skipped(reader: str, count: int) -> Note:
    summary = f"Left out {counted(count, 'image')} that the reader {reader} did not read."
    return Note("reader_skipped", summary, severity=Severity.CAUTION)


def reader_cut_named(reader: str, cut: str, specificity: float) -> Note:
    return Note(
        "reader_cut_named",
        f"The reader's call is positive at {reader} {cut}, with a specificity of "
        f"{specificity:.3f}.",
    )


def reader_cut_chosen(reader: str, cut: str, specificity: float) -> Note:
    return Note(
        "reader_cut_chosen",
        f"The cut {reader} ≥ {cut} was chosen after the fact, which flatters the reader.",
        f"It is their best on these images, with a specificity of {specificity:.3f}. Name a cut "
        f"beforehand, as in {arg('reader', f'{reader}>={cut}')}.",
        severity=Severity.CAUTION,
    )


def reader_reversed(reader: str) -> Note:
    return Note(
        "reader_reversed",
        f"The grades of the reader {reader} go against the positive class here.",
        f"If lower grades are worse, name a cut, as in {arg('reader', f'{reader}<=2')}.",
        severity=Severity.WARNING,
    )
