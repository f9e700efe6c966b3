"""Cropping an image or a scan to the box of its mask."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from . import formats
from .pixels import BadImage, Pixels
from .scans import Scan

MARGIN = 0.25
"""On each side, as a share of the box's longest side."""
_EMPTY = "its mask is empty"


def _box(reached: Sequence[Any], steps: Sequence[float]) -> list[slice]:
    """From the lines that a mask reaches along each axis: a square or a cube, as far as it fits."""
    if not reached[0].any():
        raise BadImage(_EMPTY)
    ends = np.array([np.flatnonzero(lines)[[0, -1]] + [0, 1] for lines in reached])
    halves = (np.diff(ends).ravel() * steps).max() * (0.5 + MARGIN) / np.array(steps)
    return [
        slice(max(0, math.floor(centre - half)), min(len(lines), math.ceil(centre + half)))
        for centre, half, lines in zip(ends.mean(axis=1), halves, reached, strict=True)
    ]


def _marked(mask: Pixels) -> np.ndarray:
    """What differs from the usual value of the edges. JPEG leaves ripples, which do not count."""
    values = mask.part(0, mask.size[0], 0, mask.size[1])
    edges = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    difference = np.abs(values - np.median(edges, axis=0).astype("float32")).max(axis=2)
    return difference > (difference.max() / 2 if mask.format == "JPEG" else 0)


def image_box(mask: str, size: Sequence[int]) -> list[slice]:
    """For an image of this size. The mask may be smaller or larger, in the same proportions."""
    try:
        (marked,) = formats.read_frames(mask, _marked, several=False)
    except BadImage as error:
        raise BadImage(f"its mask {mask}: {error}") from error
    scales = np.divide(size, marked.shape)
    if abs(scales[0] / scales[1] - 1) > 0.02:
        raise BadImage(f"it is {size[1]} x {size[0]}, and its mask has another shape")
    spans = zip(_box([marked.any(axis=1), marked.any(axis=0)], (1, 1)), scales, strict=True)
    return [slice(int(span.start * k), round(span.stop * k)) for span, k in spans]


def cropped_image(pixels: Pixels, box: Sequence[slice]) -> Pixels:
    (down, across), values = box, pixels.values
    if isinstance(values, np.ndarray):
        return dataclasses.replace(pixels, values=values[down, across])
    corners = across.start, down.start, across.stop, down.stop
    return dataclasses.replace(pixels, values=values.crop(corners))


def cropped_scan(scan: Scan, mask: Scan) -> Scan:
    if mask.shape != scan.shape or not np.allclose(mask.steps, scan.steps, atol=0.01):
        raise BadImage("its mask is on another grid; resample the mask to the scan")
    if scan.evened is not None:
        raise BadImage("its slices differ in thickness, so it cannot be cropped to a mask")
    planes = [(marked.any(axis=1), marked.any(axis=0)) for marked in (s > 0 for s in mask.slices())]
    down, across = map(np.array, zip(*planes, strict=True))
    reached = [down.any(axis=1), down.any(axis=0), across.any(axis=0)]
    along, *within = box = _box(reached, np.linalg.norm(scan.steps, axis=1))

    def slices() -> Iterator[np.ndarray]:
        kept = itertools.islice(scan.slices(), along.start, along.stop)
        return (values[tuple(within)] for values in kept)

    return dataclasses.replace(scan, shape=tuple(s.stop - s.start for s in box), slices=slices)
