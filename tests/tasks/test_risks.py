"""Probabilities are risks, labels weigh the classes equally, and the report measures both."""

import itertools
import runpy

import numpy as np
import pytest
from helpers import TINY, task_over, write_folder
from scipy.optimize import brentq
from scipy.special import expit, logit, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

import zach_keras as zk
from zach_keras.evaluation.assessment import Assessment
from zach_keras.tasks.positive import default_positive


def overlapping(count, seed, mix=(0.8, 0.2)):
    """Brightness tells the classes apart, though far from perfectly."""
    random = np.random.RandomState(seed)
    labels = np.repeat(np.arange(len(mix)), np.rint(np.multiply(mix, count)).astype(int))
    level = 100 + 15 * labels + random.normal(0, 14, len(labels))
    images = level[:, None, None, None] + random.normal(0, 3, (len(labels), 4, 4, 3))
    return images.clip(0, 255).astype("uint8"), labels


@pytest.mark.parametrize("model", ["logreg", TINY])
def test_the_mean_risk_is_the_prevalence_and_the_label_is_balanced(model):
    recipe = zk.RECIPES["tuned"].replace(epochs=4, symmetry="none", exposure=0.0, mixup="off")
    fitted = zk.fit(overlapping(600, 0), ["well", "ill"], model, recipe).model
    predicted = zk.predict(fitted, overlapping(2000, 1)[0])
    risks = predicted.probabilities[:, 1]
    assert risks.mean() == pytest.approx(0.2, abs=0.04)
    balanced = zk.network_of(fitted)(overlapping(2000, 1)[0]).numpy()[:, 1]
    even = risks > 0.2 if model == "logreg" else balanced > 0.5  # Its offsets are in its bias.
    assert np.mean((np.array(predicted.labels) == "ill") == even) > 0.95


def test_a_model_that_has_memorised_its_images_is_not_overcorrected(random):
    noise, labels = random.randint(0, 256, (1200, 12, 12, 3), "uint8"), np.arange(200) % 10 < 3
    model = zk.fit((noise[:200], labels), model="logreg").model
    risks = zk.predict(model, noise[200:]).probabilities[:, 1]
    balanced = zk.class_names_of(model).weighted(np.c_[1 - risks, risks])[:, 1]
    by_bayes = expit(logit(balanced) + logit(0.3))
    assert by_bayes.mean() + 0.03 < risks.mean() == pytest.approx(0.3, abs=0.08)


def test_the_mean_risk_of_each_finding_is_its_prevalence():
    def findings(seed):
        images, grades = overlapping(900, seed, (0.6, 0.3, 0.1))
        return images, np.c_[grades > 0, grades > 1].astype(int)

    model = zk.fit(findings(0), model="logreg").model
    risks = zk.predict(model, findings(1)[0]).probabilities
    assert risks.mean(axis=0) == pytest.approx([0.4, 0.1], abs=0.03)
    assert zk.class_names_of(model).thresholds == pytest.approx([0.4, 0.1], abs=0.03)


def test_a_temperature_changes_no_label_and_calibration_keeps_the_classes_equal(tmp_path):
    data = {name: overlapping(200, seed) for seed, name in enumerate(("train", "val", "test"))}
    plain, run = zk.fit(data, model="logreg").model, zk.train(data, tmp_path, model="logreg")
    assert "calibrated on the 200 images" in " ".join(run.assessment.rule)
    images = data["test"][0]
    assert zk.predict(run.model, images).labels == zk.predict(plain, images).labels
    moved = zk.calibrate(plain, overlapping(300, 5), prevalence=0.01, positive_class="1")
    assert zk.class_names_of(moved).class_weights == pytest.approx([1 / 1.98, 1 / 0.02], rel=0.25)
    assert zk.evaluate(moved, data).class_scores["1"]["sensitivity"].value > 0.5


@pytest.mark.parametrize("task", ["multiclass", "ordinal"])
def test_the_client_weighs_the_classes_and_writes_no_formula(task, tmp_path, capsys, monkeypatch):
    images, labels = overlapping(60, 0, (0.7, 0.2, 0.1))
    names = ["=1+1", "b", "c"]
    files = sorted(write_folder(tmp_path / "d", images, np.array(names)[labels]).rglob("*.png"))
    order = {"class_order": names} if task == "ordinal" else {}
    model = zk.fit(tmp_path / "d", model="logreg", **order).model
    predicted = zk.predict(model, files)
    assert predicted.labels != [names[n] for n in predicted.probabilities.argmax(axis=1)]
    monkeypatch.setattr("sys.argv", ["client", *map(str, files)])
    client = zk.export_model(model, tmp_path / "m.onnx", "onnx").client
    capsys.readouterr()
    runpy.run_path(str(client), run_name="__main__")
    header, *rows = (line.split(",") for line in capsys.readouterr().out.splitlines())
    assert header[2] == "'=1+1"
    assert [row[1] for row in rows] == [name.replace("=", "'=") for name in predicted.labels]


def assessed(labels, probabilities, groups=None):
    split = zk.Split(np.zeros((len(labels), 1, 1), "uint8"), labels, groups=groups)
    return Assessment(
        split, task_over(probabilities.shape[1]), probabilities, probabilities.argmax(axis=1), ""
    )


def test_slope_intercept_and_brier_score_equal_independent_ones(random):
    truth = random.normal(-1, 1.5, 500)
    labels, risks = (random.rand(500) < expit(truth)).astype(int), expit(1.6 * truth + 0.8)
    scores = assessed(labels, np.c_[1 - risks, risks]).scores
    slope = LogisticRegression(C=1e9, tol=1e-9).fit(logit(risks)[:, None], labels).coef_.item()
    intercept = brentq(lambda shift: (expit(logit(risks) + shift) - labels).sum(), -9, 9)
    assert list(scores)[-4:] == ["calibration_slope", "calibration_intercept", "brier", "ece"]
    assert [score.value for score in scores.values()][-4:-1] == pytest.approx(
        [slope, intercept, brier_score_loss(labels, risks)], abs=1e-4
    )
    assert scores["calibration_slope"].low < 1 / 1.6 < scores["calibration_slope"].high < 1
    assert scores["calibration_intercept"].high < 0


def test_the_intercepts_of_several_classes_do_not_cancel(random):
    truth = softmax(random.normal(size=(900, 3)), axis=1)
    labels = (random.rand(900, 1) > truth.cumsum(axis=1)).sum(axis=1)
    skewed = softmax(np.log(truth) + np.array([1.5, 0, 0]), axis=1)
    scores = assessed(labels, skewed).scores
    assert scores["calibration_intercept"].value == pytest.approx(-1.5, abs=0.25)
    assert scores["brier"].value == pytest.approx(brier_score_loss(labels, skewed))


@pytest.mark.parametrize(("negatives", "groups"), [(1, None), (3, [0, 0, 0, *range(1, 38)])])
def test_an_auc_from_one_negative_has_no_interval(negatives, groups):
    risks = np.linspace(0.1, 0.9, 40)
    tested = assessed((np.arange(40) >= negatives).astype(int), np.c_[1 - risks, risks], groups)
    for auc in (tested.scores["roc_auc"], tested.class_scores["0"]["roc_auc"]):
        assert auc.value == 1 and np.isnan([auc.low, auc.high]).all()


DISEASES = [
    *("clear cell carcinoma", "well-differentiated carcinoma", "non-Hodgkin lymphoma"),
    *("triple negative", "non-small cell", "normal pressure hydrocephalus", "gram negative"),
    *("non-invasive cancer", "carcinoma, not otherwise specified", "no special type"),
    *("other malignancy", "false aneurysm", "stage 0", "non-melanoma skin cancer", "normal-like"),
]


@pytest.mark.parametrize("disease", DISEASES)
def test_a_harmless_word_in_the_name_of_a_disease_says_nothing(disease):
    assert default_positive((disease, "luminal"), (10, 90)) == (disease, "it is the rarer one")


@pytest.mark.parametrize(
    ("ill", "well"),
    [
        ("cancer", "normal"),
        ("abnormal", "normal"),
        ("malignant", "normal, benign"),
        ("benign", "healthy"),
        ("Tumor", "no_tumor"),
        ("tumor", "notumor"),
        ("Demented", "NonDemented"),
        ("infected", "uninfected"),
        ("not healthy", "healthy"),
        ("COVID", "non-COVID"),
        ("positive", "negative"),
        ("1", "0"),
        ("1_glioma", "0_normal"),
        ("COVID-19", "non-COVID"),
        ("HER2 positive", "HER2 negative"),
        ("triple negative", "non-triple negative"),
        ("mild", "No DR"),
        ("carcinoma", "negative for malignancy"),
        ("benign polyp", "normal mucosa"),
        ("melanoma", "other"),
        *itertools.product(DISEASES, ["benign", "normal", "benign lesion", "control"]),
    ],
)
def test_the_positive_class_is_the_one_that_is_not_called_healthy(ill, well):
    assert default_positive((ill, well), (90, 10))[0] == ill
    assert default_positive((well, ill), (10, 90))[0] == ill


def test_otherwise_it_is_the_rarer_and_the_report_opens_with_all_that_is_wrong(random):
    model = zk.fit(overlapping(100, 0, (0.3, 0.7)), ["cat", "dog"], "logreg").model
    noise = random.randint(0, 256, (30, 4, 4, 3), "uint8")
    report = zk.evaluate(model, (noise, ["cat", "dog", "fox"] * 10))
    assert report.positive_class == "cat" and "since it is the rarer" in " ".join(report.rule)
    for words in ("30 of 30 images are unfamiliar", "unknown to the model", "patients were not"):
        assert words in report.summary()[2]
