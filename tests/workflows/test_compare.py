"""Several runs on the images that they share, and readers with named cuts."""

import datetime
import json

import numpy as np
import pytest
from helpers import parse, read_csv, run, task_over
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import zach_keras as zk
from zach_keras.reporting.model_report import Report

COUNT = 60
TRUTH = np.arange(COUNT) % 2
_RANDOM = np.random.RandomState(0)
IMAGES = _RANDOM.randint(0, 256, (COUNT, 2, 2), "uint8")
RISKS = expit(np.outer([0.5, 1, 2], TRUTH - 0.5) + _RANDOM.normal(size=(3, COUNT))).round(4)
RANKS = np.digitize(2 * TRUTH + _RANDOM.normal(size=COUNT), [0, 0.7, 1.4, 2])
COLUMNS = {
    "BIRADS": np.array(["2", "3", "4a", "4b", "5"])[RANKS],
    "safety": (5 - RANKS).astype(str),
    "resident": np.where(np.arange(COUNT) < 4, "", (RANKS > 2).astype(int).astype(str)),
}


def written(folder, number, rows=slice(None), labels=TRUTH):
    """The folder of the run that came in this place, as far as `compare` reads it."""
    paths = np.array([f"{n}.png" for n in range(COUNT)], object)
    split = zk.Split(IMAGES, labels, paths, columns=COLUMNS).take(np.arange(COUNT)[rows])
    risks, task = RISKS[number][rows], task_over(2, positive_class="1")
    when = datetime.datetime(2025, 1, 1 + number, tzinfo=datetime.UTC)
    outputs = np.c_[1 - risks, risks]
    report = Report(split, task, outputs, 1 * (risks > 0.5), "", scored_at=when)
    report.write_predictions(folder / "predictions.csv")
    report.write_columns(folder / "columns.csv")
    record = {**task.as_dict(), "class_names": task.names, "training_images": 50 * (number + 1)}
    (folder / "run.json").write_text(json.dumps(record | {"scored_at": when.isoformat()}))
    return folder


@pytest.mark.renders
def test_runs_are_scored_on_shared_images_against_the_newest_labels(tmp_path):
    corrected = np.where(np.isin(np.arange(COUNT), [0, 12, 13, 14]), 1 - TRUTH, TRUTH)
    newest = written(tmp_path / "c", 2, np.s_[::-1], corrected)
    first, second = written(tmp_path / "a", 0, np.s_[:50]), written(tmp_path / "b", 1, np.s_[10:])
    assert run("compare", first, newest, second, "--out", tmp_path / "out") == 0
    record = json.loads((tmp_path / "out/comparison.json").read_text())
    assert (record["images"], record["changed_labels"]) == (40, 3)
    areas = [roc_auc_score(corrected[10:50], RISKS[n, 10:50]) for n in (0, 2, 1)]
    drawn = read_csv(tmp_path / "out/figures/score-by-labels.csv")
    assert [(row["run"], row["labels"]) for row in drawn] == [
        ("a", "50"),
        ("c", "150"),
        ("b", "100"),
    ]
    assert [float(row["value"]) for row in drawn] == pytest.approx(areas)
    gains = [one["minus_first"]["roc_auc"]["value"] for one in record["runs"][1:]]
    assert gains == pytest.approx(np.subtract(areas[1:], areas[0]))
    text = parse(tmp_path / "out/comparison.html")[1]
    assert "differ for 3 of the 40" in text and "those of c" in text and "--after" in text


def test_a_third_argument_is_a_run_or_else_the_output(tmp_path):
    runs = [written(tmp_path / str(n), n) for n in range(3)]
    assert len(zk.compare(*runs).runs) == len(zk.compare(runs).runs) == 3
    difference = zk.compare(*runs[:2], tmp_path / "out").differences["roc_auc"].value
    assert difference == pytest.approx(np.subtract(*(roc_auc_score(TRUTH, r) for r in RISKS[:2])))
    assert (tmp_path / "out/comparison.json").exists()


def test_runs_that_share_no_image_are_pointed_to_after(tmp_path):
    with pytest.raises(zk.InputError, match=r"share 0.*after"):
        zk.compare(written(tmp_path / "a", 0, np.s_[:30]), written(tmp_path / "b", 1, np.s_[30:]))


@pytest.mark.parametrize(
    ("reader", "least"),
    [("BIRADS>=4a", 2), ("birads ≥ 4", 2), ("BIRADS>4", 4), ("BIRADS>4a", 3), ("safety<=2", 3)],
)
def test_a_readers_cut_is_named_beforehand(reader, least, tmp_path):
    comparison = zk.compare(written(tmp_path, 2), reader=reader)
    scores, called = comparison.scores, least <= RANKS
    assert scores["roc_auc"][1].value == pytest.approx(roc_auc_score(TRUTH, RANKS))
    assert scores["sensitivity"][1].value == pytest.approx(called[TRUTH == 1].mean())
    assert [one.value for one in scores["own_specificity"]] == pytest.approx(
        [(RISKS[2, TRUTH == 0] <= 0.5).mean(), 1 - called[TRUTH == 0].mean()]
    )
    assert "reader_cut_chosen" not in {note.code for note in comparison.notes}


def test_several_readers_each_on_the_images_that_they_read(tmp_path):
    flags = ["--reader", "BIRADS", "--reader", "resident", "--out", tmp_path / "out"]
    assert run("compare", written(tmp_path / "a", 2), *flags) == 0
    record = json.loads((tmp_path / "out/comparison.json").read_text())
    assert [(one["names"][1], one["images"]) for one in record["readers"]] == [
        ("BIRADS", 60),
        ("resident", 56),
    ]
    assert "chosen after the fact" in " ".join(record["notes"])
    with pytest.raises(zk.InputError, match="holds for none"):
        zk.compare(tmp_path / "a", reader="BIRADS>=6")
