"""Which files are images, and which reader takes each. Content counts for more than the suffix."""

import contextlib
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from PIL import Image, UnidentifiedImageError

from ..errors import InputError, arg
from ..files import PathLike
from . import dicom, plain, tiff, video
from .pixels import MOST_IMAGES, PIXEL_LIMIT, BadImage, Pixels
from .rule import REVISION

SUFFIXES = (".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".webp")
NIFTI = (".nii", ".nii.gz")
ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")
NAMES = "PNG, JPEG, TIFF, BMP, WebP, DICOM, NIfTI or video"

_PLAIN_MAGIC = (b"\xff\xd8", b"\x89PNG", b"BM", b"RIFF")

T = TypeVar("T")


def is_image(path: str) -> bool:
    """By the suffix, or by DICOM's signature, since scanners often write files without one."""
    if path.lower().endswith(SUFFIXES + dicom.SUFFIXES + NIFTI + video.SUFFIXES):
        return True
    if os.path.basename(path) == "DICOMDIR" or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return dicom.has_signature(file.read(132))
    except OSError:
        return False


def reader_of(path: PathLike, file: IO[bytes]) -> Any:
    if not (start := file.read(132)):
        raise BadImage("the file is empty")
    file.seek(0)
    if video.container_of(start) and not dicom.has_signature(start):
        return video
    if str(path).lower().endswith(ARCHIVES):
        raise BadImage("an archive; unpack it, and give its folder")
    if start.startswith(_PLAIN_MAGIC):
        return plain
    if str(path).lower().endswith(NIFTI):
        raise BadImage("a NIfTI volume, where flat images are expected")
    if dicom.has_signature(start) or str(path).lower().endswith(dicom.SUFFIXES):
        return dicom
    return tiff if start.startswith(tiff.MAGIC) else plain


@contextlib.contextmanager
def faults() -> Iterator[None]:
    """Turn whatever a decoder raises into a `BadImage`."""
    try:
        yield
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


def read_size(path: PathLike) -> tuple[int, int, int]:
    """The number of frames, the height and the width, from the header alone."""
    with faults(), open(path, "rb") as file:
        return reader_of(path, file).read_size(file)


def read_frames(
    path: PathLike, use: Callable[[Pixels], T], revision: int = REVISION, several: bool = True
) -> list[T]:
    """What `use` makes of each frame. A fault in their conversion is the file's too."""
    with faults(), open(path, "rb") as file:
        if (reader := reader_of(path, file)) is not plain:
            if (count := reader.read_size(file)[0]) > MOST_IMAGES:
                raise BadImage(f"it has more frames than the limit of {MOST_IMAGES:,}")
            if count > 1 and not several:
                raise BadImage(
                    f"a clip, or a multi-page file with {count} pages; save each as a file of its "
                    f"own, or train on each file as a case with {arg('input', 'case')}"
                )
            file.seek(0)
        options = {"revision": revision} if reader is dicom else {}
        return list(map(use, reader.read_frames(file, **options)))
