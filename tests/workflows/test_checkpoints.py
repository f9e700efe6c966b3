"""The README's example, and predicting with a checkpoint of it."""

import re
import warnings

import keras
import numpy as np
from helpers import ROOT, striped
from image_builders import said

import zach_keras as zk


def test_the_readmes_example_warns_of_nothing(tmp_path, monkeypatch):
    code = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    code = code.replace("(112, 112, 3), 8", "(8, 8, 3), 3, [4]").replace(
        "labels))", "labels), epochs=1)"
    )
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS", raising=False)
    with warnings.catch_warnings(action="error", category=UserWarning):
        exec(code, dict(zip(("images", "labels"), striped(4), strict=True)))
    assert zk.load_model("model.keras").output_shape == (None, 3)


def test_predict_takes_a_checkpoint(tmp_path):
    images, labels = striped(4)
    names = np.array(["red", "green", "blue"])[labels]
    network, path = zk.compact_cnn((8, 8, 3), 3, [4]), tmp_path / "checkpoint.keras"
    setup = zk.prepare(network, (images, names), "paper", epochs=1)
    saving = keras.callbacks.ModelCheckpoint(path)
    network.fit(setup.dataset, callbacks=[saving], shuffle=False, verbose=0)
    expected = np.asarray(network(images))
    for source in (path, network, keras.saving.load_model(path)):
        predicted = zk.predict(source, images)
        np.testing.assert_allclose(predicted.probabilities, expected, atol=1e-5)
        assert predicted.labels == [sorted(set(names))[n] for n in expected.argmax(axis=1)]
        assert "finish" in said(predicted)
