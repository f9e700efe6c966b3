import numpy as np
import pytest
from helpers import TINY, striped
from sklearn.metrics import f1_score

import zach_keras as zk
from benchmarks.runs.best_epoch import study_learner
from zach_keras.data.signature import Signature
from zach_keras.training.result import Tracking


def test_the_best_epochs_weights_are_kept_through_a_resumption(tmp_path):
    data, (images, labels) = zk.load_dataset(striped(5)), striped(8, seed=1)
    recipe = zk.RECIPES["best-epoch"].replace(epochs=12, learning_rate=0.05)
    learner = study_learner(TINY, recipe, zk.Split(images, labels))
    signature = Signature.for_data(data.train, data.target)

    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learner.fit(data.train, signature, Tracking(tmp_path / "c.npz", interrupt))
    fitted = learner.fit(data.train, signature, Tracking(tmp_path / "c.npz"))
    scores, outputs = [epoch["val_macro_f1"] for epoch in fitted.history], fitted.model(images)
    assert f1_score(labels, np.argmax(outputs, 1), average="macro") == pytest.approx(max(scores))
    epochs = int(np.argmax(scores)) + 1
    assert epochs < 11
    stopped = zk.fit(data, model=TINY, recipe=recipe.replace(epochs=epochs, best_epoch=False))
    np.testing.assert_allclose(outputs, stopped.model(images), atol=1e-5)
    with pytest.raises(zk.InputError, match="validation split"):
        zk.train(data, tmp_path / "run", recipe=recipe)
