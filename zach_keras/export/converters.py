"""LiteRT and ONNX files, and their runtimes. They need the `export` extra."""

import contextlib
import io
import json
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..errors import require
from ..layers import ClassNames

Runner = Callable[[np.ndarray], np.ndarray]

ONNX_OPSET = 17


def _serving(model: keras.Model) -> tuple[Any, list[tf.TensorSpec]]:
    signature = [tf.TensorSpec((None, *model.input_shape[1:]), "float32", name="images")]
    return lambda images: {"probabilities": model(images, training=False)}, signature


def write_litert(model: keras.Model, path: Path, int8: bool) -> None:
    """Built-in operations only. Int8 has 8-bit weights, and quantises activations as it runs."""
    require("ai_edge_litert.interpreter", "export")
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", *_serving(model))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        path.write_bytes(converter.convert())


def litert_runner(path: Path) -> Runner:
    runtime = require("ai_edge_litert.interpreter", "export")
    run = runtime.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    return lambda images: run(images=images)["probabilities"]


def write_onnx(model: keras.Model, path: Path) -> None:
    """The class names and the decision rule go in the file's metadata."""
    require("onnxruntime", "export")
    serve, signature = _serving(model)
    proto, _ = require("tf2onnx", "export").convert.from_function(
        tf.function(serve, autograph=False), signature, opset=ONNX_OPSET
    )
    if isinstance(names := model.layers[-1], ClassNames):
        values = {"class_names": names.names, "positive_class": names.positive_class}
        for key, value in {**values, "threshold": names.threshold}.items():
            proto.metadata_props.add(key=key, value=json.dumps(value))
    path.write_bytes(proto.SerializeToString())


def onnx_runner(path: Path) -> Runner:
    runtime = require("onnxruntime", "export")
    session = runtime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    return lambda images: session.run(["probabilities"], {"images": images})[0]
