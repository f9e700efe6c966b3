"""The one parser of typed numbers: for labels, covariates, Table 1 and the server.

`parse` takes a cell apart. A cell alone cannot say whether `1,500` has a decimal comma or which
unit `30` is in, so a `NumberColumn` settles that for a whole column and is stored with the model.
"""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from . import units
from .errors import InputError, abbreviated, arg
from .text import clean, spelling_key

DECIMAL_MARKS = {"point": ".", "comma": ","}

_SIGNS = str.maketrans("\u2212\u2010\u2011\u2012\u2013\u2019`\u00b7\u066b", "-----''..")
_CELL = re.compile(
    r"'?(?P<bound>[<>=~≈≤≥⩽⩾]*) ?"
    r"(?P<sign>[-+]?) ?(?P<digits>[.,]?\d(?:[\d.,]|[ '](?=\d{3}(?!\d)))*)(?P<power>[eE][-+]?\d+)?"
    r" ?(?P<unit>(?:[^\W\d_]|[%°/×*])(?:\S| (?!\d))*)?"
)
_DICOM_AGE = re.compile(r"(0\d\d)([DWMY])")
_DICOM_UNITS = {"D": "days", "W": "weeks", "M": "months", "Y": "years"}
_CODE = re.compile(r"-?(9{2,}[789]?|8{3,}|7{3,})(\.9+)?|-[1789]")
"""The numbers that registries and spreadsheets write for a missing value."""
_ENOUGH = 3
"""So many different cells in one style show that the style is the column's habit."""
_PLAUSIBLE = 10
"""A new value is plausible within this factor of the training values."""


class Quantity(NamedTuple):
    """A cell taken apart.

    Attributes:
        text: The cell as it was typed.
        values: Its number under each decimal mark that it can have: `12,5` has only a comma.
        unit: What follows the number, or a blank.
        is_bound: Whether the number is a limit, as in `<1.5` or `≥90`.
    """

    text: str
    values: dict[str, float]
    unit: str
    is_bound: bool

    @property
    def is_ambiguous(self) -> bool:
        return len(set(self.values.values())) > 1

    def value(self, mark: str = ".") -> float:
        """Return the number with this decimal mark, or else the only number that it can be."""
        return self.values.get(mark, next(iter(self.values.values())))


def _without_separators(digits: str, mark: str) -> str | None:
    """Return digits as Python writes them, or None if they cannot have this decimal mark."""
    whole, _, decimals = digits.partition(mark)
    separator = "[, ']" if mark == "." else "[. ']"
    # India groups by two before the last three digits.
    grouped = rf"[1-9]\d{{0,2}}({separator}\d{{3}})+|[1-9]\d?(,\d\d)+,\d{{3}}"
    if re.fullmatch(rf"\d*|{grouped}", whole) and re.fullmatch(r"\d*", decimals):
        return re.sub(r"\D", "", whole) + "." + decimals
    return None


def parse(text: str) -> Quantity | None:
    """Take a cell apart, or return None if it is not one number with an optional unit."""
    plain = re.sub("[⁰¹²³⁴-⁹]+", r"^\g<0>", clean(text))  # Or else 10³ would become 103.
    plain = " ".join(unicodedata.normalize("NFKC", plain).translate(_SIGNS).split())
    if age := _DICOM_AGE.fullmatch(plain):
        plain = f"{age[1]} {_DICOM_UNITS[age[2]]}"
    if not (cell := _CELL.fullmatch(plain)):
        return None
    readings = {mark: _without_separators(cell["digits"], mark) for mark in ".,"}
    values = {
        mark: float(cell["sign"] + digits + (cell["power"] or ""))
        for mark, digits in readings.items()
        if digits
    }
    if not values or not np.isfinite(list(values.values())).all():
        return None
    unit = (cell["unit"] or "").replace("^2", "2").replace("^3", "3")
    return Quantity(text, values, unit, bool(cell["bound"].strip("=~≈")))


def _shown_marks(cells: Iterable[Quantity]) -> set[str]:
    """Return the decimal marks that some cell must have."""
    return {next(iter(cell.values)) for cell in cells if len(cell.values) == 1}


def _separator(cell: Quantity) -> str:
    """Return the one separator of an ambiguous cell. As a decimal mark, it gives the less."""
    return min(cell.values, key=lambda mark: abs(cell.values[mark]))


def _mark_of(cells: Sequence[Quantity]) -> str | None:
    """Return the decimal mark of a column's different cells, or None if they leave it open."""
    shown = _shown_marks(cells)
    unclear = [cell for cell in cells if cell.is_ambiguous]
    separators = set(map(_separator, unclear))
    if shown == {","} and "." in separators:
        # A spreadsheet's own numbers have a point, even where the typed ones have a comma.
        has_both = any("." in cell.text and cell.values.keys() == {","} for cell in cells)
        is_habit = sum(_separator(cell) == "." for cell in unclear) >= _ENOUGH
        return "," if has_both or is_habit else None
    if shown:
        return shown.pop() if len(shown) == 1 else None
    return "." if separators == {","} and _look_grouped(cells) else None


def _look_grouped(cells: Sequence[Quantity]) -> bool:
    """Return whether whole numbers show the size: beside 870 and 940, 1,025 is not about one."""
    wholes = [abs(cell.value()) for cell in cells if not cell.is_ambiguous]
    lesser = [min(map(abs, cell.values.values())) for cell in cells if cell.is_ambiguous]
    if min(len(wholes), len(lesser)) < _ENOUGH:
        return False
    return bool(np.median(wholes) >= max(100, 10 * np.median(lesser)))


def _rounded_out(value: float, rounding: Any) -> float:
    """Round to two digits, so that a model does not store any one patient's value."""
    step = 10.0 ** (np.floor(np.log10(abs(value))) - 1) if value else 1.0
    return float(f"{rounding(round(value / step, 9)) * step:.2g}")


@dataclasses.dataclass(frozen=True)
class NumberColumn:
    """How a column writes its numbers. A model stores it, and reads new cells by it.

    Attributes:
        name: The column's header, for messages.
        unit: The unit that all numbers are converted to. It is blank if the training data stated
            none, and None if that was not recorded.
        decimal: The decimal mark, or a blank if no cell showed it.
        span: Roughly the least and the greatest training value. None before `settled`.
        missing_codes: The numbers that the user said mean "missing".
        doubts_other_codes: Whether any other number that looks like such a code is asked about.
            The user can turn that off, by saying that every number was measured.
    """

    name: str
    unit: str | None = None
    decimal: str = ""
    span: tuple[float, float] | None = None
    missing_codes: tuple[float, ...] = ()
    doubts_other_codes: bool = False

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "NumberColumn":
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in stored.items()}
        return cls(**fields)

    def as_dict(self) -> dict[str, Any]:
        return {k: list(v) if type(v) is tuple else v for k, v in vars(self).items()}

    @classmethod
    def answered(cls, name: str, answers: Mapping[str, Any]) -> "NumberColumn":
        """Start a column from the user's `decimal` and `missing_code`, which settle questions."""
        codes, doubts = [], True
        for answer in answers.get("missing_code", ()):
            column, _, code = answer.rpartition("=")
            if column and spelling_key(column) != spelling_key(name):
                continue
            if number := parse(code):
                codes.append(number.value())
            elif code.strip().lower() == "none":
                doubts = False
            else:
                raise InputError(
                    f"{arg('missing_code')} takes COLUMN=NUMBER or COLUMN=none, not {answer!r}."
                )
        decimal = DECIMAL_MARKS.get(answers.get("decimal", ""), "")
        return cls(name, None, decimal, None, tuple(codes), doubts)

    def settled(self, texts: Sequence[str], are_labels: bool = False) -> "NumberColumn":
        """Learn the unit, the decimal mark and the span from training cells, or ask the user."""
        cells = _parsed(texts)
        distinct = list(cells.values())
        decimal = _mark_of(distinct) or self.decimal
        unclear = [cell for cell in distinct if cell.is_ambiguous]
        if unclear and not decimal:
            only_points = not _shown_marks(distinct) and set(map(_separator, unclear)) == {"."}
            if not only_points or _look_grouped(distinct):
                fix = f"Give {arg('decimal', 'point')} or {arg('decimal', 'comma')}."
                raise self._unclear(unclear[0], fix)
            decimal = "."
        typed = {text: cell.value(decimal) for text, cell in cells.items()}
        measured = [cells[t] for t in texts if t in cells and typed[t] not in self.missing_codes]
        if self.doubts_other_codes:
            self._ask_about_codes([typed[cell.text] for cell in measured], are_labels)
        column = dataclasses.replace(self, unit=self._unit_of(measured), decimal=decimal)
        header_unit = units.split_header(self.name)[1]
        values = [column._converted(cell, decimal, header_unit) for cell in measured] or [0.0]
        span = _rounded_out(min(values), np.floor), _rounded_out(max(values), np.ceil)
        return dataclasses.replace(column, span=span)

    def read(self, texts: Sequence[str], header: str | None = None) -> np.ndarray:
        """Return each cell's number in the column's unit, or NaN if it is missing or no number.

        Args:
            texts: The cells, which may be only one.
            header: The cells' own header, if it differs from `name`. It may state another unit.
        """
        cells, header_unit = _parsed(texts), units.split_header(header or self.name)[1]
        self._check_units(list(cells.values()), header_unit)
        decimal = self._mark_for(list(cells.values()), header_unit)
        numbers = {
            text: self._converted(cell, decimal, header_unit)
            for text, cell in cells.items()
            if not self.is_code(cell, decimal)
        }
        return np.array([numbers.get(text, np.nan) for text in texts], "float64")

    def is_code(self, cell: Quantity, decimal: str = ".") -> bool:
        """Return whether a new cell is a code for "missing": a stated one, or a plain one."""
        if cell.value(decimal) in self.missing_codes:
            return True
        if not self.doubts_other_codes or cell.unit or self.span is None:
            return False
        return _stands_out(cell.value(decimal), *self.span, has_many_values=False)

    def is_plausible(self, value: float) -> bool:
        """Return whether a value is of the size of the training values."""
        if self.span is None:
            return True
        low, high = self.span
        least = low / _PLAUSIBLE if low > 0 else low * _PLAUSIBLE
        most = high * _PLAUSIBLE if high > 0 else high / _PLAUSIBLE
        return least <= value <= most

    def _unclear(self, cell: Quantity, fix: str) -> InputError:
        less, more = sorted(cell.values.values(), key=abs)
        return InputError(
            f"Under {self.name}, it is not clear whether {cell.text!r} is {less:g} or {more:g}. "
            + fix
        )

    def _mark_for(self, cells: Sequence[Quantity], header_unit: str) -> str:
        """Choose the decimal mark of new cells: by themselves, or else by the training column."""
        unclear = [cell for cell in cells if cell.is_ambiguous]
        own = _mark_of(cells)
        if own or not unclear:
            return own or "."
        plausible = [
            mark
            for mark in ".,"
            if all(self.is_plausible(self._converted(c, mark, header_unit)) for c in unclear)
        ]
        by_size = plausible[0] if len(plausible) == 1 else None
        if set(map(_separator, unclear)) != {"."}:
            # The training column's mark and the size of its values must not disagree.
            choices = {self.decimal, by_size or ""} - {""}
            if len(choices) == 1:
                return choices.pop()
        elif self.decimal != ",":
            if self.decimal or by_size != ",":
                return "."
        elif by_size or len(unclear) >= _ENOUGH:
            # A program writes 1.125 with a point, whatever the training table did.
            return by_size or ","
        less, more = sorted(unclear[0].values.values(), key=abs)
        raise self._unclear(unclear[0], f"Write it as {less:.4f} or as {more:.0f}.")

    def _unit_of(self, cells: Sequence[Quantity]) -> str:
        """Choose the training unit: the header's, or else the one that most cells state."""
        stated = collections.Counter(cell.unit for cell in cells if cell.unit)
        bare = [cell for cell in cells if not cell.unit]
        header_unit = units.split_header(self.name)[1]
        if not stated or (header_unit and bare):
            return header_unit
        unit = stated.most_common(1)[0][0]
        is_one = all(units.factor(other, unit) == 1 for other in stated)
        # Ages of 57 and 63 beside "8 months" are not in months.
        is_usual = stated.total() >= len(bare) or _goes_without_saying(unit)
        fractions = unit == "%" and _are_fractions(bare)
        if bare and (fractions or not (is_one and is_usual)):
            example = next(cell for cell in cells if cell.unit)
            raise InputError(
                f"Under {self.name}, {example.text!r} has a unit and {bare[0].text!r} has none. "
                f"Give every number its unit, or put the unit of the others in the header, as in "
                f"'{self.name} (UNIT)'."
            )
        return unit

    def _check_units(self, cells: Sequence[Quantity], header_unit: str) -> None:
        """Refuse new cells whose unit cannot be related to the training values."""
        stated = sorted({cell.unit or header_unit for cell in cells} - {""})
        bare = [cell for cell in cells if not (cell.unit or header_unit)]
        if self.unit == "%" and self.span and self.span[1] >= 10 and _are_fractions(bare):
            raise InputError(
                f"Under {self.name}, the model takes percentages, and {bare[0].text!r} could be a "
                "fraction. Write the percent sign, or put (%) in the header."
            )
        if self.unit or not stated:
            return
        if any(units.factor(unit, stated[0]) != 1 for unit in stated):
            raise InputError(
                f"Under {self.name}, there are several units: {abbreviated(stated)}. The model "
                "does not know its own, so write the numbers alone, in the training data's unit."
            )
        if self.unit == "" and not header_unit and not _goes_without_saying(stated[0]):
            raise InputError(
                f"Under {self.name}, the training data stated no unit, so {stated[0]} cannot be "
                "converted. Write the numbers alone, in the training data's unit."
            )

    def _converted(self, cell: Quantity, decimal: str, header_unit: str) -> float:
        value, unit = cell.value(decimal), cell.unit or header_unit
        if unit == "%" and self.unit == "" and self.span and self.span[1] <= 1:
            return value / 100  # A workbook holds a cell that shows 55% as 0.55.
        if not unit or not self.unit:
            return value
        if (factor := units.factor(unit, self.unit)) is None:
            raise InputError(
                f"Under {self.name}, {cell.text!r} is in {unit}, which cannot be converted to "
                f"{self.unit}. Write every number in {self.unit}."
            )
        return value if factor == 1 else float(f"{value * factor:.12g}")

    def _ask_about_codes(self, values: Sequence[float], are_labels: bool) -> None:
        counts = collections.Counter(values)
        suspects = {value for value in counts if _CODE.fullmatch(f"{value:.10g}")}
        for code in sorted(suspects, key=abs, reverse=True):
            # A second, larger code must not hide this one.
            rest = [v for v in values if v not in suspects or abs(v) < abs(code)]
            if len(set(rest)) < 2 or (len(rest) < 10 and abs(code) < 999):
                continue
            usual_count = np.median(list(collections.Counter(rest).values()))
            is_heaped = abs(code) > 100 and counts[code] >= 5 * usual_count
            if is_heaped or _stands_out(code, min(rest), max(rest), len(set(rest)) > 10):
                missing = arg("missing_code", f"{self.name}={code:.10g}")
                missing = arg("ignore_label", f"{code:.10g}") if are_labels else missing
                raise InputError(
                    f"Under {self.name}, {code:.10g} stands out among values from {min(rest):g} to "
                    f"{max(rest):g}. If it means that the value is missing, give {missing}. "
                    f"If it was measured, give {arg('missing_code', f'{self.name}=none')}."
                )


def _parsed(texts: Iterable[str]) -> dict[str, Quantity]:
    """Parse each different text once, and leave out those that are no numbers."""
    cells = {text: parse(text) for text in dict.fromkeys(texts)}
    return {text: cell for text, cell in cells.items() if cell}


def _stands_out(value: float, low: float, high: float, has_many_values: bool) -> bool:
    """Return whether a value is a usual code, and unlike values from `low` to `high`."""
    if not _CODE.fullmatch(f"{value:.10g}"):
        return False
    if -10 < value < 0:  # A score can run from -1 to 3.
        return low > 1 or (low >= 0 and (has_many_values or value == -9))
    reach = max(high - low, abs(high) / 2)
    return value > high + reach or value < low - reach or value < 0 <= low


def _goes_without_saying(unit: str) -> bool:
    """Return whether people leave this unit out: a bare age is in years."""
    return unit == "%" or units.factor(unit, "years") == 1


def _are_fractions(cells: Sequence[Quantity]) -> bool:
    values = [cell.value() for cell in cells]
    return all(0 <= value <= 1 for value in values) and any(value % 1 for value in values)
