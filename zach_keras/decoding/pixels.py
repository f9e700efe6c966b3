"""What every file reader returns, and the rules that they share."""

import dataclasses
import io
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from PIL import Image

from ..errors import InputError

PIXEL_LIMIT = 80_000_000
MOST_IMAGES = 4096
"""The most images that one case may have."""
CLIP_FRAMES = 256
"""A clip with more frames than this is sampled."""
MOST_VOXELS = 2**30
"""The most voxels of a volume before it is resampled: 4,096 slices of 512 x 512."""
ORIENTATION = 274
"""The number of the orientation tag, in EXIF and in TIFF."""

TRANSPARENT = "have transparent parts, which became black"
EMPTY_ALPHA = "are wholly transparent, so their alpha channel was ignored"
SEVERAL_PICTURES = "hold several pictures, of which the main one was used"


class BadImage(InputError):
    """A file that cannot be used. The message completes the sentence "<path>: ...".

    Attributes:
        reason: The message without its `option`, the advice that only a command's user can follow.
    """

    def __init__(self, reason: str, option: str = "") -> None:
        super().__init__(f"{reason}, or {option}" if option else reason)
        self.reason = reason


@dataclasses.dataclass(slots=True)
class Pixels:
    """An upright image at its own size and depth. It is held once, and converted in parts.

    Attributes:
        values: The samples as the file stores them: (height, width, samples), or a Pillow image.
        format: The name of the file's format, such as "PNG".
        bits: The depth of one sample.
        tone: Turns any part of `values`, pixel by pixel, into grey or RGB. uint8 is ready to use;
            other types still need a window.
        remarks: Each completes the sentence "These images ...".
        patient: The patient's id, if the file states one.
        frame: The frame's place in its clip, if not all frames are read.
        release: Frees the memory that reading parts of a mapped file has taken.
        stains: The names of its channels, if each is a stain and the file names them.
    """

    values: Any
    format: str
    bits: int = 8
    tone: Callable[[Any], Any] | None = None
    remarks: tuple[str, ...] = ()
    patient: str = ""
    frame: int | None = None
    release: Callable[[], None] | None = None
    stains: tuple[str, ...] = ()

    @property
    def size(self) -> tuple[int, int]:
        values = self.values
        return values.shape[:2] if isinstance(values, np.ndarray) else values.size[::-1]

    def part(self, top: int, bottom: int, left: int, right: int) -> np.ndarray:
        """Return a rectangle of the image as (height, width, 1 or 3), in uint8 or float32."""
        if isinstance(self.values, np.ndarray):
            return self._toned(self.values[top:bottom, left:right])
        return self._toned(self.values.crop((left, top, right, bottom)))

    def sample(self, step: int) -> np.ndarray:
        """Return every `step`th row and column of an image that is held as an array."""
        return self._toned(self.values[::step, ::step])

    def _toned(self, values: Any) -> np.ndarray:
        values = np.atleast_3d(np.asarray(self.tone(values) if self.tone else values))
        values = values if values.dtype == np.uint8 else values.astype("float32")
        if self.release:
            self.release()
        return values


def evenly_in_time(starts: Sequence[float] | np.ndarray) -> list[int]:
    """Choose among frames that start at these times: those on show at up to 256 even moments."""
    if len(starts) <= CLIP_FRAMES:
        return list(range(len(starts)))
    # Containers round the times of a steady rate, each in its own way.
    is_steady = np.ptp(gaps := np.diff(starts)) < 0.5 * np.median(gaps)
    times = np.arange(len(starts)) if is_steady else np.asarray(starts)
    moments = np.linspace(times[0], times[-1], CLIP_FRAMES)
    return np.unique(np.searchsorted(times, moments, "right") - 1).tolist()


def thinned(values: np.ndarray) -> np.ndarray:
    """Return an even sample of a large image, and the whole of a small one."""
    step = max(1, math.isqrt(values.size // 2**18))
    return values[::step, ::step]


def are_blank(images: np.ndarray) -> np.ndarray:
    """Return, for each uint8 image, whether it is all one colour, give or take two levels."""
    blank = np.ptp(images[:, 0], axis=1).max(axis=1) <= 2  # The first row rules out most.
    rows = images[blank].reshape(blank.sum(), images.shape[1], math.prod(images.shape[2:]))
    blank[blank] = np.ptp(rows, axis=1).max(axis=1) <= 2
    return blank


def check_size(height: int, width: int, pages: int = 1) -> tuple[int, int]:
    if height * width > PIXEL_LIMIT:
        raise BadImage(f"{width} x {height} is above the limit of {PIXEL_LIMIT:,} pixels")
    if pages > 1:
        raise BadImage(f"a multi-page file with {pages} pages; save each as a file of its own")
    return height, width


def over_black(values: np.ndarray, opaque: float) -> np.ndarray:
    """Apply the last sample as alpha."""
    shown = values[..., :-1].astype("float32") * (values[..., -1:].astype("float32") / opaque)
    return np.rint(shown).astype("uint8") if values.dtype == np.uint8 else shown


def upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, 1 to 8."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
    return values[::-1] if orientation in (3, 4, 7, 8) else values


def as_pillow(image: np.ndarray) -> Image.Image:
    """Convert a uint8 array of (height, width, 1 or 3)."""
    return Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image)


def png_bytes(image: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    as_pillow(image).save(buffer, "PNG")
    return buffer.getvalue()
