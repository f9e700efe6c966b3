"""Proving that the saved file, given the data's own files, answers as the scored model did."""

import dataclasses
import os
from pathlib import Path

import keras
import numpy as np

from ..common import gpus
from ..data.dataset import Split
from ..data.unlabelled import load_inputs
from ..decoding.source import Source
from ..errors import InputError
from ..inputs.stores import Images
from ..models.parts import walk
from ..models.signature import signature_of
from ..models.trained import read_model_file
from ..sources.manifest import Item, Manifest
from ..sources.reading import Reading
from ..training.result import FitResult
from .predict import outputs_of_model

MOST_FILES = 64
TOLERANCE = 2e-3
GPU_TOLERANCE = 2e-2
"""How far a probability may differ on a GPU, whose float32 products keep only 10 bits."""


class SavedModelMismatch(InputError):
    """The file that `train` wrote does not compute what was scored."""


def _sample(split: Split) -> Split:
    """Sample whole rows, with up to `MOST_FILES` files unless the first alone has more."""
    sample = split.at_most(MOST_FILES)
    if sample.files is None:
        return sample
    files = np.cumsum([1 + len(first.others) for first in sample.files])
    return sample.take(np.arange(max(1, (files <= MOST_FILES).sum())))


def _as_predict_reads(sample: Split, model: keras.Model) -> Images:
    decoding = signature_of(model).decoding.replace(case_by=None)
    items = [
        Item(Source(file.path), f"{row}/{number:06}", case=str(row), listed=True)
        for row, first in enumerate(() if sample.files is None else sample.files)
        for number, file in enumerate((first, *first.others))
    ]
    if items and all(os.path.exists(item.path) for item in items):
        return load_inputs(Manifest(items), decoding, Reading()).images
    return load_inputs(dataclasses.replace(sample, files=None), decoding, Reading()).images


def _reloaded(path: Path, model: keras.Model) -> keras.Model:
    """Load the file again.

    We have just written the file, so the user's own layers in it can be trusted.
    """
    kinds = {type(layer) for layer in walk(model)}
    foreign = {k.__name__: k for k in kinds if not k.__module__.startswith("keras.")}
    return read_model_file(path, custom_objects=foreign, safe_mode=keras.layers.Lambda not in kinds)


def verify_saved(path: Path, fitted: FitResult, split: Split) -> None:
    """Raise unless the file gives some of these images the fit's probabilities and labels."""
    saved, sample = _reloaded(path, fitted.model), _sample(split)
    outputs = outputs_of_model(saved, _as_predict_reads(sample, saved), columns=sample.columns)
    difference = np.abs(outputs - fitted.outputs_for(sample)).max()
    stored, task = signature_of(saved).task, fitted.signature.task
    if not difference / task.output_unit <= (GPU_TOLERANCE if gpus() else TOLERANCE):
        fault = f"its outputs differ from those that were scored by up to {difference:.2g}"
    elif stored != task:
        fault = "it picks other labels than those that were scored"
    else:
        return
    raise SavedModelMismatch(
        f"The saved model was not kept: on {len(sample)} of the data's own {sample.kind.name}s, "
        f"{fault}. Unless they were changed after they were read, this is a bug in zach-keras."
    )
