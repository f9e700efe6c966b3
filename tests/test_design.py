"""What holds for the package as a whole."""

import ast
import doctest
import inspect
import re

import numpy as np
import pytest
from helpers import ROOT, finish, run, start, striped

import mdmlp_keras as mk
import zach_keras as zk

ORDER = re.findall(r"^\| `(\w+)` \|", (ROOT / "docs/contributing.md").read_text(), re.M)
PUBLIC = [getattr(package, name) for package in (zk, mk) for name in package.__all__]


def test_each_package_imports_only_from_those_above_it_in_the_contributors_map():
    assert set(ORDER) == {path.parent.name for path in ROOT.glob("zach_keras/*/__init__.py")}
    for rank, package in enumerate(ORDER):
        for path in (ROOT / "zach_keras" / package).rglob("*.py"):
            depth = len(path.relative_to(ROOT).parts) - 1
            imports = (
                n for n in ast.walk(ast.parse(path.read_text())) if isinstance(n, ast.ImportFrom)
            )
            used = {
                node.module.partition(".")[0]
                for node in imports
                if node.level == depth and node.module
            }
            assert not used & set(ORDER[rank + 1 :]), path


@pytest.fixture(scope="module")
def namespace():
    images, labels = striped(8)
    model = zk.fit((images, labels), model="logreg").model
    return {"zk": zk, "mk": mk, "np": np, "images": images, "labels": labels, "model": model}


@pytest.mark.parametrize("item", [*filter(callable, PUBLIC)], ids=lambda item: item.__name__)
def test_each_docstring_has_an_example_that_runs(item, namespace, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    parser, report = doctest.DocTestParser(), []
    test = parser.get_doctest(inspect.getdoc(item), dict(namespace), item.__name__, None, 0)
    failed, tried = doctest.DocTestRunner().run(test, out=report.append)
    assert tried and not failed, "".join(report)


def test_version(capsys):
    with pytest.raises(SystemExit):
        run("--version")
    assert capsys.readouterr().out == f"zach-keras {zk.__version__}\n"


ON_JAX = """
import sys

class Absent:
    def find_spec(self, name, *_):
        if name == "tensorflow":
            raise ModuleNotFoundError(name)

sys.meta_path.insert(0, Absent())
from pathlib import Path
import keras, numpy as np, zach_keras as zk
from helpers import ROOT, striped

for path in ROOT.glob("tests/formats/*/layers/*.keras"):
    stored = np.load(path.with_suffix(".npz"))
    found = keras.saving.load_model(path)(stored["inputs"], training=False)
    np.testing.assert_allclose(found, stored["outputs"], atol=1e-4, err_msg=path.name)
folder = ROOT / "tests/formats/1/train"
found = zk.predict(folder, f"{folder}-images").probabilities
np.testing.assert_allclose(found, np.load(f"{folder}-expected.npz")["probabilities"], atol=1e-4)
model = zk.compact_cnn((8, 8, 3), 3)
model.compile("adam", "sparse_categorical_crossentropy")
assert np.isfinite(model.fit(*striped(4), epochs=3, verbose=0).history["loss"]).all()
model, images = zk.package(model, ["a", "b", "c"]), striped(1)[0]
assert len(zk.explain(model, images[:1])[0]) == 1
for work in (
    lambda: zk.fit(striped(4)),
    lambda: zk.export_model(model, "never-written"),
    lambda: zk.explain(model, images, method="layercam"),
):
    try:
        work()
    except zk.InputError as error:
        assert "KERAS_BACKEND=tensorflow" in str(error), error
    else:
        raise AssertionError("It ran without TensorFlow.")
print(keras.backend.backend())

images, labels = striped(4)
small = {"zach-vit": {"resize": 32}, "zach-vit-plus": {}, "mdmlp": {"depth": 1}}
for name, options in small.items():
    keras.utils.set_random_seed(0)
    model = zk.create_model(name, (8, 8, 3), 3, **options)
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy")
    losses = model.fit(images, labels, epochs=20, verbose=0).history["loss"]
    assert losses[-1] < losses[0], (name, losses)
from benchmarks.contenders.works import Work
from benchmarks.measures import on_jax

on_jax.PRECISIONS = ("mixed_float16",)
(row,) = on_jax.fit_table(Work("compact-cnn", (4, 4, 3), 3, "tuned", ()), 2).rows
assert float(row[2]) < float(row[1]), row
"""


@pytest.mark.slow
def test_layers_and_models_on_jax_without_tensorflow():
    pytest.importorskip("jax")
    environment = {"KERAS_BACKEND": "jax", "JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    assert finish(start("-c", ON_JAX, env=environment))[0] == "jax\n"


ON_DEMAND = """
import sys
from zach_cli.main import main
from zach_cli.process import run_command

assert main(["inspect", sys.argv[1]]) == 0
assert not {"tensorflow", "matplotlib", "scipy.optimize", "requests"} & set(sys.modules)
assert main(["predict", sys.argv[2], sys.argv[1], "--out", sys.argv[3]]) == 0
assert "tensorflow" not in sys.modules
run_command(lambda: 0)
import keras, zach_keras.workflows.predict
assert "jax" not in sys.modules

def layers():
    kinds = keras.saving.get_custom_objects().values()
    return {kind for kind in kinds if isinstance(kind, type) and issubclass(kind, keras.Layer)}

before = layers()
assert zach_keras.compact_cnn and layers() == before
"""


def test_commands_import_only_what_they_use(tmp_path):
    folder = ROOT / "tests/formats/3/train"
    finish(start("-c", ON_DEMAND, f"{folder}-images", folder, tmp_path / "a.csv"))
    assert zk.predict(folder, f"{folder}-images").labels[0] in (tmp_path / "a.csv").read_text()
