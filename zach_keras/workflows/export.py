"""Writing an export only if its runtime agrees with the Keras model."""

import contextlib
import dataclasses
import functools
import itertools
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import keras
import numpy as np

from ..data.covariates import coded
from ..data.dataset import Split
from ..data.unlabelled import windowed
from ..decoding.pixels import png_bytes
from ..decoding.resize import resize, to_bytes
from ..decoding.rule import Decoding
from ..errors import InputError
from ..evaluation.metrics import TITLES
from ..export import converters, saved_model
from ..export.client import client_path, write_client
from ..export.serving import exported_signature, reads_plain_files, statement
from ..export.target import check_target, staged
from ..files import PathLike
from ..inference.answers import answers_of
from ..inputs import conform
from ..inputs.case import as_cases
from ..inputs.stores import Images, batches
from ..models.copying import in_float32
from ..models.signature import signature_of
from ..models.trained import load_model
from ..outputs import check_replaceable
from ..tasks import Task
from .loading import default_split, in_model_classes, load_for_model, novelty_of
from .predict import outputs_of_model

FORMATS = ("savedmodel", "litert", "onnx")

FLOAT_TOLERANCE = 1e-4
RESIZED_TOLERANCE = 0.02
"""Two resizings round a few pixels to different levels."""
INT8_MEAN_TOLERANCE = 0.1
"""Of the mean, over images, of the largest difference in a probability."""
INT8_SCORE_LOSS = 0.02

_CHECKED_IMAGES = 2000
_BATCH = 7


class ExportMismatch(InputError):
    """The exported file does not compute what the Keras model does."""


@dataclasses.dataclass(frozen=True)
class Exported:
    """What was measured in the format's own runtime.

    Attributes:
        difference: The largest difference from the Keras model in any output, as a share of the
            task's `output_unit`.
        latency_ms: The median time for one image.
        scores: By name, of the Keras model and of the export, if labelled data was given.
        rule: How to pick a class from the probabilities, in words.
        client: A script that predicts for files with the export.
    """

    path: Path
    images: int
    difference: float
    size_bytes: int
    latency_ms: float
    scores: Mapping[str, tuple[float, float]] = dataclasses.field(default_factory=dict)
    notes: tuple[str, ...] = ()
    rule: str = ""
    client: Path | None = None

    @property
    def macro_f1(self) -> tuple[float, float] | None:
        return self.scores.get("macro_f1")


def _sample(model: keras.Model, data: Any, **options: Any) -> tuple[Split, list[str]]:
    """Images to compare on, and notes on them."""
    signature = exported_signature(model)
    if data is None:
        shape, random = signature.decoding.shape, np.random.RandomState(0)
        rows = (_BATCH, *(side or 3 for side in shape[:-3]))
        coarse = [random.uniform(0, 255, (*rows, n, n, shape[-1])) for n in (2, 5, 14)]
        images: Images = np.concatenate([to_bytes(resize(noise, shape[-3:-1])) for noise in coarse])
        if signature.kind.joins_files:
            np.asarray(images)[::2, -1] = 0  # Some are shorter.
            images = as_cases(images)
        cells = {
            one.name: [*(one.levels or [one.centre + one.spread]), ""]
            for one in signature.covariates
        }
        columns = {
            name: np.resize(np.array(some, str), len(images)) for name, some in cells.items()
        }
        return Split(images, np.zeros(len(images), int), columns=columns), []
    dataset = load_for_model(signature_of(model), data, **options)
    split = dataset.split(default_split(dataset)).at_most(_CHECKED_IMAGES)
    return in_model_classes(signature.task, dataset, split), [
        *dataset.notes,
        *novelty_of(signature, split).notes,
    ]


def _as_files(decoding: Decoding, images: Images) -> tuple[Images, Images]:
    """Images at another size and at the training files' depth, and what `predict` makes of them."""
    height, width = images.shape[1:3]
    raw = np.asarray(conform(images, Decoding((height + 9, 2 * width + 1, 3))))
    if not decoding.high_bit_depth:
        return raw, conform(raw, decoding)
    low, high = decoding.window or (0, 4095)
    raw = raw * np.float32((high - low) / 255) + np.float32(low)
    return raw, windowed(raw, decoding)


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
    signature, preprocessing = exported_signature(model), preprocessing and format != "savedmodel"
    task, client = signature.task, client_path(out, format)
    if preprocessing and not reads_plain_files(model):
        raise InputError(
            "Only a model of whole grey or RGB images alone can do its own preprocessing."
        )
    if client.exists():
        check_replaceable(client, overwrite)
    sample, notes = _sample(model, data, **load_options)
    # On a GPU, TF32 would move the reference by more than the tolerance.
    expected, raw = (
        outputs_of_model(model, sample.images, False, "CPU", sample.columns),
        sample.images,
    )
    codes = coded(signature.covariates, sample.columns, as_text=format == "savedmodel")
    with staged(out) as temporary, contextlib.ExitStack() as stack:
        pairs, key = [], answers_of(task).output_name
        if format == "savedmodel":
            saved_model.write(model, temporary)
            served = stack.enter_context(saved_model.signatures(temporary))
            run = lambda *x, **codes: served["serving_default"](*x, **codes)[key]  # noqa: E731
            if encoded := served.get(saved_model.BYTES_SIGNATURE):
                pairs.append((encoded(list(map(png_bytes, raw[:_BATCH])))[key], expected[:_BATCH]))
        elif format == "litert":
            converters.write_litert(model, temporary, int8, preprocessing)
            run = converters.litert_runner(temporary, key)
        else:
            converters.write_onnx(model, temporary, preprocessing)
            run = converters.onnx_runner(temporary, key)
        if preprocessing:
            raw, prepared = _as_files(signature.decoding, sample.images)
            expected = outputs_of_model(model, prepared, device="CPU")

        def bound(images: np.ndarray, start: int = 0) -> Callable[[], np.ndarray]:
            cells = {name: values[start : start + len(images)] for name, values in codes.items()}
            return functools.partial(run, images.astype("float32"), **cells)

        calls = map(bound, batches(raw, _BATCH), itertools.count(0, _BATCH))
        outputs, one = (
            np.concatenate([call() for call in calls]).reshape(expected.shape),
            bound(raw[:1]),
        )
        pairs += [(outputs, expected), (one(), expected[:1])]
        differences = np.vstack([np.abs(got.reshape(want.shape) - want) for got, want in pairs])
        worst = differences.max(axis=1) / task.output_unit
        scores = {} if data is None else _scores(task, sample, expected, outputs)
        _judge(worst, scores, int8, RESIZED_TOLERANCE if preprocessing else FLOAT_TOLERANCE)
        files = temporary.rglob("*") if temporary.is_dir() else [temporary]
        size = sum(file.stat().st_size for file in files if file.is_file())
        latency = _latency_ms(one)
    write_client(model, out, format, preprocessing, overwrite)
    if format == "savedmodel" and not out.name.isdecimal():
        notes.append(
            f"TF Serving loads the highest numbered subfolder of a model's folder. To serve this "
            f"one, export it to {Path(out.name, '1')}."
        )
    figures = len(sample), float(worst.max()), size, latency, scores
    return Exported(out, *figures, tuple(notes), statement(model)["rule"], client)


def _scores(task: Task, sample: Split, *outputs: np.ndarray) -> dict[str, tuple[float, float]]:
    """Macro-F1, or else the task's headline, among the images of classes that the model has."""
    rows = np.arange(len(sample))
    rows = rows[sample.labels < task.width] if sample.class_names[task.width :] else rows
    before, after = (
        task.scores(sample.labels[rows], p[rows], task.decide(p[rows])) for p in outputs
    )
    name = "macro_f1" if "macro_f1" in before else task.headline
    return {name: (before[name].value, after[name].value)}


def _judge(worst: np.ndarray, scores: Mapping[str, Any], int8: bool, limit: float) -> None:
    figure, limit = (worst.mean(), INT8_MEAN_TOLERANCE) if int8 else (worst.max(), limit)
    if not figure <= limit:
        fault = f"its outputs differ from the Keras model's by {figure:.2g}, over {limit:g}"
    elif int8 and (fallen := [n for n, (a, b) in scores.items() if a - b > INT8_SCORE_LOSS]):
        fault = "{} falls from {:.3f} to {:.3f}".format(TITLES[fallen[0]], *scores[fallen[0]])
    else:
        return
    advice = "Export in float32." if int8 else "Try another format."
    raise ExportMismatch(f"The export was not kept: {fault}. {advice}")


def _latency_ms(run: Callable[[], np.ndarray]) -> float:
    seconds = []
    for _ in range(11):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))
