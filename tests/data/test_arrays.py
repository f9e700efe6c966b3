import numpy as np
import pytest
from helpers import striped
from image_builders import said

import zach_keras as zk

IMAGES, LABELS = striped(6)


@pytest.mark.parametrize(
    ("labels", "names"),
    [(LABELS + 1, "123"), (LABELS * 2 + 3.0, "357"), (np.array(list("abc"))[LABELS], "abc")],
)
def test_labels_need_not_start_at_zero(labels, names, tmp_path):
    np.savez(tmp_path / "data", train_images=IMAGES, train_labels=labels)
    for found in (zk.load_dataset(tmp_path / "data.npz"), zk.load_dataset((IMAGES, labels))):
        assert (found.class_names, found.train.labels.tolist()) == (tuple(names), LABELS.tolist())


def test_every_function_takes_arrays(tmp_path):
    labels = np.array(["r", "g", "b"])[LABELS]
    trained = zk.train((IMAGES / 255, labels), tmp_path, model="logreg")
    assert "multiplied by 255" in said(trained.assessment)
    model = zk.fit((IMAGES, labels), model="logreg").model
    assert zk.predict(model, IMAGES).labels == labels.tolist()
    assert zk.predict(model, IMAGES[7]).labels == ["g"]
    assert zk.evaluate(model, (IMAGES[6:], labels[6:])).scores["accuracy"].value == 1
    assert zk.explain(model, IMAGES[:2])[0][1].heat.shape == (8, 8)


@pytest.mark.parametrize("labels", [LABELS, np.array(["r", "g", "b"])[LABELS]])
def test_given_class_names_keep_their_images(labels):
    model = zk.fit((IMAGES, labels), ["r", "g", "b"], "logreg").model
    assert zk.class_names_of(model).names == ("r", "g", "b")
    assert zk.predict(model, IMAGES[::6]).labels == ["r", "g", "b"]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: zk.Split(IMAGES / 255, LABELS), "from 0 to 1"),
        (lambda: zk.Split(IMAGES, LABELS[1:]), "18 images but 17"),
        (lambda: zk.Split(IMAGES, LABELS - 1), "whole numbers"),
        (lambda: zk.fit(zk.Split(IMAGES, LABELS + 1), list("abc")), "go up to 3"),
        (lambda: zk.fit((IMAGES, np.array(list("abd"))[LABELS]), list("abc")), "'d'"),
        (lambda: zk.load_dataset(([IMAGES[0], IMAGES[1, 1:]], [0, 1])), "differ in size"),
        (lambda: zk.load_dataset(IMAGES), r"\(images, labels\)"),
        (lambda: zk.load_dataset("digits", groupby="x"), "mean group_by"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(zk.InputError, match=message):
        mistake()


def test_a_split_with_other_class_names_is_never_matched_by_position():
    two = LABELS < 2
    model = zk.fit((IMAGES[two], LABELS[two]), ["benign", "malignant"], "logreg").model
    split = zk.load_dataset((IMAGES[two], np.array(["normal", "cancer"])[LABELS[two]])).train
    with pytest.raises(zk.InputError, match="No class of the data"):
        zk.evaluate(model, split)
    with pytest.raises(zk.InputError, match="cancer, normal"):
        zk.fit(split, ["benign", "malignant"], "logreg")
    renamed = zk.evaluate(model, split, rename_label={"cancer": "malignant", "normal": "benign"})
    assert renamed.scores["accuracy"].value == 1
    only_ones = zk.load_dataset((IMAGES[LABELS == 1], LABELS[LABELS == 1])).train
    assert zk.evaluate(model, only_ones).split.labels.tolist() == [1] * 6
