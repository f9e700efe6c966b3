"""The model of the tuned recipe: a convolutional stem, and order-free pooling of its tokens."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras

from ..common import Tensor
from ..inputs import kind_of
from ..layers import PatchWhitening, PositionalEmbedding, SliceConv3D, ZeroTokenEncoder
from .cases import case_model
from .parts import classify, headless, image_input

WORKING_SIDE = 40
"""Larger images are halved by strided layers until their mean side is at most this."""

TOKEN_SIDE = 8
"""The stem stops pooling once the mean side is at most this."""

VOLUME_GRID = 16
"""A volume's first layer cuts it into about this many blocks a side."""

VOLUME_ENCODER = (64,)

_COMPONENTS = 24


def _side(x: Tensor) -> float:
    return math.prod(x.shape[1:-1]) ** (1 / (len(x.shape) - 2)) - 1e-9


def _halving_window(x: Tensor, even: int) -> list[int]:
    """With a stride of 2, only a window as odd as a side lies alike from both of its ends."""
    return [3 if side % 2 else even for side in x.shape[1:3]]


def _convolve(x: Tensor, width: int, centred: bool, strides: int = 1, pool: bool = False) -> Tensor:
    size = _halving_window(x, 4) if centred and strides > 1 else 3
    x = keras.layers.Conv2D(width, size, strides, "same", use_bias=False)(x)
    if pool:
        x = keras.layers.MaxPooling2D(_halving_window(x, 2) if centred else 2, 2, "same")(x)
    return keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))


def _image_stem(
    x: Tensor,
    units: Sequence[int],
    halvings: int | None,
    whitening: bool,
    largest_patch: int,
    standardising: bool,
    centred: bool,
) -> Tensor:
    if halvings is None:
        halvings = next(n for n in range(32) if _side(x) / 2**n <= WORKING_SIDE)
    size = 2 if whitening and min(x.shape[1:3]) > 1 else 1
    size = 4 if size > 1 and halvings > 1 and min(largest_patch, *x.shape[1:3]) == 4 else size
    x = PatchWhitening(
        size,
        min(size, 2**halvings),
        components=_COMPONENTS if size == 4 else None,
        standardising=standardising,
        centred=centred,
        name="whitening",
    )(x)
    for _ in range(halvings - size // 2):
        x = _convolve(x, units[0], centred, strides=2)
    for index, width in enumerate(units):
        x = _convolve(x, width, centred, pool=index in (0, 2) and _side(x) > TOKEN_SIDE)
    return x


def _volume_stem(x: Tensor, units: Sequence[int], *image_options: Any) -> Tensor:
    """Build a stem half as wide as an image's.

    It strides, since LiteRT cannot pool in three dimensions.
    """

    def normed(x: Tensor) -> Tensor:
        return keras.layers.ReLU()(keras.layers.BatchNormalization(momentum=0.9)(x))

    block = [max(1, round(side / VOLUME_GRID)) for side in x.shape[1:4]]
    x = keras.layers.Rescaling(1 / 128, dtype="float32")(x)
    size = [max(3, side) for side in block]
    x = normed(keras.layers.Conv3D(max(1, units[0] // 2), size, block, "same", use_bias=False)(x))
    for index, width in enumerate(units):
        halve = [1 + (index in (0, 2) and side > VOLUME_GRID // 3) for side in x.shape[1:4]]
        filters = max(1, 3 * width // 4) if index else width
        x = normed(SliceConv3D(filters, 3, halve, "same", use_bias=False)(x))
    return x


def _classifier(images: Tensor, x: Tensor, classes: int, activation: str | None) -> keras.Model:
    return keras.Model(images, classify(x, classes, activation), name="compact_cnn")


def _case_classifier(
    images: Tensor, x: Tensor, classes: int, activation: str | None
) -> keras.Model:
    describe = keras.Model(images, x, name="image_features")
    return case_model(describe, classes, activation, "compact_cnn")


class _Network(NamedTuple):
    """What the model has for one kind of input.

    Attributes:
        stem: Turns one image or volume into a grid of features.
        encoder: The widths of the encoder that it has even if none is asked for.
        top: Builds the model from the stem's input and its pooled features.
    """

    stem: Callable[..., Tensor]
    encoder: Sequence[int]
    top: Callable[[Tensor, Tensor, int, str | None], keras.Model]


NETWORKS = {
    "image": _Network(_image_stem, (), _classifier),
    "case": _Network(_image_stem, (), _case_classifier),
    "volume": _Network(_volume_stem, VOLUME_ENCODER, _classifier),
}


def compact_cnn(
    input_shape: Sequence[int] = (28, 28, 3),
    num_classes: int = 9,
    stem_units: Sequence[int] = (32, 64, 64, 96),
    transformer_units: Sequence[int] = (),
    num_heads: int = 4,
    classifier_activation: str | None = "softmax",
    *,
    halvings: int | None = None,
    whitening: bool = True,
    positional_embedding: bool = False,
    pooling: str | None = None,
    largest_patch: int = 4,
    standardising: bool = True,
    centred: bool = True,
    include_top: bool = True,
) -> keras.Model:
    """Build the model. It takes raw pixels, 0-255.

    `prepare` fits its first layer to the training images, and ties its filters as each other's
    mirror images.

    Args:
        input_shape: (height, width, channels). For cases, None comes first; for volumes, the depth.
        num_classes: Number of outputs.
        stem_units: Widths of the 3 x 3 convolutions. The first and the third are followed by
            pooling, while the grid is larger than `TOKEN_SIDE`.
        transformer_units: The width of each block of ZACH-ViT's encoder, before the pooling.
            Volumes always have one, and cases one over their images.
        num_heads: Attention heads.
        classifier_activation: "softmax", "sigmoid", or None for logits.
        halvings: How often the image is halved before the stem. Default: see `WORKING_SIDE`.
        whitening: If False, only colours are whitened, not patches.
        positional_embedding: Add learned positions, for data in which layout gives the class.
        pooling: Under the top: "mean"; or "both", the default, for the maximum too, which sees a
            finding of a few pixels.
        largest_patch: 2 or 4. Whitening patches of 4 px halves an image twice at little cost.
        standardising: Each image's whitened patches are standardised on their own, if the recipe
            finds that colour and brightness may vary.
        centred: Patches and pooling lie alike from both edges, so that tied filters give a mirrored
            image exactly the same answer.
        include_top: If False, the model ends in its tokens, (batch, tokens, width), or with a
            `pooling` of "avg" or "max" in one vector an image, as in `keras.applications`.

    Example:
        >>> zk.compact_cnn((56, 56, 3), 8).count_params() < 300_000
        True
    """
    if halvings is not None and halvings < 0:
        raise ValueError(f"halvings must be at least 0, not {halvings}.")
    pooling = {None: "both", "avg": "mean"}.get(pooling, pooling) if include_top else pooling
    if (include_top and pooling not in ("mean", "both")) or largest_patch not in (2, 4):
        raise ValueError('pooling must be "mean" or "both", and largest_patch 2 or 4.')
    kind = kind_of(input_shape)
    network, images = NETWORKS[kind.name], image_input(kind.part_shape(input_shape))
    if not include_top and images.shape[1:] != tuple(input_shape):
        raise ValueError(f"A model of {kind.name}s needs its top. Give the shape of one image.")
    x = network.stem(images, stem_units, halvings, whitening, largest_patch, standardising, centred)
    transformer_units = transformer_units or network.encoder
    x = keras.layers.Reshape((math.prod(x.shape[1:-1]), x.shape[-1]), name="tokens")(x)
    if positional_embedding:
        x = PositionalEmbedding(1.0, name="positions")(x)
    if transformer_units:
        x = ZeroTokenEncoder(transformer_units, num_heads, dropout=0.0, name="encoder")(x)
    if not include_top:
        return headless(images, x, pooling, "compact_cnn")
    if positional_embedding and not transformer_units and pooling == "both":
        # Without an encoder, something else must read each token together with its place.
        x = keras.layers.Dense(x.shape[-1], "relu")(x)
    if pooling == "both":
        # A global maximum's gradient divides by the count of equal tokens. XLA may compute the
        # tokens twice and round them differently, which makes that count 0 and the gradient NaN.
        peaks = keras.layers.Flatten()(keras.layers.MaxPooling1D(x.shape[1])(x))
        peaks = keras.layers.Rescaling(0.5)(peaks)
        x = keras.layers.Concatenate(name="pooling")(
            [keras.layers.GlobalAveragePooling1D()(x), peaks]
        )
    else:
        x = keras.layers.GlobalAveragePooling1D(name="pooling")(x)
    return network.top(images, x, num_classes, classifier_activation)


def zach_vit_plus(
    input_shape: Sequence[int] = (28, 28, 3),
    num_classes: int = 9,
    stem_units: Sequence[int] = (32, 64, 64, 96),
    transformer_units: Sequence[int] = (96,),
    num_heads: int = 4,
    classifier_activation: str | None = "softmax",
    *,
    halvings: int | None = None,
    whitening: bool = True,
    positional_embedding: bool = False,
    pooling: str | None = None,
    largest_patch: int = 4,
    standardising: bool = True,
    centred: bool = True,
    include_top: bool = True,
) -> keras.Model:
    """Build `compact_cnn` with one block of ZACH-ViT's encoder. It takes the same arguments.

    Example:
        >>> zk.zach_vit_plus((56, 56, 3), 8).count_params() < 300_000
        True
    """
    network = compact_cnn(
        input_shape,
        num_classes,
        stem_units,
        transformer_units,
        num_heads,
        classifier_activation,
        halvings=halvings,
        whitening=whitening,
        positional_embedding=positional_embedding,
        pooling=pooling,
        largest_patch=largest_patch,
        standardising=standardising,
        centred=centred,
        include_top=include_top,
    )
    network.name = "zach_vit_plus"
    return network
