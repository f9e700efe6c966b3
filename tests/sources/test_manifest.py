"""`manifest.csv` goes back in with the same result, and blank labels are the unlabelled pool."""

import os

import numpy as np
import pandas as pd
import pytest
from image_builders import fill, said, sizes, table, texture, write, write_dicom
from scans import write_dicom as write_slice
from scans import write_nifti

import zach_keras as zk
from zach_keras.data.unlabelled import load_inputs
from zach_keras.sources.manifest_file import manifest_table, write_manifest
from zach_keras.sources.reading import Reading
from zach_keras.workflows.train_plan import plan_run


def rows(header, line, count=8, **options):
    return lambda root: (table(root, header, lambda n: f"{n}.png,{line(n)}", count), options)


def folders(names, **options):
    return lambda root: (fill(root, names, 2), options)


def regions(root):
    for n in range(2):
        write(root, f"roi{n}.png", np.pad(np.full((8, 8), 255, "uint8"), (4 + 8 * n, 20 - 8 * n)))
    path = table(root, "path,roi,label", lambda n: f"{n // 2}.png,roi{n % 2}.png,{'ab'[n % 2]}")
    return path, {"mask_column": "roi"}


def both_eyes(root):
    path = table(root, "L,R,label", lambda n: f"{n}.png,{n + 4}.png,{n % 2}")
    path.write_text("\n".join(path.read_text().splitlines()[:5]))
    return path, {"path_column": "L,R"}


def sequences(root):
    for n, name in np.ndindex(4, 2):
        voxels = np.random.RandomState(2 * n + name).randint(0, 900, (6, 6, 6), "int16")
        write_nifti(root / "ab"[n % 2] / f"s{n}_t{name + 1}.nii", voxels)
    return root, {}


def series(root):
    for n, z in np.ndindex(4, 3):
        (folder := root / "ab"[n % 2] / f"scan{n}").mkdir(parents=True, exist_ok=True)
        place = {"ImagePositionPatient": [0, 0, z], "ImageOrientationPatient": [1, 0, 0, 0, 1, 0]}
        write_slice(folder / f"{z}.dcm", texture(3 * n + z, 8), PixelSpacing=[1, 1], **place)
    return root, {}


def dicom_without_patients(root):
    for n in range(4):
        write_dicom(root / "ab"[n % 2] / f"{n}.dcm", texture(n).astype("uint16"), PatientID=f"{n}")
    return root, {"group_by": "none", "intensity": "per-image"}


FINDINGS = ["1,0,0", "0,,1", "0,0,0", "1,1,", ",,"]
SOURCES = {
    "folders": folders("x y"),
    "splits and patients": folders("train/x/p1 train/y/p2 test/x/p3 test/y/p4"),
    "awkward names": folders("=1+1 a;b a b [3] e\u0301 " + os.fsdecode(b"b\xe9nin")),
    "cases": folders("x/v1 x/v2 y/v1 y/v2", case_by="folder", layout="class/*"),
    "renamed": rows("path,dx,label", lambda n: f"{'abcd'[n % 4]},{n % 2}", label_column="dx",
                    rename_label="c=a", ignore_label="d"),
    "grades": rows("path,grade", lambda n: ("bad", "fine", "worse")[n % 3],
                   class_order="fine,bad,worse"),
    "findings": rows('path,Mass,"Edema, left",none', lambda n: FINDINGS[n % 5], 10),
    "counts": rows("path,size (mm)", lambda n: 3 * n, task="regression"),
    "chosen patient": rows("path,label,patient_id,family", lambda n: f"{n % 2},{n},{n // 2}",
                           group_by="family"),
    "unused columns": rows("path,label,split,mask,visit", lambda n: f"{n // 4},test,x,{n // 2}",
                           split_column="none", case_by="visit"),
    "pool": rows("path,label,patient", lambda n: f"{('a', 'b', '')[n % 3]},{'P1' * (n < 2)}P{n}"),
    **{f.__name__: f for f in (regions, both_eyes, sequences, series, dicom_without_patients)},
}  # fmt: skip


@pytest.mark.parametrize("source", SOURCES)
def test_a_manifest_gives_the_same_data_from_anywhere(source, tmp_path, monkeypatch):
    (tmp_path / "data").mkdir()
    path, options = SOURCES[source](tmp_path / "data")
    monkeypatch.chdir(tmp_path)
    first = zk.load_dataset(path.relative_to(tmp_path), **options)
    write_manifest(tmp_path / "out/manifest.csv", first.manifest)
    written = manifest_table(first.manifest)
    monkeypatch.chdir(tmp_path / "out")
    again = zk.load_dataset("manifest.csv")
    assert (again.task, again.class_names) == (first.task, first.class_names)
    assert (again.checksum, again.decoding) == (first.checksum, first.decoding)
    assert again.reading.get("label_unit") == first.reading.get("label_unit")
    assert again.train.patients.tolist() == first.train.patients.tolist()
    rewritten = manifest_table(again.manifest)
    assert list(written)[:4] == ["path", "label", "patient", "split"]
    assert list(rewritten) == list(written) and rewritten.iloc[:, :4].equals(written.iloc[:, :4])


def test_a_corrected_manifest_is_obeyed_and_never_overwritten(tmp_path):
    zk.inspect(fill(tmp_path / "data", "x y"), tmp_path)
    frame = pd.read_csv(path := tmp_path / "manifest.csv", dtype=str, keep_default_na=False)
    assert list(frame) == ["path", "label", "patient", "split"]
    frame["label"], frame["patient"] = ["y", "x", "x", "y", "", "y"], list("ppqrst")
    frame["split"] = ["test", "", "train", "train", "", ""]
    frame.to_csv(path, index=False)
    found = zk.inspect(path, tmp_path)
    assert (found.dataset.test.labels.tolist(), found.dataset.train.labels.tolist()) == (
        [1, 0],
        [0, 1, 1],
    )
    assert found.unlabelled == 1 and "Unlabelled:    1" in str(found)
    assert path.read_text() == frame.to_csv(index=False)


def test_each_role_says_where_it_came_from(tmp_path):
    path = table(tmp_path, "path,dx,nr", lambda n: f"{n}.png,{n % 2},{n}")
    origins = zk.inspect(path, label_column="dx", stored={"group_by": "nr"}).as_dict()["origins"]
    roles = ("path column", "label column", "patient key")
    assert [origins[role] for role in roles] == ["guessed", "given", "stored"]


def test_the_pool_is_not_decoded_until_it_is_asked_for(tmp_path):
    path = table(tmp_path, "path,label", lambda n: f"scans/{n}.png,{('a', 'b', '', '')[n % 4]}")
    (tmp_path / "scans/7.png").write_text("broken")
    data = zk.load_dataset(path)
    assert data.train.names() == [f"scans/{n}.png" for n in (0, 1, 4, 5)]
    pool = load_inputs(data.manifest.unlabelled(), data.read_by, Reading(skip_bad=True))
    assert pool.names == [str(tmp_path / f"scans/{n}.png") for n in (2, 3, 6)]


@pytest.mark.parametrize(
    ("cells", "options", "labelled"),
    [
        (["1,0", "0,1", "1,1", ","], {}, 6),  # The table writes 0, so a blank row was not read.
        (["1,", ",1", "1,1", ","], {}, 8),  # It never does, so a blank row has no finding.
        (["1,0", "0,1", "1,0", ","], {}, 6),
        (["x,", ",x", "x,", ","], {"task": "multiclass"}, 6),
        (["x,", ",x", "x,", ","], {}, None),
    ],
)
def test_a_blank_row_among_columns_of_findings(cells, options, labelled, tmp_path):
    path = table(tmp_path, "path,Mass,Edema", lambda n: f"{n}.png,{cells[n % 4]}")
    if labelled is None:
        with pytest.raises(zk.InputError, match=r"no finding.*unlabelled"):
            zk.load_dataset(path)
    else:
        assert sizes(zk.load_dataset(path, **options)) == {"train": labelled}


def test_each_region_is_an_item_and_those_of_one_file_are_a_group(tmp_path):
    path, options = regions(tmp_path)
    train = zk.load_dataset(path, **options).train
    assert train.labels.tolist() == [0, 1] * 4 and not train.has_patients
    assert pd.factorize(train.groups)[0].tolist() == [0, 0, 1, 1, 2, 2, 3, 3]
    model = zk.fit(train, model="logreg").model
    zk.predict(model, path).write_csv(tmp_path / "out.csv")
    assert [mask[-8:] for mask in pd.read_csv(tmp_path / "out.csv")["mask"]] == [
        "roi0.png",
        "roi1.png",
    ] * 4
    with pytest.raises(zk.InputError, match="mask_column='roi'"):
        zk.load_dataset(path)


def test_given_splits_that_share_a_file_are_warned_of(tmp_path):
    path, options = regions(tmp_path)
    pd.read_csv(path).assign(split=["train", "test"] * 4).to_csv(path, index=False)
    assert "share 4 files of 4" in said(zk.inspect(path, **options))


@pytest.mark.parametrize(
    "cell", ["/data/upload/3/1a2b3c4d-my_scan_{}.png", "/data/local-files/?d=3/my%20scan%20{}.png"]
)
def test_label_studio_names(cell, tmp_path):
    files = [str(write(tmp_path, f"3/my scan {n}.png")) for n in range(4)]
    frame = pd.DataFrame({"image": map(cell.format, range(4)), "choice": list("abab"), "id": 7})
    assert [f.path for f in zk.load_dataset(frame, image_root=tmp_path).train.files] == files


def test_a_manifest_as_spreadsheets_and_r_save_it(tmp_path):
    path, options = SOURCES["grades"](tmp_path)
    clean = zk.load_dataset(path, **options)
    frame = manifest_table(clean.manifest).assign(split="NA")
    frame.loc[len(frame), "path"] = "Total"
    frame.rename(columns=lambda header: header.replace("_", " ").title()).to_csv(path, sep=";")
    saved = zk.load_dataset(path)
    assert (saved.checksum, saved.class_names) == (clean.checksum, ("fine", "bad", "worse"))
    assert not saved.manifest.count_unlabelled() and "no such file" in said(saved)


def deep(n):
    return (n + 8) * texture(n, 12).astype("uint16")


@pytest.mark.parametrize(
    ("folds", "image"), [(None, deep), (3, deep), (None, lambda n: texture(n, 8 + 2 * n))]
)
def test_a_runs_manifest_trains_the_same_run_again(folds, image, tmp_path):
    """The window and the size were chosen from all the images, before the split was drawn."""
    for n in range(18):
        write(tmp_path, f"data/{'ab'[n % 2]}/{n}.png", image(n))
    first = zk.train(tmp_path / "data", tmp_path / "first", model="logreg", folds=folds)
    again = zk.train(
        first.out / "manifest.csv", tmp_path / "again", model="logreg", folds=folds, seed=1
    )
    tested = [str(tmp_path / "data" / name) for name in first.assessment.split.names()]
    assert again.assessment.split.names() == tested
    np.testing.assert_array_equal(
        again.assessment.split.images[:], first.assessment.split.images[:]
    )
    np.testing.assert_array_equal(again.assessment.folds, first.assessment.folds)


def test_blank_rows_are_trained_on_when_asked_but_never_those_of_a_tested_patient(tmp_path):
    def line(n):
        return (
            f"{n}.png,{'ab'[n % 2] * (n < 8)},P{n % 10},{('train', 'test', '')[(n > 5) + (n > 7)]}"
        )

    path = table(tmp_path, "path,label,patient,split", line, 18)
    config = zk.TrainConfig.of(path, tmp_path, unlabelled=True)
    pool = plan_run(config, zk.Runtime()).pool
    assert pool.split.names() == [str(tmp_path / f"scans/{n}.png") for n in range(8, 16)]
