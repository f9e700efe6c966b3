"""What zach-keras tells its user beside a result, and the only place where that is put in words.

Each module covers one subject, with a function for each kind of note. Other code calls those
functions with the facts, and afterwards reads only a note's `code`, `severity` and `items`.
"""

from .note import Note, Severity, by_severity

__all__ = ["Note", "Severity", "by_severity"]
