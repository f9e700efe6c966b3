"""A convolution of volumes that trains quickly on every CPU."""

import keras
from keras import ops

from ..common import Tensor, ceil_div


@keras.saving.register_keras_serializable("zach_keras")
class SliceConv3D(keras.layers.Conv3D):
    """Keras's `Conv3D`, as one 2D convolution over slices whose neighbours are their channels.

    On CPUs without AVX-512, oneDNN takes a hundred times as long over the gradient of a 3D kernel.
    The padding must be "same", with channels last, no groups and no dilation.
    """

    def convolution_op(self, inputs: Tensor, kernel: Tensor) -> Tensor:
        _, depth, height, width, _ = inputs.shape
        size, step = self.kernel_size[0], self.strides[0]
        slices = ceil_div(depth, step)
        reach = (slices - 1) * step + 1
        if short := max(0, reach + size - 1 - depth):
            inputs = ops.pad(inputs, [(0, 0), (short // 2, short - short // 2), *[(0, 0)] * 3])
        x = ops.concatenate([inputs[:, n : n + reach : step] for n in range(size)], axis=-1)
        flat = ops.reshape(
            ops.transpose(kernel, (1, 2, 0, 3, 4)), (*self.kernel_size[1:], -1, self.filters)
        )
        x = ops.conv(
            ops.reshape(x, (-1, height, width, x.shape[-1])), flat, self.strides[1:], "same"
        )
        return ops.reshape(x, (-1, slices, *x.shape[1:]))
