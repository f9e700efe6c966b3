"""Noticing another site, and adapting to it."""

import keras
import numpy as np
import pytest
from helpers import run, write_folder
from image_builders import said, texture
from scipy.ndimage import gaussian_filter

import zach_keras as zk
from zach_keras.data.familiarity import Familiar
from zach_keras.export.serving import statement
from zach_keras.models.signature import signature_of, with_signature


def textures(start, count=40):
    """They vary in brightness and contrast, and odd ones are brighter."""
    random = np.random.RandomState(start)
    plain = np.array([texture(start + n) for n in range(count)]) - 120.0
    levels = 110 + 20 * (np.arange(count) % 2) + random.normal(0, 6, count)
    varied = plain * random.uniform(0.8, 1.2, (count, 1, 1)) + levels[:, None, None]
    return varied.clip(0, 255).astype("uint8")[..., None]


@pytest.fixture(scope="module")
def model():
    return zk.fit((textures(0, 120), np.arange(120) % 2), model="logreg").model


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: np.maximum(x, 60) - 60, "darker"),
        (lambda x: x // 3 + 80, "lower contrast"),
        (lambda x: gaussian_filter(x, (0, 2, 2, 0)), "coarser texture"),
    ],
)
def test_a_group_from_elsewhere_is_described(change, words, model):
    images = change(textures(500))
    for result in (zk.predict(model, images), zk.evaluate(model, (images, np.arange(40) % 2))):
        assert words in result.shift and "adapt" in result.shift and result.shift in said(result)
    assert words in result.summary()[2]


def test_home_images_have_not_shifted_even_if_they_are_of_one_class(model):
    for images in (textures(500), textures(600, 60)[::2], textures(700, 9) // 3):
        assert zk.predict(model, images).shift is None


def test_one_unfamiliar_image_gets_its_reason(model):
    images = textures(500, 3)
    images[1], images[2] = images[1] // 4, 7
    predicted = zk.predict(model, images)
    assert predicted.reasons[0] == "" and "darker" in predicted.reasons[1]
    assert "row 2: blank" in said(predicted)


def thresholding(outputs=2, **details):
    """A model that calls an image bright above a level of 100, by way of a batch norm."""
    images, norm = keras.Input((4, 4, 1)), keras.layers.BatchNormalization()
    dense = keras.layers.Dense(outputs, "softmax" if outputs > 1 else None)
    network = keras.Model(images, dense(keras.layers.GlobalAveragePooling2D()(norm(images))))
    norm.set_weights([[1.0], [0.0], [100.0], [400.0]] * np.ones((4, 1)))
    dense.set_weights([np.array([[-1.0, 1.0][-outputs:]]), np.zeros(outputs)])
    return zk.package(
        network, zk.layers.ClassNames(["dark", "bright"][-outputs:], details=details)
    ), norm


def test_batch_norm_moves_part_of_the_way_to_the_sites_balanced_classes():
    """The site has 36 dark images and 4 bright ones."""
    model, norm = thresholding()
    site = np.where(np.arange(40) < 36, 80, 160)[:, None, None] * np.ones((4, 4), "uint8")
    with pytest.warns(UserWarning, match="calibrate again"):
        adapted = zk.adapt(model, site.astype("uint8"))
    mean, variance = zk.network_of(adapted).get_weights()[2:4]
    share = 0.7 * 40 / 48
    assert mean == pytest.approx(100 + share * (120 - 100))
    assert variance == pytest.approx(400 + share * (1600 - 400), rel=0.03)
    assert norm.moving_mean.numpy() == 100


@pytest.mark.filterwarnings("ignore:.*never tested")
@pytest.mark.parametrize("reason", ["every class", "mix of cases would", "smaller values"])
def test_another_mix_of_cases_changes_no_answer(reason, random):
    site = random.randint(130, 190, (40, 4, 4, 1)).astype("uint8")
    model, _ = thresholding()
    signature = signature_of(model)
    if reason == "mix of cases would":
        site[:4] //= 2
        signature = signature.replace(familiar=Familiar.fit(np.concatenate([site, site // 2])))
    if reason == "smaller values":
        model, _ = thresholding(1, task="regression", mean=0.0, spread=1.0)
    else:
        model = with_signature(model, signature)
    with pytest.warns(UserWarning, match=reason):
        adapted = zk.adapt(model, site)
    np.testing.assert_array_equal(adapted(site), model(site))


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapted_model_is_untested_until_it_meets_labels_there(model, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    labels, there, home = np.arange(40) % 2, textures(900) // 3, textures(700)

    def is_untested(model):
        told = "never tested" in said(zk.predict(model, there[:1]))
        assert told == ("never tested" in statement(model)["rule"])
        return told

    adapted = zk.adapt(model, textures(500, 60) // 3)
    assert is_untested(adapted) and not is_untested(model)
    assert "never tested" in said(zk.evaluate(adapted, (home, labels))) and is_untested(adapted)
    assert is_untested(zk.calibrate(adapted, (home, labels)))
    assert not is_untested(zk.calibrate(adapted, (there, labels)))

    adapted.save(tmp_path / "adapted.keras")
    report = zk.evaluate(tmp_path / "adapted.keras", (there, labels))
    assert not is_untested(adapted)
    assert str(report.scores[report.task.main_metric]) in said(zk.predict(adapted, there))


def test_adapt_renews_what_is_familiar(model, tmp_path, capfd):
    model.save(tmp_path / "model.keras")
    site = write_folder(tmp_path / "site", textures(500, 60) // 3, [""] * 60)
    command = ["adapt", tmp_path / "model.keras", site, "--out", tmp_path / "local.keras"]
    assert run(*command) == 0 and "never tested" in capfd.readouterr().err
    assert run(*command) == 2
    later = textures(900) // 3
    before, after = (zk.predict(m, later) for m in (model, tmp_path / "local.keras"))
    assert before.unfamiliar.all() and after.unfamiliar.mean() < 0.15 and after.shift is None
    with pytest.raises(zk.InputError, match="at least 10"):
        zk.adapt(model, later[:9])
