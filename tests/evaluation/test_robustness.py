import json
import shutil

import keras
import numpy as np
import pytest
from helpers import read_csv, run, striped, write_folder

import zach_keras as zk
from benchmarks import robustness
from benchmarks.measures.attacks import Attacker
from benchmarks.runs.execute import execute
from benchmarks.runs.folder import RunFolder
from benchmarks.runs.grid import Grid
from zach_keras.evaluation.corruptions import CORRUPTIONS, corrupted
from zach_keras.inputs.stores import Stacks

IMAGES = striped(4, side=32)[0]


@pytest.mark.parametrize("name", CORRUPTIONS)
def test_a_corruption_grows_with_its_severity_and_suits_every_input(name):
    errors = [np.square(corrupted(IMAGES, name, n)[:] - 1.0 * IMAGES).mean() for n in (1, 2, 3)]
    assert 0 < errors[0] < errors[1] < errors[2]
    cases = corrupted(Stacks.of_lengths(IMAGES, [8, 4]), name, 2)
    np.testing.assert_array_equal(cases[1], corrupted(IMAGES, name, 2)[8:])
    assert corrupted(IMAGES[None, ..., :1], name, 2)[:].shape == (1, 12, 32, 32, 1)


def test_noise_has_its_stated_deviation():
    assert (corrupted(IMAGES, "noise", 2)[:] - 1.0 * IMAGES).std() == pytest.approx(12, rel=0.02)


@pytest.mark.parametrize("name", ["fgsm", "pgd"])
def test_an_attack_on_a_linear_model_finds_its_known_worst_case(name, random):
    network = keras.Sequential([keras.Input((3, 3, 1)), keras.layers.Flatten()])
    network.add(keras.layers.Dense(2, "softmax"))
    network.set_weights([kernel := 0.02 * random.randn(9, 2), np.zeros(2)])
    images = random.choice([0, 2, 100, 255], (2, 3, 3, 1))
    found = Attacker(zk.package(network, "ab")).attacked(images, np.array([0, 1]), name, 4)
    towards_b = 4 * np.sign(kernel[:, 1] - kernel[:, 0]).reshape(3, 3, 1)
    np.testing.assert_allclose(found, (images + np.array([towards_b, -towards_b])).clip(0, 255))


def test_the_study_finds_its_data_and_agrees_with_the_runs(stripes_npz, tmp_path, capsys):
    data = shutil.copy(stripes_npz, tmp_path)
    grid, folder = Grid([3, 5], [5]), RunFolder.create(tmp_path / "runs")
    for one in grid.runs(grid.check_data(data), "logreg", zk.RECIPES["paper"]):
        execute(one, folder)
    assert robustness.main([str(folder.path)]) == 0
    rows = read_csv(folder.path / "robustness.csv")
    assert list(rows[0]) == ["dataset", "model", "seed", "corruption", "severity", "score"]
    assert len(rows) == 2 * (1 + 3 * len(CORRUPTIONS) + 8)
    clean = [row["score"] for row in rows if row["corruption"] == "clean"]
    assert clean == [row["macro_f1"] for row in read_csv(folder.path / "results.csv")]
    assert read_csv(folder.path / "robustness-ranks.csv")[0]["pgd"] == "1.0"
    assert (folder.path / "robustness.png").exists()
    shutil.move(data, tmp_path / "moved.npz")
    assert robustness.main([str(folder.path)]) == 2 and "--dataset" in capsys.readouterr().err
    assert robustness.main([str(folder.path), "--dataset", str(tmp_path / "moved.npz")]) == 0


def test_evaluate_gives_the_table(tmp_path, capsys):
    images, labels = striped(8)
    zk.fit((images, labels), model="logreg").model.save(model := tmp_path / "model.keras")
    data = write_folder(tmp_path / "images", images, labels)
    assert run("evaluate", model, data, "--robustness", "--out", tmp_path) == 0
    record = json.loads((tmp_path / "evaluation.json").read_text())
    clean, *rest = record["robustness"]
    assert clean["corruption"] == "clean" and len(rest) == 3 * len(CORRUPTIONS)
    assert max(row["value"] for row in rest) == clean["value"] == 1
    assert "at quality 10" in capsys.readouterr().out
