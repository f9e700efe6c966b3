"""A trained model for another site, from that site's images without labels."""

import warnings
from typing import Any

import keras
import numpy as np

from ..data.decoding.rule import levels_of
from ..data.inputs import load_inputs
from ..data.sources.listing import Reading
from ..data.stores import for_random_access, taken
from ..errors import InputError, arg, counted
from ..files import PathLike
from ..inference import seen
from ..inference.unfamiliar import LEAST_IMAGES, Familiar
from ..models.copying import copy_of
from ..models.trained import class_names_of, decoding_of, load_model, reading_of
from ..progress import console
from ..targets import task_of
from ..training.adaptation import MOST_IMAGES, adapt_batch_norm
from .predict import probabilities_of


def adapt(
    model: PathLike | keras.Model, images: Any, *, verbose: bool = False, **load_options: Any
) -> keras.Model:
    """Return a model whose batch norm, and sense of what is familiar, suit a new site.

    Args:
        model: A trained model, or its `.keras` file. It is left as it is.
        images: At least ten from that site, as `predict` takes them. Labels are not read.
        verbose: Print progress and notes. Otherwise notes are warnings.
        **load_options: As for `predict`.

    Example:
        >>> local = zk.adapt(model, images // 2)
        >>> zk.predict(local, images // 2).shift is None
        True
    """
    model = load_model(model)
    names, rule = class_names_of(model), decoding_of(model)
    load_options.pop("data_dir", None)
    reading = Reading.of({"stored": reading_of(model), "verbose": verbose, **load_options})
    inputs = load_inputs(images, rule, reading, names.names)
    every, notes = for_random_access(inputs.images), inputs.notes
    if len(every) < LEAST_IMAGES:
        raise InputError(
            f"{counted(len(every), rule.kind.name)} cannot show what a site is like. "
            f"Give at least {LEAST_IMAGES}."
        )
    sample = taken(every, np.sort(np.random.RandomState(0).permutation(len(every))[:MOST_IMAGES]))
    strata = task_of(names).strata(names.decide(probabilities_of(model, sample, verbose)))
    copy = copy_of(model, "float32")
    changed = adapt_batch_norm(copy, sample, strata)
    patients = np.array(inputs.patients) if inputs.patients and all(inputs.patients) else None
    familiar = Familiar.fit(every, patients)
    details: dict[str, Any] = {
        "familiar": familiar and familiar.as_dict(),
        "levels": levels_of(every),
    }
    if changed:
        names = seen.recorded(names, seen.ADAPTATION, sample)
        details["adapted"] = True
        notes.append(
            "The probabilities have moved, so a threshold no longer keeps its sensitivity. Run "
            f"calibrate again, with {arg('sensitivity')}, on labelled images of this site."
        )
    else:
        notes.append("This model has no batch norm to adapt, so its answers stay as they were.")
    for note in notes:
        console.print(note) if verbose else warnings.warn(note, stacklevel=2)
    output = names.replace(details=details)(class_names_of(copy).input)
    return keras.Model(copy.input, output, name=model.name)
