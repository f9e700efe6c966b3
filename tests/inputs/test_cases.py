import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import randomise, striped, write_folder
from PIL import Image
from scans import write_dicom

import zach_keras as zk
from zach_keras.inputs import case as kinds
from zach_keras.layers import SelfAttention

FRAMES = np.random.RandomState(0).randint(1, 256, (5, 9, 9)).astype("uint8")


@pytest.mark.parametrize("name", ["zach-vit-plus", "resnet20", "logreg"])
def test_neither_order_nor_padding_changes_an_answer(name, tmp_path):
    randomise(zk.create_model(name, (None, 8, 8, 3), 3), 0.02).save(tmp_path / "model.keras")
    model, case = zk.load_model(tmp_path / "model.keras"), striped(2)[0]
    padded = np.zeros((2, 9, 8, 8, 3))
    padded[0, 2:8], padded[1, :2] = case[::-1], case[:2]
    alone = np.vstack([model(case[None]), model(case[None, :2])])
    np.testing.assert_allclose(model(padded), alone, atol=1e-5)
    assert np.abs(np.log(alone[0] / alone[1])).max() > 1e-3


def test_masked_attention_is_attention_among_the_rest(random):
    layer, tokens = SelfAttention(2, 4), random.randn(1, 6, 8).astype("float32")
    masked = layer(tokens, mask=np.arange(6)[None] < 4)
    np.testing.assert_allclose(masked[:, :4], layer(tokens[:, :4]), atol=1e-5)


@pytest.mark.parametrize(
    ("suffix", "write"),
    [
        (".tif", lambda p, v: tifffile.imwrite(p, v, photometric="minisblack")),
        (".dcm", write_dicom),
    ],
)
def test_the_frames_of_a_file_are_a_case(suffix, write, tmp_path):
    for label, count in (("a", 5), ("b", 2), ("c", 3)):
        (tmp_path / label).mkdir()
        write(tmp_path / label / f"loop{suffix}", FRAMES[:count])
    train = zk.load_dataset(tmp_path).train
    assert list(train.paths) == [f"{label}/loop{suffix}" for label in "abc"]
    np.testing.assert_array_equal(train.images[0][..., 0], FRAMES)
    np.testing.assert_array_equal(train.images[1][..., 0], FRAMES[:2])
    assert train.files[1].frame_names()[1].endswith(f"loop{suffix}, frame 2")


@pytest.fixture
def eyes(tmp_path):
    """Six patients, each with a folder of two images in the folder of their class."""
    folders = [f"{'ab'[n // 6]}/p{n // 2}" for n in range(12)]
    return write_folder(tmp_path / "eyes", striped(4)[0], folders)


@pytest.mark.parametrize("case_by", ["folder", "patient", r"/(p\d+)/"])
def test_what_joins_a_case(eyes, case_by):
    train = zk.load_dataset(eyes, case_by=case_by).train
    assert [name[-2:] for name in train.paths] == [f"p{n}" for n in range(6)]
    np.testing.assert_array_equal(train.images[:].reshape(12, 8, 8, 3), striped(4)[0])
    assert train.labels.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_table_of_folders_and_a_model_that_needs_its_column(eyes):
    table = pd.DataFrame({"path": [f"p{n}" for n in range(6)], "label": list("aaabbb")})
    model = zk.fit(table, model="logreg", image_root=eyes).model
    assert zk.predict(model, table, image_root=eyes).paths == list(table.path)
    assert zk.predict(model, eyes / "b").paths == ["p3", "p4", "p5"]
    table = pd.DataFrame({"path": range(12), "label": ["a"] * 6 + ["b"] * 6})
    table["who"] = np.arange(12) // 2
    model = zk.fit(table, model="logreg", image_root=eyes, case_by="who").model
    with pytest.raises(zk.InputError, match="joined by 'who'"):
        zk.predict(model, eyes)
    assert len(zk.predict(model, eyes, case_by="folder").paths) == 6


@pytest.mark.parametrize(
    ("column", "cells"),
    [("label", ["a", "b"]), ("split", ["train", "test"]), ("patient", ["Ann", "Bo"])],
)
def test_a_case_that_contradicts_itself_is_refused(eyes, column, cells):
    table = pd.DataFrame({"path": ["000.png", "001.png"], "label": "a", "exam": "7", column: cells})
    with pytest.raises(zk.InputError, match=rf"(?s)conflicting {column}s.*000.png.*001.png"):
        zk.load_dataset(table, image_root=eyes, case_by="exam")


def test_a_case_above_the_limit_is_refused(eyes, monkeypatch):
    monkeypatch.setattr(kinds, "MOST_IMAGES", 1)
    with pytest.raises(zk.InputError, match="2 images, above the limit"):
        zk.load_dataset(eyes, case_by="folder")


def test_cases_as_a_list_of_arrays():
    images, labels = striped(12)
    cases = [images[n : n + 1 + n % 2] for n in range(0, 36, 3)]
    model = zk.fit((cases, labels[::3]), model="logreg").model
    assert zk.predict(model, cases).labels == list(map(str, labels[::3]))
    assert zk.predict(model, cases[-1]).labels == ["2"]
    taught = zk.fit(
        (cases, labels[::3]),
        recipe=zk.RECIPES["tuned"].replace(epochs=1),
        teacher=model,
        options={"stem_units": [4]},
    )
    assert taught.model.input_shape == (None, None, 8, 8, 3)


def test_a_row_may_have_a_column_for_each_eye(tmp_path):
    for name, level in {"1l": 10, "1r": 20, "2l": 30, "2r": 40, "3r": 50}.items():
        Image.new("L", (8, 8), level).save(tmp_path / f"{name}.png")
    rows = ["ID,Left,Right,label", "1,1l.png,1r.png,a", "2,2l.png,2r.png,b", "3,,3r.png,a"]
    (table := tmp_path / "eyes.csv").write_text("\n".join(rows))
    train = zk.load_dataset(table, path_column="Left,Right", case_by="ID").train
    assert train.images[:][..., 0, 0, 0].tolist() == [[10, 20], [30, 40], [50, 0]]
    assert (train.labels.tolist(), list(train.names())) == ([0, 1, 0], ["1", "2", "3"])
    table.write_text("\n".join([*rows, "4,,,b"]))
    with pytest.raises(zk.InputError, match="line 5 has a blank"):
        zk.load_dataset(table, path_column="Left,Right", case_by="ID")
