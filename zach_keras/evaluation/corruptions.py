"""Ways in which images get worse, each at three strengths, applied at a model's own size."""

import io
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from ..decoding.resize import to_bytes
from ..inputs import kind_in
from ..inputs.stores import Images, on_disk

CLEAN = "clean"

Random = np.random.RandomState


def _noise(image: np.ndarray, deviation: float, random: Random) -> np.ndarray:
    return image + deviation * random.standard_normal(image.shape)


def _blur(image: np.ndarray, share: float, random: Random) -> np.ndarray:
    return gaussian_filter(image, share * min(image.shape[-3:-1]), axes=(-3, -2))


def _brightness(image: np.ndarray, levels: float, random: Random) -> np.ndarray:
    return image + levels * random.choice([-1, 1])


def _contrast(image: np.ndarray, factor: float, random: Random) -> np.ndarray:
    return image.mean() + factor * (image - image.mean())


def _jpeg(image: np.ndarray, quality: float, random: Random) -> np.ndarray:
    if image.ndim > 3:
        return np.array([_jpeg(flat, quality, random) for flat in image])
    if image.shape[-1] != 3:
        planes = to_bytes(image).transpose(2, 0, 1)
        return np.stack([_saved(plane, int(quality)) for plane in planes], axis=-1)
    return _saved(to_bytes(image), int(quality))


def _saved(pixels: np.ndarray, quality: int) -> np.ndarray:
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "JPEG", quality=quality)
    return np.asarray(Image.open(buffer))


def _cutout(image: np.ndarray, share: float, random: Random) -> np.ndarray:
    sizes = [(side, max(1, round(share * side))) for side in image.shape[:-1]]
    starts = [(random.randint(side - size + 1), size) for side, size in sizes]
    image[tuple(slice(start, start + size) for start, size in starts)] = 0
    return image


class Corruption(NamedTuple):
    change: Callable[[np.ndarray, float, Random], np.ndarray]
    strengths: tuple[float, float, float]
    wording: str


CORRUPTIONS = {
    "noise": Corruption(_noise, (5, 12, 25), "Gaussian, with a deviation of {:g} levels"),
    "blur": Corruption(_blur, (0.015, 0.03, 0.06), "Gaussian, over {:.1%} of the side"),
    "brightness": Corruption(_brightness, (15, 35, 65), "up or down by {:g} levels"),
    "contrast": Corruption(_contrast, (0.75, 0.5, 0.3), "times {:g}"),
    "jpeg": Corruption(_jpeg, (60, 30, 10), "at quality {:g}"),
    "cutout": Corruption(_cutout, (0.2, 0.35, 0.5), "a black box, {:.0%} of each side"),
}


def corrupted(images: Images, name: str, severity: int) -> Images:
    """Damage images at a severity of 1, 2 or 3. The same images always get the same damage."""
    change, strengths, _ = CORRUPTIONS[name]
    kind, random = kind_in(images), Random(0)
    parts = kind.parts(images).images
    changed = (change(part.astype("float32"), strengths[severity - 1], random) for part in parts)
    return kind.rebuilt(images, on_disk((to_bytes(one)[None] for one in changed), parts.shape[1:]))


def each_corruption(images: Images) -> Iterator[tuple[str, int, Images]]:
    for name in CORRUPTIONS:
        for severity in (1, 2, 3):
            yield name, severity, corrupted(images, name, severity)
