"""The figure of `benchmarks.attention`."""

import numpy as np
from matplotlib.figure import Figure

from zach_keras.reporting import style


@style.house_style()
def attention_grid(images: np.ndarray, maps: dict[str, np.ndarray]) -> Figure:
    """Draw the MDMLP paper's Figure 2: images above the absolute values of each model's maps."""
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
