"""Random changes to a batch of raw images. Each is a function of its seed alone."""

import dataclasses
import math

from ..common import Tensor, tf
from ..data.decoding.resize import LUMA

_CROP_ATTEMPTS = 10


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
    """

    views: tuple[int, ...] = (0,)
    shift: float = 0.0
    rotation: float = 0.0
    zoom: float = 0.0
    warp_share: float = 0.5
    crop_area: float = 1.0
    jitter: float = 0.0

    def __call__(self, images: Tensor, seed: Tensor) -> Tensor:
        """Augment float32 images (batch, height, width, channels), given a pair of integers."""
        count, size = tf.shape(images)[0], tuple(images.shape[1:3])
        seeds = tf.unstack(tf.random.experimental.stateless_split(seed, 7))

        def uniform(*shape: int) -> Tensor:
            return tf.random.stateless_uniform((count, *shape), seeds.pop())

        if self.crop_area < 1:
            boxes = crop_boxes(uniform(_CROP_ATTEMPTS, 4), size, self.crop_area)
            images = resized_crop(images, boxes)
        if self.shift or self.rotation or self.zoom:
            reach = tf.constant([round(self.shift * side) for side in size], "float32")
            shifts = tf.floor(uniform(2) * (2 * reach + 1)) - reach
            chosen, turn, grow = tf.unstack(uniform(3), axis=1)
            chosen = tf.cast(chosen < self.warp_share, "float32")
            angles = chosen * (2 * turn - 1) * math.radians(self.rotation)
            images = move(images, shifts, angles, 1 + chosen * (2 * grow - 1) * self.zoom)
        if len(self.views) > 1:
            views = tf.gather(self.views, tf.cast(uniform() * len(self.views), "int32"))
            images = mirror(images, views)
        if self.jitter:
            factors = 1 + self.jitter * (2 * uniform(3) - 1)
            images = colour_jitter(images, factors, tf.argsort(uniform(3), axis=1))
        return images


def blend(images: Tensor, targets: Tensor, seed: Tensor) -> tuple[Tensor, Tensor]:
    """Mixup: average each image and its target with its neighbour's, by a uniform weight."""
    own = tf.random.stateless_uniform(tf.shape(images)[:1], seed)
    return (
        _each(own) * images + _each(1 - own) * tf.roll(images, 1, axis=0),
        own[:, None] * targets + (1 - own[:, None]) * tf.roll(targets, 1, axis=0),
    )


def _each(values: Tensor) -> Tensor:
    return values[:, None, None, None]


def mirror(images: Tensor, views: Tensor) -> Tensor:
    """Show each image in its view: bits 1, 2 and 4 mirror left-right, up-down and diagonally."""
    images = tf.where(_each(views % 2 == 1), images[:, :, ::-1], images)
    images = tf.where(_each(views // 2 % 2 == 1), images[:, ::-1], images)
    if images.shape[1] != images.shape[2]:
        return images
    return tf.where(_each(views >= 4), tf.transpose(images, (0, 2, 1, 3)), images)


def _affine(images: Tensor, rows: list[Tensor], interpolation: str, fill: str) -> Tensor:
    zero = tf.zeros_like(rows[0])
    moved = tf.raw_ops.ImageProjectiveTransformV3(
        images=images,
        transforms=tf.stack([*rows, zero, zero], axis=1),
        output_shape=images.shape[1:3],
        fill_value=0.0,
        interpolation=interpolation,
        fill_mode=fill,
    )
    return tf.ensure_shape(moved, images.shape)


def move(images: Tensor, shifts: Tensor, angles: Tensor, scales: Tensor) -> Tensor:
    """Rotate and scale about the centre, then shift by (rows, columns).

    Pixels are taken from their nearest neighbour. Interpolation would blur the training images
    alone, and a whitening stem sees that difference.
    """
    middle_y, middle_x = ((side - 1) / 2 for side in images.shape[1:3])
    cos, sin = tf.cos(angles) / scales, tf.sin(angles) / scales
    y, x = middle_y + shifts[:, 0], middle_x + shifts[:, 1]
    rows = [cos, -sin, middle_x - cos * x + sin * y, sin, cos, middle_y - sin * x - cos * y]
    return _affine(images, rows, "NEAREST", "REFLECT")


def crop_boxes(draws: Tensor, size: tuple[int, ...], least_area: float) -> Tensor:
    """Whole-pixel boxes (top, left, height, width) with an aspect ratio from 3/4 to 4/3.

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
    rows = [across, 0 * top, left + (across - 1) / 2, 0 * top, down, top + (down - 1) / 2]
    return _affine(images, rows, "BILINEAR", "NEAREST")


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
