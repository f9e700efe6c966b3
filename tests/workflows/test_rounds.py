"""A run that follows another keeps its split. Most tests plan their runs, and train nothing."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, parse, read_csv, run
from PIL import Image

import zach_keras as zk
from zach_keras.runs.ledger import OFFERED_FILE, SPLITS_FILE, Ledger
from zach_keras.workflows.train_round import earlier_run, next_round


def write_images(folder, seed):
    """A table of 160 images in two classes, of 80 patients."""
    random, rows = np.random.RandomState(seed), []
    for number in range(160):
        coarse = random.randint(0, 200, (12, 12), "uint8") + np.uint8(50 * (number // 2 % 2))
        Image.fromarray(coarse).resize((24, 24)).save(path := folder / f"{number:03}.png")
        rows.append((str(path), "ab"[number // 2 % 2], f"p{number // 2}"))
    return pd.DataFrame(rows, columns=["path", "label", "patient"])


@pytest.fixture(scope="module")
def every(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"), 0)


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Planned:
    """A run that is planned, with as much of its folder as the next round reads."""

    def __init__(self, table, out, size=None, **keywords):
        config = zk.TrainConfig.of(table, out, **keywords)
        dataset = zk.load_dataset(table, size, **config.load_options)
        self.round = this = next_round(config, dataset, earlier_run(config)[0])
        self.protocol, self.notes = this.protocol, {n.code: n for n in this.protocol.notes}
        this.ledger.write(f"{out}/{SPLITS_FILE}")
        if this.offered:
            this.offered.write(f"{out}/{OFFERED_FILE}")
        settings = {name: getattr(this.config, name) for name in ("folds", "site", "test_share")}
        record = {"format_version": 3, "full_recipe": {}, "settings": settings}
        record |= {"class_names": dataset.class_names, "data": {"splits": this.inspection.splits}}
        with open(f"{out}/run.json", "w") as file:
            json.dump(record, file)
        self.tested, self.trained = numbers(self.protocol.tested), numbers(self.fits[-1].train)
        self.folds = [numbers(self.protocol.tested.take(fit.rows)) for fit in self.fits]
        for fit in self.fits:
            assert not (set(fit.train.patients) & set(self.protocol.tested.patients[fit.rows])) - {
                ""
            }

    @property
    def fits(self):
        return self.protocol.folds


def numbers(split):
    return {int(name.rpartition(".")[0][-3:]) for name in split.names()}


def offer(table, run):
    Ledger.of([zk.load_dataset(table).train]).write(f"{run}/{OFFERED_FILE}")


def relabelled(table, rows):
    return table.assign(label=table.label.where(~table.index.isin(rows), table.label.map(SWAP)))


SWAP = {"a": "b", "b": "a"}


@pytest.mark.parametrize("how", [{"out": "two", "after": "one"}, {"out": "one", "seed": 5}])
def test_new_patients_are_spread_and_corrected_test_labels_are_counted(every, how):
    first = Planned(every[:100], "one")
    changed = [*sorted(first.tested)[:3], *sorted(first.trained)[:9]]
    second = Planned(relabelled(every, changed).sample(frac=1, random_state=0), **how)
    assert second.tested & set(range(100)) == first.tested and 28 <= len(second.tested) <= 36
    note = second.notes["test_labels_corrected"]
    assert note.summary.startswith("3 test labels") and len(note.items) == 3
    # The count is since the first round, and a label that is changed back leaves it.
    third = Planned(relabelled(every, changed[1:]), "three", after=how["out"])
    assert third.tested == second.tested and len(third.notes["test_labels_corrected"].items) == 2


def test_folds_and_the_test_share_are_inherited(every):
    first, second = Planned(every[:100], "one", folds=4), Planned(every, "two", after="one")
    assert [fold & set(range(100)) for fold in second.folds] == first.folds
    assert all(36 <= len(fold) <= 44 for fold in second.folds[:4])
    Planned(every[:100], "half", test_share=0.5)
    assert 76 <= len(Planned(every, "more", after="half").tested) <= 84


def test_a_new_image_follows_its_patient_and_a_copy_its_original(every, tmp_path):
    first = Planned(every[:100:2], "one")
    second = Planned(every[:100], "two", after="one", group_by="patient")
    assert second.tested == first.tested | {number + 1 for number in first.tested}
    copies = every[:100].assign(path=[str(tmp_path / f"{500 + n}.jpg") for n in range(100)])
    for source, target in zip(every.path, copies.path, strict=False):
        Image.open(source).save(target, quality=95)
    both = pd.concat([every[:100], copies.assign(patient="other" + copies.patient)])
    third = Planned(both, "three", after="two")
    assert third.tested == second.tested | {500 + number for number in second.tested}


def test_images_are_known_after_a_move_a_new_name_another_format_and_another_size(every, tmp_path):
    first = Planned(every[:100].drop(columns="patient"), "one")
    moved = every.assign(path=[str(tmp_path / f"new-{n:03}.jpg") for n in range(160)])
    for source, target in zip(every.path, moved.path, strict=True):
        Image.open(source).save(target, quality=95)
    shutil.move("one", "elsewhere")
    second = Planned(moved.drop(columns="patient"), "elsewhere", size=32)
    assert second.tested & set(range(100)) == first.tested


def test_a_test_image_that_is_removed_is_reported_and_returns_to_the_test(every):
    first = Planned(every.drop(columns="patient"), "one")
    rest = every.drop(columns="patient", index=sorted(first.tested)[:4])
    assert len(Planned(rest, "one").notes["test_images_removed"].items) == 4
    third = Planned(every.drop(columns="patient"), "one")
    assert third.tested == first.tested and "test_images_removed" not in third.notes


@pytest.mark.parametrize("by", ["column", "record"])
@pytest.mark.parametrize("how", [{}, {"folds": 3}, {"site": "clinic"}])
def test_chosen_images_are_never_tested(every, by, how):
    every = every.assign(clinic=np.where(every.index % 8 < 4, "east", "west"))
    first = Planned(every[:100:2], "one", **how)
    hard = {*range(1, 100, 2), *range(100, 130)}
    if by == "record":
        offer(every.iloc[sorted(hard)], "one")
        Planned(every[:100:2], "one", **how)  # The record outlives a run that replaces this one.
    else:
        every["chosen_by"] = np.where(every.index.isin(hard), "model", "")
    second = Planned(every, "two", after="one")
    assert first.tested < second.tested and not hard & second.tested
    left_out = set() if how else {number + 1 for number in first.tested}
    assert hard - second.trained == left_out
    assert ("chosen_of_tested_patients" in second.notes) == bool(left_out)
    # The mark outlives the column, and a new way of testing.
    plain = every.drop(columns="chosen_by", errors="ignore")
    third = Planned(plain, "three", after="two", folds=5)
    assert third.tested == set(range(160)) - hard and "split_drawn_anew" in third.notes


def test_other_data_with_the_same_names_and_ids_gets_a_fresh_split(every, tmp_path):
    other = write_images(tmp_path, 1)
    Planned(every, "one", seed=3)
    replacing, fresh = Planned(other, "one"), Planned(other, "fresh")
    assert replacing.tested == fresh.tested and list(replacing.notes) == list(fresh.notes)
    with pytest.raises(zk.InputError, match="shares no image and no patient"):
        Planned(every.assign(patient="x" + every.patient), "two", after="one")
    with pytest.raises(zk.InputError, match="not a folder that train has finished"):
        Planned(every, "two", after="nowhere")


def test_another_question_or_a_renamed_class_corrects_nothing(every):
    first = Planned(every, "one")
    renamed = Planned(every.replace({"a": "c"}), "one")
    assert renamed.tested == first.tested and "test_labels_corrected" not in renamed.notes
    asked_anew = Planned(every.assign(label=list("xyzz") * 40), "one")
    assert not {"split_kept", "test_labels_corrected"} & set(asked_anew.notes)


def test_a_changed_split_column_is_a_question_with_after_and_wins_without(every):
    Planned(every, "one")
    table = every.assign(split=np.where(every.index < 40, "test", "train"))
    with pytest.raises(zk.InputError, match="own split moves"):
        Planned(table, "two", after="one")
    replacing = Planned(table, "one")
    assert replacing.tested == set(range(40)) and "split_changed" in replacing.notes


def test_a_repeated_split_still_keeps_a_corrected_patient_whole(every):
    first = Planned(every, "one")
    table = every.assign(split=np.where(every.index.isin(first.tested), "test", "train"))
    table.loc[stray := min(first.trained), "patient"] = table.patient[min(first.tested)]
    second = Planned(table, "two", after="one")
    assert second.tested == first.tested | {stray} and "moved_with_twin" in second.notes


@pytest.mark.parametrize("version", [2, 3])
def test_a_run_of_an_earlier_release_keeps_its_test_images(version):
    folder = ROOT / f"tests/formats/{version}/train"
    before = read_csv(folder / "predictions.csv")
    config = zk.TrainConfig(None, "two", after=folder, seed=9)
    after = next_round(config, zk.load_dataset(f"{folder}-images"), earlier_run(config)[0]).protocol
    for number, fit in enumerate(after.folds, 1):
        expected = {row["path"] for row in before if int(row["fold"] or 1) == number}
        assert set(after.tested.take(fit.rows).names()) == expected


def test_the_command_states_corrections_in_the_report(every, tmp_path):
    every[:100].to_csv("first.csv", index=False)
    assert run("train", "first.csv", "--out", "one", "--model", "logreg") == 0
    tested = {row["path"] for row in read_csv("one/predictions.csv")}
    relabelled(every, every.index[every.path.isin(tested)][:2]).to_csv("second.csv", index=False)
    assert run("train", "second.csv", "--out", "two", "--after", "one", "--model", "logreg") == 0
    again = {row["path"] for row in read_csv("two/predictions.csv")}
    assert again & set(every.path[:100]) == tested
    assert f"2 test labels of {len(again)} were corrected" in parse(tmp_path / "two/report.html")[1]


def test_a_manifest_that_was_edited_in_the_runs_folder_is_followed_and_kept(every, tmp_path):
    blank = every.assign(label=every.label.where(every.index < 100, ""))
    tested = numbers(zk.train(blank, "one", model="logreg").assessment.split)
    table = pd.read_csv("one/manifest.csv", dtype=str).assign(label=every.label)
    assert set(table.index[table.split == "test"]) == tested
    table.to_csv("one/manifest.csv", index=False)
    again = zk.train("one/manifest.csv", "one", model="logreg", overwrite=True).assessment.split
    assert numbers(again) & set(range(100)) == tested and 28 <= len(again) <= 36
    assert pd.read_csv("one/manifest-edited-1.csv", dtype=str).equals(table)
    assert pd.read_csv("one/manifest.csv").split.notna().all()
