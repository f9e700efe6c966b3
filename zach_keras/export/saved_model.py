"""A SavedModel for TF Serving."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..common import Tensor, tf
from ..decoding.pixels import png_bytes
from ..files import write_json
from ..models.signature import image_model_of, is_packaged, signature_of
from .preprocessing import decode
from .serving import (
    answering,
    blank_inputs,
    doubling_lone_pictures,
    input_specs,
    predicting,
    reads_plain_files,
    statement,
    traced_once,
)
from .warm_up import write_warm_up

BYTES_SIGNATURE = "serve_bytes"
GRAPH = "saved_model.pb"

_MUST_COMPILE = "_XlaMustCompile"


def write(model: keras.Model, path: Path) -> None:
    """Write the SavedModel, with its statement and a warm-up request for each signature."""
    shape = tuple(image_model_of(model).input_shape[1:])
    serve = doubling_lone_pictures(predicting(model))
    serve_details = doubling_lone_pictures(answering(model, as_text=True, flagging=True))
    inputs = input_specs(model, as_text=True)

    def serve_bytes(image_bytes: Tensor) -> dict[str, Tensor]:
        return serve_details(
            tf.map_fn(decoded, image_bytes, fn_output_signature=tf.TensorSpec(shape))
        )

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve, inputs)  # Keras makes the first one `serving_default`.
    archive.add_endpoint("serve_details", serve_details, inputs)
    requests = dict.fromkeys(["serving_default", "serve_details"], blank_inputs(inputs))
    if is_packaged(model) and reads_plain_files(model):
        decoding = signature_of(model).decoding
        decoded = traced_once(lambda file: decode(file, decoding), tf.TensorSpec((), "string"))
        encoded = tf.TensorSpec((None,), "string", name="image_bytes")
        archive.add_endpoint(BYTES_SIGNATURE, serve_bytes, [encoded])
        requests[BYTES_SIGNATURE] = {
            "image_bytes": np.array([png_bytes(np.zeros(shape, "uint8"))], object)
        }
    archive.write_out(str(path), verbose=False)
    _without_xla(path)
    write_json(path / "assets.extra/model.json", statement(model))
    write_warm_up(path, requests)


def _without_xla(path: Path) -> None:
    """Remove each function's demand for XLA, which TF Serving has off on a CPU.

    Keras's grouped convolutions make that demand. Our check then runs what a server would run.
    """
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    saved = SavedModel.FromString((path / GRAPH).read_bytes())
    (meta,) = saved.meta_graphs
    functions = meta.graph_def.library.function
    nodes = [*meta.graph_def.node, *functions, *(n for f in functions for n in f.node_def)]
    marked = [node for node in nodes if _MUST_COMPILE in node.attr and node.attr[_MUST_COMPILE].b]
    for node in marked:
        del node.attr[_MUST_COMPILE]
    if marked:
        (path / GRAPH).write_bytes(saved.SerializeToString())
        (path / "fingerprint.pb").unlink(missing_ok=True)


@contextlib.contextmanager
def signatures(path: Path) -> Iterator[dict[str, Callable[..., dict[str, np.ndarray]]]]:
    """Open a SavedModel on the CPU, through the session loader that TF Serving uses."""
    config = tf.compat.v1.ConfigProto(device_count={"GPU": 0})
    with contextlib.closing(tf.compat.v1.Session(graph=tf.Graph(), config=config)) as session:
        with session.graph.as_default():
            definitions = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def

        def run(signature: Any, images: Any, **others: Any) -> dict[str, np.ndarray]:
            outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
            feeds = {t.name: others.get(name, images) for name, t in signature.inputs.items()}
            return session.run(outputs, feeds)

        yield {
            name: functools.partial(run, signature)
            for name, signature in definitions.items()
            if signature.inputs
        }
