"""A case: any number of images or frames with one label, in no order."""

from collections.abc import Callable, Sequence
from typing import Any, cast

import numpy as np

from ..decoding.files import Small, small_frames
from ..decoding.pixels import MOST_IMAGES, are_blank
from ..decoding.resize import to_bytes
from ..decoding.rule import REVISION, Area, Decoding, Shape
from ..errors import InputError
from ..files import PathLike
from .image import shape_for_files
from .kind import InputKind, Parts
from .stores import Images, Stacks, Store, on_disk

_SHOWN_IMAGES = 6
_TRAINED_IMAGES = 48


class Case(InputKind):
    """A row is (None, height, width, channels). An all-zero image is padding."""

    name = "case"

    @staticmethod
    def has_shape(shape: Sequence[int | None]) -> bool:
        return len(shape) == 4 and shape[0] is None

    def new_decoding(self, asked: int | Shape | Area | None, paths: Sequence[PathLike]) -> Decoding:
        any_length: Any = None
        return Decoding((any_length, *shape_for_files(asked, paths)), revision=REVISION)

    def read(self, path: PathLike, decoding: Decoding) -> Small:
        return small_frames(path, decoding, several=True)

    def stacked(self, frames: Store, lengths: Sequence[int]) -> Store:
        return Stacks.of_lengths(frames, lengths)

    def with_channel_axis(self, array: np.ndarray) -> np.ndarray:
        """Add a channel axis, so that cases of three grey images are not read as channels first."""
        return array[..., None] if array.ndim == 4 and array.shape[-1] not in (1, 3) else array

    def accepted(self, images: Images) -> Images:
        return as_cases(images) if images.ndim == 5 else images

    def facts(self, splits: Sequence[Images]) -> dict[str, str]:
        lengths = np.concatenate([cast(Stacks, cases).lengths for cases in splits])
        return {"Images a case": " to ".join(map(str, sorted({lengths.min(), lengths.max()})))}

    def alone(self, parts: np.ndarray) -> np.ndarray:
        return parts[:, None]

    def ranked(self, evidence: Callable[[], np.ndarray]) -> list[int]:
        return np.argsort(-evidence(), kind="stable").tolist()

    def fillers(self, parts: np.ndarray) -> np.ndarray:
        """Mark the blank frames.

        Many clips have a blank frame, which does not make them copies of one another.
        """
        return are_blank(parts)

    def parts(self, images: Images) -> Parts:
        cases = cast(Stacks, images)
        return Parts(cases.flattened(), np.repeat(np.arange(len(cases)), cases.lengths))

    def thumbnail(self, row: np.ndarray) -> np.ndarray:
        real = row[_unpadded(row)]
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
        """Choose a length at which nineteen cases in twenty fit whole, up to a limit."""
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
    """Turn rows of equally many images into cases, without their padding."""
    if Case.has_shape(images.shape[1:]):
        return images
    if images.ndim < 5:
        raise InputError(
            "Cases need an array of (cases, images, height, width, channels), or a list of one "
            f"array a case. This has the shape {images.shape}."
        )
    check_case_length(length := images.shape[1])
    members = [row * length + _unpadded(case) for row, case in enumerate(images)]
    return Stacks(on_disk(map(to_bytes, images), images.shape[2:]), members)


def _unpadded(case: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(case.reshape(len(case), -1).any(axis=1))
    return rows if len(rows) else np.arange(1)


def check_case_length(count: int, name: str = "A case") -> None:
    if count > MOST_IMAGES:
        raise InputError(f"{name} has {count:,} images, above the limit of {MOST_IMAGES:,}.")
