import json
import os
import shutil
import signal
import subprocess
import sys

import keras
import numpy as np
import pytest
from helpers import ENVIRONMENT, ROOT, TINY, finish, read_csv, start, wait_for
from sklearn.metrics import f1_score

import zach_keras as zk
from benchmarks import fewshot
from benchmarks.runs.execute import execute
from benchmarks.runs.folder import RunFolder
from benchmarks.runs.grid import Grid
from benchmarks.runs.groups import group_results
from benchmarks.runs.worker import attempt

RECIPE = zk.RECIPES["paper"].replace(epochs=2)


def command(data, out, *more):
    flags = [
        "--model",
        TINY,
        "--shots",
        6,
        "--seeds",
        3,
        5,
        "--epochs",
        150,
        "--option",
        "dropout=0.2",
    ]
    return ["-m", "benchmarks.fewshot", *map(str, ["--dataset", data, "--out", out, *flags, *more])]


@pytest.fixture(scope="module")
def finished(stripes_npz, tmp_path_factory):
    out = tmp_path_factory.mktemp("finished")
    return out, *finish(start(*command(stripes_npz, out, "--jobs", 2)))


def test_the_benchmark_stores_what_it_scored(finished, stripes_npz):
    out, printed, noise = finished
    assert "Macro-F1" in printed and "±" in printed
    assert all(line.startswith(("stripes ", "Training")) for line in noise.splitlines()), noise
    rows, test = read_csv(out / "results.csv"), zk.load_dataset(stripes_npz).test
    assert [row["seed"] for row in rows] == ["3", "5"]
    for row, result in zip(rows, RunFolder(out).results(), strict=True):
        model = keras.saving.load_model(out / row["model_path"])
        probabilities = model(np.asarray(test.images)).numpy()
        np.testing.assert_allclose(result.predictions()[1], probabilities, atol=1e-5)
        expected = f1_score(test.labels, probabilities.argmax(1), average="macro")
        assert float(row["macro_f1"]) == pytest.approx(expected)
        assert (int(row["params"]), len(result["train_rows"])) == (model.count_params(), 18)
        assert len(read_csv(result.path / "history.csv")) == 150
        assert zk.class_names_of(model).names == ("0", "1", "2")


@pytest.mark.slow
def test_after_a_kill_the_same_command_ends_as_an_unbroken_one(finished, stripes_npz, tmp_path):
    arguments = command(stripes_npz, tmp_path, "--jobs", 1)
    process = start(*arguments)
    wait_for(lambda: list(tmp_path.glob("runs/*/*/*/seed-5/checkpoint.npz")), process)
    process.send_signal(signal.SIGKILL)
    process.communicate()
    (first,) = tmp_path.glob("runs/*/*/*/seed-3/run.json")
    written = first.stat().st_mtime_ns
    assert fewshot.main(arguments[2:]) == 0
    assert first.stat().st_mtime_ns == written
    for ours, theirs in zip(
        *(RunFolder(p).results() for p in (tmp_path, finished[0])), strict=True
    ):
        np.testing.assert_array_equal(ours.predictions()[1], theirs.predictions()[1])


@pytest.mark.slow
def test_a_dead_run_is_recorded_and_the_rest_go_on(stripes_npz, tmp_path, capfd):
    flags = ["--model", "helpers:dying_model", "logreg", "--shots", "2", "5", "--seeds", "3"]
    flags += ["--dataset", str(stripes_npz), "--out", str(tmp_path), "--discard-models"]
    assert fewshot.main([*flags, "--jobs", "1"]) == 1
    assert "2 of 4 runs failed" in capfd.readouterr().err
    assert "status 9" in RunFolder(tmp_path).failures()[0]["reason"]
    assert [(r["model"], r["model_path"]) for r in read_csv(tmp_path / "results.csv")] == [
        ("logreg", "")
    ] * 2
    assert (tmp_path / "learning-curve.png").stat().st_size


def test_changed_settings_or_data_get_their_own_runs(stripes_npz, tmp_path):
    copy = shutil.copy(stripes_npz, tmp_path)
    folder, grid = RunFolder.create(tmp_path / "out"), Grid([3], [4])
    data = grid.check_data(str(copy))
    runs = [
        *grid.runs(data, TINY, RECIPE),
        *grid.runs(data, TINY, RECIPE.replace(epochs=1)),
        *grid.runs(data, "logreg", RECIPE),
    ]
    for run in runs:
        execute(run, folder)
    assert len(group_results(folder.results())) == 3
    assert len({tuple(result["train_rows"]) for result in folder.results()}) == 1
    assert folder.result(grid.runs(data, TINY, RECIPE, {"dropout": 0.0})[0])
    arrays = dict(np.load(copy))
    arrays["test_images"][0, 0, 0, 0] += 1
    np.savez(copy, **arrays)
    for other in (
        grid.runs(grid.check_data(str(copy)), TINY, RECIPE),
        grid.runs(data, TINY, RECIPE, {"dropout": 0.1}),
        Grid([3], [4], runtime=zk.Runtime(xla="on")).runs(data, TINY, RECIPE),
    ):
        assert folder.result(other[0]) is None


def test_a_run_that_another_command_holds_is_left_alone(stripes_npz, tmp_path):
    folder, grid = RunFolder.create(tmp_path), Grid([3], [4])
    (run,) = grid.runs(grid.check_data(str(stripes_npz)), "logreg", RECIPE)
    with folder.lock(run):
        assert attempt(run, folder, None) == {"state": "busy"}
    assert attempt(run, folder, None) == {"state": "done"}


def test_a_newer_format_is_refused(tmp_path):
    (tmp_path / "format.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(zk.InputError, match="Upgrade"):
        RunFolder(tmp_path)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--out", "{data}/under-a-file"], "Cannot write"),
        (["--shots", "13"], "too few training images"),
        (["--model", "zachvit"], "Did you mean zach-vit"),
        (["--option", "heads=2"], "no option heads"),
        (["--dataset", "digits", "--input", "volume"], "volumes are expected"),
    ],
)
def test_mistakes_exit_with_2_before_training(flags, message, stripes_npz, tmp_path, capfd):
    base = [
        "--dataset",
        str(stripes_npz),
        "--out",
        str(tmp_path),
        "--data-dir",
        str(tmp_path),
        "--shots",
        "2",
    ]
    assert fewshot.main([*base, *(flag.format(data=stripes_npz) for flag in flags)]) == 2
    assert message in capfd.readouterr().err
    assert not list(tmp_path.glob("runs/*"))


def test_shards_cover_a_grid_once(capfd):
    def listed(*more):
        assert fewshot.main(["--dataset", "all", "--model", "scratch", "--dry-run", *more]) == 0
        return capfd.readouterr().out.splitlines()[:-1]

    assert len(listed()) == 7 * 5 * 5
    assert sorted(listed("--shard", "1/2") + listed("--shard", "2/2")) == sorted(listed())


@pytest.mark.parametrize(
    "module",
    [
        "zach_cli",
        *(
            f"benchmarks.{n}"
            for n in (
                "fewshot",
                "ablation",
                "scratch",
                "speed",
                "report",
                "coverage",
                "loading",
                "native",
                "checks",
                "tasks",
                "robustness",
                "regime",
                "pointing",
            )
        ),
    ],
)
def test_help_loads_no_heavy_package(module):
    arguments = [sys.executable, "-X", "importtime", "-m", module, "--help"]
    done = subprocess.run(arguments, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    assert "usage:" in done.stdout
    assert not {"keras", "numpy"} & {
        line.split("|")[-1].strip() for line in done.stderr.splitlines()
    }


def test_a_reused_predictor_scores_each_seed_with_its_own_weights(stripes_npz, tmp_path):
    folder, grid = RunFolder.create(tmp_path), Grid([3, 5], [4])
    options = {"stem_units": [4], "transformer_units": []}
    for run in grid.runs(grid.check_data(str(stripes_npz)), "zach-vit-plus", RECIPE, options):
        execute(run, folder)
    images = np.asarray(zk.load_dataset(stripes_npz).test.images)
    for result in folder.results():
        expected = zk.load_model(result.model_path)(images)
        np.testing.assert_allclose(result.predictions()[1], expected, atol=1e-5)


@pytest.mark.slow
def test_the_script_for_mdmlps_200_epochs_runs(stripes_npz, tmp_path):
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    command = ["bash", ROOT / "docs/mdmlp-200-epochs.sh", "--dataset", stripes_npz, "--epochs", "2"]
    command += ["--option", "depth=1", "--option", "dim=8", "--xla", "off"]
    environment = ENVIRONMENT | {"OUT": str(tmp_path), "PATH": path}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    (row,) = read_csv(tmp_path / "results.csv")
    assert (row["model"], row["recipe"], row["epochs"]) == ("mdmlp", "mdmlp", "2")
    assert (tmp_path / "report.html").exists()
