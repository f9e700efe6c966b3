"""NRRD and MetaImage volumes, as 3D Slicer and ITK save them. They need the `volumes` extra."""

import os
import re
from collections.abc import Iterator

import numpy as np

from ..errors import require
from ..files import PathLike
from .pixels import BadImage
from .scans import UNORIENTED, Scan, check_voxels

NRRD = (".nrrd", ".nhdr")
SUFFIXES = (*NRRD, ".mha", ".mhd")

_LONGEST_HEADER = 2**20
_DATA_FILE = re.compile(rb"(?i)(?:data ?file)[ \t]*[:=]+\s*([^\r\n]*)")


def _header(path: str, is_nrrd: bool) -> bytes:
    """Read the header's text, and refuse one that takes its voxels from another folder.

    A header may name any file, and a server must not read its own files for a client.
    """
    with open(path, "rb") as file:
        start = file.read(_LONGEST_HEADER)
    end = re.search(rb"\n\r?\n" if is_nrrd else rb"(?m)^ElementDataFile[ \t]*=.*", start)
    if not end and not (is_nrrd and len(start) < _LONGEST_HEADER):
        raise BadImage("its header is broken")
    header = start[: end.end()] if end else start
    for name in (os.fsdecode(found).strip() for found in _DATA_FILE.findall(header)):
        is_beside = os.path.basename(name) == name and "%" not in name and name[:4] != "LIST"
        if not is_beside:
            raise BadImage("its voxels are not in one file beside it; save it as .nrrd or .mha")
        exists = os.path.isfile(os.path.join(os.path.dirname(path), name))
        if not exists and name.upper() != "LOCAL":
            raise BadImage(f"its voxels are in {name}, which is missing")
    return header


def voxel_file(path: PathLike) -> str:
    """Return the file that holds a detached header's voxels. Any other file holds its own."""
    name = os.fspath(path)
    if name.lower().endswith((".nhdr", ".mhd")):
        for found in _DATA_FILE.findall(_header(name, name.lower().endswith(NRRD))):
            if os.path.isfile(
                data := os.path.join(os.path.dirname(name), os.fsdecode(found).strip())
            ):
                return data
    return name


def open_itk(path: PathLike) -> Scan:
    """Read the header now. The voxels are read whole, once the slices are asked for."""
    sitk, name = require("SimpleITK", "volumes"), os.fspath(path)
    is_nrrd = name.lower().endswith(NRRD)
    header = _header(name, is_nrrd)
    if name != name.encode(errors="replace").decode():  # SimpleITK would end the process.
        raise BadImage("its path is not UTF-8; rename it, or its folder")
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(str(name))
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        raise BadImage("its header is broken") from error
    size = reader.GetSize()
    if len(size) != 3:
        fix = "save a flat image as PNG or TIFF" if len(size) < 3 else "save one 3D volume a file"
        raise BadImage(f"it has the shape {size}; {fix}")
    # Slicer keeps segments that overlap in layers of their own.
    layers = reader.GetNumberOfComponents()
    if layers > 1 and b"Segment0_" not in header:
        raise BadImage("it has several values a voxel; save one 3D volume a file")
    check_voxels((*size, layers))

    def slices() -> Iterator[np.ndarray]:
        try:
            image = reader.Execute()
        except RuntimeError as error:
            raise BadImage("its voxels are damaged or cut short") from error
        for values in sitk.GetArrayViewFromImage(image):
            yield values.max(axis=-1) if layers > 1 else values.copy()

    # ITK counts to the left, the back and the head as we do, and stores its last axis slowest.
    steps = (np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing()).T[::-1]
    is_oriented = not is_nrrd or re.search(rb"(?m)^space:", header)
    bits = re.search(r"\d+", sitk.GetPixelIDValueAsString(reader.GetPixelID()))
    return Scan(
        size[::-1],
        steps,
        np.array(reader.GetOrigin()),
        slices,
        "NRRD" if is_nrrd else "MetaImage",
        int(bits[0]) if bits else 0,
        remarks=() if is_oriented else (UNORIENTED,),
    )
