"""Heat maps over images, over a case's images, and over slices of a volume."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..decoding.files import FileFacts
from ..decoding.rule import Decoding
from ..inputs.reading import original
from ..inputs.volume import slices_through
from . import fonts, style

_SHOWN_SIDE = 640


class Heated(NamedTuple):
    """One row's `parts`, or the first-ranked of a case's, with a heat map for each."""

    parts: np.ndarray
    heats: Sequence[np.ndarray]
    ranking: Sequence[tuple[str, float]]
    file: FileFacts | None
    decoding: Decoding
    title: str
    scale: str


def _pair(
    plain: Axes, heated: Axes, image: np.ndarray, heat: np.ndarray, square: bool = False
) -> Any:
    """`heat` is stretched over the image, or over its central `square`."""
    height, width = image.shape[:2]
    style.show_image(plain, image)
    style.show_image(heated, image.mean(axis=-1, keepdims=True))
    top, left = np.subtract((height, width), min(height, width)) / 2 if square else (0, 0)
    extent = (left - 0.5, width - left - 0.5, height - top - 0.5, top - 0.5)
    overlay = heated.imshow(
        heat, "inferno", vmin=0, vmax=1, alpha=0.6, interpolation="bilinear", extent=extent
    )
    heated.set(xlim=plain.get_xlim(), ylim=plain.get_ylim())
    return overlay


@style.house_style()
def image_figure(row: Heated) -> Figure:
    """Draw the heat map over the file at its own shape, if there is one."""
    whole = original(row.file, row.decoding, _SHOWN_SIDE) if row.file else None
    image = row.parts[0] if whole is None else whole
    shape = np.clip(image.shape[1] / image.shape[0], 1 / 3, 3) ** 0.5
    figure, (plain, heated) = style.panels(2, width=3 * shape, height=3 / shape + 0.3, extra=0.9)
    overlay = _pair(plain, heated, image, row.heats[0], row.decoding.square)
    figure.colorbar(overlay, ax=heated, shrink=0.8, label=row.scale, ticks=[0, 1])
    figure.suptitle(row.title)
    return figure


def _columns(images: Any, heats: Any, captions: Sequence[str], title: str, scale: str) -> Figure:
    """Draw each image above its heat map."""
    figure = Figure((max(4.5, 2 * len(images) + 1), 4.6), layout="constrained")
    grid = figure.subplots(2, len(images), squeeze=False)
    for (plain, heated), image, heat, caption in zip(grid.T, images, heats, captions, strict=False):
        overlay = _pair(plain, heated, image, heat)
        plain.set_title(caption, fontsize=8)
    figure.colorbar(overlay, ax=grid, shrink=0.7, label=scale, ticks=[0, 1])
    figure.suptitle(title)
    return figure


@style.house_style()
def case_figure(row: Heated) -> Figure:
    captions = [
        f"{rank} of {len(row.ranking)}: {value:.2f} alone\n"
        + style.short(fonts.escaped(Path(name).name), 30)
        for rank, (name, value) in enumerate(row.ranking, 1)
    ]
    return _columns(row.parts, row.heats, captions, row.title, row.scale)


@style.house_style()
def volume_figure(row: Heated) -> Figure:
    """Draw the three slices through the hottest place."""
    volume, heat, spacing = row.parts[0][..., :1], row.heats[0], row.decoding.spacing
    hottest = np.argwhere(heat >= heat.max())
    point = hottest[np.abs(hottest - hottest.mean(axis=0)).sum(axis=1).argmin()].tolist()
    planes = ("Axial", "Coronal", "Sagittal") if spacing else ("Axis 0", "Axis 1", "Axis 2")
    captions = [f"{plane}, slice {index}" for plane, index in zip(planes, point, strict=True)]
    cuts = slices_through(volume, point), slices_through(heat, point)
    figure, (deep, down, across) = (
        _columns(*cuts, captions, row.title, row.scale),
        spacing or (1, 1, 1),
    )
    for axes, aspect in zip(
        figure.axes, 2 * (down / across, deep / across, deep / down), strict=False
    ):
        axes.set_aspect(aspect)
    return figure


HEAT_FIGURES = {"image": image_figure, "case": case_figure, "volume": volume_figure}
"""The function that draws each kind of input."""
