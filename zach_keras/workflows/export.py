"""Writing an export only if its runtime agrees with the Keras model."""

import contextlib
import dataclasses
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.dataset import Split
from ..data.decoding.pixels import png_bytes
from ..data.decoding.resize import resize, to_bytes
from ..data.decoding.rule import conform
from ..data.inputs import windowed
from ..data.kinds import CASE, IMAGE, as_cases
from ..data.stores import Images, batches
from ..errors import InputError
from ..export import converters, saved_model
from ..export.client import client_path, write_client
from ..export.serving import statement
from ..export.target import check_target, staged
from ..files import PathLike
from ..models.copying import in_float32
from ..models.trained import class_names_of, decoding_of, load_model
from ..outputs import check_replaceable
from ..targets import task_of
from .loading import default_split, in_model_classes, load_for_model, novelty_of
from .predict import probabilities_of

FORMATS = ("savedmodel", "litert", "onnx")

FLOAT_TOLERANCE = 1e-4
RESIZED_TOLERANCE = 0.02
"""Two resizings round a few pixels to different levels."""
INT8_MEAN_TOLERANCE = 0.1
"""Of the mean, over images, of the largest difference in a probability."""
INT8_F1_LOSS = 0.02

_CHECKED_IMAGES = 2000
_BATCH = 7


class ExportMismatch(InputError):
    """The exported file does not compute what the Keras model does."""


@dataclasses.dataclass(frozen=True)
class Exported:
    """What was measured in the format's own runtime.

    Attributes:
        difference: The largest difference from the Keras model in any probability.
        latency_ms: The median time for one image.
        macro_f1: Of the Keras model and of the export, if labelled data was given.
        rule: How to pick a class from the probabilities, in words.
        client: A script that classifies image files with the export.
    """

    path: Path
    images: int
    difference: float
    size_bytes: int
    latency_ms: float
    macro_f1: tuple[float, float] | None = None
    notes: tuple[str, ...] = ()
    rule: str = ""
    client: Path | None = None


def _sample(model: keras.Model, data: Any, **options: Any) -> tuple[Split, list[str]]:
    """Images to compare on, and notes on them."""
    if data is None:
        shape, random = model.input_shape[1:], np.random.RandomState(0)
        rows = (_BATCH, *(side or 3 for side in shape[:-3]))
        coarse = [random.uniform(0, 255, (*rows, n, n, shape[-1])) for n in (2, 5, 14)]
        images: Images = np.concatenate([to_bytes(resize(noise, shape[-3:-1])) for noise in coarse])
        if decoding_of(model).kind is CASE:
            np.asarray(images)[::2, -1] = 0  # Some are shorter.
            images = as_cases(images)
        return Split(images, np.zeros(len(images), int)), []
    dataset = load_for_model(model, data, **options)
    split = dataset.split(default_split(dataset)).at_most(_CHECKED_IMAGES)
    return in_model_classes(model, dataset, split)[0], [
        *dataset.notes,
        *novelty_of(model, split).notes,
    ]


def _as_files(model: keras.Model, images: Images) -> tuple[Images, Images]:
    """Images at another size and at the training files' depth, and what `predict` makes of them."""
    rule, (height, width) = decoding_of(model), images.shape[1:3]
    raw = np.asarray(conform(images, (height + 9, 2 * width + 1, 3)))
    if not rule.deep:
        return raw, rule.conform(raw)
    low, high = rule.window or (0, 4095)
    raw = raw * np.float32((high - low) / 255) + np.float32(low)
    return raw, windowed(raw, rule)


def export(
    model: PathLike | keras.Model,
    out: PathLike,
    format: str = "savedmodel",
    *,
    int8: bool = False,
    preprocessing: bool = False,
    data: Any = None,
    overwrite: bool = False,
    **load_options: Any,
) -> Exported:
    """Export a model, load the result in its runtime, and compare the two.

    Args:
        model: A model, or its `.keras` file.
        out: A folder for "savedmodel", otherwise a file.
        format: "savedmodel", "litert" or "onnx".
        int8: Quantise a LiteRT file.
        preprocessing: Make a LiteRT or ONNX file take one image of any size, at its own depth, and
            resize it, window it and apply the decision rule itself. A SavedModel always can.
        data: Labelled images to compare on. Default: generated images.
        overwrite: Replace an earlier export.
        **load_options: For `load_dataset`.

    Raises:
        ExportMismatch: If they disagree. Nothing is written then.

    Example:
        >>> zk.export_model(model, "served/1").difference < 1e-4
        True
    """
    if format not in FORMATS or (int8 and format != "litert"):
        raise InputError(f"The formats are {', '.join(FORMATS)}, and int8 is for litert alone.")
    out, model = Path(out).absolute(), in_float32(load_model(model))
    check_target(out, format, overwrite)
    preprocessing, has_client = (
        preprocessing and format != "savedmodel",
        decoding_of(model).kind is IMAGE and model.input_shape[3] in (1, 3),
    )
    if preprocessing and not has_client:
        raise InputError("Only a model of flat grey or RGB images can do its own preprocessing.")
    if has_client and client_path(out, format).exists():
        check_replaceable(client_path(out, format), overwrite)
    sample, notes = _sample(model, data, **load_options)
    # On a GPU, TF32 would move the reference by more than the tolerance.
    expected, first = probabilities_of(model, sample.images, device="CPU"), sample.images[:_BATCH]
    with staged(out) as temporary, contextlib.ExitStack() as stack:
        differences, raw = [], sample.images
        if format == "savedmodel":
            saved_model.write(model, temporary)
            served = stack.enter_context(saved_model.signatures(temporary))
            run = lambda images: served["serving_default"](images)["probabilities"]  # noqa: E731
            if encoded := served.get(saved_model.BYTES_SIGNATURE):
                answer = encoded([png_bytes(image) for image in first])["probabilities"]
                differences.append(np.abs(answer - expected[:_BATCH]))
            has_client = encoded is not None
        elif format == "litert":
            converters.write_litert(model, temporary, int8, preprocessing)
            run = converters.litert_runner(temporary)
        else:
            converters.write_onnx(model, temporary, preprocessing)
            run = converters.onnx_runner(temporary)
        if preprocessing:
            raw, prepared = _as_files(model, sample.images)
            expected, first = probabilities_of(model, prepared, device="CPU"), raw[:_BATCH]
        found = np.concatenate([run(x.astype("float32")) for x in batches(raw, _BATCH)])
        one = first[:1].astype("float32")
        differences += [np.abs(found - expected), np.abs(run(one) - expected[:1])]
        worst = np.concatenate(differences).max(axis=1)
        scores = None if data is None else _macro_f1(model, sample.labels, expected, found)
        _judge(worst, scores, int8, RESIZED_TOLERANCE if preprocessing else FLOAT_TOLERANCE)
        files = temporary.rglob("*") if temporary.is_dir() else [temporary]
        size = sum(file.stat().st_size for file in files if file.is_file())
        latency = _latency_ms(run, one)
    if has_client:
        write_client(model, out, format, preprocessing, overwrite)
    figures = len(sample), float(worst.max()), size, latency, scores
    client = client_path(out, format) if has_client else None
    return Exported(out, *figures, tuple(notes), statement(model)["rule"], client)


def _macro_f1(
    model: keras.Model, labels: np.ndarray, expected: np.ndarray, found: np.ndarray
) -> tuple[float, float]:
    task = task_of(class_names_of(model))
    known = (labels < task.width).reshape(len(labels), -1).all(axis=1)
    before, after = (
        task.scores(labels[known], p[known], task.decide(p[known]))["macro_f1"].value
        for p in (expected, found)
    )
    return before, after


def _judge(worst: np.ndarray, scores: tuple[float, float] | None, int8: bool, limit: float) -> None:
    figure, limit = (worst.mean(), INT8_MEAN_TOLERANCE) if int8 else (worst.max(), limit)
    if not figure <= limit:
        fault = f"its probabilities differ from the Keras model's by {figure:.2g}, over {limit:g}"
    elif int8 and scores and scores[0] - scores[1] > INT8_F1_LOSS:
        fault = f"macro-F1 falls from {scores[0]:.3f} to {scores[1]:.3f}"
    else:
        return
    advice = "Export in float32." if int8 else "Try another format."
    raise ExportMismatch(f"The export was not kept: {fault}. {advice}")


def _latency_ms(run: converters.Runner, image: np.ndarray) -> float:
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        run(image)
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))
