"""What an export computes beside the model's outputs, and what it says of itself."""

from collections.abc import Callable
from typing import Any

import keras

from ..common import Tensor, tf, traced
from ..decoding.rule import Decoding
from ..models.signature import Signature, is_packaged, signature_of
from ..tasks import DEFAULT_TASK, TASKS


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
    return is_whole and signature.decoding.shape[-1] in (1, 3)


def predicting(model: keras.Model) -> Callable[[Tensor], dict[str, Tensor]]:
    """From images to the task's named outputs."""
    task = exported_signature(model).task
    return lambda images: task.named_outputs(model(images, training=False))


def answering(model: keras.Model, as_text: bool) -> Callable[[Tensor], dict[str, Tensor]]:
    """From images to the named outputs, the decisions, and if they are flat, `unfamiliar`."""
    signature, flags = exported_signature(model), None
    if signature.kind.is_flat and (familiar := signature.familiar):
        spec = tf.TensorSpec(model.input_shape)
        flags = traced_once(lambda images: familiar.flags(images, keras.ops), spec)

    def answers(images: Tensor) -> dict[str, Tensor]:
        outputs, task = model(images, training=False), signature.task
        unfamiliar = {} if flags is None else {"unfamiliar": flags(images)}
        return task.named_outputs(outputs) | task.served_decisions(outputs, as_text) | unfamiliar

    return answers


def traced_once(function: Callable[[Tensor], Tensor], spec: Any) -> Callable[[Tensor], Tensor]:
    """For a large graph without weights. Saving would trace it twice for each signature."""
    return traced(function).get_concrete_function(spec)


def statement(model: keras.Model) -> dict[str, Any]:
    """All that a caller needs in order to feed the model and to read its outputs."""
    signature = exported_signature(model)
    return {
        **signature.task.statement(),
        "task": signature.task.name,
        "input": signature.kind.name,
        "rule": " ".join(signature.rule_in_words()),
        "decoding": signature.decoding.as_dict(),
    }
