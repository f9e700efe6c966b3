import functools
import re
import runpy
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from helpers import randomise, striped, tiny_model
from image_builders import COLOUR, texture, write
from PIL import Image

import zach_keras as zk
from zach_keras.data.covariates import Covariate
from zach_keras.export import converters, saved_model
from zach_keras.export.categories import category_codes
from zach_keras.export.serving import doubling_lone_pictures
from zach_keras.training.runtime import precision_policy
from zach_keras.workflows.export import ExportMismatch


def test_saved_model_in_the_loader_of_tf_serving(trained, trained_export, tmp_path):
    out = trained_export
    images = striped(3, side=12)[0][:7].astype("float32")
    expected, files = trained.model(images).numpy(), []
    for index, (mode, suffix) in enumerate(
        [("RGB", "jpg"), ("L", "jpg"), ("P", "png"), ("RGBA", "png"), ("LA", "png")]
    ):
        image = Image.fromarray(striped(2, side=41)[0][index, :30]).convert(mode)
        if "A" in mode:
            image.putalpha(200)
        image.save(path := tmp_path / f"{index}.{suffix}")
        files.append(path)
    predicted = zk.predict(trained.model, files)
    with tf.compat.v1.Session(graph=tf.Graph()) as session:
        signature = tf.compat.v1.saved_model.load(session, ["serve"], str(out)).signature_def[
            "serving_default"
        ]
        for count in (1, 7):
            feed = {signature.inputs["images"].name: images[:count]}
            found = session.run(signature.outputs["probabilities"].name, feed)
            np.testing.assert_allclose(found, expected[:count], atol=1e-5)
    with saved_model.signatures(out) as served:
        answer = served["serve_bytes"]([path.read_bytes() for path in files])
    np.testing.assert_allclose(answer["probabilities"], predicted.probabilities, atol=1e-3)
    assert answer["unfamiliar"].tolist() == predicted.unfamiliar.tolist()
    assert [label.decode() for label in answer["label"]] == predicted.labels
    assert tuple(name.decode() for name in answer["class_names"][4]) == predicted.class_names
    with pytest.raises(zk.InputError, match="overwrite=True"):
        zk.export_model(trained.model, out)
    with pytest.raises(zk.InputError, match="other files"):
        zk.export_model(trained.model, tmp_path, overwrite=True)


@pytest.fixture(scope="module")
def served_files(tmp_path_factory):
    """A model whose answer hangs on every pixel, as a function from files to its two answers."""
    network = randomise(zk.network_of(zk.create_model("logreg", (12, 16, 3), 3)), 0.1)
    model = zk.package(network, zk.ClassNames(list("abc"), details={"decoding": {"revision": 2}}))
    out = zk.export_model(model, tmp_path_factory.mktemp("served") / "1").path
    with saved_model.signatures(out) as served:
        yield lambda path: (
            served["serve_bytes"]([path.read_bytes()])["probabilities"],
            zk.predict(model, path).probabilities,
        )


@pytest.mark.parametrize("suffix", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_served_files_are_turned_upright(orientation, suffix, served_files, tmp_path):
    exif = Image.Exif()
    exif[274] = orientation
    served, predicted = served_files(write(tmp_path, f"a.{suffix}", COLOUR, exif=exif))
    np.testing.assert_allclose(served, predicted, atol=0.01)


@pytest.mark.parametrize("colours", [2, 4, 16, 200])
def test_served_palettes_of_any_depth(colours, served_files, tmp_path):
    Image.fromarray(COLOUR).quantize(colours).save(tmp_path / "a.png")
    np.testing.assert_allclose(*served_files(tmp_path / "a.png"), atol=0.01)


def test_every_sample_png_and_jpeg_is_served_as_predicted_or_refused(served_files, assets):
    paths = [p for p in (assets / "data/formats").glob("*/*") if p.suffix in (".png", ".jpg")]
    refused = []
    for path in paths:
        try:
            np.testing.assert_allclose(*served_files(path), atol=0.02, err_msg=path.name)
        except tf.errors.InvalidArgumentError:
            refused.append(path.name)
    assert len(refused) < len(paths) / 10, refused


@pytest.fixture
def runtimes():
    for module in ("ai_edge_litert", "onnxruntime", "tf2onnx"):
        pytest.importorskip(module)


def test_onnx_and_int8_of_a_trained_model(trained, photos, tmp_path, runtimes):
    assert zk.export_model(trained.model, tmp_path / "m.onnx", "onnx").difference < 1e-4
    small = zk.export_model(trained.model, tmp_path / "m.tflite", "litert", int8=True, data=photos)
    assert small.size_bytes < 500_000 and small.macro_f1[1] >= small.macro_f1[0] - 0.02


@pytest.mark.parametrize("format", ["litert", "onnx"])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("zach-vit", {"resize": 32, "patch_size": 8}),
        ("mdmlp", {"depth": 1, "attention_tool": True}),
    ],
)
@pytest.mark.slow
def test_mixed_precision_models_export_in_float32(name, options, format, tmp_path, runtimes):
    with precision_policy("mixed_bfloat16"):
        model = zk.package(zk.create_model(name, (8, 8, 1), 2, **options), ["float16", "b"])
    done = zk.export_model(model, tmp_path / "model", format)
    assert done.difference < 1e-4 and "['float16', 'b']" in done.client.read_text()


@pytest.fixture(scope="module")
def model_of_depth(tmp_path_factory):
    """A function from a rule for 16-bit files, or None for 8 bits, to a model and its answers."""

    @functools.cache
    def trained(deep):
        folder = tmp_path_factory.mktemp("depth")
        for number in range(30):
            image = texture(number, 70 + number)[:60] // 2 + np.uint8(15 * (number % 3))
            write(
                folder, f"data/{number % 3}/{number}.png", image * np.uint16(9) if deep else image
            )
        options = {"intensity": deep or "auto", "positive_class": "1", "threshold": 0.05}
        run = zk.train(folder / "data", folder / "run", model="logreg", image_size=12, **options)
        return run.model, zk.predict(run.model, folder / "data")

    return trained


@pytest.mark.parametrize(
    ("format", "preprocessing", "deep"),
    [
        ("savedmodel", False, "shared"),
        *((format, False, None) for format in ("onnx", "litert")),
        *((format, True, "per-image") for format in ("onnx", "litert")),
        ("litert", True, None),
        ("onnx", True, "shared"),
    ],
)
def test_each_exports_client_agrees_with_predict(
    format, preprocessing, deep, model_of_depth, tmp_path, runtimes
):
    model, expected = model_of_depth(deep)
    client = zk.export_model(model, tmp_path / "out", format, preprocessing=preprocessing).client
    classify = runpy.run_path(str(client))["classify"]
    labels, probabilities = zip(*map(classify, expected.paths), strict=True)
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=2e-3)
    assert list(labels) == expected.labels


RULES = {
    "multiclass": {"class_weights": [5.0, 1.0, 0.2]},
    "ordinal": {"class_weights": [0.2, 1.0, 5.0]},
    "multilabel": {"thresholds": {"a": 0.2, "b": 0.5, "c": 0.8}},
}


def outputs_by_position(path, images):
    """Run a file as a program does that knows no output's name."""
    if path.suffix == ".onnx":
        import onnxruntime

        return onnxruntime.InferenceSession(path).run(None, {"images": images})
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path))
    (given,) = interpreter.get_input_details()
    interpreter.resize_tensor_input(given["index"], images.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(given["index"], images)
    interpreter.invoke()
    return [interpreter.get_tensor(one["index"]) for one in interpreter.get_output_details()]


@pytest.mark.parametrize(("format", "name"), [("onnx", "m.onnx"), ("litert", "m.tflite")])
@pytest.mark.parametrize("task", RULES)
def test_a_plain_file_gives_the_decision_second(task, format, name, tmp_path, runtimes, random):
    layers = [keras.layers.Rescaling(1 / 64, -2), keras.layers.Flatten(), keras.layers.Dense(3)]
    stored = {"names": ["a", "b", "c"], "task": task, **RULES[task]}
    network = keras.Sequential([keras.Input((2, 2, 3)), *layers])
    model = zk.package(network, zk.ClassNames.storing(stored))
    images = random.randint(0, 256, (50, 2, 2, 3)).astype("uint8")
    expected = zk.predict(model, images)
    path = zk.export_model(model, tmp_path / name, format).path
    probabilities, decisions = outputs_by_position(path, images.astype("float32"))
    np.testing.assert_allclose(probabilities, expected.probabilities, atol=1e-5)
    np.testing.assert_array_equal(decisions, expected.decisions)
    assert (decisions != expected.task.most_probable(probabilities)).any()


def test_a_saved_model_matches_categories_as_predict_does():
    cells = [
        "-1",
        "1",
        "0",
        "+1",
        "1.5",
        "-1.5",
        "10",
        "01",
        "A-B-C",
        "a",
        "-",
        "+",
        "B-",
        "B+",
        "",
    ]
    cells += ["Straße", "score -1", "score 1", "grade_2", "men's", "Ärzte", "1-2", "1 2", "T1"]
    covariate = Covariate.fit("c", np.repeat(cells, 3))
    typed = ["\u22121", " 1 ", "1.0", "1,50", "-1.50", "10.0", "a b_c", "'-1", "STRASSE", "N/A"]
    typed += ["Score  -1", "Score-1", "GRADE-2", "men\u2019s", "ÄRZTE", "new", "b\xa0+", "Unknown"]
    texts = [*cells, *typed, *covariate.levels]
    found = category_codes(covariate, tf.constant(texts)).numpy()
    expected = covariate.codes(np.array(texts))
    assert dict(zip(texts, found, strict=True)) == dict(zip(texts, expected, strict=True))
    assert len(set(found[:2])) == 2


@pytest.mark.parametrize(
    ("shape", "computed"),
    [((1, 4, 4, 3), 2), ((3, 4, 4, 3), 3), ((1, 1, 4, 4, 3), 2), ((1, 5, 4, 4, 1), 1)],
)
def test_a_saved_model_never_computes_one_picture_alone(shape, computed):
    def endpoint(images, ages):
        return {"rows": ages * 0 + len(images)}

    found = doubling_lone_pictures(endpoint)(tf.zeros(shape), tf.zeros(shape[:1]))["rows"]
    assert found.numpy().tolist() == [computed] * shape[0]


def test_a_saved_model_needs_no_xla(tmp_path):
    grouped = keras.layers.Conv2D(6, 3, groups=3), keras.layers.GlobalAveragePooling2D()
    model = keras.Sequential([keras.Input((8, 8, 3)), keras.layers.Rescaling(0.01), *grouped])
    out = zk.export_model(model, tmp_path / "served").path
    with tf.Graph().as_default():
        meta = tf.compat.v1.saved_model.load(tf.compat.v1.Session(), ["serve"], str(out))
    assert not re.search(r'_XlaMustCompile"\s+value {\s+b: true', str(meta))


def test_a_mismatch_fails_and_leaves_nothing(tmp_path, monkeypatch, runtimes):
    real = converters.onnx_runner
    monkeypatch.setattr(converters, "onnx_runner", lambda *a: lambda x: real(*a)(x) + 2e-4)
    with pytest.raises(ExportMismatch):
        zk.export_model(tiny_model((8, 8, 3), 2), tmp_path / "m.onnx", "onnx")
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_says_how_to_install_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    with pytest.raises(zk.InputError, match=r"pip install .*\[export\]"):
        zk.export_model(tiny_model((8, 8, 3), 2), tmp_path / "m.onnx", "onnx")


def test_a_saved_model_holds_each_weight_once(tmp_path):
    layers = [keras.layers.Flatten(), keras.layers.Dense(4000), keras.layers.Dense(2, "softmax")]
    model = zk.package(keras.Sequential([keras.Input((16, 16, 3)), *layers]), ["a", "b"])
    assert zk.export_model(model, tmp_path / "1").size_bytes < 1.1 * 4 * model.count_params()
