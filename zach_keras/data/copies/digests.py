"""Hashes of pixels that mirroring and quarter turns do not change."""

import hashlib
import itertools
from collections.abc import Sequence

import numpy as np

from ...inputs import kind_in, parts_of
from ...inputs.levels import is_flat
from ...inputs.stores import Images, batches

DIGEST = "<u8"


def mirrors(sides: Sequence[int]) -> list[tuple[tuple[int, ...], bool]]:
    """Each way to flip some axes of an image or a volume, and to turn it if it is square."""
    axes = range(len(sides))
    flips = [some for n in range(len(sides) + 1) for some in itertools.combinations(axes, n)]
    return list(itertools.product(flips, (False, True)[: 1 + (sides[-1] == sides[-2])]))


def mirrored(image: np.ndarray, flips: tuple[int, ...], turned: bool) -> np.ndarray:
    """One image or volume, with its channels last."""
    return np.flip(image.swapaxes(-2, -3) if turned else image, flips)


def digests(images: Images) -> np.ndarray:
    """A number for each of `parts_of` these. It is 0 for a blank frame, which many cases have."""
    of_cases, images = kind_in(images).joins_files, parts_of(images).images
    shape = images.shape[1:]
    ways, places = mirrors(shape[:-1]), np.arange(np.prod(shape)).reshape(shape)
    # Of an image's mirrors, the one with the least weighted sum is hashed. The sums are exact.
    key, weights = np.random.RandomState(0).randint(2**16, size=places.size), []
    for way in ways:
        weights.append(np.empty(places.size))
        weights[-1][mirrored(places, *way).ravel()] = key
    table, hashes = np.array(weights).T, []
    for batch in batches(images, max(1, 2**21 // places.size)):
        least = (batch.reshape(len(batch), -1) @ table).argmin(axis=1)
        blank = is_flat(batch) if of_cases else np.zeros(len(batch), bool)
        for image, way, is_blank in zip(batch, least, blank, strict=True):
            pixels = mirrored(image, *ways[way]).tobytes()
            hashes.append(bytes(8) if is_blank else hashlib.blake2b(pixels, digest_size=8).digest())
    return np.frombuffer(b"".join(hashes), DIGEST)
