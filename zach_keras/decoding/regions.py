"""Cropping an image or a scan to the box of its mask."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from . import formats
from .pixels import BadImage, Pixels
from .quirks import NO_QUIRKS, Quirks
from .scans import UNORIENTED, Scan

MARGIN = 0.25
"""The margin on each side of a region, as a share of its box's longest side."""
DARK_REGION = "have a mask that is dark on a light ground, whose dark part was taken for the region"
WIDE_REGION = "have a mask whose light part covers most of its border, and was taken for the region"
_EMPTY = "its mask is empty"


class Box(NamedTuple):
    """The rows and the columns to keep, and remarks on how the mask was read."""

    down: slice
    across: slice
    remarks: tuple[str, ...] = ()


def _with_margin(ends: np.ndarray, shape: Sequence[int], steps: Sequence[float]) -> list[slice]:
    """Grow a region, given by its start and stop on each axis, into a square or a cube."""
    halves = (np.diff(ends).ravel() * steps).max() * (0.5 + MARGIN) / np.array(steps)
    return [
        slice(max(0, math.floor(centre - half)), min(length, math.ceil(centre + half)))
        for centre, half, length in zip(ends.mean(axis=1), halves, shape, strict=True)
    ]


def _marked(mask: Pixels, quirks: Quirks) -> tuple[np.ndarray, tuple[str, ...]]:
    """Find a mask's region: all that differs from its background.

    The background is the darkest value. If that is an island that touches no edge, the mask was
    drawn dark on light, and the background is the usual value of the edges.
    """
    values = mask.part(0, mask.size[0], 0, mask.size[1]).astype("float32")
    edges = np.concatenate([values[0], values[-1], values[:, 0], values[:, -1]])
    is_lossy = mask.format == "JPEG"

    def unlike(pixels: np.ndarray, background: np.ndarray) -> np.ndarray:
        ripple = np.abs(values - background).max() / 2 if is_lossy else 0
        return np.abs(pixels - background).max(axis=-1) > ripple

    usual = np.median(edges, axis=0)
    if quirks.background_by_edges:
        return unlike(values, usual), ()
    pixels = values.reshape(-1, values.shape[-1])
    darkest = pixels[pixels.sum(axis=1).argmin()]
    if not np.ptp(pixels, axis=0).any():  # One colour is the whole image, unless it is black.
        return np.full(mask.size, darkest.any()), (WIDE_REGION,)
    share_of_edges = unlike(edges, darkest).mean()
    if share_of_edges == 1:
        return unlike(values, usual), (DARK_REGION,)
    return unlike(values, darkest), (WIDE_REGION,) if share_of_edges > 0.5 else ()


def image_box(mask: str, size: Sequence[int], quirks: Quirks = NO_QUIRKS) -> Box:
    """Find the box to crop an image of this size to. Its mask may have any size of its shape."""
    try:
        ((marked, remarks),) = formats.read_frames(
            mask, lambda pixels: _marked(pixels, quirks), quirks, several=False
        )
    except BadImage as error:
        raise BadImage(f"its mask {mask}: {error}") from error
    scales = np.divide(size, marked.shape)
    if abs(scales[0] / scales[1] - 1) > 0.02:
        raise BadImage(f"it is {size[1]} x {size[0]}, and its mask has another shape")
    if not marked.any():
        raise BadImage(_EMPTY)
    ends = np.array([np.flatnonzero(marked.any(axis))[[0, -1]] + [0, 1] for axis in (1, 0)])
    spans = zip(_with_margin(ends, marked.shape, (1, 1)), scales, strict=True)
    down, across = (slice(int(span.start * k), round(span.stop * k)) for span, k in spans)
    return Box(down, across, remarks)


def cropped_image(pixels: Pixels, box: Box) -> Pixels:
    if isinstance(pixels.values, np.ndarray):
        values = pixels.values[box.down, box.across]
    else:
        corners = box.across.start, box.down.start, box.across.stop, box.down.stop
        values = pixels.values.crop(corners)
    return dataclasses.replace(pixels, values=values, remarks=pixels.remarks + box.remarks)


def _check_placed(scan: Scan, mask: Scan) -> None:
    """Refuse a mask that was saved from a bare array. It would land on the scan only by chance."""
    has_blank_header = not mask.origin.any() and np.allclose(np.abs(mask.steps), np.eye(3)[::-1])
    is_same_array = sorted(mask.shape) == sorted(scan.shape)
    is_on_grid = np.allclose(mask.steps, scan.steps, atol=0.01)
    states_no_place = (UNORIENTED in mask.remarks) != (UNORIENTED in scan.remarks)
    if states_no_place or (has_blank_header and is_same_array and not is_on_grid):
        raise BadImage(
            "its mask cannot be placed, since one of the two headers states no position; save the "
            "mask with the scan's affine or geometry"
        )


def _region_in(scan: Scan, mask: Scan) -> np.ndarray:
    """Return where the mask's voxels start and stop along each of the scan's axes."""
    to_scan = np.linalg.inv(scan.steps)
    steps, origin = mask.steps @ to_scan, (mask.origin - scan.origin) @ to_scan + 0.5
    reach = np.abs(steps).sum(axis=0) / 2  # From a mask voxel's centre to its corners.
    extremes, marked, inside = [], 0, 0
    for index, values in enumerate(mask.slices()):
        centres = origin + index * steps[0] + np.argwhere(values > 0) @ steps[1:]
        marked += len(centres)
        centres = centres[((centres > -reach / 2) & (centres < scan.shape + reach / 2)).all(axis=1)]
        inside += len(centres)
        if len(centres):
            extremes += [centres.min(axis=0) - reach, centres.max(axis=0) + reach]
    if not marked:
        raise BadImage(_EMPTY)
    if 2 * inside < marked:
        raise BadImage(
            f"by their headers, {'most of ' if inside else ''}its mask lies outside it; check that "
            "the mask is this scan's, and was saved with its position"
        )
    starts = np.clip(np.rint(np.min(extremes, axis=0)), 0, np.subtract(scan.shape, 1))
    return np.c_[starts, np.clip(np.rint(np.max(extremes, axis=0)), starts + 1, scan.shape)]


def cropped_scan(scan: Scan, mask: Scan, quirks: Quirks = NO_QUIRKS) -> Scan:
    """Crop a scan to a mask, which may have any origin, spacing, extent and order of axes."""
    if scan.evened is not None or mask.evened is not None:
        raise BadImage("its slices differ in thickness, so it cannot be cropped to a mask")
    is_like = mask.shape == scan.shape and np.allclose(mask.steps, scan.steps, atol=0.01)
    if is_like and quirks.mask_by_index:
        mask = dataclasses.replace(mask, origin=scan.origin, steps=scan.steps)
    else:
        _check_placed(scan, mask)
    box = _with_margin(_region_in(scan, mask), scan.shape, np.linalg.norm(scan.steps, axis=1))
    along, down, across = box

    def slices() -> Iterator[np.ndarray]:
        kept = itertools.islice(scan.slices(), along.start, along.stop)
        return (values[down, across] for values in kept)

    return dataclasses.replace(
        scan,
        shape=tuple(span.stop - span.start for span in box),
        origin=scan.origin + [span.start for span in box] @ scan.steps,
        slices=slices,
    )
