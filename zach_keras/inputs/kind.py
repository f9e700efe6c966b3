"""The slots that each kind of input fills."""

import abc
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..decoding.files import Small
from ..decoding.pixels import Pixels
from ..decoding.resize import resize
from ..decoding.rule import Area, Decoding, Shape
from ..errors import InputError
from ..files import PathLike
from .stores import Images, Stacks, Store, batches, for_random_access, on_disk


class Parts(NamedTuple):
    """Pieces of some rows, such as the images of cases, and the row that each belongs to."""

    images: Images
    owners: np.ndarray

    def mostly(self, flags: np.ndarray) -> np.ndarray:
        """Return, for each row, whether over half of its pieces are flagged."""
        return 2 * np.bincount(self.owners, flags) > np.bincount(self.owners)


class InputKind(abc.ABC):
    """All that depends on what one row of data is, short of Keras and of drawing.

    What does need those is registered under the kind's name, in a table of the layer that has it:
    `_GATHERERS`, `SIMILAR_PAIRS`, `NETWORKS`, `TRAINING` and `HEAT_FIGURES`. No other code asks
    which kind it has.

    Attributes:
        name: The kind's name in those tables, in messages and for `--input`.
        axes: The number of sides of one of its `parts`.
        thumbnail_width: About how many flat images fit beside one another in a `thumbnail`.
    """

    name: ClassVar[str]
    axes: ClassVar[int] = 2
    thumbnail_width: ClassVar[int] = 3

    @staticmethod
    @abc.abstractmethod
    def has_shape(shape: Sequence[int | None]) -> bool:
        """Return whether a row of this shape is of this kind."""

    def require(self, supported: Collection[str], user: str, advice: str = "") -> None:
        """Refuse this kind on behalf of a model or a command that takes only the named kinds."""
        if self.name not in supported:
            raise InputError(f"{user} cannot take {self.name}s. {advice}".strip())

    @abc.abstractmethod
    def new_decoding(self, asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
        """Choose a new model's rule from some files. Its channels and window are set later."""

    @abc.abstractmethod
    def read(self, path: PathLike, decoding: Decoding) -> Small:
        """Read one file at the model's size, or raise `BadImage` if it cannot be used."""

    def stacked(self, frames: Store, lengths: Sequence[int]) -> Store:
        """Make a row for each file from the frames that `read` gave."""
        return Stacks.of_lengths(frames, lengths, ragged=False)

    def with_channel_axis(self, array: np.ndarray) -> np.ndarray:
        """Add the axis of channels to a user's grey array, if its shape could mislead without."""
        return array

    def accepted(self, images: Images) -> Images:
        """Convert an array to rows of this kind, if it can stand for them."""
        return images

    def in_memory(self, images: Images) -> Images:
        """Make rows quick to read in any order. Rows that can be large stay on disk."""
        return for_random_access(images)

    def rows_at_once(self, images: int) -> int:
        """Return how many rows to work on together, where so many flat images would do."""
        return 1

    def part_shape(self, shape: Sequence[Any]) -> tuple[Any, ...]:
        """Return the shape of one of the `parts` of a row of this shape."""
        return tuple(shape[-1 - self.axes :])

    def at_side(self, shape: Sequence[int], side: int) -> tuple[int, ...]:
        """Return the shape of a row that is resized to one side."""
        return (*shape[: -1 - self.axes], *[side] * self.axes, shape[-1])

    def resized(self, part: np.ndarray, decoding: Decoding) -> np.ndarray:
        """Resize one of the `parts`, of any bit depth, to the size of a decoding."""
        if part.dtype != np.uint8 or (decoding.quirks.shrinks_in_floats and not decoding.square):
            return resize(part, decoding.sides)
        return decoding.shrink(Pixels(part, "array"))

    def facts(self, splits: Sequence[Images]) -> dict[str, str]:
        """Return lines for the summary of a data set."""
        return {}

    def alone(self, parts: np.ndarray) -> np.ndarray:
        """Make each of a batch of `parts` a row of its own."""
        return parts

    def ranked(self, evidence: Callable[[], np.ndarray]) -> list[int]:
        """Order a row's parts by the `evidence` that each gives alone, if it has several."""
        return []

    def fillers(self, parts: np.ndarray) -> np.ndarray:
        """Return which of a batch of `parts` say nothing of the row that they belong to."""
        return np.zeros(len(parts), bool)

    def parts(self, images: Images) -> Parts:
        """Split rows into the units that have one shape, and could be copies of one another."""
        return Parts(images, np.arange(len(images)))

    def pictures(self, images: Images) -> Parts:
        """Return flat images that stand for the rows in statistics, and mirror as the rows do."""
        return self.parts(images)

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        """Draw a row as one flat image, for a person to look at."""
        return row

    def rebuilt(self, images: Images, parts: Images) -> Images:
        """Put the same rows together from changed `parts`."""
        return parts

    def joined(self, first: Images, second: Images) -> Images:
        return on_disk(itertools.chain(batches(first), batches(second)), first.shape[1:])

    def trained_shape(self, images: Images) -> tuple[int, ...]:
        """Return the shape of a row in a training batch."""
        return tuple(images.shape[1:])

    def batch_size(self, images: Images, asked: int) -> int:
        """Return the rows in a training step, where a recipe asks for so many images."""
        return asked

    def reader(self, images: Images) -> Callable[[np.ndarray, Sequence[int]], np.ndarray]:
        """Return a function from rows and a seed to a batch of `trained_shape`."""
        return lambda rows, seed: images[rows]
