"""What an export computes beside the probabilities, and what it says of itself."""

from collections.abc import Callable
from typing import Any

import keras

from ..common import Tensor, tf, traced
from ..inference.calibration import rule_in_words
from ..inference.unfamiliar import Familiar
from ..layers import ClassNames
from ..models.trained import decoding_of, details_of
from ..targets import task_of


def names_of(model: keras.Model) -> ClassNames:
    """A bare network's outputs are named by their numbers."""
    last = model.layers[-1]
    return (
        last
        if isinstance(last, ClassNames)
        else ClassNames(list(map(str, range(model.output_shape[-1]))))
    )


def answering(model: keras.Model) -> Callable[[Tensor], dict[str, Tensor]]:
    """From images to probabilities, the chosen class or findings, and if flat, `unfamiliar`."""
    flags, shape = None, model.input_shape
    if len(shape) == 4 and (familiar := Familiar.from_details(details_of(model))):
        flags = traced_once(lambda images: familiar.flags(images, keras.ops), tf.TensorSpec(shape))

    def answers(images: Tensor) -> dict[str, Tensor]:
        probabilities = model(images, training=False)
        chosen = tf.cast(names_of(model).choose(probabilities, tf), "int32")
        unfamiliar = {} if flags is None else {"unfamiliar": flags(images)}
        return {"probabilities": probabilities, "class_index": chosen, **unfamiliar}

    return answers


def traced_once(function: Callable[[Tensor], Tensor], spec: Any) -> Callable[[Tensor], Tensor]:
    """For a large graph without weights. Saving would trace it twice for each signature."""
    return traced(function).get_concrete_function(spec)


def statement(model: keras.Model) -> dict[str, Any]:
    """All that a caller needs in order to feed the model and to read its probabilities."""
    names = names_of(model)
    positive = names.positive_class or (names.names[1] if names.threshold else None)
    return {
        "class_names": list(names.names),
        "positive_class": positive,
        "threshold": names.threshold,
        "class_weights": list(names.class_weights or [1.0] * len(names.names)),
        "task": names.task,
        **({"thresholds": names.thresholds} if task_of(names).independent else {}),
        "input": decoding_of(model).kind.name,
        "rule": " ".join(rule_in_words(names)),
        "decoding": decoding_of(model).as_dict(),
    }
