import json
import shutil

import keras
import numpy as np
import pytest
from helpers import TINY, parse, read_csv, run, striped, write_folder
from sklearn.metrics import f1_score

import zach_keras as zk
from zach_keras.evaluation.evidence import evidence_of
from zach_keras.evaluation.heat_maps import occlusion_map
from zach_keras.inference.predictor import Predictor
from zach_keras.learners.finetuned import EarlierModel
from zach_keras.models.signature import signature_of

pytestmark = pytest.mark.renders


def test_training_learns_and_records_what_it_scored(trained):
    record = json.loads((trained.out / "run.json").read_text())
    rows = read_csv(trained.out / "predictions.csv")
    expected = f1_score(
        [r["true_label"] for r in rows], [r["label"] for r in rows], average="macro"
    )
    assert record["scores"]["macro_f1"]["value"] == expected > 0.85
    assert len(rows) == record["images"] == 9
    assert not list(trained.out.glob("unfinished*"))


def test_the_report_is_self_contained_and_names_stay_text(trained):
    tags, text = parse(trained.out / "report.html")
    assert not {"b", "script"} & {tag for tag, _ in tags}
    assert all(a.get("src", a.get("href", "data:")).startswith(("data:", "#")) for _, a in tags)
    for words in (
        "<b>é $x^$",
        "not a medical device",
        "baseline is logistic regression",
        "PR-AUC",
        "NPV",
    ):
        assert words in text


def test_an_existing_run_is_kept(trained, photos, capfd):
    before = (trained.out / "model.keras").read_bytes()
    assert run("train", photos, "--out", trained.out) == 2
    assert "--overwrite" in capfd.readouterr().err
    assert (trained.out / "model.keras").read_bytes() == before


def test_folds_groups_threshold_and_a_shareable_report(tmp_path):
    images, labels = striped(12, classes=2)
    data = write_folder(tmp_path / "secret", images, np.array(["ill", "well"])[labels])
    (data / "ill/secret.png").touch()
    flags = ["--model", TINY, "--epochs", 1, "--out", tmp_path / "run", "--skip-bad", "--shareable"]
    more = [
        "--folds",
        2,
        "--group-by",
        r"(\d)\.png",
        "--positive-class",
        "ill",
        "--threshold",
        0.001,
    ]
    assert run("train", data, *flags, *more) == 0
    rows = read_csv(tmp_path / "run/predictions.csv")
    assert len({row["path"] for row in rows}) == 24
    assert set(zk.predict(tmp_path / "run", data, skip_bad=True).labels) == {"ill"}
    tags, text = parse(tmp_path / "run/report.html")
    assert "secret" not in text and ".png" not in text and "split by patient" in text
    assert [tag for tag, _ in tags].count("img") == 5  # Plots, and no photographs.
    assert run("train", data, *flags, "--overwrite") == 0
    assert len(read_csv(tmp_path / "run/predictions.csv")) == 4


def test_predict_needs_only_the_model_file(trained, photos, tmp_path):
    model = shutil.copy(trained.out / "model.keras", tmp_path)
    flags = ["--out", tmp_path / "p.csv", "--embeddings", tmp_path / "e.npy"]
    assert run("predict", model, photos, *flags) == 0
    rows = read_csv(tmp_path / "p.csv")
    assert list(rows[0]) == ["path", "label", "<b>é $x^$", "'=1+1", "p(label)"]
    found = [[float(value) for value in list(row.values())[2:]] for row in rows]
    images = np.asarray(zk.load_dataset(photos).train.images)
    np.testing.assert_allclose(found, trained.model(images), atol=1e-5)
    assert np.load(tmp_path / "e.npy").shape == (45, 192)


def test_evaluate_matches_classes_by_name(trained, photos, tmp_path):
    shutil.copytree(photos / "label", tmp_path / "data/label")
    shutil.copytree(photos / "=1+1", tmp_path / "data/a new class")
    found = zk.evaluate(trained.out / "model.keras", tmp_path / "data")
    assert found.class_scores["label"]["sensitivity"].value > 0.85
    assert found.class_scores["a new class"]["sensitivity"].value == 0
    assert np.isnan(found.class_scores["=1+1"]["sensitivity"].value)
    assert run("evaluate", trained.out, tmp_path / "data", "--out", tmp_path) == 0
    assert "unknown to the model" in parse(tmp_path / "evaluation.html")[1]


def test_bad_model_files(trained, photos, tmp_path, capfd):
    whole = (trained.out / "model.keras").read_bytes()
    (tmp_path / "cut.keras").write_bytes(whole[:5000])
    (tmp_path / "flipped.keras").write_bytes(whole[:200_000] + b"\xff" * 9 + whole[200_009:])
    keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)]).save(tmp_path / "table.keras")
    zk.network_of(trained.model).save(tmp_path / "nameless.keras")
    for name, message in {
        "cut": "damaged",
        "flipped": "damaged",
        "table": "not an image classifier",
        "nameless": "no class names",
        "absent": "no model file",
    }.items():
        assert run("predict", tmp_path / f"{name}.keras", photos, "--out", tmp_path / "p.csv") == 2
        assert message in capfd.readouterr().err


def test_fine_tuning_keeps_what_was_learned(trained, photos, tmp_path):
    start, network = EarlierModel.open(trained.out), zk.compact_cnn((12, 12, 3), 2)
    start.load_into(network, ("new", "label"))
    old, new = zk.network_of(trained.model).get_weights(), network.get_weights()
    np.testing.assert_array_equal(new[2], old[2])
    np.testing.assert_array_equal(new[-2][:, 1], old[-2][:, 2])
    tuned = zk.train(
        photos, tmp_path, init=trained.out / "model.keras", epochs=1, learning_rate=1e-6
    )
    assert tuned.assessment.scores["macro_f1"].value > 0.85


def test_the_heat_map_finds_a_planted_object(random):
    images, labels = random.randint(0, 90, (60, 20, 20, 1)).astype("uint8"), np.arange(60) % 2
    places = random.randint(2, 14, (60, 2))
    for image, (top, left) in zip(images[1::2], places[1::2], strict=True):
        image[top : top + 4, left : left + 4] = 255
    recipe = zk.RECIPES["tuned"].replace(epochs=12, symmetry="none", learning_rate=0.02)
    options = {"stem_units": (8, 8), "transformer_units": ()}
    model = zk.fit(
        zk.Split(images, labels), ("empty", "object"), recipe=recipe, options=options
    ).model
    predict, task = Predictor(model), signature_of(model).task
    for row in range(1, 12, 2):
        heat = occlusion_map(
            task, lambda copies: evidence_of(task).of(predict(copies), 1), images[row]
        )
        heats = [
            zk.explain(model, images[row], class_name="object", method=method)[0][0].heat
            for method in ("auto", "gradcam")
        ]
        peaks = [np.unravel_index(one.argmax(), (20, 20)) for one in (heat, *heats)]
        # Grad-CAM's cells are 4 px wide.
        assert (np.abs(peaks - places[row] - 1.5).max(axis=1) <= [3, 3, 6]).all()
    framed = np.pad(images[1, 2:-2, 2:-2], [(2, 2), (2, 2), (0, 0)])
    trimming = zk.package(zk.network_of(model), ("empty", "object"), trim_frames=True)
    heat = zk.explain(trimming, framed, class_name="object")[0][0].heat
    assert heat.max() == 1 and not heat[0].any() and not heat[:, -1].any()


def test_explain_draws_a_picture_for_each_file(trained, photos, tmp_path):
    first = photos / "=1+1/000.png"
    assert run("explain", trained.out, first, first, "--out", tmp_path) == 0
    assert len(list(tmp_path.glob("*.png"))) == 2


@pytest.mark.parametrize("kind", ["layout", "texture"])
@pytest.mark.slow
def test_the_probe_tells_position_from_texture(kind, tmp_path, random):
    images, labels = random.randint(0, 90, (90, 16, 16, 1)).astype("uint8"), np.arange(90) % 2
    for image, label in zip(images, labels, strict=True):
        if kind == "layout":
            image[1 + 9 * label :][:4, 5:9] += 150
        else:
            image.swapaxes(0, label)[random.randint(2) :: 2] += 100
    np.savez(tmp_path / "data", train_images=images, train_labels=labels)
    assert run("probe", tmp_path / "data.npz", "--out", tmp_path, "--epochs", 5) == 0
    record = json.loads((tmp_path / "probe.json").read_text())
    assert record["verdict"] == kind and record["intact"][0] > 0.9
    assert ("positional_embedding" in record["flags"]) == (kind == "layout")
    assert (tmp_path / "probe.png").exists()
