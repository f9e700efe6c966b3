"""Scores within sites and folds, and the covariates that sites cannot share."""

import dataclasses

import numpy as np
import pytest
from helpers import task_over
from scipy.special import expit
from scipy.stats import norm
from sklearn.metrics import recall_score, roc_auc_score

import zach_keras as zk
from zach_keras.data.covariates import Covariate
from zach_keras.evaluation.assessment import Assessment
from zach_keras.evaluation.pooling import difference_of, interval_of, mean_of_parts
from zach_keras.evaluation.sites import check_covariates, leave_each_site_out
from zach_keras.learners.covariates import stand_in_outputs
from zach_keras.reporting.model_report import Report
from zach_keras.tasks.scores import against_the_rest

TASK = task_over(2, positive_class="1")


def assessed(truth, logits, kind=Assessment, **parts):
    split, risks = zk.Split(np.zeros((len(truth), 1, 1), "uint8"), truth), expit(logits)
    return kind(split, TASK, np.c_[1 - risks, risks], 1 * (logits > 0), "these", **parts)


@pytest.fixture
def uneven(random):
    """Three parts that differ in size and in their share of ill."""
    part = np.repeat([0, 1, 2], [60, 100, 140])
    truth = random.rand(300) < np.array([0.15, 0.4, 0.7])[part]
    return part, 1 * truth, truth + random.normal(size=300) - 0.5


@pytest.mark.parametrize("field", ["sites", "folds"])
def test_no_offset_between_the_parts_models_moves_the_area(field, uneven):
    part, truth, logits = uneven
    parts = {field: np.array(list("ABC"), object)[part] if field == "sites" else part + 1}
    plain, shifted = (assessed(truth, logits + shift * part, **parts) for shift in (0, 2))
    masks = [part == n for n in range(3)]
    areas = [roc_auc_score(truth[rows], logits[rows]) for rows in masks]
    weights = [truth[rows].var() * rows.sum() for rows in masks]  # Van Elteren's.
    for one in (plain, shifted):
        assert one.scores["roc_auc"].value == pytest.approx(np.average(areas, weights=weights))
        assert one.class_scores["1"]["roc_auc"].value == pytest.approx(one.scores["roc_auc"].value)
        found = recall_score(truth, one.predictions)
        assert one.class_scores["1"]["sensitivity"].value == pytest.approx(found)
    assert shifted.minus(plain)["roc_auc"].value == pytest.approx(0)


def test_folds_with_one_mix_are_ranked_together(random):
    truth, folds = np.arange(120) % 2, np.arange(120) // 40
    logits = truth + random.normal(size=120)
    area = assessed(truth, logits, folds=folds).scores["roc_auc"].value
    assert area == pytest.approx(roc_auc_score(truth, logits))


def test_a_site_with_one_class_is_named_and_two_sites_are_not_pooled(uneven, random):
    part, truth, logits = uneven
    truth, sites = np.where(part == 0, 1, truth), np.array(list("ABC"), object)[part]
    report = assessed(truth, logits, Report, sites=sites)
    rest = report.of_rows(np.flatnonzero(part > 0))
    for name in ("roc_auc", "balanced_accuracy"):
        assert report.scores[name].value == pytest.approx(rest.scores[name].value)
    assert "pooled_sites" not in report.as_dict() and "Pooled" not in report.summary()[1]
    assert "At 'A' (60 images, all with one label), the sensitivity was" in report.summary()[1]
    assert all("Pooled" not in row for table in report.tables() for row in table.rows)
    split = zk.Split(random.randint(0, 256, (300, 4, 4), "uint8"), truth)
    notes = leave_each_site_out(split, TASK, sites).notes
    assert [note.summary for note in notes if note.code == "site_with_one_class"] == [
        "The site 'A' has only one label, '1'."
    ]


def test_opposite_errors_of_calibration_at_two_sites_do_not_cancel():
    truth, sites = 1 * (np.arange(200) % 100 < np.repeat([20, 80], 100)), np.repeat(["A", "B"], 100)
    assert assessed(truth, np.full(200, 1e-6), sites=sites).scores["ece"].value == pytest.approx(
        0.3
    )


@pytest.mark.parametrize(("spread", "least"), [(0, 0.93), (0.4, 0.88)])
def test_intervals_over_sites_hold_when_sites_differ(spread, least, random):
    truth, held = np.arange(400) % 2 == 1, []
    masks = [np.arange(400) // 80 == site for site in range(5)]

    def area(values):
        whole, *parts = (
            against_the_rest(truth[rows], truth[rows], values[rows])["roc_auc"]
            for rows in (slice(None), *masks)
        )
        return mean_of_parts(whole, parts, masks)

    true = norm.cdf(1 / np.sqrt(2 + spread**2))
    for _ in range(300):
        skills = random.normal(1, spread, (2, 5)).repeat(80, axis=1)
        first, second = map(area, skills * truth + random.normal(size=(2, 400)))
        _, low, high = interval_of(first, None)
        gap = difference_of(first, second, None)
        assert (gap.p > 0.05) == (gap.low < 0 < gap.high)
        held.append([low < true < high, gap.p > 0.05])
    assert np.mean(held, axis=0).min() > least


def test_a_linear_model_stands_in_for_the_network_only_if_it_has_skill(random):
    truth, rows = np.arange(300) % 3 // 2, np.arange(300)
    folds = [(rows[rows % 2 != k], rows[rows % 2 == k]) for k in (0, 1)]
    noise = random.normal(size=(300, 60))
    assert stand_in_outputs(TASK, noise, truth, folds) is None
    outputs = stand_in_outputs(TASK, noise + 0.3 * truth[:, None], truth, folds)
    scores = assessed(truth, np.log(outputs[:, 1] / outputs[:, 0])).scores
    assert 0.8 < scores["roc_auc"].value < 0.97
    assert scores["calibration_slope"].value == pytest.approx(1, abs=0.1)


AGES = [str(30 + n) for n in range(40)]


def checked(here, there, random, sites=True):
    images = random.randint(0, 256, (80, 4, 4), "uint8")
    cells = np.array([*here, *there], object)
    whole = zk.Split(images, np.arange(80) % 2, columns={"x": cells})
    protocol = leave_each_site_out(whole, TASK, np.repeat(["A", "B"], 40).astype(object))
    if not sites:
        tested = whole.take(np.arange(40, 80))
        protocol = dataclasses.replace(protocol, sites=None, tested=tested)
    return check_covariates([Covariate.fit("x", cells)], protocol)


@pytest.mark.parametrize(
    ("here", "there", "message"),
    [
        (AGES, [""] * 40, "x is missing at the site 'B',"),
        (["not recorded"] * 38 + ["F", "M"], ["F", "M"] * 20, "at the site 'A' in all but 2 rows"),
        (AGES, ["50"] * 40, "x is 50 in every row of the site 'B'"),
        (["GE"] * 40, ["Philips"] * 40, "x has one value at each site"),
        (["F", "M"] * 20, ["female", "male"] * 20, "site 'A' that no other site has .F, M."),
    ],
)
def test_a_covariate_that_stands_for_the_site_is_refused(here, there, message, random):
    with pytest.raises(zk.InputError, match=message):
        checked(here, there, random)


def test_other_covariates_pass_and_another_unit_is_warned_of(random):
    assert not checked(["F"] * 40, ["F", "M"] * 20, random)
    assert not checked(AGES, [*AGES[5:25], *[""] * 20], random)
    months = [str(12 * int(age)) for age in AGES]
    assert {note.code for note in checked(AGES, months, random)} == {"covariate_apart_at_site"}
    with pytest.raises(zk.InputError, match="missing for all the tested images"):
        checked(AGES, [""] * 40, random, sites=False)
