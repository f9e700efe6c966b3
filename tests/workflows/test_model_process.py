"""`predict` as users start it, with its model in a second process."""

import shutil

import numpy as np
import pytest
from helpers import ROOT, finish, run, start, striped

import zach_keras as zk
from zach_cli.model_process import ModelProcess
from zach_keras.data.signature import signature_in_file
from zach_keras.models.signature import signature_of

STORED = ROOT / "tests/formats/4/train"


@pytest.mark.parametrize("name", ["1/train", "1/train-deep", "2/train", "3/study", "4/study"])
def test_a_files_signature_is_that_of_its_loaded_model(name):
    folder = ROOT / "tests/formats" / name
    loaded = signature_of(zk.load_model(folder))
    assert signature_in_file(folder).layer().stored() == loaded.layer().stored()


def test_a_bare_network_and_a_broken_file_have_no_signature_to_read(tmp_path):
    zk.compact_cnn((8, 8, 3), 2, stem_units=[4]).save(tmp_path / "bare.keras")
    (tmp_path / "broken.keras").write_text("broken")
    assert signature_in_file(tmp_path / "bare.keras") is None
    assert signature_in_file(tmp_path / "broken.keras") is None


def test_a_process_that_dies_is_an_error_and_not_a_wait():
    with ModelProcess(str(STORED)) as model:
        model._process.kill()
        with pytest.raises(OSError, match="ended with status"):
            model.image_outputs(np.zeros((64, 112, 112, 3), "uint8"))


@pytest.mark.slow
def test_a_checkpoint_gives_the_same_files_in_either_process(tmp_path, capsys):
    network = zk.compact_cnn((8, 8, 3), 3, stem_units=[4])
    network.fit(zk.prepare(network, striped(4), epochs=1).dataset, verbose=0)
    network.save(tmp_path / "checkpoint.keras")

    def command(name):
        outputs = "--out", tmp_path / f"{name}.csv", "--embeddings", tmp_path / f"{name}.npy"
        return "predict", tmp_path / "checkpoint.keras", f"{STORED}-images", *outputs

    assert run(*command("here")) == 0
    assert finish(start("-m", "zach_cli", *command("apart")))[1] == capsys.readouterr().err
    here, apart = (np.load(tmp_path / f"{name}.npy") for name in ("here", "apart"))
    np.testing.assert_allclose(apart, here, atol=1e-5)


@pytest.mark.slow
def test_damaged_weights_are_named_although_the_signature_can_be_read(tmp_path):
    content = bytearray(shutil.copy(STORED / "model.keras", tmp_path / "m.keras").read_bytes())
    content[-2000] ^= 255
    (tmp_path / "m.keras").write_bytes(content)
    assert signature_in_file(tmp_path / "m.keras")
    out = tmp_path / "out.csv"
    process = start(
        "-m", "zach_cli", "predict", tmp_path / "m.keras", f"{STORED}-images", "--out", out
    )
    (line,) = process.communicate(timeout=120)[1].splitlines()
    assert process.returncode == 2 and "is damaged" in line and not out.exists()
