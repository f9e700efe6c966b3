"""What an export computes beside the model's outputs, and what it says of itself."""

from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from ..common import Tensor, tf, traced
from ..data.covariates import Covariate, input_names
from ..data.familiarity import describe
from ..data.signature import Signature
from ..decoding.rule import Decoding
from ..inference.answers import answers_of
from ..inference.site_tests import rule_and_site
from ..models.signature import image_model_of, is_packaged, signature_of
from ..tasks import DEFAULT_TASK, TASKS
from .categories import category_codes
from .rules import rule_of

Endpoint = Callable[..., dict[str, Tensor]]
"""A function of a graph, from the images and any covariates to outputs by name."""

_KNOWN_IN_GRAPH = ("image",)
"""The kinds of input that an export can itself decode from a file, and describe for its flag."""


def exported_signature(model: keras.Model) -> Signature:
    """Return a model's signature. A bare network gets classes that are named by their numbers."""
    if is_packaged(model):
        return signature_of(model)
    names = tuple(map(str, range(model.output_shape[-1])))
    return Signature(TASKS[DEFAULT_TASK](names), Decoding(model.input_shape[1:]))


def reads_single_images(model: keras.Model) -> bool:
    """Whether a prediction is made for the whole of one grey or RGB image."""
    signature = exported_signature(model)
    is_whole = signature.kind.name in _KNOWN_IN_GRAPH and not signature.decoding.mask_column
    return is_whole and signature.decoding.shape[-1] in (1, 3)


def reads_plain_files(model: keras.Model) -> bool:
    """Whether a prediction needs just one PNG or JPEG file, which an export can read."""
    return reads_single_images(model) and not exported_signature(model).covariates


def input_specs(model: keras.Model, as_text: bool) -> list[Any]:
    """List the inputs: the images, then any covariates. A category is text, or else its code."""
    covariates = exported_signature(model).covariates
    specs = [tf.TensorSpec(image_model_of(model).input_shape, "float32", name="images")]
    for name, covariate in zip(input_names(covariates), covariates, strict=True):
        dtype = "string" if as_text and covariate.levels is not None else "float32"
        specs.append(tf.TensorSpec((None,), dtype, name=name))
    return specs


def blank_inputs(specs: Sequence[Any]) -> dict[str, np.ndarray]:
    """Make one row of inputs that fits the `input_specs`."""
    return {
        spec.name: np.full([side or 1 for side in spec.shape], b"", object)
        if spec.dtype == tf.string
        else np.ones([side or 1 for side in spec.shape], "float32")
        for spec in specs
    }


def _outputs(model: keras.Model, images: Tensor, cells: Sequence[Tensor]) -> Tensor:
    """Run the model. Each covariate's cells are codes already, or a category's texts."""
    if not cells:
        return model(images, training=False)
    covariates = signature_of(model).covariates
    codes = {
        name: category_codes(covariate, values) if values.dtype == tf.string else values
        for name, covariate, values in zip(input_names(covariates), covariates, cells, strict=True)
    }
    return model({"images": images, **codes}, training=False)


def predicting(model: keras.Model) -> Endpoint:
    """Make a function from the `input_specs` to the task's named outputs."""
    task = exported_signature(model).task
    return lambda images, *cells: answers_of(task).named(_outputs(model, images, cells))


def answering(model: keras.Model, as_text: bool, flagging: bool) -> Endpoint:
    """Make a function from the `input_specs` to the named outputs and the decisions.

    Args:
        model: The model to run.
        as_text: Give the decision as a label, and not as a class's index.
        flagging: Add `unfamiliar`, if the model takes flat images and knows its training images.
    """
    signature, flags = exported_signature(model), None
    familiar = signature.familiar
    if flagging and familiar and signature.kind.name in _KNOWN_IN_GRAPH:
        spec = tf.TensorSpec(image_model_of(model).input_shape)
        flags = traced_once(
            lambda images: familiar.flags(describe(images, keras.ops, familiar.stride), keras.ops),
            spec,
        )

    def answers(images: Tensor, *cells: Tensor) -> dict[str, Tensor]:
        outputs, task = _outputs(model, images, cells), signature.task
        decisions = rule_of(task).decisions(outputs, as_text)
        unfamiliar = {} if flags is None else {"unfamiliar": flags(images)}
        return answers_of(task).named(outputs) | decisions | unfamiliar

    return answers


def doubling_lone_pictures(endpoint: Endpoint) -> Endpoint:
    """Make an endpoint compute a lone picture twice, as `predictor.never_alone` does for arrays.

    oneDNN convolves a batch of one with its reference code, which is far slower than two pictures.
    """

    def doubled(images: Tensor, *cells: Tensor) -> dict[str, Tensor]:
        shape = tf.shape(images)
        extra_rows = tf.cast(tf.reduce_prod(shape[:-3]) == 1, "int32")
        padded = [tf.concat([rows, rows[:extra_rows]], axis=0) for rows in (images, *cells)]
        return {name: rows[: shape[0]] for name, rows in endpoint(*padded).items()}

    return doubled


def traced_once(function: Callable[[Tensor], Tensor], spec: Any) -> Callable[[Tensor], Tensor]:
    """Trace a large function without weights now. Saving would trace it twice a signature."""
    return traced(function).get_concrete_function(spec)


def statement(model: keras.Model) -> dict[str, Any]:
    """State all that a caller needs in order to feed the model and to read its outputs."""
    signature = exported_signature(model)
    stated = {
        **rule_of(signature.task).statement(),
        "task": signature.task.name,
        "input": signature.kind.name,
        "rule": " ".join(rule_and_site(model)),
        "decoding": signature.decoding.as_dict(),
    }
    if covariates := signature.covariates:
        described = map(Covariate.as_dict, covariates)
        stated["covariates"] = dict(zip(input_names(covariates), described, strict=True))
    return stated
