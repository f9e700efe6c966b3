"""Scans on one grid: in one orientation, at one spacing in millimetres, and centred."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

from . import intensity
from .pixels import BadImage
from .resize import to_bytes
from .scans import Scan

SIDE = 64
"""A volume becomes about this many voxels a side, unless it has fewer."""

CROPPED = "reach beyond the training volumes' field of view, and were cut to it"

_LARGEST_FIELD = 1.5
"""The field of view holds every training volume, up to this many times the median one."""

_FEW_LABELS = 8
_FEW_LEVELS = 16


class Grid(NamedTuple):
    """Voxels and millimetres a voxel: towards the head, the back, and the patient's left."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]


def _axes(scan: Scan) -> np.ndarray:
    """For each stored axis, the nearest of the grid's."""
    directions = scan.steps[:, ::-1] / np.linalg.norm(scan.steps, axis=1, keepdims=True)
    return linear_sum_assignment(np.abs(directions), maximize=True)[1]


def own_grid(scan: Scan) -> Grid:
    order, spacing = np.argsort(_axes(scan)), np.linalg.norm(scan.steps, axis=1)
    return Grid(tuple(scan.shape[axis] for axis in order), tuple(spacing[order].tolist()))


def shared_grid(grids: Sequence[Grid], asked: int | Sequence[int] | None) -> Grid:
    """Voxels are cubes, except along an axis whose slices are thicker than that."""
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
    """(count, length): tents at steps of so many stored voxels. They fade beyond the volume."""
    centres = length / 2 + (np.arange(count) + 0.5 - count / 2) * step
    weights = np.maximum(0, 1 - np.abs(np.arange(length) + 0.5 - centres[:, None]) / max(step, 1))
    inside = np.clip(np.minimum(centres, length - centres) / step + 0.5, 0, 1)[:, None]
    return (weights * inside / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)).astype("f4")


class Resampled(NamedTuple):
    """`span` is the voxels' range, unless they are 8-bit."""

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


def resampled(scan: Scan, shape: Sequence[int], spacing: Sequence[float] | None) -> Resampled:
    """One slice is held at a time.

    Without a `spacing`, the volume is stretched to the shape.
    """
    axes, stored = _axes(scan), own_grid(scan)
    reach = np.multiply(*stored) / np.multiply(shape, spacing) if spacing else np.ones(3)
    matrices = []
    for step, axis, length in zip(scan.steps, axes, scan.shape, strict=True):
        weights = _weights(length, shape[axis], length / shape[axis] / reach[axis])
        matrices.append(weights[::-1] if step[2 - axis] < 0 else weights)
    along, down, across = map(np.ascontiguousarray, matrices)
    small, sample, is_bytes = [], [], True
    thinning = max(1, math.isqrt(math.prod(scan.shape) // 2**20))
    for values in scan.slices():
        is_bytes &= values.dtype == np.uint8
        if not np.isfinite(values := values.astype("float32")).all():
            raise BadImage("it holds NaN or infinite voxels")
        small.append(down @ values @ across.T)
        sample.append(values[::thinning, ::thinning].copy())
    span, is_map = intensity.value_range(np.array(sample)), _is_map(np.array(sample))
    covered = np.einsum("i,j,k", *(matrix.sum(axis=1) for matrix in matrices))
    voxels = np.tensordot(along, np.array(small), 1) + (1 - covered) * np.float32(span[0])
    voxels = voxels.transpose(np.argsort(axes))[..., None]
    remarks = (CROPPED,) if reach.max() > 1.1 else ()
    if is_bytes and span[1] >= _FEW_LEVELS:  # A mask of 0 and 1 would be black.
        return Resampled(to_bytes(voxels), None, remarks, is_map)
    return Resampled(voxels, span, remarks, is_map)
