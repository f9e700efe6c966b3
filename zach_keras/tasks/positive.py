"""Which of two classes is the one to find, if the user has not said."""

from collections.abc import Sequence

from ..text import words

_HEALTHY = {
    *("normal", "healthy", "well", "control", "controls", "negative", "neg", "absent", "clear"),
    *("unremarkable", "intact", "nl", "hc", "ctrl", "none", "false", "0"),
}
_HARMLESS = {"benign", "benigne", "other", "others", "background"}
_NEGATIONS = {"no", "non", "not", "without"}
_NEGATING_PREFIXES = ("no", "non", "not", "un", "ab")


def _health(name: str, other: str) -> int:
    """2 for a name such as "normal" or "no tumour", 1 for such as "benign", and otherwise 0."""
    parts, stem = words(name), "".join(words(other))
    if "0" in parts and parts != ["0"]:  # As in "type 0", which says nothing.
        parts.remove("0")
    negated = bool(_NEGATIONS & set(parts))
    if any("".join(parts) == prefix + stem for prefix in _NEGATING_PREFIXES):
        negated, parts = True, words(other)
    health = 2 if _HEALTHY & set(parts) else 1 if _HARMLESS & set(parts) else 0
    return (0 if health else 2) if negated else health


def default_positive(names: Sequence[str], counts: Sequence[int] = (0, 0)) -> tuple[str, str]:
    """The class, and the reason in words. `counts` are their numbers of training images."""
    first, second = names
    if lead := _health(first, second) - _health(second, first):
        ill, well = (second, first) if lead > 0 else (first, second)
        return ill, f"{well!r} is taken for the negative one, by its name"
    if counts[0] != counts[1]:
        return first if counts[0] < counts[1] else second, "it is the rarer one"
    return second, "it is the second, and neither the names nor the counts tell them apart"
