"""Which of two classes is the one to find, if the user has not said.

A single word never decides. Many diseases have a harmless word in their name, as clear cell
carcinoma, non-Hodgkin lymphoma and triple negative cancer do, so a name is judged as a whole.
"""

from collections.abc import Sequence

from ..text import words

_HEALTHY = {
    *("normal", "healthy", "well", "control", "controls", "negative", "neg", "absent", "clear"),
    *("unremarkable", "intact", "nl", "hc", "ctrl", "none", "no", "false", "0"),
}
_BENIGN = {"benign", "benigne"}
_REST = {"other", "others", "background"}
_FILLERS = {
    *("and", "or", "for", "of", "evidence", "class", "group", "case", "cases", "subject"),
    *("subjects", "volunteer", "volunteers", "image", "images", "scan", "scans", "result"),
}
_ILLNESS = {
    *("finding", "findings", "disease", "diseased", "abnormal", "abnormality", "pathology", "ill"),
    *("sick", "lesion", "lesions", "tumor", "tumour", "cancer", "cancerous", "malignant"),
    *("malignancy", "neoplastic", "neoplasm", "invasive", "metastatic"),
}
"""Words for illness in general. A name that denies only these is a healthy one."""
_DISEASE_ENDINGS = ("oma", "omas", "itis", "osis", "pathy", "emia", "plasia", "like")
_DENIALS = {"no", "non", "not", "without", "negative", "neg", "absent", "free"}
_AFFIRMATIONS = {"with", "positive", "pos", "present", "yes"}
_DENYING_PREFIXES = ("no", "non", "not", "un", "ab")


def _meaningful_words(name: str) -> list[str]:
    """A name's words, without fillers and without a number that only orders the folders."""
    parts = [word for word in words(name) if word not in _FILLERS] or words(name)
    numbered = len(parts) > 1 and parts[0].isdecimal()
    return parts[1:] if numbered else parts


def _is_disease(word: str) -> bool:
    return word in _ILLNESS or word.endswith(_DISEASE_ENDINGS)


def _denies(name: Sequence[str], other: Sequence[str]) -> bool:
    """Whether a name is the denial of the other, as "non-COVID" is of "COVID-19"."""
    if any("".join(name) == prefix + "".join(other) for prefix in _DENYING_PREFIXES):
        return True
    subject = set(name) - _DENIALS
    more_denials = sum(word in _DENIALS for word in name) > sum(word in _DENIALS for word in other)
    return more_denials and bool(subject) and subject <= set(other) - _AFFIRMATIONS


def _health(parts: Sequence[str]) -> int:
    """Rank a name by itself: 4 for "normal", 3 for "no fracture", 2 for "benign", 1 for "other"."""
    distinct = set(parts)
    denied = distinct - _DENIALS
    if distinct & {"not", "non"} and denied & (_HEALTHY | _BENIGN):
        return 0
    if distinct & _HEALTHY and distinct <= _HEALTHY | _BENIGN:
        return 4
    # "Non-invasive cancer" is a cancer, so a denial must cover all that the name says.
    if distinct & _DENIALS and len(denied) == 1 and denied <= _ILLNESS - {"invasive", "metastatic"}:
        return 4
    # As in "normal mucosa", but not in "normal pressure hydrocephalus".
    if len(parts) == 2 and distinct & {"normal", "healthy"} and not any(map(_is_disease, parts)):
        return 4
    if parts[:1] in (["no"], ["without"]) and "special" not in parts:  # "No special type" is one.
        return 3
    if distinct & _BENIGN and not distinct & {"malignant", "cancer", "carcinoma"}:
        return 2
    return int(bool(distinct) and distinct <= _REST)


def _negative_by_name(names: Sequence[str]) -> str | None:
    first, second = map(_meaningful_words, names)
    for name, parts, other, other_parts in (
        (names[0], first, names[1], second),
        (names[1], second, names[0], first),
    ):
        if _denies(parts, other_parts):
            return other if _health(other_parts) > 1 else name
    if _health(first) == _health(second):
        return None
    return names[0] if _health(first) > _health(second) else names[1]


def default_positive(names: Sequence[str], counts: Sequence[int] = (0, 0)) -> tuple[str, str]:
    """Return the positive one of two classes, and the reason in words.

    Args:
        names: The two classes.
        counts: The number of training images of each.
    """
    first, second = names
    negative = _negative_by_name(names)
    if negative is not None:
        positive = second if negative == first else first
        return positive, f"{negative!r} is taken for the negative one, by its name"
    if counts[0] != counts[1]:
        return first if counts[0] < counts[1] else second, "it is the rarer one"
    return second, "it is the second, and neither the names nor the counts tell them apart"
