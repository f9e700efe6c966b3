"""Which flips and turns to train on, judged from the training images.

A mirror is left out for either of two reasons. It may erase the label, which `cues` tests. Or the
images may have a fixed orientation, as chest films do, so that their mirror images would only
waste the network on views that never occur.

The second is measured here. Without a fixed orientation, an image and its mirror image are equally
likely, so their difference averages to zero over a class. The share of that difference which the
images of a class have in common is then 0, and it is 1 for a fixed layout. It is measured on coarse
brightness, which sees layout, and on the direction of edges, which sees grain. Up and down are also
told apart by where the detail lies, since ultrasound fades with depth.
"""

from collections.abc import Callable, Sequence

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
"""Images have a fixed orientation if the shared part is above this, and beyond chance."""

_IMAGES_A_CLASS = 100
_SIGN_DRAWS = 400
_CHANCE = 0.01


def _mirror(cells: np.ndarray, name: str) -> np.ndarray:
    if name == "diagonal":
        return cells.swapaxes(1, 2)
    return np.flip(cells, axis=2 if name == "horizontal" else 1)


def _layout(images: np.ndarray) -> np.ndarray:
    """Give the mean brightness in a grid of cells that every mirror maps onto itself."""

    def cells(side: int) -> np.ndarray:
        centres = (np.arange(side) + 0.5) / side * 7
        weights = np.maximum(0, 1 - np.abs(centres - (np.arange(7) + 0.5)[:, None]))
        return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)

    rows, columns = (cells(side).astype("float32") for side in images.shape[1:3])
    lines = rows @ images.reshape(*images.shape[:2], -1)
    return columns @ lines.reshape(len(images), -1, *images.shape[2:])


def _grain(images: np.ndarray) -> np.ndarray:
    """Give the share of an image's edge energy in each of four directions."""
    steps = (
        images[:, :, 1:] - images[:, :, :-1],
        images[:, 1:] - images[:, :-1],
        images[:, 1:, 1:] - images[:, :-1, :-1],
        images[:, 1:, :-1] - images[:, :-1, 1:],
    )
    energy = np.stack([np.square(step).sum(axis=(1, 2, 3)) for step in steps], axis=1)
    return energy / (energy.sum(axis=1, keepdims=True) + 1e-9)


def _detail(images: np.ndarray) -> np.ndarray:
    """Give the logarithm of the edges' strength, in the cells of `_layout`."""
    corners = np.pad(images, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    falling = np.abs(corners[:, 1:, 1:] - corners[:, :-1, :-1])
    rising = np.abs(corners[:, 1:, :-1] - corners[:, :-1, 1:])
    return np.log1p(_layout(falling + rising).mean(axis=3, keepdims=True))


def _shared_part(differences: list[np.ndarray], negligible: float) -> float:
    """Give the share of the differences' energy that lies in class means, or 0 if it may be chance.

    It is the larger of two figures: the mean over classes, and that of the most oriented class
    once what all classes share is taken away. Chance is judged by random signs.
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
    """Tell how far each mirror is from being a symmetry of the classes, from 0 to 1."""
    layouts, grains, details = [], [], []
    for label in np.unique(labels):
        rows = np.flatnonzero(labels == label)
        sample = images[rows[:: ceil_div(len(rows), _IMAGES_A_CLASS)]].astype("float32")
        layouts.append(_layout(sample))
        grains.append(_grain(sample))
        details.append(_detail(sample))

    is_square, found = images.shape[1] == images.shape[2], {}
    for name in ("horizontal", "vertical", *(["diagonal"] if is_square else [])):
        # A diagonal mirror swaps the two straight directions, and the others the two slanted ones.
        directions = [1, 0, 2, 3] if name == "diagonal" else [0, 1, 3, 2]
        shares = [
            _shared_part([cells - _mirror(cells, name) for cells in layouts], 1.0),
            _shared_part([grain - grain[:, directions] for grain in grains], 0.05),
        ]
        if name == "vertical":
            shares.append(_shared_part([cells - _mirror(cells, name) for cells in details], 0.05))
        found[name] = max(shares)
    return found


def check_symmetry(images: Images, requested: str) -> None:
    """Raise an InputError unless a key of `SYMMETRIES` fits these images."""
    if requested == "all" and images.shape[1] != images.shape[2]:
        raise InputError(f"Quarter turns need square images. Use {arg('symmetry', 'flips')}.")


def choose_symmetry(
    images: Images, labels: np.ndarray, erase_labels: Callable[[Sequence[int]], bool]
) -> str:
    """Choose the largest set of views that suits the images' orientation and keeps their labels.

    Each set is tested whole. A mark at the top left or the bottom right outlasts either mirror,
    but not both.
    """
    free = {name for name, value in asymmetry(images, labels).items() if value <= ASYMMETRY_LIMIT}
    mirrors = {
        "all": {"horizontal", "vertical", "diagonal"},
        "flips": {"horizontal", "vertical"},
        "horizontal": {"horizontal"},
        "vertical": {"vertical"},
    }
    for name, needed in mirrors.items():
        if needed <= free and not erase_labels(SYMMETRIES[name]):
            return name
    return "none"
