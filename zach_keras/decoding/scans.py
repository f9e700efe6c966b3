"""A volume as slices with their place in the patient, and NIfTI files as such."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from ..errors import require
from ..files import PathLike
from .pixels import MOST_VOXELS, BadImage
from .quirks import Quirks

UNORIENTED = "state no orientation, so which side is left is unknown, and they are taken as stored"
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_SLAB_VOXELS = 2**23


@dataclasses.dataclass(frozen=True, eq=False)
class Scan:
    """A volume as it is stored.

    Attributes:
        shape: The number of slices, and the shape of each.
        steps: A row for each of those axes: the millimetres that one step along it goes to the
            patient's left, back and head.
        origin: Where its first voxel lies.
        slices: A function that reads the slices in order, in the scanner's units.
        remarks: Each completes the sentence "These images ...".
        evened: If the slices differ in thickness, the weights that make `shape[0]` even ones.
    """

    shape: tuple[int, ...]
    steps: np.ndarray
    origin: np.ndarray
    slices: Callable[[], Iterator[np.ndarray]]
    format: str
    bits: int
    patient: str = ""
    remarks: tuple[str, ...] = ()
    evened: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.steps).all() or abs(np.linalg.det(self.steps)) < 1e-15:
            raise BadImage("its header gives no size to its voxels")


def check_voxels(shape: Sequence[int]) -> None:
    if math.prod(shape) > MOST_VOXELS:
        sides = " x ".join(map(str, shape))
        raise BadImage(f"{sides} is above the limit of {MOST_VOXELS:,} voxels")


def open_nifti(path: PathLike, quirks: Quirks) -> Scan:
    image = require("nibabel", "volumes").load(path, mmap=False, keep_file_open=True)
    shape, kind = tuple(map(int, image.shape)), image.get_data_dtype()
    if len(shape) < 3 or math.prod(shape[3:]) > 1:
        raise BadImage(f"it has the shape {shape}; save one 3D volume a file")
    if kind.kind not in "buif":
        raise BadImage("its voxels are colours or complex numbers; save one value a voxel")
    check_voxels(shape)

    def slices() -> Iterator[np.ndarray]:
        step = max(1, _SLAB_VOXELS // (shape[0] * shape[1]))
        for start in range(0, shape[2], step):
            yield from image.dataobj[:, :, start : start + step].reshape(*shape[:2], -1).T

    affine, remarks = image.affine, tuple[str, ...]()
    is_oriented = image.header["qform_code"] or image.header["sform_code"]
    if not (is_oriented or quirks.mirrors_unoriented_scans):
        affine, remarks = np.diag([*image.header.get_zooms()[:3], 1]), (UNORIENTED,)
    # NIfTI counts to the right and the front, and stores its last axis slowest.
    placing = affine[:3].T * [-1, -1, 1] * _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0)
    stored = "NIfTI", 8 * kind.itemsize
    return Scan(shape[2::-1], placing[2::-1], placing[3], slices, *stored, remarks=remarks)
