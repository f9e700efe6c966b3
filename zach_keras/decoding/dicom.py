"""DICOM, shown as a viewer would show it (PS3.3, C.11). Needs the `dicom` extra."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from ..errors import require
from .pixels import BadImage, Pixels, check_size, evenly_in_time, thinned
from .quirks import Quirks
from .unsupported import WHOLE_SLIDE

SUFFIXES = (".dcm", ".dicom")

_NARROW = 16
_LEAST_IN_WINDOW = 0.02
_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_MACROS = (
    *("PixelValueTransformationSequence", "FrameVOILUTSequence"),
    *("PlanePositionSequence", "PlaneOrientationSequence", "PixelMeasuresSequence"),
)
_FIRST_ELEMENT = re.compile(rb"[\x02\x08]\0[\x00-\x18]\0([A-Z]{2}.\0|.\0\0\0)", re.DOTALL)

Curve = Callable[[np.ndarray], np.ndarray]


def has_signature(start: bytes) -> bool:
    """Recognise DICOM by its first 132 bytes. Old files begin with an element, not a preamble."""
    return start[128:132] == b"DICM" or bool(_FIRST_ELEMENT.match(start))


def read_dataset(file: IO[bytes], header_only: bool) -> Any:
    pydicom = require("pydicom", "dicom")
    dataset = pydicom.dcmread(file, force=True, stop_before_pixels=header_only)
    if "EncapsulatedDocument" in dataset:
        raise BadImage("a document, such as a PDF report, inside DICOM; export its pictures")
    if "Rows" not in dataset:
        raise BadImage("not a DICOM file, or one without an image")
    check_size(dataset.Rows, dataset.Columns)
    syntax = completed(dataset).file_meta.TransferSyntaxUID
    if syntax in pydicom.uid.MPEGTransferSyntaxes:
        codec = "HEVC" if "HEVC" in syntax.name else "H.264" if "264" in syntax.name else "MPEG-2"
        raise BadImage(f"{codec} video inside DICOM; export it as MP4 from your viewer")
    return dataset


def completed(dataset: Any) -> Any:
    """Add a missing transfer syntax, and copy the elements of an enhanced file's first frame up."""
    pydicom = require("pydicom", "dicom")
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = dataset.original_encoding
        explicit = "ExplicitVRLittleEndian" if little_endian else "ExplicitVRBigEndian"
        syntax = "ImplicitVRLittleEndian" if implicit else explicit
        dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    dataset.update(frame_tags(dataset, 0))
    return dataset


def frame_tags(dataset: Any, index: int) -> dict[Any, Any]:
    """Return what an enhanced file says of one frame, as the elements that a plain file has."""
    shared, per_frame = (dataset.get(name) or () for name in _FUNCTIONAL_GROUPS)
    return {
        element.tag: element
        for group in (*shared[:1], *per_frame[index : index + 1])
        for macro in _MACROS
        for item in (group.get(macro) or ())[:1]
        for element in item
    }


def frame_dataset(dataset: Any, index: int) -> Any:
    """Build the header, without pixels, that holds for one frame."""
    header = require("pydicom", "dicom").Dataset()
    header.file_meta, first = dataset.file_meta, frame_tags(dataset, 0)
    header.update(
        {tag: dataset[tag] for tag in dataset.keys() - first.keys() if tag.group < 0x5200}
    )
    header.update(frame_tags(dataset, index))
    return header


def _frames(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    header = read_dataset(file, header_only=True)
    return _frames(header), header.Rows, header.Columns


def read_frames(file: IO[bytes], quirks: Quirks) -> Iterator[Pixels]:
    """Yield frames one at a time. Those without a window of their own share one."""
    dataset, decoders = read_dataset(file, header_only=False), require("pydicom.pixels", "dicom")
    count = _frames(dataset)
    if count > 1 and "TotalPixelMatrixRows" in dataset and not quirks.slide_tiles_are_frames:
        raise BadImage(WHOLE_SLIDE)
    if count == 1:
        stored = np.atleast_3d(dataset.pixel_array)
        yield _toned(dataset, stored, thinned(stored), quirks)
        return
    spread = np.unique(np.linspace(0, count - 1, 8).astype(int)).tolist()
    frames = (np.atleast_3d(decoders.pixel_array(dataset, index=n)) for n in spread)
    sample = np.vstack(list(map(thinned, frames)))
    like = _toned(dataset, sample, sample, quirks)
    is_cine = any(map(dataset.get, ("FrameTime", "FrameTimeVector", "CineRate")))
    is_sampled = is_cine and not quirks.keeps_every_cine_frame
    indices = evenly_in_time(range(count)) if is_sampled else list(range(count))
    groups = dataset.get(_FUNCTIONAL_GROUPS[1]) or ()
    own_tones = any(group.get(macro) for group in groups for macro in _MACROS[:2])
    for index, frame in zip(indices, decoders.iter_pixels(dataset, indices=indices), strict=True):
        frame = np.atleast_3d(frame)
        if own_tones and not quirks.one_window_for_all_frames:
            like = _toned(frame_dataset(dataset, index), frame, thinned(frame), quirks)
        elif own_tones:
            dataset.update(frame_tags(dataset, index))
        yield dataclasses.replace(like, values=frame, frame=index)


def _number(dataset: Any, name: str) -> float | None:
    """Return an element's first number, or None if it is absent or empty."""
    value = dataset.get(name)
    return None if value is None or not str(value).strip() else float(np.ravel(value)[0])


def _first_table(dataset: Any, name: str) -> Any:
    """Return the first lookup table of a sequence, or None if it has no entries."""
    items = dataset.get(name)
    return items[0] if items and items[0].get("LUTData") is not None else None


def _entries(table: Any, dataset: Any) -> np.ndarray:
    """Unpack a lookup table, whose entries may be numbers, packed bytes or words of any depth."""
    count, data = table.LUTDescriptor[0] or 2**16, table.LUTData
    if isinstance(data, bytes):
        word = "<u2" if dataset.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        data = np.frombuffer(data, "u1" if len(data) < 2 * count else word)
    return np.array(data, "int64").ravel()


def rescaled(dataset: Any, stored: np.ndarray, quirks: Quirks) -> np.ndarray:
    """Convert stored values to the scanner's units. Values that do not change keep their type.

    pydicom's `apply_modality_lut` fails on empty elements, and on tables that are not of 8 or 16
    bits.
    """
    if table := _first_table(dataset, "ModalityLUTSequence"):
        count, first, bits = table.LUTDescriptor
        if first >= 2**15 and dataset.get("PixelRepresentation") == 1:
            first -= 2**16  # A negative start, stored without its sign.
        entries = _entries(table, dataset)[: count or None]
        entries = entries.astype("uint8" if bits == 8 and entries.max() < 256 else "uint16")
        return entries.take(stored.astype("int64") - first, mode="clip")
    slope, intercept = _number(dataset, "RescaleSlope"), _number(dataset, "RescaleIntercept")
    if None in (slope, intercept) and quirks.needs_both_rescale_tags:
        return stored
    line = slope or 1, intercept or 0
    if line == (1, 0) and not quirks.identity_rescale_is_deep:
        return stored
    return stored.astype("float64") * line[0] + line[1]


def _toned(dataset: Any, stored: np.ndarray, sample: np.ndarray, quirks: Quirks) -> Pixels:
    bits = int(dataset.get("BitsStored") or dataset.BitsAllocated)
    pixels = Pixels(stored, "DICOM", bits, patient=str(dataset.get("PatientID") or "").strip())
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        colour = require("pydicom.pixels", "dicom").apply_color_lut
        full = 255 if colour(sample[..., 0], dataset).max() <= 255 else 65535
        pixels.tone = lambda part: _to_bytes(colour(part[..., 0], dataset)[..., :3] / full)
    elif stored.shape[-1] == 1:
        pixels.tone, pixels.remarks = _grey(dataset, sample, bits, quirks)
    return pixels


def padding(dataset: Any, stored: np.ndarray) -> np.ndarray:
    """Return which stored values lie outside the scanned field."""
    if not isinstance(value := dataset.get("PixelPaddingValue"), int):
        return np.zeros(stored.shape, bool)
    limit = dataset.get("PixelPaddingRangeLimit")
    ends = [value, limit if isinstance(limit, int) else value]
    low, high = np.sort(np.array(ends).astype(stored.dtype))  # Often stored with the wrong sign.
    return (stored >= low) & (stored <= high)


def _grey(
    dataset: Any, sample: np.ndarray, bits: int, quirks: Quirks
) -> tuple[Curve, tuple[str, ...]]:
    def in_units(stored: np.ndarray) -> np.ndarray:
        values = rescaled(dataset, stored, quirks)
        return values if values.dtype == np.uint8 else values.astype("float64")

    is_padding = functools.partial(padding, {} if quirks.shows_padding else dataset)
    inside = sample[~is_padding(sample)]
    values = in_units(inside if inside.size else sample.ravel())
    window, remarks = _window(dataset, values), []
    if window and np.ptp(values):
        shown = window(values)
        if not np.ptp(_to_bytes(shown)):
            window = None
            remarks.append("have a DICOM window that misses all their pixels, so it was ignored")
        elif np.mean((shown > 0) & (shown < 1)) < _LEAST_IN_WINDOW and len(np.unique(values)) > 2:
            remarks.append("have a DICOM window that leaves nearly every pixel black or white")
    inverted = dataset.get("PhotometricInterpretation") == "MONOCHROME1" or (
        dataset.get("PresentationLUTShape") == "INVERSE"
    )
    ends = np.array([values.min(), values.max()], "float64")
    if sample.dtype.kind != "f":
        ends = in_units(np.array([0, 2**bits - 1]) - (sample.dtype.kind == "i") * 2 ** (bits - 1))

    has_table = _first_table(dataset, "ModalityLUTSequence") and not quirks.darkens_byte_tables
    brightest_byte = 255 if has_table else 2**bits - 1

    def shade(values: np.ndarray) -> np.ndarray:
        if window:
            return _to_bytes(1 - window(values) if inverted else window(values))
        is_bytes = values.dtype == np.uint8
        values = ends.sum() - values if inverted else values
        return _to_bytes(values / brightest_byte) if is_bytes else values

    darkest = 0 if window else shade(values).min()
    return lambda part: np.where(is_padding(part), darkest, shade(in_units(part))), tuple(remarks)


def _window(dataset: Any, values: np.ndarray) -> Curve | None:
    """Return the curve from rescaled values to 0-1: the file's first window or lookup table.

    pydicom's `apply_windowing` refuses widths below 1, which files of small values have.
    """
    if dataset.get("WindowCenter") not in (None, "") and dataset.get("WindowWidth"):
        centre, width = (
            float(np.ravel(dataset.get(n))[0]) for n in ("WindowCenter", "WindowWidth")
        )
        function = dataset.get("VOILUTFunction") or "LINEAR"
        if function == "SIGMOID":
            return lambda part: 0.5 + 0.5 * np.tanh(2 * (part - centre) / width)
        # The default function is defined on whole numbers, and takes one from the width.
        if function == "LINEAR" and (width >= _NARROW or not (values % 1).any()):
            centre, width = centre - 0.5, width - 1
        return lambda part: np.clip((part - centre) / max(width, 1e-12) + 0.5, 0, 1)
    table = _first_table(dataset, "VOILUTSequence")
    return _table_curve(table, dataset, values) if table else None


def _table_curve(table: Any, dataset: Any, values: np.ndarray) -> Curve:
    """Build a lookup table's curve.

    pydicom's `apply_voi` casts the index to the entries' type, which breaks 8-bit tables.
    """
    _, first, bits = table.LUTDescriptor
    entries = _entries(table, dataset)
    used = int(entries.max()).bit_length()
    if not bits - 1 <= used <= bits:
        bits = max(used, 1)
    if first >= 2**15 > values.max():  # A negative start, stored without its sign.
        first -= 2**16
    shares = entries / (2**bits - 1)
    return lambda part: shares.take(np.rint(part).astype("int64") - first, mode="clip")


def _to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares * 255).astype("uint8")
