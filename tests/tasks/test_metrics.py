import numpy as np
import pytest
from helpers import task_over
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from zach_keras.evaluation.metrics import score


def example(seed, classes, count=60):
    random = np.random.RandomState(seed)
    labels = np.r_[np.arange(classes), random.randint(classes, size=count)]
    raw = random.randint(1, 6, (len(labels), classes)) + 2 * np.eye(classes)[labels]  # With ties.
    return labels, raw / raw.sum(axis=1, keepdims=True), random.randint(1, 4, len(labels)) * 1.0


def by_scikit_learn(labels, probabilities, weights=None):
    """The scores of the whole, and those of class 1."""
    likeliest, w = probabilities.argmax(1), {"sample_weight": weights}
    truth, called, column = labels == 1, likeliest == 1, probabilities[:, 1]
    ranked = column if probabilities.shape[1] == 2 else probabilities
    return {
        "macro_f1": sk.f1_score(labels, likeliest, average="macro", **w),
        "accuracy": sk.accuracy_score(labels, likeliest, **w),
        "balanced_accuracy": sk.balanced_accuracy_score(labels, likeliest, **w),
        "roc_auc": sk.roc_auc_score(labels, ranked, multi_class="ovr", **w),
    }, {
        "sensitivity": sk.recall_score(truth, called, **w),
        "specificity": sk.recall_score(~truth, ~called, **w),
        "ppv": sk.precision_score(truth, called, **w),
        "npv": sk.precision_score(~truth, ~called, **w),
        "f1": sk.f1_score(truth, called, **w),
        "roc_auc": sk.roc_auc_score(truth, column, **w),
        "pr_auc": sk.average_precision_score(truth, column, **w),
    }


@pytest.mark.parametrize(("classes", "task"), [(2, "binary-class"), (5, "multi-class")])
def test_roc_auc_equals_the_medmnist_evaluator(classes, task, medmnist_module):
    labels, probabilities, _ = example(0, classes)
    expected = medmnist_module("evaluator").getAUC(labels[:, None], probabilities, task)
    assert score(labels, probabilities)["roc_auc"] == pytest.approx(expected)


@given(st.integers(0, 999), st.integers(2, 5))
def test_scores_equal_scikit_learns_and_influences_their_derivatives(seed, classes):
    (labels, probabilities, _), task = example(seed, classes), task_over(classes)
    given, step = (labels, probabilities, probabilities.argmax(1)), 1e-6 * np.eye(len(labels))[7]
    ours = task.scores(*given), task.class_scores(*given)["1"]
    weighted = (by_scikit_learn(labels, probabilities, weights) for weights in (None, 1 + step))
    for scores, before, after in zip(ours, *weighted, strict=True):
        for name, value in before.items():
            assert scores[name].value == pytest.approx(value)
            assert scores[name].influence[7] == pytest.approx(
                (after[name] - value) / 1e-6, abs=1e-6
            )


def test_calibration_error_by_hand():
    probabilities = np.array([[0.9, 0.1]] * 4 + [[0.38, 0.62]] * 2)
    found = score(np.array([0, 0, 0, 1, 1, 1]), probabilities)["ece"]
    assert found == pytest.approx(4 / 6 * (0.9 - 0.75) + 2 / 6 * (1 - 0.62))


def test_an_absent_class_is_undefined_not_zero():
    labels, probabilities = np.array([0, 0, 1]), np.eye(3)[[0, 0, 1]]
    assert np.isnan(
        task_over(3).class_scores(labels, probabilities, labels)["2"]["sensitivity"].value
    )
    assert score(labels, probabilities)["macro_f1"] == score(labels, probabilities)["roc_auc"] == 1
