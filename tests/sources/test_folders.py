import os

import numpy as np
import pytest
from image_builders import RAMP, fill, said, sizes, write

import zach_keras as zk

MASK = (255 * (RAMP > 0.6)).astype("uint8")


@pytest.mark.parametrize(
    ("folders", "layout", "counts"),
    [
        ("x y", "class", {"train": 6}),
        (
            "training_set/x training_set/y test_set/x test_set/y",
            "split/class",
            {"train": 6, "test": 6},
        ),
        ("seg_train/x seg_train/y Validation/y", "split/class", {"train": 6, "val": 3}),
        ("x/train x/test y/train y/test", "class/split", {"train": 6, "test": 6}),
        ("fold_1/x fold_1/y fold_2/x fold_2/y", "fold/class", {"train": 12}),
        ("1021/x 1021/y 1022/x 1022/y 1023/y", "patient/class", {"train": 15}),
        ("x/patient1 x/patient2 y/patient3 y/patient4", "class/patient", {"train": 12}),
        ("data/x data/y", "*/class", {"train": 6}),
        ("x/images y/images", "class", {"train": 6}),
    ],
)
def test_the_layout_is_worked_out(folders, layout, counts, tmp_path):
    dataset = zk.load_dataset(fill(tmp_path, folders))
    assert (dataset.class_names, dataset.inferred["layout"]) == (("x", "y"), layout)
    assert sizes(dataset) == counts
    assert (dataset.train.groups is not None) == ("patient" in layout)


def test_repeating_subfolders_show_both_readings_and_a_layout_settles_it(tmp_path):
    fill(tmp_path, "ann/0 ann/1 bob/0 bob/1 cyd/0")
    with pytest.raises(zk.InputError, match=r"(?s)class/patient.*ann, bob.*patient/class.*0, 1"):
        zk.load_dataset(tmp_path)
    dataset = zk.load_dataset(tmp_path, layout="patient/class")
    assert (dataset.class_names, set(dataset.train.groups)) == (("0", "1"), {"ann", "bob", "cyd"})


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("{c}/{n}_mask.png", MASK),
        ("{c}/{n}_mask_1.png", MASK),
        ("{c}/masks/{n}.png", MASK),
        ("masks/{c}/{n}.png", MASK),
        ("{c}/{n}_outline.png", MASK),
        ("{c}/@eaDir/{n}.png/SYNOPHOTO_THUMB_S.jpg", None),
        ("{c}/.thumbnails/{n}.png", None),
        ("{c}/{n}_thumb.jpg", None),
    ],
)
def test_masks_and_thumbnails_are_left_out_with_a_note(name, values, tmp_path):
    clean = zk.load_dataset(fill(tmp_path, "x y"))
    for label, number in np.ndindex(2, 3):
        write(tmp_path, name.format(c="xy"[label], n=number), values)
    found = zk.load_dataset(tmp_path, 32)
    assert found.checksum == clean.checksum and "Left out 6 files" in said(found)


def test_a_class_may_be_about_masks(tmp_path):
    assert sizes(zk.load_dataset(fill(tmp_path, "with_mask without_mask"))) == {"train": 6}


def test_names_in_any_bytes_or_script_train_and_are_drawn(tmp_path):
    latin = os.fsdecode("b\xe9nin".encode("cp1252"))
    fill(tmp_path / "data", f"{latin} \u60aa\u6027", 5)
    assert zk.load_dataset(tmp_path / "data", encoding="cp1252").class_names[0] == "b\xe9nin"
    trained = zk.train(tmp_path / "data", tmp_path / "run", model="logreg")
    assert zk.class_names_of(zk.load_model(trained.out)).names == ("b\\xe9nin", "\u60aa\u6027")
    assert "\u60aa\u6027" in (trained.out / "report.html").read_text("utf-8")


def test_a_pattern_that_matches_few_patients_is_warned_of(tmp_path):
    fill(tmp_path / "data", "x/a1 x/a2 y/a3 y/a4", 4)
    trained = zk.train(tmp_path / "data", tmp_path / "run", model="logreg", group_by=r"\d+")
    assert "Only 2 patients were tested" in said(trained.assessment)
