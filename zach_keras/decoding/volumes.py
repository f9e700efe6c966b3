"""Scans on one grid: in one orientation, at one spacing in millimetres, and centred."""

import contextlib
import math
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy

from ..files import PathLike
from . import formats, intensity, itk, series
from .pixels import BadImage
from .quirks import NO_QUIRKS, Quirks
from .regions import cropped_scan
from .resize import to_bytes
from .scans import Scan, open_nifti
from .source import Source
from .unsupported import refusal

SIDE = 64
"""A volume becomes about this many voxels a side, unless it has fewer."""

CROPPED = "reach beyond the training volumes' field of view, and were cut to it"

_LARGEST_FIELD = 1.5
"""The field of view holds every training volume, up to this many times the median one."""

_FEW_LABELS = 8
_FEW_LEVELS = 16
_SHEAR = 0.005
WITH_NAN = "hold NaN, which was taken for background"


class Grid(NamedTuple):
    """Voxels and millimetres a voxel: towards the head, the back, and the patient's left."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]


def open_scan(path: PathLike, quirks: Quirks = NO_QUIRKS) -> Scan:
    """Open a scan by its headers alone. If it has a mask, that is read whole."""
    scan, mask_path = _whole_scan(path, quirks), Source(path).mask
    if not mask_path:
        return scan
    try:
        with formats.faults():
            mask = _whole_scan(mask_path, NO_QUIRKS)
    except BadImage as error:
        raise BadImage(f"its mask {mask_path}: {error}") from error
    return cropped_scan(scan, mask, quirks)


def _whole_scan(path: PathLike, quirks: Quirks) -> Scan:
    os.stat(path)  # A missing file has a message of its own.
    if os.path.isdir(path):
        return series.open_folder(path, quirks)
    if str(path).lower().endswith(formats.NIFTI):
        return open_nifti(path, quirks)
    if str(path).lower().endswith(itk.SUFFIXES):
        return itk.open_itk(path)
    if (reason := refusal(path)) and not formats.is_image(os.fspath(path)):
        raise BadImage(reason)
    return series.open_file(path, quirks)


def _square_axes(scan: Scan) -> np.ndarray:
    """Return a unit vector for each stored axis, at right angles. The slices' path is kept.

    Under a tilted gantry that path is the table's, so these are the patient's axes.
    """
    basis, triangle = np.linalg.qr(scan.steps[[0, 2, 1]].T)
    return (basis * np.sign(np.diag(triangle))).T[[0, 2, 1]]


def on_one_grid(scans: Sequence[Scan]) -> bool:
    """Return whether scans sample the same points, however each stores its axes."""
    grids = list(map(own_grid, scans))
    centres = [scan.origin + (np.array(scan.shape) - 1) @ scan.steps / 2 for scan in scans]
    return len({grid.shape for grid in grids}) == 1 and all(
        np.allclose(grid.spacing, grids[0].spacing, 0.01)
        and np.allclose(centre, centres[0], 0, min(grid.spacing) / 2)
        for grid, centre in zip(grids, centres, strict=True)
    )


def _axes(scan: Scan) -> np.ndarray:
    """Return the axis of the grid that is nearest to each stored axis."""
    return scipy.optimize.linear_sum_assignment(np.abs(_square_axes(scan)[:, ::-1]), maximize=True)[
        1
    ]


def own_grid(scan: Scan) -> Grid:
    order, spacing = np.argsort(_axes(scan)), (scan.steps * _square_axes(scan)).sum(axis=1)
    return Grid(tuple(scan.shape[axis] for axis in order), tuple(spacing[order].tolist()))


def shared_grid(grids: Sequence[Grid], asked: int | Sequence[int] | None) -> Grid:
    """Choose a model's grid. Voxels are cubes, except along an axis whose slices are thicker."""
    extents = np.array([np.multiply(*grid) for grid in grids])
    field = np.minimum(extents.max(axis=0), _LARGEST_FIELD * np.median(extents, axis=0))
    if isinstance(asked, Sequence):
        shape = np.array(asked)
    else:
        cube = math.prod(field) ** (1 / 3) / (asked or SIDE)
        thickness = 0 if asked else np.median([grid.spacing for grid in grids], axis=0)
        shape = np.maximum(2, np.rint(field / np.maximum(cube, thickness))).astype(int)
    return Grid(tuple(shape.tolist()), tuple((field / shape).round(6).tolist()))


def _weights(length: int, count: int, step: float) -> np.ndarray:
    """Return (count, length) triangular filters, `step` voxels apart, which fade outside."""
    centres = length / 2 + (np.arange(count) + 0.5 - count / 2) * step
    weights = np.maximum(0, 1 - np.abs(np.arange(length) + 0.5 - centres[:, None]) / max(step, 1))
    inside = np.clip(np.minimum(centres, length - centres) / step + 0.5, 0, 1)[:, None]
    return (weights * inside / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)).astype("f4")


class Resampled(NamedTuple):
    """A scan on a model's grid. `span` is the range of its voxels, or None if they are 8-bit."""

    voxels: np.ndarray
    span: intensity.Window | None
    remarks: tuple[str, ...]
    like_a_map: bool


def _is_map(values: np.ndarray) -> bool:
    """A segmentation has a few labels, or whole numbers that seldom change within a structure."""
    if len(labels := np.unique(values)) <= _FEW_LABELS:
        return True
    inside = values[..., 1:] != labels[0]
    changes = (values[..., 1:] != values[..., :-1]) & inside
    return not (labels % 1).any() and len(labels) <= 256 and changes.sum() < inside.sum() / 2


def is_map(path: PathLike) -> bool:
    """Return whether a scan's voxels are those of a segmentation. A broken one is not."""
    with contextlib.suppress(BadImage), formats.faults():
        return resampled(open_scan(path), (2, 2, 2), None).like_a_map
    return False


def _unsheared(voxels: np.ndarray, scan: Scan, steps: np.ndarray, shape: Any, fill: float) -> Any:
    """Resample from even `steps` along the scan's own axes to the same along square axes."""
    directions = scan.steps / np.linalg.norm(scan.steps, axis=1, keepdims=True)
    matrix = np.linalg.solve(directions.T, _square_axes(scan).T) * steps / steps[:, None]
    offset = (np.array(voxels.shape) - 1) / 2 - matrix @ (np.array(shape) - 1) / 2
    return scipy.ndimage.affine_transform(voxels, matrix, offset, tuple(shape), order=1, cval=fill)


def resampled(scan: Scan, shape: Sequence[int], spacing: Sequence[float] | None) -> Resampled:
    """Put a scan on a grid, a slice at a time. Without a `spacing`, it is stretched to fit."""
    axes, extent = _axes(scan), np.multiply(*own_grid(scan))
    counts, steps = np.array(shape)[axes], (np.array(spacing or extent / shape))[axes]
    lengths, square = np.linalg.norm(scan.steps, axis=1), _square_axes(scan)
    is_sheared = np.abs(scan.steps / lengths[:, None] - square).max() > _SHEAR
    wider = counts + 2 * (counts // 2) * is_sheared
    along, down, across = matrices = list(map(_weights, scan.shape, wider, steps / lengths))
    covered = np.einsum("i,j,k", *(matrix.sum(axis=1) for matrix in matrices))
    along = along if scan.evened is None else along @ scan.evened
    small, sample, holes, is_bytes = [], [], {}, True
    thinning = max(1, math.isqrt(math.prod(scan.shape) // 2**20))
    for index, values in enumerate(scan.slices()):
        is_bytes &= values.dtype == np.uint8
        values = values.astype("float32")
        sample.append(values[::thinning, ::thinning].copy())
        if not np.isfinite(values).all():
            if np.isinf(values).any():
                raise BadImage("it holds infinite voxels")
            holes[index], values = down @ np.isnan(values) @ across.T, np.nan_to_num(values)
        small.append(down @ values @ across.T)
    if np.isnan(sampled := np.array(sample)).all():
        raise BadImage("all its voxels are NaN")
    span = intensity.value_range(sampled[~np.isnan(sampled)])
    if holes:
        covered = covered - np.tensordot(along[:, list(holes)], np.array(list(holes.values())), 1)
    voxels = np.tensordot(along, np.array(small), 1) + (1 - covered) * np.float32(span[0])
    voxels = _unsheared(voxels, scan, steps, counts, span[0]) if is_sheared else voxels
    backwards = [n for n, axis in enumerate(axes) if square[n, 2 - axis] < 0]
    voxels = (
        np.flip(voxels, tuple(backwards)).transpose(np.argsort(axes))[..., None].astype("float32")
    )
    is_cut = (extent[axes] > 1.1 * counts * steps).any()
    remarks = (*scan.remarks, *[CROPPED] * bool(is_cut), *[WITH_NAN] * bool(holes))
    like_a_map = _is_map(np.nan_to_num(sampled, nan=span[0]))
    if is_bytes and span[1] >= _FEW_LEVELS:  # A mask of 0 and 1 would be black.
        return Resampled(to_bytes(voxels), None, remarks, like_a_map)
    return Resampled(voxels, span, remarks, like_a_map)
