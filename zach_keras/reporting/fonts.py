"""Users' text in figures, in whatever script."""

import functools
from collections.abc import Sequence

from matplotlib import font_manager

_HOUSE_FONT = "DejaVu Sans"


@functools.cache
def _characters(path: str) -> frozenset[int]:
    try:
        return frozenset(font_manager.get_font(path).get_charmap())
    except (OSError, RuntimeError):  # Bitmap fonts, and fonts that were removed.
        return frozenset()


@functools.cache
def _family_with(character: str) -> str | None:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: font.name != _HOUSE_FONT)
    regular = (
        f for f in fonts if (f.style, f.weight) == ("normal", 400) and "Resort" not in f.name
    )
    return next((font.name for font in regular if ord(character) in _characters(font.fname)), None)


def families(*texts: str) -> list[str]:
    """List the installed fonts that these texts need."""
    needed = (_family_with(character) for character in sorted(set("".join(texts))))
    return list(dict.fromkeys([_HOUSE_FONT, *filter(None, needed)]))


def drawable(text: str) -> bool:
    return all(map(_family_with, text))


def escaped(text: str) -> str:
    """Write an escape for each character that no installed font has."""
    return "".join(c if c.isascii() or _family_with(c) else ascii(c)[1:-1] for c in text)


def class_labels(names: Sequence[str], length: int = 28) -> list[str]:
    """Shorten names. One that cannot be drawn, or be told from another, gets its number."""
    shown = [name if len(name) <= length else f"{name[: length - 1]}…" for name in names]
    return [
        text if drawable(text) and shown.count(text) == 1 else f"class {number}"
        for number, text in enumerate(shown, 1)
    ]


def key(names: Sequence[str]) -> str:
    """Write a sentence for a caption that says what the numbers of `class_labels` stand for."""
    pairs = zip(class_labels(names), names, strict=True)
    numbered = [f"{label} is {name}" for label, name in pairs if not name.startswith(label[:-1])]
    return f" Here {'; '.join(numbered)}." if numbered else ""
