"""ZACH-ViT's encoder on the tokens of `compact_cnn`'s stem."""

from collections.abc import Sequence

import keras

from .compact_cnn import compact_cnn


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
    """Build the model. Its arguments are those of `compact_cnn`, with one block of the encoder.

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
