"""A scan in three dimensions."""

import contextlib
from collections.abc import Sequence

import numpy as np

from ..decoding import formats, volumes
from ..decoding.files import Small, small_volume
from ..decoding.pixels import BadImage
from ..decoding.resize import resize, to_bytes
from ..decoding.rule import REVISION, Area, Decoding, Shape
from ..decoding.source import Source
from ..errors import InputError, arg
from ..files import PathLike
from .kind import InputKind, Parts
from .stores import Images, batches, on_disk


class Volume(InputKind):
    """A row is (depth, height, width, channels).

    Slices run from the feet up, each with the front on top and the patient's right at the left.
    """

    name = "volume"
    axes = 3

    @staticmethod
    def has_shape(shape: Sequence[int | None]) -> bool:
        return len(shape) == 4 and shape[0] is not None

    def new_decoding(self, asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
        grids = []
        for path in paths:
            with contextlib.suppress(BadImage), formats.faults():
                grids.append(volumes.own_grid(volumes.open_scan(path)))
        if isinstance(asked, Shape) and len(asked.shape) < 4:
            raise InputError(f"For volumes, {arg('image_size')} is N or DEPTHxHEIGHTxWIDTH.")
        sides = asked.shape[:3] if isinstance(asked, Shape) else asked
        grids = grids or [volumes.Grid((1, 1, 1), (1, 1, 1))]
        grid = volumes.shared_grid(grids, None if isinstance(sides, Area) else sides)
        names = tuple(Source(paths[0]).sequences)
        shape = (*grid.shape, len(names) or 1)
        return Decoding(shape, revision=REVISION, spacing=grid.spacing, sequences=names)

    def read(self, path: PathLike, decoding: Decoding) -> Small:
        return small_volume(path, decoding)

    def resized(self, part: np.ndarray, decoding: Decoding) -> np.ndarray:
        return resize(part, decoding.shape[:3])

    def pictures(self, images: Images) -> Parts:
        means = (to_bytes(batch.mean(axis=1, dtype="float32")) for batch in batches(images))
        return Parts(on_disk(means, images.shape[2:]), np.arange(len(images)))

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        """Draw the three central slices at one height. Each channel has a row."""
        height, cuts = max(row.shape[:3]), slices_through(row, [n // 2 for n in row.shape[:3]])
        sizes = ((height, max(1, height * cut.shape[1] // cut.shape[0])) for cut in cuts)
        picture = np.hstack(list(map(to_bytes, map(resize, cuts, sizes))))
        return np.vstack(np.split(picture, picture.shape[-1], axis=-1))

    def batch_size(self, images: Images, asked: int) -> int:
        return max(1, asked // 2)


def slices_through(volume: np.ndarray, point: Sequence[int]) -> list[np.ndarray]:
    """Cut the axial, coronal and sagittal slices through a point, with the head at the top."""
    return [volume[point[0]], volume[::-1, point[1]], volume[::-1, :, point[2]]]
