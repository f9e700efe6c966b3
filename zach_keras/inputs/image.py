"""One flat image a row."""

from collections.abc import Sequence

import numpy as np

from ..decoding.files import Small, header_size, small_frames
from ..decoding.rule import REVISION, Area, Decoding, Shape
from ..files import PathLike
from .kind import InputKind
from .stores import Images, Store

KEPT_SIDE = 64
"""Images that all have one size keep it, if no side is longer than this."""
DEFAULT_SIDE = 56
NEARLY_SQUARE = 1.4
"""Images of a lower aspect become squares, which alone can be given quarter turns."""


def shape_for_files(asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> tuple[int, ...]:
    """Choose a new model's shape from some of its files. They are enlarged only on request."""
    if isinstance(asked, int | Shape):
        return (asked, asked, 3) if isinstance(asked, int) else (*asked.sides, 3)
    sizes = list(filter(None, map(header_size, paths))) or [(1, 1)]
    most = asked.side if asked else DEFAULT_SIDE
    if len(set(sizes)) == 1 and max(sizes[0]) <= max(KEPT_SIDE, most):
        return *sizes[0], 3
    side = min(most, round(float(np.median(np.sqrt(np.prod(sizes, axis=1))))))
    aspect = float(np.exp(np.median(np.log([width / height for height, width in sizes]))))
    if asked is None or 1 / NEARLY_SQUARE < aspect < NEARLY_SQUARE:
        return side, side, 3
    height, width = (max(4, 4 * round(side * aspect**power / 4)) for power in (-0.5, 0.5))
    return height, width, 3


class FlatImage(InputKind):
    """A row is (height, width, channels)."""

    name = "image"
    thumbnail_width = 1

    @staticmethod
    def has_shape(shape: Sequence[int | None]) -> bool:
        return len(shape) < 4

    def new_decoding(self, asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
        return Decoding(shape_for_files(asked, paths), revision=REVISION)

    def read(self, path: PathLike, decoding: Decoding) -> Small:
        return small_frames(path, decoding, several=False)

    def stacked(self, frames: Store, lengths: Sequence[int]) -> Store:
        return frames

    def in_memory(self, images: Images) -> Images:
        return np.asarray(images)

    def rows_at_once(self, images: int) -> int:
        return images
