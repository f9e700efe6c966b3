"""The tuned recipe in plain `model.fit`, and on models of the user's own."""

import hashlib
import json
import pickle

import helpers
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import ROOT, TINY, striped, tiny_model
from keras import layers
from sklearn.base import clone
from sklearn.model_selection import GroupKFold, cross_val_predict

import zach_keras as zk
from benchmarks.runs.grid import Grid
from zach_keras.learners.finetuned import EarlierModel, slowed
from zach_keras.models.copying import precision_policy
from zach_keras.models.head import classifier_of, outputs_of
from zach_keras.training import cues, plan, separation, symmetry
from zach_keras.training.step import Stepper

IMAGES, LABELS = striped(8)
TUNED = zk.RECIPES["tuned"]
SHORT = TUNED.replace(epochs=3, learning_rate=0.05, symmetry="horizontal")


def network(*tail):
    start = [keras.Input((8, 8, 3)), layers.Rescaling(1 / 64, -2), layers.Conv2D(4, 3)]
    return keras.Sequential([*start, layers.GlobalAveragePooling2D(), *tail])


class Subclassed(keras.Model):
    def __init__(self, **kwargs):
        super().__init__(**kwargs)
        self.last, self.first = layers.Dense(3), layers.Dense(5)

    def call(self, images):
        return self.last(self.first(keras.ops.mean(images, axis=(1, 2)) / 64 - 2))


OWN = {
    "softmax": (lambda: network(layers.Dense(3, "softmax")), "softmax"),
    "softmax apart": (lambda: network(layers.Dense(3), layers.Softmax()), "softmax"),
    "logits": (lambda: network(layers.Dense(3)), "logits"),
    "nested": (lambda: network(keras.Sequential([keras.Input((4,)), layers.Dense(3)])), "logits"),
    "one sigmoid": (lambda: network(layers.Dense(1, "sigmoid")), "sigmoid"),
    "lambda": (lambda: network(layers.Lambda(lambda x: x / 2), layers.Dense(3)), "logits"),
    "subclassed": (Subclassed, "logits"),
}


def test_model_fit_and_our_loop_end_with_the_same_model():
    model = tiny_model((8, 8, 3), 3, norm=True)
    ours = zk.fit((IMAGES, LABELS), model=model, recipe=SHORT)
    setup = zk.prepare(model, (IMAGES, LABELS), SHORT)
    history = model.fit(setup.dataset, epochs=setup.epochs, verbose=0).history
    np.testing.assert_allclose(history["loss"], [e["loss"] for e in ours.history], rtol=1e-3)
    np.testing.assert_allclose(setup.finish()(IMAGES), ours.model(IMAGES), atol=2e-3)


def test_each_pass_over_the_dataset_is_a_new_epoch():
    setup = zk.prepare(tiny_model((8, 8, 3), 3), (IMAGES, LABELS))
    first, second = (np.vstack([x for x, _ in setup.dataset]) for _ in range(2))
    assert len(first) == 32 * len(setup.dataset) == 256 and (first != second).any()


@pytest.mark.parametrize("name", OWN)
def test_any_ending_trains_and_returns_probabilities(name, tmp_path):
    build, source = OWN[name]
    model, count = build(), 16 if source == "sigmoid" else 24
    data = IMAGES[:count], LABELS[:count]
    assert outputs_of(model, (8, 8, 3))[1] == source
    setup = zk.prepare(model, data, SHORT.replace(epochs=8))
    head = classifier_of(model, 1 if source == "sigmoid" else 3)
    for variable, direction in zip(
        model.trainable_variables, model.optimizer.directions, strict=True
    ):
        assert (direction is None) == (variable is head.kernel or len(variable.shape) == 1)
    model.fit(setup.dataset, epochs=setup.epochs, verbose=0)
    found = zk.predict(setup.finish(), data[0], embeddings=name != "subclassed")
    np.testing.assert_allclose(found.probabilities.sum(axis=1), 1, atol=1e-5)
    assert found.labels == list(map(str, data[1]))
    assert name == "subclassed" or found.embeddings.shape == (count, 4)


@pytest.mark.parametrize(
    "labels", [LABELS * 2 + 1, np.array(["r", "g", "b"])[LABELS], LABELS[:, None]]
)
def test_validation_labels_are_read_as_the_training_labels_were(labels):
    model = tiny_model((8, 8, 3), 3)
    setup = zk.prepare(model, (IMAGES, labels), SHORT)
    given = setup.encode(labels) if labels.dtype.kind == "U" else labels
    history = model.fit(setup.dataset, epochs=3, validation_data=(IMAGES, given), verbose=0).history
    index = np.unique(labels, return_inverse=True)[1].ravel()
    expected = -np.log(model(IMAGES).numpy()[np.arange(24), index]).mean()
    assert (history["val_loss"][-1], history["val_accuracy"][-1]) == pytest.approx(
        (expected, 1), 1e-4
    )


def test_stock_callbacks(tmp_path):
    pytest.importorskip("tensorboard")
    start = tiny_model((8, 8, 3), 3).get_weights()

    def stop(epoch, logs):
        if epoch == 2:
            raise KeyboardInterrupt

    def fit(*callbacks):
        (model := tiny_model((8, 8, 3), 3)).set_weights(start)
        setup = zk.prepare(model, (IMAGES, LABELS), SHORT)
        model.fit(
            setup.dataset,
            epochs=3,
            callbacks=list(callbacks),
            validation_data=(IMAGES, LABELS),
            verbose=0,
        )
        return model

    calls = keras.callbacks
    unbroken = fit(
        calls.EarlyStopping("val_accuracy", patience=9),
        calls.ModelCheckpoint(tmp_path / "last.keras"),
        calls.TensorBoard(tmp_path / "logs"),
    )
    with pytest.raises(KeyboardInterrupt):
        fit(calls.BackupAndRestore(tmp_path / "backup"), calls.LambdaCallback(on_epoch_begin=stop))
    resumed, stored = (
        fit(calls.BackupAndRestore(tmp_path / "backup")),
        keras.saving.load_model(tmp_path / "last.keras"),
    )
    for model in (resumed, stored):
        np.testing.assert_allclose(model(IMAGES), unbroken(IMAGES), atol=1e-6)
    assert int(stored.optimizer.iterations) == 24 and list(tmp_path.glob("logs/train/events*"))


def test_mirrored_strategy():
    with zk.Runtime("mirrored").devices().strategy.scope():
        model = zk.zach_vit_plus((8, 8, 3), 3, stem_units=[8], transformer_units=[])
    setup = zk.prepare(model, (IMAGES, LABELS), SHORT)
    model.fit(setup.dataset, epochs=3, validation_data=(IMAGES, LABELS), verbose=0)
    assert zk.evaluate(setup.finish(), (IMAGES, LABELS)).scores["accuracy"].value == 1


@pytest.mark.parametrize("way", ["our loop", "model.fit"])
def test_an_overflow_on_the_second_replica_skips_the_step_on_both(way):
    with zk.Runtime("mirrored").devices().strategy.scope(), precision_policy("mixed_float16"):
        model = tiny_model((8, 8, 3), 3)
    zk.prepare(model, (IMAGES, LABELS), SHORT)
    before, scale = model.get_weights(), model.optimizer.dynamic_scale.numpy()
    x, y = IMAGES[:8].astype("float32"), np.full((8, 3), 1 / 3, "float32")
    y[4:] = [1e9, 0, 0]
    if way == "our loop":
        Stepper(model)(tf.constant(x), tf.constant(y))
    else:
        model.fit(tf.data.Dataset.from_tensors((x, y)), verbose=0)
    np.testing.assert_equal(model.get_weights(), before)
    assert model.optimizer.dynamic_scale.numpy() == scale / 2


def test_a_short_run_leaves_no_stale_statistics():
    model = network(layers.BatchNormalization(momentum=0.999), layers.Dense(3, "softmax"))
    recipe = SHORT.replace(exposure=0.0, tint=0.0, mixup="off")
    trained = zk.network_of(zk.fit((IMAGES, LABELS), model=model, recipe=recipe).model)
    seen = keras.Model(trained.inputs[0], trained.layers[3].input)(IMAGES).numpy()
    np.testing.assert_allclose(trained.layers[3].moving_variance, seen.var(axis=0), rtol=0.15)
    np.testing.assert_allclose(trained.layers[3].moving_mean, seen.mean(axis=0), atol=0.1)


@pytest.mark.parametrize(
    ("model", "images", "message"),
    [("mdmlp", IMAGES, "Keras model"), (4, IMAGES, "4 outputs"), (3, IMAGES / 255, "by 255")],
)
def test_mistakes_in_prepare_are_named(model, images, message):
    with pytest.raises(zk.InputError, match=message):
        zk.prepare(model if model == "mdmlp" else tiny_model((8, 8, 3), model), (images, LABELS))


def test_train_takes_a_model_and_leaves_it_as_it_was(photos, tmp_path):
    model = OWN["logits"][0]()
    before = model.get_weights()
    run = zk.train(photos, tmp_path / "run", model=model, recipe=SHORT, folds=2)
    np.testing.assert_equal(model.get_weights(), before)
    assert run.model.input_shape[1:] == (8, 8, 3) and "Macro-F1" in run._repr_html_()
    again = zk.train(photos, tmp_path / "again", init=run.out, epochs=1, ignore_label="label")
    assert again.assessment.scores["accuracy"].value == 1


def test_a_redefined_factory_is_the_one_that_trains(monkeypatch):
    def loss():
        return zk.fit((IMAGES, LABELS), model=TINY, recipe=SHORT).history[-1]["loss"]

    def blind(input_shape, num_classes):
        model = tiny_model(input_shape, num_classes)
        model.layers[1].scale = 0
        return model

    first = loss()
    monkeypatch.setattr(helpers, "tiny_model", blind)
    assert first < 0.7 and loss() > 1


@pytest.mark.parametrize("stored", [False, True])
def test_fine_tuning_sharpens_no_second_time(stored, trained, photos, tmp_path):
    source = ROOT / "tests/formats/1/train" if stored else trained.out
    earlier = zk.load_model(source)
    names = zk.class_names_of(earlier).names
    data = striped(5, 12, len(names))[0], np.repeat(names, 5)
    recipe = TUNED.replace(fresh_statistics=False, symmetry="none", epochs=1, learning_rate=1e-9)
    tuned = zk.train(data, tmp_path, init=source, recipe=recipe).model
    old, new = (classifier_of(zk.network_of(m)).kernel.numpy() for m in (earlier, tuned))
    np.testing.assert_allclose(new, old, atol=1e-5)
    assert tuned.layers[-2].scale == 1.5 if len(names) > 2 else len(tuned.layers) == 3


def test_the_first_formats_sharpening_is_taken_out_of_its_weights():
    (path,) = ROOT.glob("tests/formats/1/runs/*/zach-vit-plus/*/seed-*/model.keras")
    earlier = EarlierModel.open(path)
    spec, options = earlier.rebuilt(None, {})
    copy = zk.create_model(spec, (8, 8, 3), 3, **options)
    earlier.load_into(copy, earlier.signature.task.names)
    stored = classifier_of(zk.network_of(earlier.model))
    np.testing.assert_allclose(1.5 * classifier_of(copy).kernel, stored.kernel, atol=1e-6)


def test_fine_tuning_keeps_the_rule_and_slows_pretrained_models_too(tmp_path):
    data, rule = (IMAGES[:16], LABELS[:16]), {"positive_class": "0", "threshold": 0.3}
    zk.train(data, tmp_path / "a", model=TINY, epochs=1, **rule)
    names = zk.class_names_of(zk.train(data, tmp_path / "b", init=tmp_path / "a", epochs=1).model)
    assert (names.positive_class, names.threshold) == ("0", 0.3)
    assert slowed(TUNED).for_pretrained().learning_rate == TUNED.pretrained_learning_rate / 4


def test_new_defaults_rename_runs_and_spare_old_models(stripes_npz, monkeypatch):
    grid = Grid([3], [4])
    (run,) = grid.runs(grid.check_data(str(stripes_npz)), "zach-vit-plus", TUNED)
    before = run.relative_path()
    monkeypatch.setitem(zk.zach_vit_plus.__kwdefaults__, "whitening", False)
    assert run.relative_path() != before
    earlier = EarlierModel.open(ROOT / "tests/formats/1/train")
    spec, options = earlier.rebuilt(None, {"num_heads": 2})
    assert earlier.load_into(
        zk.create_model(spec, (12, 12, 3), 2, **options), earlier.signature.task.names
    )


def test_a_change_to_the_rules_comes_with_a_new_revision():
    names = (item for module in (cues, plan, separation, symmetry) for item in vars(module).items())
    constants = {k: v for k, v in names if k.isupper()}
    found = hashlib.sha256(json.dumps(constants, sort_keys=True).encode()).hexdigest()[:8]
    assert (TUNED.revision, found) == (5, "2ad7cbfc")


def test_none_restores_a_rule():
    assert TUNED.replace(epochs=5).replace(epochs=None, batch_size=None) == TUNED


def test_the_estimator():
    words, groups = np.array(["red", "green", "blue"])[LABELS], np.arange(24) % 4
    estimator = clone(zk.ImageClassifier(OWN["logits"][0](), SHORT))
    found = cross_val_predict(estimator, IMAGES, words, groups=groups, cv=GroupKFold(2))
    assert found.tolist() == words.tolist()
    fitted = pickle.loads(pickle.dumps(zk.ImageClassifier("logreg").fit(IMAGES / 255, LABELS * 5)))
    assert fitted.classes_[fitted.predict_proba(IMAGES / 255).argmax(1)].tolist() == list(
        LABELS * 5
    )
