"""Comparing an export, in its own runtime, with the Keras model."""

import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import keras
import numpy as np

from ..data.dataset import Split
from ..data.signature import Signature
from ..data.unlabelled import windowed
from ..decoding.resize import resize, to_bytes
from ..decoding.rule import Decoding
from ..errors import InputError
from ..evaluation.metrics import TITLES
from ..export.converters import Runner
from ..export.serving import exported_signature
from ..inputs import conform
from ..inputs.stores import Images, batches
from ..models.signature import signature_of
from ..notes import Note
from ..tasks import Task
from .loading import default_split, in_model_classes, load_for_model, novelty_of

FLOAT_TOLERANCE = 1e-4
RESIZED_TOLERANCE = 0.02
"""Two resizings round a few pixels to different levels."""
INT8_MEAN_TOLERANCE = 0.1
"""The most that an image's largest difference in a probability may be, on average."""
INT8_SCORE_LOSS = 0.02

BATCH = 7
_CHECKED_IMAGES = 2000
_TIMED_RUNS = 11


class ExportMismatch(InputError):
    """The exported file does not compute what the Keras model does."""


def sample_of(model: keras.Model, data: Any, **options: Any) -> tuple[Split, list[Note]]:
    """Load the images to compare on, with notes on them. Without `data`, generate some."""
    signature = exported_signature(model)
    if data is None:
        return _generated(signature), []
    dataset = load_for_model(signature_of(model), data, **options)
    split = dataset.split(default_split(dataset)).at_most(_CHECKED_IMAGES)
    notes = [*dataset.notes, *novelty_of(signature, split).notes]
    return in_model_classes(signature.task, dataset, split), notes


def _generated(signature: Signature) -> Split:
    """Make smooth noise at three scales, with each covariate's values and a missing one."""
    shape, random = signature.decoding.shape, np.random.RandomState(0)
    rows = (BATCH, *(side or 3 for side in shape[:-3]))
    coarse = [random.uniform(0, 255, (*rows, n, n, shape[-1])) for n in (2, 5, 14)]
    images: Images = np.concatenate([to_bytes(resize(noise, shape[-3:-1])) for noise in coarse])
    if None in shape:
        np.asarray(images)[::2, -1] = 0  # A black image is padding, so these rows are shorter.
    images = signature.kind.accepted(images)
    cells = {
        one.name: [*(one.levels or [f"{one.centre + one.spread:.6e}"]), ""]
        for one in signature.covariates
    }
    columns = {name: np.resize(np.array(some, str), len(images)) for name, some in cells.items()}
    return Split(images, np.zeros(len(images), int), columns=columns)


def as_files(decoding: Decoding, images: Images) -> tuple[Images, Images]:
    """Return images at another size and the training files' depth, and as `predict` reads those."""
    height, width = images.shape[1:3]
    raw = np.asarray(conform(images, Decoding((height + 9, 2 * width + 1, 3))))
    if not decoding.high_bit_depth:
        return raw, conform(raw, decoding)
    low, high = decoding.window or (0, 4095)
    raw = raw * np.float32((high - low) / 255) + np.float32(low)
    return raw, windowed(raw, decoding)


class Trial(NamedTuple):
    """What an export gave for a sample: in batches, and for the first image alone."""

    outputs: np.ndarray
    first_alone: np.ndarray
    latency_ms: float


def try_out(run: Runner, images: Images, codes: Mapping[str, np.ndarray]) -> Trial:
    def outputs_for(batch: np.ndarray, start: int = 0) -> np.ndarray:
        cells = {name: values[start : start + len(batch)] for name, values in codes.items()}
        return run(batch.astype("float32"), **cells).reshape(len(batch), -1)

    parts = [outputs_for(batch, BATCH * n) for n, batch in enumerate(batches(images, BATCH))]
    first = images[:1]
    return Trial(np.concatenate(parts), outputs_for(first), _latency_ms(lambda: outputs_for(first)))


def _latency_ms(run: Callable[[], np.ndarray]) -> float:
    seconds = []
    for _ in range(_TIMED_RUNS):
        start = time.perf_counter()
        run()
        seconds.append(time.perf_counter() - start)
    return 1000 * float(np.median(seconds))


def scores_of(task: Task, sample: Split, *outputs: np.ndarray) -> dict[str, tuple[float, float]]:
    """Score two models by macro-F1, or else by the task's headline, on the classes they have."""
    rows = np.arange(len(sample))
    rows = rows[sample.labels < task.width] if sample.class_names[task.width :] else rows
    before, after = (
        task.scores(sample.labels[rows], p[rows], task.decide(p[rows])) for p in outputs
    )
    name = "macro_f1" if "macro_f1" in before else task.headline
    return {name: (before[name].value, after[name].value)}


def judge(worst: np.ndarray, scores: Mapping[str, Any], int8: bool, limit: float) -> None:
    """Raise an `ExportMismatch` unless each image's `worst` difference, and the scores, will do."""
    figure, limit = (worst.mean(), INT8_MEAN_TOLERANCE) if int8 else (worst.max(), limit)
    fallen = [name for name, (before, after) in scores.items() if before - after > INT8_SCORE_LOSS]
    if not figure <= limit:  # NaN fails too.
        fault = f"its outputs differ from the Keras model's by {figure:.2g}, over {limit:g}"
    elif int8 and fallen:
        fault = "{} falls from {:.3f} to {:.3f}".format(TITLES[fallen[0]], *scores[fallen[0]])
    else:
        return
    advice = "Export in float32." if int8 else "Try another format."
    raise ExportMismatch(f"The export was not kept: {fault}. {advice}")
