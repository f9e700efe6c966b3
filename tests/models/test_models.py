"""What every model in the registry must do."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import randomise, striped, tiny_model

import zach_keras as zk
from benchmarks.grids import papers
from benchmarks.measures.cost import multiply_accumulates
from mdmlp_keras import mdmlp
from zach_keras.inference.features import FeatureCache
from zach_keras.inference.predictor import Predictor
from zach_keras.models.parts import classify, scaled_pixels, trainable_parameters, walk
from zach_keras.models.registry import ModelSpec

IMAGES, LABELS = striped(1, classes=2)

# Shallow versions of the deep ones: each block is the same code.
CASES = {
    "zach-vit": {"resize": 32},
    "compact-cnn": {},
    "zach-vit-plus": {},
    "logreg": {},
    "abmil": {},
    "transmil": {},
    "mdmlp": {"depth": 1, "dropout": 0.1},
    "resnet20": {},
    "vit-tiny": {"depth": 1},
    "as-mlp": {"depths": (1, 1)},
    "gmlp": {"depth": 1},
    "resmlp": {"depth": 1},
    "vip": {"depth": 1},
    "mlp-mixer": {"depth": 1},
}
QUICK = {"compact-cnn", "logreg", "mdmlp", "zach-vit"}
"""The layers of the rest also run in `test_stored_formats.py`."""
SMALL_WITH_BATCH_NORM = {"compact-cnn", "zach-vit-plus", "resnet18", "resnet20"}


@pytest.mark.parametrize(
    "name",
    [pytest.param(n, marks=() if n in QUICK else pytest.mark.slow) for n in zk.list_models()],
)
def test_fit_in_mixed_precision_save_load_xla_and_serve(name, tmp_path):
    precision = "mixed_float16" if name in ("zach-vit", "mdmlp") else "mixed_bfloat16"
    fitted = zk.fit(
        zk.Split(IMAGES[..., :1], LABELS),
        ("a", "b"),
        name,
        zk.RECIPES["paper"].replace(epochs=1),
        options=CASES.get(name),
        runtime=zk.Runtime(precision=precision, xla="off"),
    )
    assert all(np.isfinite(epoch["loss"]) for epoch in fitted.history)
    fitted.model.save(tmp_path / "model.keras")
    loaded, images = zk.load_model(tmp_path), IMAGES[..., :1]
    expected = fitted.model(images)
    assert expected.dtype == tf.float32
    np.testing.assert_allclose(np.sum(expected, axis=1), 1, atol=1e-5)
    np.testing.assert_allclose(
        Predictor(loaded, xla=True, batch_size=3)(images), expected, atol=1e-4
    )
    assert zk.export_model(loaded, tmp_path / "served").difference < 1e-4


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=() if n in SMALL_WITH_BATCH_NORM else pytest.mark.slow)
        for n in zk.list_models()
    ],
)
def test_batch_norm_moves_in_training_and_only_then(name):
    """The images are resized first, which Keras 3.16 can take for an order to freeze the rest."""
    model = zk.create_model(name, (8, 8, 3), 2, **CASES.get(name, {}))
    norms = [layer for layer in walk(model) if isinstance(layer, keras.layers.BatchNormalization)]
    assert norms or name not in SMALL_WITH_BATCH_NORM
    for training in (None, True):
        model(IMAGES.astype("float32"), training=training)
        moved = [bool((norm.moving_variance.numpy() != 1).any()) for norm in norms]
        assert moved == [bool(training and norm.trainable) for norm in norms]


def test_an_old_file_that_resizes_trains_once_it_is_opened(tmp_path):
    images = keras.Input(IMAGES.shape[1:])
    x = keras.layers.BatchNormalization()(keras.layers.Resizing(12, 12)(images, training=False))
    old = keras.Model(images, classify(keras.layers.GlobalAveragePooling2D()(x), 2))
    zk.package(old, ("a", "b")).save(tmp_path / "model.keras")
    with pytest.raises(zk.InputError, match="load_model"):
        zk.prepare(old, (IMAGES, LABELS))
    network = zk.network_of(zk.load_model(tmp_path))
    np.testing.assert_array_equal(network(IMAGES), old(IMAGES))
    network(IMAGES.astype("float32"), training=True)
    assert network.non_trainable_weights[0].numpy().all()


def test_prepare_gives_pretrained_models_the_gentle_optimiser():
    def chosen(model, **options):
        recipe = zk.prepare(model, (IMAGES, LABELS), epochs=1, **options).plan.recipe
        return recipe.optimizer, recipe.learning_rate

    layers = [keras.layers.Flatten(), keras.layers.Dense(6000), keras.layers.LayerNormalization()]
    own = keras.Sequential([keras.Input((8, 8, 3)), *layers, keras.layers.Dense(2)])
    assert chosen(own) == ("muon", 8e-3)
    assert chosen(randomise(own)) == ("adamw", 1e-4) != chosen(own, pretrained=False)
    published = ModelSpec("published", tiny_model, load_pretrained=lambda *_: "its weights")
    assert chosen(zk.create_model(published, (8, 8, 3), 2, "pretrained")) == ("adamw", 1e-4)


def normalising(resize=None):
    images = keras.Input(IMAGES.shape[1:])
    x = keras.layers.BatchNormalization()(scaled_pixels(images, resize))
    return keras.Model(images, classify(keras.layers.GlobalAveragePooling2D()(x), 2))


RESIZING = {
    "input": lambda: normalising(resize=12),
    "centre crop": lambda: zk.package(normalising(), ("a", "b"), centre_crop=0.875),
    "mdmlp": lambda: mdmlp(IMAGES.shape[1:], 2, depth=1, dim=8, resize=12, dropout=0.5),
}


@pytest.mark.parametrize("case", RESIZING)
def test_a_model_that_resizes_trains_only_when_told_to(case, tmp_path):
    built, images = RESIZING[case](), IMAGES.astype("float32")
    built.save(tmp_path / "model.keras")
    for model in (built, zk.load_model(tmp_path)):
        before, expected = model.get_weights(), model(images, training=False)
        np.testing.assert_array_equal(model(images), expected)
        np.testing.assert_equal(model.get_weights(), before)
        assert not np.array_equal(model(images, training=True), expected)


@pytest.mark.parametrize("name", zk.list_models("scratch"))
def test_sizes_of_zach_vit_table_1(name):
    size = trainable_parameters(zk.create_model(name, (28, 28, 1), 2))
    assert size / 1e6 == pytest.approx(papers.TABLE_1[name], rel=0.05)


@pytest.mark.parametrize(
    ("side", "classes"), [(32, 10), pytest.param(224, 102, marks=pytest.mark.slow)]
)
@pytest.mark.parametrize("name", papers.MDMLP_SIZES)
@pytest.mark.slow
def test_sizes_of_mdmlp_tables_1_and_2(name, side, classes):
    model = zk.create_model(name, (side, side, 3), classes)
    parameters, operations = papers.MDMLP_SIZES[name][side]
    assert trainable_parameters(model) / 1e6 == pytest.approx(
        parameters, rel=0.051 if name == "as-mlp" else 0.05
    )  # See docs/mdmlp.md.
    if name in ("mdmlp", "resnet20"):
        assert multiply_accumulates(model) / 1e9 == pytest.approx(operations, rel=0.1)


def test_frozen_features_are_computed_once(monkeypatch):
    backbone = keras.Sequential(
        [keras.Input((8, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(2)]
    )
    images, cache, seen = striped(2)[0], FeatureCache(), []
    real = Predictor.__call__
    monkeypatch.setattr(Predictor, "__call__", lambda self, x: seen.append(len(x)) or real(self, x))
    cache(backbone, images[:4])
    np.testing.assert_allclose(cache(backbone, images), backbone(images), rtol=1e-4)
    assert seen == [4, 2]


@pytest.mark.parametrize(
    ("shape", "computed"), [((1, 8, 8, 1), 2), ((1, 1, 8, 8, 1), 2), ((1, 3, 8, 8, 1), 1)]
)
def test_a_lone_picture_is_computed_twice_and_answered_once(shape, computed, random):
    images = random.randint(0, 256, shape, "uint8")
    inputs = keras.Input((None, 8, 8, 1) if len(shape) == 5 else shape[1:])
    times_rows = keras.layers.Lambda(lambda x: x * tf.cast(tf.shape(x)[0], "float32"))(inputs)
    total = keras.ops.sum(times_rows, axis=tuple(range(1, len(shape))))
    assert Predictor(keras.Model(inputs, total))(images).tolist() == [computed * images.sum()]


def test_starting_weights(tmp_path):
    first = zk.create_model("abmil", (8, 8, 1), 2)
    first.save_weights(path := tmp_path / "a.weights.h5")
    np.testing.assert_array_equal(
        zk.create_model("abmil", (8, 8, 1), 2, path).weights[0], first.weights[0]
    )
    for weights, message in (
        (path, "does not hold"),
        ("pretrained", "no pretrained"),
        ("x", "no weights"),
    ):
        with pytest.raises(zk.InputError, match=message):
            zk.create_model("abmil", (8, 8, 1), 3, weights)
