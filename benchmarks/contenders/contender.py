"""One contender of `benchmarks.speed`, alone in its process: `contender FRAMEWORK MODEL`.

It reads the name of a job from each line of input, and answers with the seconds that one unit of
that job took. Only "ours" gets this project's settings; the others keep their own defaults.
"""

import json
import os
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

BATCH = 16
PREDICTED = 64
SHAPES = {"zach-vit": (28, 28, 3), "mdmlp": (32, 32, 3)}
CLASSES = {"zach-vit": 8, "mdmlp": 10}

Jobs = dict[str, Callable[[], Any]]


def _ours(name: str, images: np.ndarray, labels: np.ndarray) -> Jobs:
    import tensorflow as tf

    from zach_keras import RECIPES, Runtime, create_model
    from zach_keras.inference.predictor import Predictor
    from zach_keras.models import model_spec
    from zach_keras.targets.objective import Objective
    from zach_keras.training.fit import make_stepper
    from zach_keras.training.prepare import Compilation
    from zach_keras.training.runtime import keep_freed_memory

    keep_freed_memory()
    recipe = RECIPES["paper" if name == "zach-vit" else "mdmlp"]
    objective = Objective("multiclass", "softmax", tuple(range(CLASSES[name])))
    compilation = Compilation(recipe, 10**6, objective, CLASSES[name])
    build = json.dumps([SHAPES[name], CLASSES[name], {}])
    stepper = make_stepper(model_spec(name), build, compilation, Runtime("single"))
    x, y = tf.constant(images[:BATCH]), tf.one_hot(labels[:BATCH], CLASSES[name])
    predict = Predictor(
        create_model(name, SHAPES[name], CLASSES[name]), stepper.xla, stepper.micro_batch
    )
    return {"train": lambda: stepper(x, y), "predict": lambda: predict(images)}


def _stock(name: str, images: np.ndarray, labels: np.ndarray) -> Jobs:
    from .baselines import stock_zach_vit

    model = stock_zach_vit(SHAPES[name], CLASSES[name])
    return {
        "train": lambda: model.train_on_batch(images[:BATCH], labels[:BATCH]),
        "predict": lambda: [
            model.predict_on_batch(x) for x in np.split(images, PREDICTED // BATCH)
        ],
    }


def _torch(name: str, images: np.ndarray, labels: np.ndarray) -> Jobs:
    import torch

    from .torch_baselines import MDMLP, ZachViT

    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = (ZachViT if name == "zach-vit" else MDMLP)(CLASSES[name]).to(device)
    optimizer = (
        torch.optim.Adam(model.parameters(), 1e-4)
        if name == "zach-vit"
        else torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=1e-4, nesterov=True)
    )
    x, y = torch.tensor(images).permute(0, 3, 1, 2).to(device), torch.tensor(labels).to(device)

    def train() -> float:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(model.train()(x[:BATCH]), y[:BATCH])
        loss.backward()
        optimizer.step()
        return loss.item()

    def predict() -> list:
        with torch.inference_mode():
            return [model.eval()(batch).softmax(1).cpu() for batch in x.split(BATCH)]

    return {"train": train, "predict": predict}


def _matmul(name: str, images: np.ndarray, labels: np.ndarray) -> Jobs:
    """A 1024-wide float32 product, on the device that the models use."""
    import tensorflow as tf

    matrix = tf.random.normal((1024, 1024))
    return {"matmul": lambda: float((matrix @ matrix)[0, 0])}


def main() -> None:
    framework, name = sys.argv[1:]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    random = np.random.RandomState(0)
    images = random.randint(0, 256, (PREDICTED, *SHAPES[name])).astype("float32")
    build = {"ours": _ours, "stock": _stock, "torch": _torch, "matmul": _matmul}[framework]
    jobs = build(name, images, random.randint(CLASSES[name], size=PREDICTED))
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
