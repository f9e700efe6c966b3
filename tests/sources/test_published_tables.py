"""Tables and folders as public data sets have them."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import striped, write_folder
from PIL import Image

import zach_keras as zk

FINDINGS = [["edema"], ["mass, left"], ["edema", "mass, left"], [], ["nodule"], ["edema"]]
MARKS = [[name in some for name in ("edema", "mass, left", "nodule")] for some in FINDINGS]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("six"), striped(2)[0], ["x"] * 6)

    def load(header, rows, **options):
        pd.DataFrame(rows, columns=header.split()).to_csv(folder / "labels.csv", index=False)
        return zk.load_dataset(folder / "labels.csv", **options)

    return load


def test_a_row_for_each_box(read):
    rows = [
        (n, name, x)
        for n, some in enumerate(FINDINGS)
        for name in some or ["No finding"]
        for x in (1, 9)
    ]
    assert read("image_id class_name x_min", rows).train.labels.tolist() == MARKS


@pytest.mark.parametrize(
    "cell",
    [
        repr,
        json.dumps,
        lambda some: repr([f" {name}" for name in some]),
    ],
)
def test_lists_in_a_cell(read, cell):
    assert read("path labels", list(enumerate(map(cell, FINDINGS)))).train.labels.tolist() == MARKS


def test_nested_json_is_refused_with_a_way_out(read):
    with pytest.raises(zk.InputError, match=r"manifest\.csv"):
        read("path labels", [(n, json.dumps([{"label": "mass", "x": n}])) for n in range(6)])


def test_rows_that_disagree_are_not_voted_on_without_readers(read):
    with pytest.raises(zk.InputError, match="column called reader"):
        read("path label", [(n, label) for n in range(6) for label in "aab"])


def test_lists_of_one_are_classes(read):
    assert read("path label", [(n, ["ab"[n % 2]]) for n in range(6)]).class_names == ("a", "b")


def test_a_blank_is_absent_only_in_a_column_without_a_zero(read):
    rows = [(n, *row) for n, row in enumerate([("1", "1"), ("", "0"), ("1", "")] * 2)]
    data = read("path edema mass", rows)
    assert data.train.labels[:3].tolist() == [[1, 1], [0, 0], [1, -1]]
    assert any("absent under edema:" in note for note in data.notes)


def test_readers_are_settled_by_vote_and_that_is_said(read):
    votes = ["aab", "bbb", "abb", "aaa", "bab", "aaa"]
    rows = [(n, label, f"R{k}") for n, some in enumerate(votes) for k, label in enumerate(some)]
    data = read("path label reader", rows)
    assert data.train.labels.tolist() == [0, 1, 1, 0, 1, 0]
    assert any("disagree on 3 images. The most frequent" in note for note in data.notes)
    with pytest.raises(zk.InputError, match="no majority"):
        read("path label reader", rows[1:])
    boxes = [(0, "mass", "R1"), (0, "edema", "R1"), (0, "mass", "R2"), (1, "No finding", "R1")]
    data = read("image_id class_name rad_id", [*boxes, (2, "edema", "R2")])
    assert data.train.labels.tolist() == [[-1, 1], [0, 0], [1, 0]]
    assert any("a tie is unknown" in note for note in data.notes)


@pytest.mark.parametrize("name", ["_classes.csv", "metadata.jsonl"])
def test_a_table_in_each_splits_folder(name, tmp_path):
    for seed, split in enumerate(("train", "valid")):
        write_folder(tmp_path, striped(2, seed=seed)[0], [split] * 6)
        table = pd.DataFrame(
            {"file_name": [f"{n:03}.png" for n in range(6)], "label": list("ab") * 3}
        )
        table.label = table.label if seed else table.label[::-1].to_numpy()
        path = tmp_path / split / name
        table.to_csv(path, index=False) if "csv" in name else table.to_json(
            path, orient="records", lines=True
        )
    data = zk.load_dataset(tmp_path)
    assert (data.train.labels.tolist(), data.val.labels.tolist()) == ([1, 0] * 3, [0, 1] * 3)
    np.testing.assert_array_equal(data.val.images[:], striped(2, seed=1)[0])


@pytest.mark.parametrize(
    ("folder", "classes"),
    [
        (
            lambda n: f"XR_{'AB'[n // 6]}/patient{n}/study1_{('negative', 'positive')[n % 2]}",
            "negative positive",
        ),
        (lambda n: f"patient{n}_{('covid', 'flu')[n % 2]}", "covid flu"),
        (lambda n: f"{'ab'[n // 6]}/patient{n // 2}_{('left', 'right')[n % 2]}", "a b"),
    ],
)
def test_a_label_at_the_end_of_a_folders_name(folder, classes, tmp_path):
    write_folder(tmp_path, striped(4)[0], map(folder, range(12)))
    assert zk.load_dataset(tmp_path).class_names == tuple(classes.split())


def test_a_zip_file_is_refused_with_advice(photos, tmp_path):
    with pytest.raises(zk.InputError, match="Unpack it"):
        zk.load_dataset(shutil.make_archive(tmp_path / "set", "zip", photos))


def test_images_are_cropped_to_their_masks_in_training_and_in_predict(tmp_path, random):
    images, rows = random.randint(0, 256, (12, 40, 40)).astype("uint8"), []
    for n, image in enumerate(images):
        mask = np.zeros((40, 40), "uint8")
        mask[10 + n : 18 + n, 12:16] = 1
        for name, values in ((f"{n}.png", image), (f"{n}_mask.png", mask)):
            Image.fromarray(values).save(tmp_path / name)
        rows.append((f"{n}.png", "ab"[n % 2], f"{n}_mask.png"))
    pd.DataFrame(rows, columns=["path", "label", "roi"]).to_csv(
        table := tmp_path / "t.csv", index=False
    )
    run = zk.train(table, tmp_path / "run", model="logreg", mask_column="roi")
    crops = np.array([image[8 + n : 20 + n, 8:20] for n, image in enumerate(images)])
    np.testing.assert_array_equal(zk.evaluate(run.model, table).split.images[:][..., 0], crops)
    np.testing.assert_allclose(
        zk.predict(run.model, table).outputs, run.model(crops[..., None]), atol=1e-6
    )
    with pytest.raises(zk.InputError, match="trained on regions"):
        zk.predict(run.model, tmp_path / "0.png")
