"""Adapting a trained model to another site, from that site's images without labels."""

import warnings
from typing import Any

import keras
import numpy as np

from ..data.familiarity import LEAST_IMAGES, Familiar
from ..data.signature import Signature
from ..errors import InputError, counted
from ..files import PathLike
from ..inference import seen
from ..inference.shift import Compared
from ..inference.site_tests import forget_site_test, site_notes
from ..inputs.levels import levels_of
from ..inputs.stores import Images, for_random_access, taken
from ..models.copying import copy_of
from ..models.joint import with_image_model
from ..models.signature import image_model_of, signature_of
from ..models.trained import load_model
from ..notes import shift as notes
from ..progress import console
from ..tasks import marks
from ..training.statistics import ADAPTATION_IMAGES, adapt_batch_norm
from .loading import inputs_for
from .predict import outputs_of_model


def adapt(
    model: PathLike | keras.Model, images: Any, *, verbose: bool = False, **load_options: Any
) -> keras.Model:
    """Return a model whose batch norm, and sense of what is familiar, suit a new site.

    The answers stay as they were where another mix of cases could explain the difference, which
    is always so for regression. The result says that it was never tested at this site, until
    `calibrate` or `evaluate` has seen labels there.

    Args:
        model: A trained model, or its `.keras` file. It is left as it is.
        images: At least ten images from that site, as `predict` takes them. Labels are not read.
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
    every = for_random_access(inputs.images)
    if len(every) < LEAST_IMAGES:
        raise InputError(
            f"{counted(len(every), signature.kind.name)} cannot show what a site is like. "
            f"Give at least {LEAST_IMAGES}."
        )
    sample = taken(
        every, np.sort(np.random.RandomState(0).permutation(len(every))[:ADAPTATION_IMAGES])
    )
    copy = copy_of(image_model_of(model), "float32")
    reason_unchanged = _move_batch_norm(copy, signature, sample, verbose)
    if reason_unchanged is None:
        signature = seen.recorded(signature, seen.ADAPTATION, sample)
    patients = np.array(inputs.patients) if inputs.patients and all(inputs.patients) else None
    signature = signature.replace(
        familiar=Familiar.fit(every, patients), levels=levels_of(every), adapted=True
    )
    adapted = with_image_model(model, copy, signature)
    forget_site_test(adapted)
    outcome = (
        notes.answers_unchanged(reason_unchanged) if reason_unchanged else notes.outputs_moved()
    )
    for note in (*inputs.notes, outcome, *site_notes(adapted)):
        console.print(note) if verbose else warnings.warn(note, stacklevel=2)
    return adapted


def _move_batch_norm(
    model: keras.Model, signature: Signature, sample: Images, verbose: bool
) -> str | None:
    """Adapt the model in place, or give the reason not to; see `notes.answers_unchanged`.

    Batch norm centres whatever it is shown. It may only see images whose classes can be balanced
    as in training, or it would pull a site's larger or sicker cases back to the old average.
    """
    task, familiar = signature_of(model).task, signature.familiar
    if not task.has_classes:
        return "numbers"
    if familiar and not Compared(familiar, sample).shift(None):
        return "not shifted"
    decisions = task.decide(outputs_of_model(model, sample, verbose))
    called = marks(decisions, task.width)
    if not called.any(axis=0).all() or called.all(axis=0).any():
        return "classes missing"
    return None if adapt_batch_norm(model, sample, task.balanced_by(decisions)) else "no batch norm"
