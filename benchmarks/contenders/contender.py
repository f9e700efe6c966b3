"""One contender of `benchmarks.speed`, alone in its process: `contender FRAMEWORK WORK`.

It reads the name of a job from each line of input, and answers with the seconds that one unit of
that job took. Only "ours" gets this project's settings; the others keep their own defaults.
"""

import functools
import itertools
import json
import os
import resource
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from .works import WORKS, Work

Jobs = dict[str, Callable[[], Any]]


def _ours(work: Work, images: np.ndarray, labels: np.ndarray) -> Jobs:
    import tensorflow as tf

    from zach_keras.inference.predictor import Predictor
    from zach_keras.learners.network import make_stepper
    from zach_keras.models import model_spec
    from zach_keras.models.registry import create_model
    from zach_keras.training.labelled import labelled
    from zach_keras.training.prepare import Setup
    from zach_keras.training.recipes import RECIPES
    from zach_keras.training.runtime import Runtime, keep_freed_memory

    keep_freed_memory()
    spec, network = model_spec(work.model), create_model(work.model, work.shape, work.classes)
    if work.recipe is None:
        frozen = Predictor(network)
        return {"predict": lambda: frozen(images)}
    recipe = RECIPES[work.recipe].replace(batch_size=work.batch, epochs=10**5)
    if work.recipe == "tuned":  # The rival has no site changes.
        recipe = recipe.replace(symmetry="all", mixup="on", site_changes=0.0)
    setup = Setup(network, labelled((images, labels), None, None), recipe, seed=0)
    build = json.dumps([work.shape, work.classes, {}])
    stepper = make_stepper(spec, build, setup.compilation, Runtime("single"))
    source = iter(setup.batches.between(0, setup.plan.steps))
    if work.recipe != "tuned":  # The rivals of the papers' models do not augment.
        plain = tf.constant(images[: work.batch], "float32"), next(source)[1]
        source = itertools.repeat(plain)
    predict = Predictor(network, stepper.xla, stepper.micro_batch)
    return {"train": lambda: stepper(*next(source)), "predict": lambda: predict(images)}


def _stock(work: Work, images: np.ndarray, labels: np.ndarray) -> Jobs:
    from .baselines import stock_zach_vit

    model = stock_zach_vit(work.shape, work.classes)
    batches = np.split(images.astype("float32"), len(images) // work.batch)
    return {
        "train": lambda: model.train_on_batch(batches[0], labels[: work.batch]),
        "predict": lambda: list(map(model.predict_on_batch, batches)),
    }


def _torch(work: Work, images: np.ndarray, labels: np.ndarray, compiled: bool = False) -> Jobs:
    import torch

    from . import torch_baselines, torch_default

    device = "cuda" if torch.cuda.is_available() else "cpu"
    builders: dict[str, Callable[[int], torch.nn.Module]] = {
        "zach-vit": torch_baselines.ZachViT,
        "mdmlp": torch_baselines.MDMLP,
        "compact-cnn": functools.partial(torch_default.CompactCNN, work.shape[0]),
        "dinov2-small": torch_default.DINOv2,
    }
    model = builders[work.model](work.classes).to(device, memory_format=torch.channels_last)
    optimizer = {
        "paper": functools.partial(torch.optim.Adam, fused=True),
        "mdmlp": functools.partial(torch.optim.SGD, momentum=0.9, weight_decay=1e-4, nesterov=True),
        "tuned": functools.partial(torch.optim.AdamW, fused=True),
    }[work.recipe or "paper"](model.parameters(), 1e-4)
    x = torch.tensor(images).permute(0, 3, 1, 2).to(device)
    y = torch.eye(work.classes)[labels].to(device)
    augment = torch_default.augment if work.recipe == "tuned" else lambda x, y: (x, y)
    run = torch.compile(model) if compiled else model
    augment = torch.compile(augment) if compiled else augment

    def train() -> float:
        model.train()
        optimizer.zero_grad()
        batch, targets = augment(x[: work.batch].float(), y[: work.batch])
        loss = torch.nn.functional.cross_entropy(run(batch), targets)
        loss.backward()
        optimizer.step()
        return loss.item()

    def predict() -> list:
        model.eval()
        with torch.inference_mode():
            return [run(batch.float()).softmax(1).cpu() for batch in x.split(work.batch)]

    return {"train": train, "predict": predict}


def _onnx(work: Work, images: np.ndarray, labels: np.ndarray) -> Jobs:
    """Time our own export in onnxruntime."""
    from zach_keras.export import converters
    from zach_keras.models.registry import create_model

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        converters.write_onnx(create_model(work.model, work.shape, work.classes), path)
        run = converters.onnx_runner(path, "probabilities")
    batches = np.split(images, len(images) // work.batch)
    return {"predict": lambda: [run(batch.astype("float32")) for batch in batches]}


def _matmul(work: Work, images: np.ndarray, labels: np.ndarray) -> Jobs:
    """Make a job of one 1024-wide float32 product, on the device that the models use."""
    import tensorflow as tf

    matrix = tf.random.normal((1024, 1024))
    return {"matmul": lambda: float((matrix @ matrix)[0, 0])}


def main() -> None:
    framework, work = sys.argv[1], WORKS[int(sys.argv[2])]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    count = work.images["predict"]
    images = np.random.RandomState(0).randint(0, 256, (count, *work.shape), "uint8")
    builders: dict[str, Callable[..., Jobs]] = {
        "ours": _ours,
        "stock": _stock,
        "torch": _torch,
        "compiled": functools.partial(_torch, compiled=True),
        "onnx": _onnx,
        "matmul": _matmul,
    }
    jobs = builders[framework](work, images, np.arange(count) % work.classes)
    for line in sys.stdin:
        job, least_seconds = json.loads(line)
        start, count = time.perf_counter(), 0
        while not count or time.perf_counter() - start < least_seconds:
            jobs[job]()
            count += 1
        seconds = (time.perf_counter() - start) / count
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        peak *= 1 if sys.platform == "darwin" else 1024
        print(json.dumps({"seconds": seconds, "peak_bytes": peak}), file=answers)


if __name__ == "__main__":
    main()
