"""A SavedModel for TF Serving."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from ..layers import ClassNames
from ..models.trained import decoding_of
from .preprocessing import decode

Tensor = Any

BYTES_SIGNATURE = "serve_bytes"


def write(model: keras.Model, path: Path) -> None:
    shape, names = tuple(model.input_shape[1:]), model.layers[-1]

    def serve(images: Tensor) -> dict[str, Tensor]:
        return {"probabilities": model(images, training=False)}

    def serve_bytes(image_bytes: Tensor) -> dict[str, Tensor]:
        spec = tf.TensorSpec(shape, "float32")
        images = tf.map_fn(
            lambda one: decode(one, decoding_of(model)), image_bytes, fn_output_signature=spec
        )
        probabilities = model(images, training=False)
        chosen = tf.argmax(probabilities, axis=1, output_type="int32")
        if names.threshold is not None:
            above = probabilities[:, names.positive] >= names.threshold
            chosen = tf.where(above, names.positive, 1 - names.positive)
        texts = tf.constant([name.encode(errors="replace") for name in names.names])
        return {
            "probabilities": probabilities,
            "label": tf.gather(texts, chosen),
            # A row for each image: TF Serving's row format needs that of every output.
            "class_names": tf.tile(texts[None], [tf.shape(chosen)[0], 1]),
        }

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint("serve", serve, [tf.TensorSpec((None, *shape), "float32", name="images")])
    if isinstance(names, ClassNames) and shape[2] in (1, 3):
        encoded = tf.TensorSpec((None,), "string", name="image_bytes")
        archive.add_endpoint(BYTES_SIGNATURE, serve_bytes, [encoded])
    archive.write_out(str(path), verbose=False)


@contextlib.contextmanager
def signatures(path: Path) -> Iterator[dict[str, Callable[[Any], dict[str, np.ndarray]]]]:
    """Open a SavedModel through the session loader that TF Serving uses."""
    with contextlib.closing(tf.compat.v1.Session(graph=tf.Graph())) as session:
        with session.graph.as_default():
            found = tf.compat.v1.saved_model.load(session, ["serve"], str(path)).signature_def

        def runner(signature: Any) -> Callable[[Any], dict[str, np.ndarray]]:
            outputs = {name: tensor.name for name, tensor in signature.outputs.items()}
            (source,) = signature.inputs.values()
            return lambda value: session.run(outputs, {source.name: value})

        yield {name: runner(signature) for name, signature in found.items() if signature.inputs}
