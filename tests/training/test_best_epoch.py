import numpy as np
import pytest
from helpers import TINY, striped
from sklearn.metrics import f1_score

import zach_keras as zk
from zach_keras.learners.network import Network
from zach_keras.models.signature import Signature
from zach_keras.training.result import Tracking


def test_the_best_epochs_weights_are_kept_through_a_resumption(tmp_path):
    data, (images, labels) = zk.load_dataset(striped(5)), striped(8, seed=1)
    wrong = zk.Split(images, (labels + 1) % 3)  # So that learning makes its score worse.
    recipe = zk.RECIPES["best-epoch"].replace(epochs=12, learning_rate=0.003)
    learner, signature = (
        Network(model=TINY, recipe=recipe, validation=wrong),
        Signature.for_data(data.train, data.target),
    )

    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        learner.fit(data.train, signature, Tracking(tmp_path / "c.npz", interrupt))
    fitted = learner.fit(data.train, signature, Tracking(tmp_path / "c.npz"))
    scores = [epoch["val_macro_f1"] for epoch in fitted.history]
    kept = f1_score(wrong.labels, np.argmax(fitted.model(images), axis=1), average="macro")
    assert kept == pytest.approx(max(scores)) and max(scores) > scores[-1]
    with pytest.raises(zk.InputError, match="validation split"):
        zk.train(data, tmp_path / "run", recipe=recipe)
