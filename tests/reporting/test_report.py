import base64
import io
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from helpers import parse, read_csv, run, task_over
from image_builders import said, texture, write
from PIL import Image
from scipy.special import expit, logit

import zach_keras as zk
from zach_keras.data.familiarity import Familiar
from zach_keras.evaluation.curves import BinaryTarget, calibration_curve
from zach_keras.reporting.model_report import Report

pytestmark = pytest.mark.renders


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    """30 patients with three wide images each. The first patient's label is wrong."""
    folder, rows = tmp_path_factory.mktemp("clinic"), []
    for number in range(90):
        patient, ill = number // 3, number // 3 % 2
        write(folder, f"{number}.png", texture(number, 96)[:48] // 2 + np.uint8(60 * ill))
        label = "ill" if ill or not patient else "well"
        rows.append(
            (f"{number}.png", label, f"secret{patient}", "FM"[patient // 2 % 2], 20 + patient)
        )
    pd.DataFrame(rows, columns=["path", "dx", "patient", "sex", "age"]).to_csv(
        folder / "list.csv", index=False
    )
    flags = ["--model", "logreg", "--folds", 3, "--subgroup", "Sex", "--subgroup", "age"]
    assert run("train", folder / "list.csv", *flags, "--out", folder / "run") == 0
    return folder


def test_scores_by_patient_and_subgroup_equal_those_of_the_predictions(clinic):
    record = json.loads((clinic / "run/run.json").read_text())
    rows = pd.read_csv(clinic / "run/predictions.csv").merge(pd.read_csv(clinic / "list.csv"))
    assert rows.groupby("patient")["fold"].nunique().max() == 1
    for sex, some in rows.groupby("sex"):
        found = record["subgroups"]["sex"][sex]["scores"]["accuracy"]["value"]
        assert found == pytest.approx((some["label"] == some["dx"]).mean())
    assert len(record["subgroups"]["age"]) == 4
    means = rows.groupby(["patient", "dx"])["ill"].mean().reset_index()
    expected = ((means["ill"] > 0.5) == (means["dx"] == "ill")).mean()
    assert record["by_patient"]["scores"]["accuracy"]["value"] == pytest.approx(expected)


def test_wrong_labels_head_the_review(clinic):
    top = read_csv(clinic / "run/review.csv")[:3]
    assert {(row["patient"], row["suggested"]) for row in top} == {("secret0", "well")}


def test_the_page_and_the_card(clinic):
    tags, text = parse(clinic / "run/report.html")
    assert "was trained on 90 images of 30 patients" in text and "Be careful" in text
    mistake = next(a["src"] for _, a in tags if a.get("alt", "").startswith("True:"))
    assert Image.open(io.BytesIO(base64.b64decode(mistake.partition(",")[2]))).size == (96, 48)
    card = (clinic / "run/model-card.md").read_text()
    assert card.index("## Data") < card.index("## Training") < card.index("## Limits")
    assert "To fill in" in card and "secret" not in card and str(clinic) not in card
    with zipfile.ZipFile(clinic / "run/model.keras") as model:
        assert b"secret" not in model.read("config.json")


def test_the_page_opens_with_the_result_and_a_figure_and_counts_its_mistakes(clinic):
    tags, text = parse(clinic / "run/report.html")
    names = [name for name, _ in tags]
    assert names.index("nav") < names.index("img") < names.index("h2") < names.index("table")
    targets = {f"#{found['id']}" for _, found in tags if "id" in found}
    assert {found["href"] for name, found in tags if name == "a"} == targets
    captions = [found["alt"].split()[0] for name, found in tags if name == "img"]
    assert captions[0] == "Confusion" and {"ROC", "Calibration", "Decision"} <= set(captions)
    rows = pd.read_csv(clinic / "run/predictions.csv")
    assert f"{(rows.label != rows.true_label).sum()} of 90 images were misclassified" in text
    assert "against the rest" not in text


def test_the_weakest_class_is_named_and_unsupported_calibration_is_left_out(random, tmp_path):
    labels = np.arange(36) // 12
    decisions = np.where(np.arange(36) < 23, 0, labels)
    split = zk.Split(np.zeros((36, 2, 2), "uint8"), labels)
    outputs = 0.6 * np.eye(3)[decisions] + 0.4 * random.dirichlet(np.ones(3), 36)
    report = Report(split, task_over(3), outputs, decisions, "36 images")
    assert "weakest class was '1', with a sensitivity of 8%" in report.summary()[1]
    assert "1 of 12 images. It was most often mistaken for '0'" in report.summary()[1]
    assert np.isnan(report.scores["calibration_slope"].value)
    assert not any("Calibration slope" in table.header for table in report.tables())


def test_the_calibration_curve_follows_the_truth_to_the_highest_risk(random):
    logits = random.normal(-3, 1.5, 4000)
    truth = random.rand(4000) < expit(0.6 * logits - 0.5)
    curve = calibration_curve(BinaryTarget(truth, expit(logits), None))
    assert curve.predicted.max() == pytest.approx(expit(logits.max()))
    true = expit(0.6 * logit(curve.predicted) - 0.5)
    assert ((curve.observed_low < true) & (true < curve.observed_high)).mean() > 0.9
    assert (curve.observed - true).abs()[curve.predicted < 0.5].max() < 0.06


def test_run_json_repeats_the_run(clinic, tmp_path):
    record = json.loads((clinic / "run/run.json").read_text())
    given = record["arguments"]
    kinds = {"recipe": zk.Recipe(**given["recipe"]), "runtime": zk.Runtime(**given["runtime"])}
    again = zk.train(**given | kinds | {"out": tmp_path})
    assert again.assessment.as_dict()["scores"] == record["scores"]
    assert record["data"]["inferred"]["label column"] == "dx"


def test_evaluate_knows_what_was_trained_on_and_keeps_the_runs_files(clinic, tmp_path):
    Image.open(clinic / "0.png").resize((80, 40)).save(tmp_path / "copy.jpg", quality=95)
    for name in ("a", "b"):
        write(tmp_path, f"{name}.png")
    (tmp_path / "new.csv").write_text(
        "path,dx,patient\ncopy.jpg,ill,x\na.png,ill,SECRET7\nb.png,well,y\n"
    )
    told = said(zk.evaluate(clinic / "run/model.keras", tmp_path / "new.csv"))
    assert "1 of these 3 images" in told and "1 patient here had the same id" in told
    before = (clinic / "run/predictions.csv").read_bytes()
    for out in (clinic / "run", tmp_path, tmp_path):
        assert run("evaluate", clinic / "run", tmp_path / "new.csv", "--out", out) == 0
    assert (clinic / "run/predictions.csv").read_bytes() == before
    assert [len(read_csv(path)) for path in tmp_path.glob("*predictions.csv")] == [3]


def test_a_shareable_evaluation_holds_no_path_or_patient(clinic, tmp_path):
    zk.evaluate(clinic / "run", clinic / "list.csv").write_report(tmp_path / "a.html", True)
    text = parse(tmp_path / "a.html")[1]
    assert "90 of these 90 images" in text
    assert not any(part in text for part in (str(clinic), ".png", "secret"))


def test_predict_flags_unfamiliar_images(clinic, tmp_path, capfd):
    write(tmp_path, "new/1.png", texture(500, 96)[:48] // 2)
    write(tmp_path, "new/2.png", np.zeros((48, 96), "uint8"))
    write(
        tmp_path, "new/3.png", np.random.RandomState(0).randint(160, size=(48, 96), dtype="uint8")
    )
    command = ["predict", clinic / "run", tmp_path / "new", "--out", tmp_path / "p.csv"]
    assert run(*command, "--details") == 0
    assert [row["unfamiliar"] for row in read_csv(tmp_path / "p.csv")] == ["0", "1", "1"]
    assert run(*command) == 0 and "Unfamiliar images: 2 of 3" in capfd.readouterr().out
    assert list(read_csv(tmp_path / "p.csv")[0]) == ["path", "label", "ill", "well"]


def test_films_of_chests_and_of_knees_are_told_apart(assets):
    chest, knee = (
        zk.load_dataset(assets / f"data/native/{n}/labels.csv") for n in ("chest", "knee")
    )
    familiar = Familiar.fit(chest.train.images, chest.train.groups)
    assert familiar.unfamiliar(chest.val.images).mean() <= 0.07
    assert familiar.unfamiliar(knee.val.images).mean() >= 0.9
