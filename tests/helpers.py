import csv
import html.parser
import os
import subprocess
import sys
import time
from pathlib import Path

import keras
import numpy as np
from PIL import Image

import zach_keras as zk
from zach_cli.main import main
from zach_keras.tasks import TASKS
from zach_keras.training.plan import make_plan

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENT = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), str(ROOT / "tests")])}

TINY = "helpers:tiny_model"


def striped(each, side=8, classes=3, seed=0):
    """Noisy images whose class is the colour channel that holds a chequered pattern."""
    random = np.random.RandomState(seed)
    labels = np.repeat(np.arange(classes), each)
    images = random.randint(40, 110, (len(labels), side, side, 3))
    for image, label in zip(images, labels, strict=True):
        image[..., label] += 50 + 60 * (np.indices((side, side)).sum(0) % 2)
    return images.astype("uint8"), labels


def write_folder(root, images, labels, suffix=".png"):
    for index, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = Path(root) / str(label) / f"{index:03}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.squeeze(image)).save(path)
    return Path(root)


def read_csv(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def run(*arguments):
    return main([str(argument) for argument in arguments])


def parse(path):
    """The tags of a page, and its text."""
    tags, texts, parser = [], [], html.parser.HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = texts.append
    parser.feed(path.read_text("utf-8"))
    return tags, " ".join(texts)


def randomise(model, scale=0.2):
    random = np.random.RandomState(1)
    for variable in model.trainable_weights:
        variable.assign(variable.numpy() + scale * random.randn(*variable.shape))
    return model


def tiny_model(input_shape, num_classes, dropout=0.0, norm=False):
    from zach_keras.layers import CounterDropout

    images = keras.Input(input_shape)
    x = keras.layers.Conv2D(6, 3, activation="tanh")(keras.layers.Rescaling(1 / 64, -2)(images))
    x = keras.layers.BatchNormalization(momentum=0.5)(x) if norm else x
    x = CounterDropout(dropout)(keras.layers.GlobalAveragePooling2D()(x))
    return keras.Model(images, keras.layers.Dense(num_classes, "softmax", dtype="float32")(x))


def dying_model(input_shape, num_classes):
    os._exit(9)


def start(*arguments, env=None, **options):
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env={**ENVIRONMENT, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=400)
    finally:
        process.kill()
    assert process.returncode == 0, err[-3000:]
    return out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 300
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.01)


def task_over(classes, name="multiclass", **rule):
    return TASKS[name](tuple(map(str, range(classes))), **rule)


def restored(model, **fields):
    """A model's last layer, with other stored fields."""
    return zk.ClassNames.storing(zk.class_names_of(model).stored() | fields)


def plan_for(recipe, images, labels):
    return make_plan(recipe, images, labels, task_over(labels.max() + 1))
