"""A DICOM series, from a folder of slices or from one enhanced file, as a `Scan`."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ..errors import abbreviated, require
from ..files import PathLike
from . import dicom, formats
from .pixels import BadImage
from .quirks import Quirks
from .scans import Scan, check_voxels

LEFT_OUT = "had a localiser, a structure set or a report among their slices, which was left out"
_UNEVEN = 0.25
"""Gaps between slices count as equal if they differ by less than this share."""
_LEAST_RUN = 3
"""Fewer wide gaps in a row are missing slices, and not thicker ones."""
_TILT = 0.01
_PLACING = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
_KEPT = (*_PLACING, "SeriesInstanceUID", "Rows", "Columns", "SliceThickness", "InstanceNumber")
_NO_SLICES = {"LOCALIZER", "SCOUT", "TOPOGRAM", "SURVIEW", "SCREEN SAVE", "DOSE_INFO"}
_NO_SCANS = {"RTSTRUCT", "RTPLAN", "RTDOSE", "RTIMAGE", "SR", "PR", "KO", "SEG", "REG", "DOC"}
Slices = dict[Any, dict[str, Any]]
"""The elements that place each slice, by its file or by its frame's index."""


def _header(path: PathLike) -> Any:
    """Read a DICOM header. Return None for any other file, and for a broken image."""
    with contextlib.suppress(BadImage), formats.faults(), open(path, "rb") as file:
        if formats.reader_of(path, file) is dicom:
            header = require("pydicom", "dicom").dcmread(file, force=True, stop_before_pixels=True)
            if "Rows" in header or _is_companion(header):
                return dicom.completed(header)
    return None


def _is_companion(header: Any) -> bool:
    """Return whether a file comes with a scan, and is none of its slices."""
    kind = getattr(header.get("SOPClassUID"), "name", "Image")
    is_capture = "Secondary Capture" in kind and not header.get("ImagePositionPatient")
    marked = _NO_SLICES & {str(word).upper() for word in np.ravel(header.get("ImageType") or ())}
    without_image = "Rows" not in header and "Storage" in kind and "Image" not in kind
    return bool(marked or is_capture or without_image or header.get("Modality") in _NO_SCANS)


def _frames(header: Any) -> Slices:
    def placed(index: int) -> dict[str, Any]:
        tags = {e.keyword: e.value for e in dicom.frame_tags(header, index).values()}
        return {name: tags.get(name, header.get(name)) for name in _KEPT} | {"InstanceNumber": None}

    return {index: placed(index) for index in range(int(header.get("NumberOfFrames") or 1))}


def is_volume_file(path: PathLike) -> bool:
    """Return whether a DICOM file holds parallel frames, each at a place of its own."""
    if (header := _header(path)) is None or not header.get("PerFrameFunctionalGroupsSequence"):
        return False
    frames = _frames(header).values()
    places = {tuple(frame["ImagePositionPatient"] or ()) for frame in frames}
    planes = {tuple(np.round(frame["ImageOrientationPatient"] or (), 2)) for frame in frames}
    return len(places) == len(frames) > 2 and len(planes) == 1 and () not in planes


def is_series(paths: Sequence[str]) -> bool:
    """Judge by a few of the files whether they are slices of one series, at different places."""
    if len(paths) < 3:
        return False
    spread = (_header(paths[n]) for n in np.unique(np.linspace(0, len(paths) - 1, 7).astype(int)))
    headers = [header for header in spread if header is None or not _is_companion(header)]
    places = collections.defaultdict(set)
    for header in (one for one in headers if one is not None and one.get("ImagePositionPatient")):
        places[header.get("SeriesInstanceUID")].add(tuple(header.ImagePositionPatient))
    return max(map(len, places.values()), default=0) > max(1, len(headers) / 2)


def _shown(keys: Sequence[Any]) -> str:
    names = [f"frame {key + 1}" if isinstance(key, int) else os.path.basename(key) for key in keys]
    return abbreviated(names, 5)


def _agree(slices: Slices, fact: Callable[[dict[str, Any]], Any], fault: str) -> None:
    facts = {key: fact(tags) for key, tags in slices.items()}
    usual = collections.Counter(facts.values()).most_common(1)[0][0]

    def differs(value: Any) -> bool:
        is_near = isinstance(value, tuple) and np.allclose(value, usual, 0, _TILT)
        return value != usual and not is_near

    if odd := [key for key, value in facts.items() if differs(value)]:
        raise BadImage(f"{fault}; unlike the rest are {_shown(odd)}")


def open_folder(folder: PathLike, quirks: Quirks) -> Scan:
    entries = sorted(entry.path for entry in os.scandir(folder) if entry.name[0] != ".")
    paths, remarks, first = list(filter(formats.is_image, entries)), set(), None
    slices: Slices = {}
    for path in paths:
        if (header := _header(path)) is None:
            if not path.lower().endswith(formats.SUFFIXES):
                raise BadImage(f"{_shown([path])} is broken, or is not a DICOM image")
        elif _is_companion(header):
            remarks.add(LEFT_OUT)
        else:
            first, slices[path] = first or header, {name: header.get(name) for name in _KEPT}
            check_voxels((len(paths), header.Rows, header.Columns))
    if len(slices) == 1 and is_volume_file(only := next(iter(slices))):
        return dataclasses.replace(open_file(only, quirks), remarks=tuple(remarks))
    if first is not None and int(first.get("NumberOfFrames") or 1) > 1:
        raise BadImage("its files hold several frames each")

    def read(path: str) -> np.ndarray:
        with open(path, "rb") as file:
            dataset = dicom.read_dataset(file, header_only=False)
        return _in_units(dataset, dataset.pixel_array, quirks)

    scan = _assembled(slices, first, functools.partial(map, read))
    return dataclasses.replace(scan, remarks=tuple(remarks))


def open_file(path: PathLike, quirks: Quirks) -> Scan:
    if (header := _header(path)) is None or int(header.get("NumberOfFrames") or 1) < 2:
        raise BadImage("not a volume: give a NIfTI, NRRD or MetaImage file, or one DICOM series")
    check_voxels((int(header.NumberOfFrames), header.Rows, header.Columns))

    def read(order: Sequence[int]) -> Iterator[np.ndarray]:
        frames = require("pydicom.pixels", "dicom").iter_pixels(os.fspath(path), indices=order)
        for index, frame in zip(order, frames, strict=True):
            yield _in_units(dicom.frame_dataset(header, index), frame, quirks)

    return _assembled(_frames(header), header, read)


def _assembled(slices: Slices, first: Any, read: Callable[[list], Iterator[np.ndarray]]) -> Scan:
    if lost := [key for key, tags in slices.items() if not all(map(tags.get, _PLACING))]:
        raise BadImage(f"no position, orientation or spacing is stated in {_shown(lost)}")
    if len(slices) < 2:
        raise BadImage("the folder holds no DICOM series")
    _agree(slices, lambda s: s["SeriesInstanceUID"], "the folder holds several series")
    _agree(slices, lambda s: (*s["ImageOrientationPatient"],), "the slices differ in orientation")
    _agree(
        slices, lambda s: (s["Rows"], s["Columns"], *s["PixelSpacing"]), "the slices differ in size"
    )
    if first.get("SamplesPerPixel", 1) != 1:
        raise BadImage("its slices are in colour")
    across, down = np.array(first.ImageOrientationPatient, float).reshape(2, 3)
    corners = {key: np.array(tags["ImagePositionPatient"], float) for key, tags in slices.items()}
    normal = np.cross(across, down)
    order = sorted(corners, key=lambda key: corners[key] @ normal)
    path = np.array([corners[key] for key in order]) - corners[order[0]]
    heights, (rows, columns) = path @ normal, map(float, first.PixelSpacing)
    count, evened = len(order), None
    if _check_gaps({key: slices[key] for key in order}, gaps := np.diff(heights)):
        count = min(round(heights[-1] / gaps.min()) + 1, 4 * len(order))
        places = np.interp(np.linspace(0, heights[-1], count), heights, np.arange(len(order)))
        evened = np.maximum(0, 1 - np.abs(places[:, None] - np.arange(len(order)))).astype("f4")
    if np.abs(path - np.outer(heights / heights[-1], path[-1])).max() > 2 * max(rows, columns):
        raise BadImage("its slices do not lie along one line")
    return Scan(
        (count, first.Rows, first.Columns),
        np.array([path[-1] / (count - 1), down * rows, across * columns]),
        corners[order[0]],
        functools.partial(read, order),
        "DICOM series",
        int(first.get("BitsStored") or first.BitsAllocated),
        str(first.get("PatientID") or "").strip(),
        evened=evened,
    )


def _check_gaps(slices: Slices, gaps: np.ndarray) -> bool:
    """Return whether ordered slices differ in thickness. Raise `BadImage` if one is missing."""
    keys, tags = list(slices), list(slices.values())
    if gaps.min() < 1e-3:
        raise BadImage(f"{_shown(keys[gaps.argmin() :][:2])} are slices at one position")
    starts = np.flatnonzero(np.r_[True, np.abs(np.diff(np.log(gaps))) > np.log1p(_UNEVEN)])
    steps = np.diff([tag["InstanceNumber"] or 0 for tag in tags])
    steps = np.abs(steps) if (steps > 0).all() or (steps < 0).all() else np.ones(len(gaps))
    stated = {tag["SliceThickness"] for tag in tags}
    is_one_thickness = len(stated) == 1 and all(stated)
    for start, stop in itertools.pairwise([*starts, len(gaps)]):
        beside = [gaps[n] for n in (start - 1, stop) if 0 <= n < len(gaps)]
        is_lone = stop - start < _LEAST_RUN and gaps[start] > max(beside, default=np.inf)
        is_wide = gaps[start] > (1 + _UNEVEN) * gaps.min()
        if is_lone or (is_wide and (is_one_thickness or steps[start] > steps.min())):
            raise BadImage(
                f"a slice is missing: {' and '.join(_shown([key]) for key in keys[start:][:2])} "
                f"are {gaps[start]:.3g} mm apart, and their neighbours {min(beside):.3g} mm"
            )
    return bool(np.ptp(gaps) > 0.05 * gaps.min())


def _in_units(dataset: Any, stored: np.ndarray, quirks: Quirks) -> np.ndarray:
    """Rescale a slice. Its display window is ignored, since it may differ from slice to slice."""
    # Only flat images ever had this quirk.
    quirks = dataclasses.replace(quirks, identity_rescale_is_deep=False)
    values = dicom.rescaled(dataset, stored, quirks)
    if dataset.get("PhotometricInterpretation") == "MONOCHROME1":
        values = 255 - values if values.dtype == np.uint8 else -values.astype("float32")
    outside = dicom.padding(dataset, stored)
    return values if outside.all() else np.where(outside, values[~outside].min(), values)
