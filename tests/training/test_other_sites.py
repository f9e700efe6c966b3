"""Site changes, the rules that limit them, standardising, and frames."""

import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf
from helpers import plan_for, read_csv, striped, write_folder
from PIL import Image
from scipy.ndimage import correlate1d, gaussian_filter
from sklearn.metrics import balanced_accuracy_score

import zach_keras as zk
from benchmarks import native
from benchmarks.measures import damage
from benchmarks.measures import native as measures
from zach_cli import arguments
from zach_cli.main import parser
from zach_keras.layers import PatchWhitening, TrimFrame, ZeroTokenEncoder
from zach_keras.training import sites
from zach_keras.training.augment import Augmentation, CaseAugmentation

TUNED = zk.RECIPES["tuned"]
SIDE = 24
LABELS = np.arange(32) % 2


def textured(count=32, side=SIDE, channels=3, smoothing=1.0):
    noise = np.random.RandomState(0).randn(count, side, side, channels)
    smooth = gaussian_filter(noise, smoothing, axes=(1, 2))
    return np.clip(120 + 20 * smooth / smooth.std(), 0, 255).astype("uint8")


def framed(images, rows, columns, level=0):
    return np.pad(images, [(0, 0), rows, columns, (0, 0)], constant_values=level)


def test_filtering_equals_scipy():
    images, taps = textured(2).astype("float32"), np.float32([[1, 2, 3, 4, 5], [0, -1, 3, -1, 0]])
    rows = sites.filtered(tf.constant(images.reshape(2, SIDE, -1)), tf.constant(taps), 3)
    for image, own, result in zip(images, taps, rows.numpy(), strict=True):
        expected = correlate1d(correlate1d(image, own, 0, mode="nearest"), own, 1, mode="nearest")
        np.testing.assert_allclose(result.reshape(image.shape), expected, rtol=1e-5)


@pytest.mark.parametrize("channels", [1, 3])
def test_restaining_follows_beer_and_lambert(channels, random):
    images = textured(2, channels=channels).astype("float32")
    matrix, offset = random.rand(2, channels, channels), random.rand(2, channels)
    density = sites.densities(images.reshape(2, SIDE, -1))
    rows = sites.restained(density, matrix.astype("float32"), offset.astype("float32")).numpy()
    passed = np.prod(((images + 4) / 259)[..., None, :] ** matrix[:, None, None], axis=-1)
    expected = 259 * passed * np.exp(-offset)[:, None, None] - 4
    np.testing.assert_allclose(rows.reshape(images.shape), expected, atol=1e-3)


def test_site_changes_touch_their_share_and_follow_the_seed():
    images, change = textured(), sites.SiteChange()
    first, again, other = (
        Augmentation(site=change)(tf.constant(images), tf.constant([0, step], "int64")).numpy()
        for step in (1, 1, 2)
    )
    np.testing.assert_array_equal(first, again)
    np.testing.assert_array_equal(first[16:], images[16:])
    assert (np.abs(first - other)[:16].mean(axis=(1, 2, 3)) > 3).mean() > 0.8
    assert first.min() >= 0 and first.max() <= 255
    cases = tf.constant(images.reshape(8, 4, SIDE, SIDE, 3))
    changed = CaseAugmentation(site=change)(cases, tf.constant([0, 1], "int64"))
    np.testing.assert_array_equal(changed.numpy().reshape(first.shape), first)


def test_each_site_change_can_be_turned_off():
    idle, images = sites.SiteChange(0.5, (1.0, 1.0), 0.0, 0.0, 0.0, 0.0, 0.0), textured()
    result = Augmentation(site=idle)(tf.constant(images), tf.constant([0, 1], "int64"))
    np.testing.assert_allclose(result, images, atol=1e-3)
    assert idle.kinds() == []


def test_the_rules_spare_what_decides_the_class():
    def kinds(images, recipe=TUNED):
        return set(plan_for(recipe, images, LABELS).summary()["site_changes"])

    every = {"magnification", "stain", "blur", "grain", "box", "frame"}
    radius = np.hypot(*(np.indices((SIDE, SIDE)) - (SIDE - 1) / 2))
    discs = (radius < 4 + LABELS[:, None, None])[..., None]
    stained = textured() + np.uint8([40, 0, 0]) * LABELS[:, None, None, None].astype("uint8")
    assert kinds(textured()) == every
    assert kinds(stained) == every - {"stain"}
    assert "magnification" not in kinds(np.where(discs, 250, textured() // 8).astype("uint8"))
    assert kinds(textured(side=16)) == kinds(textured(), zk.RECIPES["paper"]) == set()
    for flags, left in {
        "--jitter off": every - {"stain"},
        "--symmetry none": every - {"magnification"},
        "--site-changes off": set(),
    }.items():
        args = parser().parse_args(["train", "data", "--out", "run", *flags.split()])
        assert kinds(textured(), arguments.recipe_from(args)) == left
    with pytest.raises(zk.InputError, match="share"):
        TUNED.replace(site_changes=2)


def test_detail_that_fades_with_depth_is_not_turned_upside_down():
    sharp, soft = textured(channels=1, smoothing=0.5), textured(channels=1, smoothing=2.0)
    depth = np.linspace(0, 1, SIDE)[:, None, None]
    assert plan_for(TUNED, sharp, LABELS).symmetry == "all"
    fading = (sharp * (1 - depth) + soft * depth).astype("uint8")
    assert plan_for(TUNED, fading, LABELS).symmetry == "horizontal"


def test_standardising_removes_gain_and_offset_only_when_asked():
    images = textured().astype("float32")
    plain, asked, unasked = PatchWhitening(), *(PatchWhitening(standardising=True) for _ in "ab")
    plain.adapt(images), asked.adapt(images, per_image=True), unasked.adapt(images)
    features = plain(images).numpy()
    np.testing.assert_allclose(unasked(images), features, atol=1e-5)
    centred = features - features.mean(axis=(1, 2), keepdims=True)
    expected = centred / np.sqrt(features.var(axis=(1, 2), keepdims=True) + 0.02)
    np.testing.assert_allclose(asked(images), expected, atol=1e-4)
    np.testing.assert_allclose(asked(images + np.float32([30, -20, 5])), expected, atol=1e-3)


@pytest.mark.parametrize(
    "rows, columns, level", [((6, 6), (8, 8), 0), ((2, 9), (5, 3), 255), ((7, 7), (0, 0), 60)]
)
def test_a_frame_is_cut_off_as_pillow_would(rows, columns, level):
    images = textured(2, 40, smoothing=4.0)
    given = framed(images, rows, columns, level)
    size = given.shape[2], given.shape[1]
    expected = [Image.fromarray(image).resize(size, Image.Resampling.BICUBIC) for image in images]
    assert np.abs(TrimFrame()(given.astype("float32")) - np.stack(expected)).mean() < 1


def test_an_image_without_a_frame_passes_unchanged():
    inner = textured(1, 4)
    for images in (
        textured(2),
        framed(textured(1), (0, 6), (0, 0)),
        framed(inner, (10, 10), (10, 10)),
        np.zeros((1, SIDE, SIDE, 1)),
    ):
        np.testing.assert_array_equal(TrimFrame()(images.astype("float32")), images)


def test_frames_that_the_training_images_have_are_kept():
    assert plan_for(TUNED, textured(), LABELS).trims_frames
    assert not plan_for(TUNED, framed(textured(), (3, 3), (3, 3)), LABELS).trims_frames


@pytest.fixture(scope="module")
def trained():
    network = zk.compact_cnn((SIDE, SIDE, 3), 2, stem_units=[8])
    setup = zk.prepare(
        network, (textured(), LABELS), TUNED.replace(symmetry="horizontal"), epochs=1
    )
    network.fit(setup.dataset, verbose=0)
    assert network.get_layer("whitening").per_image.numpy() == 1
    return setup.finish()


@pytest.mark.parametrize(
    "form, name", [("savedmodel", "1"), ("onnx", "m.onnx"), ("litert", "m.tflite")]
)
@pytest.mark.slow
def test_every_export_trims_frames(trained, form, name, tmp_path):
    from zach_keras.export import converters

    pytest.importorskip({"onnx": "tf2onnx", "litert": "ai_edge_litert"}.get(form, "tensorflow"))
    black, white = (framed(textured(2, 18), (3, 3), (3, 3), n).astype("float32") for n in (0, 255))
    zk.export_model(trained, tmp_path / name, format=form)
    if form == "savedmodel":
        loaded = tf.saved_model.load(str(tmp_path / name))
        served = loaded.signatures["serving_default"](images=tf.constant(white))["probabilities"]
    else:
        runner = converters.onnx_runner if form == "onnx" else converters.litert_runner
        served = runner(tmp_path / name, "probabilities")(white)
    np.testing.assert_allclose(served, trained(white), atol=1e-4)
    np.testing.assert_allclose(served, trained(black), atol=0.02)


def test_each_name_is_true():
    def has_encoder(name):
        return any(isinstance(x, ZeroTokenEncoder) for x in zk.create_model(name, (8, 8, 3)).layers)

    assert has_encoder("zach-vit-plus") and not has_encoder(TUNED.default_model)


def test_every_damage_changes_an_image_by_its_seed_alone():
    (image,) = textured(1, 128)
    for name in damage.DAMAGE:
        first, again = (damage.damaged(image, name, 1) for _ in "ab")
        assert np.array_equal(first, again) and not np.array_equal(first, image), name


def test_the_benchmark_scores_another_clinic_and_damage(tmp_path, monkeypatch):
    monkeypatch.setattr(measures, "_MODELS", {"default": "compact-cnn", "probe": "logreg"})
    monkeypatch.setattr(
        measures, "model_spec", lambda name: dataclasses.replace(zk.models.model_spec(name), side=8)
    )
    make = measures.make_learner
    monkeypatch.setattr(measures, "make_learner", lambda *a, weights, **k: make(*a, **k))
    for seed, split in enumerate(("train", "val", "test")):
        write_folder(tmp_path / "home" / split, *striped(4, seed=seed))
    images, labels = striped(6, seed=9)
    labels[6:9] = 2  # Half of class 1 is filed as class 2, so a right model scores 5/6.
    write_folder(tmp_path / "away", images[6:], labels[6:])
    home, out = str(tmp_path / "home"), tmp_path / "out"
    flags = ["--ways", "probe", "--shots", "4", "--seeds", "3", "--damage", "--out", str(out)]
    assert native.main([home, "--away", home, str(tmp_path / "away"), *flags]) == 0
    assert read_csv(out / "away.csv")[0]["away"] == "0.833"
    (run,) = (json.loads(path.read_text()) for path in out.glob("runs/home-*"))
    clean, spoilt = (
        balanced_accuracy_score(run["labels"], predictions)
        for predictions in (run["predictions"], run["damaged"]["frame"])
    )
    assert read_csv(out / "damage.csv")[0]["frame"] == f"{clean - spoilt:.3f}"
