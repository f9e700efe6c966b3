"""Every pair of task, kind of input and learner: what is scored is what is saved and served."""

import dataclasses
import functools
import itertools
import json

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import restored, striped, write_folder
from PIL import Image
from scans import write_nifti
from scipy.special import expit

import zach_keras as zk
from zach_keras.data.signature import signature_in_file
from zach_keras.export import saved_model
from zach_keras.export.saved_model import signatures
from zach_keras.inference.answers import answers_of
from zach_keras.layers import LinearHead
from zach_keras.learners import auto as selection
from zach_keras.models import registry
from zach_keras.models.pretrained import vit
from zach_keras.models.signature import signature_of
from zach_keras.workflows import train_output

NAMES = ["low", "mid", "top"]
TASKS = {
    "multiclass": {},
    "ordinal": {"class_order": "low,mid,top"},
    "multilabel": {},
    "regression": {},
}
KINDS = {"image": {}, "case": {"case_by": "visit"}, "volume": {}}
TABLE = [
    ("default", "multiclass", "image"),
    ("default", "ordinal", "volume"),
    ("default", "multilabel", "case"),
    ("logreg", "multiclass", "volume"),
    ("logreg", "ordinal", "case"),
    ("logreg", "multilabel", "image"),
    ("auto", "multiclass", "case"),
    ("auto", "ordinal", "image"),
    ("auto", "multilabel", "image"),
    ("teacher", "multiclass", "case"),
    ("teacher", "ordinal", "image"),
    ("teacher", "multilabel", "volume"),
    ("init", "multiclass", "image"),
    ("init", "ordinal", "volume"),
    ("init", "multilabel", "case"),
    ("default", "regression", "volume"),
    ("logreg", "regression", "case"),
    ("auto", "regression", "image"),
    ("teacher", "regression", "image"),
    ("init", "regression", "case"),
]
WHOLE = [
    ("whole", "multilabel", "image"),
    ("whole", "regression", "image"),
    ("stem", "ordinal", "image"),
]
"""The default with its whole recipe, on images that are large enough for every part of it.

"stem" adds `--weights`, with random ones in place of the pretrained.
"""
EXPORTED = [*TABLE[:3], ("auto", "ordinal", "image"), ("init", "multilabel", "case"), *WHOLE[1:]]
"""An export takes a third of a row's time, so these stand for each task and kind of input."""
RECIPE = zk.RECIPES["tuned"].replace(
    epochs=1, symmetry="none", mixup="off", shift=0.0, exposure=0.0, tint=0.0, optimizer="adam"
)
SMALL = {"stem_units": [4]}


def test_the_table_has_every_pair_but_auto_on_volumes():
    for first, second in itertools.combinations(zip(*TABLE, strict=True), 2):
        lacking = set(itertools.product(first, second)) - set(zip(first, second, strict=True))
        assert lacking <= {("auto", "volume")}


def write_table(folder, task, kind, side=8):
    """Deep files of unequally common classes, so that the window and the weights both matter."""
    random, rows = np.random.RandomState(0), []
    for number in range(24):
        grade = (0, 1, 0, 2, 0, 1)[number % 6]
        label = NAMES[grade]
        if task == "multilabel":
            label = ("No Finding", "low|mid", "low", "top", "low", "mid")[number % 6]
        if task == "regression":
            label = 10.37 * grade + number / 7
        count = {"image": 1, "case": 1 + number % 2, "volume": 5}[kind]
        images = random.randint(500, 1500, (count, side, side)) + 300 * grade
        paths = [folder / f"v{number}_{index}.png" for index in range(count)]
        if kind == "volume":
            paths = [write_nifti(folder / f"v{number}.nii", images.astype("int16"))]
        for path, image in zip(paths, () if kind == "volume" else images, strict=False):
            Image.fromarray(image.astype("uint16")).save(path)
        split = (
            "test" if number >= 18 else "val" if number >= 9 and task == "regression" else "train"
        )
        rows += [(p.name, label, f"v{number}", split) for p in paths]
    frame = pd.DataFrame(rows, columns=["path", "label", "visit", "split"])
    frame.to_csv(folder / "labels.csv", index=False)
    return folder / "labels.csv"


@pytest.fixture
def small_probe(monkeypatch):
    """DINOv2's first block, on random weights, at 28 px."""
    monkeypatch.setattr("zach_keras.models.pretrained.blocks.SIDE", 28)
    monkeypatch.setattr(vit, "SIDE", 28)
    spec = dataclasses.replace(
        registry.model_spec(selection.PROBE),
        factory=functools.partial(vit.dinov2_layers, blocks=(1,)),
        load_pretrained=lambda *_: "random",
    )
    monkeypatch.setitem(registry._MODELS, selection.PROBE, spec)


@pytest.mark.parametrize(("learner", "task", "kind"), TABLE + WHOLE)
def test_the_same_outputs_at_every_step(
    learner, task, kind, small_probe, stem_file, tmp_path, monkeypatch
):
    # `serve_bytes` takes most of an export's time, and does not depend on the learner.
    monkeypatch.setattr(saved_model, "reads_plain_files", lambda model: False)
    is_whole = (learner, task, kind) in WHOLE
    table = write_table(tmp_path, task, kind, 32 if is_whole else 8)
    reading = TASKS[task] | KINDS[kind]
    recipe = zk.RECIPES["tuned"].replace(epochs=1) if is_whole else RECIPE
    flags = {"model": learner} if learner in ("logreg", "auto") else {}
    if learner == "stem":
        monkeypatch.setattr("zach_keras.models.pretrained.mobilenet.SIDE", 32)
        flags["weights"] = stem_file
    if learner == "teacher":
        flags["teacher"] = zk.fit(table, model="logreg", **reading).model
    if learner == "init":
        goal = {} if task == "regression" else {"sensitivity": 0.7, "positive_class": "mid"}
        first = zk.fit(table, recipe=RECIPE, options=SMALL, **reading).model
        flags["init"], reading = zk.calibrate(first, table, **goal), {}
    options = {} if learner in ("logreg", "init") else SMALL
    run = zk.train(table, tmp_path / "run", recipe=recipe, options=options, **flags, **reading)
    assert any(isinstance(x, LinearHead) for x in run.model.layers) == is_whole

    written = pd.read_csv(run.out / "predictions.csv", keep_default_na=False)
    names, first = (["value"], "low") if task == "regression" else (NAMES, "label")
    scored, close = (
        written[names].to_numpy(),
        functools.partial(np.testing.assert_allclose, atol=1e-4),
    )
    assert np.ptp(scored, axis=0).min() > 1e-4
    assert (task in ("multiclass", "ordinal")) == np.allclose(scored.sum(axis=1), 1)

    saved, tested = zk.load_model(run.out), pd.read_csv(table).query("split == 'test'")
    predicted = zk.predict(saved, tested, image_root=tmp_path)
    close(predicted.outputs, scored)
    assert signature_in_file(run.out).layer().stored() == signature_of(saved).layer().stored()

    evaluated = zk.evaluate(saved, table)
    close(evaluated.outputs, scored)
    for name, score in json.loads((run.out / "run.json").read_text())["scores"].items():
        if name in ("macro_f1", "balanced_accuracy", "brier", "mae", "coverage"):
            assert evaluated.scores[name].value == pytest.approx(score["value"], abs=1e-4)

    if task == "regression":
        close(predicted.low, written[first])
    else:
        assert predicted.labels == [*written[first]]

    if (learner, task, kind) in EXPORTED:
        zk.export_model(saved, tmp_path / "served")
        with signatures(tmp_path / "served") as served:
            answer = served["serve_details"](evaluated.split.images[:].astype("float32"))
        close(answer[answers_of(predicted.task).output_name].reshape(scored.shape), scored)
        if task == "regression":
            close(answer["low"], written[first])
        else:
            assert [label.decode() for label in answer["label"]] == [*written[first]]
    if learner in ("default", "auto"):
        with pytest.warns(UserWarning, match="never tested"):
            adapted = zk.predict(zk.adapt(saved, table), tested, image_root=tmp_path)
        assert np.abs(adapted.outputs - scored).max() < 0.5 * predicted.task.output_unit
    if learner == "init":
        before, after = map(zk.class_names_of, (flags["init"], saved))
        assert (after.thresholds, after.threshold) == (before.thresholds, before.threshold)


def other_weights(model):
    return zk.package(zk.create_model("logreg", (8, 8, 3), 3), restored(model))


def other_window(model):
    details = zk.class_names_of(model).details["decoding"] | {"window": [0, 60_000]}
    names = restored(model, decoding=details)
    return zk.package(zk.network_of(model), names)


def other_rule(model):
    names = restored(model, positive_class="0", threshold=1e-9)
    return zk.package(zk.network_of(model), names)


@pytest.mark.parametrize("spoil", [other_weights, other_window, other_rule])
def test_a_file_that_is_not_the_scored_model_is_an_error(spoil, tmp_path, monkeypatch):
    images, labels = striped(6)
    data = write_folder(tmp_path / "data", images[..., 0].astype("uint16") * 9, labels)
    if spoil is other_weights:
        data = images, labels
    monkeypatch.setattr(train_output, "save_model", lambda model, path: spoil(model).save(path))
    with pytest.raises(zk.InputError, match="saved model was not kept"):
        zk.train(data, tmp_path / "run", model="logreg")
    assert not (tmp_path / "run/model.keras").exists()
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize(
    "ending",
    [
        lambda x: keras.layers.Activation("sigmoid")(x),
        lambda x: keras.layers.Lambda(keras.ops.sigmoid)(x),
        lambda x: keras.layers.Average()([keras.ops.sigmoid(x)] * 2),
        lambda x: x,
    ],
)
def test_a_network_of_findings_gets_exactly_one_sigmoid(ending):
    images, dense = keras.Input((1, 1, 1)), keras.layers.Dense(2)
    network = keras.Model(images, ending(dense(keras.layers.Flatten()(images))))
    dense.set_weights([np.zeros((1, 2)), np.array([0.3, 0.6])])
    model = zk.package(network, zk.ClassNames(["a", "b"], details={"task": "multilabel"}))
    np.testing.assert_allclose(model(np.zeros((1, 1, 1, 1))), expit([[0.3, 0.6]]), atol=1e-6)


class Halving(keras.layers.Layer):
    def call(self, inputs):
        return inputs / 2


@pytest.mark.parametrize("layer", [Halving, lambda: keras.layers.Lambda(lambda x: x / 2)])
def test_a_model_with_the_users_own_code_is_checked_too(layer, tmp_path):
    steps = [keras.Input((8, 8, 3)), layer(), keras.layers.Flatten(), keras.layers.Dense(3)]
    run = zk.train(striped(4), tmp_path, model=keras.Sequential(steps), recipe=RECIPE)
    assert (run.out / "model.keras").exists()
