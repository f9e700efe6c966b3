"""Checks and conversions for images and labels that arrive as arrays."""

import dataclasses
from collections.abc import Iterable, Mapping

import numpy as np

from ...errors import InputError


@dataclasses.dataclass(frozen=True)
class Layout:
    """How a stored array becomes uint8 (count, height, width, channels)."""

    shape: tuple[int, ...]
    channels_first: bool = False
    scale: float = 1.0

    def convert(self, images: np.ndarray) -> np.ndarray:
        if self.channels_first:
            images = images.transpose(0, 2, 3, 1)
        if images.dtype != np.uint8 or self.scale != 1:
            images = np.rint(images.astype("float32") * self.scale).astype("uint8")
        return np.ascontiguousarray(images).reshape(-1, *self.shape[1:])


def image_layout(name: str, shape: tuple[int, ...], dtype: np.dtype) -> Layout:
    """Read the axes of an image array from its shape, or refuse it by name."""
    if dtype.kind not in "buif":
        raise InputError(f"{name} holds {dtype} values. Store pixels as uint8.")
    if len(shape) not in (3, 4) or 0 in shape[1:]:
        hint = " It looks like a 3D set; only 2D images are supported." if len(shape) > 4 else ""
        raise InputError(
            f"{name} has shape {shape}, not (count, height, width) or "
            f"(count, height, width, channels).{hint}"
        )
    if len(shape) == 3:
        return Layout((*shape, 1))
    if shape[3] in (1, 3):
        return Layout(shape)
    if shape[1] in (1, 3):
        return Layout((shape[0], shape[2], shape[3], shape[1]), channels_first=True)
    raise InputError(
        f"{name} has shape {shape}: 3D volumes, or images with neither 1 nor 3 channels. "
        "Only 2D grey or RGB images are supported."
    )


def pixel_scale(arrays: Mapping[str, Iterable[np.ndarray]]) -> float:
    """One factor for all splits that brings pixels to 0-255: floats within 0-1 get 255."""
    highest: dict[str, float] = {}
    fractional = True
    for name, chunks in arrays.items():
        for chunk in chunks:
            low, high = float(chunk.min()), float(chunk.max())
            if not np.isfinite([low, high]).all():
                raise InputError(f"{name} holds NaN or infinite pixels. Repair those images.")
            if low < 0 or high > 255:
                raise InputError(
                    f"{name} has pixels from {low:g} to {high:g}. "
                    "Store raw pixels as 0-255, or as floats from 0 to 1."
                )
            highest[name] = max(high, highest.get(name, 0))
            fractional &= chunk.dtype.kind in "bf"
    unit = [name for name, high in highest.items() if 0 < high <= 1]
    wide = [name for name, high in highest.items() if high > 1]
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


def read_labels(
    arrays: Mapping[str, np.ndarray], multi_label: bool = False
) -> tuple[dict[str, np.ndarray], tuple[str, ...]]:
    """Turn the label arrays of all splits into class indices, and name the classes.

    Takes whole numbers from 0, text, or one-hot rows. If any row has no mark or several, all stay
    as indicator rows: the set is multi-label.
    """
    flat = {}
    for name, labels in arrays.items():
        flat[name] = labels[:, 0] if labels.ndim == 2 and labels.shape[1] == 1 else labels
        if labels.ndim not in (1, 2) or labels.dtype.kind not in "buifUS":
            raise InputError(
                f"{name} is {labels.dtype} with shape {labels.shape}. Store one label an image."
            )
    if len({(labels.shape[1:], labels.dtype.kind in "US") for labels in flat.values()}) > 1:
        raise InputError(f"{', '.join(flat)} are not all in one form. Store class indices in each.")
    first = next(iter(flat.values()))
    if first.dtype.kind in "US" and first.ndim == 1:
        texts = {name: labels.astype(str) for name, labels in flat.items()}
        names = np.unique(np.concatenate(list(texts.values())))
        if any(not name.strip() for name in names):
            raise InputError(f"{', '.join(flat)}: some labels are blank. Label every image.")
        return {n: np.searchsorted(names, t) for n, t in texts.items()}, tuple(names.tolist())
    for name, labels in flat.items():
        if first.dtype.kind in "US" or not _are_indices(labels, 1 if first.ndim == 2 else 99_999):
            raise InputError(
                f"{name} must hold class indices (whole numbers from 0), one-hot rows or text."
            )
    indices = {name: labels.astype("int64") for name, labels in flat.items()}
    if first.ndim == 1:
        count = 1 + max(int(labels.max(initial=0)) for labels in indices.values())
    else:
        count = first.shape[1]
        if not multi_label and all((rows.sum(axis=1) == 1).all() for rows in indices.values()):
            indices = {name: rows.argmax(axis=1) for name, rows in indices.items()}
    return indices, tuple(str(index) for index in range(count))


def _are_indices(labels: np.ndarray, highest: int) -> bool:
    values = labels.astype("float64")
    return bool(((values >= 0) & (values <= highest) & (values == np.floor(values))).all())
