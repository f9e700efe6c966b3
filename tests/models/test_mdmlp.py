import keras
import numpy as np
import pytest
import scipy.special
import tensorflow as tf
from helpers import randomise, tiny_model

import mdmlp_keras as mk
import zach_keras as zk
from benchmarks import attention
from zach_keras.layers.mixing import AxialShift, PaddedShortcut, SpatialGate, WeightedPermute
from zach_keras.reporting import style


def gelu(x):
    return x * scipy.special.ndtr(x)


def layer_norm(x, gamma, beta):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5) * gamma + beta


@pytest.mark.parametrize(
    ("arguments", "count"),
    [
        ({}, 301_234),
        ({"num_classes": 100}, 307_084),
        ({"input_shape": (224, 224, 3), "num_classes": 102, **mk.PRESETS[224]}, 414_222),
        ({"overlap": 0}, 280_066),
        ({"attention_tool": True}, 301_234 + 1_232),
    ],
)
def test_parameter_counts(arguments, count):
    assert mk.mdmlp(**arguments).count_params() == count


@pytest.mark.parametrize("name", ["mdmlp", "mdmlp-attn"])
def test_golden_files(name, assets):
    golden = dict(np.load(assets / f"golden/{name}.npz"))
    model = mk.mdmlp(attention_tool="attn" in name, classifier_activation=None)
    mk.set_torch_weights(model, golden)
    np.testing.assert_allclose(model(golden["images"]), golden["logits"], atol=1e-5)
    del golden["head.Linear.bias"]
    with pytest.raises(ValueError, match="lacks"):
        mk.set_torch_weights(model, golden)


@pytest.mark.parametrize("axis", [1, 2, 3, -1])
def test_md_layer_against_numpy(axis, random):
    x, layer = random.randn(2, 5, 4, 3, 6).astype("float32"), mk.MDLayer(axis)
    layer(x)
    point = [value.astype("float64") for value in (x, *randomise(layer).get_weights())]

    def plain(x, first, first_bias, second, second_bias, gamma, beta):
        y = np.moveaxis(layer_norm(x, gamma, beta), axis, -1)
        y = gelu(gelu(y @ first + first_bias) @ second + second_bias)
        return x + np.moveaxis(y, -1, axis)

    inputs = tf.Variable(x)
    with tf.GradientTape() as tape:
        outputs = layer(inputs)
        loss = tf.reduce_mean(outputs**2)
    np.testing.assert_allclose(outputs, plain(*point), atol=1e-5)

    for index, gradient in enumerate(tape.gradient(loss, [inputs, *layer.weights])):
        direction, losses = random.randn(*gradient.shape), []
        for step in (1e-6, -1e-6):
            moved = [*point[:index], point[index] + step * direction, *point[index + 1 :]]
            losses.append(np.mean(plain(*moved) ** 2))
        slope = (losses[0] - losses[1]) / 2e-6
        assert np.sum(gradient.numpy() * direction) == pytest.approx(slope, abs=1e-5)


def test_a_size_that_does_not_fit_names_some_that_do():
    with pytest.raises(ValueError, match="such as 30 or 32"):
        mk.mdmlp((31, 32, 3))


def test_the_tool_starts_as_the_authors_did_and_its_units_can_differ(random):
    images = random.randint(0, 256, (3, 8, 10, 3)).astype("float32")
    model = mk.mdmlp((8, 10, 3), depth=1, dim=8, attention_tool=True)
    expected = images.mean(-1) / 255 + 2 * gelu(1.0)
    np.testing.assert_allclose(mk.attention_maps(model, images), expected, atol=1e-5)
    with tf.GradientTape() as tape:
        output = model(images)[:, 0]
    gradient = tape.gradient(output, model.get_layer("attention_tool").mixers[0].kernel_2).numpy()
    assert not np.allclose(gradient[0], gradient[1], atol=0)


def test_attaching_the_tool_changes_no_prediction(random, tmp_path):
    images, model = random.randint(0, 256, (3, 8, 8, 3)).astype("float32"), tiny_model((8, 8, 3), 3)
    mk.attach_attention_tool(model, [0.4, 0.5, 0.6], [0.2] * 3).save(tmp_path / "m.keras")
    attached = keras.saving.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(attached(images), model(images), atol=1e-5)
    np.testing.assert_array_equal(mk.attention_maps(attached, images), np.ones((3, 8, 8)))


def test_explain_shows_the_tools_map_when_asked(photos):
    network = zk.create_model("mdmlp", (12, 12, 3), 2, depth=1, attention_tool=True)
    (found,), _ = zk.explain(zk.package(network, "ab"), photos / "=1+1/000.png", method="attention")
    expected = mk.attention_maps(network, zk.load_dataset(photos).train.images[15:16])[0]
    assert np.corrcoef(found.heat.ravel(), expected.ravel())[0, 1] > 0.999


def test_axial_shift():
    x = np.zeros((1, 5, 1, 5), "float32")
    x[0, 2] = 1
    np.testing.assert_array_equal(AxialShift(1)(x)[0, :, 0], np.eye(5))
    np.testing.assert_array_equal(AxialShift(2)(x.swapaxes(1, 2))[0, 0], np.eye(5))


def test_padded_shortcut(random):
    x = random.randn(1, 5, 4, 4).astype("float32")
    np.testing.assert_array_equal(
        PaddedShortcut()(x), np.pad(x[:, ::2, ::2], [(0, 0)] * 3 + [(2, 2)])
    )


def test_spatial_gate(random):
    x, layer = random.randn(2, 5, 6).astype("float32"), SpatialGate()
    np.testing.assert_allclose(layer(x), x[..., :3], atol=1e-4)
    kernel, bias, gamma, beta = randomise(layer).get_weights()
    gate = np.einsum("bnd,nm->bmd", layer_norm(x[..., 3:], gamma, beta), kernel) + bias[:, None]
    np.testing.assert_allclose(layer(x), x[..., :3] * gate, atol=1e-5)


def test_weighted_permute(random):
    x, layer = random.randn(2, 3, 4, 8).astype("float32"), WeightedPermute(segments=2)
    layer(x)
    high, wide, own, w1, b1, w2, b2, w3, b3 = randomise(layer).get_weights()
    parts = x.reshape(2, 3, 4, 2, 4)
    mixed = [
        np.einsum("bhwgs,hsHS->bHwgS", parts, high.reshape(3, 4, 3, 4)).reshape(x.shape),
        np.einsum("bhwgs,wsWS->bhWgS", parts, wide.reshape(4, 4, 4, 4)).reshape(x.shape),
        x @ own,
    ]
    scores = gelu(sum(mixed).mean((1, 2)) @ w1 + b1) @ w2 + b2
    weights = scipy.special.softmax(scores.reshape(2, 8, 3), axis=-1)
    np.testing.assert_allclose(
        layer(x), np.einsum("kbhwd,bdk->bhwd", mixed, weights) @ w3 + b3, atol=1e-4
    )


@pytest.mark.renders
def test_figure_2(stripes_npz, tmp_path, monkeypatch):
    figures, save = [], style.save
    monkeypatch.setattr(
        style, "save", lambda figure, path: (figures.append(figure), save(figure, path))
    )
    for name in ("mdmlp", "resnet20"):
        options = {"depth": 1} if name == "mdmlp" else {}
        zk.create_model(name, (8, 8, 3), 3, attention_tool=True, **options).save(
            tmp_path / f"{name}.keras"
        )
    models, out = map(str, tmp_path.glob("*.keras")), tmp_path / "figure.png"
    assert attention.main([*models, "--dataset", str(stripes_npz), "--out", str(out)]) == 0
    assert out.read_bytes().startswith(b"\x89PNG")
    drawn = [np.asarray(axes.images[0].get_array()) for axes in figures[0].axes]
    count = len(drawn) // 3
    for row, path in enumerate(tmp_path.glob("*.keras"), 1):
        maps = mk.attention_maps(zk.load_model(path), np.stack(drawn[:count]))
        np.testing.assert_allclose(drawn[row * count :][:count], np.abs(maps), atol=1e-5)
