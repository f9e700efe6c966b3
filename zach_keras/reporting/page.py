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
from . import style
from .tables import Table


def _split_interval(cell: str) -> tuple[str, str]:
    match = re.fullmatch(r"(-?\d+\.\d+) (\((\S+ to \S+|too little data.*)\))", cell)
    return (match[1], match[2]) if match else (cell, "")


class Page:
    def __init__(self, title: str) -> None:
        self.title = title
        self._blocks: list[tuple[str, Any]] = []

    def heading(self, text: str) -> None:
        self._blocks.append(("heading", text))

    def text(self, text: str) -> None:
        self._blocks.append(("text", text))

    def warning(self, text: str) -> None:
        self._blocks.append(("warning", text))

    def details(self, text: str) -> None:
        """Show the first line, and fold the rest under it."""
        self._blocks.append(("details", text.partition("\n")[::2]))

    def table(self, table: Table) -> None:
        self._blocks.append(("table", table))

    def figure(self, figure: Figure, caption: str) -> None:
        self.figures([(figure, caption)])

    def figures(self, captioned: Iterable[tuple[Figure, str]]) -> None:
        """Side by side, as far as the window is wide."""
        self._blocks.append(("figures", [(style.embedded(f), text) for f, text in captioned]))

    def lead(self, text: str) -> None:
        self._blocks.append(("lead", text))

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
        """By default without a head or a style, to go inside a notebook."""
        environment = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, trim_blocks=True
        )
        environment.filters["split_interval"] = _split_interval
        return environment.get_template(template).render(title=self.title, blocks=self._blocks)
