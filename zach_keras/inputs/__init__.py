"""What one prediction is made for: a file a kind. A row's shape says which kind it is."""

from collections.abc import Sequence

import numpy as np

from ..decoding.resize import to_bytes, with_channels
from ..decoding.rule import Decoding
from ..errors import InputError
from .case import Case
from .image import FlatImage
from .kind import InputKind, Parts
from .stores import Images, batches, on_disk
from .volume import Volume

IMAGE, CASE, VOLUME = FlatImage(), Case(), Volume()
KINDS: dict[str, InputKind] = {kind.name: kind for kind in (IMAGE, CASE, VOLUME)}


def kind_of(shape: Sequence[int | None]) -> InputKind:
    """Tell the kind from the shape of one row, or of a model's input."""
    return next(kind for kind in KINDS.values() if kind.has_shape(shape))


def kind_in(images: Images) -> InputKind:
    return kind_of(images.shape[1:])


def pictures_of(images: Images) -> Parts:
    return kind_in(images).pictures(images)


def parts_of(images: Images) -> Parts:
    return kind_in(images).parts(images)


def conform(images: Images, decoding: Decoding) -> Images:
    """Bring 8-bit images to a decoding's shape, as files of them would be brought."""
    if tuple(images.shape[1:]) == decoding.shape:
        return images
    kind, channels = kind_of(decoding.shape), decoding.shape[-1]
    images = kind.accepted(images)
    given = kind_in(images)
    if given is not kind:
        raise InputError(f"The model takes {kind.name}s, and these are {given.name}s.")
    if images.shape[-1] != channels and {images.shape[-1], channels} != {1, 3}:
        raise InputError(f"The images have {images.shape[-1]} channels, not {channels}.")
    if tuple(images.shape[1:]) == decoding.shape:
        return images

    def convert(parts: np.ndarray) -> np.ndarray:
        resized = [to_bytes(kind.resized(part, decoding)) for part in parts]
        return with_channels(np.stack(resized), channels)

    converted = map(convert, batches(kind.parts(images).images))
    return kind.rebuilt(images, on_disk(converted, tuple(filter(None, decoding.shape))))
