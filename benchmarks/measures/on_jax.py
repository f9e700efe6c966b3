"""Our models through `model.fit` on Keras's JAX backend. It needs no TensorFlow."""

import importlib
import statistics
import time

import keras
import numpy as np

from zach_keras.layers import PatchWhitening
from zach_keras.models.copying import precision_policy
from zach_keras.models.parts import seeded, walk
from zach_keras.models.registry import create_model
from zach_keras.progress import progress
from zach_keras.reporting.tables import Table
from zach_keras.tasks.multiclass import Multiclass
from zach_keras.training.objective import Objective
from zach_keras.training.plan import make_plan
from zach_keras.training.prepare import Compilation
from zach_keras.training.recipes import RECIPES

from ..contenders.works import Work

PRECISIONS = ("float32", "mixed_bfloat16", "mixed_float16")
STEPS = 8
"""The number of steps in an epoch here. They all run in one call."""

SHOTS, CIFAR_IMAGES = 50, 50_000


def _fitted(work: Work, precision: str, rounds: int) -> list[str]:
    recipe = RECIPES[work.recipe or ""]
    labels = np.arange(STEPS * recipe.batch_size) % work.classes
    noise = np.random.RandomState(0).randint(0, 128, (len(labels), *work.shape))
    images = (noise + labels[:, None, None, None] * 128 // work.classes).astype("uint8")
    with precision_policy(precision), seeded(0):
        network = create_model(work.model, work.shape, work.classes)
    for layer in walk(network):
        if isinstance(layer, PatchWhitening):
            layer.adapt(images)
    task = Multiclass(tuple(map(str, range(work.classes))))
    objective = Objective(task, "softmax", tuple(range(work.classes)))
    Compilation(recipe, STEPS * (rounds + 1), objective, work.classes).apply(network, True)
    network.steps_per_execution, ends = STEPS, [time.perf_counter()]
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    data = images.astype("float32"), np.eye(work.classes, dtype="float32")[labels]
    fitted = network.fit(*data, recipe.batch_size, rounds + 1, 0, [clock], shuffle=False)
    first, *later = np.diff(ends)
    step, losses = statistics.median(later) / STEPS, fitted.history["loss"]
    if work.recipe == "mdmlp":
        steps = (recipe.epochs or 0) * CIFAR_IMAGES // recipe.batch_size
    else:
        rows = np.arange(SHOTS * work.classes) % len(labels)
        steps = make_plan(recipe, images[rows], labels[rows], task).steps
    timings = f"{1000 * step:.1f}", f"{first - step * STEPS:.1f}", f"{steps * step:,.0f}"
    return [precision, f"{losses[0]:.3f}", f"{losses[-1]:.3f}", *timings, f"{steps:,}"]


def fit_table(work: Work, rounds: int) -> Table:
    rows = []
    with progress(f"Fitting {work.model}") as report:
        for precision in PRECISIONS:
            rows.append(_fitted(work, precision, rounds))
            report(len(rows), len(PRECISIONS))
    device = importlib.import_module("jax").devices()[0].device_kind
    header = ["Precision", "First loss", "Last loss", "ms a step", "Compile (s)"]
    note = (
        f"On {device}, with the recipe's optimiser and batch, on generated images and without "
        f"augmentation. The whole recipe is projected from {rounds * STEPS} steps: on "
        f"{SHOTS} images a class, or for MDMLP on CIFAR-10."
    )
    header += ["The whole recipe (s)", "Its steps"]
    return Table(f"{work.model} at {work.shape[0]} px, on JAX", header, rows, note)
