"""Simple measurements of images, sorted by the step of a recipe that would disturb them.

Each group of measurements is small enough for a linear model to learn from a few dozen images.
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..inputs.stores import Images

GRID = 8
"""Maps have this many cells a side."""

_WORKING_SIDE = 64
_MOST_SEAMS = 128
_PLACED_CUES = ("position", "angle", "blocks")
_PIXELS_AT_ONCE = 2**18


class Measurements(NamedTuple):
    """Named groups of measurements, with a row for each image.

    Attributes:
        cues: For each cue, the quantities that its step changes directly.
        shapes: Statistics of the whole image that outlast standardising, and any mirror.
        maps: Where things lie in the standardised image. The axes are image, cell down, cell
            across, direction down, direction across and channel. A map without directions has
            one of each. `mirrored` gives the map of a mirror image.
    """

    cues: dict[str, np.ndarray]
    shapes: dict[str, np.ndarray]
    maps: dict[str, np.ndarray]

    def structure(self, without: str | None = None) -> list[np.ndarray]:
        """List the shapes and the maps, less those whose names start with the word `without`."""
        groups = (*self.shapes.items(), *self.maps.items())
        return [values for name, values in groups if name.split()[0] != without]

    def unplaced_cues(self) -> list[np.ndarray]:
        """List the cues that no mirror changes."""
        return [values for name, values in self.cues.items() if name not in _PLACED_CUES]


def measure(images: Images) -> Measurements:
    """Measure flat images of 0 to 255, a few at a time."""
    step = max(1, _PIXELS_AT_ONCE // (images.shape[1] * images.shape[2]))
    parts = [_measure(images[start : start + step]) for start in range(0, len(images), step)]
    cues, shapes, maps = (
        {name: np.concatenate([groups[name] for groups in field]) for name in field[0]}
        for field in zip(*parts, strict=True)
    )
    return Measurements(cues, shapes, maps)


def mirrored(maps: np.ndarray, view: int) -> np.ndarray:
    """Give the maps of the images' mirror images. `symmetry.SYMMETRIES` explains a view."""
    if view & 1:
        maps = np.flip(maps, (2, 4))
    if view & 2:
        maps = np.flip(maps, (1, 3))
    return maps.transpose(0, 2, 1, 4, 3, 5) if view & 4 else maps


def _measure(images: np.ndarray) -> Measurements:
    planes = np.ascontiguousarray(np.moveaxis(images, 3, 0), "float32")
    side = _WORKING_SIDE if min(planes.shape[2:]) > _WORKING_SIDE // 2 else _WORKING_SIDE // 2
    small = _resized(planes, side)
    full_grey, grey = planes.mean(axis=0), small.mean(axis=0)
    fine = np.abs(_finest_detail(full_grey))
    bands = list(_bands(grey))

    pictures = {"grey": grey, "fine detail": _resized(fine, side), "fine band": bands[0]}
    pictures |= {"middle band": bands[1], "coarse band": bands[2]}
    # The last channel's colour follows from the others.
    pictures |= {f"colour {n}": _resized(x, side // 2) for n, x in enumerate(small[:-1] - grey)}
    pictures = {name: _standardised(picture) for name, picture in pictures.items()}
    shapes = {name: _distribution(picture) for name, picture in pictures.items()}
    maps = {f"{name} means": _means(picture) for name, picture in pictures.items()}
    maps |= {f"{name} peaks": _peaks(picture) for name, picture in pictures.items()}
    for name, scale in (("fine", side), ("middle", side // 2), ("coarse", side // 4)):
        picture = _resized(grey, scale, blur=1.5)
        spots = _spots(picture)
        clutter = _resized(np.abs(_finest_detail(picture)), scale, blur=4.0)
        clutter += _mean(clutter)[:, None, None] / 2 + 1e-3
        maps[f"{name} spots"] = _peaks(_standardised(spots))
        maps[f"{name} spots against clutter"] = _peaks(_standardised(spots / clutter))
    for name, scale in (("fine", side), ("coarse", side // 4)):
        maps[f"{name} edges"] = edges = _edges(_resized(grey, scale))
        maps[f"{name} edges overall"] = edges.mean(axis=(1, 2), keepdims=True)

    cues = _tone(small) | _texture(planes, fine, bands) | _geometry(grey)
    cues["contrast"] = np.c_[cues["contrast"], np.log(_mean(np.abs(bands[1])) + 0.02)]
    cues["blocks"] = _seams(full_grey)
    cues["marks"] = np.log(np.c_[_mean(full_grey > 250), _mean(full_grey < 5)] + 1e-3)
    return Measurements(cues, shapes, maps)


def _mean(pictures: np.ndarray) -> np.ndarray:
    return pictures.mean(axis=(-2, -1), dtype="float32")


def _rms(pictures: np.ndarray) -> np.ndarray:
    return np.sqrt(_mean(np.square(pictures)))


def _standardised(pictures: np.ndarray) -> np.ndarray:
    centred = pictures - _mean(pictures)[:, None, None]
    return centred / (_rms(centred)[:, None, None] + 1e-3)


@functools.cache
def _resampling(old: int, new: int, blur: float = 1.0) -> np.ndarray:
    """Make the matrix that resamples a line by a triangle filter, `blur` times its usual width."""
    places = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    weights = np.maximum(0, 1 - np.abs(np.arange(old) - places) / (blur * max(1, old / new)))
    return (weights / weights.sum(axis=1, keepdims=True)).astype("float32")


def _resized(pictures: np.ndarray, side: int, blur: float = 1.0) -> np.ndarray:
    height, width = pictures.shape[-2:]
    if (height, width, blur) == (side, side, 1):
        return pictures
    return _resampling(height, side, blur) @ pictures @ _resampling(width, side, blur).T


def _finest_detail(pictures: np.ndarray) -> np.ndarray:
    """Subtract the mean of its four neighbours from each pixel."""
    x = np.pad(pictures, [(0, 0), (1, 1), (1, 1)], "edge")
    return pictures - (x[:, :-2, 1:-1] + x[:, 2:, 1:-1] + x[:, 1:-1, :-2] + x[:, 1:-1, 2:]) / 4


def _bands(grey: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a Laplacian pyramid's three finest levels, which answer to spots of three sizes."""
    for _ in range(3):
        yield grey - _resized(grey, grey.shape[1], blur=3.0)
        grey = _resized(grey, grey.shape[1] // 2)


def _distribution(standard: np.ndarray) -> np.ndarray:
    """Describe the shape of each picture's histogram, and how its middle differs from the rest."""
    quarter = standard.shape[1] // 4
    middle, size = standard[:, quarter:-quarter, quarter:-quarter], np.abs(standard)
    rows = standard.reshape(len(standard), -1)
    return np.c_[
        _mean(size),
        _mean(standard * size),
        np.arcsinh(rows.max(axis=1)),
        np.arcsinh(rows.min(axis=1)),
        _mean(middle),
        _rms(middle),
    ]


def _means(pictures: np.ndarray) -> np.ndarray:
    """Map each picture's means, which show a fixed layout."""
    return _resized(pictures, GRID)[..., None, None, None]


def _peaks(pictures: np.ndarray) -> np.ndarray:
    """Find the highest and lowest value in each half and quarter, which show a mark anywhere in it.

    The directions are those in which a half or a quarter lies. The middle one is the whole.
    """
    half = pictures.shape[1] // 2
    both = np.stack([pictures, -pictures]).reshape(2, -1, 2, half, 2 * half)
    peaks = both.max(axis=3).reshape(2, -1, 2, 2, half).max(axis=4)
    for axis in (2, 3):
        peaks = np.insert(peaks, 1, peaks.max(axis=axis), axis=axis)
    return np.arcsinh(np.moveaxis(peaks, 0, -1))[:, None, None]


def _spots(x: np.ndarray) -> np.ndarray:
    """Give the weaker of the two curvatures at each pixel, which sees spots and ignores edges."""
    x = np.pad(x, [(0, 0), (1, 1), (1, 1)], "edge")
    centre = 2 * x[:, 1:-1, 1:-1]
    down = centre - x[:, :-2, 1:-1] - x[:, 2:, 1:-1]
    across = centre - x[:, 1:-1, :-2] - x[:, 1:-1, 2:]
    twist = (x[:, :-2, :-2] + x[:, 2:, 2:] - x[:, :-2, 2:] - x[:, 2:, :-2]) / 2
    both, unequal = down + across, np.sqrt(np.square(down - across) + np.square(twist))
    return np.sign(both) * np.maximum(np.abs(both) - unequal, 0)


def _edges(grey: np.ndarray) -> np.ndarray:
    """Map how strongly brightness rises towards each of a pixel's eight neighbours."""
    side, padded = grey.shape[1], np.pad(grey, [(0, 0), (1, 1), (1, 1)], "edge")
    energy = np.zeros((len(grey), 2, 2, 3, 3, 1), "float32")
    for down, across in np.ndindex(3, 3):
        rise = np.maximum(padded[:, down : down + side, across : across + side] - grey, 0)
        energy[..., down, across, 0] = _resized(np.square(rise), 2)
    return np.log(energy / (energy.mean(axis=(1, 2, 3, 4, 5), keepdims=True) + 1e-3) + 0.05)


def _tone(planes: np.ndarray) -> dict[str, np.ndarray]:
    """Measure brightness, contrast and colour. The median pixel stands for the background."""
    sparse = np.sort(planes[:, :, ::2, ::2].reshape(*planes.shape[:2], -1), axis=2)
    low, median, high = (sparse[..., int(share * sparse.shape[2])] for share in (0.05, 0.5, 0.95))
    levels = np.log(np.stack([_mean(planes), median, high], axis=-1) + 8)
    spreads = np.log(np.stack([sparse.std(axis=2), high - low], axis=-1) + 1)
    tints = np.concatenate([x - x.mean(axis=0) for x in (levels, spreads)], axis=-1)
    return {
        "brightness": levels.mean(axis=0),
        "contrast": np.c_[spreads.mean(axis=0), np.log(low + 8).mean(axis=0)],
        "colour": np.hstack(list(tints)),
        "background": np.c_[levels[..., 1].mean(axis=0), tints[..., 1].T],
    }


def _texture(
    planes: np.ndarray, fine: np.ndarray, bands: list[np.ndarray]
) -> dict[str, np.ndarray]:
    """Measure sharpness and grain: the finest detail's strength, against that of coarser detail."""
    strengths = [_rms(fine), _mean(fine), np.expm1(_mean(np.log1p(fine)))]
    strengths += [_mean(np.abs(band)) for band in bands[:2]]
    if len(planes) > 1:
        strengths.append(_mean(np.abs(_finest_detail(planes[0] - planes[-1]))))
    logarithms = np.log(np.stack(strengths, axis=1) + 0.02)
    reference = np.log(_mean(np.abs(bands[2])) + 0.02)[:, None]
    return {"sharpness": np.c_[logarithms - reference, _mean(fine < 0.2)]}


def _seams(grey: np.ndarray) -> np.ndarray:
    """Measure how far the step between two lines stands out from its neighbours, for each line.

    JPEG's blocks leave seams that lie at the same places in every image.
    """
    seams = [np.zeros((len(grey), 1), "float32")]
    for axis in (1, 2):
        steps = np.log1p(np.abs(np.diff(grey, axis=axis))).mean(axis=3 - axis)
        seams.append(np.diff(steps, 2, axis=1)[:, :_MOST_SEAMS])
    return np.hstack(seams)


def _geometry(grey: np.ndarray) -> dict[str, np.ndarray]:
    """Measure the size, place and direction of what stands out from the background."""
    grey = _resized(grey, _WORKING_SIDE // 2)
    energy = np.square(grey - np.median(grey, axis=(1, 2), keepdims=True)) + 1e-3
    weights = energy / _mean(energy)[:, None, None]
    down, across = np.indices(grey.shape[1:], "float32") / (grey.shape[1] - 1) - 0.5
    y, x = _mean(weights * down), _mean(weights * across)
    spread = _mean(weights * (down**2 + across**2)) - y**2 - x**2
    rise_down, rise_across = np.gradient(grey, axis=(1, 2))
    edges = (rise_across + 1j * rise_down) ** 2
    strength = np.abs(edges) + 1e-3
    directions = np.c_[edges.mean(axis=(1, 2)), (edges**2 / strength).mean(axis=(1, 2))]
    directions /= _mean(strength)[:, None]
    return {
        "size": np.log(np.c_[_mean(np.square(weights)), spread + 1e-4]),
        "position": np.c_[y, x],
        "angle": np.c_[directions.real, directions.imag],
    }
