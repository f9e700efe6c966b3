"""The start and the end that every model shares."""

import contextlib
import math
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras

from ..common import Tensor

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
TOKEN_POOLINGS = {
    None: None,
    "avg": keras.layers.GlobalAveragePooling1D,
    "max": keras.layers.GlobalMaxPooling1D,
}


def image_input(input_shape: Sequence[int | None]) -> Tensor:
    """Make a model's input: raw pixels, 0-255, channels last. `inputs` explains the shapes."""
    sides = [*(side for side in input_shape[:-3] if side is not None), *input_shape[-3:]]
    if len(input_shape) not in (3, 4) or any(side is None or side < 1 for side in sides):
        raise ValueError(f"input_shape must be (height, width, channels), not {input_shape}.")
    shape = tuple(side and int(side) for side in input_shape)
    return keras.Input(shape, dtype="float32", name="images")


def resized(images: Tensor, height: int, width: int) -> Tensor:
    """Resize float32 images bilinearly.

    Keras's `Resizing` layer is avoided, since its `training` argument reaches every later layer:
    its default of True in Keras 3.15, and an explicit False in 3.16.
    """
    return keras.ops.image.resize(images, (height, width))


def scaled_pixels(
    images: Tensor,
    resize: int | None = None,
    mean: Sequence[float] | None = None,
    std: Sequence[float] | None = None,
    colour: bool = False,
) -> Tensor:
    """Resize raw pixels, divide by 255 and standardise, all in float32.

    Args:
        images: The model's input.
        resize: Side of the square to resize to, or None.
        mean: Mean of each channel, on a scale of 0-1.
        std: Standard deviation of each channel, on the same scale.
        colour: Present grey images as three equal channels.
    """
    if resize and tuple(images.shape[1:3]) != (resize, resize):
        images = resized(images, resize, resize)
    if colour and images.shape[-1] == 1:
        images = keras.layers.Concatenate(dtype="float32")([images] * 3)
    if colour and images.shape[-1] != 3:
        raise ValueError(f"This model takes 1 or 3 channels, not {images.shape[-1]}.")
    if mean is None or std is None:
        return keras.layers.Rescaling(1 / 255, dtype="float32")(images)
    scale = [1 / (255 * float(spread)) for spread in std]
    offset = [-float(centre) / float(spread) for centre, spread in zip(mean, std, strict=True)]
    return keras.layers.Rescaling(scale, offset, dtype="float32")(images)


def classify(features: Tensor, num_classes: int, activation: str | None = "softmax") -> Tensor:
    """Add the classifier, in float32 under any precision policy. One output gets no softmax."""
    if num_classes < 1:
        raise ValueError(f"num_classes must be at least 1, not {num_classes}.")
    activation = None if num_classes == 1 and activation == "softmax" else activation
    dense = keras.layers.Dense(int(num_classes), activation, dtype="float32", name="classifier")
    return dense(features)


def headless(images: Tensor, tokens: Tensor, pooling: str | None, name: str) -> keras.Model:
    """Build the model for `include_top=False`, which ends in the tokens or in their pooling."""
    if pooling not in TOKEN_POOLINGS:
        raise ValueError(f'Without the top, pooling must be None, "avg" or "max", not {pooling!r}.')
    pool = TOKEN_POOLINGS[pooling]
    return keras.Model(images, pool(name="pooling")(tokens) if pool else tokens, name=name)


def as_tokens(grid: Tensor) -> Tensor:
    return keras.layers.Reshape((grid.shape[1] * grid.shape[2], grid.shape[3]))(grid)


def add(skip: Tensor, branch: Tensor) -> Tensor:
    return keras.layers.Add()([skip, branch])


def first_token(tokens: Tensor) -> Tensor:
    only = keras.layers.Cropping1D((0, tokens.shape[1] - 1))(tokens)
    return keras.layers.Flatten(name="pooling")(only)


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Fix the seeds that new layers draw, and leave the caller's generator as it was."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def frozen_under_head(
    backbone: keras.Model, head: Callable[[Tensor], Tensor], name: str
) -> keras.Model:
    """Join a backbone, frozen, to a head, so that `frozen_parts` finds both."""
    backbone.trainable = False
    features = keras.Input(backbone.output_shape[1:])
    top = keras.Model(features, head(features), name="head")
    images = image_input(backbone.input_shape[1:])
    return keras.Model(images, top(backbone(images)), name=name)


def frozen_parts(network: keras.Model) -> tuple[keras.Model, keras.Model] | None:
    """Split a model into its frozen backbone and its head, or give None if it has no such parts."""
    parts = [
        part
        for part in getattr(network, "operations", ())
        if type(part) is not keras.layers.InputLayer
    ]
    nested = len(parts) == 2 and all(hasattr(part, "inputs") for part in parts)
    return (parts[0], parts[1]) if nested and not parts[0].trainable_weights else None


def trainable_parameters(model: keras.Model) -> int:
    return sum(math.prod(variable.shape) for variable in model.trainable_weights)


def walk(layer: keras.Layer) -> Iterator[keras.Layer]:
    """Yield a layer and all the layers inside it, each once, in the order that they were added."""
    seen: set[int] = set()

    def visit(item: Any) -> Iterator[keras.Layer]:
        if isinstance(item, list | tuple):
            for child in item:
                yield from visit(child)
        elif isinstance(item, keras.Layer) and id(item) not in seen:
            seen.add(id(item))
            yield item
            is_model = isinstance(item, keras.Model)
            yield from visit(item.layers if is_model else list(vars(item).values()))

    return visit(layer)
