"""LiteRT and ONNX files, and their runtimes. They need the `export` extra."""

from __future__ import annotations

import contextlib
import io
import json
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..common import Tensor, tf
from ..errors import require
from .preprocessing import to_input
from .serving import answering, exported_signature, input_specs, predicting, statement

Runner = Callable[..., np.ndarray]
"""Takes a batch of images, and any covariates' codes by name."""

ONNX_OPSET = 17


def _serving(model: keras.Model, preprocessing: bool) -> tuple[Any, list[tf.TensorSpec]]:
    if not preprocessing:
        return predicting(model), input_specs(model, as_text=False)
    decoding, answers = exported_signature(model).decoding, answering(model, as_text=False)

    def serve(image: Tensor) -> dict[str, Tensor]:
        small = to_input(image, decoding, bool(decoding.high_bit_depth))
        if decoding.high_bit_depth is None:
            small = tf.where(tf.reduce_max(image) > 255, to_input(image, decoding, True), small)
        return answers(tf.reshape(small, (1, *decoding.shape)))

    return serve, [tf.TensorSpec((None, None, 3), "float32", name="image")]


def write_litert(model: keras.Model, path: Path, int8: bool, preprocessing: bool = False) -> None:
    """Built-in operations only. Int8 has 8-bit weights, and quantises activations as it runs."""
    require("ai_edge_litert.interpreter", "export")
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", *_serving(model, preprocessing))
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        path.write_bytes(converter.convert())
    with zipfile.ZipFile(path, "a") as attached:  # As LiteRT's own tools attach files to a model.
        attached.writestr("model.json", json.dumps(statement(model), indent=1))


def litert_runner(path: Path, output: str) -> Runner:
    runtime = require("ai_edge_litert.interpreter", "export")
    run = runtime.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    if "image" in run.get_input_details():
        return lambda images: np.concatenate([run(image=one)[output] for one in images])
    return lambda images, **codes: run(images=images, **codes)[output]


def write_onnx(model: keras.Model, path: Path, preprocessing: bool = False) -> None:
    """The class names and the decision rule go in the file's metadata."""
    require("onnxruntime", "export")
    serve, signature = _serving(model, preprocessing)
    proto, _ = require("tf2onnx", "export").convert.from_function(
        tf.function(serve, autograph=False), signature, opset=ONNX_OPSET
    )
    for key, value in statement(model).items():
        proto.metadata_props.add(key=key, value=json.dumps(value))
    path.write_bytes(proto.SerializeToString())


def onnx_runner(path: Path, output: str) -> Runner:
    runtime = require("onnxruntime", "export")
    session = runtime.InferenceSession(path.read_bytes(), providers=["CPUExecutionProvider"])
    if session.get_inputs()[0].name == "image":
        return lambda images: np.concatenate(
            [session.run([output], {"image": one})[0] for one in images]
        )
    return lambda images, **codes: session.run([output], {"images": images, **codes})[0]
