"""Predicting with a network that `prepare` set up, or with a Keras checkpoint of one."""

import json
import zipfile
from typing import Any

import keras

from ..files import PathLike, model_file
from ..layers import Calibration, ClassNames
from ..models.copying import in_float32
from ..models.signature import is_packaged
from ..models.trained import load_model, package
from ..notes import Note
from ..notes.training import bare_network
from ..training.objective import TaskLoss


def load_for_prediction(source: PathLike | keras.Model) -> tuple[keras.Model, list[Note]]:
    """Open a trained model. A prepared network is packaged by what its loss holds, with a note."""
    model = load_model(source)
    loss = None if is_packaged(model) else _task_loss(source)
    if loss is None:
        return model, []
    task, packaging = loss.objective.task, dict(loss.packaging)
    names = ClassNames.storing(packaging.pop("signature", None) or task.as_dict())
    calibration = Calibration(loss.objective.activation, *task.logit_scaling(), task.link.name)
    return package(in_float32(model), names, calibration=calibration, **packaging), [bare_network()]


def _task_loss(source: PathLike | keras.Model) -> TaskLoss | None:
    """Find the loss that `prepare` compiled a network with. A file's optimiser is not loaded."""
    if isinstance(source, keras.Model):
        loss: Any = getattr(source, "loss", None)
        return loss if isinstance(loss, TaskLoss) else None
    path = model_file(source)
    with zipfile.ZipFile(path) as archive:
        compiled = json.loads(archive.read("config.json")).get("compile_config") or {}
    loss = compiled.get("loss")
    if not isinstance(loss, dict) or loss.get("class_name") != TaskLoss.__name__:
        return None
    return keras.saving.deserialize_keras_object(loss)
