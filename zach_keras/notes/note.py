"""A note: a code, a severity and items, which reads as text."""

import enum
from collections.abc import Iterable
from typing import Self

from ..errors import listed


class Severity(enum.IntEnum):
    """How much a note matters to someone who reads the scores."""

    INFO = 0
    """The note says what was inferred or done."""
    CAUTION = 1
    """Something was left out or looks odd, and the user should check it."""
    WARNING = 2
    """Something undermines a score. A report opens with these notes."""


class Note(str):
    """Something that the user should know about a result.

    A note is also its own text, so that a program can print it or store it as JSON.

    Attributes:
        code: The kind of note, which is the name of the function in this package that makes it.
        summary: One short sentence that can stand alone, as at the top of a report.
        detail: Further sentences, such as the evidence or what to do.
        items: The files, patients or rows concerned. A shareable report drops the items, so a
            path or a patient's id belongs here and never in the sentences.
        severity: How much the note matters.
    """

    code: str
    summary: str
    detail: str
    items: tuple[str, ...]
    severity: Severity

    def __new__(
        cls,
        code: str,
        summary: str,
        detail: str = "",
        items: Iterable[object] = (),
        severity: Severity = Severity.INFO,
    ) -> Self:
        texts = tuple(map(str, items))
        note = super().__new__(cls, listed(_heading(summary, detail, severity), texts))
        note.code, note.summary, note.detail = code, summary, detail
        note.items, note.severity = texts, severity
        return note

    def __getnewargs__(self) -> tuple:
        """Let `copy` and `pickle` rebuild the note from its fields and not from its text."""
        return self.code, self.summary, self.detail, self.items, self.severity

    @property
    def heading(self) -> str:
        """The note's text without its items, which is safe to share."""
        return _heading(self.summary, self.detail, self.severity)

    @property
    def headline(self) -> str:
        """The summary alone, marked if it is a warning."""
        return _heading(self.summary, "", self.severity)

    def abridged(self, most: int = 5) -> str:
        """The note's text with its first few items, for a terminal. Pages and files hold all."""
        return listed(self.heading, self.items, most if len(self.items) > most + 1 else None)


def _heading(summary: str, detail: str, severity: Severity) -> str:
    sentences = f"{summary} {detail}" if detail else summary
    return f"Warning: {sentences}" if severity is Severity.WARNING else sentences


def by_severity(notes: Iterable[Note]) -> list[Note]:
    """Sort notes with the gravest first, and otherwise keep their order."""
    return sorted(notes, key=lambda note: -note.severity)
