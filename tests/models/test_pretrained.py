"""The checks against publishers' libraries need torch, timm and transformers: `pytest -m slow`."""

import re

import keras
import numpy as np
import pytest
import sklearn.datasets
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image
from scipy.stats import norm

import zach_keras as zk
from benchmarks.grids import papers
from zach_keras.layers import CentrePooling
from zach_keras.layers.bicubic import BicubicResize
from zach_keras.models.parts import IMAGENET_MEAN, IMAGENET_STD, trainable_parameters
from zach_keras.models.pretrained.applications import APPLICATIONS, KERAS_RESNET50
from zach_keras.models.pretrained.checkpoints import fetch
from zach_keras.workflows.predict import embedding_model


@pytest.fixture
def photo():
    return sklearn.datasets.load_sample_image("china.jpg")[None, 100:324, 100:324].astype("float32")


def for_torch(photo, mean=IMAGENET_MEAN, std=IMAGENET_STD):
    torch = pytest.importorskip("torch")
    return torch.tensor((photo / 255 - mean) / std, dtype=torch.float32).permute(0, 3, 1, 2)


def features(name, photo, weights="pretrained"):
    return embedding_model(zk.create_model(name, (224, 224, 3), 2, weights))(photo)


@pytest.mark.parametrize("name", zk.list_models("pretrained"))
@pytest.mark.slow
def test_sizes_of_table_1(name):
    size = trainable_parameters(zk.create_model(name, (28, 28, 1), 2))
    assert size / 1e6 == pytest.approx(papers.TABLE_1[name], rel=0.02)


@pytest.mark.parametrize(
    ("name", "module"),
    [
        ("mobilenet-v2", "mobilenet_v2"),
        ("densenet121", "densenet"),
        ("inception-v3", "inception_v3"),
        ("resnet50", "resnet50"),
        ("convnext-tiny", "convnext"),
    ],
)
def test_input_scaling_equals_keras(name, module, photo):
    record = APPLICATIONS.get(name, KERAS_RESNET50)
    ours = ((photo / 255 - record.mean) / record.std)[..., :: -1 if record.bgr else 1]
    np.testing.assert_allclose(
        ours, getattr(keras.applications, module).preprocess_input(photo), atol=1e-3
    )


def test_missing_weights_are_an_error_that_says_what_to_do(monkeypatch):
    def offline(*arguments, **options):
        raise OSError("no network")

    monkeypatch.setattr(pytest.importorskip("huggingface_hub"), "hf_hub_download", offline)
    monkeypatch.setattr(keras.applications, "MobileNetV2", offline)
    for name in ("deit-small", "mobilenet-v2"):
        with pytest.raises(zk.InputError, match="give its path as `weights`"):
            zk.models.registry.load_weights(zk.models.model_spec(name), None, "pretrained")


def test_resnet50_still_takes_keras_weights(tmp_path):
    source = keras.applications.ResNet50(include_top=False, weights=None)
    source.save_weights(path := tmp_path / "notop.weights.h5")
    model = zk.create_model("resnet50", (28, 28, 3), 2, path)
    np.testing.assert_array_equal(model.get_weights()[0], source.get_weights()[0])


def test_bicubic_equals_pillow_away_from_the_edges(random):
    image = random.rand(7, 9).astype("float32")
    expected = np.asarray(Image.fromarray(image).resize((28, 28), Image.BICUBIC))
    found = BicubicResize(28)(image[None, ..., None])[0, ..., 0]
    np.testing.assert_allclose(found[6:-6, 6:-6], expected[6:-6, 6:-6], atol=1e-5)


@pytest.mark.slow
def test_vit_b16_equals_transformers(photo):
    theirs = pytest.importorskip("transformers").ViTModel.from_pretrained(
        "google/vit-base-patch16-224"
    )
    expected = theirs(for_torch(photo, 0.5, 0.5)).last_hidden_state.detach()[:, 0]
    np.testing.assert_allclose(features("vit-b16", photo), expected, atol=1e-3)


@pytest.mark.slow
def test_dinov2_equals_transformers(photo):
    theirs = pytest.importorskip("transformers").AutoModel.from_pretrained("facebook/dinov2-small")
    tokens = theirs(for_torch(photo)).last_hidden_state.detach().numpy()
    ours = zk.create_model("dinov2-small", (224, 224, 3), 2, "pretrained").get_layer("backbone")
    np.testing.assert_allclose(ours(photo), np.c_[tokens[:, 0], tokens[:, 1:].mean(1)], atol=1e-3)


def summarised(tokens):
    patches, places = tokens[:, 1:], np.linspace(1 / 32, 31 / 32, 16)
    bells = [np.outer(*[norm.pdf(places, 0.5, spread)] * 2).ravel() for spread in (0.18, 0.1)]
    centres = [np.average(patches, 1, bell) for bell in bells]
    return np.hstack([tokens[:, 0], patches.mean(1), patches.max(1), patches.std(1), *centres])


def test_centre_pooling_weighs_a_wide_grid_by_a_gaussian():
    grid = np.random.default_rng(0).normal(size=(2, 2, 5, 3)).astype("float32")
    down, across = norm.pdf([0.25, 0.75], 0.5, 0.2), norm.pdf([0.1, 0.3, 0.5, 0.7, 0.9], 0.5, 0.2)
    expected = np.average(np.average(grid, 1, down), 1, across)
    pooled = CentrePooling((2, 5), 0.2)(grid.reshape(2, 10, 3))
    np.testing.assert_allclose(pooled, expected, atol=1e-6)


@pytest.mark.slow
def test_dinov2_layers_equal_transformers(photo):
    theirs = pytest.importorskip("transformers").AutoModel.from_pretrained("facebook/dinov2-small")
    states = theirs(for_torch(photo), output_hidden_states=True).hidden_states
    tokens = [theirs.layernorm(states[block]).detach().numpy() for block in (4, 6, 8)]
    expected = np.hstack([summarised(x) for x in tokens])
    ours = zk.create_model("dinov2-layers", (224, 224, 3), 2, "pretrained").get_layer("backbone")
    np.testing.assert_allclose(ours(photo), expected, atol=2e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "resnet50"])
def test_resnets_equal_transformers_on_timms_weights(name, photo):
    transformers, load = (
        pytest.importorskip("transformers"),
        pytest.importorskip("safetensors.torch"),
    )
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    sizes, options = (sizes, {"resize": None}) if name == "resnet18" else ({}, {})
    theirs = transformers.ResNetModel(transformers.ResNetConfig(**sizes)).eval()
    names = {
        r"^conv1": "embedder.embedder.convolution",
        r"^bn1": "embedder.embedder.normalization",
        r"^layer(\d)": lambda found: f"encoder.stages.{int(found[1]) - 1}.layers",
        r"conv(\d)": lambda found: f"layer.{int(found[1]) - 1}.convolution",
        r"bn(\d)": lambda found: f"layer.{int(found[1]) - 1}.normalization",
        r"downsample\.0": "shortcut.convolution",
        r"downsample\.1": "shortcut.normalization",
    }
    state = load.load_file(fetch(f"timm/{name}.a1_in1k"))
    for pattern, new in names.items():
        state = {re.sub(pattern, new, k): v for k, v in state.items() if not k.startswith("fc")}
    theirs.load_state_dict(state)
    model = zk.create_model(name, (224, 224, 3), 2, "pretrained", **options)
    expected = theirs(for_torch(photo)).pooler_output.detach().flatten(1)
    ours = keras.Model(model.input, model.get_layer("pooling").output)
    np.testing.assert_allclose(ours(photo), expected, atol=1e-3)


TIMM_NAMES = {
    "deit-small": "deit_small_patch16_224.fb_in1k",
    "swin-tiny": "swin_tiny_patch4_window7_224.ms_in1k",
    "mambaout-tiny": "mambaout_tiny.in1k",
}


def assert_equals_timm(name, model, weights, photo):
    expected = model.forward_head(model.forward_features(for_torch(photo)), pre_logits=True)
    np.testing.assert_allclose(features(name, photo, weights), expected.detach(), atol=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMM_NAMES)
def test_equals_timm_on_random_weights(name, photo, tmp_path):
    pytest.importorskip("torch").manual_seed(0)
    model = pytest.importorskip("timm").create_model(TIMM_NAMES[name]).eval()
    for parameter in model.parameters():
        parameter.data += 0.02 * parameter.data.clone().normal_()
    pytest.importorskip("safetensors.torch").save_model(model, path := tmp_path / "m.safetensors")
    assert_equals_timm(name, model, path, photo)


@pytest.mark.slow
@pytest.mark.parametrize("name", TIMM_NAMES)
def test_equals_timm_on_published_weights(name, photo):
    timm = pytest.importorskip("timm")
    try:
        fetch(f"timm/{TIMM_NAMES[name]}")
    except zk.InputError as error:
        pytest.skip(str(error))
    model = timm.create_model(TIMM_NAMES[name], pretrained=True).eval()
    assert_equals_timm(name, model, "pretrained", photo)


def convnext_in_numpy(image, tensors, blocks):
    """The mean of the last block's output, from the equations of Liu et al. (2022)."""

    def layer(name):
        return tensors[f"{name}.weight"], tensors[f"{name}.bias"]

    def normed(x, name):
        scale, bias = layer(name)
        return (x - x.mean(-1)[..., None]) / np.sqrt(x.var(-1)[..., None] + 1e-6) * scale + bias

    def patches(x, name, size):
        windows = sliding_window_view(x, (size, size), (0, 1))[::size, ::size]
        return np.tensordot(windows, layer(name)[0], ((2, 3, 4), (1, 2, 3))) + layer(name)[1]

    x = normed(patches((image / 255 - IMAGENET_MEAN) / IMAGENET_STD, "stem.0", 4), "stem.1")
    places = [(stage, block) for stage, depth in enumerate((3, 3, 9, 3)) for block in range(depth)]
    for stage, block in places[:blocks]:
        if stage and not block:
            x = normed(x, f"stages.{stage}.downsample.0")
            x = patches(x, f"stages.{stage}.downsample.1", 2)
        name = f"stages.{stage}.blocks.{block}"
        windows = sliding_window_view(np.pad(x, [(3, 3), (3, 3), (0, 0)]), (7, 7), (0, 1))
        kernel, bias = layer(f"{name}.conv_dw")
        y = normed(np.einsum("hwcij,cij->hwc", windows, kernel[:, 0]) + bias, f"{name}.norm")
        y = y @ layer(f"{name}.mlp.fc1")[0].T + layer(f"{name}.mlp.fc1")[1]
        y = (y * norm.cdf(y)) @ layer(f"{name}.mlp.fc2")[0].T + layer(f"{name}.mlp.fc2")[1]
        x = x + tensors[f"{name}.gamma"] * y
    return x.mean(axis=(0, 1))


@pytest.mark.slow
def test_convnext_follows_its_equations(photo):
    tensors = pytest.importorskip("safetensors.numpy").load_file(
        fetch("timm/convnext_tiny.fb_in22k")
    )
    backbone = zk.create_model(
        "convnext-layers", (224, 224, 3), 2, "pretrained", blocks=[18]
    ).layers[1]
    expected = convnext_in_numpy(photo[0], tensors, 18)
    np.testing.assert_allclose(backbone(photo)[0, :768], expected, atol=1e-3)
