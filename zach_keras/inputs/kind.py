"""The slots that each kind of input fills."""

import abc
import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from ..decoding.files import Small
from ..decoding.pixels import Pixels
from ..decoding.resize import resize
from ..decoding.rule import Area, Decoding, Shape
from ..files import PathLike
from .stores import Images, Stacks, Store, batches, on_disk


class Parts(NamedTuple):
    """Pieces of some rows, and the row that each belongs to."""

    images: Images
    owners: np.ndarray

    def mostly(self, flags: np.ndarray) -> np.ndarray:
        """For each row, whether over half of its pieces are flagged."""
        return 2 * np.bincount(self.owners, flags) > np.bincount(self.owners)


class InputKind(abc.ABC):
    """All that depends on what one row of data is, short of Keras and of drawing.

    Its name is its key in the tables of stems, augmentations and heat maps' figures.

    Attributes:
        is_flat: A row is one picture, which can be cropped, trimmed or sent as one file.
        joins_files: A row is any number of images, so that rows differ in shape.
        axes: The number of sides of one of its `parts`.
    """

    name: ClassVar[str]
    is_flat: ClassVar[bool] = False
    joins_files: ClassVar[bool] = False
    axes: ClassVar[int] = 2

    @staticmethod
    @abc.abstractmethod
    def has_shape(shape: Sequence[int | None]) -> bool:
        """Whether a row of this shape is of this kind."""

    @abc.abstractmethod
    def new_decoding(self, asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
        """For a new model of files such as these. Their channels and window are not known yet."""

    @abc.abstractmethod
    def read(self, path: PathLike, decoding: Decoding) -> Small:
        """Raises `BadImage` for a file that cannot be used."""

    def stacked(self, frames: Store, lengths: Sequence[int]) -> Store:
        """A row a file, from the frames that `read` gave."""
        return Stacks.of_lengths(frames, lengths, ragged=self.joins_files)

    def accepted(self, images: Images) -> Images:
        """An array as rows of this kind, if it can stand for them."""
        return images

    def at_side(self, shape: Sequence[int], side: int) -> tuple[int, ...]:
        """The shape of a row that is resized to one side."""
        return (*shape[: -1 - self.axes], *[side] * self.axes, shape[-1])

    def resized(self, part: np.ndarray, decoding: Decoding) -> np.ndarray:
        """One of `parts`, of any depth, at the size of a decoding."""
        if part.dtype != np.uint8 or (decoding.quirks.shrinks_in_floats and not decoding.square):
            return resize(part, decoding.sides)
        return decoding.shrink(Pixels(part, "array"))

    def facts(self, splits: Sequence[Images]) -> dict[str, str]:
        """Lines for the summary of a data set."""
        return {}

    def alone(self, parts: np.ndarray) -> np.ndarray:
        """A batch of `parts`, each as a row of its own."""
        return parts

    def parts(self, images: Images) -> Parts:
        """The units that have one shape, and that could be copies of one another."""
        return Parts(images, np.arange(len(images)))

    def pictures(self, images: Images) -> Parts:
        """Flat images that stand for the rows in statistics. Mirroring a row mirrors its own."""
        return self.parts(images)

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        """One flat image, for a person to look at."""
        return row

    def rebuilt(self, images: Images, parts: Images) -> Images:
        """The same rows, from changed `parts`."""
        return parts

    def joined(self, first: Images, second: Images) -> Images:
        return on_disk(itertools.chain(batches(first), batches(second)), first.shape[1:])

    def trained_shape(self, images: Images) -> tuple[int, ...]:
        """Of a row in a training batch."""
        return tuple(images.shape[1:])

    def batch_size(self, images: Images, asked: int) -> int:
        """Rows in a training step, where a recipe asks for so many images."""
        return asked

    def reader(self, images: Images) -> Callable[[np.ndarray, Sequence[int]], np.ndarray]:
        """From rows and a seed to a batch of `trained_shape`."""
        return lambda rows, seed: images[rows]
