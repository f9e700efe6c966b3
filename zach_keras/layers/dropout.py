"""Dropout whose mask is a hash of each element's index.

XLA fuses the hash into the operation that uses the mask. Keras's generator writes out a whole
tensor of random numbers first, which on attention weights costs as much as the rest of a step.
"""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from ..common import Tensor


def _mix(bits: Tensor) -> Tensor:
    """Scramble 32 bits, one to one, with the constants of MurmurHash3's finaliser."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        bits = ops.bitwise_xor(bits, ops.right_shift(bits, _unsigned(shift))) * _unsigned(factor)
    return bits


def _unsigned(value: int) -> Tensor:
    return ops.convert_to_tensor(np.uint32(value))


def keep_mask(shape: Sequence[Any], rate: float, seed: Tensor) -> Tensor:
    """Return a boolean tensor that is False with probability `rate`, element by element.

    Args:
        shape: The mask's shape. Sizes may be tensors.
        rate: The share of elements to drop.
        seed: Two integers, as `keras.random.SeedGenerator.next` returns them.
    """
    seed = ops.cast(seed, "uint32")
    key = _mix(_mix(seed[0] + _unsigned(0x9E3779B9)) + seed[1])
    rows = 1
    for size in shape[:-1]:
        rows = rows * size
    # Each row gets a hashed offset, so masks of different steps are not shifts of one sequence.
    offsets = _mix(_mix(ops.cast(ops.arange(rows), "uint32")) + key)
    columns = ops.cast(ops.arange(shape[-1]), "uint32") * _unsigned(0x9E3779B1)
    bits = _mix(ops.reshape(offsets, (*shape[:-1], 1)) + columns)
    return ops.greater_equal(bits, _unsigned(min(round(rate * 2**32), 2**32 - 1)))


def check_rate(rate: float) -> float:
    """Return `rate` if it is a usable dropout rate."""
    if not 0 <= rate < 1:
        raise ValueError(f"A dropout rate must be at least 0 and below 1, not {rate}.")
    return rate


@keras.saving.register_keras_serializable("zach_keras")
class CounterDropout(keras.layers.Layer):
    """Inverted dropout with the mask of `keep_mask`.

    Args:
        rate: The share of elements to drop in training.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True
        self.rate = check_rate(rate)
        self.seeds = keras.random.SeedGenerator()

    def build(self, input_shape: tuple) -> None:
        pass

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.rate:
            return inputs
        keep = keep_mask(ops.shape(inputs), self.rate, self.seeds.next())
        return ops.where(keep, inputs * (1 / (1 - self.rate)), ops.zeros_like(inputs))

    def compute_output_shape(self, input_shape: tuple) -> tuple:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "rate": self.rate}
