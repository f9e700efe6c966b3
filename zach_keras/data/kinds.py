"""What one row of data is: an image, a case of several images, or a volume.

A row's shape says which: (height, width, channels), (None, height, width, channels) or (depth,
height, width, channels). A model's input has the same shape.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple, cast

import numpy as np

from ..errors import InputError
from .decoding.resize import resize, to_bytes
from .stores import Images, Stacks, batches, on_disk

MOST_IMAGES = 4096
"""In a case."""

MOST_VOXELS = 2**30
"""In a volume, before it is resampled: 4,096 slices of 512 x 512."""

_SHOWN_IMAGES = 6
_TRAINED_IMAGES = 48


class Parts(NamedTuple):
    """Pieces of some rows, and the row that each belongs to."""

    images: Images
    owners: np.ndarray

    def mostly(self, flags: np.ndarray) -> np.ndarray:
        """For each row, whether over half of its pieces are flagged."""
        return 2 * np.bincount(self.owners, flags) > np.bincount(self.owners)


class InputKind:
    """One flat image a row. The other kinds override what differs."""

    name: ClassVar[str] = "image"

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


class Case(InputKind):
    """Any number of images, in no order. An all-zero image is padding."""

    name = "case"

    def parts(self, images: Images) -> Parts:
        cases = cast(Stacks, images)
        return Parts(cases.flattened(), np.repeat(np.arange(len(cases)), cases.lengths))

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        real = row[_real(row)]
        shown = np.unique(np.linspace(0, len(real) - 1, _SHOWN_IMAGES).astype(int))
        columns = min(3, len(shown))
        tiles = [*real[shown], *[np.zeros_like(row[0])] * (-len(shown) % columns)]
        return np.vstack([np.hstack(tiles[n : n + columns]) for n in range(0, len(tiles), columns)])

    def rebuilt(self, images: Images, parts: Images) -> Images:
        return Stacks.of_lengths(parts, np.bincount(self.parts(images).owners).tolist())

    def joined(self, first: Images, second: Images) -> Images:
        both = self.parts(first), self.parts(second)
        lengths = [length for parts in both for length in np.bincount(parts.owners)]
        return Stacks.of_lengths(super().joined(both[0].images, both[1].images), lengths)

    def trained_shape(self, images: Images) -> tuple[int, ...]:
        """Nineteen cases in twenty fit whole, up to a limit."""
        usual = np.quantile(cast(Stacks, images).lengths, 0.95, method="higher")
        return (min(int(usual), _TRAINED_IMAGES), *images.shape[2:])

    def batch_size(self, images: Images, asked: int) -> int:
        return min(asked, max(4, 4 * asked // self.trained_shape(images)[0]))

    def reader(self, images: Images) -> Callable[[np.ndarray, Sequence[int]], np.ndarray]:
        """A short case repeats its images, since padding would enter batch norm's statistics."""
        cases, shape = cast(Stacks, images), self.trained_shape(images)

        def read(rows: np.ndarray, seed: Sequence[int]) -> np.ndarray:
            random = np.random.RandomState(seed)
            drawn = [np.resize(random.permutation(cases.members[row]), shape[0]) for row in rows]
            return cases.images[np.concatenate(drawn)].reshape(-1, *shape)

        return read


def as_cases(images: Images) -> Images:
    """Rows of equally many images as cases, without their padding."""
    if kind_in(images) is CASE:
        return images
    if images.ndim < 5:
        raise InputError(
            "Cases need an array of (cases, images, height, width, channels), or a list of one "
            f"array a case. This has the shape {images.shape}."
        )
    check_case_length(length := images.shape[1])
    members = [row * length + _real(case) for row, case in enumerate(images)]
    return Stacks(on_disk(images, images.shape[2:]), members)


def _real(case: np.ndarray) -> np.ndarray:
    found = np.flatnonzero(case.reshape(len(case), -1).any(axis=1))
    return found if len(found) else np.arange(1)


def check_case_length(count: int, name: str = "A case") -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{name} has {count:,} images, above the limit of {MOST_IMAGES:,}.")


class Volume(InputKind):
    """Slices from the feet up, each with the front on top and the patient's right at the left."""

    name = "volume"

    def pictures(self, images: Images) -> Parts:
        means = (to_bytes(batch.mean(axis=1, dtype="float32")) for batch in batches(images))
        return Parts(on_disk(means, images.shape[2:]), np.arange(len(images)))

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        """The three central slices, at one height."""
        height, cuts = max(row.shape[:3]), slices_through(row, [n // 2 for n in row.shape[:3]])
        sizes = ((height, max(1, height * cut.shape[1] // cut.shape[0])) for cut in cuts)
        return np.hstack(list(map(to_bytes, map(resize, cuts, sizes))))

    def batch_size(self, images: Images, asked: int) -> int:
        return max(1, asked // 2)


def slices_through(volume: np.ndarray, point: Sequence[int]) -> list[np.ndarray]:
    """Axial, coronal and sagittal, with the head at the top."""
    return [volume[point[0]], volume[::-1, point[1]], volume[::-1, :, point[2]]]


IMAGE, CASE, VOLUME = InputKind(), Case(), Volume()
KINDS = {kind.name: kind for kind in (IMAGE, CASE, VOLUME)}


def kind_of(shape: Sequence[int | None]) -> InputKind:
    """From the shape of one row."""
    return IMAGE if len(shape) < 4 else CASE if shape[0] is None else VOLUME


def kind_in(images: Images) -> InputKind:
    return kind_of(images.shape[1:])


def pictures_of(images: Images) -> Parts:
    return kind_in(images).pictures(images)


def parts_of(images: Images) -> Parts:
    return kind_in(images).parts(images)
