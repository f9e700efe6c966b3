import gc
import os
import shutil

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
# Each worker has a core, and the arrays are tiny: more threads would only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
# Otherwise tf2onnx copies the graph before each of its optimisers, which is half of an export.
os.environ.setdefault("TF2ONNX_CATCH_ERRORS", "FALSE")

from pathlib import Path

import hypothesis
import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import striped, write_folder
from matplotlib.figure import Figure
from safetensors.numpy import save_file

import zach_keras as zk
from zach_cli.main import main
from zach_keras.models.pretrained import mobilenet
from zach_keras.training.runtime import keep_freed_memory

# Two logical devices, for the mirrored strategy. This must come before any operation.
tf.config.set_logical_device_configuration(
    tf.config.list_physical_devices("CPU")[0], [tf.config.LogicalDeviceConfiguration()] * 2
)
keep_freed_memory()
gc.freeze()  # Tracing makes many objects, and each collection would walk TensorFlow's too.
gc.set_threshold(20_000)
hypothesis.settings.register_profile(
    "quick", derandomize=True, max_examples=25, deadline=None, database=None
)
hypothesis.settings.load_profile("quick")


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not tf.config.list_physical_devices("GPU"):
        pytest.skip("needs a GPU")
    keras.utils.set_random_seed(0)  # A test's own networks start from the same weights each run.


@pytest.fixture(autouse=True)
def unrendered(request, monkeypatch):
    """A report's figures are built, but rendering them would take most of a tiny run's time.

    They are rendered in shared fixtures, and in tests that are marked `renders`.
    """

    def savefig(figure, target, **_):
        target.write(b"figure") if hasattr(target, "write") else Path(target).write_bytes(b"figure")

    if not request.node.get_closest_marker("renders"):
        monkeypatch.setattr(Figure, "savefig", savefig)


@pytest.fixture(scope="session")
def assets():
    folder = os.environ.get("ZACH_KERAS_TEST_ASSETS")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set ZACH_KERAS_TEST_ASSETS to the folder with golden/ and data/")
    return Path(folder).resolve()


@pytest.fixture
def random():
    return np.random.RandomState(0)


@pytest.fixture(scope="session")
def stripes_npz(tmp_path_factory):
    """Three classes of 8 px images: 12, 4 and 7 a class."""
    arrays = {}
    for seed, (split, each) in enumerate((("train", 12), ("val", 4), ("test", 7))):
        images, labels = striped(each, seed=seed)
        arrays.update({f"{split}_images": images, f"{split}_labels": labels[:, None]})
    path = tmp_path_factory.mktemp("data") / "stripes.npz"
    np.savez_compressed(path, **arrays)
    return path


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    """A folder a class, with names that are awkward in a page or a CSV file."""
    images, labels = striped(15, side=12)
    names = ["=1+1", "<b>é $x^$", "label"]
    return write_folder(tmp_path_factory.mktemp("photos"), images, [names[i] for i in labels])


@pytest.fixture(scope="session")
def trained(photos, tmp_path_factory):
    return zk.train(photos, tmp_path_factory.mktemp("run"), epochs=6)


@pytest.fixture(scope="session")
def trained_export(trained, tmp_path_factory):
    """The folder of that model's SavedModel, as the command writes it."""
    out = tmp_path_factory.mktemp("served") / "1"
    assert main(["export", str(trained.out / "model.keras"), "--out", str(out)]) == 0
    return out


@pytest.fixture(scope="session")
def stem_file(tmp_path_factory):
    """Random weights under the publisher's names and in PyTorch's order of axes."""
    images, tensors = keras.Input((32, 32, 3)), {}
    random = np.random.RandomState(0)
    for layer in keras.Model(images, mobilenet._stages(images)).layers:
        kinds = ("weight", "bias", "running_mean", "running_var")
        for kind, value in zip(kinds, layer.get_weights(), strict=False):
            if value.ndim == 4:
                is_depthwise = isinstance(layer, keras.layers.DepthwiseConv2D)
                value = value.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))
                value = random.randn(*value.shape) / np.sqrt(value[0].size)
            tensors[f"{layer.name.replace('-', '.')}.{kind}"] = value.astype("float32")
    save_file(tensors, path := tmp_path_factory.mktemp("stem") / "model.safetensors")
    return path


@pytest.fixture
def medmnist_module(tmp_path, monkeypatch):
    """Imports a module of the official package, which makes a folder in HOME as it loads."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda name: pytest.importorskip(f"medmnist.{name}")


@pytest.fixture(scope="module")
def browser():
    """Headless Chromium.

    It lasts for one module, since Playwright holds this thread's event loop while it runs.
    """
    if not (program := shutil.which("chromium")):
        pytest.skip("needs Chromium")
    quiet = ["background-networking", "component-update", "quic", "sync"]
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=program, args=[f"--disable-{feature}" for feature in quiet]
        )


@pytest.fixture
def tab(browser):
    """A new Playwright page. The test fails if a script on it raises an error."""
    context, errors = browser.new_context(), []
    context.set_default_timeout(60_000)
    page = context.new_page()
    page.on("pageerror", lambda error: errors.append(error))
    yield page
    context.close()
    assert not errors
