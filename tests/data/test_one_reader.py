"""A trained model finds, leaves out, joins and decodes files as its training did."""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import read_csv, run, striped
from image_builders import table, texture, write
from scans import write_nifti

import zach_keras as zk
from zach_keras.data.unlabelled import load_inputs
from zach_keras.models.signature import signature_of
from zach_keras.sources.reading import Reading
from zach_keras.workflows.loading import inputs_for, load_for_model


def fitted(data, **reading):
    return zk.fit(data, model="logreg", **reading).model


def mask(width, side=32):
    return np.pad(np.full((8, width), 255, "uint8"), ((4, side - 12), (4, side - 4 - width)))


def grouping(model, source, **reading):
    """The files of each case, as sets of their last folder and name."""
    cases = inputs_for(signature_of(model), source, **reading).items
    return {frozenset("/".join(Path(i.path).absolute().parts[-2:]) for i in c) for c in cases}


@pytest.mark.parametrize("case_by", [None, "folder"])
@pytest.mark.parametrize("name", ["scan_tumor.png", "scan_mask.png", "roi.png"])
def test_masks_are_left_out_however_the_files_are_given(name, case_by, tmp_path):
    for n in range(4):
        write(tmp_path, f"{'ab'[n % 2]}/v{n}/scan.png")
        write(tmp_path, f"{'ab'[n % 2]}/v{n}/{name}", mask(4 + n))
    model, expected = fitted(tmp_path, case_by=case_by), {f"v{n}/scan.png" for n in range(4)}
    for source in (tmp_path, sorted(tmp_path.rglob("*.png")), [tmp_path / "a", tmp_path / "b"]):
        assert grouping(model, source) == {frozenset([file]) for file in expected}


@pytest.mark.parametrize(
    "names", [("imaging", "segmentation"), ("ct", "mask"), ("s_t1", "s_seg"), ("ct", "ct_liver")]
)
def test_segmentations_are_no_scans_and_have_no_say_in_the_window(names, tmp_path, random):
    for n in range(4):
        folder = tmp_path / "ab"[n % 2] / f"case_{n}"
        write_nifti(folder / f"{names[0]}.nii.gz", random.randint(0, 700, (9,) * 3, "int16"))
        write_nifti(folder / f"{names[1]}.nii.gz", np.tri(9, 9, n, "uint8")[None].repeat(9, 0))
    data = zk.load_dataset(tmp_path)
    assert [Path(path).name for path in data.train.paths] == [f"{names[0]}.nii.gz"] * 4
    assert data.read_by.window == pytest.approx([0, 699], abs=3)


@pytest.fixture
def eyes(tmp_path):
    for n, eye in itertools.product(range(4), ("left", "right")):
        write(tmp_path, f"train/{'ab'[n % 2]}/{n + 1}_{eye}.png")
    return tmp_path


def test_a_pattern_joins_the_same_files_however_they_are_typed(eyes, monkeypatch):
    model = fitted(eyes / "train", case_by=r"(\d+)_")
    names = [[f"{s}/{n}_{eye}.png" for eye in "lr"] for s in ("2026_x", "2026_y") for n in (1, 2)]
    files = [write(eyes / "7_new", name) for case in names for name in case]
    monkeypatch.chdir(eyes / "7_new/2026_x")
    for source in (eyes / "7_new", "..", [".", "../2026_y"], files, files[::-1]):
        assert grouping(model, source) == set(map(frozenset, names))


def test_a_case_spans_folders_if_those_of_its_training_did(tmp_path):
    for n, eye in itertools.product(range(4), ("left", "right")):
        write(tmp_path, f"train/{'ab'[n % 2]}/{eye}/{n}.png")
        write(tmp_path, f"new/{'xy'[n % 2]}/{eye}/{n // 2}.png")
    model = fitted(tmp_path / "train", case_by=r"(\d+)\.png", layout="class/*")
    assert sorted(zk.predict(model, tmp_path / "new").paths) == ["x/0", "x/1", "y/0", "y/1"]


@pytest.mark.parametrize("owner", ["patient", "hospital", "NHS_no"])
def test_a_case_never_spans_patients_or_sites(owner, eyes):
    files = sorted(map(str, eyes.glob("train/*/*")))
    frame = pd.DataFrame({"path": files, "label": list("aaaabbbb"), "visit": np.arange(8) // 2})
    frame[owner] = frame.visit
    model = fitted(frame, case_by="visit", group_by=owner if owner == "NHS_no" else None)
    new = pd.DataFrame({"path": files[:6], "visit": "baseline", owner: list("ppqqrr")})
    assert zk.predict(model, new).paths == ["p/baseline", "q/baseline", "r/baseline"]
    assert len(zk.predict(model, [new[:2], new[:2].drop(columns=owner)]).paths) == 2


def test_patients_in_folders_make_the_cases_of_new_folders(tmp_path):
    for n, view in itertools.product(range(4), "xy"):
        write(tmp_path, f"train/{'ab'[n % 2]}/patient_{n}/{view}.png")
        write(tmp_path, f"new/patient_{n + 7}/{view}.png")
    model = fitted(tmp_path / "train", case_by="patient")
    assert sorted(zk.predict(model, tmp_path / "new").paths) == sorted(
        f"patient_{n + 7}" for n in range(4)
    )


def test_a_model_reads_its_own_table_without_flags(tmp_path):
    def line(n):
        return f"{n},{2 * n}.png,{2 * n + 1}.png,{'xy'[n > 3]},{('old', 'b', 'junk', 'b')[n % 4]}"

    path = table(tmp_path, "ID,Left,Right,label,second", line, 16)
    path.write_text("\n".join(path.read_text().splitlines()[:9]))
    labels = {"label_column": "second", "rename_label": "old=a", "ignore_label": "junk"}
    model = fitted(path, path_column="Left,Right", case_by="ID", **labels)
    assert zk.predict(model, path).paths == list(map(str, range(8)))
    tested = zk.evaluate(model, path)
    assert (tested.class_names, tested.split.labels.tolist()) == (("a", "b"), [0, 1, 1] * 2)
    with pytest.raises(zk.InputError, match="trained on the labels under second"):
        zk.evaluate(model, pd.read_csv(path).drop(columns="second"), image_root=tmp_path)


def test_labels_that_may_have_been_renamed_already_are_asked_about(tmp_path):
    path = table(tmp_path, "path,label", lambda n: f"{n}.png,{n % 3}", 9)
    model = fitted(path, rename_label={1: 0, 2: 1})
    assert load_for_model(signature_of(model), path).train.labels.tolist() == [0, 0, 1] * 3
    with pytest.raises(zk.InputError, match="Say which is meant"):
        load_for_model(
            signature_of(model), pd.read_csv(path).query("label < 2"), image_root=tmp_path
        )


@pytest.mark.parametrize(
    "header",
    ["label,diagnosis", "class,grade", "label,true_label", "label,label_2", "target,pathology"],
)
def test_several_columns_that_could_be_the_label_are_asked_about(header, tmp_path):
    path = table(tmp_path, f"path,{header}", lambda n: f"{n}.png,{'ab'[n % 2]},{'ab'[n // 4]}")
    with pytest.raises(zk.InputError, match=header.replace(",", ", ")):
        zk.load_dataset(path)


@pytest.mark.parametrize(
    ("header", "line", "classes"),
    [
        ("label,class_name", lambda n: f"{n % 2},{'ab'[n % 2]}", ("0", "1")),
        ("label,x,y", lambda n: f"{'ab'[n % 2]},{n},{3 * n}", ("a", "b")),
        ("MEL,NV,sex", lambda n: f"{n % 2},{1 - n % 2},{'fm'[n // 4]}", ("MEL", "NV")),
        ("male,female,biopsy", lambda n: f"{n % 2},{1 - n % 2},{'ab'[n // 4]}", None),
    ],
)
def test_only_a_real_rival_puts_the_label_in_doubt(header, line, classes, tmp_path):
    path = table(tmp_path, f"path,{header}", lambda n: f"{n}.png,{line(n)}")
    if classes:
        assert zk.load_dataset(path).class_names == classes
    else:
        with pytest.raises(zk.InputError, match="biopsy"):
            zk.load_dataset(path)


@pytest.mark.parametrize(
    "joined", ["Edema; Mass", "Edema, Mass", "Mass + Edema", "Edema/Mass", "['Edema', 'Mass']"]
)
def test_findings_under_mixed_separators(joined, tmp_path):
    cells = ["Edema|Mass", "Edema", "Mass", joined]
    path = table(tmp_path, "path,label", lambda n: f'{n}.png,"{cells[n % 4]}"')
    data = zk.load_dataset(path, task="multilabel" if set(joined) & set("+/") else None)
    assert (data.class_names, data.train.labels[3].tolist()) == (("Edema", "Mass"), [1, 1])


def test_a_label_that_may_be_one_finding_or_two_is_asked_about(tmp_path):
    cells = ["Edema|Mass", "Edema", "Mass", "Mass, left"]
    path = table(tmp_path, "path,label", lambda n: f'{n}.png,"{cells[n % 4]}"')
    with pytest.raises(zk.InputError, match="one finding or several"):
        zk.load_dataset(path)
    assert "Mass, left" in zk.load_dataset(path, rename_label="Mass, left=Mass, left").class_names


def test_ids_with_decimals_stay_apart(tmp_path):
    ids = ["1.1", "1.10", "1.100", "2", "2.0", "02"]
    path = table(tmp_path, "path,label,patient", lambda n: f"{n}.png,{'ab'[n > 2]},{ids[n]}", 6)
    assert len(set(zk.load_dataset(path).train.groups)) == 4
    assert zk.load_dataset(path, case_by="patient").train.names() == ids[:4]


def test_details_keep_a_tables_other_columns(tmp_path):
    path = table(tmp_path, "age,path,label,note", lambda n: f"0{n},{n}.png,{'ab'[n % 2]},=1+{n}")
    fitted(path).save(tmp_path / "m.keras")
    assert run("predict", tmp_path / "m.keras", path, "--details", "--out", tmp_path / "p.csv") == 0
    last = read_csv(tmp_path / "p.csv")[-1]
    assert list(last) == ["path", "label", "a", "b", "unfamiliar", "age", "_label", "note"]
    assert list(last.values())[-3:] == ["07", "b", "'=1+7"]


def deep(root, classes):
    for n in range(4 * classes):
        values = 2 * texture(n, 16).astype("uint16") + 500 + 900 * (n % classes)
        write(root, f"{n % classes}/{n}.png", values)
    return root


def test_a_split_keeps_its_window_its_task_and_its_names(tmp_path):
    data = zk.load_dataset(deep(tmp_path, 3), task="ordinal")
    network = zk.zach_vit_plus((8, 8, 1), 3, stem_units=[4])
    setup = zk.prepare(network, data.train.in_memory(), class_names=data.class_names)
    for names in (
        zk.class_names_of(zk.fit(data.train, data.class_names, "logreg").model),
        zk.class_names_of(fitted(data.train.take(range(12)))),
        setup.signature.layer(),
    ):
        assert (names.task, names.names) == ("ordinal", data.class_names)
        assert names.details["decoding"]["window"] == data.decoding["window"]
    at_its_size = zk.load_dataset(tmp_path, 8).train.images[:]
    np.testing.assert_array_equal(setup.batches.images[:], at_its_size)


def test_loaded_data_is_read_again_by_the_models_rule(tmp_path):
    model, new = fitted(deep(tmp_path / "all", 3)), deep(tmp_path / "new", 3)
    for file in new.glob("0/*"):
        file.unlink()
    expected, data = load_for_model(signature_of(model), new).train.images[:], zk.load_dataset(new)
    assert not np.array_equal(data.train.images[:], expected)
    for source in (data, data.train):
        tested = zk.evaluate(model, source)
        np.testing.assert_array_equal(tested.split.images[:], expected)
        assert tested.split.labels.tolist() == [1] * 4 + [2] * 4
    unlabelled = load_inputs(data.train, signature_of(model).decoding, Reading())
    np.testing.assert_array_equal(unlabelled.images[:], expected)


def test_findings_in_a_frame_go_by_their_headers():
    images, labels = striped(4)
    frame = pd.DataFrame({"Mass": labels == 0, "Edema": labels < 2}).astype(int)
    model, turned = fitted((images, frame)), frame[["Edema", "Mass"]]
    assert zk.class_names_of(model).names == ("Mass", "Edema")
    for data in (
        (images, turned),
        zk.Split(images, turned),
        {"train": (images, frame), "test": (images, turned)},
    ):
        np.testing.assert_array_equal(zk.evaluate(model, data).split.labels, frame)
    with pytest.raises(zk.InputError, match="No class of the data"):
        zk.evaluate(model, (images, frame.set_axis(["A", "B"], axis=1)))


@pytest.mark.parametrize("views", [1, 2, 3])
def test_cases_of_a_few_grey_views(views, random):
    cases = list(random.randint(1, 255, (6, views, 8, 8), "uint8"))
    data = zk.load_dataset((cases, np.arange(6) % 2), input="case")
    np.testing.assert_array_equal(data.train.images[:][..., 0], cases)


def test_the_estimator_takes_unknown_findings():
    images, labels = striped(4)
    truth = np.c_[labels == 0, labels < 2].astype(int)
    given = np.where(np.eye(12, 2), -1, truth)
    estimator = zk.ImageClassifier("logreg").fit(images, given)
    np.testing.assert_array_equal(estimator.predict(images), truth)


def test_measurements_as_labels_get_a_short_error(tmp_path):
    path = table(tmp_path, "path,label", lambda n: f"{n}.png,{100 + 3 * n}", 40)
    with pytest.raises(zk.InputError, match="look like measurements") as error:
        zk.train(path, tmp_path / "run")
    assert len(str(error.value)) < 300
