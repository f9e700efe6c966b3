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
from .rules import CLASS_INDEX
from .serving import Endpoint, answering, exported_signature, input_specs, statement

Runner = Callable[..., np.ndarray]
"""A function from a batch of images, and any covariates' codes by name, to one output."""

Graph = tuple[Endpoint, list[Any]]
"""A function to convert, and the specs of its inputs."""

ONNX_OPSET = 17


def _plain_graph(model: keras.Model, flagging: bool) -> Graph:
    """Make the graph that takes a batch of images at the model's size."""
    return answering(model, as_text=False, flagging=flagging), input_specs(model, as_text=False)


def _resizing_graph(model: keras.Model) -> Graph:
    """Make the graph that takes one image of any size, and resizes and windows it."""
    decoding = exported_signature(model).decoding
    answers = answering(model, as_text=False, flagging=True)

    def serve(image: Tensor) -> dict[str, Tensor]:
        small = to_input(image, decoding, bool(decoding.high_bit_depth))
        if decoding.high_bit_depth is None:
            small = tf.where(tf.reduce_max(image) > 255, to_input(image, decoding, True), small)
        return answers(tf.reshape(small, (1, *decoding.shape)))

    return serve, [tf.TensorSpec((None, None, 3), "float32", name="image")]


def write_litert(model: keras.Model, path: Path, int8: bool, preprocessing: bool = False) -> None:
    """Write a LiteRT file of built-in operations only.

    With `int8`, the file has 8-bit weights, and it quantises activations as it runs.
    """
    require("ai_edge_litert.interpreter", "export")
    graph = _resizing_graph(model) if preprocessing else _plain_graph(model, flagging=False)
    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serving_default", *graph)
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        archive.write_out(folder, verbose=False)
        converter = tf.lite.TFLiteConverter.from_saved_model(folder, ["serving_default"])
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
        converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
        content = converter.convert()
    path.write_bytes(content if preprocessing else _litert_with_decision_last(content))
    with zipfile.ZipFile(path, "a") as attached:  # LiteRT's own tools attach files in this way.
        attached.writestr("model.json", json.dumps(statement(model), indent=1))


def _litert_with_decision_last(content: bytes) -> bytes:
    """Move `class_index` behind the other outputs, so that output 0 is the probabilities.

    The converter's order is arbitrary, and many programs read an output by its position.
    """
    schema = require("ai_edge_litert.schema_py_generated", "export")
    changed = bytearray(content)
    model = schema.Model.GetRootAs(changed)
    signature = model.SignatureDefs(0)
    named = map(signature.Outputs, range(signature.OutputsLength()))
    decisions = {one.TensorIndex() for one in named if one.Name().decode() == CLASS_INDEX}
    outputs = model.Subgraphs(signature.SubgraphIndex()).OutputsAsNumpy()  # A view of `changed`.
    outputs[:] = sorted(outputs, key=lambda tensor: tensor in decisions)
    return bytes(changed)


def litert_runner(path: Path, output: str) -> Runner:
    runtime = require("ai_edge_litert.interpreter", "export")
    run = runtime.Interpreter(model_content=path.read_bytes()).get_signature_runner()
    if "image" in run.get_input_details():
        return lambda images: np.concatenate([run(image=one)[output] for one in images])
    return lambda images, **codes: run(images=images, **codes)[output]


def write_onnx(
    model: keras.Model, path: Path, preprocessing: bool = False, flagging: bool = False
) -> None:
    """Write an ONNX file, with the class names and the decision rule in its metadata.

    `flagging` adds the output `unfamiliar`, which a file with `preprocessing` always has.
    """
    require("onnxruntime", "export")
    serve, inputs = _resizing_graph(model) if preprocessing else _plain_graph(model, flagging)
    proto, _ = require("tf2onnx", "export").convert.from_function(
        tf.function(serve, autograph=False), inputs, opset=ONNX_OPSET
    )
    if not preprocessing:  # Outputs come by name, and programs read the probabilities as output 0.
        proto.graph.output.sort(key=lambda output: output.name == CLASS_INDEX)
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
