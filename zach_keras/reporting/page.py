"""One self-contained HTML page. All text is escaped, and the page runs no script."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure

from ..decoding.pixels import png_bytes
from ..files import write_text
from ..notes import Note, by_severity
from . import style
from .tables import Table


def _split_interval(cell: str) -> tuple[str, str]:
    """Split a score from its interval, which a page sets on a line of its own."""
    match = re.fullmatch(r"(-?\d+\.\d+) (\(.+\))", cell)
    return (match[1], match[2]) if match else (cell, "")


def _drawn(figures: Iterable[tuple[Figure, str]]) -> list[tuple[str, str]]:
    return [(style.embedded(figure), caption) for figure, caption in figures]


class Page:
    """A list of blocks, each of which `templates/blocks.html` knows how to show."""

    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def links(self) -> None:
        """Link to every chapter of the page, including those that are added later."""
        self._blocks.append(("links", None))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def warning(self, text: str) -> None:
        self._blocks.append(("warning", text))

    def details(self, text: str) -> None:
        """Show the first line, and fold the rest under it."""
        heading, _, rest = text.partition("\n")
        self._blocks.append(("details", (heading, rest, "")))

    def notes(self, notes: Iterable[Note], shareable: bool = False) -> None:
        """Show notes from the gravest, with their items folded away or, if shareable, dropped."""
        for note in by_severity(notes):
            items = "" if shareable else "\n".join(note.items)
            self._blocks.append(("details", (note.heading, items, note.severity.name.lower())))

    def opening(
        self,
        sentences: Sequence[str],
        warnings: Sequence[str] = (),
        figures: Iterable[tuple[Figure, str]] = (),
    ) -> None:
        """Set the findings and the warnings beside the first figures."""
        self._blocks.append(("opening", (sentences, warnings, _drawn(figures))))

    def chapter(
        self,
        heading: str,
        figures: Iterable[tuple[Figure, str]] = (),
        tables: Iterable[Table] = (),
        text: str = "",
    ) -> None:
        """Start a part that `links` points to. Its figures and tables share rows where they fit."""
        self._blocks.append(("chapter", (heading, text, _drawn(figures), list(tables))))

    def table(self, table: Table) -> None:
        self._blocks.append(("table", table))

    def figure(self, figure: Figure, caption: str) -> None:
        self.figures([(figure, caption)])

    def figures(self, captioned: Iterable[tuple[Figure, str]]) -> None:
        """Set figures side by side, as far as the window is wide."""
        if drawn := _drawn(captioned):
            self._blocks.append(("figures", drawn))

    def gallery(self, entries: Iterable[tuple[Iterable[np.ndarray], Sequence[str]]]) -> None:
        """Each entry is a batch of images and the lines of its caption."""
        encoded = [
            ([style.data_uri(png_bytes(image)) for image in images], lines)
            for images, lines in entries
        ]
        if encoded:
            self._blocks.append(("gallery", encoded))

    def write(self, path: Path) -> None:
        write_text(path, self.render("page.html"))

    def render(self, template: str = "blocks.html") -> str:
        """The default template has no head and no style, so that it can go inside a notebook."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
        )
        environment.filters["split_interval"] = _split_interval
        return environment.get_template(template).render(title=self.title, blocks=self._blocks)
