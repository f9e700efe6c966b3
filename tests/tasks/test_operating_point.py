import json

import numpy as np
import pytest
from helpers import TINY, parse, read_csv, run
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import recall_score

import zach_keras as zk
from zach_keras.tasks.calibrator import Goal, HeldOut
from zach_keras.tasks.multiclass import Multiclass

CALIBRATOR = Multiclass(("ill", "well"), positive_class="ill").calibrator()


def simulated(random, count, overconfidence=3.0, rate=0.5):
    """The log-odds of illness are twice the evidence, and a model that exaggerates them."""
    ill = np.arange(count) < rate * count
    evidence = random.normal(np.where(ill, 1, -1))
    risk = expit(2 * overconfidence * evidence)
    return zk.Split(np.zeros((count, 1, 1), "uint8"), ~ill), np.c_[risk, 1 - risk], evidence


def shades(count, seed, classes=2):
    """Images whose classes overlap."""
    random, labels = np.random.RandomState(seed), np.arange(count) % classes
    level = 80 + 30 * labels + random.normal(0, 14, count)
    images = (level[:, None, None, None] + random.normal(0, 9, (count, 8, 8, 3))).clip(0, 255)
    return images.astype("uint8"), np.array(["ill", "well", "other"])[labels]


@pytest.mark.parametrize("kind", ["sensitivity", "specificity"])
def test_new_images_reach_the_rate_on_average(kind, random):
    grid, reached = np.linspace(-2.5, 2.5, 2001), []
    for _ in range(300):
        split, probabilities, _ = simulated(random, 58, overconfidence=1)
        chosen = CALIBRATOR.fit(
            Goal(**{kind: 0.9}), HeldOut(split.labels, probabilities, None, ""), None
        )
        edge = grid[chosen.task.decide(chosen(np.c_[expit(2 * grid), expit(-2 * grid)])).argmin()]
        reached.append(norm.sf(edge - 1) if kind == "sensitivity" else norm.cdf(edge + 1))
    assert np.mean(reached) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize("prevalence", [None, 0.02])
def test_calibration_recovers_the_posterior(prevalence, random):
    split, probabilities, evidence = simulated(random, 6000, 1.5, rate=0.3)
    chosen = CALIBRATOR.fit(
        Goal(prevalence=prevalence, calibrate=True),
        HeldOut(split.labels, probabilities, None, ""),
        None,
    )
    rate = prevalence or 0.3
    expected = expit(2 * evidence + np.log(rate / (1 - rate)))
    assert np.abs(chosen(probabilities)[:, 0] - expected).mean() < 0.01


@pytest.mark.parametrize("splits", [("train", "val", "test"), ("train", "test"), ("train", "val")])
def test_the_tested_labels_change_nothing_that_is_saved(splits, tmp_path):
    data = {name: shades(60, seed) for seed, name in enumerate(splits)}
    options = {
        "model": TINY,
        "epochs": 1,
        "positive_class": "ill",
        "sensitivity": 0.9,
        "prevalence": 0.1,
    }
    first = zk.train(data, tmp_path / "a", **options).model
    data[splits[-1]] = data[splits[-1]][0], data[splits[-1]][1][::-1]
    second = zk.train(data, tmp_path / "b", **options).model
    np.testing.assert_equal(first.get_weights(), second.get_weights())
    np.testing.assert_equal(*(model(data["train"][0]).numpy() for model in (first, second)))
    assert zk.class_names_of(first).threshold == zk.class_names_of(second).threshold > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sensitivity": 0.99, "positive_class": "ill"}, "at least 99 images of 'ill'"),
        ({"sensitivity": 0.9}, "positive_class"),
        ({"sensitivity": 95, "positive_class": "ill"}, "between 0 and 1"),
        ({"sensitivity": 0.9, "specificity": 0.9}, "not both"),
        ({"sensitivity": 0.9, "threshold": 0.5}, "not both"),
        ({"subgroup": "sex"}, "no column 'sex'"),
    ],
)
def test_an_unmeetable_goal_is_refused_before_training(options, message, tmp_path):
    with pytest.raises(zk.InputError, match=message):
        zk.train(shades(60, 0), tmp_path, model="logreg", **options)
    assert not list(tmp_path.glob("unfinished*"))


def test_one_class_against_the_rest_by_the_command_line(tmp_path, capfd):
    for name, seed in (("ours", 0), ("theirs", 1)):
        images, labels = shades(300, seed, 3)
        np.savez(tmp_path / name, train_images=images, train_labels=labels)
    goal = ["--positive-class", "well", "--sensitivity", 0.9, "--folds", 3]
    assert (
        run("train", tmp_path / "ours.npz", "--model", "logreg", *goal, "--out", tmp_path / "run")
        == 0
    )
    rows = read_csv(tmp_path / "run/predictions.csv")
    assert list(rows[0])[-3:] == ["true_label", "patient", "fold"]
    found = recall_score(*([r[key] == "well" for r in rows] for key in ("true_label", "label")))
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert record["class_scores"]["well"]["sensitivity"]["value"] == pytest.approx(found)
    assert found == pytest.approx(0.9, abs=0.05) and record["arguments"]["sensitivity"] == 0.9
    assert "for a sensitivity of 0.9" in parse(tmp_path / "run/report.html")[1]

    command = [
        "calibrate",
        tmp_path / "run",
        tmp_path / "theirs.npz",
        "--out",
        tmp_path / "local.keras",
    ]
    assert run(*command, "--specificity", 0.8) == 0
    local = zk.evaluate(tmp_path / "local.keras", tmp_path / "theirs.npz")
    assert local.class_scores["well"]["specificity"].value == pytest.approx(0.8, abs=0.006)
    assert run(*command) == 2 and "--overwrite" in capfd.readouterr().err


def test_a_new_prevalence_moves_the_probabilities_and_no_decision():
    model = zk.fit(shades(80, 0), model="logreg").model
    images, _ = data = shades(200, 1)
    first = zk.calibrate(model, data, sensitivity=0.9, positive_class="ill")
    before, after = (
        zk.predict(m, images) for m in (first, zk.calibrate(first, data, prevalence=0.02))
    )
    assert before.labels == after.labels
    assert before.probabilities[:, 0].mean() == pytest.approx(0.5, abs=0.01)
    assert np.average(after.probabilities[:, 0], weights=np.tile([0.02, 0.98], 100)) < 0.04


def test_fine_tuning_keeps_a_threshold_together_with_its_scale(tmp_path):
    data = {"train": shades(60, 0), "val": shades(60, 1), "test": shades(60, 2)}
    goal = {"positive_class": "ill", "sensitivity": 0.9, "prevalence": 0.02}
    first = zk.train(data, tmp_path / "a", model=TINY, epochs=2, **goal).assessment
    again = zk.train(data, tmp_path / "b", init=tmp_path / "a", epochs=1, learning_rate=1e-9)
    np.testing.assert_allclose(again.assessment.probabilities, first.probabilities, atol=1e-4)
    assert again.assessment.threshold == first.threshold
