"""NIfTI files and folders of one DICOM series, as slices with their place in the patient."""

import collections
import dataclasses
import functools
import itertools
import math
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import require
from ..files import PathLike
from . import dicom, formats
from .pixels import MOST_VOXELS, BadImage

_UNEVEN = 0.25
"""Gaps between slices may differ by this share."""

_TILT = 0.01
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_SLAB_VOXELS = 2**23


@dataclasses.dataclass(frozen=True, eq=False)
class Scan:
    """A volume as it is stored.

    Attributes:
        shape: The number of slices, and the shape of each.
        steps: A row for each of those axes: the millimetres that one step along it goes to the
            patient's left, back and head.
        slices: Reads them in order, in the scanner's units.
    """

    shape: tuple[int, ...]
    steps: np.ndarray
    slices: Callable[[], Iterator[np.ndarray]]
    format: str
    bits: int
    patient: str = ""

    def __post_init__(self) -> None:
        if not np.isfinite(self.steps).all() or abs(np.linalg.det(self.steps)) < 1e-15:
            raise BadImage("its header gives no size to its voxels")


def open_scan(path: PathLike) -> Scan:
    """From the headers alone."""
    if os.path.isdir(path):
        return _series(path)
    os.stat(path)
    if not str(path).lower().endswith(formats.NIFTI):
        raise BadImage("not a volume: give a NIfTI file, or a folder of one DICOM series")
    return _nifti(path)


def _check_voxels(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_VOXELS:
        sides = " x ".join(map(str, shape))
        raise BadImage(f"{sides} is above the limit of {MOST_VOXELS:,} voxels")


def _nifti(path: PathLike) -> Scan:
    image = require("nibabel", "volumes").load(path, mmap=False, keep_file_open=True)
    shape, kind = tuple(map(int, image.shape)), image.get_data_dtype()
    if len(shape) < 3 or math.prod(shape[3:]) > 1:
        raise BadImage(f"it has the shape {shape}; save one 3D volume a file")
    if kind.kind not in "buif":
        raise BadImage("its voxels are colours or complex numbers; save one value a voxel")
    _check_voxels(shape)

    def slices() -> Iterator[np.ndarray]:
        step = max(1, _SLAB_VOXELS // (shape[0] * shape[1]))
        for start in range(0, shape[2], step):
            yield from image.dataobj[:, :, start : start + step].reshape(*shape[:2], -1).T

    # NIfTI counts to the right and the front, and stores its last axis slowest.
    steps = (image.affine[:3, :3].T * [-1, -1, 1])[::-1]
    scale = _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
    return Scan(shape[2::-1], steps * scale, slices, "NIfTI", 8 * kind.itemsize)


def _header(path: str) -> Any:
    """None for what is not a DICOM image."""
    try:
        with formats.faults(), open(path, "rb") as file:
            is_dicom = formats.reader_of(path, file) is dicom
            return dicom.read_dataset(file, header_only=True) if is_dicom else None
    except BadImage:
        return None


def is_series(paths: Sequence[str]) -> bool:
    """Whether some files, spread over these, are slices of one series at different places."""
    if len(paths) < 3:
        return False
    headers = [_header(paths[n]) for n in np.unique(np.linspace(0, len(paths) - 1, 5).astype(int))]
    placed = [one for one in headers if one is not None and one.get("ImagePositionPatient")]
    places = collections.defaultdict(set)
    for header in placed:
        places[header.get("SeriesInstanceUID")].add(tuple(header.ImagePositionPatient))
    return max(map(len, places.values()), default=0) > len(headers) / 2


def _shown(paths: Sequence[str]) -> str:
    more = f" and {len(paths) - 5} more" if paths[5:] else ""
    return ", ".join(map(os.path.basename, paths[:5])) + more


def _agree(headers: dict[str, Any], fact: Callable[[Any], Any], fault: str) -> None:
    facts = {path: fact(header) for path, header in headers.items()}
    usual = collections.Counter(facts.values()).most_common(1)[0][0]

    def differs(value: Any) -> bool:
        return value != usual and not (
            isinstance(value, tuple) and np.allclose(value, usual, 0, _TILT)
        )

    if odd := [path for path, value in facts.items() if differs(value)]:
        raise BadImage(f"{fault}; unlike the rest are {_shown(odd)}")


def _series(folder: PathLike) -> Scan:
    entries = sorted(entry.path for entry in os.scandir(folder) if entry.name[0] != ".")
    paths, headers = list(filter(formats.is_image, entries)), {}
    for path in paths:
        if (header := _header(path)) is not None:
            headers[path] = header
            _check_voxels((len(paths), header.Rows, header.Columns))
        elif not path.lower().endswith(formats.SUFFIXES):
            raise BadImage(f"{_shown([path])} is broken, or is not a DICOM image")
    needed = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
    if lost := [path for path, tags in headers.items() if not all(map(tags.get, needed))]:
        raise BadImage(f"no position, orientation or spacing is stated in {_shown(lost)}")
    if len(headers) < 2:
        raise BadImage("the folder holds no DICOM series")
    _agree(headers, lambda h: h.get("SeriesInstanceUID"), "the folder holds several series")
    _agree(headers, lambda h: tuple(h.ImageOrientationPatient), "the slices differ in orientation")
    _agree(headers, lambda h: (h.Rows, h.Columns, *h.PixelSpacing), "the slices differ in size")
    first = next(iter(headers.values()))
    if first.get("SamplesPerPixel", 1) != 1 or int(first.get("NumberOfFrames") or 1) > 1:
        raise BadImage("its files are in colour, or hold several frames each")
    across, down = np.array(first.ImageOrientationPatient, float).reshape(2, 3)
    normal = np.cross(across, down)
    places = {path: np.array(h.ImagePositionPatient, float) @ normal for path, h in headers.items()}
    order = sorted(places, key=places.__getitem__)
    _check_gaps(order, gaps := np.diff([places[path] for path in order]))
    rows, columns = map(float, first.PixelSpacing)
    return Scan(
        (len(order), first.Rows, first.Columns),
        np.array([normal * gaps.mean(), down * rows, across * columns]),
        functools.partial(map, _slice, order),
        "DICOM series",
        int(first.get("BitsStored") or first.BitsAllocated),
        str(first.get("PatientID") or "").strip(),
    )


def _check_gaps(order: Sequence[str], gaps: np.ndarray) -> None:
    usual = np.percentile(gaps, 50, method="lower")
    for (before, after), gap in zip(itertools.pairwise(order), gaps, strict=True):
        both = f"{os.path.basename(before)} and {os.path.basename(after)}"
        if gap < 1e-3:
            raise BadImage(f"{both} are slices at one position")
        if usual >= 1e-3 and abs(gap - usual) > _UNEVEN * usual:
            raise BadImage(
                f"a slice is missing, or the spacing is uneven: {both} are {gap:.3g} mm apart, "
                f"and most are {usual:.3g} mm"
            )


def _slice(path: str) -> np.ndarray:
    """Its display window is ignored: it may differ from slice to slice, and NIfTI has none."""
    with open(path, "rb") as file:
        dataset = dicom.read_dataset(file, header_only=False)
    stored = dataset.pixel_array
    values = require("pydicom.pixels", "dicom").apply_modality_lut(stored, dataset)
    if dataset.get("PhotometricInterpretation") == "MONOCHROME1":
        values = 255 - values if values.dtype == np.uint8 else -values.astype("float32")
    outside = dicom.padding(dataset, stored)
    return values if outside.all() else np.where(outside, values[~outside].min(), values)
