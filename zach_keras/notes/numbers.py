"""Notes on how the cells of a covariate were read."""

from collections.abc import Sequence

from ..errors import counted
from .note import Note, Severity


def not_numbers(column: str, cells: Sequence[str]) -> Note:
    return Note(
        "not_numbers",
        f"Under {column}, {counted(len(cells), 'value')} could not be read as a number.",
        "Such a value counts as missing.",
        cells,
        Severity.CAUTION,
    )


def codes_for_missing(column: str, cells: Sequence[str]) -> Note:
    return Note(
        "codes_for_missing",
        f"Under {column}, a code was taken to mean that the value is missing.",
        items=cells,
        severity=Severity.CAUTION,
    )


def rare_categories(column: str, cells: Sequence[str]) -> Note:
    return Note(
        "rare_categories",
        f"Under {column}, the model has no weight for {counted(len(cells), 'value')}.",
        "Rare or new categories count for nothing.",
        cells,
        Severity.CAUTION,
    )


def units_converted(column: str, others: Sequence[str], unit: str) -> Note:
    return Note(
        "units_converted",
        f"Under {column}, values in {', '.join(others)} were converted to {unit}.",
    )


def unit_assumed(column: str, unit: str) -> Note:
    return Note(
        "unit_assumed",
        f"Under {column}, the model stores no unit, so it was taken to be {unit}.",
        "Check that the training data was in that unit.",
        severity=Severity.CAUTION,
    )


def implausible_numbers(column: str, cells: Sequence[str], span: Sequence[float]) -> Note:
    return Note(
        "implausible_numbers",
        f"Under {column}, some values are far from those of the training data.",
        f"The training values ran from about {span[0]:g} to {span[1]:g}. Check the unit.",
        cells,
        Severity.WARNING,
    )
