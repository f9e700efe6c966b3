"""Notes on an export."""

from pathlib import Path

from ..errors import arg
from .note import Note, Severity


def unnumbered_folder(name: str) -> Note:
    return Note(
        "unnumbered_folder",
        "TF Serving loads the highest numbered subfolder of a model's folder.",
        f"To serve this one, export it to {Path(name, '1')}.",
    )


def page_without_description() -> Note:
    return Note(
        "page_without_description",
        "The page does not say what the model is for.",
        f"Tell its readers with {arg('description')}.",
    )


def page_without_scores() -> Note:
    return Note(
        "page_without_scores",
        "The page does not say how well the model did.",
        f"Export the file in its run's folder, or test it on held-out images with {arg('data')}.",
        severity=Severity.CAUTION,
    )
