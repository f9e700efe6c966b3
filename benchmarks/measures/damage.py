"""What happens to image files on their way through a clinic. It is done at each file's own size."""

import string
from collections.abc import Callable, Iterator

import numpy as np
from PIL import Image, ImageDraw, ImageFont

import zach_keras as zk
from zach_keras.decoding.resize import to_bytes
from zach_keras.decoding.rule import Decoding
from zach_keras.evaluation.corruptions import CORRUPTIONS, Random
from zach_keras.inputs import conform

Damage = Callable[[np.ndarray, Random], np.ndarray]


def _corruption(name: str, strength: float) -> Damage:
    return lambda image, random: CORRUPTIONS[name].change(image, strength, random)


_blur = _corruption("blur", 0.006)


def _sharpening(image: np.ndarray, random: Random) -> np.ndarray:
    return image + 1.5 * (image - _blur(image, random))


def _gamma(image: np.ndarray, random: Random) -> np.ndarray:
    return 255 * (image / 255) ** random.choice([0.7, 1.4])


def _tint(image: np.ndarray, random: Random) -> np.ndarray:
    return image * random.permutation([0.92, 1.0, 1.08]) if image.shape[-1] == 3 else image


def _text(image: np.ndarray, random: Random) -> np.ndarray:
    height, width = image.shape[:2]
    ink, font = Image.new("L", (width, height)), ImageFont.load_default(max(6, height // 16))
    for top in (0.02, 0.9):
        words = "".join(random.choice(list(string.ascii_uppercase + string.digits), 10))
        ImageDraw.Draw(ink).text((random.uniform(0, 0.5) * width, top * height), words, 255, font)
    return image + (255 - image) * (np.asarray(ink)[..., None] / 255)


def _frame(image: np.ndarray, random: Random) -> np.ndarray:
    return np.pad(image, [*((round(0.1 * side),) * 2 for side in image.shape[:2]), (0, 0)])


DAMAGE: dict[str, Damage] = {
    "grain": _corruption("noise", 12),
    "blur": _blur,
    "sharpening": _sharpening,
    "jpeg": _corruption("jpeg", 30),
    "gamma": _gamma,
    "tint": _tint,
    "text": _text,
    "frame": _frame,
}


def damaged(image: np.ndarray, name: str, seed: int) -> np.ndarray:
    """Damage one 8-bit image (height, width, channels) in the named way."""
    return to_bytes(DAMAGE[name](image.astype("float32"), Random(seed)))


def each_damage(split: zk.Split, rule: Decoding) -> Iterator[tuple[str, np.ndarray]]:
    """Yield a split's 8-bit files under each kind of damage, at a model's size."""
    mode = "RGB" if rule.shape[-1] == 3 else "L"
    paths = (facts.path for facts in np.asarray(split.files))
    images = [np.atleast_3d(np.asarray(Image.open(path).convert(mode))) for path in paths]
    for name in DAMAGE:
        spoilt = (damaged(image, name, seed)[None] for seed, image in enumerate(images))
        yield name, np.concatenate([conform(image, rule)[:] for image in spoilt])
