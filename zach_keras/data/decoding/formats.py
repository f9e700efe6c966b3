"""Which files are images, and which reader takes each. Content counts for more than the suffix."""

import os
from collections.abc import Callable
from typing import IO, Any, TypeVar

from PIL import Image, UnidentifiedImageError

from ...errors import InputError
from ...files import PathLike
from . import dicom, plain, tiff
from .pixels import PIXEL_LIMIT, BadImage, Pixels

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
NAMES = "PNG, JPEG, TIFF, BMP, WebP or DICOM"

_PLAIN_MAGIC = (b"\xff\xd8", b"\x89PNG", b"BM", b"RIFF")

T = TypeVar("T")


def is_image(path: str) -> bool:
    """By the suffix, or by DICOM's signature, since scanners often write files without one."""
    if path.lower().endswith(SUFFIXES + dicom.SUFFIXES):
        return True
    if os.path.basename(path) == "DICOMDIR" or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return dicom.has_signature(file.read(132))
    except OSError:
        return False


def _read(path: PathLike, work: Callable[[Any, IO[bytes]], T]) -> T:
    """Call `work` with the file's reader, and turn whatever a decoder raises into a `BadImage`."""
    try:
        with open(path, "rb") as file:
            if not (start := file.read(132)):
                raise BadImage("the file is empty")
            file.seek(0)
            if start.startswith(_PLAIN_MAGIC):
                return work(plain, file)
            if dicom.has_signature(start) or str(path).lower().endswith(dicom.SUFFIXES):
                return work(dicom, file)
            return work(tiff if start.startswith(tiff.MAGIC) else plain, file)
    except (InputError, MemoryError):
        raise
    except FileNotFoundError as error:
        raise BadImage("the file is missing") from error
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise BadImage(f"the image is above the limit of {PIXEL_LIMIT:,} pixels") from error
    except UnidentifiedImageError as error:
        raise BadImage(f"broken, or not a {NAMES} image") from error
    except Exception as error:  # Each codec has errors of its own.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:160]
        raise BadImage(f"cannot be decoded ({reason})") from error


def read_size(path: PathLike) -> tuple[int, int]:
    """Height and width from the header alone."""
    return _read(path, lambda reader, file: reader.read_size(file))


def read_pixels(path: PathLike, use: Callable[[Pixels], T], hide_padding: bool = True) -> T:
    """What `use` makes of a file's pixels. A fault in their conversion is the file's too."""

    def work(reader: Any, file: IO[bytes]) -> T:
        options = {"hide_padding": hide_padding} if reader is dicom else {}
        return use(reader.read_pixels(file, **options))

    return _read(path, work)
