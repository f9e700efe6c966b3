"""One image file to pixels: upright, grey or RGB, at its own size and depth."""

import contextlib
import dataclasses
import io
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile
from imagecodecs import png_decode
from PIL import Image, UnidentifiedImageError

from ...errors import InputError

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
PIXEL_LIMIT = 80_000_000

_FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "WEBP")
_TIFF_MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ORIENTATION = 274
_PNG_BIT_DEPTH = 24


class BadImage(InputError):
    """A file that cannot be used. The message completes the sentence "<path>: ..."."""


@dataclasses.dataclass(frozen=True)
class Pixels:
    """A decoded image.

    Attributes:
        values: (height, width, 1 or 3). uint8 is ready to use; float32 still needs a window.
        remark: Something that the user should be told about the file.
    """

    values: np.ndarray
    remark: str = ""


def check_size(height: int, width: int, pages: int = 1) -> tuple[int, int]:
    if height * width > PIXEL_LIMIT:
        raise BadImage(f"{width} x {height} is above the limit of {PIXEL_LIMIT:,} pixels")
    if pages > 1:
        raise BadImage(f"a multi-page file with {pages} pages; save each as a file of its own")
    return height, width


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a decoder raises into a `BadImage`."""
    try:
        if not path.stat().st_size:
            raise BadImage("the file is empty")
        yield
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise BadImage(f"the image is above the limit of {PIXEL_LIMIT:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadImage("broken, or not a PNG, JPEG, TIFF, BMP or WebP image") from error
    except Exception as error:  # Each codec has errors of its own.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:160]
        raise BadImage(f"cannot be decoded ({reason})") from error


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(32)


def read_size(path: Path) -> tuple[int, int]:
    """Height and width from the header alone."""
    if _start(path)[:4] in _TIFF_MAGIC:
        with tifffile.TiffFile(path) as file:
            page = file.pages.first
            height, width = check_size(page.imagelength, page.imagewidth)
            orientation = page.tags.valueof(_ORIENTATION, 1)
    else:
        with Image.open(path, formats=_FORMATS) as image:
            height, width = check_size(image.height, image.width)
            orientation = image.getexif().get(_ORIENTATION) if "exif" in image.info else 1
    return (width, height) if orientation in (5, 6, 7, 8) else (height, width)


def read_pixels(path: Path) -> Pixels:
    start = _start(path)
    if start[:4] in _TIFF_MAGIC and (deep := _deep_tiff(path)) is not None:
        return Pixels(deep)
    with Image.open(path, formats=_FORMATS) as image:
        # Cameras append previews to a JPEG, which Pillow then calls MPO.
        camera = image.format == "MPO"
        check_size(image.height, image.width, 1 if camera else getattr(image, "n_frames", 1))
        image.load()
        orientation = image.getexif().get(_ORIENTATION, 1)
        if image.format == "PNG" and start[_PNG_BIT_DEPTH] == 16:
            values = _flatten(png_decode(path.read_bytes()), opaque=65535)
        else:
            values = _eight_bit(image)
    remark = "only the main picture of a multi-picture JPEG is used" if camera else ""
    return Pixels(_upright(values, orientation), remark)


def _eight_bit(image: Image.Image) -> np.ndarray:
    if image.has_transparency_data:
        return np.rint(_flatten(np.asarray(image.convert("RGBA")), opaque=255)).astype("uint8")
    return np.atleast_3d(np.asarray(image.convert("L" if image.mode in ("1", "L") else "RGB")))


def _flatten(values: np.ndarray, opaque: float) -> np.ndarray:
    """Float32 grey or RGB. Transparent parts are black."""
    values = np.atleast_3d(values).astype("float32")
    if values.shape[-1] in (2, 4):
        return values[..., :-1] * (values[..., -1:] / opaque)
    return values


def _deep_tiff(path: Path) -> np.ndarray | None:
    """A TIFF of more than 8 bits, which Pillow would cut down or refuse; None for any other."""
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        check_size(page.imagelength, page.imagewidth, max(len(file.pages), page.imagedepth))
        kind = page.photometric
        colour = kind == tifffile.PHOTOMETRIC.RGB
        extras = page.samplesperpixel - (3 if colour else 1)
        has_alpha = extras == 1 and any(page.extrasamples)
        if (kind <= 2) and extras and not has_alpha and page.samplesperpixel != 3 + colour:
            raise BadImage(f"it has {page.samplesperpixel} channels; only grey and RGB are read")
        if page.dtype is None or (page.dtype.kind in "bu" and page.dtype.itemsize == 1):
            return None
        if kind > 2 or page.dtype.kind == "c":
            raise BadImage("a deep TIFF that is neither grey nor RGB")
        values = np.moveaxis(page.asarray(), 0, -1) if page.axes[0] == "S" else page.asarray()
        full = 1.0 if page.dtype.kind == "f" else 2.0**page.bitspersample - 1
        if extras == 1 and not has_alpha:
            values = values[..., :-1]
        values = _flatten(values, full)
        if kind == tifffile.PHOTOMETRIC.MINISWHITE:
            values = full - values
        return _upright(values, page.tags.valueof(_ORIENTATION, 1))


def _upright(values: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation, 1 to 8."""
    values = values.swapaxes(0, 1) if orientation in (5, 6, 7, 8) else values
    values = values[:, ::-1] if orientation in (2, 3, 6, 7) else values
    return values[::-1] if orientation in (3, 4, 7, 8) else values


def png_bytes(image: np.ndarray) -> bytes:
    """Encode uint8 (height, width, 1 or 3)."""
    buffer = io.BytesIO()
    Image.fromarray(image[..., 0] if image.shape[-1] == 1 else image).save(buffer, "PNG")
    return buffer.getvalue()
