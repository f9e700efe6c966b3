"""Recognising the very same image, by a hash. `outlines` and `search` recognise a near copy."""

import contextlib
import hashlib
import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...common import on_all_cores
from ...decoding.itk import voxel_file
from ...decoding.pixels import BadImage
from ...inputs import kind_in, parts_of
from ...inputs.stores import Images, batches
from ..dataset import Split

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
    """Hash each image, frame or volume, so that mirroring and quarter turns make no difference.

    A blank frame, which many cases have, gets 0.
    """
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


def pixel_hashes(images: Images) -> np.ndarray:
    """Hash each image as it lies, without mirrors. Run folders of every format hold these."""
    texts = (hashlib.blake2b(image.tobytes(), digest_size=12).hexdigest() for image in images)
    return np.fromiter(texts, "S24", len(images))


def _file_hash(path: Path) -> str:
    """Hash the ends of a file, or of one file of a series. A detached header has no pixels."""
    with Path(voxel_file(path if path.is_file() else max(path.iterdir()))).open("rb") as file:
        start = file.read(2**16)
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2**20))
        return hashlib.blake2b(start + file.read(), digest_size=8).hexdigest()


def image_ids(split: Split) -> list[str]:
    """Identify each row by its first file, whatever size it is read at, or else by its pixels.

    An id starts with what was hashed. Two ids can be compared only if that is the same.
    """
    with contextlib.suppress(OSError, BadImage):
        if split.files is not None:
            return [f"file:{_file_hash(Path(facts.path))}" for facts in split.files]
    shape = "x".join(map(str, split.images.shape[1:]))
    return [f"pixels {shape}:{text.decode()[:16]}" for text in pixel_hashes(split.images)]
