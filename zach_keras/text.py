"""Comparing text as people type it."""

import re
import unicodedata

_LOOK_ALIKES = str.maketrans("\u2018\u2019`\u201c\u201d\u2010\u2013\u2014\u2212", "'''\"\"----")


def clean(text: str) -> str:
    """Remove invisible characters, and join accents that macOS stores apart to their letters."""
    return unicodedata.normalize("NFC", re.sub("[\u200b\u2060\ufeff\xad]", "", text).strip())


def spelling_key(text: str) -> str:
    """Return one key for spellings that Excel or a keyboard makes differ. `01` is not `1`."""
    text = unicodedata.normalize("NFKC", clean(text)).translate(_LOOK_ALIKES).casefold()
    text = re.sub(r"(?<=[^\W\d])[\s_-]+(?=\w)", " ", " ".join(text.removeprefix("'").split()))
    if number := re.fullmatch(r"(-?(?:0|[1-9]\d*))[.,](\d*?)0*", text):
        return f"{number[1]}.{number[2]}".rstrip(".")
    return text


def words(text: str) -> list[str]:
    """Split a name into lower-case words and numbers: "TrainSet_2" has train, set and 2."""
    return re.findall(r"[^\W\d_]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
