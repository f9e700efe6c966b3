"""The JSON of TF Serving's REST API."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..common import tf
from ..errors import InputError
from ..export.saved_model import BYTES_SIGNATURE
from ..inference.answers import answers_of
from .service import Arrays, Service

STATUS = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}


def signatures(service: Service, takes_bytes: bool) -> dict[str, dict[str, dict[str, Any]]]:
    """For each signature of the model's SavedModel, the specs of its inputs and outputs."""
    task, example = service.signature.task, service.example
    details = {
        k: tf.TensorSpec((None, *v.shape[1:]), v.dtype) for k, v in example.items() if k != "reason"
    }
    inputs = {spec.name: spec for spec in service.specs}
    plain = {name: details[name] for name in answers_of(task).named(np.zeros((1, task.width)))}
    encoded = {"inputs": {"image_bytes": tf.TensorSpec((None,), "string")}, "outputs": details}
    return {
        "serving_default": {"inputs": inputs, "outputs": plain},
        "serve_details": {"inputs": inputs, "outputs": details},
    } | ({BYTES_SIGNATURE: encoded} if takes_bytes else {})


def metadata(name: str, definitions: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    def info(key: str, spec: Any) -> dict[str, Any]:
        dims = [{"size": str(side or -1), "name": ""} for side in spec.shape]
        dtype = f"DT_{spec.dtype.name.upper().replace('FLOAT32', 'FLOAT')}"
        return {"dtype": dtype, "tensor_shape": {"dim": dims, "unknown_rank": False}, "name": key}

    described = {
        signature: {
            side: {k: info(k, v) for k, v in specs.items()} for side, specs in sides.items()
        }
        | {"method_name": "tensorflow/serving/predict"}
        for signature, sides in definitions.items()
    }
    spec = {"name": name, "signature_name": "", "version": "1"}
    return {"model_spec": spec, "metadata": {"signature_def": {"signature_def": described}}}


def _bytes(cell: Any) -> bytes:
    return base64.b64decode(cell["b64"], validate=True) if isinstance(cell, dict) else cell.encode()


def parsed(body: Mapping[str, Any], specs: Mapping[str, Any]) -> Arrays:
    """A request by rows (`instances`) or by columns (`inputs`)."""
    if ("instances" in body) == ("inputs" in body):
        raise InputError("Give either 'instances' or 'inputs'.")
    try:
        given = body.get("inputs", rows := body.get("instances"))
        if rows and isinstance(rows[0], dict) and "b64" not in rows[0]:
            given = {name: [row[name] for row in rows] for name in rows[0]}
        given = given if isinstance(given, dict) else {next(iter(specs)): given}
        arrays = {
            name: np.array(list(map(_bytes, given[name])), object)
            if spec.dtype == tf.string
            else np.array(given[name], "float32")
            for name, spec in specs.items()
        }
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"Cannot read the inputs {', '.join(specs)}: {error!r}") from error
    rows = next(iter(arrays.values())).shape[:1]
    for name, values in arrays.items():
        if (
            not values.size
            or not specs[name].shape.is_compatible_with(values.shape)
            or values.shape[:1] != rows
        ):
            raise InputError(f"{name} has the shape {values.shape}, not {specs[name].shape}.")
    if not np.isfinite(arrays.get("images", 0)).all():
        raise InputError("images holds NaN or infinite pixels.")
    return arrays


def plain(values: np.ndarray) -> list[Any]:
    """As JSON holds them, with null for NaN."""
    if values.dtype == object:
        return np.char.decode(values.astype(bytes), "utf-8").tolist()
    return np.where(values == values, values.astype(object), np.array(None)).tolist()


def by_rows(outputs: Arrays, names: Sequence[str]) -> list[dict[str, Any]]:
    rows = zip(*(plain(outputs[name]) for name in names), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def answer(body: Mapping[str, Any], outputs: Arrays, names: Sequence[str]) -> dict[str, Any]:
    """In the request's form. A signature's only output goes without its name."""
    key = "predictions" if "instances" in body else "outputs"
    if len(names) == 1:
        return {key: plain(outputs[names[0]])}
    return {
        key: by_rows(outputs, names)
        if "instances" in body
        else {n: plain(outputs[n]) for n in names}
    }
