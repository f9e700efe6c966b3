import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from zach_keras import ClassNames
from zach_keras.evaluation.metrics import Scorer, score
from zach_keras.targets import task_of


def example(seed, classes, count=60):
    random = np.random.RandomState(seed)
    labels = np.r_[np.arange(classes), random.randint(classes, size=count)]
    raw = random.randint(1, 6, (len(labels), classes)) + 2 * np.eye(classes)[labels]  # With ties.
    return labels, raw / raw.sum(axis=1, keepdims=True), random.randint(1, 4, len(labels)) * 1.0


@given(st.integers(0, 999), st.integers(2, 5))
def test_weighted_scores_equal_scikit_learn(seed, classes):
    labels, probabilities, weights = example(seed, classes)
    chosen, scorer, w = (
        probabilities.argmax(1),
        Scorer(labels, probabilities),
        {"sample_weight": weights},
    )
    overall, by_class = scorer.overall(weights), scorer.by_class(weights)
    assert overall["macro_f1"] == pytest.approx(sk.f1_score(labels, chosen, average="macro", **w))
    assert overall["accuracy"] == pytest.approx(sk.accuracy_score(labels, chosen, **w))
    assert overall["balanced_accuracy"] == pytest.approx(
        sk.balanced_accuracy_score(labels, chosen, **w)
    )
    truth, called, column = labels == 1, chosen == 1, probabilities[:, 1]
    expected = {
        "sensitivity": sk.recall_score(truth, called, **w),
        "specificity": sk.recall_score(~truth, ~called, **w),
        "ppv": sk.precision_score(truth, called, **w),
        "npv": sk.precision_score(~truth, ~called, **w),
        "roc_auc": sk.roc_auc_score(truth, column, **w),
        "pr_auc": sk.average_precision_score(truth, column, **w),
    }
    assert {name: by_class[name][1] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(("classes", "task"), [(2, "binary-class"), (5, "multi-class")])
def test_roc_auc_equals_the_medmnist_evaluator(classes, task, medmnist_module):
    labels, probabilities, _ = example(0, classes)
    expected = medmnist_module("evaluator").getAUC(labels[:, None], probabilities, task)
    assert score(labels, probabilities)["roc_auc"] == pytest.approx(expected)


@given(st.integers(0, 999), st.integers(2, 4))
def test_an_images_influence_is_the_derivative_by_its_weight(seed, classes):
    labels, probabilities, _ = example(seed, classes)
    scorer, task = Scorer(labels, probabilities), task_of(ClassNames(list("abcd")[:classes]))
    given, step = (labels, probabilities, scorer.predictions), 1e-6 * np.eye(len(labels))[7]
    first = (
        {k: v[0] for k, v in scorer.by_class().items()},
        {k: v[0] for k, v in scorer.by_class(1 + step).items()},
    )
    whole = scorer.overall(), scorer.overall(1 + step)
    for scores, (before, after) in (
        (next(task.class_scores(*given)), first),
        (task.scores(*given), whole),
    ):
        assert {name: found.value for name, found in scores.items()} == pytest.approx(before)
        for name in scores.keys() - {"ece"}:
            slope = (after[name] - before[name]) / 1e-6
            assert scores[name].influence[7] == pytest.approx(slope, abs=1e-6)


def test_calibration_error_by_hand():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.38, 0.62]] * 2)
    found = score(np.array([0, 0, 0, 1, 1, 1]), probabilities)["ece"]
    assert found == pytest.approx(4 / 6 * (0.9 - 0.75) + 2 / 6 * (1 - 0.62))


def test_an_absent_class_is_undefined_not_zero():
    scorer = Scorer(np.array([0, 0, 1]), np.eye(3)[[0, 0, 1]])
    assert np.isnan(scorer.by_class()["sensitivity"][2])
    assert scorer.overall()["macro_f1"] == scorer.overall()["roc_auc"] == 1
