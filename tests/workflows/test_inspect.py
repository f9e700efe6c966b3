import json

import numpy as np
import pytest
from helpers import parse, run
from image_builders import fill, said, texture, write
from PIL import Image, ImageEnhance

import zach_keras as zk
from zach_keras.evaluation.protocols import make_protocol

pytestmark = pytest.mark.renders

EDITS = {
    "saved again": lambda image: image,
    "resized": lambda image: image.resize((70, 80)),
    "cropped": lambda image: image.crop((5, 3, 94, 92)),
    "brightened": lambda image: ImageEnhance.Brightness(image).enhance(1.2),
}


@pytest.mark.parametrize("edit", EDITS)
def test_copies_across_splits_are_found_and_shown(edit, tmp_path, capfd):
    for number in range(12):
        image = Image.open(write(tmp_path, f"train/{number % 2}/{number}.png", texture(number, 96)))
        copy = np.asarray(EDITS[edit](image)) if number < 8 else texture(99 + number, 96)
        write(tmp_path, f"test/{number % 2}/{number}.jpg", copy, quality=80)
    assert run("inspect", tmp_path, "--out", tmp_path / ".look") == 0
    assert "8 of 12 test images are copies of training images" in capfd.readouterr().out
    record = json.loads((tmp_path / ".look/inspection.json").read_text())
    assert sorted(record["copies"]) == sorted(
        [f"train/{n % 2}/{n}.png", f"test/{n % 2}/{n}.jpg"] for n in range(8)
    )
    assert (record["classes"], record["patients"]) == ({"0": 12, "1": 12}, None)
    assert record["splits"] == {"train": 12, "test": 12}
    assert "Copies, side by side" in parse(tmp_path / ".look/inspection.html")[1]


@pytest.mark.parametrize("folds", [None, 3])
def test_near_copies_stay_on_one_side_of_a_drawn_split(folds):
    images = np.array([texture(n // 2) + n % 2 * 9 for n in range(60)])
    split = zk.Split(images, np.arange(60) // 30, np.arange(60) // 2)
    protocol = make_protocol(zk.Dataset("d", ("a", "b"), "", split), 0, folds, 0.2)
    for fold in protocol.folds:
        assert not set(fold.train.paths) & set(protocol.tested.paths[fold.rows])


@pytest.mark.parametrize(
    ("fact", "name", "values"),
    [
        ("size", "y/{}.png", lambda n: texture(n, 40)),
        ("file format", "y/{}.jpg", texture),
        ("bit depth", "y/{}.png", lambda n: texture(n).astype("uint16") * 257),
    ],
)
def test_a_fact_about_the_files_that_gives_the_class_away(fact, name, values, tmp_path):
    fill(tmp_path, "x", 9)
    for number in range(9):
        write(tmp_path, name.format(number), values(1000 + number))
    warnings = [note for note in zk.inspect(tmp_path).notes if "alone predicts" in note]
    assert len(warnings) == 1 and fact in warnings[0]


def test_train_prints_and_records_what_it_inferred(tmp_path, capfd):
    data = fill(tmp_path / "data", "x/train x/test y/train y/test")
    assert run("train", data, "--model", "logreg", "--out", tmp_path / "run") == 0
    assert "layout: class/split" in capfd.readouterr().err
    assert "layout: class/split" in parse(tmp_path / "run/report.html")[1]
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["data"]["inferred"] == {"layout": "class/split"}


def test_the_copies_in_real_sets(assets):
    breast = zk.inspect(assets / "data/breastmnist.npz")
    assert "across splits" in said(breast) and "different labels" in said(breast)
    chest = zk.inspect(assets / "data/native/chest/labels.csv")
    assert sum(map(len, chest.copies)) < 0.01 * sum(chest.splits.values())
