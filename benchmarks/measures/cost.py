"""What a model costs to run."""

import math
import time

import keras
import numpy as np

from zach_keras.common import tf
from zach_keras.inference.predictor import Predictor


def multiply_accumulates(model: keras.Model) -> int:
    """Count those of the matrix products and convolutions in the graph for one image."""
    call = tf.function(lambda images: model(images, training=False), autograph=False)
    graph = call.get_concrete_function(tf.TensorSpec((1, *model.input_shape[1:]))).graph
    total = 0
    for op in graph.get_operations():
        if op.type in ("MatMul", "BatchMatMulV2", "BatchMatMulV3"):
            flipped = op.get_attr("transpose_a" if op.type == "MatMul" else "adj_x")
            depth = op.inputs[0].shape[-2 if flipped else -1]
        elif op.type == "Conv2D":
            depth = math.prod(op.inputs[1].shape[:3])
        elif op.type == "DepthwiseConv2dNative":
            depth = math.prod(op.inputs[1].shape[:2])
        else:
            continue
        total += depth * math.prod(op.outputs[0].shape)
    return total


def seconds_a_batch(model: keras.Model, batch_size: int, xla: bool, repeats: int = 5) -> float:
    """Measure the median time of a prediction, after one that warms up."""
    predict = Predictor(model, xla, batch_size)
    shape = [side or 1 for side in model.input_shape[1:]]
    images = np.random.RandomState(0).randint(0, 256, (batch_size, *shape))
    seconds = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        predict(images)
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds[1:]))
