"""DICOM, shown as a viewer would show it (PS3.3, C.11). Needs the `dicom` extra."""

import dataclasses
import functools
import re
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from ..errors import require
from .pixels import BadImage, Pixels, check_size, thinned

SUFFIXES = (".dcm", ".dicom")

_NARROW = 16
_LEAST_IN_WINDOW = 0.02
_FUNCTIONAL_GROUPS = ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence")
_FIRST_ELEMENT = re.compile(rb"[\x02\x08]\0[\x00-\x18]\0([A-Z]{2}.\0|.\0\0\0)", re.DOTALL)

Curve = Callable[[np.ndarray], np.ndarray]


def has_signature(start: bytes) -> bool:
    """From a file's first 132 bytes. Old files lack the preamble, and begin with an element."""
    return start[128:132] == b"DICM" or bool(_FIRST_ELEMENT.match(start))


def read_dataset(file: IO[bytes], header_only: bool) -> Any:
    pydicom = require("pydicom", "dicom")
    dataset = pydicom.dcmread(file, force=True, stop_before_pixels=header_only)
    if "Rows" not in dataset:
        raise BadImage("not a DICOM file, or one without an image")
    check_size(dataset.Rows, dataset.Columns)
    if "TransferSyntaxUID" not in dataset.file_meta:
        implicit, little_endian = dataset.original_encoding
        explicit = "ExplicitVRLittleEndian" if little_endian else "ExplicitVRBigEndian"
        syntax = "ImplicitVRLittleEndian" if implicit else explicit
        dataset.file_meta.TransferSyntaxUID = getattr(pydicom.uid, syntax)
    # Enhanced files keep the same elements in groups. A frame's own replace the shared ones.
    for group in (item for name in _FUNCTIONAL_GROUPS for item in (dataset.get(name) or ())[:1]):
        for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
            for elements in (group.get(name) or ())[:1]:
                dataset.update(elements)
    return dataset


def _frames(dataset: Any) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def read_size(file: IO[bytes]) -> tuple[int, int, int]:
    header = read_dataset(file, header_only=True)
    return _frames(header), header.Rows, header.Columns


def read_frames(file: IO[bytes], hide_padding: bool = True) -> Iterator[Pixels]:
    """One at a time. Those of one file share their window, which a few of them decide."""
    dataset = read_dataset(file, header_only=False)
    decode, count = require("pydicom.pixels", "dicom").pixel_array, _frames(dataset)
    if count == 1:
        stored = np.atleast_3d(dataset.pixel_array)
        yield _toned(dataset, stored, thinned(stored), hide_padding)
        return
    spread = np.unique(np.linspace(0, count - 1, 8).astype(int)).tolist()
    sample = np.vstack([thinned(np.atleast_3d(decode(dataset, index=n))) for n in spread])
    like = _toned(dataset, sample, sample, hide_padding)
    per_frame = dataset.get("PerFrameFunctionalGroupsSequence") or ()
    scales = [group.get("PixelValueTransformationSequence") or () for group in per_frame]
    for index, frame in enumerate(require("pydicom.pixels", "dicom").iter_pixels(dataset)):
        for elements in scales[index][:1] if index < len(scales) else ():
            dataset.update(elements)
        yield dataclasses.replace(like, values=np.atleast_3d(frame))


def _toned(dataset: Any, stored: np.ndarray, sample: np.ndarray, hide_padding: bool) -> Pixels:
    bits = int(dataset.get("BitsStored") or dataset.BitsAllocated)
    pixels = Pixels(stored, "DICOM", bits, patient=str(dataset.get("PatientID") or "").strip())
    if dataset.get("PhotometricInterpretation") == "PALETTE COLOR":
        colour = require("pydicom.pixels", "dicom").apply_color_lut
        full = 255 if colour(sample[..., 0], dataset).max() <= 255 else 65535
        pixels.tone = lambda part: _to_bytes(colour(part[..., 0], dataset)[..., :3] / full)
    elif stored.shape[-1] == 1:
        pixels.tone, pixels.remarks = _grey(dataset, sample, bits, hide_padding)
    return pixels


def padding(dataset: Any, stored: np.ndarray) -> np.ndarray:
    """Which stored values lie outside the scanned field."""
    if not isinstance(value := dataset.get("PixelPaddingValue"), int):
        return np.zeros(stored.shape, bool)
    ends = [value, dataset.get("PixelPaddingRangeLimit", value)]
    low, high = np.sort(np.array(ends).astype(stored.dtype))  # Often stored with the wrong sign.
    return (stored >= low) & (stored <= high)


def _grey(
    dataset: Any, sample: np.ndarray, bits: int, hide_padding: bool
) -> tuple[Curve, tuple[str, ...]]:
    def rescaled(stored: np.ndarray) -> np.ndarray:
        return require("pydicom.pixels", "dicom").apply_modality_lut(stored, dataset)

    is_padding = functools.partial(padding, dataset if hide_padding else {})
    inside = sample[~is_padding(sample)]
    values = rescaled(inside if inside.size else sample.ravel())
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
        ends = rescaled(np.array([0, 2**bits - 1]) - (sample.dtype.kind == "i") * 2 ** (bits - 1))

    def shade(values: np.ndarray) -> np.ndarray:
        if window:
            return _to_bytes(1 - window(values) if inverted else window(values))
        is_bytes = values.dtype == np.uint8
        values = ends.sum() - values if inverted else values
        return _to_bytes(values / (2**bits - 1)) if is_bytes else values

    darkest = 0 if window else shade(values).min()
    return lambda part: np.where(is_padding(part), darkest, shade(rescaled(part))), tuple(remarks)


def _window(dataset: Any, values: np.ndarray) -> Curve | None:
    """From rescaled values to 0-1, by the file's first window or lookup table.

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
    return _table(dataset.VOILUTSequence[0], values) if dataset.get("VOILUTSequence") else None


def _table(item: Any, values: np.ndarray) -> Curve:
    """pydicom's `apply_voi` casts the index to the entries' type, which breaks 8-bit tables."""
    count, first, bits = item.LUTDescriptor
    if isinstance(data := item.LUTData, bytes):
        data = np.frombuffer(data, "u1" if len(data) < 2 * (count or 2**16) else "<u2")
    entries = np.array(data, "int64")
    if not bits - 1 <= (used := int(entries.max()).bit_length()) <= bits:
        bits = max(used, 1)
    if first >= 2**15 > values.max():  # A negative start, stored without its sign.
        first -= 2**16
    shares = entries / (2**bits - 1)
    return lambda part: shares.take(np.rint(part).astype("int64") - first, mode="clip")


def _to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares * 255).astype("uint8")
