"""A table of text cells, and its forms: terminal, CSV, Markdown and LaTeX."""

import dataclasses
import math
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rich.box
import rich.console
import rich.table
import rich.text

from ..files import write_csv, write_text

_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",
    "±": r"$\pm$",
    "\n": " ",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


@dataclasses.dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""

    def without_empty_columns(self) -> "Table":
        kept = [i for i in range(len(self.header)) if any(row[i] for row in self.rows)]
        rows = [[row[i] for i in kept] for row in self.rows]
        return Table(self.title, [self.header[i] for i in kept], rows, self.note)

    def show(self) -> None:
        """Print at its natural width: a number is never cut or wrapped."""
        table = rich.table.Table(box=rich.box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0))
        for name in self.header:
            table.add_column(rich.text.Text(name), no_wrap=True)
        for row in self.rows:
            table.add_row(*map(rich.text.Text, row))
        console = rich.console.Console(width=1000, markup=False, highlight=False, emoji=False)
        console.print(f"\n{self.title}", style="bold")
        console.print(table)
        if self.note:
            console.print(self.note)

    def markdown(self) -> str:
        def line(cells: Sequence[str]) -> str:
            return f"| {' | '.join(map(markdown_text, cells))} |\n"

        lines = map(line, [self.header, ["---"] * len(self.header), *self.rows])
        return "".join(lines) + (f"\n{markdown_text(self.note)}\n" if self.note else "")

    def latex(self) -> str:
        """Write a `tabular` for the booktabs package."""

        def line(cells: Sequence[str]) -> str:
            return " & ".join(cell.translate(str.maketrans(_LATEX)) for cell in cells) + r" \\"

        lines = [
            rf"\begin{{tabular}}{{{'l' * len(self.header)}}}",
            *(r"\toprule", line(self.header), r"\midrule", *map(line, self.rows), r"\bottomrule"),
            r"\end{tabular}",
        ]
        return "\n".join(lines) + "\n"

    def write(self, folder: Path, name: str) -> None:
        write_csv(folder / f"{name}.csv", self.header, self.rows)
        write_text(folder / f"{name}.md", self.markdown())
        write_text(folder / f"{name}.tex", self.latex())


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|<>\[\]&$])", r"\\\1", " ".join(text.split()))


def mean_std(values: Sequence[float]) -> str:
    """Write the mean and the sample standard deviation, or nothing if a value is undefined."""
    if not values or any(math.isnan(value) for value in values):
        return ""
    spread = f" ± {np.std(values, ddof=1):.3f}" if len(values) > 1 else ""
    return f"{np.mean(values):.3f}{spread}"
