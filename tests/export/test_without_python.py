"""What TF Serving does with a SavedModel: the C loader, and the warm-up requests."""

import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from helpers import striped, tiny_model, write_folder
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

import zach_keras as zk
from zach_keras.export.saved_model import signatures
from zach_keras.inference.answers import answers_of

IMAGES, LABELS = striped(6, 12)


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("needs a C compiler")
    path, library = tmp_path_factory.mktemp("c") / "serve_bytes", tf.sysconfig.get_lib()
    flags = [f"-I{tf.sysconfig.get_include()}", f"-L{library}", f"-Wl,-rpath,{library}"]
    libraries = [
        "-l:libtensorflow_cc.so.2",
        "-l:libtensorflow_framework.so.2",
        "-Wl,--allow-shlib-undefined",
    ]
    subprocess.run(
        ["cc", Path(__file__).with_name("serve_bytes.c"), "-o", path, *flags, *libraries],
        check=True,
    )
    return path


OTHER_TASKS = [
    pytest.param(task, marks=pytest.mark.slow) for task in ("grades", "findings", "number")
]


@pytest.fixture(scope="module", params=["default", "16 bits", *OTHER_TASKS])
def exported(request, tmp_path_factory, trained, trained_export):
    folder, kind = tmp_path_factory.mktemp("exported"), request.param
    write_folder(
        folder / "data",
        IMAGES[..., 0].astype("uint16") * 16 if kind == "16 bits" else IMAGES,
        LABELS,
    )
    data = {
        "findings": (IMAGES, np.c_[LABELS > 0, LABELS < 2]),
        "number": (IMAGES, LABELS + np.arange(18) / 37),
    }
    options = {"task": "ordinal"} if kind == "grades" else {}
    if kind == "default":
        return trained.model, trained_export, folder / "data/1/006.png"
    model = zk.fit(data.get(kind, folder / "data"), model="logreg", **options).model
    assert not zk.export_model(model, folder / "1").notes
    return model, folder / "1", folder / "data/1/006.png"


def test_a_c_program_gets_predicts_answer(program, exported):
    model, folder, file = exported
    graph = SavedModel.FromString((folder / "saved_model.pb").read_bytes()).meta_graphs[0]
    signature, expected = graph.signature_def["serve_bytes"], zk.predict(model, file)
    tensors = (
        signature.inputs["image_bytes"],
        signature.outputs[answers_of(expected.task).output_name],
    )
    printed = subprocess.check_output(
        [program, folder, *(t.name for t in tensors), file], text=True
    )
    assert list(map(float, printed.split())) == pytest.approx(expected.outputs[0], abs=0.02)


def test_the_warm_up_requests_are_tf_servings_and_run(exported):
    logs = pytest.importorskip("tensorflow_serving.apis.prediction_log_pb2")
    records = tf.data.TFRecordDataset(exported[1] / "assets.extra/tf_serving_warmup_requests")
    requests = [logs.PredictionLog.FromString(r.numpy()).predict_log.request for r in records]
    with signatures(exported[1]) as served:
        assert {request.model_spec.signature_name for request in requests} == set(served) - {
            "serve"
        }
        for request in requests:
            (tensor,) = request.inputs.values()
            outputs = served[request.model_spec.signature_name](tf.make_ndarray(tensor))
            assert {len(values) for values in outputs.values()} == {1}


def test_a_folder_without_a_version_gets_a_note(tmp_path):
    model = tiny_model((4, 4, 3), 2)
    assert "served/1" in zk.export_model(model, tmp_path / "served").notes[0]
