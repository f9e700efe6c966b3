import configparser
import re
import subprocess
import sys
import zipfile

import pytest
from helpers import ROOT, finish, start

IMPORTS = {
    "gpu": "tensorflow, nvidia.cudnn",
    "medmnist": "medmnist.dataset",
    "pretrained": "huggingface_hub, safetensors",
    "export": "ai_edge_litert.interpreter, onnxruntime, tf2onnx",
    "dicom": "pydicom, libjpeg, openjpeg",
    "video": "av",
    "volumes": "nibabel, SimpleITK",
    "heic": "pillow_heif",
    "serve": "fastapi, prometheus_client, python_multipart, uvicorn",
    "docs": "mkdocs, mkdocstrings",
    "notebooks": "ipykernel, nbclient, nbformat",
    "dev": "hypothesis, jax, mypy, pytest, ruff",
}


def test_every_extra_is_listed_here():
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    assert set(config["options.extras_require"]) == set(IMPORTS)


@pytest.mark.parametrize("package", ["keras", "tensorflow"])
def test_the_pinned_release_is_the_newest_that_an_install_may_get(package):
    pin = re.search(rf"(?m)^{package}==(\d+)\.(\d+)", (ROOT / "requirements.txt").read_text())
    cap = re.search(rf"(?m)^ +{package}>=.*,<(.*)", (ROOT / "setup.cfg").read_text())
    assert cap[1] == f"{pin[1]}.{int(pin[2]) + 1}"


def test_the_wheel_holds_every_module_and_data_file(tmp_path):
    pytest.importorskip("build")
    finish(start("-m", "build", "--no-isolation", "--outdir", tmp_path, ROOT))
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    wanted = {
        path.relative_to(ROOT).as_posix()
        for package in ("zach_keras", "zach_cli", "mdmlp_keras", "benchmarks")
        for path in (ROOT / package).rglob("*")
        if path.suffix in (".py", ".json", ".html", ".jinja", ".js", ".css")
    }
    assert wanted <= packed


@pytest.mark.slow
def test_the_lowest_versions_install_and_train(photos, tmp_path):
    config = configparser.ConfigParser()
    config.read(ROOT / "setup.cfg")
    lowest = [
        line.replace(">=", "==") if line.count(".") == 2 else f"{line.replace('>=', '~=')}.0"
        for line in re.sub(",<.*", "", config["options"]["install_requires"]).split()
    ]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", ROOT, *lowest], check=True)
    for command in (
        [
            "train",
            photos,
            "--out",
            "run",
            "--epochs",
            "2",
            "--folds",
            "2",
            "--group-by",
            r"\d\.png",
        ],
        ["predict", "run", photos, "--out", "predictions.csv"],
        ["export", "run", "--out", "served"],
    ):
        subprocess.run([python, "-m", "zach_cli", *command], cwd=tmp_path, check=True)
    assert (tmp_path / "served/saved_model.pb").exists()


@pytest.mark.slow
@pytest.mark.parametrize("extra", IMPORTS)
def test_an_extra_installs_and_imports(extra, tmp_path):
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    python = tmp_path / "venv/bin/python"
    subprocess.run([python, "-m", "pip", "install", "-q", f"{ROOT}[{extra}]"], check=True)
    script = f"import zach_keras, {IMPORTS[extra]}; print(zach_keras.__file__)"
    assert "site-packages" in subprocess.check_output(
        [python, "-c", script], cwd=tmp_path, text=True
    )
