"""The order of `review`'s two lists, on plain arrays."""

import numpy as np
from helpers import task_over
from sklearn.preprocessing import scale

from zach_keras.evaluation.review import RIDGE_PENALTY, most_useful_first, suspects
from zach_keras.tasks import TASKS


def test_a_site_that_the_model_knows_poorly_does_not_fill_the_list():
    wrongness = np.array([0.99, 0.98, 0.97, 0.96, 0.1, 0.8, 0.7, 0.2])
    outputs, labels = np.c_[1 - wrongness, wrongness], np.zeros(8, int)
    assert suspects(task_over(2), labels, outputs).tolist() == [0, 1, 2, 3, 5, 6]
    sites = np.repeat(["far", "near"], 4)
    assert suspects(task_over(2), labels, outputs, sites).tolist() == [0, 5, 1, 6, 2, 3]


def test_the_margin_is_between_the_two_likeliest_classes_or_of_the_least_sure_finding():
    outputs = np.array([[0.4, 0.3, 0.3], [0.02, 0.5, 0.48], [0.9, 0.05, 0.05]])
    assert most_useful_first(task_over(3), outputs, None).tolist() == [1, 0, 2]
    weighted = task_over(3, class_weights=(1.0, 18.0, 1.0))
    assert most_useful_first(weighted, outputs, None)[0] == 2
    findings = np.array([[0.3, 0.7], [0.01, 0.55], [0.9, 0.1]])
    assert most_useful_first(task_over(2, "multilabel"), findings, None).tolist() == [1, 0, 2]


def test_numbers_are_picked_to_lower_a_ridges_variance_over_the_pool(random):
    features, pool = np.split(scale(random.randn(32, 5)), [20])

    def variance_with(rows):
        known = np.vstack([features, pool[rows]])
        precision = known.T @ known + RIDGE_PENALTY * 20 * np.eye(5)
        return np.trace(pool @ np.linalg.inv(precision) @ pool.T)

    expected = []
    for _ in pool:
        left = set(range(12)) - set(expected)
        expected.append(min(left, key=lambda row: variance_with([*expected, row])))
    task = TASKS["regression"](("value",))
    assert most_useful_first(task, None, lambda: (features, pool)).tolist() == expected
