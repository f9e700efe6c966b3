import numpy as np
import pytest
import scipy.stats
from helpers import task_over

import zach_keras as zk
from benchmarks.measures.coverage import Case, outcomes_of
from benchmarks.runs.seeds import over_seeds
from zach_keras.evaluation.assessment import Assessment
from zach_keras.evaluation.intervals import difference, estimate
from zach_keras.tasks.scores import share


def proportion(right):
    return share(np.asarray(right, float), np.ones(len(right)))


@pytest.mark.parametrize(("hits", "count"), [(30, 30), (0, 12), (19, 20), (61, 100)])
def test_a_proportion_gets_the_exact_binomial_interval(hits, count):
    expected = scipy.stats.binomtest(hits, count).proportion_ci(method="exact")
    assert estimate(proportion(np.arange(count) < hits))[1:] == pytest.approx(tuple(expected))


def test_identical_images_of_a_patient_count_once(random):
    right = random.rand(40) < 0.7
    repeated = estimate(proportion(right.repeat(9)), np.arange(40).repeat(9))
    assert repeated == pytest.approx(estimate(proportion(right)))


def test_a_model_that_always_says_no_gets_no_perfect_score():
    patients = np.arange(13).repeat(4)
    split = zk.Split(np.zeros((52, 1, 1), "uint8"), patients < 3, groups=patients)
    found = Assessment(split, task_over(2), np.tile([0.9, 0.1], (52, 1)), np.zeros(52, int), "")
    assert found.scores["balanced_accuracy"].high < 0.85
    assert found.by_patient.scores["accuracy"].value == pytest.approx(10 / 13)


def test_too_little_data_is_said():
    assert "too little data" in str(estimate(proportion([1, 0, 1]), np.zeros(3, int)))
    assert "too little data" in str(over_seeds([proportion([1, 0, 1])]))


def test_differences_are_paired(random):
    worse = random.rand(200) < 0.7
    first, second = proportion(worse | (np.arange(200) < 40)), proportion(worse)
    assert estimate(first).low < estimate(second).high and difference(first, second).low > 0


def test_seeds_that_differ_widely_give_students_interval():
    values = [0.4, 0.5, 0.45]
    ours = [proportion(np.arange(100_000) < value * 100_000) for value in values]
    found = over_seeds(ours, [proportion(np.zeros(100_000))] * 3)
    expected = scipy.stats.ttest_1samp(values, 0).confidence_interval()
    assert found[1:] == pytest.approx(tuple(expected), abs=1e-3)


@pytest.mark.parametrize(
    "case",
    [
        Case(0.95, (12, 12)),
        Case(0.8, (100, 100)),
        Case(0.9, (100, 100), patients=10, correlation=0.8),
        Case(0.8, (100, 100), seeds=3, seed_spread=0.2),
    ],
)
def test_intervals_cover(case):
    assert min(outcome.coverage for outcome in outcomes_of(case, 300)) >= 0.92
