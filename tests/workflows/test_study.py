"""Covariates, sites, learning curves, comparisons and figures."""

import json
import runpy

import numpy as np
import pandas as pd
import pytest
from helpers import parse, read_csv, run, task_over, write_folder
from scipy.stats import norm
from sklearn.metrics import roc_auc_score

import zach_keras as zk
from zach_keras.evaluation import readers
from zach_keras.evaluation.assessment import Assessment
from zach_keras.evaluation.curves import BinaryTarget
from zach_keras.evaluation.intervals import paired_test
from zach_keras.export.saved_model import signatures

pytestmark = pytest.mark.renders

COUNT = 240


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """The image and the age each tell a part of the label."""
    folder, random = tmp_path_factory.mktemp("study"), np.random.RandomState(0)
    ill = np.arange(COUNT) % 2
    level = 100 + 15 * (ill + random.normal(size=COUNT))
    images = level[:, None, None] + random.normal(0, 5, (COUNT, 4, 4))
    write_folder(folder, images.astype("uint8"), ["x"] * COUNT)
    ages = (50 + 12 * (1.3 * ill + random.normal(size=COUNT))).round().astype(int).astype(object)
    ages[::11], ages[5::23] = "not available", ""
    grades = np.array(["2", "3", "4a", "4b", "5"])[
        np.digitize(2 * ill + random.normal(size=COUNT), [0, 0.7, 1.4, 2])
    ]
    columns = {
        "path": range(COUNT),
        "label": np.array(["well", "ill"])[ill],
        "patient": [f"p{n // 2}" for n in range(COUNT)],
        "Age (years)": ages,
        "Signs": random.choice(["none", "Lump", "scar", ""], COUNT),
        "noise": random.normal(size=COUNT),
        "calipers": np.where(ill, "yes", "no"),
        "site": np.array(["A", "B", "C"])[np.arange(COUNT) // 80],
        "birads": grades,
        "weight": level + 0.01,
    }
    pd.DataFrame(columns).to_csv(folder / "t.csv", index=False)
    return folder / "t.csv"


@pytest.fixture(scope="module")
def plain(table):
    return zk.train(table, table.parent / "plain", model="logreg", folds=3, learning_curve=True)


@pytest.fixture(scope="module")
def joint(table):
    return zk.train(
        table, table.parent / "joint", model="logreg", folds=3, covariates="age (years),Signs"
    )


def recorded(done):
    return json.loads((done.out / "run.json").read_text())


def test_images_variables_and_both_stand_side_by_side(joint, plain):
    parts = recorded(joint)["covariates"]
    alone = parts["images_alone"]["scores"]["roc_auc"]["value"]
    assert alone == pytest.approx(plain.assessment.scores["roc_auc"].value, abs=0.01)
    assert all(part["differences"]["roc_auc"]["low"] > 0 for part in parts.values())
    text = parse(joint.out / "report.html")[1]
    assert "Added value of the images" in text and "Table 1" in text
    assert "Table 1" not in parse(plain.out / "report.html")[1]
    assert "TRIPOD+AI 9, 11; CLAIM 12" in (joint.out / "model-card.md").read_text()


def test_noise_gains_nothing_and_a_giveaway_is_warned_of(table, tmp_path):
    done = zk.train(table, tmp_path / "a", model="logreg", test_share=0.5, covariates=["noise"])
    assert (
        abs(recorded(done)["covariates"]["images_alone"]["differences"]["roc_auc"]["value"]) < 0.03
    )
    done = zk.train(
        table,
        tmp_path / "b",
        model="logreg",
        covariates="calipers",
        sensitivity=0.9,
        positive_class="ill",
    )
    assert "the covariate calipers gives the label away" in done.assessment.summary()[-1]


def test_predict_takes_the_table_and_names_a_missing_column(joint, table):
    rows = pd.read_csv(table, dtype=str, keep_default_na=False).iloc[[1, 1, 1]]
    rows["Age (years)"], rows["Signs"] = ["20", "90", "20"], ["lump", "lump", "rash"]
    predictions = zk.predict(joint.out, rows, image_root=table.parent)
    young, old, _ = predictions.probabilities[:, 0]
    assert old > young + 0.3 and "rash" in " ".join(predictions.notes)
    with pytest.raises(zk.InputError, match="no column 'Signs'"):
        zk.predict(joint.out, rows.drop(columns="Signs"), image_root=table.parent)
    with pytest.warns(UserWarning):
        changed = zk.adapt(zk.calibrate(joint.model, table), table)
    assert zk.evaluate(changed, table).scores["roc_auc"].value > 0.8


@pytest.mark.parametrize("format", ["savedmodel", "onnx", "litert"])
def test_exports_take_named_inputs(format, joint, table, tmp_path):
    exported, expected = (
        zk.export_model(joint.out, tmp_path / "m", format),
        zk.predict(joint.out, table),
    )
    answers = [values for _, (_, values) in runpy.run_path(exported.client)["classify_all"](table)]
    np.testing.assert_allclose(answers, expected.probabilities, atol=1e-4)
    if format == "savedmodel":
        cells, split = pd.read_csv(table, keep_default_na=False), zk.load_dataset(table).train
        ages = pd.to_numeric(cells["Age (years)"], errors="coerce")
        with signatures(exported.path) as served:
            answer = served["serve_details"](split.images[:], age_years=ages, signs=cells.Signs)
        np.testing.assert_allclose(answer["probabilities"], expected.probabilities, atol=1e-4)


def test_covariates_and_sites_for_a_number(table, tmp_path):
    options = {"label_column": "weight", "covariates": "noise", "site": "site"}
    record = recorded(zk.train(table, tmp_path, model="logreg", **options))
    assert record["covariates"]["variables_alone"]["differences"]["mae"]["high"] < -5
    assert record["pooled_sites"]["mean"] == record["scores"]["mae"]


def test_each_site_is_scored_by_a_fit_without_it_and_by_one_rule_everywhere(table, tmp_path):
    done = zk.train(table, tmp_path, model="logreg", site="Site", covariates="noise")
    rows, sites = pd.read_csv(tmp_path / "predictions.csv"), pd.read_csv(table).site
    assert rows.fold.groupby(sites).unique().map(list).tolist() == [[1], [2], [3]]
    record, areas = recorded(done), []
    for site, some in rows.groupby(sites):
        areas.append(roc_auc_score(some.true_label == "ill", some.ill))
        assert record["sites"][site]["scores"]["roc_auc"]["value"] == pytest.approx(areas[-1])
        assert (
            f"{site!r} (80 images), the ROC-AUC was {areas[-1]:.3f}" in done.assessment.summary()[1]
        )
    headline = record["pooled_sites"]["mean"]
    assert headline == record["scores"]["roc_auc"] and headline["value"] == pytest.approx(
        np.mean(areas)
    )
    assert zk.compare(tmp_path, done).scores["roc_auc"][0]._asdict() == pytest.approx(headline)
    assert f"weakest site, {'ABC'[np.argmin(areas)]!r}" in done.assessment.summary()[1]
    figures = tmp_path / "figures"
    assert [row["site"] for row in read_csv(figures / "sites.csv")][:4] == [*"ABC", "Pooled"]
    for name in ("roc", "calibration"):
        assert {row["site"] for row in read_csv(figures / f"{name}.csv")} == {*"ABC"}
    assert list(read_csv(figures / "table-1.csv")[0])[1:] == ["All sites", *"ABC"]


def test_inspect_ranks_the_columns(table):
    inspection = zk.inspect(table)
    assert list(inspection.columns)[:3] == ["calipers", "birads", "Age (years)"]
    assert inspection.columns["calipers"] == 1 and inspection.columns["noise"] < 0.6
    assert any(
        note.startswith("Warning") and "calipers (1.00)" in note for note in inspection.notes
    )


def test_the_learning_curve_ends_at_the_runs_score(plain):
    curve = recorded(plain)["learning_curve"]
    assert [point["patients"] for point in curve["points"]] == pytest.approx(
        [10, 20, 40, 80], abs=1
    )
    assert curve["points"][-1]["value"] == plain.assessment.scores["roc_auc"].value
    assert curve["test_patients_to_halve_interval"] == 480
    assert curve["twice_the_data"]["low"] < norm.cdf(0.5**0.5) < curve["twice_the_data"]["high"]


def test_the_figures_numbers_are_the_tables(plain, trained):
    figures, scores = plain.out / "figures", plain.assessment.class_scores["ill"]
    roc, precision = (pd.read_csv(figures / f"{name}.csv") for name in ("roc", "precision-recall"))
    assert np.trapezoid(roc.sensitivity, 1 - roc.specificity) == pytest.approx(
        scores["roc_auc"].value
    )
    assert np.diff(precision.recall, prepend=0) @ precision.precision == pytest.approx(
        scores["pr_auc"].value
    )
    rows, benefit = (
        pd.read_csv(plain.out / "predictions.csv"),
        pd.read_csv(figures / "decision-curve.csv"),
    )
    called = rows.true_label[rows.ill >= 0.2]
    assert benefit.model[19] == pytest.approx(
        ((called == "ill").sum() - (called != "ill").sum() / 4) / COUNT
    )
    assert read_csv(figures / "table-1.csv")[0]["All: ill"] == "120"
    assert all(
        path.with_suffix(".pdf").read_bytes()[:4] == b"%PDF" for path in figures.glob("*.csv")
    )
    last = read_csv(trained.out / "figures/training.csv")[-1]
    assert float(last["reported_accuracy"]) == trained.assessment.scores["accuracy"].value
    assert not last["val_accuracy"]


def assessed(truth, risks, groups=None):
    split = zk.Split(np.zeros((len(truth), 1, 1), "uint8"), truth, groups=groups)
    return Assessment(
        split, task_over(2, positive_class="1"), np.c_[1 - risks, risks], 1 * (risks > 0.5), ""
    )


def test_a_difference_of_areas_is_delongs(random):
    truth = np.arange(90) % 3 == 0
    risks = norm.cdf(
        np.outer([1.5, 0.8], truth) + random.normal(size=90) + random.normal(size=(2, 90))
    )
    wins = np.subtract(*(risks[:, truth, None] > risks[:, None, ~truth]).astype(float))
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    ours = assessed(truth, risks[0]).minus(assessed(truth, risks[1]))["roc_auc"]
    assert ours.value == pytest.approx(wins.mean())
    assert norm.isf(ours.p / 2) == pytest.approx(abs(wins.mean()) / variance**0.5, rel=0.01)


@pytest.mark.parametrize("images_each", [1, 4])
def test_equal_models_and_readers_seldom_differ(images_each, random):
    groups, alarms = np.arange(60).repeat(images_each), []
    truth, task = groups % 2, task_over(2)
    for _ in range(300):
        noise = random.normal(size=(3, 60))[:, groups] + 0.5 * random.normal(size=(3, len(groups)))
        risks = norm.cdf(2 * truth - 1 + noise[0] * 0.7 + noise[1:] * 0.7)
        a, b = (task.scores(truth, np.c_[1 - r, r], 1 * (r > 0.5)) for r in risks)
        point = readers._at_specificity(
            BinaryTarget(truth == 1, risks[0], groups), risks[1] > 0.5, ""
        )
        tests = [paired_test(a[name], b[name], groups) for name in ("roc_auc", "accuracy")]
        alarms.append([test.p < 0.05 for test in (*tests, point.difference)])
    assert np.mean(alarms, axis=0).max() < 0.075


def test_compare_matches_rows_by_image(joint, plain, table, tmp_path, capsys):
    rows = pd.read_csv(table)
    rows[::-1].to_csv(reverse := table.with_name("reverse.csv"), index=False)
    rows[:200].to_csv(fewer := table.with_name("fewer.csv"), index=False)
    for data in (reverse, fewer):
        assert run("evaluate", plain.out, data, "--out", tmp_path / data.stem) == 0
    assert run("compare", joint.out, tmp_path / "reverse", "--out", tmp_path / "c") == 0
    difference = json.loads((tmp_path / "c/comparison.json").read_text())["differences"]["roc_auc"]
    areas = (
        one.scores["roc_auc"].value for one in (joint.assessment, zk.evaluate(plain.out, table))
    )
    assert (
        difference["value"] == pytest.approx(np.subtract(*areas), abs=1e-4)
        and difference["p"] < 0.05
    )
    assert run("compare", joint.out, tmp_path / "fewer", "--out", tmp_path / "d") == 0
    assert "the 200 that they share" in (told := capsys.readouterr().err) and "--after" in told


def test_a_reader_is_met_at_their_specificity(plain, table, tmp_path):
    comparison, rows = zk.compare(plain.out, out=tmp_path, reader="birads"), pd.read_csv(table)
    truth, risks = rows.label == "ill", pd.read_csv(plain.out / "predictions.csv").ill
    assert comparison.scores["roc_auc"][1].value == pytest.approx(
        roc_auc_score(truth, rows.birads.rank())
    )
    point = comparison.points[1]
    assert (point.cut, point.specificity.value) == ("4a", np.mean(rows.birads[~truth] < "4"))
    threshold = np.quantile(risks[~truth], point.specificity.value, method="inverted_cdf")
    assert point.model_sensitivity.value == pytest.approx(
        np.mean(risks[truth] > threshold), abs=0.01
    )
    assert comparison.differences["sensitivity"].high < 0
