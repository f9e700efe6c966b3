"""A table's other columns, such as age, as numbers for a model."""

import collections
import dataclasses
import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .. import migration, units
from ..errors import InputError
from ..notes import Note
from ..notes import numbers as notes
from ..quantities import NumberColumn, parse
from ..sources.cells import as_text
from ..text import spelling_key

Cells = Mapping[str, Sequence[str] | np.ndarray]
"""For each header, a cell of text for each row."""
LEAST_A_LEVEL = 3
MOST_LEVELS = 30
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown", "missing", "not available"}
MISSING |= {"not known", "not recorded", "not reported", "not applicable", ".", "--", "n.a."}
_FEW_VALUES = 10
"""A column with more different numbers than this is a measurement, and no set of grades."""


def header_in(columns: Cells, name: str, option: str) -> str:
    """Return the header that a name means, however it is spelled."""
    spelled = {spelling_key(header): header for header in columns}
    header = name if name in columns else spelled.get(spelling_key(name))
    if header is None:
        raise InputError(
            f"The data has no column {name!r}, which {option} needs. "
            f"It has: {', '.join(columns) or 'none beside the images and labels'}."
        )
    return header


def category_key(text: str) -> str:
    """Return `spelling_key`, but keep the sign of a number: `score -1` is not `score 1`."""
    return " -".join(map(spelling_key, re.split(r"(?<=\S)\s+[-\u2212\u2013](?=\d)", text)))


def _texts(cells: Any) -> list[str]:
    return list(map(as_text, cells))


def is_missing(cells: Any) -> np.ndarray:
    """Return which cells are blank, or say `NA`, `unknown` or the like."""
    texts = _texts(cells)
    missing = {text for text in set(texts) if spelling_key(text) in MISSING}
    return np.array([text in missing for text in texts], bool)


def _holds_numbers(texts: Sequence[str]) -> bool:
    """Tell measurements from categories, such as `4a` and `4b`, or `<50` and `≥50`."""
    given = [text for text in dict.fromkeys(texts) if spelling_key(text) not in MISSING]
    cells = list(filter(None, map(parse, given)))
    values = len({cell.value() for cell in cells})
    if values > _FEW_VALUES:
        # A few words, such as "pending", count as missing. Many endings are not units.
        endings = {cell.unit.casefold() for cell in cells if not units.is_known(cell.unit)} - {""}
        return len(given) - len(cells) <= max(3, len(cells) // 2) and len(endings) <= 3
    plain = [c for c in cells if not c.is_bound and (not c.unit or units.is_known(c.unit))]
    # Among a few values, the d of `4d` is a subtype, and not days.
    has_subtypes = any(re.search(r"\d[a-d]$", cell.text, re.IGNORECASE) for cell in plain)
    return len(plain) == len(given) > 0 and not has_subtypes


def _levels(texts: Sequence[str]) -> tuple[str, ...]:
    """Return the categories that are common enough to learn from. A missing one is blank."""
    keys = {text: category_key(text) for text in set(texts)}
    # Beside a plus, a dash is a negative result.
    missing = MISSING - {"-", "--"} if any(key[:1] == "+" for key in keys.values()) else MISSING
    counts = collections.Counter("" if keys[text] in missing else keys[text] for text in texts)
    return tuple(sorted(key for key, n in counts.most_common(MOST_LEVELS) if n >= LEAST_A_LEVEL))


@dataclasses.dataclass(frozen=True)
class Covariate:
    """One column. A cell's code is its number, or its category's place among `levels`.

    Attributes:
        name: The column's header in training.
        levels: The categories, by `category_key`, or None for a column of numbers. Any other
            category has the code -1.
        centre, spread: The mean and the deviation of the training numbers.
        numbers: How the numbers are written, or None for categories. A missing one is NaN.
    """

    name: str
    levels: tuple[str, ...] | None = None
    centre: float = 0.0
    spread: float = 1.0
    numbers: NumberColumn | None = None

    @classmethod
    def fit(cls, name: str, cells: Any, answers: Mapping[str, Any] | None = None) -> "Covariate":
        """Describe a whole column, or raise an InputError if its numbers can be read in two ways.

        Args:
            name: The column's header.
            cells: All its cells.
            answers: A data set's `reading`, with the user's `decimal` and `missing_code`.
        """
        texts = _texts(cells)
        if not _holds_numbers(texts):
            return cls(name, _levels(texts))
        numbers = NumberColumn.answered(name, answers or {}).settled(texts)
        return cls(name, numbers=numbers).refitted(texts)

    def refitted(self, cells: Any) -> "Covariate":
        """Take the statistics from these training cells alone, and keep the way of reading."""
        if self.numbers is None:
            return dataclasses.replace(self, levels=_levels(_texts(cells)))
        values = self.numbers.read(_texts(cells))
        known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
        return dataclasses.replace(self, centre=float(known.mean()), spread=float(known.std() or 1))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Covariate":
        stored = migration.covariate_fields(stored)
        if stored["levels"] is not None:
            return cls(stored["name"], tuple(stored["levels"]))
        numbers = NumberColumn.from_dict(stored["numbers"])
        return cls(stored["name"], None, stored["centre"], stored["spread"], numbers)

    def as_dict(self) -> dict[str, Any]:
        return vars(self) | {"numbers": self.numbers and self.numbers.as_dict()}

    @property
    def unit(self) -> str:
        """The unit of the numbers, or a blank if it is not known."""
        return (self.numbers.unit or "") if self.numbers else ""

    def header_among(self, columns: Cells) -> str:
        """Find the column in other data, whose header may state another unit."""

        def name_of(header: str) -> str:
            return spelling_key(units.split_header(header)[0])

        is_there = spelling_key(self.name) in map(spelling_key, columns)
        namesakes = [header for header in columns if name_of(header) == name_of(self.name)]
        if self.numbers and not is_there and len(namesakes) == 1:
            return namesakes[0]
        return header_in(columns, self.name, "the model")

    def codes(self, cells: Any, header: str | None = None) -> np.ndarray:
        """Return the model's input for each cell. `header` is the cells' own, if it differs."""
        texts = _texts(cells)
        if self.numbers is not None:
            return self.numbers.read(texts, header).astype("float32")
        places = {text: self._place(text) for text in set(texts)}
        return np.array([places[text] for text in texts], "float32")

    def _place(self, text: str) -> int:
        levels, key = self.levels or (), category_key(text)
        if key not in levels and key in MISSING:
            key = ""
        elif not any(" -" in level for level in levels):  # Here the dash only joins words.
            key = spelling_key(text)
        return levels.index(key) if key in levels else -1

    def notes_on(self, cells: Any, header: str | None = None) -> list[Note]:
        """Say which cells were not understood, and which were converted."""
        texts = sorted({text for text in _texts(cells) if spelling_key(text) not in MISSING})
        codes = dict(zip(texts, self.codes(texts, header), strict=True))
        if self.numbers is None:
            rare = [text for text in texts if codes[text] < 0]
            return [notes.rare_categories(self.name, rare)] if rare else []
        parsed = {text: cell for text in texts if (cell := parse(text))}
        found = []
        if words := [text for text in texts if text not in parsed]:
            found.append(notes.not_numbers(self.name, words))
        if coded_cells := [text for text in parsed if np.isnan(codes[text])]:
            found.append(notes.codes_for_missing(self.name, coded_cells))
        measured = [text for text in parsed if text not in coded_cells]
        header_unit = units.split_header(header or self.name)[1]
        stated = sorted({parsed[text].unit or header_unit for text in measured} - {""})
        if stated and not self.unit:
            found.append(notes.unit_assumed(self.name, stated[0]))
        elif others := [unit for unit in stated if units.factor(unit, self.unit) != 1]:
            found.append(notes.units_converted(self.name, others, self.unit))
        far = [text for text in measured if not self.numbers.is_plausible(codes[text])]
        if far and self.numbers.span:
            found.append(notes.implausible_numbers(self.name, far, self.numbers.span))
        return found


def input_names(covariates: Sequence[Covariate]) -> list[str]:
    """Name the inputs of a model or an export, which takes only lower-case ASCII words."""
    names = ["images", "image_bytes"]
    for covariate in covariates:
        plain = unicodedata.normalize("NFKD", covariate.name).encode("ascii", "ignore").decode()
        name = re.sub(r"\W+", "_", plain.lower()).strip("_")
        name = name if name[:1].isalpha() else f"column_{name}"
        while name in names or keyword.iskeyword(name):
            name += "_"
        names.append(name)
    return names[2:]


def coded(
    covariates: Sequence[Covariate], columns: Cells, as_text: bool = False
) -> dict[str, np.ndarray]:
    """Turn typed cells into a model's inputs, by name. `as_text` gives a category's level."""
    inputs = {}
    for name, one in zip(input_names(covariates), covariates, strict=True):
        header = one.header_among(columns)
        inputs[name] = one.codes(columns[header], header)
        if as_text and one.levels is not None:
            inputs[name] = np.array([*one.levels, "(other)"], object)[inputs[name].astype(int)]
    return inputs


def covariate_notes(covariates: Sequence[Covariate], columns: Cells) -> list[Note]:
    headers = [one.header_among(columns) for one in covariates]
    pairs = zip(covariates, headers, strict=True)
    return [note for one, header in pairs for note in one.notes_on(columns[header], header)]
