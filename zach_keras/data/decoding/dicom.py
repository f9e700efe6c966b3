"""Single-frame DICOM, shown as a viewer would show it. Needs the `dicom` extra."""

from pathlib import Path
from typing import Any

import numpy as np

from ...errors import require
from .plain import BadImage, Pixels, check_size

SUFFIXES = (".dcm", ".dicom")


def is_dicom(path: Path) -> bool:
    """Judged by the suffix or by the signature, since scanners often write files without one."""
    if path.suffix.lower() in SUFFIXES:
        return True
    if path.name == "DICOMDIR" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(132)[128:] == b"DICM"
    except OSError:
        return False


def _header(path: Path) -> Any:
    return require("pydicom", "dicom").dcmread(path, stop_before_pixels=True)


def patient_id(path: Path) -> str:
    return str(_header(path).get("PatientID") or "").strip()


def read_size(path: Path) -> tuple[int, int]:
    header = _header(path)
    if "Rows" not in header:
        raise BadImage("a DICOM file without an image")
    return check_size(header.Rows, header.Columns, int(header.get("NumberOfFrames") or 1))


def read_pixels(path: Path) -> Pixels:
    read_size(path)
    pixels = require("pydicom.pixels", "dicom")
    file = require("pydicom", "dicom").dcmread(path)
    stored, kind = file.pixel_array, file.get("PhotometricInterpretation")
    if kind == "PALETTE COLOR":
        colours = pixels.apply_color_lut(stored, file)[..., :3]
        return Pixels(_to_bytes(colours / (255 if colours.max() <= 255 else 65535)))
    if stored.ndim == 3:
        return Pixels(stored if stored.dtype == np.uint8 else stored.astype("float32"))
    values = pixels.apply_modality_lut(stored, file)[..., None]
    if (shown := _window(values, file, pixels)) is not None:
        return Pixels(_to_bytes(1 - shown if kind == "MONOCHROME1" else shown))
    if kind == "MONOCHROME1":
        bits, signed = file.BitsStored, file.get("PixelRepresentation", 0)
        ends = np.array([0, 2**bits - 1]) - signed * 2 ** (bits - 1)
        values = (pixels.apply_modality_lut(ends, file).sum() - values).astype(
            "uint8" if values.dtype == np.uint8 else "float32"
        )
    return Pixels(values if values.dtype == np.uint8 else values.astype("float32"))


def _window(values: np.ndarray, file: Any, pixels: Any) -> np.ndarray | None:
    """Values from 0 to 1 under the file's first window or lookup table (PS3.3, C.11.2)."""
    if file.get("WindowCenter") not in (None, "") and file.get("WindowWidth"):
        centre, width = (float(np.ravel(file.get(n))[0]) for n in ("WindowCenter", "WindowWidth"))
        function = file.get("VOILUTFunction") or "LINEAR"
        if function == "SIGMOID":
            return 0.5 + 0.5 * np.tanh(2 * (values - centre) / width)
        if function == "LINEAR":
            centre, width = centre - 0.5, width - 1
        return np.clip((values - centre) / max(width, 1e-6) + 0.5, 0, 1)
    if file.get("VOILUTSequence"):
        bits = file.VOILUTSequence[0].LUTDescriptor[2]
        return pixels.apply_voi(np.rint(values).astype("int64"), file) / (2**bits - 1)
    return None


def _to_bytes(shares: np.ndarray) -> np.ndarray:
    return np.rint(shares * 255).astype("uint8")
