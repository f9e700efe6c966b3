"""The JSON of TF Serving's REST API, by the rules of its `json_tensor.cc`."""

import base64
import json
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..common import tf
from ..errors import InputError
from ..export.saved_model import BYTES_SIGNATURE
from ..inference.answers import answers_of
from .service import Arrays, Service

STATUS = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
DEFAULT_SIGNATURE = "serving_default"


class Definition(NamedTuple):
    """One signature of the model's SavedModel: the specs of its inputs and outputs, by name."""

    inputs: dict[str, Any]
    outputs: dict[str, Any]


def signatures(service: Service, specs: Sequence[Any], takes_bytes: bool) -> dict[str, Definition]:
    """Define the signatures that the model's SavedModel would have. `specs` are its inputs."""
    task, inputs = service.signature.task, {spec.name: spec for spec in specs}
    details = {
        name: tf.TensorSpec((None, *rows.shape[1:]), rows.dtype)
        for name, rows in service.example.items()
        if name != "reason"
    }
    plain = {name: details[name] for name in answers_of(task).named(np.zeros((1, task.width)))}
    definitions = {
        DEFAULT_SIGNATURE: Definition(inputs, plain),
        "serve_details": Definition(inputs, details),
    }
    if takes_bytes:
        files = {"image_bytes": tf.TensorSpec((None,), "string")}
        definitions[BYTES_SIGNATURE] = Definition(files, details)
    return definitions


def metadata(name: str, definitions: Mapping[str, Definition]) -> dict[str, Any]:
    def info(key: str, spec: Any) -> dict[str, Any]:
        dims = [{"size": str(side or -1), "name": ""} for side in spec.shape]
        dtype = f"DT_{spec.dtype.name.upper().replace('FLOAT32', 'FLOAT')}"
        return {"dtype": dtype, "tensor_shape": {"dim": dims, "unknown_rank": False}, "name": key}

    described = {
        signature: {
            "inputs": {key: info(key, spec) for key, spec in definition.inputs.items()},
            "outputs": {key: info(key, spec) for key, spec in definition.outputs.items()},
            "method_name": "tensorflow/serving/predict",
        }
        for signature, definition in definitions.items()
    }
    spec = {"name": name, "signature_name": "", "version": "1"}
    return {"model_spec": spec, "metadata": {"signature_def": {"signature_def": described}}}


class Query(NamedTuple):
    """A request to predict.

    Attributes:
        inputs: By name, float32 arrays, or arrays of bytes.
        output_names: The outputs of the signature that was asked for.
        is_by_rows: Whether it gave `instances`, a row an image, and not columns as `inputs`.
    """

    inputs: Arrays
    output_names: list[str]
    is_by_rows: bool


def read_query(content: bytes, definitions: Mapping[str, Definition]) -> Query:
    """Read a request's body, or raise an InputError that says what is wrong with it."""
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"The body is not valid JSON: {error}.") from error
    if not isinstance(body, dict) or ("instances" in body) == ("inputs" in body):
        raise InputError("Send a JSON object with either 'instances' or 'inputs'.")
    signature = body.get("signature_name", "")
    if not isinstance(signature, str) or (signature and signature not in definitions):
        raise InputError(f"'signature_name' must be one of {', '.join(definitions)}.")
    specs, outputs = definitions[signature or DEFAULT_SIGNATURE]
    is_by_rows = "instances" in body
    if is_by_rows:
        if not isinstance(body["instances"], list) or not body["instances"]:
            raise InputError("'instances' must be a list with at least one item.")
        rows = [_by_name(row, list(specs)) for row in body["instances"]]
        columns = {name: [row[name] for row in rows] for name in specs}
    else:
        columns = _by_name(body["inputs"], list(specs))
    inputs = {name: _array(name, columns[name], spec) for name, spec in specs.items()}
    if len(set(map(len, inputs.values()))) > 1:
        raise InputError(f"The inputs {', '.join(specs)} must have equally many rows.")
    if not np.isfinite(inputs.get("images", 0)).all():
        raise InputError("images holds NaN or infinite pixels.")
    return Query(inputs, list(outputs), is_by_rows)


def _is_base64(value: Any) -> bool:
    return isinstance(value, dict) and list(value) == ["b64"] and isinstance(value["b64"], str)


def _by_name(given: Any, names: list[str]) -> dict[str, Any]:
    """Name the inputs of a row, or of a whole request. A lone input may come without its name."""
    named = given if isinstance(given, dict) and not _is_base64(given) else {names[0]: given}
    if set(named) != set(names):
        raise InputError(f"The inputs must be exactly {names}, and not {list(named)[:20]}.")
    return named


def _array(name: str, nested: Any, spec: Any) -> np.ndarray:
    """Turn nested lists into an array of the spec's type and shape."""
    try:
        cells = np.array(nested, object)
    except ValueError as error:
        raise InputError(f"The lists of {name} differ in length.") from error
    if not cells.size or not spec.shape.is_compatible_with(cells.shape):
        raise InputError(f"{name} has the shape {cells.shape}, not {spec.shape}.")
    if spec.dtype == tf.string:
        return np.array([_bytes(name, cell) for cell in cells], object)
    # NumPy would read null as NaN, "3" as 3 and true as 1.
    if not set(map(type, cells.flat)) <= {int, float}:
        odd = next(cell for cell in cells.flat if type(cell) not in (int, float))
        raise InputError(
            f"{name} takes numbers, and not {json.dumps(odd)[:40]}. A missing number is NaN."
        )
    try:
        numbers = cells.astype("float64")
    except OverflowError:  # JSON's integers have any length.
        numbers = np.array(np.inf)
    if (np.abs(numbers) > np.finfo("float32").max).any():
        raise InputError(f"{name} holds a number that is too large for float32.")
    return numbers.astype("float32")


def _bytes(name: str, cell: Any) -> bytes:
    """Read a string, or base64. That may hold white space, and may lack its padding."""
    if isinstance(cell, str):
        return cell.encode(errors="replace")
    if not _is_base64(cell):
        raise InputError(f'{name} takes text or {{"b64": TEXT}}, and not {json.dumps(cell)[:40]}.')
    digits = re.sub(r"\s+", "", cell["b64"], flags=re.ASCII)
    padding = "" if digits.endswith("=") else "=" * (-len(digits) % 4)
    try:
        return base64.b64decode(digits + padding, validate=True)
    except ValueError as error:
        raise InputError(f"{name} is not valid base64: {error}.") from error


def as_lists(values: np.ndarray) -> list[Any]:
    """Convert an output to what JSON can hold: text for bytes, and null for NaN."""
    if values.dtype == object:
        return np.char.decode(values.astype(bytes), "utf-8").tolist()
    return np.where(values == values, values.astype(object), np.array(None)).tolist()


def by_rows(outputs: Arrays, names: Sequence[str]) -> list[dict[str, Any]]:
    rows = zip(*(as_lists(outputs[name]) for name in names), strict=True)
    return [dict(zip(names, row, strict=True)) for row in rows]


def answer(query: Query, outputs: Arrays) -> dict[str, Any]:
    """Answer in the form of the request. A signature's only output goes without its name."""
    names = query.output_names
    if len(names) == 1:
        return {"predictions" if query.is_by_rows else "outputs": as_lists(outputs[names[0]])}
    if query.is_by_rows:
        return {"predictions": by_rows(outputs, names)}
    return {"outputs": {name: as_lists(outputs[name]) for name in names}}
