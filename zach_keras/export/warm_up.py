"""The requests that TF Serving replays before it answers, so that no client waits for a first call.

The file is a TFRecord of `PredictionLog` messages. They are written here by their field numbers,
since the package that defines them pins TensorFlow.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..common import tf

FILE = "assets.extra/tf_serving_warmup_requests"


def _field(number: int, content: bytes) -> bytes:
    """Encode a field of Protocol Buffers: its tag, its length in groups of 7 bits, its content."""
    head, length = [number << 3 | 2], len(content)
    while length > 127:
        head.append(length & 127 | 128)
        length >>= 7
    return bytes([*head, length]) + content


def _prediction_log(signature: str, inputs: Mapping[str, np.ndarray]) -> bytes:
    request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
    for name, values in inputs.items():
        tensor = tf.make_tensor_proto(values).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # inputs
    return _field(6, _field(1, request))  # predict_log.request


def write_warm_up(folder: Path, requests: Mapping[str, Mapping[str, np.ndarray]]) -> None:
    """Write one request for each signature. `requests` has their inputs, by signature."""
    with tf.io.TFRecordWriter(str(folder / FILE)) as writer:
        for signature, inputs in requests.items():
            writer.write(_prediction_log(signature, inputs))
