"""Numbers as labels. `test_tasks` and `test_learners` send them through every command."""

import json
import runpy

import keras
import numpy as np
import pandas as pd
import pytest
from helpers import parse, read_csv, run, write_folder
from sklearn import metrics
from sklearn.model_selection import cross_val_score

import zach_keras as zk
from zach_keras.evaluation.intervals import estimate
from zach_keras.tasks.calibrator import Goal, HeldOut
from zach_keras.tasks.regression import Regression, read_numbers
from zach_keras.training.plan import make_plan

TUNED = zk.RECIPES["tuned"]


def discs(count, carrier="size", side=16, seed=0):
    """Discs of random size, brightness and place. The label is one of those."""
    random, (y, x) = np.random.RandomState(seed), np.indices((side, side)) / side - 0.5
    size, brightness = random.uniform(0.12, 0.3, count), random.uniform(90, 220, count)
    across, down = random.uniform(-0.15, 0.15, (2, count, 1, 1))
    inside = np.hypot(y - down, x - across) < size[:, None, None]
    images = random.uniform(20, 50, inside.shape) + inside * brightness[:, None, None] * 0.9
    labels = {"size": 1000 * size, "brightness": brightness, "position": across.ravel()}[carrier]
    return images.astype("uint8")[..., None], labels


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["12.5", "-3", "1e3", "+.5", "\u22122"], [12.5, -3, 1000, 0.5, -2]),
        (["12,5", "1,200", "1.200,5"], [12.5, 1.2, 1200.5]),
        (["1,200", "980.5", "1,200,000"], [1200, 980.5, 1_200_000]),
        (["55%", "60 %", "62.5"], [55, 60, 62.5]),
        (["1 200", "1'300"], [1200, 1300]),
        (["12 mm", "15 mm", "3 cm"], [12, 15, 30]),
    ],
)
def test_numbers_as_people_type_them(texts, expected):
    assert read_numbers(texts)[0].tolist() == expected


@pytest.mark.parametrize(
    ("texts", "cause"),
    [
        (["1,200", "980"], "not clear"),
        (["1.200", "12,5"], "not clear"),
        (["1.2.3", "4"], "not numbers"),
        (["12 mm", "3 kg"], "cannot be converted"),
        (["12.5", "14", "-9999"], "ignore_label='-9999'"),
        (["12", "<5", "n/a"], "'<5', 'n/a'"),
    ],
)
def test_doubtful_numbers_are_refused(texts, cause):
    with pytest.raises(zk.InputError, match=cause):
        read_numbers(texts)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "decimal": ","}])
def test_many_decimals_are_inferred_with_a_note(options, tmp_path):
    images, labels = discs(30)
    write_folder(tmp_path, images, ["x"] * 30)
    pd.DataFrame({"path": range(30), "age": labels.round(1)}).to_csv(
        tmp_path / "t.csv", index=False, **options
    )
    data = zk.load_dataset(tmp_path / "t.csv")
    assert data.task == "regression" and "task is regression" in " ".join(data.notes)
    np.testing.assert_array_equal(data.train.labels, labels.round(1))


def test_whole_numbers_need_the_task_and_keep_their_values(tmp_path):
    images, labels = discs(40)
    with pytest.raises(zk.InputError, match="task='regression'"):
        zk.train((images, labels.round()), tmp_path, model="logreg")
    for data in ((images, labels.round()), zk.Split(images, labels.round())):
        split = zk.load_dataset(data, task="regression").train
        assert split.take([3, 1]).labels.tolist() == labels.round()[[3, 1]].tolist()


@pytest.mark.parametrize(
    ("carrier", "spared"), [("size", "zoom"), ("brightness", "contrast"), ("position", "shift")]
)
def test_augmentation_spares_what_carries_the_number(carrier, spared):
    images, labels = discs(200, carrier, 32)
    changes = make_plan(TUNED, images, labels, Regression(("value",))).augmentation
    amounts = {"zoom": changes.zoom, "contrast": changes.exposure[1], "shift": changes.shift}
    assert amounts[spared] == 0 and (changes.shift > 0) == (carrier != "position")


def test_the_interval_covers_nine_in_ten_on_average(random):
    calibrator, covered = Regression(("value",)).calibrator(), []
    for _ in range(400):
        held = HeldOut(random.normal(size=29), np.zeros((29, 1)), None, "")
        margin = calibrator.fit(Goal(), held, None).task.margin
        covered.append(np.mean(np.abs(random.normal(size=200)) <= margin))
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("images_each", [1, 4])
def test_the_scores_intervals_hold_by_patient(images_each, random):
    task, truth, held = Regression(("value",)), {"mae": 0.7979, "rmse": 1, "r2": 0.75}, []
    groups = np.arange(40).repeat(images_each)
    for _ in range(200):
        labels = 2 * random.normal(size=40)[groups]
        errors = 0.8 * random.normal(size=40)[groups] + 0.6 * random.normal(size=len(groups))
        outputs = (labels + errors)[:, None]
        scores = task.scores(labels, outputs, task.decide(outputs))
        ends = {name: estimate(scores[name], groups) for name in truth}
        held.append([ends[name].low <= value <= ends[name].high for name, value in truth.items()])
    assert np.mean(held, axis=0).min() > 0.91


def test_a_run_from_its_report_to_its_predictions(tmp_path):
    images, labels = discs(150)
    done = zk.train((images, labels), tmp_path / "run", model="logreg", folds=3)
    rows = pd.read_csv(done.out / "predictions.csv")
    assert list(rows)[:5] == ["path", "value", "low", "high", "true_value"]
    expected = {
        "mae": metrics.mean_absolute_error(labels, rows.value),
        "rmse": metrics.root_mean_squared_error(labels, rows.value),
        "r2": metrics.r2_score(labels, rows.value),
        "mae_of_mean": np.abs(labels - labels.mean()).mean(),
    }
    scores = json.loads((done.out / "run.json").read_text())["scores"]
    assert {name: scores[name]["value"] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert "Bland-Altman" in parse(done.out / "report.html")[1]
    new, truth = discs(400, seed=1)
    predictions = zk.predict(done.model, new)
    assert 0.8 < np.mean((predictions.low <= truth) & (truth <= predictions.high)) < 0.98
    assert (
        run(
            "predict",
            done.out,
            write_folder(tmp_path / "new", new[:1], "a"),
            "--out",
            tmp_path / "p.csv",
        )
        == 0
    )
    assert list(read_csv(tmp_path / "p.csv")[0]) == ["path", "value", "low", "high"]


def test_model_fit_takes_and_reports_real_units():
    images, labels = discs(64)
    network = zk.compact_cnn((16, 16, 1), 1, stem_units=[8, 8])
    setup = zk.prepare(network, (images, labels), TUNED.replace(learning_rate=0.05), epochs=12)
    stop = keras.callbacks.EarlyStopping("val_mae", patience=99)
    history = network.fit(
        setup.dataset,
        epochs=setup.epochs,
        validation_data=(images, labels),
        callbacks=[stop],
        verbose=0,
    ).history
    assert stop.best == min(history["val_mae"]) and 1 < history["val_mae"][-1] < 40
    predictions = zk.predict(model := setup.finish(), images)
    assert metrics.r2_score(labels, predictions.values) > 0.6
    assert np.isnan(predictions.low).all() and "no prediction interval" in predictions.notes[-1]
    assert np.isfinite(zk.predict(zk.calibrate(model, discs(20, seed=1)), images).low).all()


def test_the_estimator_and_what_is_refused(tmp_path):
    images, labels = discs(90)
    assert cross_val_score(zk.ImageRegressor("logreg"), images, labels, cv=3).mean() > 0.4
    with pytest.raises(zk.InputError, match="for classes"):
        zk.train((images, labels), tmp_path, sensitivity=0.9)


@pytest.mark.parametrize(
    ("format", "name"), [("savedmodel", "1"), ("onnx", "m.onnx"), ("litert", "m.tflite")]
)
def test_each_exports_client_and_the_other_commands(format, name, tmp_path):
    images, labels = discs(30)
    data = write_folder(tmp_path / "data", images, labels.round(2))
    model = zk.fit(data, model="logreg", task="regression").model
    files = sorted(data.glob("*/*.png"))[:2]
    expected = zk.predict(model, files)
    exported = zk.export_model(model, tmp_path / name, format, data=data)
    value, (low, high) = runpy.run_path(exported.client)["classify"](files[0])
    assert [value, low, high] == pytest.approx(expected.decisions[0], rel=1e-4)
    (first, _), _ = zk.explain(model, files, tmp_path / "maps")
    assert first.picture.exists() and first.heat.max() == 1
    assert sum(zk.inspect(data, tmp_path, task="regression").classes.values()) == 30
