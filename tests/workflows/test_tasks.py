"""Every pair of task and input, through every command."""

import itertools
import json
import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import parse, read_csv, run
from PIL import Image
from scans import write_nifti
from sklearn import metrics

import zach_keras as zk
from benchmarks.runs import scheduler
from benchmarks.runs.execute import execute
from benchmarks.runs.folder import RunFolder
from benchmarks.runs.grid import Grid
from benchmarks.runs.spec import Run
from zach_keras.export.saved_model import signatures

NAMES = ("none yet", "mild", "grave")
TASKS = {
    "multiclass": {},
    "ordinal": {"task": "ordinal", "class_order": ",".join(NAMES)},
    "multilabel": {},
}
INPUTS = {"image": {}, "case": {"case_by": "visit"}, "volume": {}}
SMALL = {"stem_units": [16, 16]}
ROWS = 60


def flags(options):
    return [part for k, v in options.items() for part in (f"--{k.replace('_', '-')}", v)]


def write_data(folder, task, kind):
    """Each class is a texture. In a case, one image shows it."""
    random, (y, x), rows = np.random.RandomState(0), np.indices((12, 12)), []
    textures = np.array([y % 2, x % 2, (y // 3 + x // 3) % 2]) * 50
    for number in range(ROWS):
        present = np.arange(3) == number % 3
        if task == "multilabel":
            present = (number >> np.arange(3)) % 2 == 1
        label = "|".join(itertools.compress(NAMES, present)) or "No Finding"
        count = {"image": 1, "case": 1 + number // 3 % 3, "volume": 6}[kind]
        images = random.randint(20, 60, (count, 12, 12))
        images[-1 if kind == "case" else slice(None)] += textures[present].sum(axis=0)
        if kind == "volume":
            paths = [write_nifti(folder / f"v{number}.nii.gz", 4 * images.astype("int16") - 500)]
        else:
            paths = [folder / f"v{number}_{index}.png" for index in range(count)]
            for path, image in zip(paths, images, strict=True):
                Image.fromarray(image.astype("uint8")).save(path)
        rows += [(path.name, label, f"v{number}", f"p{number // 2}") for path in paths]
    pd.DataFrame(rows, columns=["path", "label", "visit", "patient"]).to_csv(
        folder / "labels.csv", index=False
    )
    return folder / "labels.csv"


QUICK = [("multiclass", "volume"), ("ordinal", "image"), ("multilabel", "case")]
"""Each task and input once. `test_learners.py` takes other pairs through the main steps."""
PAIRS = [
    pytest.param(pair, marks=() if pair in QUICK else pytest.mark.slow)
    for pair in itertools.product(TASKS, INPUTS)
]


@pytest.fixture(scope="module", params=PAIRS, ids="-".join)
def pair(request, tmp_path_factory):
    task, kind = request.param
    folder = tmp_path_factory.mktemp(f"{task}-{kind}")
    table, reading = write_data(folder, task, kind), TASKS[task] | INPUTS[kind]
    recipe = zk.RECIPES["tuned"].replace(epochs=8, symmetry="flips", mixup="off")
    done = zk.train(table, folder / "run", recipe=recipe, options=SMALL, test_share=0.4, **reading)
    return task, kind, table, reading, done


def indicators(texts):
    return np.array([[name in text.split("|") for name in NAMES] for text in texts])


def test_the_scores_are_scikit_learns_on_the_written_predictions(pair):
    task, kind, _, _, done = pair
    rows = pd.read_csv(done.out / "predictions.csv", keep_default_na=False)
    record = json.loads((done.out / "run.json").read_text())
    truth, chosen, values = indicators(rows.true_label), indicators(rows.label), rows[list(NAMES)]
    expected = {
        "roc_auc": metrics.roc_auc_score(truth, values),
        "macro_f1": metrics.f1_score(truth, chosen, average="macro"),
        "accuracy": np.mean(
            truth == chosen if task == "multilabel" else rows.label == rows.true_label
        ),
    }
    if task == "ordinal":
        grades = truth.argmax(axis=1), chosen.argmax(axis=1)
        expected["quadratic_kappa"] = metrics.cohen_kappa_score(*grades, weights="quadratic")
        expected["mean_error"] = metrics.mean_absolute_error(*grades)
        assert record["class_names"] == list(NAMES)
    assert {k: record["scores"][k]["value"] for k in expected} == pytest.approx(expected)
    assert expected["roc_auc"] > 0.9
    assert (record["task"], record["data"]["input"]) == (task, kind)
    assert f"held-out {kind}s" in parse(done.out / "report.html")[1]
    assert done.model.count_params() < 300_000


def test_inspect_predict_evaluate_calibrate_and_explain(pair, tmp_path):
    task, kind, table, reading, done = pair
    assert run("inspect", table, "--out", tmp_path, *flags(reading)) == 0
    assert json.loads((tmp_path / "inspection.json").read_text())["splits"] == {"train": ROWS}
    for _ in range(2):  # Its own file is replaced.
        assert run("predict", done.out, table, "--out", tmp_path / "all.csv") == 0
    rows = {row["path"].rpartition("/")[2]: row for row in read_csv(tmp_path / "all.csv")}
    assert len(rows) == ROWS
    for held in read_csv(done.out / "predictions.csv"):
        assert rows[held["path"]]["label"] == held["label"]
        assert float(rows[held["path"]]["mild"]) == pytest.approx(float(held["mild"]), abs=1e-4)
    local = zk.calibrate(done.model, table, sensitivity=0.9, prevalence=0.05, positive_class="mild")
    local.save(tmp_path / "local.keras")
    found = zk.evaluate(tmp_path / "local.keras", table)
    found.write_report(tmp_path / "evaluation.html")
    question = "mild or worse" if task == "ordinal" else "mild"
    assert found.class_scores[question]["sensitivity"].value >= 0.9
    one = pd.read_csv(table).query("visit == 'v7'")
    (shown,), _ = zk.explain(done.model, one, tmp_path, class_name="mild", image_root=table.parent)
    assert shown.picture.exists() and shown.heat.shape == (6, 12, 12)[kind != "volume" :]
    if kind == "case":
        assert len(shown.ranking) == 3 and shown.ranking[0][0].endswith("v7_2.png")


def test_exports_keep_the_rule(pair, tmp_path):
    task, kind, table, reading, done = pair
    model = zk.calibrate(done.model, table, specificity=0.7, positive_class="mild")
    images = zk.load_dataset(table, **reading).train.images[:]
    images = images if kind != "volume" else np.asarray(done.assessment.split.images)
    expected = zk.predict(model, images).labels
    zk.export_model(model, tmp_path / "served")
    with signatures(tmp_path / "served") as served:
        labels = served["serve_details"](images.astype("float32"))["label"]
    assert [label.decode() for label in labels] == expected
    # One format a pair: together they cover each task and each input in both.
    format = ("onnx", "litert")[(list(TASKS).index(task) + list(INPUTS).index(kind)) % 2]
    exported = zk.export_model(model, tmp_path / "model.bin", format, data=table)
    truth, called = (
        pd.read_csv(table).drop_duplicates("visit").label,
        zk.predict(model, table).labels,
    )
    f1 = metrics.f1_score(indicators(truth), indicators(called), average="macro")
    assert exported.macro_f1 == pytest.approx((f1, f1))
    client, files = runpy.run_path(exported.client), table.parent / pd.read_csv(table).path
    if kind == "image":
        assert [client["classify"](file)[0] for file in files] == expected
    else:
        answers = [label for _, (label, _) in client["classify_all"](table)]
        assert answers == called


@pytest.mark.slow
def test_folds_and_a_threshold(pair, tmp_path):
    task, _, table, reading, _ = pair
    positive = {} if task == "multilabel" else {"positive_class": "mild"}
    done = zk.train(
        table, tmp_path, model="logreg", folds=3, sensitivity=0.8, **reading, **positive
    )
    rows = pd.read_csv(tmp_path / "predictions.csv")
    assert len(rows) == len(read_csv(tmp_path / "review.csv")) == ROWS
    assert rows.groupby("patient").fold.nunique().max() == 1
    thresholds = json.loads((tmp_path / "run.json").read_text())["thresholds"]
    asked = {"multiclass": {"mild"}, "ordinal": {"mild or worse"}, "multilabel": set(NAMES)}[task]
    assert set(thresholds) == asked
    assert all(done.assessment.class_scores[name]["sensitivity"].value > 0.6 for name in asked)


@pytest.mark.slow
def test_prepare_and_fine_tuning(pair, tmp_path):
    task, kind, table, reading, done = pair
    shape = done.model.input_shape[1:]
    network = zk.zach_vit_plus(shape, 3, **SMALL)
    setup = zk.prepare(network, zk.load_dataset(table, **reading), epochs=2)
    losses = network.fit(setup.dataset, epochs=setup.epochs, verbose=0).history["loss"]
    assert losses[1] < losses[0]
    setup.finish().save(tmp_path / "model.keras")
    assert zk.class_names_of(zk.load_model(tmp_path / "model.keras")).task == task
    if (task, kind) == ("multilabel", "case"):
        tuned = zk.train(table, tmp_path / "run", init=done.out, epochs=1)
        assert tuned.assessment.scores["roc_auc"].value > 0.85


def test_the_benchmark(pair, tmp_path, monkeypatch):
    task, _, table, reading, _ = pair
    grid, folder = Grid([1], [5], reading=reading), RunFolder.create(tmp_path)
    runs = grid.runs(grid.check_data(str(table)), "logreg", zk.RECIPES["tuned"])
    monkeypatch.setattr(scheduler, "cpu_cores", lambda: 64)
    monkeypatch.setattr(scheduler, "memory_bytes", lambda: 3 * scheduler.JOB_BYTES)
    assert scheduler.automatic_jobs(runs) == 3
    execute(Run.from_json(runs[0].to_json()), folder)
    (first,) = read_csv(tmp_path / "results.csv")
    assert first["task"] == task and bool(first["quadratic_kappa"]) == (task == "ordinal")
    with np.load(tmp_path / first["run_path"] / "predictions.npz") as stored:
        given = stored["test_labels"], stored["test_probabilities"]
    assert float(first["roc_auc"]) == pytest.approx(
        metrics.roc_auc_score(*given, multi_class="ovr")
    )


@pytest.mark.parametrize(
    ("task", "kind", "command", "message"),
    [
        ("multiclass", "volume", ["train", "--model", "mdmlp"], "mdmlp cannot take volumes"),
        ("multiclass", "volume", ["train", "--case-by", "visit"], "NIfTI volume"),
        ("multiclass", "case", ["train", "--case-by", "visit", "--model", "resnet18"], "cases"),
        ("multiclass", "case", ["train", "--case-by", "patient"], "v0_0.png (none yet)"),
        ("multiclass", "case", ["train", "--case-by", "vist"], "finds no case"),
        ("multiclass", "case", ["probe", "--case-by", "visit"], "one flat image"),
        ("multilabel", "image", ["train", "--task", "ordinal"], "multi-label"),
        ("multilabel", "image", ["train", "--prevalence", "0.1"], "--positive-class"),
        ("ordinal", "image", ["train", "--task", "ordinal"], "--class-order"),
        ("ordinal", "image", ["train", "--class-order", "mild,grave"], "lacks 'none yet'"),
    ],
)
def test_what_cannot_work_is_refused_by_name(task, kind, command, message, tmp_path, capsys):
    assert run(*command, write_data(tmp_path, task, kind), "--out", tmp_path / "run") == 2
    assert message in capsys.readouterr().err
    assert not (tmp_path / "run/model.keras").exists()
