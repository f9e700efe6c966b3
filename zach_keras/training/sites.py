"""Making part of a batch look as if another site had taken it.

An image is handled as rows of interleaved channels: a last axis of three is too short to vectorise.
"""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from ..common import Tensor, tf
from .compiled import compiled

_TAPS = np.arange(-2, 3, dtype="float32")
_BLACK_LEVEL = 4.0
"""Added before the logarithm, so that black has a finite optical density."""

_WHITE = 255 + _BLACK_LEVEL


@dataclasses.dataclass(frozen=True)
class SiteChange:
    """How images differ between sites. Each change has its own chance, among the changed images.

    Attributes:
        share: The share of each batch that is changed. The rest keeps the model good at home.
        magnification: The least and the most by which an image is enlarged.
        stain: Scales the mixing of optical densities, which covers stain, gamma and tint.
        blur: The largest deviation of a Gaussian, in pixels. As many images are sharpened.
        grain: The largest deviation of noise, in levels.
        box: The longest side of a black, white or speckled box, as a share of the image's.
        frame: The widest black or white frame, as a share of the side.
    """

    share: float = 0.5
    magnification: tuple[float, float] = (0.8, 2.2)
    stain: float = 1.0
    blur: float = 1.3
    grain: float = 20.0
    box: float = 0.4
    frame: float = 0.12

    def kinds(self) -> list[str]:
        """List the names of the changes that are made."""
        idle = (0, (1, 1))
        return [k for k, v in dataclasses.asdict(self).items() if k != "share" and v not in idle]

    def _count(self, images: Tensor) -> Tensor:
        return tf.cast(tf.cast(tf.shape(images)[0], "float32") * self.share, "int32")

    def scales(self, images: Tensor, seed: Tensor) -> Tensor:
        """Draw how much to magnify each image. The caller magnifies them while it moves them."""
        total, (least, most) = tf.shape(images)[0], map(math.log, self.magnification)
        chance, amount = tf.unstack(tf.random.stateless_uniform((2, total), seed), 2)
        is_magnified = (tf.range(total) < self._count(images)) & (chance < 0.7)
        return tf.where(is_magnified, tf.exp(least + (most - least) * amount), 1.0)

    def __call__(self, images: Tensor, scales: Tensor, seed: Tensor) -> Tensor:
        """Change the first images of a float32 batch, which have been magnified by `scales`."""
        count, (height, width, channels) = self._count(images), images.shape[1:]
        draws = tf.random.stateless_uniform((count, 16 + channels * (channels + 1)), seed)
        specks = tf.random.stateless_normal(images.shape[1:], seed + 1)
        noise = tf.reshape(specks, (height, -1)), tf.repeat(specks[..., 0], channels, axis=1)
        rows = tf.reshape(images[:count], (-1, height, width * channels))
        look = compiled(_look)(self, draws, scales[:count], (height, width, channels))
        rows = compiled(densities)(filtered(rows, look.taps, channels))
        rows = compiled(_finished)(compiled(restained)(rows, look.matrix, look.offset), look, noise)
        changed = tf.reshape(rows, (-1, height, width, channels))
        return tf.ensure_shape(tf.concat([changed, images[count:]], axis=0), images.shape)


class _Patch(NamedTuple):
    """Which lines and which columns of each image are inked, and at what level."""

    down: Tensor
    across: Tensor
    ink: Tensor


class _Look(NamedTuple):
    """The random choices for each image. XLA would otherwise work them out for every pixel."""

    taps: Tensor
    matrix: Tensor
    offset: Tensor
    grain: Tensor
    coloured_grain: Tensor
    box: _Patch
    solid_box: Tensor
    frame: _Patch


def _happens(draws: Tensor, chance: float) -> Tensor:
    return tf.cast(draws < chance, "float32")


def _look(change: SiteChange, draws: Tensor, scales: Tensor, shape: tuple[int, int, int]) -> _Look:
    focus, stain, marks, mixing = tf.split(draws, [2, 1, 13, -1], axis=1)
    grainy, grain, colour, boxed, y, x, tall, wide, ink, framed, top, left, white = tf.unstack(
        marks[..., None, None], axis=1
    )
    down, across = ((np.arange(side, dtype="float32") + 0.5) / side for side in shape[:2])
    down, across = down[:, None], across.repeat(shape[2])
    box, frame = change.box / 2 * _happens(boxed, 0.35), change.frame * _happens(framed, 0.1)
    return _Look(
        _lens(focus, scales, change.blur),
        *_stain(change.stain * _happens(stain, 0.8) * (2 * mixing - 1), shape[2]),
        change.grain * _happens(grainy, 0.35) * grain**2,
        colour < 0.7,
        _Patch(
            tf.abs(down - y) < box * tall,
            tf.abs(across - x) < box * (0.3 + 0.7 * wide),
            255 * _happens(1 - ink, 0.5),
        ),
        ink < 0.65,  # Most white boxes are speckled, as lettering is.
        _Patch(
            0.5 - frame * top < abs(down - 0.5),
            0.5 - frame * left < abs(across - 0.5),
            255 * _happens(white, 0.2),
        ),
    )


def _lens(draws: Tensor, scales: Tensor, blur: float) -> Tensor:
    """Make five taps that blur or sharpen, and that smooth the blocks of a magnified image."""

    def gaussian(variance: Tensor) -> Tensor:
        return tf.nn.softmax(-(_TAPS**2) / (2 * variance + 1e-3))

    amount = _happens(draws[:, :1], 0.5) * (2 * draws[:, 1:] - 1)
    blocks = 0.5 * tf.nn.relu(scales[:, None] - 1)
    taps = gaussian(blocks + blur**2 * tf.nn.relu(amount))
    return taps + blur * tf.nn.relu(-amount) * (taps - gaussian(blocks + 0.6))


def _stain(changes: Tensor, channels: int) -> tuple[Tensor, Tensor]:
    """Make a matrix and an offset for optical densities, from numbers between -1 and 1."""
    entries, same = tf.reshape(changes[:, channels:], (-1, channels, channels)), tf.eye(channels)
    matrix = same * tf.exp(0.4 * entries) + (1 - same) * 0.25 * entries
    return matrix, 0.2 * changes[:, :channels]


def filtered(rows: Tensor, taps: Tensor, channels: int) -> Tensor:
    """Convolve each image down and across with its own five taps. Edges are repeated."""
    for axis, step in ((1, 1), (2, channels)):
        first, last = (_part(rows, axis, start, step) for start in (0, rows.shape[axis] - step))
        rows = compiled(_slid)(tf.concat([first, first, rows, last, last], axis), taps, axis, step)
    return rows


def _part(rows: Tensor, axis: int, start: int, length: int) -> Tensor:
    return rows[:, start : start + length] if axis == 1 else rows[:, :, start : start + length]


def _slid(padded: Tensor, taps: Tensor, axis: int, step: int) -> Tensor:
    length = padded.shape[axis] - 4 * step
    return sum(taps[:, n, None, None] * _part(padded, axis, n * step, length) for n in range(5))


def densities(rows: Tensor) -> Tensor:
    return -tf.math.log((tf.clip_by_value(rows, 0.0, 255.0) + _BLACK_LEVEL) / _WHITE)


def restained(density: Tensor, matrix: Tensor, offset: Tensor) -> Tensor:
    """Map each pixel's optical densities by its image's matrix and offset, and return pixels."""
    channels, length = offset.shape[-1], density.shape[-1]

    def along(values: Tensor) -> Tensor:
        return tf.matmul(values, np.tile(np.eye(channels, dtype="float32"), length // channels))

    padded, mixed = tf.pad(density, [(0, 0), (0, 0), (channels - 1,) * 2]), along(offset[:, None])
    for start in range(2 * channels - 1):
        diagonal = np.eye(channels, k=start - channels + 1, dtype="float32")
        weights = along(tf.reduce_sum(matrix * diagonal, axis=2)[:, None])
        mixed += weights * _part(padded, 2, start, length)
    return _WHITE * tf.exp(-mixed) - _BLACK_LEVEL


def _finished(rows: Tensor, look: _Look, noise: Tensor) -> Tensor:
    (coloured, grey), box, frame = noise, look.box, look.frame
    rows += look.grain * tf.where(look.coloured_grain, coloured, grey)
    rows = tf.where(box.down & box.across & (look.solid_box | (grey > 0.3)), box.ink, rows)
    return tf.clip_by_value(tf.where(frame.down | frame.across, frame.ink, rows), 0.0, 255.0)
