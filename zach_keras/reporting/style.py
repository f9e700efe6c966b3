"""What all figures share. They are drawn without pyplot, so no global state changes."""

import base64
import contextlib
import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation

from ..common import ceil_div
from ..files import atomic
from . import fonts

COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's palette, which readers with any common colour blindness can tell apart."""

MARKERS = "osD^v<>PX*"
DASHES = ("-", "--", ":", "-.")


def line_style(index: int) -> dict[str, str]:
    return {"color": COLOURS[index % 8], "linestyle": DASHES[index // 8 % len(DASHES)]}


def point_style(index: int) -> dict[str, Any]:
    return {"color": COLOURS[index % 8], "marker": MARKERS[index % len(MARKERS)]}


@contextlib.contextmanager
def house_style() -> Iterator[None]:
    """Use as a decorator on each function that draws. Users' text is never read as a formula."""
    settings = {
        "text.parse_math": False,
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "legend.frameon": False,
        "pdf.fonttype": 42,
    }
    with mpl.rc_context(settings), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def panels(
    count: int, columns: int = 3, width: float = 3.4, height: float = 2.9, extra: float = 0.0
) -> tuple[Figure, list]:
    """Make a figure with `count` axes, and `extra` inches of width for a legend."""
    rows = ceil_div(count, columns)
    columns = ceil_div(count, rows)
    figure = Figure((width * columns + extra, height * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def side_legend(figure: Figure, entries: Mapping[str, Any]) -> None:
    """Put a legend beside the axes, where it can hide nothing."""
    place: Any = "outside right upper"
    figure.legend(list(entries.values()), list(entries), loc=place)


def legend_below(
    axes: mpl.axes.Axes, handles: Sequence[Any], labels: Sequence[str], columns: int = 1
) -> None:
    """Put a legend under the axes' label, which keeps the figure narrow enough for a phone."""
    anchor = axes.transAxes + ScaledTranslation(0, -0.42, axes.figure.dpi_scale_trans)
    axes.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=anchor,
        ncols=columns,
        fontsize=8,
        handletextpad=0.3,
    )


def shared_legend(figure: Figure) -> None:
    """Give all the axes one legend."""
    entries: dict[str, Any] = {}
    for axes in figure.axes:
        handles, labels = axes.get_legend_handles_labels()
        entries.update(zip(labels, handles, strict=True))
    side_legend(figure, entries)


def short(text: str, length: int = 28) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def show_image(axes: mpl.axes.Axes, image: np.ndarray) -> None:
    axes.imshow(image.squeeze(-1) if image.shape[-1] == 1 else image, "gray", vmin=0, vmax=255)
    axes.set_axis_off()


def _choose_fonts(figure: Figure) -> None:
    for text in figure.findobj(Text):
        if not text.get_text().isascii():
            text.set_text(fonts.escaped(text.get_text()))
            text.set_fontfamily(fonts.families(text.get_text()))


@house_style()
def save(figure: Figure, *paths: Path) -> None:
    _choose_fonts(figure)
    for path in paths:
        with atomic(path) as temporary:
            figure.savefig(temporary, dpi=160, bbox_inches="tight")


def data_uri(png: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(png).decode()}"


@house_style()
def embedded(figure: Figure) -> str:
    _choose_fonts(figure)
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=130, bbox_inches="tight")
    figure.set_layout_engine("none")  # The layout is done, and takes half the time of drawing.
    return data_uri(buffer.getvalue())
