import dataclasses
import io
import tarfile
import tracemalloc
import types

import numpy as np
import pytest
import scipy.io
from helpers import striped
from hypothesis import given
from hypothesis import strategies as st

import zach_keras as zk
from benchmarks import natural
from benchmarks.runs.grid import open_data
from zach_keras.data import medmnist
from zach_keras.data.sampling import few_shot_rows
from zach_keras.decoding.pixels import png_bytes
from zach_keras.files import checksum
from zach_keras.inputs.stores import batches

IMAGES, LABELS = striped(4)


def archive(tmp_path, name="data", **arrays):
    arrays = {"train_images": IMAGES, "train_labels": LABELS, **arrays}
    np.savez_compressed(tmp_path / name, **{k: v for k, v in arrays.items() if v is not None})
    return tmp_path / f"{name}.npz"


def test_catalogue_equals_the_official_package(medmnist_module):
    info = medmnist_module("info").INFO
    assert set(medmnist.catalogue()) == set(info) and len(info) == 18
    for name, entry in medmnist.catalogue().items():
        theirs = info[name]
        assert entry.class_names == tuple(theirs["label"].values())
        assert (entry.licence, entry.channels) == (theirs["license"], theirs["n_channels"])
        assert entry.task == theirs["task"]
        for size in (28, 64) if name.endswith("3d") else medmnist.SIZES:
            suffix = "" if size == 28 else f"_{size}"
            assert (entry.md5[size], entry.url(size)) == (
                theirs[f"MD5{suffix}"],
                theirs[f"url{suffix}"],
            )


def test_official_files_are_known_by_checksum(assets):
    by_name = zk.load_dataset("BreastMNIST", data_dir=assets / "data")
    by_path = zk.load_dataset(assets / "data/breastmnist.npz")
    assert by_name.official and by_path.official
    assert by_path.class_names[0] == "malignant"
    assert [len(split) for _, split in by_name.splits()] == [546, 78, 156]
    assert not zk.load_dataset(assets / "data/blood.npz").official


def test_a_wrong_checksum_is_never_official(tmp_path):
    path = archive(tmp_path, "bloodmnist")
    with pytest.raises(zk.InputError, match="not the official"):
        zk.load_dataset("bloodmnist", data_dir=tmp_path)
    dataset = zk.load_dataset(path)
    assert (dataset.name, dataset.official) == ("bloodmnist-unofficial", False)


@pytest.mark.parametrize(
    "arrays",
    [
        {"train_images": IMAGES / 255},
        {"train_images": IMAGES.astype("float32")},
        {"train_images": IMAGES.astype("int64")},
        {"train_images": IMAGES.transpose(0, 3, 1, 2)},
        {"train_images": np.asfortranarray(IMAGES)},
        {"train_labels": np.eye(3)[LABELS]},
        {"train_labels": LABELS[:, None].astype("float32")},
        {"train_labels": np.array(["a", "b", "c"])[LABELS]},
    ],
)
def test_other_layouts_are_read_rightly(arrays, tmp_path):
    train = zk.load_dataset(archive(tmp_path, **arrays)).train
    np.testing.assert_array_equal(train.images, IMAGES)
    np.testing.assert_array_equal(train.images[[7, 2]], IMAGES[[7, 2]])
    np.testing.assert_array_equal(train.labels, LABELS)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"train_labels": None}, "no train_labels"),
        ({"test_labels": LABELS}, "no test_images"),
        ({"train_labels": LABELS[1:]}, "12 train_images but 11"),
        ({"train_labels": LABELS * np.nan}, "train_labels must hold numbers"),
        ({"train_labels": LABELS.astype(object)}, "Python objects"),
        ({"train_images": np.zeros((12, 8, 8, 4), "uint8")}, "neither 1 nor 3"),
        ({"train_images": IMAGES * np.nan}, "NaN"),
        ({"train_images": IMAGES / 128 - 1}, "train_images has pixels from -"),
    ],
)
def test_bad_archives_are_refused_by_name(arrays, message, tmp_path):
    with pytest.raises(zk.InputError, match=message):
        few_shot_rows(zk.load_dataset(archive(tmp_path, **arrays)), 1, 0)


def test_the_benchmark_refuses_a_wrong_name_before_any_download(tmp_path):
    with pytest.raises(zk.InputError, match="mean pathmnist"):
        open_data("pathmnst", None, tmp_path)


@pytest.mark.parametrize("name", medmnist.catalogue())
def test_each_name_loads_with_its_own_task(name, tmp_path, monkeypatch):
    entry, several = medmnist.catalogue()[name], name == "chestmnist"
    count = len(entry.class_names)
    shape = (8, 8, 8) if name.endswith("3d") else (8, 8, 3) if entry.channels == 3 else (8, 8)
    labels = np.eye(count, dtype="uint8") if several else np.arange(count)[:, None]
    archive(tmp_path, name, train_images=np.ones((count, *shape), "uint8"), train_labels=labels)
    monkeypatch.setattr("zach_keras.sources.download.official_file", lambda *_: None)
    found = zk.load_dataset(name, data_dir=tmp_path)
    task = {"chestmnist": "multilabel", "retinamnist": "ordinal"}.get(name, "multiclass")
    assert (found.task, found.class_names, found.official) == (task, entry.class_names, True)
    assert found.kind.name == ("volume" if name.endswith("3d") else "image")


def test_medmnist_objects():
    info = {"task": "multi-class", "label": {"0": "x", "1": "y", "2": "z"}}
    objects = [
        types.SimpleNamespace(
            flag="bloodmnist", split=split, imgs=IMAGES, labels=LABELS[:, None], info=info
        )
        for split in ("train", "test")
    ]
    dataset = zk.load_dataset(objects)
    assert (dataset.class_names, dataset.official, dataset.val) == (("x", "y", "z"), False, None)
    np.testing.assert_array_equal(dataset.test.images, IMAGES)


def test_digits_are_rescaled():
    digits = zk.load_dataset("digits")
    assert (digits.image_shape, digits.train.images.max(), digits.num_classes) == (
        (8, 8, 1),
        255,
        10,
    )


def test_a_large_archive_is_never_unpacked_whole(tmp_path):
    images = np.broadcast_to(
        np.arange(2000, dtype="uint16").astype("uint8")[:, None, None, None], (2000, 224, 224, 3)
    )
    np.savez_compressed(tmp_path / "large", train_images=images, train_labels=np.arange(2000) % 2)
    tracemalloc.start()
    dataset = zk.load_dataset(tmp_path / "large.npz")
    rows = few_shot_rows(dataset, 5, 0)
    np.testing.assert_array_equal(dataset.train.images[rows][:, 0, 0, 0], rows % 256)
    assert sum(map(len, batches(dataset.train.images, 16))) == 2000
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < images.size / 3


@given(st.integers(0, 2**32 - 1), st.integers(1, 3))
def test_sampling_is_seeded_balanced_and_nested(seed, shots):
    dataset = zk.Dataset("d", ("a", "b", "c"), "", zk.Split(IMAGES, LABELS))
    rows = few_shot_rows(dataset, shots, seed)
    assert np.bincount(LABELS[np.unique(rows)]).tolist() == [shots] * 3
    assert set(rows) < set(few_shot_rows(dataset, shots + 1, seed))
    with pytest.raises(zk.InputError, match="class 'a' has 4"):
        few_shot_rows(dataset, 5, seed)


def write_tar(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return path


def load_generated(name, folder, monkeypatch, size=None):
    source = natural.SOURCES[name]
    files = {file: checksum(folder / file) for file in source.files}
    with pytest.raises(zk.InputError, match="not the official file"):
        zk.load_dataset(name, size, folder)
    monkeypatch.setitem(natural.SOURCES, name, dataclasses.replace(source, files=files))
    return zk.load_dataset(name, size, folder)


@pytest.mark.parametrize("name", ["cifar10", "cifar100"])
def test_cifar(name, tmp_path, monkeypatch):
    images, labels = striped(2, side=32)
    columns = [labels] if name == "cifar10" else [labels * 0, labels]
    records = (
        np.c_[(*columns, images.transpose(0, 3, 1, 2).reshape(6, -1))].astype("uint8").tobytes()
    )
    names = ["data_batch_1.bin", "test_batch.bin", "batches.meta.txt"]
    names = names if name == "cifar10" else ["train.bin", "test.bin", "fine_label_names.txt"]
    files = dict(zip([f"top/{n}" for n in names], [records, records, b"a\nb\nc\n\n"], strict=True))
    write_tar(tmp_path / next(iter(natural.SOURCES[name].files)), files)
    dataset = load_generated(name, tmp_path, monkeypatch)
    np.testing.assert_array_equal(dataset.train.images, images)
    assert (dataset.test.labels.tolist(), dataset.class_names) == (labels.tolist(), ("a", "b", "c"))


def test_flowers(tmp_path, monkeypatch):
    photos = {f"jpg/image_{i + 1:05}.jpg": png_bytes(IMAGES[i]) for i in reversed(range(12))}
    write_tar(tmp_path / "102flowers.tgz", photos)
    scipy.io.savemat(tmp_path / "imagelabels.mat", {"labels": LABELS[None] + 1})
    scipy.io.savemat(tmp_path / "setid.mat", {"trnid": [1, 5, 9], "valid": [2], "tstid": [3, 12]})
    dataset = load_generated("flowers102", tmp_path, monkeypatch, 8)
    np.testing.assert_array_equal(dataset.train.images, IMAGES[[0, 4, 8]])
    assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([0, 1, 2], [0, 2])


def test_food(tmp_path, monkeypatch):
    files = {
        f"food-101/images/{k}.jpg": png_bytes(IMAGES[i])
        for i, k in enumerate(["pie/1", "pho/2", "pie/3"])
    }
    lists = {"classes": b"pho\npie\n", "train": b"pho/2\npie/1\n", "test": b"pie/3\n"}
    write_tar(
        tmp_path / "food-101.tar.gz",
        files | {f"food-101/meta/{k}.txt": v for k, v in lists.items()},
    )
    dataset = load_generated("food101", tmp_path, monkeypatch, 8)
    np.testing.assert_array_equal(dataset.train.images, IMAGES[[1, 0]])
    assert dataset.test.labels.tolist() == [1]


def test_an_archive_cannot_write_outside_its_folder(tmp_path):
    with pytest.raises(zk.InputError, match="unsafe member"):
        natural.read_cifar10([write_tar(tmp_path / "bad.tgz", {"../escaped": b"x"})])
