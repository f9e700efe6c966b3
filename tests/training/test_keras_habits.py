"""`include_top`, `pooling` and `metrics`, as a Keras user types them."""

import keras
import numpy as np
import pytest
from helpers import striped, tiny_model
from sklearn import metrics

import mdmlp_keras as mk
import zach_keras as zk


@pytest.mark.parametrize(
    ("factory", "options"),
    [
        (zk.zach_vit, {"patch_size": 4}),
        (zk.compact_cnn, {}),
        (zk.zach_vit_plus, {}),
        (mk.mdmlp, {"depth": 1}),
    ],
)
def test_a_model_without_its_top(factory, options):
    images, whole = striped(1)[0].astype("float32"), factory((8, 8, 3), 3, **options)
    outputs = {}
    for pooling in (None, "avg", "max"):
        base = factory((8, 8, 3), include_top=False, pooling=pooling, **options)
        base.set_weights(whole.get_weights()[: len(base.weights)])
        outputs[pooling] = base(images).numpy()
    assert outputs[None].ndim == 3
    np.testing.assert_allclose(outputs["avg"], outputs[None].mean(axis=1), atol=1e-5)
    np.testing.assert_allclose(outputs["max"], outputs[None].max(axis=1), atol=1e-5)
    pooled = keras.Model(whole.input, whole.get_layer("pooling").output)(images)
    np.testing.assert_allclose(pooled[:, : outputs["avg"].shape[1]], outputs["avg"], atol=1e-5)


def scored(labels, width, given, tmp_path):
    images, network = striped(8)[0], tiny_model((8, 8, 3), width)
    setup = zk.prepare(
        network, (images, labels), zk.Recipe(label_smoothing=0.1, mixup="on"), metrics=given
    )
    network.fit(setup.dataset, verbose=0)
    network.save(tmp_path / "checkpoint.keras")
    network = keras.saving.load_model(tmp_path / "checkpoint.keras")
    return network.evaluate(images, labels, verbose=0, return_dict=True), setup.finish()(
        images
    ).numpy()


def test_metrics_of_two_classes_are_about_the_second(tmp_path):
    labels = np.where(np.arange(24) % 3 == 0, 7, 2)
    given = [
        "accuracy",
        keras.metrics.AUC(9999, name="auc"),
        "sparse_categorical_crossentropy",
        keras.metrics.F1Score("macro"),
    ]
    ours, outputs = scored(labels, 2, given, tmp_path)
    assert ours["auc"] == pytest.approx(metrics.roc_auc_score(labels, outputs[:, 1]), abs=0.02)
    assert ours["sparse_categorical_crossentropy"] == pytest.approx(
        metrics.log_loss(labels, outputs), abs=1e-4
    )
    assert ours["f1_score"] == pytest.approx(
        metrics.f1_score(labels == 7, outputs.argmax(1), average="macro"), abs=1e-4
    )


def test_metrics_of_a_number_are_in_its_units(tmp_path):
    labels = 100 + 3.3 * np.arange(24)
    ours, outputs = scored(labels, 1, ["mse"], tmp_path)
    assert ours["mean_squared_error"] == pytest.approx(
        metrics.mean_squared_error(labels, outputs), rel=1e-3
    )


def test_metrics_of_findings_skip_the_unknown(tmp_path):
    labels = np.c_[np.arange(24) % 2, np.arange(24) % 3 - 1]
    ours, outputs = scored(labels, 2, [keras.metrics.Precision(0.1, name="precision")], tmp_path)
    known = labels >= 0
    assert ours["precision"] == pytest.approx(
        metrics.precision_score(labels[known], outputs[known] > 0.1)
    )
