"""TIFF, with any depth, orientation, planes, palette, extra samples, stains and previews."""

import collections
import contextlib
import functools
import math
import mmap
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import tifffile
from PIL import Image
from tifffile import EXTRASAMPLE, PHOTOMETRIC

from .pixels import (
    MOST_IMAGES,
    ORIENTATION,
    PIXEL_LIMIT,
    TRANSPARENT,
    BadImage,
    Pixels,
    check_size,
    over_black,
    thinned,
    upright,
)
from .plain import from_pillow
from .quirks import Quirks
from .unsupported import WHOLE_SLIDE

MAGIC = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
STAINS = "hold a page for each stain, which became their red, green and blue in that order"

_MOST_PREVIEWS = 32
_HELD_BYTES = 2**28
_COLOUR_SAMPLES = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.PALETTE: 1,
    PHOTOMETRIC.RGB: 3,
}


def _pages(tiff: tifffile.TiffFile) -> tuple[list[Any], int]:
    """Return the pages that are no previews, and the number of images that they hold.

    A preview is marked as one, or is a small likeness of the largest page.
    """
    pages: list[Any] = [page.aspage() for page in tiff.pages[: MOST_IMAGES + _MOST_PREVIEWS]]
    pages += [inner for page in pages if page.is_reduced for inner in page.pages or ()]
    main = max(pages, key=lambda page: page.imagelength * page.imagewidth)
    widths = collections.Counter(page.imagewidth for page in pages)

    def is_preview(page: Any) -> bool:
        share = page.imagewidth / main.imagewidth
        alike = share <= 0.51 and abs(page.imagelength - share * main.imagelength) <= 2
        return (alike and widths[page.imagewidth] == 1) or page.is_reduced or page.is_mask

    if main.is_tiled and main.imagelength * main.imagewidth > PIXEL_LIMIT:
        raise BadImage(f"it is above the limit of {PIXEL_LIMIT:,} pixels: {WHOLE_SLIDE}")
    check_size(main.imagelength, main.imagewidth)
    pages = [page for page in pages if page is main or not is_preview(page)]
    stated = ((tiff.imagej_metadata or {}).get(name, 1) for name in ("frames", "slices"))
    return pages, max(len(pages), main.imagedepth, *stated)


class _Stained(NamedTuple):
    """A microscope's images, each as a page for every stain, and the stains' names if stated."""

    images: list[list[Any]]
    names: tuple[str, ...]


def _opened(file: IO[bytes]) -> tifffile.TiffFile:
    return tifffile.TiffFile(file, _multifile=False)  # OME's header may name any other file.


def _stained(tiff: tifffile.TiffFile, pages: list[Any]) -> _Stained | None:
    """Group the pages of an OME-TIFF or ImageJ file by stain. Return None if it has only one."""
    has_channels = tiff.is_ome or (tiff.imagej_metadata or {}).get("channels", 1) > 1
    if len(pages) < 2 or not has_channels or pages[0].samplesperpixel > 1:
        return None
    series = [one for one in tiff.series if "C" in one.axes]
    if not series:
        return None
    images = []
    for one in series:
        axis, planes = one.axes.index("C"), [page for page in one if page is not None]
        if len(planes) != math.prod(one.shape[:-2]):
            raise BadImage("some of its stains are in other files; save it as one OME-TIFF file")
        if one.shape[axis] > 3:
            raise BadImage(
                f"it has {one.shape[axis]} stains, and a model takes up to three; keep three, as "
                "with Fiji's Arrange Channels"
            )
        numbers = np.moveaxis(np.arange(len(planes)).reshape(one.shape[:-2]), axis, -1)
        images += [
            [planes[n].aspage() for n in row]
            for row in numbers.reshape(-1, one.shape[axis]).tolist()
        ]
    channels = ElementTree.fromstring(tiff.ome_metadata or "<none/>").findall(".//{*}Channel")
    names = tuple(channel.get("Name", "") for channel in channels[: len(images[0])])
    return _Stained(images, names if all(names) and len(set(names)) == len(names) else ())


def _merged(pages: list[Any], names: tuple[str, ...]) -> Pixels:
    """Make one image of two or three stains. A third that is lacking is black."""
    values = np.zeros((*pages[0].shape, 3), pages[0].dtype)
    for channel, page in enumerate(pages):
        values[..., channel] = page.asarray(maxworkers=1)
    values = upright(values, pages[0].tags.valueof(ORIENTATION, 1))
    return Pixels(values, "TIFF", pages[0].bitspersample, remarks=(STAINS,), stains=names)


def read_stains(file: IO[bytes]) -> tuple[str, ...]:
    with _opened(file) as tiff:
        stained = _stained(tiff, _pages(tiff)[0])
        return stained.names if stained else ()


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    with _opened(file) as tiff:
        pages, count = _pages(tiff)
        size = pages[0].imagelength, pages[0].imagewidth
        is_turned = pages[0].tags.valueof(ORIENTATION, 1) in (5, 6, 7, 8)
        height, width = size[::-1] if is_turned else size
        with contextlib.suppress(BadImage):  # Reading its frames says what is wrong.
            stained = _stained(tiff, pages)
            return len(stained.images) if stained else count, height, width
        return 1, height, width


def read_frames(file: IO[bytes], quirks: Quirks) -> Iterator[Pixels]:
    with _opened(file) as tiff:
        pages, count = _pages(tiff)
        stained = None if quirks.stains_are_pages and tiff.is_ome else _stained(tiff, pages)
        if stained:
            yield from (_merged(image, stained.names) for image in stained.images)
            return
        if count > len(pages):  # As ImageJ writes a large stack.
            raise BadImage(
                f"a multi-page file with {count} images in one page; save it as OME-TIFF"
            )
        used = {page.index for page in pages}
        others = (other.aspage() for other in tiff.pages if other.index not in used)
        unmarked = any(not other.subfiletype for other in others)
        for page in pages:
            if page.photometric in _COLOUR_SAMPLES and page.dtype.kind != "c":
                pixels = _samples(page)
            elif page.bitspersample != 8:
                raise BadImage("a deep TIFF that is neither grey nor RGB")
            else:  # CMYK, YCbCr or Lab. Pillow turns it upright.
                image = Image.open(file, formats=["TIFF"])
                image.seek(page.index)
                image.load()
                pixels = from_pillow(image, "TIFF")
            if unmarked:
                pixels.remarks += ("hold smaller pages, which were taken for previews",)
            yield pixels


def _stored(page: Any) -> tuple[np.ndarray, Callable[[], None] | None]:
    """Read a page's samples. A large page is mapped, with a function that frees what was read."""
    if page.nbytes <= _HELD_BYTES or not hasattr(mmap, "MADV_DONTNEED"):
        return page.asarray(maxworkers=1, buffersize=2**22, squeeze=False), None
    dtype, file = page.dtype, page.parent.filehandle
    if page.is_contiguous and page.predictor == 1 and page.bitspersample == 8 * dtype.itemsize:
        mapped = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        stored = dtype.newbyteorder(page.parent.byteorder)
        values = np.ndarray(page.shaped, stored, mapped, page.dataoffsets[0])
        return values, functools.partial(mapped.madvise, mmap.MADV_DONTNEED)
    with tempfile.TemporaryFile() as scratch:
        scratch.truncate(page.nbytes)
        mapped = mmap.mmap(scratch.fileno(), 0)
    values = np.ndarray(page.shaped, dtype, mapped)
    for segment, (plane, _, y, x, _), _ in page.segments(maxworkers=1, buffersize=2**22):
        if segment is not None:
            target = values[plane, :, y : y + segment.shape[1], x : x + segment.shape[2]]
            target[:] = segment[:, : target.shape[1], : target.shape[2]]
            mapped.madvise(mmap.MADV_DONTNEED)
    return values, functools.partial(mapped.madvise, mmap.MADV_DONTNEED)


def _samples(page: Any) -> Pixels:
    kind, count, bits = page.photometric, page.samplesperpixel, page.bitspersample
    colours, remarks = _COLOUR_SAMPLES[kind], []
    if kind == PHOTOMETRIC.MINISBLACK and count == 3:
        colours = 3
        remarks.append("hold three grey channels, which were read as red, green and blue")
    if count > colours + 1 or (count == 2 and not any(page.extrasamples)):
        raise BadImage(f"it has {count} channels; only grey and RGB are read")
    values, release = _stored(page)
    values = values[:, 0]
    values = np.moveaxis(values[..., 0], 0, -1) if len(values) > 1 else values[0]
    values = upright(values, page.tags.valueof(ORIENTATION, 1))
    full = 1.0 if values.dtype.kind == "f" else 2**bits - 1
    blend = False
    if count > colours:
        extra = thinned(values[..., -1])
        # Writers label any fourth channel alpha. A true one is opaque or clear almost everywhere.
        opaque, clear = np.mean(extra == full), np.mean(extra == 0)
        if not (any(page.extrasamples) and opaque > 0.01 and opaque + clear > 0.5):
            remarks.append("have an extra channel that is not transparency, which was left out")
        elif opaque < 1:
            blend = EXTRASAMPLE.UNASSALPHA in page.extrasamples
            remarks.append(TRANSPARENT)
    palette = _palette(page.colormap) if kind == PHOTOMETRIC.PALETTE else None

    def tone(part: np.ndarray) -> np.ndarray:
        part = part.view("uint8") if part.dtype == bool else part
        if palette is not None:
            return palette[part[..., 0]]
        part = over_black(part, full) if blend else part[..., :colours]
        part = part if part.dtype == np.uint8 else part.astype("float32")
        part = full - part if kind == PHOTOMETRIC.MINISWHITE else part
        return np.rint(part * (255 / full)).astype("uint8") if bits < 8 else part

    return Pixels(values, "TIFF", bits, tone, tuple(remarks), release=release)


def _palette(colours: np.ndarray) -> np.ndarray:
    """The standard asks for 16-bit entries, and some writers give 8-bit ones."""
    return (colours.T >> 8 if colours.max() > 255 else colours.T).astype("uint8")
