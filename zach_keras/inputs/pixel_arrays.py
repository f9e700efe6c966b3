"""Checks and conversions for images that arrive as arrays."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from ..decoding.pixels import MOST_VOXELS
from ..errors import InputError
from ..notes import Note
from ..notes import pixels as notes
from .case import check_case_length
from .stores import Images, Stacks, Store

_MOST_SEQUENCES = 8
_ONE = 1.001
"""Resizing and rounding leave floats a little beyond their scale."""


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a stored array becomes uint8 (count, height, width, channels), or volumes of those."""

    shape: tuple[int, ...]
    channels_first: bool = False
    scale: float = 1.0

    def convert(self, images: np.ndarray) -> np.ndarray:
        if self.channels_first:
            images = np.moveaxis(images, 1, -1)
        if images.dtype != np.uint8 or self.scale != 1:
            images = np.rint(images.astype("float32") * self.scale).clip(0, 255).astype("uint8")
        return np.ascontiguousarray(images).reshape(-1, *self.shape[1:])


def image_layout(name: str, shape: tuple[int, ...], dtype: np.dtype) -> Layout:
    """Read the axes of an image array from its shape, or refuse it by name."""
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype} values. Store pixels as uint8.")
    if len(shape) not in (3, 4, 5) or 0 in shape[1:]:
        raise InputError(
            f"{name} has shape {shape}, not (count, height, width) or (count, depth, height, "
            "width), with or without channels."
        )
    if math.prod(shape[1:]) > MOST_VOXELS:
        raise InputError(f"{name} has shape {shape}, above the limit of {MOST_VOXELS:,} voxels.")
    if len(shape) == 3:
        return Layout((*shape, 1))
    if shape[-1] in (1, 3):
        return Layout(shape)
    if shape[1] in (1, 3):
        return Layout((shape[0], *shape[2:], shape[1]), channels_first=True)
    if len(shape) == 5 and shape[-1] <= _MOST_SEQUENCES < max(shape[2:]):
        return Layout(shape)
    if len(shape) == 4 and min(shape[1:]) > 4:
        return Layout((*shape, 1))
    raise InputError(
        f"{name} has shape {shape}: images with neither 1 nor 3 channels, or 3D volumes of under "
        "5 slices. Store grey or RGB images, or give volumes a last axis of length 1."
    )


def pixel_scale(arrays: Mapping[str, Iterable[np.ndarray]]) -> float:
    """Find the one factor that brings all splits to 0-255. Floats within 0-1 get 255."""
    highest: dict[str, float] = {}
    fractional = True
    for name, chunks in arrays.items():
        for chunk in chunks:
            low, high = float(chunk.min()), float(chunk.max())
            if not np.isfinite([low, high]).all():
                raise InputError(f"{name} holds NaN or infinite pixels. Repair those images.")
            if low < -0.5 or high > 255.5 or (low < -1e-3 and high < 16):
                raise InputError(
                    f"{name} has pixels from {low:g} to {high:g}. "
                    "Store raw pixels as 0-255, or as floats from 0 to 1."
                )
            highest[name] = max(high, highest.get(name, 0))
            fractional &= chunk.dtype.kind in "bf"
    unit = [name for name, high in highest.items() if 0 < high <= _ONE]
    wide = [name for name, high in highest.items() if high > _ONE]
    if unit and wide:
        raise InputError(
            f"{unit[0]} runs from 0 to 1 but {wide[0]} goes up to {highest[wide[0]]:g}. "
            "Store every split on one scale."
        )
    if fractional and wide and max(highest.values()) < 16:
        raise InputError(
            f"{wide[0]} holds floats up to {highest[wide[0]]:g}, which is neither a 0-1 nor a "
            "0-255 scale. Rescale the pixels to one of those."
        )
    return 255.0 if fractional and not wide else 1.0


def as_array(name: str, values: Any) -> np.ndarray:
    try:
        return np.asarray(values)
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{name} are not one array: they differ in size. Resize them, or give their files."
        ) from error


def case_lengths(values: Any) -> list[int] | None:
    """Return the lengths of a list of cases that differ in length, or None for anything else."""
    if not isinstance(values, list | tuple) or not all(hasattr(v, "shape") for v in values):
        return None
    shapes = {value.shape[1:] for value in values}
    lengths = [len(value) for value in values] if len(shapes) == 1 and () not in shapes else []
    if len(set(lengths)) < 2:
        return None
    (shape,) = shapes
    if len(shape) < 2 or (len(shape) == 2 and shape[1] <= 4):  # These are images, not cases.
        return None
    if not min(lengths):
        raise InputError(f"Case {lengths.index(0)} has no images. Leave it out.")
    check_case_length(max(lengths))
    return lengths


def as_images(arrays: Mapping[str, Any]) -> tuple[dict[str, Images], list[Note]]:
    """Convert arrays in any usual form to uint8 with channels last, and note what was done."""
    ragged = {name: lengths for name, v in arrays.items() if (lengths := case_lengths(v))}
    arrays = {n: np.concatenate(v) if n in ragged else v for n, v in arrays.items()}
    given = {n: as_array(n, v) for n, v in arrays.items() if not isinstance(v, Store)}
    layouts = {name: image_layout(name, v.shape, v.dtype) for name, v in given.items()}
    if empty := [name for name, values in given.items() if not len(values)]:
        raise InputError(f"{empty[0]} is empty. Give at least one image.")
    scale = 1.0
    if any(values.dtype != np.uint8 for values in given.values()):
        scale = pixel_scale({name: [values] for name, values in given.items()})
    converted: dict[str, Images] = {
        name: dataclasses.replace(layout, scale=scale).convert(given[name])
        for name, layout in layouts.items()
    }
    converted |= {name: Stacks.of_lengths(converted[name], ragged[name]) for name in ragged}
    return {**arrays, **converted}, scale_note(scale)


def scale_note(scale: float) -> list[Note]:
    return [] if scale == 1 else [notes.pixels_rescaled()]
