"""Which flips and turns leave a data set's classes unchanged, judged from its training images.

If a mirror is a symmetry of a class, an image and its mirror image are equally likely, so their
difference averages to zero over the class. The share of that difference which the images of a
class have in common measures how far this fails: 0 for a symmetry, 1 for a fixed layout. It is
measured on coarse brightness, which sees layout, and on the direction of edges, which sees grain.
Up and down are also told apart by where the detail lies, since ultrasound fades with depth.
"""

from typing import Any

import numpy as np

from ..common import ceil_div
from ..errors import InputError, arg
from ..inputs.stores import Images

SYMMETRIES: dict[str, tuple[int, ...]] = {
    "none": (0,),
    "horizontal": (0, 1),
    "vertical": (0, 2),
    "flips": (0, 1, 2, 3),
    "all": (0, 1, 2, 3, 4, 5, 6, 7),
}
"""The views that each name allows. A view's bits 1, 2, 4 mirror left-right, up-down, diagonally."""

ASYMMETRY_LIMIT = 0.2
"""A mirror is refused if the shared part is above this, and is too large to be chance."""

_IMAGES_A_CLASS = 100
_SIGN_DRAWS = 400
_CHANCE = 0.01


def _mirror(images: np.ndarray, name: str) -> np.ndarray:
    if name == "diagonal":
        return images.swapaxes(1, 2)
    return np.flip(images, axis=2 if name == "horizontal" else 1)


def _layout(images: np.ndarray) -> np.ndarray:
    """Mean brightness in a grid of cells that every mirror maps onto itself."""

    def cells(side: int) -> np.ndarray:
        centres = (np.arange(side) + 0.5) / side * 7
        weights = np.maximum(0, 1 - np.abs(centres - (np.arange(7) + 0.5)[:, None]))
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)

    rows, columns = map(cells, images.shape[1:3])
    return np.einsum("ih,nhwc,jw->nijc", rows, images, columns, optimize=True)


def _grain(images: np.ndarray) -> np.ndarray:
    """The share of an image's edge energy in each of four directions."""
    steps = (
        images[:, :, 1:] - images[:, :, :-1],
        images[:, 1:] - images[:, :-1],
        images[:, 1:, 1:] - images[:, :-1, :-1],
        images[:, 1:, :-1] - images[:, :-1, 1:],
    )
    energy = np.stack([np.einsum("nhwc,nhwc->n", step, step) for step in steps], axis=1)
    return energy / (energy.sum(axis=1, keepdims=True) + 1e-9)


def _detail(images: np.ndarray) -> np.ndarray:
    """The logarithm of the edges' strength, in the cells of `_layout`."""
    corners = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    falling = np.abs(corners[:, 1:, 1:] - corners[:, :-1, :-1])
    rising = np.abs(corners[:, 1:, :-1] - corners[:, :-1, 1:])
    return np.log1p(_layout((falling + rising).mean(axis=3, keepdims=True)))


def _shared_part(differences: list[np.ndarray], negligible: float) -> float:
    """The share of the differences' energy that lies in class means; 0 if it could be chance.

    It is the larger of two figures. The mean over classes finds a fixed orientation. The worst
    class, once what all classes share is taken away, finds one left-right pair among many
    symmetric classes. Chance is judged by giving the differences random signs.
    """
    classes = [rows.reshape(len(rows), -1) for rows in differences if len(rows) > 1]
    if not classes:
        return 1.0
    random = np.random.RandomState(0)

    def shares(rows: np.ndarray) -> np.ndarray:
        count, energy = len(rows), np.square(rows).sum()
        signs = np.vstack([np.ones(count), random.choice([-1.0, 1.0], (_SIGN_DRAWS, count))])
        pairs = np.square(signs @ rows).sum(axis=1) - energy
        return pairs / ((count - 1) * (energy + count * negligible**2))

    common = np.mean([rows.mean(axis=0) for rows in classes], axis=0)
    overall = np.mean([shares(rows) for rows in classes], axis=0)
    worst = np.max([shares(rows - common) for rows in classes], axis=0)
    beyond_chance = [
        float(figure[0])
        for figure in (overall, worst)
        if np.mean(figure[1:] >= figure[0] - 1e-9) <= _CHANCE
    ]
    return max([0.0, *beyond_chance, *([float(overall[0])] if overall[0] > 0.5 else [])])


def asymmetry(images: Images, labels: np.ndarray) -> dict[str, float]:
    """How far each mirror is from being a symmetry of the classes, from 0 to 1."""
    square = images.shape[1] == images.shape[2]
    names = ["horizontal", "vertical", *(["diagonal"] if square else [])]
    measures = ((_layout, 1.0, names), (_grain, 0.05, names), (_detail, 0.05, ["vertical"]))
    differences: dict[str, dict[tuple[Any, float], list[np.ndarray]]] = {name: {} for name in names}
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        sample = images[rows[:: ceil_div(len(rows), _IMAGES_A_CLASS)]].astype("float32")
        for describe, negligible, mirrors in measures:
            intact = describe(sample)
            for name in mirrors:
                change = intact - describe(_mirror(sample, name))
                differences[name].setdefault((describe, negligible), []).append(change)
    return {
        name: max(
            _shared_part(changes, negligible) for (_, negligible), changes in by_measure.items()
        )
        for name, by_measure in differences.items()
    }


def choose_symmetry(images: Images, labels: np.ndarray, requested: str = "auto") -> str:
    """Resolve "auto" to a key of `SYMMETRIES`, or check that the requested key fits."""
    if requested != "auto":
        if requested not in SYMMETRIES:
            raise InputError(f"symmetry must be auto or one of {', '.join(SYMMETRIES)}.")
        if requested == "all" and images.shape[1] != images.shape[2]:
            raise InputError(f"Quarter turns need square images. Use {arg('symmetry', 'flips')}.")
        return requested
    safe = {name for name, value in asymmetry(images, labels).items() if value <= ASYMMETRY_LIMIT}
    if {"horizontal", "vertical"} <= safe:
        return "all" if "diagonal" in safe else "flips"
    return next((name for name in ("horizontal", "vertical") if name in safe), "none")
