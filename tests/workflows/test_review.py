"""`review`: its two lists, and its page in a real browser."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, read_csv, run
from PIL import Image

import zach_keras as zk
from zach_keras.files import read_csv as read_table
from zach_keras.workflows.train_round import earlier_run, next_round

NAMES = np.array(['=1+1, "é"', "</script><img src=x onerror=x()>"])
WRONG = [3, 10, 17, 24]


def planned(data, after=None):
    """The protocol that `train` would follow."""
    config = zk.TrainConfig(data, "nowhere", after=after)
    return next_round(config, zk.load_dataset(data), earlier_run(config)[0]).protocol


def files_of(split):
    return {item.key[0] for row in split.listed_items for item in row}


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    """Noisy images that are dark or bright, and in the second half anywhere between."""
    folder, random = tmp_path_factory.mktemp("images"), np.random.RandomState(0)
    levels = np.r_[np.arange(60) % 2 * 80, random.uniform(0, 80, 40)]
    paths = [str(folder / f"{row:03}.png") for row in range(100)]
    for path, level in zip(paths, levels, strict=True):
        Image.fromarray((random.randint(40, 120, (24, 24)) + level).astype("uint8")).save(path)
    return pd.DataFrame({"path": paths, "level": levels})


@pytest.fixture(scope="module")
def project(table, tmp_path_factory):
    """A run with four wrong labels, 20 blank ones, and a folder of 20 images and three duds."""
    folder = tmp_path_factory.mktemp("project")
    labels = NAMES[(np.arange(80) + np.isin(np.arange(80), WRONG)) % 2]
    rows = pd.DataFrame(
        {"path": table.path[:80], "label": np.where(np.arange(80) < 60, labels, "")}
    )
    rows.assign(patient=[f"p{row % 60}" for row in range(80)]).to_csv(folder / "t.csv", index=False)
    (folder / "more").mkdir()
    for path in table.path[80:]:
        shutil.copy(path, folder / "more")
    Image.open(table.path[5]).save(folder / "more/copy.jpg", quality=98)
    shutil.copy(table.path[80], folder / "more/twin.png")
    (folder / "more/broken.png").write_bytes(b"no image")
    zk.train(folder / "t.csv", folder / "run", model="logreg")
    assert run("review", folder / "run", folder / "more", "--out", folder / "review") == 0
    return folder


def test_the_lists_hold_the_wrong_labels_and_the_smallest_margins(project, table):
    listed = zk.review(project / "run", project / "more")
    assert set(listed.suspects[:4]) == set(table.path[WRONG])
    tested = {row["patient"] for row in read_csv(project / "run/predictions.csv")}
    blank = [table.path[row] for row in range(60, 80) if f"p{row % 60}" not in tested]
    more = [str(project / "more" / Path(path).name) for path in table.path[80:]]
    queue = read_table(project / "review/next.csv")
    assert len(blank) < 20 and set(queue.path) == {*blank, *more}
    assert list(queue.columns[:2]) == ["path", "label"] and queue.path.tolist() == listed.next
    answers = zk.predict(project / "run", listed.next)
    odds = answers.task.weighted(answers.probabilities)
    assert (np.diff(np.abs(odds[:, 0] - odds[:, 1])) > -1e-5).all()


def test_labels_typed_into_the_users_own_table_are_not_tested_on(project):
    new = read_table(project / "review/next.csv")[["path", "patient"]].assign(label=NAMES[0])
    old = read_table(project / "t.csv").query("label != ''")
    protocol = planned(pd.concat([old, new]), project / "run")
    tested = {row["path"] for row in read_csv(project / "run/predictions.csv")}
    assert files_of(protocol.tested) == tested
    assert set(new.path) <= files_of(protocol.folds[0].train)


def saved(tab, folder):
    with tab.expect_download() as download:
        tab.click("#save")
    assert download.value.suggested_filename == "manifest.csv"
    download.value.save_as(path := folder / "downloads/manifest.csv")
    return path


def test_a_person_labels_by_mouse_and_key_and_train_takes_the_file(project, table, tab, tmp_path):
    requests = []
    tab.on("request", lambda request: requests.append(request.url.partition(":")[0]))
    tab.goto((project / "review/review.html").as_uri())
    names, queue = sorted(NAMES), read_table(project / "review/next.csv").path
    suspect = next(p for p in table.path if p.endswith(tab.inner_text(".selected .name")))
    truth = NAMES[int(Path(suspect).stem) % 2]
    assert not tab.locator(".answer").count()
    tab.keyboard.press("m")
    assert tab.inner_text(".answer").startswith(f"Model: {truth}")
    tab.locator("#editor button").nth(names.index(truth)).click()
    tab.locator("#next img").first.click()
    assert tab.locator("#enlarged img").bounding_box()["height"] > 300
    for key in ("1", "2", "1", "u", "Escape"):
        tab.keyboard.press(key)
    assert tab.is_hidden("#enlarged")
    tab.reload()
    assert (
        tab.inner_text("#progress") == "1 corrected, 2 new" and not tab.locator(".answer").count()
    )
    tab.click("#undo")
    tab.keyboard.press("1")
    path = saved(tab, tmp_path)
    assert set(requests) <= {"file", "data"} and '"\'=1+1, ""é"""' in path.read_text("utf-8")

    labels = read_table(path).set_index("path").label
    expected = read_table(project / "t.csv").set_index("path").label.to_dict()
    expected |= {suspect: truth, queue[0]: names[0], queue[1]: names[0]}
    assert labels[labels != ""].to_dict() == {k: v for k, v in expected.items() if v}
    assert set(queue) <= set(labels.index) and zk.load_dataset(path).class_names == tuple(names)
    tested = {row["path"] for row in read_csv(project / "run/predictions.csv")}
    for protocol in (planned(path), planned(path, project / "run")):
        assert files_of(protocol.tested) == tested
        assert set(queue[:2]) <= files_of(protocol.folds[0].train)


TYPED = [*"1,5", "Enter", "Control+a", *"-2.5", "Enter"]  # The comma is refused.
CASES = {
    "grades": (["low", "mid", "high"], {"class_order": "low,mid,high"}, ["3"], "high"),
    "findings": (["a", "a|b", "No Finding"], {}, ["2", "1", "2", "Enter"], "a"),
    "numbers": ([1.5, 2.5, 4], {"task": "regression"}, TYPED, "-2.5"),
    "cases": (["a", "b", "b"], {"case_by": "study", "folds": 2}, ["2"], "b"),
    "volumes": (["a", "b", "b"], {}, ["1"], "a"),
}


@pytest.mark.parametrize("case", CASES)
def test_each_kind_of_label_and_input_goes_round_the_loop(case, table, tab, tmp_path):
    labels, keywords, keys, expected = CASES[case]
    rows = table[["path"]].assign(label=[labels[row // 2 % 3] for row in range(100)])
    rows = rows.assign(study=[f"s{row // 2}" for row in range(100)]) if case == "cases" else rows
    if case == "volumes":
        nibabel = pytest.importorskip("nibabel")
        rows = rows[50:70].assign(path=[str(tmp_path / f"{row}.nii") for row in range(20)])
        for row, path in enumerate(rows.path):
            voxels = np.random.RandomState(row).randint(0, 255, (8, 8, 8), "uint8")
            nibabel.save(nibabel.Nifti1Image(voxels, np.eye(4)), path)
    rows = rows.assign(label=rows.label.astype(str).where(rows.index < 64, ""))
    first = zk.train(rows, tmp_path / "run", model="logreg", **keywords).assessment
    listed = zk.review(tmp_path / "run", out=tmp_path)
    tab.goto((tmp_path / "review.html").as_uri())
    assert tab.locator("#next .card").count() == len(listed.next) > 0
    tab.click("nav a[data-list=next]")
    for key in keys:
        tab.keyboard.press(key)
    path = saved(tab, tmp_path)
    new = read_table(path).query("chosen_by == 'model'")
    assert new.label.tolist() == [expected] * (1 + (case == "cases"))
    assert new.path.iloc[0] == read_table(tmp_path / "next.csv").path[0]
    protocol, before = planned(path, tmp_path / "run"), first.split
    assert (protocol.tested.task, protocol.tested.class_names) == (before.task, before.class_names)
    assert protocol.tested.kind is before.kind and files_of(protocol.tested) == files_of(before)
    assert files_of(protocol.folds[-1].train) == files_of(first.training.train) | set(new.path)


def test_an_edited_list_is_not_replaced_and_a_wrong_folder_is_refused(project, tmp_path, capsys):
    (tmp_path / "next.csv").write_text("path,label\na.png,typed by a user\n")
    assert run("review", project / "run", "--out", tmp_path) == 2
    assert run("review", project / "more", "--out", tmp_path / "other") == 2
    errors = capsys.readouterr().err
    assert "has been edited" in errors and "not a folder that train has finished" in errors


def test_a_run_of_an_earlier_release_is_read_by_its_arguments(tmp_path, monkeypatch):
    for name in ("train", "train-images"):
        shutil.copytree(ROOT / "tests/formats/3" / name, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    Image.fromarray(np.random.RandomState(0).randint(0, 255, (12, 12, 3), "uint8")).save("new.png")
    assert zk.review("train", ["train-images", "new.png"], "review").next == ["new.png"]


def test_regions_and_covariates_are_reviewed_after_the_project_has_moved(table, tmp_path):
    (old := tmp_path / "old").mkdir()
    for name, columns in (("left", slice(2, 11)), ("right", slice(13, 22))):
        mask = np.zeros((24, 24), "uint8")
        mask[4:20, columns] = 255
        Image.fromarray(mask).save(old / f"{name}.png")
    rows = [
        (Path(shutil.copy(path, old)).name, f"{side}.png", "ab"[row % 2] * (row < 30), 40 + row)
        for row, path in enumerate(table.path[:34])
        for side in ("left", "right")
    ]
    pd.DataFrame(rows, columns=["path", "roi", "label", "age"]).to_csv(old / "t.csv", index=False)
    zk.train(old / "t.csv", old / "run", model="logreg", mask_column="roi", covariates="age")
    new = old.rename(tmp_path / "new")
    with pytest.raises(zk.InputError, match="image_root"):
        zk.review(new / "run")
    zk.review(new / "run", out=tmp_path, image_root=new)
    queue = read_table(tmp_path / "next.csv")
    assert set(zip(queue.path, queue["mask"], queue.age, strict=True)) == {
        (str(new / path), str(new / mask), str(age)) for path, mask, _, age in rows[60:]
    }
