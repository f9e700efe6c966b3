"""`formats/N` was written in format version N. Never regenerate one: users have files like it."""

import numpy as np
import pytest
from helpers import ROOT, striped

import zach_keras as zk
from benchmarks import report
from zach_keras.runs.folder import FORMAT_VERSION, RunFolder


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
