import shutil

import pandas as pd
import pytest
from helpers import run
from image_builders import said, sizes, table, write

import zach_keras as zk


def label(n):
    return "xy"[n % 2]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("image_id", "{}"),
        ("path", "D:\\trial\\scans\\{}.PNG"),
        ("File Name", "{}.png"),
        ("path", "/home/ann/scans/{}.png"),
        ("accession", "{}.0"),
    ],
)
def test_images_are_found_by_path_name_or_stem(header, cell, tmp_path):
    path = table(tmp_path, f"{header},label", lambda n: f"{cell.format(n)},{label(n)}")
    found = zk.load_dataset(path)
    assert [facts.path for facts in found.train.files] == [
        f"{tmp_path}/scans/{n}.png" for n in range(8)
    ]
    assert "Found by name" in said(found)


def test_two_files_for_one_id_need_a_root(tmp_path):
    path = table(tmp_path, "image_id,label", lambda n: f"{n},{label(n)}")
    write(tmp_path, "old/3.jpg")
    with pytest.raises(zk.InputError, match=r"(?s)image_root.*old/3.jpg"):
        zk.load_dataset(path)
    assert sizes(zk.load_dataset(path, image_root=tmp_path / "scans")) == {"train": 8}


def test_a_workbook_and_a_frame_equal_the_csv(tmp_path):
    path = table(tmp_path, "path,label,age", lambda n: f"scans/{n}.png,{n % 2},{40 + n}")
    clean, frame = zk.load_dataset(path), pd.read_csv(path)
    frame.to_excel(tmp_path / "list.xlsx", index=False, startrow=2)
    for found in (
        zk.load_dataset(tmp_path / "list.xlsx"),
        zk.load_dataset(frame.astype({"label": float}), image_root=tmp_path),
    ):
        assert (found.checksum, found.class_names) == (clean.checksum, ("0", "1"))
        assert found.train.take([5, 2]).columns["age"].tolist() == ["45", "42"]


def test_one_hot_columns(tmp_path):
    marks = ["1.0,0.0,0.0", "0.0,1.0,0.0", "0.0,0.0,1.0"]
    path = table(tmp_path, "image,MEL,NV,BCC", lambda n: f"scans/{n}.png,{marks[n % 3]}")
    for found in (zk.load_dataset(path), zk.load_dataset(path, label_columns="NV,MEL,BCC")):
        assert [found.class_names[i] for i in found.train.labels[:3]] == ["MEL", "NV", "BCC"]


@pytest.mark.parametrize("joined", ["Edema|Mass", "Mass;Edema", "Edema and Mass"])
def test_joined_findings_never_become_a_class(joined, tmp_path):
    labels = ["Mass", "Edema", "None", joined]
    path = table(tmp_path, "path,label", lambda n: f"scans/{n}.png,{labels[n % 4]}")
    with pytest.raises(zk.InputError, match="multi-label"):
        zk.load_dataset(path, task=None if " and " in joined else "multiclass")
    assert zk.load_dataset(path, task="multilabel").class_names == ("Edema", "Mass")


@pytest.mark.parametrize("notes", [{2: '"blurred'}, {2: '"blurred', 6: 'about 2"'}])
def test_a_stray_quote_swallows_no_row(notes, tmp_path):
    path = table(tmp_path, "path,label,note", lambda n: f"scans/{n}.png,{label(n)},{notes.get(n)}")
    with pytest.raises(zk.InputError, match="line 4"):
        zk.load_dataset(path)


def test_a_note_may_span_lines(tmp_path):
    path = table(tmp_path, "path,label,note", lambda n: f'scans/{n}.png,{label(n)},"one\ntwo"')
    assert zk.load_dataset(path).train.columns["note"].tolist() == ["one\ntwo"] * 8


@pytest.mark.parametrize(
    ("column", "cells"),
    [("set", ("train", "test")), ("Subset", ("Training", "TEST")), ("is_test", "01")],
)
def test_usual_split_columns(column, cells, tmp_path):
    path = table(
        tmp_path, f"path,label,{column}", lambda n: f"scans/{n}.png,{label(n)},{cells[n > 5]}"
    )
    assert sizes(zk.load_dataset(path)) == {"train": 6, "test": 2}
    assert sizes(zk.load_dataset(path, split_column="none")) == {"train": 8}


@pytest.mark.parametrize(
    ("spellings", "classes"),
    [
        (["0", "1", "0.0", "1.0"], ("0", "1")),
        (["ill", "well", "Ill ", "well"], ("ill", "well")),
        (["caf\xe9", "b", "cafe\u0301", "b\xa0"], ("b", "caf\xe9")),
        (["01", "1", "01", "1"], ("01", "1")),
    ],
)
def test_spellings_of_one_label(spellings, classes, tmp_path):
    path = table(tmp_path, "path,label", lambda n: f"scans/{n}.png,{spellings[n % 4]}", 6 + 4)
    assert zk.load_dataset(path).class_names == classes


def test_ignoring_renaming_and_blank_labels(tmp_path):
    labels = ["a", "b", "c", "?", ""]
    path = table(tmp_path, "path,label", lambda n: f"scans/{n}.png,{labels[n % 5]}", 10)
    found = zk.load_dataset(path, ignore_label="?", rename_label=["c=b"])
    assert (found.class_names, found.train.labels.tolist()) == (("a", "b"), [0, 1, 1] * 2)
    assert [item.name for item in found.manifest.unlabelled().items] == [
        "scans/4.png",
        "scans/9.png",
    ]


def test_patients_are_used_unasked_however_they_are_typed(tmp_path):
    ids = ["012", "P9", "013", "P10", "12", "p9", "13", "p10"]
    side = ["train"] * 4 + ["test"] * 4
    path = table(
        tmp_path,
        "path,label,Patient ID,split",
        lambda n: f"scans/{n}.png,{label(n)},{ids[n]},{side[n]}",
    )
    found = zk.inspect(path)
    assert found.patients == 4 and "share 4 patients of 4" in said(found)
    assert zk.inspect(path, group_by="none").patients is None


def test_another_code_page_is_named_or_asked_for(tmp_path):
    labels = ("\u0437\u0434\u043e\u0440\u043e\u0432", "\u0431\u043e\u043b\u0435\u043d")
    path = table(
        tmp_path, "path,label", lambda n: f"scans/{n}.png,{labels[n % 2]}", encoding="cp1251"
    )
    with pytest.raises(zk.InputError, match="encoding"):
        zk.load_dataset(path)
    found = zk.load_dataset(path, encoding="cp1251")
    assert set(found.class_names) == set(labels) and "cp1251" in said(found)


def test_predict_and_explain_take_a_table(trained, photos, tmp_path):
    shutil.copytree(photos / "label", tmp_path / "scans")
    (tmp_path / "new.csv").write_text("image_id\n031\n030\n")
    found = zk.predict(trained.model, tmp_path / "new.csv")
    assert found.paths == [f"{tmp_path}/scans/{name}.png" for name in ("031", "030")]
    assert run("explain", trained.out, tmp_path / "new.csv", "--out", tmp_path / "maps") == 0
    assert len(list(tmp_path.glob("maps/*.png"))) == 2


def test_a_published_table_is_read_as_it_is(assets):
    found = zk.inspect(assets / "data/hannover/data.csv", label_column="projection")
    frame = pd.read_csv(assets / "data/hannover/data.csv")
    assert found.classes == frame["projection"].value_counts().to_dict()
    assert found.patients == frame["patient_id"].nunique()
