"""The wavelets, and the linear heads that stand beside the default network."""

import numpy as np
import pytest
from helpers import task_over
from scipy.ndimage import gaussian_filter
from scipy.special import softmax
from sklearn.linear_model import Ridge
from sklearn.metrics import roc_auc_score

import zach_keras as zk
from zach_keras.data.dataset import Split
from zach_keras.decoding.rule import Area
from zach_keras.layers import LinearHead, MapStatistics, Wavelets
from zach_keras.learners import make_learner
from zach_keras.models.pretrained import mobilenet
from zach_keras.models.trained import stem_of
from zach_keras.training import heads

RECIPE = zk.RECIPES["tuned"].replace(epochs=1, symmetry="flips")
SMALL = {"stem_units": [4, 4]}


def textures(count, seed=0, side=24):
    """Noise that is finer in the first class than in the second."""
    random, labels = np.random.RandomState(seed), np.arange(count) % 2
    noise = [gaussian_filter(random.randn(side, side, 1), (0.5 + y, 0.5 + y, 0)) for y in labels]
    images = np.array([128 + 25 * x / x.std() for x in noise]).clip(0, 255)
    return images.astype("uint8"), labels


@pytest.mark.parametrize("shape", [(13, 13), (27, 47)], ids=["one block", "several"])
def test_the_first_moduli_are_those_of_complex_gabor_filters(shape, random):
    image = random.uniform(0, 255, shape)
    offsets = np.arange(-3, 4)
    gaussian = np.exp(-(offsets**2) / (2 * 1.3**2))
    gaussian /= gaussian.sum()
    wave = gaussian * np.exp(1.8j * offsets)
    wave -= gaussian * wave.sum()
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, 3, "symmetric"), (7, 7))
    pairs = (gaussian, wave), (wave, wave), (wave, gaussian), (wave, wave.conj())
    moduli = [np.abs((windows[::2, ::2] * np.outer(*pair)).sum(axis=(2, 3))) for pair in pairs]
    found = np.reshape(Wavelets()(image[None, :, :, None].astype("float32")), (4, -1))
    np.testing.assert_allclose(found[0, 1:5], np.log(np.mean(moduli, axis=(1, 2))), atol=1e-3)


@pytest.mark.parametrize("shape", [(26, 26, 3), (25, 25, 2)])
def test_wavelets_ignore_the_mirrors_that_they_are_given_and_no_others(shape, random):
    images = random.uniform(0, 255, (2, *shape)).astype("float32")
    mirrors = {1: images[:, :, ::-1], 2: images[:, ::-1], 4: images.swapaxes(1, 2)}
    for view, mirrored in mirrors.items():
        plain, blind = Wavelets(), Wavelets((0, view))
        assert np.abs(plain(images) - plain(mirrored)).max() > 0.01
        np.testing.assert_allclose(blind(images), (plain(images) + plain(mirrored)) / 2, atol=1e-4)
    assert np.isfinite(Wavelets()(0 * images)).all()


def test_files_are_read_at_the_stems_size_if_it_is_asked_for():
    assert make_learner(weights="pretrained").image_size() == Area(160)
    assert make_learner().image_size() == Area(112)


def test_map_statistics_are_means_and_deviations(random):
    maps = random.randn(2, 5, 6, 3).astype("float32")
    found = np.reshape(MapStatistics()(maps), (2, 4, 3))
    np.testing.assert_allclose(found[:, 0], maps.mean(axis=(1, 2)), atol=1e-5)
    np.testing.assert_allclose(found[:, 2], maps.std(axis=(1, 2)), atol=1e-3)


def test_the_ridge_and_its_folds_are_scikit_learns(random):
    features, targets, folds = random.randn(30, 8), random.randn(30, 2), np.arange(30) % 3
    weights = random.dirichlet(np.ones(30))
    kernel, predicted = heads.cross_validated_ridge(features, targets, weights, folds, 0.1)

    def ridge(rows):
        return Ridge(0.1, fit_intercept=False).fit(features[rows], targets[rows], weights[rows])

    np.testing.assert_allclose(kernel, ridge(folds >= 0).coef_.T)
    np.testing.assert_allclose(predicted[folds == 1], ridge(folds != 1).predict(features[1::3]))


def head_on(features, labels, task, patients=None):
    split = Split(
        np.zeros((len(labels), 1, 1, 1), "uint8"), labels, groups=patients, task=task.name
    )
    return heads.fit_head(None, heads.WAVELETS, features, np.arange(len(labels)), split, task)


def test_a_head_fades_out_far_from_its_images_but_not_in_a_rare_class(random):
    labels = (np.arange(200) < 10).astype(int)
    features = (random.randn(200, 20) + 10 * labels[:, None]).astype("float32")
    task, even = task_over(2), np.full((200, 2), 0.5, "float32")
    layer = head_on(features, labels, task).layer(task, 1.0)
    assert np.array(layer([even, features]))[np.arange(200), labels].min() > 0.7
    np.testing.assert_allclose(layer([even, features + 500]), 0.5, atol=0.01)


def test_a_head_that_only_recognises_patients_is_not_believed(random):
    patients = np.arange(300) // 5
    features = (random.randn(60, 100)[patients] + 0.1 * random.randn(300, 100)).astype("float32")
    labels, task = patients % 2, task_over(2)
    honest, leaky = (head_on(features, labels, task, one) for one in (patients, None))
    assert np.abs(honest.kernel).mean() < 0.25 * np.abs(leaky.kernel).mean()


@pytest.mark.parametrize("name", ["multiclass", "ordinal", "multilabel", "regression"])
def test_a_head_improves_on_a_useless_network_in_every_task(name, random):
    features = random.randn(300, 6).astype("float32")
    truth = {
        "multilabel": (features[:, :3] > 0.8).astype(int),
        "regression": 1000 + 50.0 * features[:, 0].astype(float),
    }.get(name, features[:, :3].argmax(axis=1))
    labels = truth[:200].copy()
    if name == "multilabel":
        labels[:20, 0] = -1
    task = task_over(1 if name == "regression" else 3, name).fitted(labels)
    useless = np.full((200, task.width), 1000 if name == "regression" else 1 / 3, "float32")
    joined = heads.blend([head_on(features[:200], labels, task)], task, labels, useless.__getitem__)
    outputs = np.array(joined.layers[0][1]([useless[:100], features[200:]]))
    scores = task.scores(truth[200:], outputs, task.decide(outputs))
    assert scores[task.headline].value > 0.75


def test_the_layer_adds_its_logits_to_the_networks(random):
    outputs, features = softmax(random.randn(3, 4), axis=1), random.uniform(-1, 1, (3, 5))
    layer, kernel, bias = LinearHead(), random.randn(5, 4), random.randn(4)
    layer.build([(None, 4), (None, 5)])
    layer.set_weights([np.zeros(5), np.ones(5), kernel, bias])
    expected = softmax(np.log(outputs) + features @ kernel + bias, axis=1)
    np.testing.assert_allclose(layer([outputs, features]), expected, atol=1e-5)


def test_only_the_default_stem_on_flat_images_takes_half_the_steps():
    recipe = RECIPE.replace(epochs=None, steps_per_root_image=100)

    def epochs(network, recipe):
        return zk.prepare(network, textures(16), recipe).epochs

    network = zk.compact_cnn((24, 24, 1), 2, **SMALL)
    assert epochs(network, recipe) == 25
    assert epochs(network, recipe.replace(linear_head=False)) == 50
    assert epochs(zk.create_model("logreg", (24, 24, 1), 2), recipe) == 50
    images, labels = textures(16)
    findings = np.c_[labels, np.arange(16) < 8]
    assert (
        zk.prepare(zk.compact_cnn((24, 24, 1), 2, **SMALL), (images, findings), recipe).epochs == 50
    )


def test_a_model_with_both_heads_is_one_mirror_invariant_file(stem_file, tmp_path, monkeypatch):
    monkeypatch.setattr(mobilenet, "SIDE", 32)
    fitted = zk.fit(textures(40), recipe=RECIPE, options=SMALL, weights=stem_file)
    fitted.model.save(tmp_path / "model.keras")
    model, (images, labels) = zk.load_model(tmp_path / "model.keras"), textures(20, seed=1)
    predictions = zk.predict(model, images, embeddings=True)
    assert roc_auc_score(labels, predictions.outputs[:, 1]) > 0.95
    assert predictions.embeddings.shape == (20, 8)
    assert zk.network_of(model).name == "compact_cnn" and "mobilenetv4" in fitted.weights
    for axis in (1, 2):
        np.testing.assert_allclose(model(np.flip(images, axis)), predictions.outputs, atol=1e-4)
    assert np.isfinite(zk.explain(model, images[:1])[0][0].heat).all()
    with pytest.warns(UserWarning, match="calibrate again"):
        adapted = zk.adapt(model, images.clip(0, 225) + 30)
    tuned = zk.fit(textures(40), recipe=RECIPE, weights=tmp_path / "model.keras").model
    for other in (adapted, tuned):
        for pair in zip(stem_of(other).get_weights(), stem_of(model).get_weights(), strict=True):
            np.testing.assert_array_equal(*pair)


def test_pretrained_weights_are_refused_where_no_head_can_stand(stem_file):
    with pytest.raises(zk.InputError, match="at least 24 px"):
        zk.fit(textures(8, side=8), recipe=RECIPE, weights=stem_file)
    with pytest.raises(zk.InputError, match="train, fit or prepare"):
        zk.create_model("compact-cnn", weights="pretrained")
