"""Random changes to a batch of raw images. Each is a function of its seed alone."""

import dataclasses
import math
from collections.abc import Callable

import numpy as np
from scipy.special import betaincinv

from ..common import Tensor, tf
from ..decoding.resize import LUMA
from .compiled import allowing_xla, compiled
from .sites import SiteChange

Uniform = Callable[..., Tensor]
"""Draws numbers from 0 to 1, in a given shape for each image."""

_CROP_ATTEMPTS = 10
_MOST_TILT = 15.0


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """What may happen to a training image.

    Attributes:
        views: The mirror images to choose from; see `symmetry.SYMMETRIES`.
        shift: The largest shift, as a share of the side. Edges are reflected.
        rotation: The largest rotation, in degrees.
        zoom: The largest change of scale, as a share.
        warp_share: The share of images that are rotated and zoomed.
        crop_area: The smallest share of the area that a random resized crop keeps.
        jitter: Brightness, contrast and saturation are each scaled by up to this much.
        exposure: The largest changes, as shares, of an image's mean, of its contrast, and of each
            channel's strength.
        site: The changes that make part of each batch look like another site's.
        xla: Whether the steps may be compiled.
    """

    views: tuple[int, ...] = (0,)
    shift: float = 0.0
    rotation: float = 0.0
    zoom: float = 0.0
    warp_share: float = 0.5
    crop_area: float = 1.0
    jitter: float = 0.0
    exposure: tuple[float, float, float] = (0.0, 0.0, 0.0)
    site: SiteChange | None = None
    xla: bool = True

    def __call__(self, images: Tensor, seed: Tensor) -> Tensor:
        """Augment a batch into float32, given two integers as a seed."""
        with allowing_xla(self.xla):
            return self._changed(images, seed)

    def _changed(self, images: Tensor, seed: Tensor) -> Tensor:
        seeds = tf.unstack(tf.random.experimental.stateless_split(seed, 7))

        def uniform(*shape: int) -> Tensor:
            return tf.random.stateless_uniform((tf.shape(images)[0], *shape), seeds.pop())

        if self.site is None:
            return self._toned(self._moved(images, uniform, 1.0), uniform)
        site_seed = tf.random.experimental.stateless_fold_in(seed, 8)
        first, second = tf.unstack(tf.random.experimental.stateless_split(site_seed, 2))
        scales = self.site.scales(images, first)
        toned = self._toned(self._moved(images, uniform, scales), uniform)
        tall = tf.reshape(toned, (-1, math.prod(images.shape[1:-2]), *images.shape[-2:]))
        return tf.reshape(self.site(tall, scales, second), (-1, *images.shape[1:]))

    def _motion(self, images: Tensor, turns: int, uniform: Uniform) -> tuple[Tensor, ...]:
        """Draw each image's shifts, `turns` angles, scale and view."""
        count, size = tf.shape(images)[0], tuple(images.shape[1:-1])
        shifts, angles = tf.zeros((count, len(size))), tf.zeros((count, turns))
        scales, views = tf.ones([count]), tf.zeros([count], "int32")
        if self.shift or self.rotation or self.zoom:
            reach = tf.constant([round(self.shift * side) for side in size], "float32")
            shifts = tf.floor(uniform(len(size)) * (2 * reach + 1)) - reach
            draws = uniform(2 + turns)
            is_warped = tf.cast(draws[:, 0] < self.warp_share, "float32")
            angles = is_warped[:, None] * (2 * draws[:, 1:-1] - 1) * math.radians(self.rotation)
            scales = 1 + is_warped * (2 * draws[:, -1] - 1) * self.zoom
        if len(self.views) > 1:
            views = tf.gather(self.views, tf.cast(uniform() * len(self.views), "int32"))
        return shifts, angles, scales, views

    def _moved(self, images: Tensor, uniform: Uniform, magnified: Tensor) -> Tensor:
        if self.crop_area < 1:
            boxes = crop_boxes(uniform(_CROP_ATTEMPTS, 4), tuple(images.shape[1:3]), self.crop_area)
            images = resized_crop(tf.cast(images, "float32"), boxes)
        shifts, angles, scales, views = self._motion(images, 1, uniform)
        return move(images, shifts, angles[:, 0], scales * magnified, views)

    def _toned(self, images: Tensor, uniform: Uniform) -> Tensor:
        if self.jitter:
            factors = 1 + self.jitter * (2 * uniform(3) - 1)
            images = colour_jitter(images, factors, tf.argsort(uniform(3), axis=1))
        if any(self.exposure):
            limits = [*self.exposure[:2], *[self.exposure[2]] * images.shape[-1]]
            images = compiled(expose)(images, (2 * uniform(len(limits)) - 1) * limits)
        return images


class CaseAugmentation(Augmentation):
    """The augmentation of cases, which changes each image of a case on its own."""

    def __call__(self, images: Tensor, seed: Tensor) -> Tensor:
        flat = tf.reshape(images, (-1, *images.shape[2:]))
        return tf.reshape(super().__call__(flat, seed), (-1, *images.shape[1:]))


class VolumeAugmentation(Augmentation):
    """The augmentation of volumes. It mirrors their slices, tilts them, and shifts their depth."""

    def _moved(self, images: Tensor, uniform: Uniform, magnified: Tensor) -> Tensor:
        shifts, angles, scales, views = self._motion(images, 3, uniform)
        tilt = _MOST_TILT / max(self.rotation, _MOST_TILT)
        return move_volume(images, shifts, angles * [1, tilt, tilt], scales * magnified, views)

    def _toned(self, images: Tensor, uniform: Uniform) -> Tensor:
        depth, height, *rest = images.shape[1:]
        tall = tf.reshape(images, (-1, depth * height, *rest))
        return tf.reshape(super()._toned(tall, uniform), (-1, *images.shape[1:]))


def expose(images: Tensor, changes: Tensor) -> Tensor:
    """Change each image's mean, its contrast (by the logarithm) and each of its channels."""
    rows = tf.reshape(images, (-1, math.prod(images.shape[1:])))
    mean, contrast = tf.reduce_mean(rows, axis=1), tf.exp(changes[:, 1])
    level = _each(mean * (1 + changes[:, 0] - contrast))
    return (images * _each(contrast) + level) * (1 + changes[:, None, None, 2:])


def mixup(
    images: Tensor, targets: Tensor, seed: Tensor, alpha: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Average each image and its target with its neighbour's, by a Beta(alpha) weight."""
    weights = tf.random.stateless_uniform(tf.shape(images)[:1], seed)
    if alpha != 1:
        levels = betaincinv(alpha, alpha, np.linspace(0, 1, 1025)).astype("float32")
        weights = tf.gather(levels, tf.cast(weights * 1024 + 0.5, "int32"))
    return _mixed(images, weights), _mixed(targets, weights)


def _mixed(values: Tensor, weights: Tensor) -> Tensor:
    weights = tf.reshape(weights, (-1, *[1] * (len(values.shape) - 1)))
    return weights * values + (1 - weights) * tf.concat([values[-1:], values[:-1]], axis=0)


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def move(images: Tensor, shifts: Tensor, angles: Tensor, scales: Tensor, views: Tensor) -> Tensor:
    """Rotate and scale about the centre, shift by (rows, columns), and then mirror.

    A view's bits 1, 2 and 4 mirror left-right, up-down and diagonally. Edges are reflected.
    Pixels are taken from their nearest neighbour. Interpolation would blur the training images
    alone, and a whitening stem sees that difference.
    """
    places = compiled(_places)(tuple(images.shape[1:3]), shifts, angles, scales, views)
    return compiled(_taken)(images, places)


def _taken(images: Tensor, places: Tensor) -> Tensor:
    """Gather pixels. It is compiled alone: XLA does not vectorise what it fuses into a gather."""
    return tf.cast(tf.gather(tf.reshape(images, (-1, images.shape[-1])), places), "float32")


def _places(
    size: tuple[int, int], shifts: Tensor, angles: Tensor, scales: Tensor, views: Tensor
) -> Tensor:
    height, width = size
    down = tf.range(height, dtype="float32")[:, None] - (height - 1) / 2
    across = tf.range(width, dtype="float32") - (width - 1) / 2
    views, shifts = views[:, None, None], shifts[:, None, None]
    y, x = tf.where(views >= 4, across, down), tf.where(views >= 4, down, across)
    y = y * tf.cast(1 - 2 * (views // 2 % 2), "float32") - shifts[..., 0]
    x = x * tf.cast(1 - 2 * (views % 2), "float32") - shifts[..., 1]
    cos, sin = ((turn(angles) / scales)[:, None, None] for turn in (tf.cos, tf.sin))

    def inside(place: Tensor, length: int) -> Tensor:
        place = tf.floor(place + length / 2)
        place -= 2 * length * tf.floor(place / (2 * length))
        return tf.cast(
            tf.clip_by_value(tf.minimum(place, 2 * length - 1 - place), 0, length - 1), "int32"
        )

    first = tf.range(tf.shape(views)[0])[:, None, None] * height
    return (first + inside(sin * x + cos * y, height)) * width + inside(cos * x - sin * y, width)


def move_volume(
    volumes: Tensor, shifts: Tensor, angles: Tensor, scales: Tensor, views: Tensor
) -> Tensor:
    """Move volumes as `move` does, with a turn within the slices and two tilts. Edges repeat."""
    places = compiled(_places_in_volume)(tuple(volumes.shape[1:4]), shifts, angles, scales, views)
    return compiled(_taken)(volumes, places)


def _places_in_volume(
    size: tuple[int, int, int], shifts: Tensor, angles: Tensor, scales: Tensor, views: Tensor
) -> Tensor:
    z, down, across = (
        tf.reshape(tf.range(n, dtype="float32") - (n - 1) / 2, (-1, *[1] * (2 - axis)))
        for axis, n in enumerate(size)
    )
    views = _each(views)
    y, x = tf.where(views >= 4, across, down), tf.where(views >= 4, down, across)
    y, x = (v * tf.cast(1 - 2 * (views // bit % 2), "float32") for v, bit in ((y, 2), (x, 1)))
    point = [(v - _each(shifts[:, axis])) / _each(scales) for axis, v in enumerate((z, y, x))]
    for turn, (a, b) in enumerate(((2, 1), (1, 0), (2, 0))):
        cos, sin = _each(tf.cos(angles[:, turn])), _each(tf.sin(angles[:, turn]))
        point[a], point[b] = cos * point[a] - sin * point[b], sin * point[a] + cos * point[b]
    places = _each(tf.range(tf.shape(views)[0]))
    for place, n in zip(point, size, strict=True):
        places = places * n + tf.cast(tf.clip_by_value(tf.floor(place + n / 2), 0, n - 1), "int32")
    return places


def crop_boxes(draws: Tensor, size: tuple[int, ...], least_area: float) -> Tensor:
    """Draw whole-pixel boxes (top, left, height, width) with an aspect ratio from 3/4 to 4/3.

    Args:
        draws: Uniform numbers (batch, attempts, 4). The first attempt that fits is used, and the
            whole image if none does.
        size: The image's height and width.
        least_area: The smallest share of the area.
    """
    full = tf.constant(size, "float32")
    area = math.prod(size) * (least_area + (1 - least_area) * draws[..., 0])
    aspect = tf.exp(math.log(4 / 3) * (2 * draws[..., 1] - 1))
    sides = tf.maximum(1.0, tf.round(tf.sqrt(tf.stack([area / aspect, area * aspect], axis=-1))))
    boxes = tf.concat([tf.floor(draws[..., 2:] * (full - sides + 1)), sides], axis=-1)
    fits = tf.reduce_all(sides <= full, axis=-1)
    first = tf.gather(boxes, tf.argmax(tf.cast(fits, "int32"), axis=1), batch_dims=1)
    return tf.where(tf.reduce_any(fits, axis=1)[:, None], first, tf.concat([0 * full, full], 0))


def resized_crop(images: Tensor, boxes: Tensor) -> Tensor:
    """Stretch each box (top, left, height, width) bilinearly over its whole image."""
    top, left, height, width = tf.unstack(boxes, axis=1)
    down, across = height / images.shape[1], width / images.shape[2]
    zero = 0 * top
    rows = [across, zero, left + (across - 1) / 2, zero, down, top + (down - 1) / 2, zero, zero]
    stretched = tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.stack(rows, axis=1),
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation="BILINEAR",
        fill_mode="NEAREST",
    )
    return tf.ensure_shape(stretched, images.shape)


def colour_jitter(images: Tensor, factors: Tensor, order: Tensor) -> Tensor:
    """Scale brightness (0), contrast (1) and saturation (2), each image in its own order.

    Each is a blend with black, with the image's mean grey, or with its grey version.
    """
    for position in range(3):
        kind = order[:, position]
        grey = images
        if images.shape[-1] == 3:
            grey = tf.reduce_sum(images * LUMA, axis=-1, keepdims=True)
        mean = tf.reduce_mean(grey, axis=(1, 2, 3), keepdims=True)
        base = tf.where(_each(kind == 2), grey, mean * _each(tf.cast(kind == 1, "float32")))
        factor = _each(tf.gather(factors, kind, batch_dims=1))
        images = tf.clip_by_value(base + factor * (images - base), 0.0, 255.0)
    return images
