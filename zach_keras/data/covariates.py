"""A table's other columns, such as age, as numbers for a model."""

import dataclasses
import keyword
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError, counted, listed
from ..sources.cells import as_text
from ..text import spelling_key

Cells = Mapping[str, Sequence[str] | np.ndarray]
"""By header, a cell of text for each row."""
LEAST_A_LEVEL = 3
MOST_LEVELS = 30
MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "?", "-", "unknown", "missing", "not available"}
MISSING |= {"not known", "not recorded", "not reported", "not applicable"}
_NUMBER = (
    r"^[<>=~]*\s*([-+]?(?:\d+[.,]?\d*|\.\d+)(?:e[-+]?\d+)?)\s*(?:%|y|yo|yrs?|years?|[cm]m|kg)?$"
)


def header_in(columns: Cells, name: str, option: str) -> str:
    """The header that a name means, however it is spelled."""
    spelled = {spelling_key(header): header for header in columns}
    if (header := name if name in columns else spelled.get(spelling_key(name))) is None:
        raise InputError(
            f"The data has no column {name!r}, which {option} needs. "
            f"It has: {', '.join(columns) or 'none beside the images and labels'}."
        )
    return header


def _keys(cells: Any) -> pd.Series:
    """A missing cell is blank."""
    texts = pd.Series(list(map(as_text, cells)), dtype=object)
    keys = texts.map({text: spelling_key(text) for text in set(texts)})
    return keys.where(~keys.isin(MISSING), "")


def numbers_in(cells: Any) -> np.ndarray:
    """NaN for a cell that holds none."""
    digits = _keys(cells).str.extract(_NUMBER)[0].astype(object).fillna("nan")
    return np.array([float(text.replace(",", ".")) for text in digits])


@dataclasses.dataclass(frozen=True)
class Covariate:
    """One column. Its code is a number, NaN if it is missing; or a category's place among `levels`.

    Attributes:
        levels: The categories, by `spelling_key`; None for numbers. Any other has the code -1.
        centre, spread: Of the training numbers.
    """

    name: str
    levels: tuple[str, ...] | None = None
    centre: float = 0.0
    spread: float = 1.0

    @classmethod
    def fit(cls, name: str, cells: Any) -> "Covariate":
        """Among many different numbers, a few other texts count as missing."""
        keys, numbers = _keys(cells), numbers_in(cells)
        known, texts = numbers[~np.isnan(numbers)], (keys != "") & np.isnan(numbers)
        if len(known) and (
            not texts.any() or (len(set(known)) > 10 and keys[texts].nunique() <= 3)
        ):
            return cls(name, None, float(known.mean()), float(known.std() or 1))
        counts = keys.value_counts().head(MOST_LEVELS)
        return cls(name, tuple(sorted(counts.index[counts >= LEAST_A_LEVEL])))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Covariate":
        levels = None if stored["levels"] is None else tuple(stored["levels"])
        return cls(stored["name"], levels, stored["centre"], stored["spread"])

    def as_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    def codes(self, cells: Any) -> np.ndarray:
        if self.levels is None:
            return numbers_in(cells).astype("float32")
        return pd.Index(self.levels).get_indexer(_keys(cells)).astype("float32")

    def unread(self, cells: Any) -> list[str]:
        """The cells that are neither missing nor understood."""
        codes = self.codes(cells)
        lost = np.isnan(codes) if self.levels is None else codes < 0
        return sorted(set(map(str, np.asarray(cells, object)[lost & (_keys(cells) != "")])))


def input_names(covariates: Sequence[Covariate]) -> list[str]:
    """Their names as inputs of a model or an export, which takes only lower-case ASCII words."""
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
    """By input name, the codes of each. `as_text` gives a category's level instead."""
    inputs = {}
    for name, one in zip(input_names(covariates), covariates, strict=True):
        inputs[name] = one.codes(columns[header_in(columns, one.name, "the model")])
        if as_text and one.levels is not None:
            inputs[name] = np.array([*one.levels, "(other)"], object)[inputs[name].astype(int)]
    return inputs


def covariate_notes(covariates: Sequence[Covariate], columns: Cells) -> list[str]:
    notes = []
    for one in covariates:
        if unread := one.unread(columns[header_in(columns, one.name, "the model")]):
            what = (
                "are no numbers, and count as missing"
                if one.levels is None
                else "are rare or new categories, and count for nothing"
            )
            notes.append(
                listed(f"Under {one.name}, {counted(len(unread), 'value')} {what}.", unread, 10)
            )
    return notes
