"""No command replaces a file that it did not write."""

import shutil

import pytest
import tensorflow as tf
from helpers import restored, run, striped, write_folder

import zach_keras as zk
from zach_keras.export import saved_model
from zach_keras.files import as_text, atomic


@pytest.fixture(scope="module")
def quick(tmp_path_factory):
    """A model of grades with a threshold, and its images."""
    root = tmp_path_factory.mktemp("quick")
    data = write_folder(root / "data", *striped(4))
    model = zk.fit(data, model="logreg", task="ordinal").model
    names = restored(model, positive_class="1", threshold=0.001)
    zk.package(zk.network_of(model), names).save(root / "model.keras")
    return root / "model.keras", data


@pytest.mark.parametrize("text", ["path,label\na.png,x\n", "path,label,x,y\na.png,x,1,0\n"])
def test_predict_keeps_a_label_file(text, trained, photos, tmp_path, capfd):
    (out := tmp_path / "labels.csv").write_text(text)
    command = ["predict", trained.out, photos, "--out", out]
    assert run(*command) == 2 and "--overwrite" in capfd.readouterr().err
    assert run(*command, "--overwrite", "--embeddings", out) == 2
    assert out.read_text() == text
    assert run(*command, "--overwrite") == 0
    assert run(*command) == 0


@pytest.mark.parametrize(
    ("command", "out", "name"),
    [
        ("predict", "p.csv", "p.csv"),
        ("evaluate", "", "evaluation.html"),
        ("evaluate", "", "evaluation.json"),
        ("inspect", "", "inspection.json"),
        ("explain", "", "000-heat.png"),
    ],
)
@pytest.mark.renders
def test_a_file_is_replaced_only_while_it_is_unchanged(command, out, name, quick, tmp_path, capfd):
    model, data = quick
    given = {"inspect": [data], "explain": [model, next(data.glob("*/000.png"))]}
    line = [command, *given.get(command, [model, data]), "--out", tmp_path / out]
    assert run(*line) == 0 and run(*line) == 0
    edited = (file := tmp_path / name).read_bytes().replace(b"0", b"1", 1)
    file.write_bytes(edited)
    assert run(*line) == 2 and "--overwrite" in capfd.readouterr().err
    assert file.read_bytes() == edited
    assert run(*line, "--overwrite") == 0 and file.read_bytes() != edited


def test_evaluate_never_replaces_edited_predictions_or_its_input(quick, tmp_path):
    model, data = quick
    assert run("evaluate", model, data, "--out", tmp_path) == 0
    table = tmp_path / "predictions.csv"
    own_input = [table, "--label-column", "true_label", "--image-root", data, "--overwrite"]
    for source, text in ((own_input, table.read_text()), ([data], "two hours of review")):
        table.write_text(text)
        assert run("evaluate", model, *source, "--out", tmp_path) == 0
        assert table.read_text() == text and (tmp_path / "evaluation-predictions.csv").exists()


def test_export_keeps_an_edited_client(quick, tmp_path):
    client = zk.export_model(quick[0], tmp_path / "m.onnx", "onnx").client
    (tmp_path / "m.onnx").unlink()
    client.write_text(edited := f"{client.read_text()}print('mine')\n")
    with pytest.raises(zk.InputError, match="has been edited"):
        zk.export_model(quick[0], tmp_path / "m.onnx", "onnx")
    assert client.read_text() == edited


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
