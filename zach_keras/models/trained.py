"""A trained model: a network together with its views and its signature, in one `.keras` file."""

import os
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras

from ..errors import InputError
from ..files import PathLike, atomic
from ..layers import Calibration, ClassNames, LinearHead, MeanOverViews, TrimFrame, Views
from ..tasks import stored_task
from .copying import copy_of, stops_training
from .head import outputs_of
from .parts import image_input, resized
from .signature import image_model_of, is_packaged, signature_of

STEM = "frozen_stem"
"""The name of a pretrained model that gives a head its features, beside the network."""


def package(
    network: keras.Model,
    class_names: ClassNames | Sequence[str],
    views: Sequence[int] = (0,),
    centre_crop: float = 1.0,
    calibration: Calibration | None = None,
    trim_frames: bool = False,
    heads: Sequence[tuple[keras.Layer, LinearHead]] = (),
) -> keras.Model:
    """Wrap a network for saving and serving. The weights are shared, not copied.

    Args:
        network: A model from raw pixels to probabilities or logits.
        class_names: The names, or a `ClassNames` layer.
        views: Average the probabilities over these mirror images; see `layers.Views`.
        centre_crop: Enlarge the image so that the network sees this share of each side.
        calibration: Applied to each view. Default: what turns logits into probabilities.
        trim_frames: Cut off any plain frame first; see `layers.TrimFrame`.
        heads: Pairs of what describes an image, and the linear head that reads the description.

    Example:
        >>> network = zk.zach_vit_plus((8, 8, 3), 2, classifier_activation=None)
        >>> zk.package(network, ["ill", "well"]).predict(images[:2], verbose=0).sum(1).round(3)
        array([1., 1.], dtype=float32)
    """
    if not isinstance(class_names, ClassNames):
        class_names = ClassNames(class_names)
    *_, height, width, _ = shape = network.input_shape[1:]
    if calibration is None:
        task, (outputs, activation) = stored_task(class_names.stored()), outputs_of(network, shape)
        if activation == "logits" or (outputs, task.width) == (1, 2):
            calibration = Calibration(activation, *task.logit_scaling(), task.link.name)
    x = images = image_input(shape)
    x = TrimFrame()(x) if trim_frames else x
    if centre_crop < 1:
        larger = int(height / centre_crop), int(width / centre_crop)
        x = resized(x, *larger)
        top, left = (larger[0] - height) // 2, (larger[1] - width) // 2
        margins = ((top, larger[0] - height - top), (left, larger[1] - width - left))
        x = keras.layers.Cropping2D(margins, dtype="float32")(x)
    seen = x
    x = network(Views(views)(x) if len(views) > 1 else x)
    x = calibration(x) if calibration else x
    x = MeanOverViews(len(views))(x) if len(views) > 1 else x
    for describe, head in heads:
        x = head([x, describe(seen)])
    return keras.Model(images, class_names(x), name=f"trained_{network.name}")


def network_of(model: keras.Model) -> keras.Model:
    """Return the network inside a packaged model, and any other model as it is.

    Example:
        >>> zk.network_of(model).name
        'logreg'
    """
    if not is_packaged(model):
        return model
    nested = (layer for layer in image_model_of(model).layers if isinstance(layer, keras.Model))
    return next((inner for inner in nested if inner.name != STEM), model)


def over_views(stem: keras.Model, views: Sequence[int]) -> keras.Model:
    """Wrap a frozen model, so that its features are the mean over an image's mirror images."""
    images = image_input(stem.input_shape[1:])
    return keras.Model(images, MeanOverViews(len(views))(stem(Views(views)(images))), name=STEM)


def stem_of(model: keras.Model) -> keras.Model | None:
    """Return the frozen model that `over_views` wrapped, if a trained model has one."""
    wrappers = (layer for layer in image_model_of(model).layers if layer.name == STEM)
    inner = (layer for wrapper in wrappers for layer in wrapper.layers)
    return next((layer for layer in inner if isinstance(layer, keras.Model)), None)


def views_of(model: keras.Model) -> tuple[int, ...]:
    return next((layer.views for layer in model.layers if isinstance(layer, Views)), (0,))


def save_model(model: keras.Model, path: PathLike) -> None:
    with atomic(path) as temporary:
        model.save(temporary)


def read_model_file(path: PathLike, **options: Any) -> keras.Model:
    """Call Keras's loader with `options`, and turn its errors into an InputError."""
    try:
        with zipfile.ZipFile(path) as archive:
            if (member := archive.testzip()) is not None:
                raise ValueError(f"{member} fails its checksum")
        model = keras.saving.load_model(path, **{"compile": False, "safe_mode": True, **options})
        shapes = image_model_of(model).input_shape, model.output_shape
    except Exception as error:  # Keras, h5py and zipfile raise many kinds on a bad file.
        reason = (str(error).strip() or type(error).__name__).splitlines()[0][:200]
        raise InputError(
            f"{path} is damaged, or needs code that zach-keras does not have: {reason}"
        ) from error
    if [len(shape) for shape in shapes] not in ([4, 2], [5, 2]) or None in shapes[0][-3:]:
        raise InputError(f"{path} is not an image classifier: it maps {shapes[0]} to {shapes[1]}.")
    return model


def load_model(source: PathLike | keras.Model) -> keras.Model:
    """Open an image model's `.keras` file in safe mode. A model is returned as it is.

    Example:
        >>> model.save("model.keras")
        >>> zk.load_model("model.keras").input_shape
        (None, 8, 8, 3)
    """
    if isinstance(source, keras.Model):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"Give a Keras model or its file, not a {type(source).__name__}.")
    path = Path(source)
    if (path / "model.keras").is_file():
        path = path / "model.keras"
    if not path.is_file():
        raise InputError(f"There is no model file at {path}. Give the path of a .keras file.")
    if path.suffix != ".keras" or not zipfile.is_zipfile(path):
        raise InputError(f"{path} is damaged or is not a .keras model file.")
    model = read_model_file(path)
    if is_packaged(model):
        signature_of(model)  # One from a newer release is refused now.
    return copy_of(model, "float32") if stops_training(model) else model
