"""Units as clinicians type them, and the factor from one to another.

Case is ignored, since `ng/ml`, `ng/mL` and `NG/ML` all occur. A unit that is not listed here, such
as `HU`, still equals itself.
"""

import functools
import re
import unicodedata

_DAY = 86_400.0
_YEAR = 365.25 * _DAY
_PREFIXES = {"": 1, "k": 1e3, "d": 0.1, "c": 0.01, "m": 1e-3, "u": 1e-6, "mc": 1e-6}
_PREFIXES |= {"n": 1e-9, "p": 1e-12, "f": 1e-15}
_LONG_PREFIXES = {"": 1, "kilo": 1e3, "centi": 0.01, "milli": 1e-3, "micro": 1e-6}

Measure = tuple[float, str, int]
"""A unit's size, the quantity that it measures, and the power of that quantity."""

_SYMBOLS: dict[str, Measure] = {
    "m": (1, "length", 1),
    "l": (1e-3, "length", 3),
    "g": (1, "mass", 1),
    "s": (1, "time", 1),
    "mol": (1, "amount", 1),
    "eq": (1, "equivalent", 1),
    "u iu": (1, "activity", 1),
    "pa": (1, "pressure", 1),
    "gy": (1, "dose", 1),
}
_WORDS: dict[str, Measure] = {
    "metre meter": _SYMBOLS["m"],
    "litre liter": _SYMBOLS["l"],
    "gram": _SYMBOLS["g"],
    "sec second": _SYMBOLS["s"],
}
_WITHOUT_PREFIX: dict[str, Measure] = {
    "% percent pct": (1, "percent", 1),
    "° deg degree degrees": (1, "angle", 1),
    "in inch inches": (0.0254, "length", 1),
    "ft foot feet": (0.3048, "length", 1),
    "cc": (1e-6, "length", 3),
    "kgs": (1e3, "mass", 1),
    "lb lbs pound pounds": (453.59237, "mass", 1),
    "oz ounce ounces": (28.349523125, "mass", 1),
    "mmhg": (133.322387415, "pressure", 1),
    "min mins minute minutes": (60, "time", 1),
    "h hr hrs hour hours": (3600, "time", 1),
    "d day days": (_DAY, "time", 1),
    "w wk wks week weeks": (7 * _DAY, "time", 1),
    "mo mos mth mths month months": (_YEAR / 12, "time", 1),
    "y yo yr yrs year years": (_YEAR, "time", 1),
}
_NO_UNITS = {"min", "in", "pa", "cc", "ds", "ps", "us", "fs", "pl", "cl", "nl", "m2", "l2", "l3"}
"""As the last word of a header, these mean something else, such as a minimum or an X-ray view."""


@functools.cache
def _known() -> dict[str, Measure]:
    """Return every known spelling of a simple unit, with its measure."""
    known: dict[str, Measure] = {}
    for table, prefixes, endings in (
        (_SYMBOLS, _PREFIXES, [""]),
        (_WORDS, _LONG_PREFIXES, ["", "s"]),
        (_WITHOUT_PREFIX, {"": 1}, [""]),
    ):
        for spellings, (size, quantity, power) in table.items():
            for prefix, scale in prefixes.items():
                names = [prefix + name + end for name in spellings.split() for end in endings]
                known |= dict.fromkeys(names, (size * scale, quantity, power))
    return known


def _parts(unit: str) -> list[str]:
    """Split a unit at its slashes, in one spelling: `µg/m²` gives `ug` and `m2`."""
    text = unicodedata.normalize("NFKC", unit).casefold().replace("μ", "u").replace("×", "x")
    text = re.sub(r"\by/o\b", "yo", text.replace(" per ", "/"))
    return re.sub(r"[\s^]|\.(?!\d)", "", text.removesuffix(" old")).split("/")


def _measure(part: str) -> Measure | None:
    name, power = (part[:-1], int(part[-1])) if part.endswith(("2", "3")) else (part, 1)
    if name not in _known():
        return None
    size, quantity, own_power = _known()[name]
    return size**power, quantity, own_power * power


def is_known(unit: str) -> bool:
    """Return whether text is surely a unit, as `mm` and `copies/mL` are and `a` is not."""
    return any(map(_measure, _parts(unit)))


def factor(source: str, target: str) -> float | None:
    """Return what turns a number in one unit into another, or None if nothing does.

    Example:
        >>> factor("cm", "mm"), factor("mg/dL", "mmol/L")
        (10.0, None)
    """
    sources, targets = (
        [_measure(part) or (1, part, 1) for part in _parts(unit)] for unit in (source, target)
    )
    if [measure[1:] for measure in sources] != [measure[1:] for measure in targets]:
        return None
    ratio, *divisors = (old[0] / new[0] for old, new in zip(sources, targets, strict=True))
    for divisor in divisors:
        ratio /= divisor
    return float(f"{ratio:.14g}")


def split_header(header: str) -> tuple[str, str]:
    """Return a header's name and its unit, which is blank if the header states none.

    A unit may stand in brackets, as in `Size (mm)`, or be the last word, as in `age_years`. A lone
    letter counts only in brackets, since `kidney_l` is not in litres.
    """
    in_brackets = re.fullmatch(r"(.*?)\s*[(\[]\s*(?:in )?([^()\[\]]+?)\s*[)\]]", header)
    if in_brackets and is_known(in_brackets[2]):
        return in_brackets[1], in_brackets[2]
    last_word = re.fullmatch(r"(.+?)(?:[ _]in)?[ _,]+([^ _]{2,}|%)", header)
    if last_word and is_known(last_word[2]) and last_word[2].casefold() not in _NO_UNITS:
        return last_word[1], last_word[2]
    return header, ""
