"""The sizes that can be asked for, and the rule that turns files into a model's input."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..errors import InputError
from .intensity import Window
from .pixels import Pixels
from .quirks import Quirks, quirks_of
from .resize import shrink

REVISION = 4
"""Counts the changes to how files become pixels. Raise it with each, and add to `Quirks`."""


@dataclasses.dataclass(frozen=True)
class Shape:
    """A new model's size, and its channels if they are fixed. Files decide the rest.

    `shape` is (height, width), or the whole shape of a row; see `inputs`.
    """

    shape: tuple[int, ...]

    @property
    def sides(self) -> tuple[int, ...]:
        return self.shape[-3:-1] if self.shape[2:] else self.shape


@dataclasses.dataclass(frozen=True)
class Area:
    """Files shrink to about `side` x `side` pixels in all, and keep their shape. Arrays stay."""

    side: int


@dataclasses.dataclass(frozen=True)
class Decoding:
    """How files become a model's input. It is stored with the model, and never changes for it.

    Attributes:
        shape: The shape of one row of data; see `inputs`.
        window: The values of images of over 8 bits that become 0 and 255. None gives each its own.
        revision: The `REVISION` that the model was trained under.
        square: Keep the central square of an image, instead of stretching all of it.
        high_bit_depth: Whether the training files had more than 8 bits; None if mixed or unknown.
        spacing: The size of a volume's voxels, in millimetres. None stretches it to fit.
        case_by: What joined the training images into cases; see `Reading`.
        sequences: The names of a volume's channels, if each is a scan of its own.
        unoriented: The training scans did not say which way they lie.
        mask_column: The column of the masks that files are cropped to.
        stains: The names of a flat image's channels, if its file names them.
    """

    shape: tuple[int, ...]
    window: Window | None = None
    revision: int = 1
    square: bool = False
    high_bit_depth: bool | None = None
    spacing: tuple[float, ...] | None = None
    case_by: str | None = None
    sequences: tuple[str, ...] = ()
    unoriented: bool = False
    mask_column: str | None = None
    stains: tuple[str, ...] = ()

    @property
    def quirks(self) -> Quirks:
        return quirks_of(self.revision)

    @property
    def sides(self) -> tuple[int, ...]:
        """The height and the width of an image or a slice."""
        return self.shape[-3:-1]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Decoding":
        if stored.get("revision", 1) > REVISION:
            raise InputError("This model reads images by a newer rule. Upgrade zach-keras.")
        fields: dict[str, Any] = {k: tuple(v) if type(v) is list else v for k, v in stored.items()}
        high_bit_depth = fields.pop("deep", True if fields.get("window") else None)
        return cls(**fields, high_bit_depth=high_bit_depth)

    def as_dict(self) -> dict[str, Any]:
        """Return the rule as JSON. Exports and their clients know `high_bit_depth` as "deep"."""
        fields = {k: list(v) if type(v) is tuple else v for k, v in vars(self).items()}
        fields["deep"] = fields.pop("high_bit_depth")
        return {k: v for k, v in fields.items() if v or k in ("shape", "window", "square", "deep")}

    def replace(self, **changes: Any) -> "Decoding":
        return dataclasses.replace(self, **changes)

    def same_pixels(self, other: "Decoding") -> bool:
        """Return whether both rules make the same image of any file."""
        return dataclasses.replace(self, case_by=other.case_by) == other

    def at(self, shape: Sequence[int]) -> "Decoding":
        """Return the same rule at another shape. A volume keeps its field of view."""
        steps = zip(self.spacing or (), self.shape, shape, strict=False)
        spacing = tuple(step * old / new for step, old, new in steps) or None
        return dataclasses.replace(self, shape=tuple(shape), spacing=spacing)

    def shrink(self, pixels: Pixels) -> np.ndarray:
        return shrink(pixels, self.sides, not self.quirks.shrinks_in_floats, self.square)


Size = int | Shape | Area | Decoding | None


def as_size(given: Any) -> Size:
    """Parse a side, (height, width), a volume's three sides, or text such as "64x192"."""
    if given is None or isinstance(given, Shape | Area | Decoding):
        return given
    sides = list(given) if isinstance(given, tuple | list) else str(given).lower().split("x")
    if len(sides) not in (1, 2, 3) or not all(str(s).strip().isdecimal() and int(s) for s in sides):
        raise InputError(f"The image size must be at least 1, as N or HEIGHTxWIDTH, not {given}.")
    if len(sides) == 3:
        return Shape((*map(int, sides), 1))
    return int(sides[0]) if len(sides) == 1 else Shape(tuple(map(int, sides)))


USUAL_SIDE = 112
"""The side of the `Area` at which the default model reads files."""
