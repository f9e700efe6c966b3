"""Filters that are tied as mirror images give a mirrored image the same answer from one view."""

import keras
import numpy as np
import pytest

import zach_keras as zk
from zach_keras.layers import PatchWhitening
from zach_keras.models.copying import copy_of
from zach_keras.models.trained import views_of
from zach_keras.training.statistics import adapt_batch_norm
from zach_keras.training.tying import Ties, can_tie

RECIPE = zk.RECIPES["tuned"].replace(
    epochs=1, batch_size=128, site_changes=0.0, mixup="off", exposure=0.0, tint=0.0
)


def trained(shape, symmetry, optimizer=None):
    images = np.random.RandomState(0).randint(0, 255, (12, *shape), "uint8")
    network = zk.compact_cnn(shape, 2, stem_units=[8, 4, 8])
    setup = zk.prepare(network, (images, np.arange(12) % 2), RECIPE.replace(symmetry=symmetry))
    before = network.get_weights()[3]
    if optimizer:
        network.compile(optimizer, network.loss)
    network.fit(setup.dataset, verbose=0, shuffle=False)
    assert np.abs(network.get_weights()[3] - before).max() > 1e-3
    return setup.finish(), images


def change_by_mirror(model, images, axis):
    return np.abs(model(images) - model(np.flip(images, axis))).max()


@pytest.mark.parametrize("shape", [(28, 14, 3), (170, 166, 1)])
def test_one_view_is_exactly_mirror_invariant(shape):
    model, images = trained(shape, "flips")
    assert views_of(model) == (0,) and np.ptp(model(images)[:, 0]) > 1e-3
    adapted = copy_of(model, "float32")
    assert adapt_batch_norm(adapted, np.sort(images, axis=2), np.arange(12) % 2)
    for axis in (1, 2):
        assert change_by_mirror(model, images, axis) < 1e-5
        assert change_by_mirror(adapted, images, axis) < 1e-5


def test_a_mirror_that_is_no_symmetry_stays_visible():
    model, images = trained((12, 12, 1), "horizontal")
    assert change_by_mirror(model, images, 2) < 1e-5 < 1e-3 < change_by_mirror(model, images, 1)


def test_filters_that_another_optimiser_has_untied_keep_their_weights_and_get_views():
    model, images = trained((12, 12, 1), "horizontal", keras.optimizers.Adam(0.02))
    assert views_of(model) == (0, 1) and not Ties(zk.network_of(model), [1]).hold()
    assert change_by_mirror(model, images, 2) < 1e-5


def test_a_network_is_judged_by_its_layers_and_not_by_its_name():
    def built(*top, window=3):
        x = images = keras.Input((12, 12, 1))
        for layer in (PatchWhitening(2, 2, centred=True), keras.layers.Conv2D(4, window, 2), *top):
            x = layer(x)
        return keras.Model(images, keras.layers.Dense(2)(x), name="compact_cnn")

    renamed = zk.compact_cnn((28, 28, 3), 2)
    renamed.name = "mine"
    assert can_tie(renamed) and can_tie(built(keras.layers.GlobalAveragePooling2D(), window=2))
    assert not can_tie(built(keras.layers.GlobalAveragePooling2D()))
    assert not can_tie(built(keras.layers.Flatten(), window=2))
    assert not can_tie(zk.zach_vit_plus((28, 28, 3), 2))
    assert not can_tie(zk.compact_cnn((28, 28, 3), 2, positional_embedding=True))
    assert not can_tie(zk.compact_cnn((None, 28, 28, 3), 2))


def test_components_by_parity_whiten_the_mirrored_images(random):
    images = random.rand(40, 8, 8, 2).cumsum(axis=1).cumsum(axis=2) * 4
    images = np.concatenate([images, images[:, ::-1], images[:, :, ::-1], images[:, ::-1, ::-1]])
    layer = PatchWhitening(2, 1, epsilon=0.0, centred=True)
    layer.adapt(images, by_parity=True)
    rows = np.reshape(layer(images), (-1, 8))
    np.testing.assert_allclose(rows.T @ rows / len(rows), np.eye(8), atol=1e-3)
