"""A trained model for another site, from that site's images without labels."""

import warnings
from typing import Any

import keras
import numpy as np

from ..data.familiarity import LEAST_IMAGES, Familiar
from ..errors import InputError, counted
from ..files import PathLike
from ..inference import seen
from ..inputs.levels import levels_of
from ..inputs.stores import for_random_access, taken
from ..models.copying import copy_of
from ..models.joint import with_image_model
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model
from ..progress import console
from ..training.adaptation import MOST_IMAGES, adapt_batch_norm
from .loading import inputs_for
from .predict import outputs_of_model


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
    signature = signature_of(model)
    inputs = inputs_for(signature, images, verbose=verbose, **load_options)
    every, notes = for_random_access(inputs.images), inputs.notes
    if len(every) < LEAST_IMAGES:
        raise InputError(
            f"{counted(len(every), signature.kind.name)} cannot show what a site is like. "
            f"Give at least {LEAST_IMAGES}."
        )
    sample = taken(every, np.sort(np.random.RandomState(0).permutation(len(every))[:MOST_IMAGES]))
    task, copy = signature_of(image_model_of(model)).task, copy_of(image_model_of(model), "float32")
    groups = task.balanced_by(task.decide(outputs_of_model(copy, sample, verbose)))
    patients = np.array(inputs.patients) if inputs.patients and all(inputs.patients) else None
    signature = signature.replace(familiar=Familiar.fit(every, patients), levels=levels_of(every))
    if adapt_batch_norm(copy, sample, groups):
        signature = seen.recorded(signature, seen.ADAPTATION, sample).replace(adapted=True)
        notes.append(
            "The model's outputs have moved, so a threshold or an interval no longer holds. Run "
            "calibrate again, on labelled images of this site."
        )
    else:
        notes.append("This model has no batch norm to adapt, so its answers stay as they were.")
    for note in notes:
        console.print(note) if verbose else warnings.warn(note, stacklevel=2)
    return with_image_model(model, copy, signature)
