"""The size rule, `model="auto"`, teachers and unlabelled images."""

import dataclasses
import json

import numpy as np
import pytest
from helpers import TINY, read_csv, run, striped, task_over, write_folder
from image_builders import fill, said, texture, write
from PIL import Image
from sklearn.metrics import balanced_accuracy_score

import zach_keras as zk
from benchmarks import native
from benchmarks.measures import native as measures
from zach_keras.learners import auto as selection
from zach_keras.learners.linear import changed_copies
from zach_keras.models import linear, registry

QUICK = dataclasses.replace(zk.RECIPES["tuned"], default_model=TINY, learning_rate=0.05, epochs=3)


@pytest.mark.parametrize(
    ("size", "flag", "expected"),
    [
        ((300, 900), None, (64, 192)),
        ((300, 380), None, (112, 112)),
        ((40, 100), None, (40, 100)),
        ((300, 900), "20x48", (20, 48)),
    ],
)
def test_images_keep_their_shape(size, flag, expected, tmp_path):
    for number in range(4):
        write(tmp_path, f"{number % 2}/{number}.png", texture(number, 900)[: size[0], : size[1]])
    assert zk.inspect(tmp_path, image_size=flag).dataset.image_shape == (*expected, 1)


def test_the_default_trains_on_wide_images_by_the_command_line(tmp_path):
    flags = ["--image-size", "48x160", "--epochs", 1, "--option", "stem_units=[4]"]
    assert run("train", fill(tmp_path / "data", "x y"), "--out", tmp_path / "run", *flags) == 0
    assert zk.predict(tmp_path / "run", tmp_path / "data").probabilities.shape == (6, 2)
    assert zk.load_model(tmp_path / "run").input_shape == (None, 48, 160, 1)


@pytest.fixture
def light_probe(monkeypatch):
    """Pixels stand in for DINOv2's features."""

    def factory(input_shape, num_classes, blocks=None):
        return linear.logreg(input_shape, num_classes)

    spec = registry.ModelSpec(
        selection.PROBE, factory, logistic_c=1.0, load_pretrained=lambda *_: "pixels", side=8
    )
    monkeypatch.setitem(registry._MODELS, selection.PROBE, spec)


def test_auto_saves_one_model_that_does_all_that_others_do(light_probe, tmp_path):
    images, labels = striped(8, side=170)
    trained = zk.train((images, labels), tmp_path / "run", model="auto", recipe=QUICK)
    assert zk.network_of(trained.model).name == "ensemble"
    model, tested = zk.load_model(trained.out), trained.assessment.split.images
    found = zk.predict(model, tested, embeddings=True)
    np.testing.assert_allclose(found.probabilities, trained.assessment.probabilities, atol=1e-4)
    assert len(found.embeddings) == len(tested) and trained.assessment.scores["accuracy"].value == 1
    assert (
        zk.export_model(zk.calibrate(model, (images, labels)), tmp_path / "served").difference
        < 1e-4
    )
    assert "pixels" in json.loads((trained.out / "run.json").read_text())["weights"]


def test_auto_takes_the_probe_that_a_weights_file_is_for(monkeypatch, tmp_path):
    def only(name):
        def load(model, path):
            if path.stem != name:
                raise ValueError("it has no such tensor")

        return dataclasses.replace(registry.model_spec(name), load_pretrained=load)

    for name in (selection.PROBE, selection.SMALLER_PROBE):
        monkeypatch.setitem(registry._MODELS, name, only(name))
        (tmp_path / name).touch()
    for name in (selection.PROBE, selection.SMALLER_PROBE):
        assert selection.probe_for(tmp_path / name) == name


def test_an_image_has_the_same_changed_copy_among_any_others():
    images, labels = striped(4, side=24)
    recipe = zk.RECIPES["tuned"].replace(symmetry="all", exposure=0.0, tint=0.0)
    copies = changed_copies(zk.Split(images, labels), task_over(3), recipe)[:]
    np.testing.assert_array_equal(
        changed_copies(zk.Split(images[::-1], labels[::-1]), task_over(3), recipe), copies[::-1]
    )
    assert (copies != images).mean() > 0.5


def test_missing_weights_are_said_before_the_data_is_read(tmp_path):
    with pytest.raises(zk.InputError, match="no weights file"):
        zk.train("no such data", tmp_path, model="auto", weights=tmp_path / "absent.safetensors")


def test_a_student_learns_what_only_the_teacher_knows():
    """Two labels a class, swapped in the teacher, which speaks on many more images."""
    images, labels = striped(30, classes=2)
    teacher = zk.fit((images, 1 - labels), model="logreg").model
    student = zk.fit((images[::15], labels[::15]), recipe=QUICK, teacher=teacher, unlabelled=images)
    assert zk.predict(student.model, images).labels == list(map(str, 1 - labels))


@pytest.mark.parametrize("teacher", [None, "auto"])
def test_tested_images_and_patients_are_kept_from_the_unlabelled(teacher, light_probe, tmp_path):
    data = fill(
        tmp_path / "data", "train/x/p1 train/x/p2 train/y/p3 train/y/p4 test/x/p5 test/y/p6"
    )
    pool = fill(tmp_path / "pool", "p6 p7")
    Image.open(data / "test/x/p5/0.png").save(pool / "copy.jpg", quality=95)
    recipe = QUICK.replace(epochs=1)
    trained = zk.train(data, tmp_path / "run", recipe=recipe, teacher=teacher, unlabelled=pool)
    for words in (
        "1 unlabelled image: copies",
        "3 unlabelled images: of tested",
        "learned from 3 unlabelled images",
    ):
        assert words in said(trained.assessment)


@pytest.mark.slow
def test_the_native_benchmark_scores_and_keeps_its_runs(light_probe, tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(measures, "TUNED", QUICK.replace(epochs=1))
    monkeypatch.setattr(measures, "_MODELS", {"default": "compact-cnn", "probe": selection.PROBE})
    monkeypatch.setitem(zk.RECIPES, "tuned", QUICK.replace(epochs=1))
    for seed, split in enumerate(("train", "val", "test")):
        write_folder(tmp_path / "set" / split, *striped(4, seed=seed))
    common = [str(tmp_path / "set"), "--out", str(tmp_path / "out")]
    for flags, way in (("--shots 4 2 --seeds 3 5", "probe"), ("--shots 4 --seeds 3", "teacher")):
        command = [*common, "--ways", way, *flags.split()]
        assert native.main(command) == 0 and "done" in capfd.readouterr().err
        assert native.main(command) == 0 and "done" not in capfd.readouterr().err
        runs = [json.loads(path.read_text()) for path in tmp_path.glob(f"out/runs/*{way}-4*")]
        expected = np.mean([balanced_accuracy_score(r["labels"], r["predictions"]) for r in runs])
        assert read_csv(tmp_path / "out/scores.csv")[0]["set"] == f"{expected:.3f}"
    assert (tmp_path / "out/shots.png").exists()


def test_predicting_ahead_of_the_decoder_changes_no_answer(tmp_path, monkeypatch):
    """A broken file is skipped, and a deep one cannot be offered until all have been read."""
    monkeypatch.setattr("zach_keras.inference.lookahead._GATHERED", 50)
    images, labels = striped(30, classes=3)
    model = zk.fit((images, labels), model="logreg").model
    folder = write_folder(tmp_path, images, labels)
    (folder / "0/000.png").write_bytes(b"broken")
    Image.fromarray(images[-1, ..., 0].astype("uint16") * 200).save(folder / "2/089.png")
    found = zk.predict(model, folder, skip_bad=True)
    alone = zk.predict(model, folder / "2/089.png").outputs
    np.testing.assert_allclose(found.outputs, np.vstack([model(images[1:-1]), alone]), atol=1e-5)
