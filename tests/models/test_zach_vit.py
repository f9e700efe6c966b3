import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import finish, randomise, start
from keras import ops

import zach_keras as zk
from zach_keras.layers import CounterDropout, PatchEmbedding, SelfAttention, ShuffleTokens
from zach_keras.layers.attention import attend
from zach_keras.layers.dropout import keep_mask

SMALL = {"patch_size": 4, "transformer_units": (16, 8), "num_heads": 2, "mlp_head_units": (8,)}
VARIANTS = [
    {},
    {"positional_embedding": True, "pooling": "cls"},
    {"pooling": "max", "adaptive_residual": False},
    {"pooling": "attention", "shuffle_patches": True, "resize": (16, 24)},
    {"embedding_activation": None, "projection_initializer": "zeros", "mlp_head_units": ()},
]


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({}, 248_712),
        ({"num_heads": 4}, 248_712),
        ({"patch_size": 8}, 174_984),
        ({"patch_size": 32}, 543_624),
        ({"transformer_units": (128, 128, 64)}, 331_784),
        ({"transformer_units": (256, 128)}, 750_664),
        ({"mlp_head_units": (256, 128)}, 282_184),
        ({"transformer_units": (128, 128, 64), "mlp_head_units": (256, 128)}, 365_256),
        ({"patch_size": 8, "transformer_units": (256, 128)}, 603_208),
    ],
)
def test_parameter_counts(options, count):
    assert zk.zach_vit(num_classes=8, **options).count_params() == count
    assert zk.create_model("zach-vit", (28, 28, 1), 8, **options).count_params() == count


def test_golden_file(assets):
    golden = np.load(assets / "golden/zach-vit.npz")
    model = zk.zach_vit(num_classes=1, classifier_activation="sigmoid")
    arrays = [golden[key] for key in sorted(golden) if key.startswith("weight_")]
    zk.set_reference_weights(model, arrays)
    np.testing.assert_allclose(model(golden["images"]), golden["probabilities"], atol=1e-5)
    with pytest.raises(ValueError, match="reference arrays"):
        zk.set_reference_weights(model, arrays[:-1])


@pytest.mark.parametrize("positions", [False, True])
def test_patch_order_matters_only_with_positions(positions, random):
    model = randomise(zk.zach_vit((8, 12, 3), 3, **SMALL, positional_embedding=positions))
    images = random.randint(0, 256, (5, 8, 12, 3)).astype("float32")
    difference = np.abs(model(images) - model(np.roll(images, (4, 8), axis=(1, 2)))).max()
    assert difference > 1e-3 if positions else difference < 1e-5


@pytest.mark.parametrize("channels", [1, 3])
def test_centred_pixels_run_from_minus_one_to_one(channels, random):
    plain, centred = (
        zk.zach_vit((8, 8, channels), 3, resize=32, centre_pixels=on) for on in (False, True)
    )
    centred.set_weights(plain.get_weights())
    images = random.uniform(0, 255, (2, 8, 8, channels)).astype("float32")
    np.testing.assert_allclose(centred(images), plain(2 * images - 255), atol=1e-5)


def test_grey_is_three_equal_channels(random):
    grey, colour = (zk.zach_vit((8, 8, channels), 3, 32, **SMALL) for channels in (1, 3))
    colour.set_weights(grey.get_weights())
    images = random.randint(0, 256, (3, 8, 8, 1)).astype("float32")
    np.testing.assert_allclose(grey(images), colour(images.repeat(3, -1)), atol=1e-6)


@pytest.mark.parametrize(
    ("size", "resize", "patch", "folds"),
    [
        ((28, 28), (224, 224), 16, True),
        ((28, 28), (224, 224), 8, True),
        ((8, 12), (32, 24), 4, True),
        ((8, 8), (224, 224), 16, False),
        ((20, 20), (16, 16), 8, False),
    ],
)
def test_folded_resize_equals_the_plain_form(size, resize, patch, folds, random):
    images = tf.constant(random.rand(2, *size, 3), "float32")
    layer = PatchEmbedding(5, patch, resize)
    layer.build(images.shape)
    assert layer.folded == folds
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(images)
        window = [1, patch, patch, 1]
        patches = tf.image.extract_patches(
            tf.image.resize(images, resize), window, window, [1] * 4, "VALID"
        )
        plain = tf.reshape(patches, (2, -1, patch**2 * 3)) @ layer.kernel + layer.bias
        fast = layer(images)
        losses = [tf.reduce_mean(tf.sin(output)) for output in (fast, plain)]
    np.testing.assert_allclose(fast, plain, atol=1e-5)
    for ours, theirs in zip(
        *(tape.gradient(x, [layer.kernel, images]) for x in losses), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_fused_attention_equals_the_stock_layer(random):
    x = tf.constant(random.randn(2, 7, 12), "float32")
    stock, fused = keras.layers.MultiHeadAttention(3, 5), SelfAttention(3, 5)
    stock(x, x), fused(x)

    def fuse(arrays):
        kernels = np.concatenate([np.reshape(a, (12, 15)) for a in arrays[0:6:2]], axis=1)
        biases = np.concatenate([np.ravel(a) for a in arrays[1:6:2]])
        return [kernels, biases, np.reshape(arrays[6], (15, 12)), arrays[7]]

    fused.set_weights(fuse(randomise(stock).get_weights()))
    with tf.GradientTape(persistent=True) as tape:
        ours, theirs = tf.sin(fused(x)), tf.sin(stock(x, x))
    np.testing.assert_allclose(ours, theirs, atol=1e-5)
    expected = fuse(tape.gradient(theirs, stock.weights))
    for found, wanted in zip(tape.gradient(ours, fused.weights), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_hand_written_attention_gradient(random):
    inputs = [tf.constant(random.randn(2, 3, 4, 9), "float32") for _ in range(3)]
    keep = random.rand(2, 3, 9, 9) > 0.3
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(inputs)
        query, key, value = inputs
        weights = tf.nn.softmax(tf.einsum("bhdk,bhdq->bhkq", key, query), axis=2) * keep
        plain, fast = tf.sin(value @ weights), tf.sin(attend(*inputs, keep))
    np.testing.assert_allclose(fast, plain, atol=1e-5)
    np.testing.assert_allclose(tape.gradient(fast, inputs), tape.gradient(plain, inputs), atol=1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_rate_and_independence(rate):
    shape = (4, 4, 196, 196)
    first, next_step, next_seed = (
        ops.convert_to_numpy(keep_mask(shape, rate, tf.constant(seed))).astype(float)
        for seed in ([7, 0], [7, 1], [8, 0])
    )
    error = 4.5 / np.sqrt(first.size)
    assert abs(1 - first.mean() - rate) < error / 2
    neighbours = [np.roll(first, lag, axis) for axis in range(4) for lag in (1, 2)]
    for other in [next_step, next_seed, *neighbours]:
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < error
    for axis in (2, 3):
        assert first.sum(axis).var() == pytest.approx(196 * rate * (1 - rate), rel=0.1)


def test_dropout_keeps_the_mean_and_draws_anew():
    layer, ones = CounterDropout(0.25), np.ones((200, 200), "float32")
    first, second = (layer(ones, training=True).numpy() for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.02)
    assert (first != second).any()
    np.testing.assert_array_equal(layer(ones), ones)


def test_shuffle_permutes_each_image_on_its_own():
    tokens = np.tile(np.arange(20, dtype="float32")[None, :, None], (2, 1, 1))
    shuffled = ShuffleTokens()(tokens, training=True).numpy()
    np.testing.assert_array_equal(np.sort(shuffled, axis=1), tokens)
    assert (shuffled[0] != shuffled[1]).any()


def test_adaptive_residual(random):
    skip, branch = random.randn(2, 3, 4).astype("float32"), random.randn(2, 3, 6).astype("float32")
    np.testing.assert_allclose(zk.AdaptiveResidual()([skip, skip]), 2 * skip)
    np.testing.assert_allclose(zk.AdaptiveResidual("zeros")([skip, branch]), branch)
    layer = zk.AdaptiveResidual()
    found = layer([skip, branch])
    np.testing.assert_allclose(found, branch + skip @ layer.get_weights()[0], atol=1e-5)


def test_sizes_that_do_not_split_are_refused():
    with pytest.raises(ValueError, match="such as 16 or 32"):
        zk.zach_vit((28, 28, 3))


@pytest.mark.slow
def test_every_variant_loads_in_a_new_process(tmp_path, random):
    images = random.randint(0, 256, (5, 8, 12, 1)).astype("float32")
    np.save(tmp_path / "images.npy", images)
    for index, options in enumerate(VARIANTS):
        model = randomise(zk.zach_vit((8, 12, 1), 3, **{**SMALL, **options}))
        if index == 3:
            model.compile("adam", "sparse_categorical_crossentropy")
            losses = model.fit(images, np.arange(5) % 3, batch_size=3, verbose=0).history["loss"]
            assert np.isfinite(losses).all()
        model.save(tmp_path / f"{index}.keras")
        np.save(tmp_path / f"{index}.npy", model(images))
    script = f"""
import os, random, keras, numpy as np, tensorflow
before = dict(os.environ), random.getstate(), np.random.get_state()[1].tolist()
import zach_keras
assert before[1:] == (random.getstate(), np.random.get_state()[1].tolist())
assert not [key for key in set(os.environ) - set(before[0]) if not key.startswith("KMP_")]
for index in range({len(VARIANTS)}):
    model = keras.saving.load_model(f"{{index}}.keras", safe_mode=True)
    np.testing.assert_allclose(model(np.load("images.npy")), np.load(f"{{index}}.npy"), atol=1e-6)
print("loaded")
"""
    assert "loaded" in finish(start("-c", script, cwd=tmp_path))[0]
