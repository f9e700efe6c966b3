import dataclasses

import keras
import numpy as np
import pytest
import scipy.ndimage
import tensorflow as tf
from helpers import TINY, plan_for, striped, tiny_model
from PIL import Image, ImageEnhance
from sklearn.linear_model import LogisticRegression

import zach_keras as zk
from zach_keras.inference.predictor import Predictor
from zach_keras.layers import PatchWhitening, Views
from zach_keras.tasks.classification import logistic_weights
from zach_keras.training import augment, runtime
from zach_keras.training.loop import TrainingDiverged
from zach_keras.training.optimizers import ConvMuon, CoupledSGD
from zach_keras.training.pipeline import Batches, Order
from zach_keras.training.plan import schedule
from zach_keras.training.step import Stepper

IMAGES, LABELS = striped(7)
SPLIT, NAMES = zk.Split(IMAGES, LABELS), ("r", "g", "b")
PAPER, TUNED = zk.RECIPES["paper"], zk.RECIPES["tuned"]


def with_sgd(network, rate):
    zk.prepare(network, (IMAGES, LABELS), PAPER.replace(optimizer="sgd", learning_rate=rate))
    return network


def assert_same_weights(first, second, atol=1e-5):
    for ours, theirs in zip(first.get_weights(), second.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=atol, rtol=0)


@pytest.mark.parametrize(
    "options",
    [{}, {"xla": True}, {"micro_batch": 3}, {"norm": True}, {"norm": True, "fused": True}],
)
def test_steps_equal_keras_on_unpadded_batches(options):
    norm = options.pop("norm", False)
    ours, theirs = (tiny_model((8, 8, 3), 3, norm=norm) for _ in range(2))
    theirs.set_weights(ours.get_weights())
    theirs.compile(CoupledSGD(0.1), "categorical_crossentropy")
    stepper = Stepper(with_sgd(ours, 0.1), **options)
    for rows in (slice(0, 16), slice(16, 21)):
        x, y = IMAGES[rows].astype("float32"), np.eye(3, dtype="float32")[LABELS[rows]]
        theirs.reset_metrics()
        loss, _ = stepper(tf.constant(x), tf.constant(y))
        assert loss / len(x) == pytest.approx(theirs.train_on_batch(x, y), rel=1e-4)
    assert_same_weights(ours, theirs)


def test_a_long_run_is_fused_and_learns_the_same(monkeypatch):
    def fitted(**settings):
        recipe, options = TUNED.replace(epochs=1, symmetry="all"), {"stem_units": [8, 8]}
        return zk.fit(striped(7, 12), None, None, recipe, options=options, **settings)

    fusing, fused = [], Stepper._fused
    monkeypatch.setattr(runtime, "FUSED_STEPS", 8)
    monkeypatch.setattr(Stepper, "_fused", lambda *given: fusing.append(1) or fused(*given))
    plain = fitted(runtime=zk.Runtime(xla="off"))
    assert not fusing
    assert_same_weights(fitted(runtime=zk.Runtime("single")).model, plain.model, atol=1e-3)
    assert fusing


def test_bytes_and_floats_are_predicted_alike_across_batches(random):
    model = zk.compact_cnn((8, 8, 3), 3, stem_units=[8])
    images, predict = random.randint(0, 256, (300, 8, 8, 3), "uint8"), Predictor(model)
    for given in (images, images / 2, images.astype(">u2"), images):
        np.testing.assert_allclose(predict(given), model(given.astype("float32")), atol=1e-5)


@pytest.mark.parametrize("classes", [2, 3])
def test_a_logistic_fit_in_the_span_of_few_rows_equals_the_whole_fit(classes, random):
    features, labels = random.rand(40, 3000) / 4, np.arange(30) % classes
    expected = LogisticRegression(class_weight="balanced", tol=1e-8).fit(features[:30], labels)
    weights = logistic_weights(features[:30], labels, 1.0, True)
    logits = (features @ weights[:-1] + weights[-1]).squeeze()
    np.testing.assert_allclose(logits, expected.decision_function(features), atol=0.02)


def test_the_paper_protocol():
    plan = plan_for(PAPER, np.zeros((100, 8, 8, 1), "uint8"), np.arange(100) % 2)
    assert (plan.epochs, plan.steps_per_epoch, plan.augmentation) == (23, 7, None)
    assert schedule(PAPER, plan.steps) == 1e-4
    first, second = (plan.order.rows(np.zeros(100), 3, epoch) for epoch in range(2))
    assert sorted(first) == sorted(second) == list(range(100)) and (first != second).any()


def test_the_mdmlp_schedule_against_its_equation():
    plan = plan_for(zk.RECIPES["mdmlp"], np.zeros((256, 32, 32, 3), "uint8"), np.arange(256) % 2)
    epoch = np.arange(plan.steps) / 2
    cosine = 1e-6 + (0.1 - 1e-6) * (1 + np.cos(np.pi * (epoch - 10) / 190)) / 2
    expected = np.where(epoch < 10, 1e-4 + (0.1 - 1e-4) * epoch / 10, cosine)
    rate = schedule(plan.recipe, plan.steps)
    np.testing.assert_allclose([rate(step) for step in range(400)], expected, atol=1e-7)
    assert (plan.augmentation.crop_area, plan.augmentation.views) == (0.75, (0, 1))


def test_sgd_adds_the_decay_before_momentum_and_spares_biases(random):
    values = [random.randn(3, 2), random.randn(2)]
    variables = [keras.Variable(value, dtype="float32") for value in values]
    optimizer, buffers = CoupledSGD(l2=0.1), [0, 0]
    for rate in (0.01, 0.3, 0.1):
        gradients = [random.randn(*value.shape).astype("float32") for value in values]
        optimizer.learning_rate = rate
        optimizer.apply(list(map(tf.constant, gradients)), variables)
        for i, decay in enumerate((0.1, 0)):
            gradient = gradients[i] + decay * values[i]
            buffers[i] = 0.9 * buffers[i] + gradient
            values[i] = values[i] - rate * (gradient + 0.9 * buffers[i])
            np.testing.assert_allclose(variables[i], values[i], atol=1e-5)


def test_muon_steps_along_the_orthogonalised_gradient(random):
    gradient, variable = random.randn(3, 3, 4, 6), keras.Variable(np.zeros((3, 3, 4, 6), "float32"))
    ConvMuon(1.0, weight_decay=0.0).apply([tf.constant(gradient, "float32")], [variable])
    left, values, right = np.linalg.svd(gradient.reshape(36, 6), full_matrices=False)
    values /= np.linalg.norm(values)
    for _ in range(3):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    expected = -0.2 * 6 * (left * values) @ right
    np.testing.assert_allclose(variable.numpy().reshape(36, 6), expected, atol=1e-4)


def test_balanced_epochs_show_classes_equally():
    labels = np.array([0] * 90 + [1] * 6)
    assert np.bincount(labels[Order(32, 96, True).rows(labels, 0, 0)]).tolist() == [48, 48]


def test_mixup_blends_images_and_targets_by_the_same_weights():
    shades, labels = np.array([0, 100, 250]), np.arange(30) % 3
    images = np.broadcast_to(shades[labels, None, None, None], (30, 4, 4, 1)).astype("uint8")
    ((x, y),) = Batches(
        images, np.eye(3, dtype="float32")[labels], labels, Order(30, 30), 0, mixup=True
    ).between(0, 1)
    np.testing.assert_allclose(x[:, 2, 1, 0], y.numpy() @ shades, atol=1e-3)
    np.testing.assert_allclose(np.sum(y, axis=1), 1, atol=1e-6)
    assert np.mean(np.max(y, axis=1) < 0.99) > 0.4


@pytest.mark.parametrize(
    ("count", "classes", "changes", "expected"),
    [
        (100, 2, {}, 1),
        (2000, 2, {}, 0),
        (100, 3, {}, 0.4),
        (100, 2, {"epochs": 5}, False),
        (100, 2, {"mixup": "off"}, False),
        (400, 3, {"mixup": "on"}, 0.4),
    ],
)
def test_mixup_is_on_where_images_repeat_often(count, classes, changes, expected):
    recipe = TUNED.replace(symmetry="none", **changes)
    assert (
        plan_for(recipe, np.zeros((count, 8, 8, 1)), np.arange(count) % classes).mixup == expected
    )


def test_mirrors_in_training_and_in_the_model_are_the_eight_symmetries():
    image = IMAGES[:1].astype("float32")
    trained = augment.move(
        image.repeat(8, 0), tf.zeros((8, 2)), tf.zeros(8), 1.0, tf.range(8)
    ).numpy()
    np.testing.assert_array_equal(Views(range(8))(image), trained)
    expected = {np.rot90(x, k).tobytes() for x in (image[0], image[0, ::-1]) for k in range(4)}
    assert {view.tobytes() for view in trained} == expected


def test_shifts_and_turns_against_numpy():
    images = tf.constant(IMAGES[:2], "float32")
    moved = augment.move(
        images,
        tf.constant([[1.0, -2], [0, 0]]),
        tf.constant([0, np.pi / 2]),
        1.0,
        tf.zeros(2, "int32"),
    )
    padded = np.pad(IMAGES[0], ((2, 2), (2, 2), (0, 0)), "symmetric")
    np.testing.assert_array_equal(moved[0], padded[1:9, 4:12])
    np.testing.assert_array_equal(moved[1], np.rot90(IMAGES[1]))


def test_random_resized_crop(random):
    boxes = augment.crop_boxes(tf.constant(random.rand(2000, 10, 4), "float32"), (224, 224), 0.08)
    top, left, height, width = boxes.numpy().T
    assert (
        min(top.min(), left.min()) >= 0 and max((top + height).max(), (left + width).max()) <= 224
    )
    assert (height * width / 224**2).min() == pytest.approx(0.08, abs=0.005)
    assert np.abs(np.log(width / height)).max() == pytest.approx(np.log(4 / 3), abs=0.02)
    found = augment.resized_crop(tf.constant(IMAGES[:1], "float32"), tf.constant([[1.0, 2, 6, 4]]))
    centres = np.arange(8) + 0.5
    places = np.meshgrid(0.5 + centres * 6 / 8, 1.5 + centres * 4 / 8, indexing="ij")
    expected = scipy.ndimage.map_coordinates(IMAGES[0, ..., 0] * 1.0, places, order=1)
    np.testing.assert_allclose(found[0, ..., 0], expected, atol=1e-3)


def test_colour_jitter_against_pillow():
    factors, order = (1.3, 0.7, 1.4), (2, 0, 1)
    image = Image.fromarray(IMAGES[0])
    for kind in order:
        enhancer = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)[kind]
        image = enhancer(image).enhance(factors[kind])
    found = augment.colour_jitter(
        tf.constant(IMAGES[:1], "float32"), tf.constant([factors]), tf.constant([order])
    )
    np.testing.assert_allclose(found[0], np.asarray(image), atol=3)


@pytest.mark.parametrize(
    ("patterns", "expected"),
    [
        ((np.s_[4:8, 4:8], np.s_[3:9, 3:9]), "all"),
        ((np.s_[:4], np.s_[8:]), "horizontal"),
        ((np.s_[:, :4], np.s_[:, 8:]), "vertical"),
        ((np.s_[:4, :4], np.s_[8:, 8:]), "none"),
        ((np.s_[4:8], np.s_[:, 4:8]), "flips"),
    ],
)
def test_only_mirrors_that_keep_the_class_are_chosen(patterns, expected, random):
    images, labels = random.randint(0, 100, (40, 12, 12, 1)).astype("uint8"), np.arange(40) % 2
    for image, label in zip(images, labels, strict=True):
        image[patterns[label]] += 100
    assert plan_for(TUNED, images, labels).symmetry == expected


def test_exposure_against_its_equation():
    changed = augment.expose(
        tf.constant(IMAGES[:1], "float32"), tf.constant([[0.2, -0.3, 0.1, 0, 0]])
    )
    mean = IMAGES[0].mean()
    np.testing.assert_allclose(
        changed[0], ((IMAGES[0] - mean) * np.exp(-0.3) + 1.2 * mean) * [1.1, 1, 1], rtol=1e-5
    )


def test_what_tells_the_class_is_not_jittered(random):
    labels = np.arange(40) % 2
    noise = random.randint(0, 100, (40, 8, 8, 3))
    brighter = noise + 60 * labels[:, None, None, None]
    assert plan_for(TUNED, brighter, labels).augmentation.exposure == (0, 0, 0)
    assert plan_for(TUNED, noise, labels).augmentation.exposure == (0.25, 0.25, 0.05)
    assert plan_for(TUNED, IMAGES, LABELS).augmentation.exposure[2] == 0


def test_whitening_decorrelates_patches(random):
    images = scipy.ndimage.gaussian_filter(random.rand(40, 16, 16, 3) * 255, (0, 0.7, 0.7, 0.5))
    layer = PatchWhitening(epsilon=1e-6)
    layer.adapt(images)
    features = layer(images).numpy()[:, :-1, :-1].reshape(-1, 12)
    np.testing.assert_allclose(np.cov(features.T), np.eye(12), atol=0.01)


@pytest.mark.parametrize(
    "shape", [(8, 8, 1), (28, 28, 3), (30, 50, 3), (128, 128, 1), (224, 224, 3)]
)
def test_zach_vit_plus_keeps_to_its_rules_at_every_size(shape):
    model = zk.create_model("zach-vit-plus", shape, 100)
    assert model.count_params() <= 300_000
    assert 16 <= model.get_layer("tokens").output.shape[1] <= 104
    assert not {"PositionalEmbedding", "ClassToken"} & {type(x).__name__ for x in model.layers}


def test_logreg_equals_scikit_learn():
    for count in (14, 21):
        split, pixels = SPLIT.take(range(count)), IMAGES[:count].reshape(count, -1) / 255
        model = zk.fit(split, NAMES[: count // 7], "logreg", "paper").model
        exact = LogisticRegression(max_iter=2000, tol=1e-10).fit(pixels, split.labels)
        np.testing.assert_allclose(model(split.images), exact.predict_proba(pixels), atol=1e-3)


def test_a_resumed_fit_ends_with_the_weights_of_an_unbroken_one(tmp_path):
    def fit(seed=3, **arguments):
        options = {"dropout": 0.3, "norm": True}
        return zk.fit(
            SPLIT, NAMES, TINY, TUNED.replace(epochs=3), seed=seed, options=options, **arguments
        )

    def interrupt(step, total):
        if step == 12:
            raise KeyboardInterrupt

    unbroken, steps = fit(), []
    with pytest.raises(KeyboardInterrupt):
        fit(checkpoint=tmp_path / "state.npz", report=interrupt)
    other = fit(seed=4)
    with pytest.raises(zk.InputError, match="another run"):
        fit(seed=4, checkpoint=tmp_path / "state.npz")
    resumed = fit(
        checkpoint=tmp_path / "state.npz", report=lambda step, _: steps.append(step), watch=SPLIT
    )
    assert steps == list(range(9, 25))
    assert_same_weights(resumed.model, unbroken.model, atol=0)
    assert [e["loss"] for e in resumed.history] == [e["loss"] for e in unbroken.history]
    assert other.history[-1]["loss"] != unbroken.history[-1]["loss"]


def test_a_loss_that_is_not_finite_stops_with_the_last_good_checkpoint(tmp_path):
    recipe = dataclasses.replace(
        PAPER, optimizer="sgd", learning_rate=1e3, weight_decay=1e3, epochs=30
    )
    with pytest.raises(TrainingDiverged, match=r"lower `learning_rate`.*kept in"):
        zk.fit(SPLIT, NAMES, TINY, recipe, checkpoint=tmp_path / "state.npz")
    with np.load(tmp_path / "state.npz") as state:
        assert all(np.isfinite(state[key]).all() for key in state if key.startswith("arr"))


@pytest.mark.parametrize("xla", ["off", "on"])
def test_two_devices_equal_one_with_a_last_batch_of_one(xla):
    recipe = PAPER.replace(epochs=2, batch_size=10, learning_rate=0.01)
    single, mirrored = (
        zk.fit(SPLIT, NAMES, TINY, recipe, runtime=zk.Runtime(strategy, xla=xla), watch=SPLIT)
        for strategy in ("single", "mirrored")
    )
    assert (mirrored.runtime["replicas"], mirrored.runtime["xla"]) == (2, xla == "on")
    assert_same_weights(single.model, mirrored.model)
    assert mirrored.history[-1]["loss"] == pytest.approx(single.history[-1]["loss"], abs=1e-5)


def test_replicas_compile_with_xla_and_draw_their_own_masks():
    strategy = zk.Runtime("mirrored").devices().strategy
    with strategy.scope():
        network = tiny_model((8, 8, 3), 3, dropout=0.5, norm=True)
    stepper = Stepper(with_sgd(network, 1e-12), xla=True)
    x, y = tf.constant(IMAGES[:4], "float32"), tf.one_hot(LABELS[:4], 3)
    first, _ = stepper(x, y)
    both, _ = stepper(tf.tile(x, (2, 1, 1, 1)), tf.tile(y, (2, 1)))
    halves = [
        stepper.gradients(x, y, tf.ones(4), tf.constant([0, 0, start], "int64"))[0][0]
        for start in (0, 4)
    ]
    assert halves[0] != halves[1] and both == pytest.approx(float(sum(halves)), rel=1e-4)
    assert np.isfinite(first) and network.layers[3].moving_mean.numpy().any()
    graph = stepper._step.get_concrete_function(x, y, tf.constant([0, 0], "int64")).graph
    calls = [op for op in graph.get_operations() if "_XlaMustCompile" in op.node_def.attr]
    assert len({op.device for op in calls if op.get_attr("_XlaMustCompile")}) == 2


@pytest.mark.gpu
def test_the_default_on_a_gpu_learns():
    fitted = zk.fit(SPLIT, NAMES, recipe=TUNED.replace(epochs=10))
    assert fitted.runtime["xla"]
    assert (fitted.predictor()(IMAGES).argmax(1) == LABELS).all()
