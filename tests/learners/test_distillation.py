"""A student that matches its teacher's features."""

import numpy as np
import pytest
from helpers import striped, task_over
from scipy.special import log_softmax
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

import zach_keras as zk
from zach_keras.data.signature import Signature
from zach_keras.learners.network import Network
from zach_keras.training.distillation import DistillationTargets, principal_features
from zach_keras.training.objective import Objective, TaskLoss
from zach_keras.training.result import Tracking


def test_features_are_half_whitened_principal_components():
    features = np.random.default_rng(0).normal(size=(40, 6)) @ np.triu(np.ones((6, 6)))
    pca = PCA().fit(scale(features))
    expected = pca.transform(scale(features)) / np.sqrt(pca.singular_values_)
    assert np.abs(principal_features(features)) == pytest.approx(
        abs(expected / expected.std()), abs=1e-4
    )


def test_the_loss_adds_the_squared_error_of_the_features():
    outputs, features = np.random.default_rng(0).normal(size=(2, 3, 5)).astype("float32")
    loss, labels = (
        TaskLoss(**Objective(task_over(3), "logits", (0, 1, 2), 2).get_config()),
        np.arange(3),
    )
    plain = -np.diag(log_softmax(outputs[:, :3], axis=1)).mean()
    targets = np.hstack([np.eye(3, dtype="float32"), features[:, 3:]])
    error = np.square(features - outputs)[:, 3:].mean()
    assert float(loss(targets, outputs)) == pytest.approx(plain + error, abs=1e-5)
    assert float(loss(labels, outputs)) == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize("task", ["multiclass", "ordinal", "multilabel"])
def test_features_change_the_student_and_leave_no_outputs_in_it(task):
    images, labels = striped(4)
    marks = np.eye(3, dtype="float32")[labels]
    truth = marks.astype(int) if task == "multilabel" else labels
    split = zk.Split(images, truth, np.arange(len(images)).astype(str).astype(object))
    features = principal_features(np.vstack([images, images]).reshape(2 * len(images), -1))
    plain, matched = (
        Network(
            recipe=zk.RECIPES["tuned"].replace(epochs=3),
            options={"stem_units": [4]},
            taught=DistillationTargets(images, marks, given),
        ).fit(split, Signature.for_data(split, task_over(3, task)), Tracking(watch=split))
        for given in (None, features)
    )
    assert matched.model.count_params() == plain.model.count_params()
    before, after = (fitted.predictor()(images) for fitted in (plain, matched))
    assert after.shape == (12, 3) and np.isfinite(after).all()
    assert np.abs(after - before).max() > 1e-6


@pytest.mark.parametrize(
    ("cases", "precision"), [(True, "float32"), (False, "mixed_float16"), (False, "mixed_bfloat16")]
)
@pytest.mark.slow
def test_features_reach_a_student_of_cases_or_in_mixed_precision(cases, precision):
    images, labels = striped(4)
    rows = [images[[n] * (1 + n % 2)] for n in range(12)] if cases else images
    split = zk.load_dataset((rows, labels)).train
    features = principal_features(np.vstack([images, images]).reshape(24, -1))
    plain, matched = (
        Network(
            recipe=zk.RECIPES["tuned"].replace(epochs=1),
            options={"stem_units": [4]},
            runtime=zk.Runtime(precision=precision),
            taught=DistillationTargets(
                split.images, np.eye(3, dtype="float32")[split.labels], given
            ),
        ).fit(split, Signature.for_data(split, task_over(3)))
        for given in (None, features)
    )
    # A guess starts at 0, and the features' mean square is 1.
    assert matched.history[0]["loss"] - plain.history[0]["loss"] == pytest.approx(1, abs=0.25)
    assert matched.predictor()(split.images).shape == (12, 3)
