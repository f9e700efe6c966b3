"""Hashes of pixels that mirroring and quarter turns do not change."""

import hashlib
import itertools
from collections.abc import Sequence

import numpy as np

from ...common import on_all_cores
from ...inputs import kind_in, parts_of
from ...inputs.stores import Images, batches

DIGEST = "<u8"


def mirrors(sides: Sequence[int]) -> list[tuple[tuple[int, ...], bool]]:
    """List each way to flip some axes of an image or a volume, and to turn it if it is square."""
    axes = range(len(sides))
    flips = [some for n in range(len(sides) + 1) for some in itertools.combinations(axes, n)]
    return list(itertools.product(flips, (False, True)[: 1 + (sides[-1] == sides[-2])]))


def mirrored(image: np.ndarray, flips: tuple[int, ...], turned: bool) -> np.ndarray:
    """Flip and turn one image or volume, whose channels are last."""
    return np.flip(image.swapaxes(-2, -3) if turned else image, flips)


def digests(images: Images) -> np.ndarray:
    """Hash each image, frame or volume. A blank frame, which many cases have, gets 0."""
    kind, images = kind_in(images), parts_of(images).images
    shape = images.shape[1:]
    ways, places = mirrors(shape[:-1]), np.arange(np.prod(shape)).reshape(shape)
    # Of an image's mirrors, the one with the least weighted sum is hashed. The sums are exact.
    key, weights = np.random.RandomState(0).randint(2**16, size=places.size), []
    for way in ways:
        weights.append(np.empty(places.size))
        weights[-1][mirrored(places, *way).ravel()] = key
    table = np.array(weights).T

    def hashed(batch: np.ndarray) -> bytes:
        least = (batch.reshape(len(batch), -1) @ table).argmin(axis=1)
        blank = kind.fillers(batch)
        pixels = (mirrored(image, *ways[way]) for image, way in zip(batch, least, strict=True))
        return b"".join(
            bytes(8) if is_blank else hashlib.blake2b(image.tobytes(), digest_size=8).digest()
            for image, is_blank in zip(pixels, blank, strict=True)
        )

    hashes = on_all_cores(hashed, batches(images, max(1, 2**20 // places.size)))
    return np.frombuffer(b"".join(hashes), DIGEST)
