"""The rule that turns images into a model's input, and what shows that an image does not fit it."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np

from ...errors import WARNING, InputError, counted, listed
from ..kinds import CASE, VOLUME, InputKind, as_cases, kind_in, kind_of, parts_of, pictures_of
from ..stores import Images, batches, on_disk
from .intensity import Window
from .pixels import Pixels
from .resize import resize, resize_volume, shrink, to_bytes, with_channels

REVISION = 2
"""1 shrinks in float32. 2 shrinks 8-bit images in bytes, and hides DICOM's padding."""

MANY = 0.2
"""Above this share, odd images undermine a score. A few are flagged among any."""
_FLAT = 2
_FAR_SPREAD = 3
_FAR_MEAN = 32


@dataclasses.dataclass(frozen=True)
class Shape:
    """A new model's size, and its channels if they are fixed. Files decide the rest.

    `shape` is (height, width), or the whole shape of a row; see `kinds`.
    """

    shape: tuple[int, ...]

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-3:-1] if self.shape[2:] else self.shape


@dataclasses.dataclass(frozen=True)
class Area:
    """Files shrink to about `side` x `side` pixels in all, and keep their shape. Arrays stay."""

    side: int


class Levels(TypedDict):
    """The lowest and the highest, over training images, of an image's mean and its deviation."""

    mean: list[float]
    spread: list[float]


@dataclasses.dataclass(frozen=True)
class Decoding:
    """How files become a model's input. It is stored with the model, and never changes for it.

    Attributes:
        shape: Of a row; see `kinds`.
        window: The values of deep images that become 0 and 255. None gives each its own.
        revision: See `REVISION`.
        square: Keep the central square of an image, instead of stretching all of it.
        deep: Whether the training files had more than 8 bits; None if mixed or unknown.
        spacing: Of a volume's voxels along each axis, in millimetres. None stretches it to fit.
        case_by: What joined the training images into cases; see `Reading`.
    """

    shape: tuple[int, ...]
    window: Window | None = None
    revision: int = 1
    square: bool = False
    deep: bool | None = None
    spacing: tuple[float, ...] | None = None
    case_by: str | None = None

    @property
    def kind(self) -> InputKind:
        return kind_of(self.shape)

    @property
    def sides(self) -> tuple[int, ...]:
        """The height and the width of an image or a slice."""
        return self.shape[-3:-1]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any] | None, shape: Sequence[int]) -> "Decoding":
        fields = {**(stored or {}), "shape": tuple(shape)}
        if fields.get("revision", 1) > REVISION:
            raise InputError("This model reads images by a newer rule. Upgrade zach-keras.")
        if window := fields.get("window"):
            fields = {"deep": True, **fields, "window": tuple(window)}
        fields["spacing"] = tuple(fields.get("spacing") or ()) or None
        return cls(**fields)

    def as_dict(self) -> dict[str, Any]:
        lists = {"shape": list(self.shape), "window": self.window and list(self.window)}
        own = {"spacing": self.spacing and list(self.spacing), "case_by": self.case_by}
        fields = {k: v for k, v in dataclasses.asdict(self).items() if k not in own}
        return fields | lists | {name: value for name, value in own.items() if value}

    def same_pixels(self, other: "Decoding") -> bool:
        """Whether both make the same image of any file."""
        return dataclasses.replace(self, case_by=other.case_by) == other

    def at(self, shape: Sequence[int]) -> "Decoding":
        """The same rule at another shape. A volume keeps its field of view."""
        steps = zip(self.spacing or (), self.shape, shape, strict=False)
        spacing = tuple(step * old / new for step, old, new in steps) or None
        return dataclasses.replace(self, shape=tuple(shape), spacing=spacing)

    def shrink(self, pixels: Pixels) -> np.ndarray:
        return shrink(pixels, self.sides, self.revision > 1, self.square)

    def conform(self, images: Images) -> Images:
        """8-bit images at this shape, treated as files of them would be."""
        if tuple(images.shape[1:]) == self.shape:
            return images
        if self.kind is CASE and kind_in(images) is VOLUME:
            return self.conform(as_cases(images))
        if (kind := kind_in(images)) is not self.kind:
            raise InputError(f"The model takes {self.kind.name}s, and these are {kind.name}s.")
        channels = self.shape[-1]
        if images.shape[-1] != channels and {images.shape[-1], channels} != {1, 3}:
            raise InputError(f"The images have {images.shape[-1]} channels, not {channels}.")

        def convert(batch: np.ndarray) -> np.ndarray:
            if kind is VOLUME:
                batch = np.stack([resize_volume(volume, self.shape[:3]) for volume in batch])
            elif self.revision == 1 and not self.square:
                batch = resize(batch, self.sides)
            else:
                batch = np.stack([self.shrink(Pixels(image, "array")) for image in batch])
            return with_channels(to_bytes(batch), channels)

        parts = map(convert, batches(parts_of(images).images, 1 if kind is VOLUME else 64))
        return kind.rebuilt(images, on_disk(parts, tuple(filter(None, self.shape))))


def conform(images: Images, shape: Sequence[int]) -> Images:
    """Arrays at another shape."""
    return Decoding(tuple(shape)).conform(images)


def _measured(images: Images) -> np.ndarray:
    """The mean and the deviation of each image."""
    rows = (batch.reshape(len(batch), -1).astype("float32") for batch in batches(images, 64))
    return np.concatenate([np.c_[row.mean(axis=1), row.std(axis=1)] for row in rows])


def levels_of(images: Images) -> Levels:
    measured = _measured(pictures_of(images).images)
    mean, spread = np.percentile(measured, [1, 99], axis=0).T.astype(float).round(1)
    return {"mean": mean.tolist(), "spread": spread.tolist()}


def is_flat(images: np.ndarray) -> np.ndarray:
    """For each uint8 image, whether it is all one colour."""
    rows = images.reshape(len(images), images.shape[1], -1)
    flat = np.ptp(rows, axis=1).max(axis=1) <= _FLAT
    flat[flat] = np.ptp(images[flat, 0], axis=1).max(axis=1) <= _FLAT
    return flat


def flat_rows(images: Images) -> np.ndarray:
    parts = parts_of(images)
    flat = (is_flat(b.reshape(len(b), -1, *b.shape[-2:])) for b in batches(parts.images))
    return np.flatnonzero(parts.mostly(np.concatenate(list(flat))))


def flat_note(names: Sequence[object]) -> list[str]:
    heading = (
        f"All one colour once decoded, so nothing can be seen: {counted(len(names), 'image')}."
    )
    return [listed(heading, names, 10)] if len(names) else []


def range_note(images: Images, names: Sequence[object], trained: Levels | None) -> list[str]:
    """Report images whose brightness or contrast is far from that of all the training images."""
    if trained is None:
        return []
    pictures = pictures_of(images)
    mean, spread = _measured(pictures.images).T
    (darkest, brightest), (dullest, harshest) = trained["mean"], trained["spread"]
    far = (mean < max(darkest - _FAR_MEAN, darkest / _FAR_SPREAD)) | (mean > brightest + _FAR_MEAN)
    far |= (spread < dullest / _FAR_SPREAD) | (spread > harshest * _FAR_SPREAD + 1)
    far = pictures.mostly(far)
    heading = (
        f"{WARNING if far.mean() > MANY else ''}Far from the range of brightness or contrast that "
        f"the model was trained on are {far.sum()} of {counted(len(far), 'image')}: its answers "
        "there are not to be trusted."
    )
    return [listed(heading, list(itertools.compress(names, far)), 10)] if far.any() else []


Size = int | Shape | Area | Decoding | None


def as_size(given: Any) -> Size:
    """From a side, (height, width), a volume's three sides, or text such as "64x192"."""
    if given is None or isinstance(given, Shape | Area | Decoding):
        return given
    sides = list(given) if isinstance(given, tuple | list) else str(given).lower().split("x")
    if len(sides) not in (1, 2, 3) or not all(str(s).strip().isdecimal() and int(s) for s in sides):
        raise InputError(f"The image size must be at least 1, as N or HEIGHTxWIDTH, not {given}.")
    if len(sides) == 3:
        return Shape((*map(int, sides), 1))
    return int(sides[0]) if len(sides) == 1 else Shape(tuple(map(int, sides)))
