"""Heat maps over images, over a case's images, and over slices of a volume."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..data.kinds import slices_through
from . import fonts, style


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
def heat_map_figure(
    image: np.ndarray, heat: np.ndarray, title: str, scale: str, square: bool = False
) -> Figure:
    shape = np.clip(image.shape[1] / image.shape[0], 1 / 3, 3) ** 0.5
    figure, (plain, heated) = style.panels(2, width=3 * shape, height=3 / shape + 0.3, extra=0.9)
    overlay = _pair(plain, heated, image, heat, square)
    figure.colorbar(overlay, ax=heated, shrink=0.8, label=scale, ticks=[0, 1])
    figure.suptitle(title)
    return figure


def _columns(images: Any, heats: Any, captions: Sequence[str], title: str, scale: str) -> Figure:
    """Each image above its heat map."""
    figure = Figure((max(4.5, 2 * len(images) + 1), 4.6), layout="constrained")
    grid = figure.subplots(2, len(images), squeeze=False)
    for (plain, heated), image, heat, caption in zip(grid.T, images, heats, captions, strict=False):
        overlay = _pair(plain, heated, image, heat)
        plain.set_title(caption, fontsize=8)
    figure.colorbar(overlay, ax=grid, shrink=0.7, label=scale, ticks=[0, 1])
    figure.suptitle(title)
    return figure


@style.house_style()
def case_figure(
    images: np.ndarray,
    heats: Sequence[np.ndarray],
    ranking: Sequence[tuple[str, float]],
    title: str,
    scale: str,
) -> Figure:
    captions = [
        f"{rank} of {len(ranking)}: {value:.2f} alone\n"
        + style.short(fonts.escaped(Path(name).name), 30)
        for rank, (name, value) in enumerate(ranking, 1)
    ]
    return _columns(images, heats, captions, title, scale)


@style.house_style()
def volume_figure(
    volume: np.ndarray, heat: np.ndarray, title: str, scale: str, spacing: Sequence[float] | None
) -> Figure:
    """The three slices through the hottest place."""
    hottest = np.argwhere(heat >= heat.max())
    point = hottest[np.abs(hottest - hottest.mean(axis=0)).sum(axis=1).argmin()].tolist()
    planes = ("Axial", "Coronal", "Sagittal") if spacing else ("Axis 0", "Axis 1", "Axis 2")
    captions = [f"{plane}, slice {index}" for plane, index in zip(planes, point, strict=True)]
    cuts = slices_through(volume, point), slices_through(heat, point)
    figure, (deep, down, across) = _columns(*cuts, captions, title, scale), spacing or (1, 1, 1)
    for axes, aspect in zip(
        figure.axes, 2 * (down / across, deep / across, deep / down), strict=False
    ):
        axes.set_aspect(aspect)
    return figure


@style.house_style()
def attention_grid(images: np.ndarray, maps: dict[str, np.ndarray]) -> Figure:
    """The MDMLP paper's Figure 2: images above the absolute values of each model's maps."""
    figure = Figure((0.9 * len(images) + 1, 0.95 * (1 + len(maps))), layout="constrained")
    grid = figure.subplots(1 + len(maps), len(images), squeeze=False)
    for row, (name, pictures) in zip(grid, {"Image": images, **maps}.items(), strict=True):
        for axes, picture in zip(row, pictures, strict=True):
            if picture.ndim == 3:
                style.show_image(axes, picture)
            else:
                axes.imshow(np.abs(picture), "gray")
                axes.set_axis_off()
        row[0].text(-0.08, 0.5, name, transform=row[0].transAxes, ha="right", va="center")
    return figure
