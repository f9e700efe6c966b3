"""No command replaces a file that it did not write."""

import shutil

import pytest
import tensorflow as tf
from helpers import run

import zach_keras as zk
from zach_keras.export import saved_model
from zach_keras.files import as_text, atomic


@pytest.mark.parametrize("text", ["path,label\na.png,x\n", "path,label,x,y\na.png,x,1,0\n"])
def test_predict_keeps_a_label_file(text, trained, photos, tmp_path, capfd):
    (out := tmp_path / "labels.csv").write_text(text)
    command = ["predict", trained.out, photos, "--out", out]
    assert run(*command) == 2 and "--overwrite" in capfd.readouterr().err
    assert run(*command, "--overwrite", "--embeddings", out) == 2
    assert out.read_text() == text
    assert run(*command, "--overwrite") == 0
    assert run(*command) == 0


def test_export_keeps_what_it_did_not_write(trained, tmp_path):
    model = shutil.copy(trained.out / "model.keras", tmp_path)
    assert run("export", model, "--out", tmp_path, "--overwrite") == 2
    assert run("export", model, "--out", model, "--format", "onnx", "--overwrite") == 2
    (killed := tmp_path / ".partial-0123456789ab/export").mkdir(parents=True)
    zk.export_model(model, tmp_path / "served")
    inside = shutil.move(model, tmp_path / "served")
    assert run("export", inside, "--out", tmp_path / "served", "--overwrite") == 0
    assert zk.load_model(inside).count_params() and not killed.parent.exists()


@pytest.mark.parametrize(
    "fault",
    [
        tf.errors.ResourceExhaustedError(None, None, "x; No space left on device"),
        OSError(28, "No space left on device"),
    ],
)
def test_a_failed_export_says_why_and_leaves_nothing(fault, trained, tmp_path, monkeypatch, capfd):
    def fail(model, path):
        path.mkdir()
        raise fault

    monkeypatch.setattr(saved_model, "write", fail)
    assert run("export", trained.out, "--out", tmp_path / "served") == 2
    assert "No space left" in capfd.readouterr().err and not list(tmp_path.iterdir())


def test_cells_cannot_become_formulas():
    cells = ["=1", "+A1", "-2+3", "@x", " =1", "\tx", "-1", "a=b", 3]
    assert [as_text(cell) != cell for cell in cells] == [True] * 6 + [False] * 3


@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(28, "No space left on device")])
def test_a_failed_write_leaves_the_old_file(fault, tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(type(fault)), atomic(tmp_path / "a") as temporary:
        temporary.write_text("ne")
        raise fault
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a", "old")]
