"""What an export computes beside the model's outputs, and what it says of itself."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from ..common import Tensor, tf, traced
from ..data.covariates import MISSING, Covariate, input_names
from ..data.familiarity import describe
from ..decoding.rule import Decoding
from ..inference.answers import answers_of
from ..models.signature import Signature, image_model_of, is_packaged, signature_of
from ..tasks import DEFAULT_TASK, TASKS
from .rules import rule_of


def exported_signature(model: keras.Model) -> Signature:
    """A bare network's outputs are classes that are named by their numbers."""
    if is_packaged(model):
        return signature_of(model)
    names = tuple(map(str, range(model.output_shape[-1])))
    return Signature(TASKS[DEFAULT_TASK](names), Decoding(model.input_shape[1:]))


def reads_plain_files(model: keras.Model) -> bool:
    """Whether a prediction needs just one PNG or JPEG file, which an export can read."""
    signature = exported_signature(model)
    is_whole = signature.kind.is_flat and not signature.decoding.mask_column
    return is_whole and not signature.covariates and signature.decoding.shape[-1] in (1, 3)


def input_specs(model: keras.Model, as_text: bool) -> list[Any]:
    """The images, then any covariates. A category is its text, or else its code."""
    covariates = exported_signature(model).covariates
    specs = [tf.TensorSpec(image_model_of(model).input_shape, "float32", name="images")]
    for name, covariate in zip(input_names(covariates), covariates, strict=True):
        dtype = "string" if as_text and covariate.levels is not None else "float32"
        specs.append(tf.TensorSpec((None,), dtype, name=name))
    return specs


def blank_inputs(specs: Sequence[Any]) -> dict[str, np.ndarray]:
    """One row that fits the `input_specs`."""
    return {
        spec.name: np.full([side or 1 for side in spec.shape], b"", object)
        if spec.dtype == tf.string
        else np.ones([side or 1 for side in spec.shape], "float32")
        for spec in specs
    }


def _codes(covariate: Covariate, cells: Tensor) -> Tensor:
    """Text is matched as `Covariate.codes` does, but for numbers' and Unicode's spellings."""
    if cells.dtype != tf.string:
        return cells

    def key(texts: Any) -> Tensor:
        spaced = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), r"[\s_-]+", " ")
        return tf.strings.strip(spaced)

    keys, levels = key(cells)[:, None], tf.constant(covariate.levels, "string")
    keys = tf.where(tf.reduce_any(keys == key(sorted(MISSING)), axis=1, keepdims=True), "", keys)
    places = tf.range(1, tf.size(levels) + 1, dtype="float32")
    return tf.reduce_sum(tf.cast(keys == key(levels), "float32") * places, axis=1) - 1


def _outputs(model: keras.Model, images: Tensor, cells: Sequence[Tensor]) -> Tensor:
    if not cells:
        return model(images, training=False)
    covariates = signature_of(model).covariates
    codes = dict(zip(input_names(covariates), map(_codes, covariates, cells), strict=True))
    return model({"images": images, **codes}, training=False)


def predicting(model: keras.Model) -> Callable[..., dict[str, Tensor]]:
    """From the `input_specs` to the task's named outputs."""
    task = exported_signature(model).task
    return lambda images, *cells: answers_of(task).named(_outputs(model, images, cells))


def answering(
    model: keras.Model, as_text: bool, flagging: bool = True
) -> Callable[..., dict[str, Tensor]]:
    """Likewise, with the decisions, and if `flagging`, for flat images `unfamiliar`."""
    signature, flags = exported_signature(model), None
    if flagging and signature.kind.is_flat and (familiar := signature.familiar):
        spec = tf.TensorSpec(image_model_of(model).input_shape)
        flags = traced_once(
            lambda images: familiar.flags(describe(images, keras.ops), keras.ops), spec
        )

    def answers(images: Tensor, *cells: Tensor) -> dict[str, Tensor]:
        outputs, task = _outputs(model, images, cells), signature.task
        decisions = rule_of(task).decisions(outputs, as_text)
        unfamiliar = {} if flags is None else {"unfamiliar": flags(images)}
        return answers_of(task).named(outputs) | decisions | unfamiliar

    return answers


def traced_once(function: Callable[[Tensor], Tensor], spec: Any) -> Callable[[Tensor], Tensor]:
    """For a large graph without weights. Saving would trace it twice for each signature."""
    return traced(function).get_concrete_function(spec)


def statement(model: keras.Model) -> dict[str, Any]:
    """All that a caller needs in order to feed the model and to read its outputs."""
    signature = exported_signature(model)
    covariates = signature.covariates
    described = map(Covariate.as_dict, covariates)
    return {
        **rule_of(signature.task).statement(),
        "task": signature.task.name,
        "input": signature.kind.name,
        "rule": " ".join(signature.rule_in_words()),
        "decoding": signature.decoding.as_dict(),
        **(
            {"covariates": dict(zip(input_names(covariates), described, strict=True))}
            if covariates
            else {}
        ),
    }
