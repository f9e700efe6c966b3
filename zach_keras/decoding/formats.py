"""Which files are images, and which reader takes each. Content counts for more than the suffix."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterator
from typing import IO, Any, TypeVar

from PIL import Image, UnidentifiedImageError

from ..errors import InputError, arg
from ..files import PathLike
from . import dicom, heif, itk, plain, tiff, video
from .pixels import MOST_IMAGES, PIXEL_LIMIT, BadImage, Pixels
from .quirks import NO_QUIRKS, Quirks
from .unsupported import ARCHIVES as ARCHIVES
from .unsupported import refusal

SUFFIXES: tuple[str, ...] = (
    ".png",
    ".jpg",
    ".jpeg",
    ".jpe",
    ".jfif",
    ".tif",
    ".tiff",
    ".bmp",
    ".webp",
)
SUFFIXES += (".avif", *heif.SUFFIXES)
"""The suffixes of flat images, other than DICOM."""
NIFTI = (".nii", ".nii.gz")
VOLUMES = (*NIFTI, *itk.SUFFIXES)
"""The suffixes of files that hold a whole scan."""
NAMES = "PNG, JPEG, TIFF, BMP, WebP, HEIC, DICOM, NIfTI, NRRD, MetaImage or video"

_PLAIN_MAGIC = (b"\xff\xd8", b"\x89PNG", b"BM", b"RIFF")

T = TypeVar("T")


def is_image(path: str) -> bool:
    """Judge a file by its suffix, or by DICOM's signature, since scanners often give no suffix."""
    if path.lower().endswith(SUFFIXES + dicom.SUFFIXES + VOLUMES + video.SUFFIXES):
        return True
    if os.path.basename(path) == "DICOMDIR" or not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return dicom.has_signature(file.read(132))
    except OSError:
        return False


def _brands(start: bytes) -> set[bytes]:
    """Return what an ISO media file says that it is. Clips and phones' photos share that form."""
    if start[4:8] != b"ftyp":
        return set()
    end = min(int.from_bytes(start[:4]), len(start))
    return {start[offset : offset + 4] for offset in range(8, end, 4)}


def reader_of(path: PathLike, file: IO[bytes]) -> Any:
    """Return the module that reads a file: it has `read_size` and `read_frames`."""
    start, name = file.read(132), str(path).lower()
    if not start:
        raise BadImage("the file is empty")
    file.seek(0)
    container = video.container_of(start)
    if start.startswith(_PLAIN_MAGIC) and not container:
        return plain
    if dicom.has_signature(start):
        return dicom
    brands = _brands(start)
    if brands & plain.AVIF_BRANDS:
        return plain
    if brands & heif.BRANDS:
        return heif
    if container and b"crx " not in brands:  # That is Canon's raw format.
        return video
    # Most camera raw files and whole slides begin as TIFF does, and would give their previews.
    if reason := refusal(path):
        raise BadImage(reason)
    if name.endswith(VOLUMES):
        kind = "NIfTI" if name.endswith(NIFTI) else "NRRD or MetaImage"
        raise BadImage(f"a {kind} volume, where flat images are expected")
    if name.endswith(dicom.SUFFIXES):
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
    """Return the number of frames, the height and the width, from the header alone."""
    with faults(), open(path, "rb") as file:
        return reader_of(path, file).read_size(file)


def read_stains(path: PathLike) -> tuple[str, ...]:
    """Return the names of a microscope image's channels. Any other file has none."""
    with contextlib.suppress(BadImage), faults(), open(path, "rb") as file:
        return tiff.read_stains(file) if reader_of(path, file) is tiff else ()
    return ()


def read_frames(
    path: PathLike, use: Callable[[Pixels], T], quirks: Quirks = NO_QUIRKS, several: bool = True
) -> list[T]:
    """Return what `use` makes of each frame. An error in `use` counts as the file's fault too."""
    with faults(), open(path, "rb") as file:
        reader = reader_of(path, file)
        if reader not in (plain, heif):
            count = reader.read_size(file)[0]
            if count > MOST_IMAGES:
                raise BadImage(f"it has more frames than the limit of {MOST_IMAGES:,}")
            if count > 1 and not several:
                raise BadImage(
                    f"a clip, or a multi-page file with {count} pages; save each as a file of its "
                    "own",
                    f"train on each file as a case with {arg('input', 'case')}",
                )
            file.seek(0)
        if not several and quirks.stains_are_pages:  # Only a model of cases read them as pages.
            quirks = dataclasses.replace(quirks, stains_are_pages=False)
        return list(map(use, reader.read_frames(file, quirks)))
