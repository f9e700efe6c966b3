"""`tf.data.Dataset` and `PyDataset` as data."""

import itertools

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import striped, tiny_model, write_folder

import zach_keras as zk
from zach_keras.data import streams

IMAGES, LABELS = striped(8)
NAMES = np.array(["9", "10", "b"])
SLICES = tf.data.Dataset.from_tensor_slices


class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 5

    def __getitem__(self, n):
        return IMAGES[5 * n :][:5] / 255, np.eye(3)[LABELS[5 * n :][:5]]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_folder(tmp_path_factory.mktemp("streams"), IMAGES, NAMES[LABELS])


def from_folder(folder, **options):
    return keras.utils.image_dataset_from_directory(
        folder, image_size=(8, 8), verbose=False, **options
    )


FORMS = {
    "reshuffled": lambda _: SLICES((IMAGES, LABELS)).shuffle(24).batch(5),
    "unbatched": lambda _: SLICES((IMAGES, LABELS)).shuffle(24),
    "text": lambda _: SLICES((IMAGES, NAMES[LABELS])).filter(lambda *_: True).batch(3),
    "PyDataset": lambda _: Batches(),
    "folder": from_folder,
    "one-hot": lambda folder: from_folder(
        folder, label_mode="categorical", class_names=["b", "9", "10"]
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_image_keeps_its_label(form, folder):
    first, second = (zk.load_dataset(FORMS[form](folder)) for _ in range(2))
    assert first.checksum == second.checksum
    names = NAMES[LABELS] if form in ("text", "folder", "one-hot") else LABELS.astype(str)
    read = zip(first.train.images, first.train.labels, strict=True)
    assert {image.tobytes(): first.class_names[label] for image, label in read} == dict(
        zip(map(np.ndarray.tobytes, IMAGES), names, strict=True)
    )


def test_train_evaluate_and_predict(folder, tmp_path):
    data = {"train": from_folder(folder), "test": from_folder(folder).unbatch().take(0)}
    with pytest.raises(zk.InputError, match="empty"):
        zk.load_dataset(data)
    model = zk.train(from_folder(folder), tmp_path, model="logreg").model
    assert zk.evaluate(model, FORMS["one-hot"](folder)).scores["accuracy"].value == 1
    for shuffle in (True, False):
        predictions = zk.predict(model, from_folder(folder, shuffle=shuffle))
        assert predictions.labels == [path.split("/")[-2] for path in predictions.paths]
    assert zk.predict(model, Batches()).labels == NAMES[LABELS].tolist()
    with pytest.raises(zk.InputError, match="another order"):
        zk.predict(model, FORMS["reshuffled"](folder))


@pytest.mark.parametrize("mode", ["int", "categorical"])
def test_prepare_takes_the_same_labels_as_validation_data(mode, folder):
    data, network = (
        from_folder(folder, label_mode=mode, class_names=["b", "9", "10"]),
        tiny_model((8, 8, 3), 3),
    )
    setup = zk.prepare(network, data, zk.Recipe(learning_rate=0.05, epochs=8))
    history = network.fit(
        setup.dataset, epochs=8, validation_data=data, validation_freq=8, verbose=0
    ).history
    assert history["val_accuracy"] == [1]
    assert zk.predict(setup.finish(), IMAGES).labels == NAMES[LABELS].tolist()


def test_an_endless_one_is_refused(monkeypatch):
    monkeypatch.setattr(streams, "MOST_OF_UNKNOWN_LENGTH", 100)
    repeated = SLICES((IMAGES, LABELS)).batch(8).repeat()
    generated = tf.data.Dataset.from_generator(
        lambda: itertools.repeat((IMAGES, LABELS)), output_signature=repeated.element_spec
    )
    unending = type("Unending", (Batches,), {"num_batches": None})()
    for data in (repeated, generated, unending):
        with pytest.raises(zk.InputError, match="endless"):
            zk.fit(data)


@pytest.mark.parametrize("given", [[1, 2, 3] * 8, [0, 2, 10] * 8, [n / 4 + 0.1 for n in range(24)]])
def test_labels_that_were_given_to_keras_are_kept(given, folder):
    data = zk.load_dataset(from_folder(folder, labels=list(given), shuffle=False))
    read = data.target.texts(data.train.labels)
    np.testing.assert_allclose(list(map(float, read)), given, rtol=1e-6)


def test_folders_that_are_named_by_numbers_keep_their_names(tmp_path):
    data = zk.load_dataset(from_folder(write_folder(tmp_path, IMAGES, LABELS + 1), shuffle=False))
    assert data.target.texts(data.train.labels) == list(map(str, LABELS + 1))
