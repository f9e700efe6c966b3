"""From 12-bit, 16-bit and float pixels to 0-255."""

from collections.abc import Sequence

import numpy as np

from .resize import to_bytes

RULES = ("auto", "shared", "per-image")

_SAME_SCALE = 12
"""Images are on one scale if the brightest is at most this many times a dim one."""

FULL_SCALES = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)

PERCENTILES = (0.1, 99.9)

Window = tuple[float, float]


def value_range(values: np.ndarray) -> Window:
    """Return an image's range without the extreme thousandth at each end, such as hot pixels."""
    low, high = np.percentile(values, PERCENTILES)
    return (float(low), float(high)) if high > low else (float(values.min()), float(values.max()))


def shared_window(ranges: Sequence[Window], any_eight_bit: bool, rule: str) -> Window | None:
    """Choose one window for all deep images, or return None if each must have its own.

    A shared window keeps differences of brightness between images, which can be the diagnosis. It
    would turn 12-bit images black beside 16-bit ones, so "auto" takes it only on one scale.
    """
    if not ranges or rule == "per-image":
        return None
    low, high = min(low for low, _ in ranges), max(high for _, high in ranges)
    peaks = np.abs(ranges).max(axis=1)
    one_scale = not any_eight_bit and peaks.max() <= _SAME_SCALE * np.percentile(
        peaks, 5, method="lower"
    )
    return (low, high) if high > low and (one_scale or rule == "shared") else None


def own_window(low: float, high: float) -> Window:
    """Choose the least bit depth that holds an image, or its own range if it fills under half."""
    full = next((scale for scale in FULL_SCALES if high <= scale), None)
    if full and low >= 0 and (high - low >= full / 2 or high == low):
        return 0.0, float(full)
    return widened(low, high)


def widened(low: float, high: float) -> Window:
    """Turn a range into a window, which cannot be empty."""
    return low, high if high > low else low + 1


def apply_window(values: np.ndarray, window: Window) -> np.ndarray:
    low, high = window
    return to_bytes((values - low) * (255 / (high - low)))


def fits_badly(span: Window, window: Window) -> bool:
    """Return whether a shared window leaves an image nearly flat, or cuts off most of it."""
    shown = min(span[1], window[1]) - max(span[0], window[0])
    return span[1] > span[0] and shown < max((span[1] - span[0]) / 2, (window[1] - window[0]) / 32)
