"""`formats/N` was written in format version N. Never regenerate one: users have files like it."""

import json

import keras
import numpy as np
import pytest
from helpers import ROOT, striped

import zach_keras as zk
from benchmarks import report
from benchmarks.runs.folder import RunFolder
from zach_keras.runs.record import RunRecord, read_record
from zach_keras.version import FORMAT_VERSION


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_runs_and_models_open_whole(version):
    results = RunFolder(ROOT / f"tests/formats/{version}").results()
    assert {result["model"] for result in results} >= {"zach-vit", "zach-vit-plus", "mdmlp"}
    for result in results:
        model, (labels, stored) = zk.load_model(result.model_path), result.predictions()
        np.testing.assert_allclose(model(striped(3)[0]), stored, atol=1e-4)
        assert list(zk.class_names_of(model).names) == result["class_names"]
        assert result.score("accuracy") == pytest.approx(np.mean(stored.argmax(1) == labels))


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_stored_runs_are_reported(version, tmp_path):
    assert (
        report.main([str(ROOT / f"tests/formats/{version}"), "--out", str(tmp_path), "--no-timing"])
        == 0
    )
    page = (tmp_path / "report.html").read_text()
    assert "zach-vit-plus" in page and "=None" not in page


@pytest.mark.parametrize(
    "path", sorted(ROOT.glob("tests/formats/**/run.json")), ids=lambda p: "-".join(p.parts[-4:-1])
)
def test_every_stored_record_opens_in_one_schema(path):
    record, stored = read_record(path), json.loads(path.read_text())
    assert RunRecord.__required_keys__ <= record.keys() >= stored.keys()
    name = "mae" if record["task"] == "regression" else "accuracy"
    score = stored["scores"].get("test", stored["scores"])[name]
    assert record["scores"][name] == score or record["scores"][name]["value"] == score


LAYERS = sorted(ROOT.glob("tests/formats/*/layers/*.keras"))


def test_every_registered_layer_has_a_stored_file():
    registered = {
        kind.__name__
        for name, kind in keras.saving.get_custom_objects().items()
        if name.startswith(("zach_keras>", "mdmlp_keras>"))
        and isinstance(kind, type)
        and issubclass(kind, keras.Layer)
    }
    assert registered == {path.stem for path in LAYERS}


@pytest.mark.parametrize("path", LAYERS, ids=lambda path: f"{path.parts[-3]}-{path.stem}")
def test_a_stored_layer_gives_its_stored_output(path):
    model = keras.saving.load_model(path, safe_mode=True)
    with np.load(path.with_suffix(".npz")) as stored:
        found = model(stored["inputs"], training=False)
        np.testing.assert_allclose(found, stored["outputs"], atol=1e-4)


@pytest.mark.parametrize("name", ["1/train", "1/train-deep", "2/train", "3/train", "4/train"])
def test_a_stored_train_folder_predicts_files_as_it_did(name):
    folder = ROOT / "tests/formats" / name
    found = zk.predict(folder, f"{folder}-images")
    with np.load(f"{folder}-expected.npz") as stored:
        np.testing.assert_allclose(found.probabilities, stored["probabilities"], atol=1e-5)
        assert found.labels == stored["labels"].tolist()
    assert list(found.class_names) == json.loads((folder / "run.json").read_text())["class_names"]


@pytest.mark.parametrize("version", [3, 4])
def test_a_stored_model_of_a_number_with_covariates_predicts_as_it_did(version):
    folder = ROOT / f"tests/formats/{version}/study"
    predictions = zk.predict(folder, f"{folder}-images/table.csv")
    with np.load(f"{folder}-expected.npz") as stored:
        for name, values in stored.items():
            np.testing.assert_allclose(getattr(predictions, name), values, atol=1e-3)


def test_a_first_format_model_can_be_calibrated():
    model = zk.load_model(ROOT / "tests/formats/1/train")
    names = zk.class_names_of(model).names
    images, labels = striped(9, 12, len(names))
    local = zk.calibrate(model, (images, labels), sensitivity=0.9, positive_class=names[0])
    assert zk.evaluate(local, (images, labels)).class_scores[names[0]]["sensitivity"].value == 1


def test_a_first_format_file_is_still_a_source_of_weights(tmp_path):
    folder = ROOT / "tests/formats/1/train"
    names = zk.class_names_of(zk.load_model(folder)).names
    run = zk.train(striped(5, 20, len(names)), tmp_path, weights=folder / "model.keras", epochs=1)
    assert run.model.count_params() == zk.load_model(folder).count_params()
