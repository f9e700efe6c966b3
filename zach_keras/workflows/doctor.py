"""What is installed, and whether it works."""

import importlib.metadata
import platform
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..common import gpus, tf
from ..data.dataset import Split
from ..decoding.rule import USUAL_SIDE
from ..inference.predictor import Predictor
from ..models.trained import load_model, save_model
from ..training.recipes import RECIPES
from ..training.result import FitResult
from ..training.runtime import CHOICES, Runtime
from ..version import __version__
from .export import export
from .fit import fit

EXTRAS = {
    "gpu": ("nvidia-cudnn-cu12",),
    "dicom": ("pydicom", "pylibjpeg"),
    "video": ("av",),
    "volumes": ("nibabel",),
    "export": ("onnxruntime", "tf2onnx", "ai-edge-litert"),
    "serve": ("fastapi", "uvicorn"),
    "pretrained": ("huggingface_hub", "safetensors"),
    "medmnist": ("medmnist",),
}
FAILED = "FAILED"

_TOLERANCE = 0.05
"""How far a probability may differ after a few steps in another precision."""


def _versions(packages: tuple[str, ...]) -> str:
    try:
        return ", ".join(f"{name} {importlib.metadata.version(name)}" for name in packages)
    except importlib.metadata.PackageNotFoundError:
        return "not installed"


def _checked(name: str, check: Callable[[], float], limit: float) -> str:
    started = time.perf_counter()
    try:
        difference = check()
    except Exception as error:  # Whatever it is, it belongs in the bug report.
        return f"{name}: {FAILED}, {type(error).__name__}: {' '.join(str(error).split())[:400]}"
    verdict = "ok" if difference <= limit else FAILED
    return f"{name}: {verdict}, differs by {difference:.0e}, {time.perf_counter() - started:.0f} s"


def _speed() -> str:
    """Time the default model at its usual size, on the path that `train` takes here."""
    images = np.random.RandomState(0).randint(0, 256, (64, USUAL_SIDE, USUAL_SIDE, 3), "uint8")
    recipe = RECIPES["tuned"].replace(epochs=50 if gpus() else 2, fresh_statistics=False)
    fitted = fit((images, np.arange(64) % 2), recipe=recipe)
    each = fitted.plan["steps"] * recipe.batch_size / len(fitted.history)
    rate = each / np.median([epoch["seconds"] for epoch in fitted.history[1:]])
    return f"Training the default model at {USUAL_SIDE} px: {rate:,.0f} images a second"


def doctor() -> Iterator[str]:
    """Yield lines for a bug report. The line of a check that fails holds `FAILED`."""
    yield f"zach-keras {__version__}, Python {platform.python_version()}, {platform.platform()}"
    yield f"tensorflow {tf.__version__}, {_versions(('keras', 'numpy', 'scikit-learn', 'pillow'))}"
    yield from (f"Extra {extra}: {_versions(packages)}" for extra, packages in EXTRAS.items())
    yield from Runtime("single").summary()
    labels = np.arange(24) % 3
    noise = np.random.RandomState(0).randint(0, 150, (24, 12, 12, 3))
    split = Split(noise + 100 * np.eye(3)[labels, None, None], labels)
    recipe = RECIPES["tuned"].replace(epochs=1, symmetry="none", fresh_statistics=False)

    def trained(precision: str, xla: str = "auto") -> FitResult:
        runtime, small = Runtime("single", precision, xla), {"stem_units": [8, 8]}
        return fit(split, list("rgb"), recipe=recipe, options=small, runtime=runtime)

    with tf.device("CPU"):
        reference = trained("float32", "off").model
    expected = Predictor(reference, device="CPU")(split.images)
    for precision in CHOICES["precision"][1:]:

        def short_fit(precision: str = precision) -> float:
            return float(np.abs(trained(precision).predictor()(split.images) - expected).max())

        yield _checked(f"A short fit in {precision}, against the CPU", short_fit, _TOLERANCE)
    yield _speed()
    with tempfile.TemporaryDirectory() as folder:

        def reloaded() -> float:
            save_model(reference, path := Path(folder, "model.keras"))
            outputs = Predictor(load_model(path), device="CPU")(split.images)
            return float(np.abs(outputs - expected).max())

        yield _checked("Save and load", reloaded, 1e-6)
        yield _checked("Export", lambda: export(reference, f"{folder}/served").difference, 1e-4)
