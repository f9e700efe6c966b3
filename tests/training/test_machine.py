import math
import os
import sys

import pytest
import tensorflow as tf
from helpers import run, striped

import zach_cli
import zach_keras as zk
from zach_keras import common
from zach_keras.training import compiled, runtime


@pytest.mark.parametrize(
    ("own", "files"),
    [
        (
            "0::/job/step",
            {"job/cpu.max": "50000 100000", "job/memory.max": "4096", "job/step/memory.max": "max"},
        ),
        (
            "4:memory:/job\n3:cpu:/",
            {
                "memory/job/memory.limit_in_bytes": "4096",
                "cpu/cpu.cfs_quota_us": "1000",
                "cpu/cpu.cfs_period_us": "1000",
            },
        ),
    ],
)
def test_a_containers_limits_are_respected(own, files, tmp_path, monkeypatch):
    for name, text in {**files, "own": own}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(common, "_CGROUP", tmp_path)
    monkeypatch.setattr(common, "_OWN_CGROUP", tmp_path / "own")
    assert (common.cpu_cores(), common.memory_bytes()) == (1, 4096)


def test_an_unused_gpu_is_warned_of(tmp_path, monkeypatch):
    if common.gpus():
        pytest.skip("needs a machine without a GPU")
    monkeypatch.setattr(runtime, "NVIDIA_GPUS", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert zk.Runtime().summary()[-1].endswith("float32; XLA off.")
    (tmp_path / "0000:01:00.0").mkdir()
    assert "cannot use this machine's NVIDIA GPU" in zk.Runtime().summary()[-1]


@pytest.mark.slow
def test_doctor(capfd):
    assert run("doctor") == 0
    assert capfd.readouterr().out.count(": ok, differs by") == 5


def test_set_up_must_come_before_tensorflow(monkeypatch):
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with pytest.warns(UserWarning, match="Restart"):
        zach_cli.set_up()
    with monkeypatch.context() as before_importing:
        before_importing.delitem(sys.modules, "tensorflow")
        zach_cli.set_up()
    assert os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"


def test_xla_off_compiles_nothing(monkeypatch):
    """XLA is broken here: calling a compiled function raises."""

    def broken(*arguments):
        raise AssertionError("XLA was used.")

    def function(work=None, **options):
        if options.get("jit_compile"):
            return broken if work else lambda decorated: broken
        return real(work, **options)

    real, data = tf.function, striped(4, 24)
    monkeypatch.setattr(tf, "function", function)
    monkeypatch.setattr(compiled, "_with_xla", compiled._with_xla.__wrapped__)
    recipe = zk.RECIPES["tuned"].replace(epochs=1, batch_size=128, mixup="on")
    settings = {"recipe": recipe, "options": {"stem_units": [4]}}
    fitted = zk.fit(data, runtime=zk.Runtime(xla="off"), **settings)
    assert fitted.plan["site_changes"] and len(zk.predict(fitted.model, data[0]).labels) == 12
    with pytest.raises(AssertionError, match="XLA was used"):
        zk.fit(data, **settings)


def test_the_pytorch_peer_is_the_default_model():
    torch = pytest.importorskip("torch")
    from benchmarks.contenders.torch_default import CompactCNN

    for side in (28, 112):
        ours, peer = zk.compact_cnn((side, side, 3), 8), CompactCNN(side, 8)
        trained = [p.numel() for p in peer.parameters() if p.requires_grad]
        assert trained == [math.prod(w.shape) for w in ours.trainable_weights]
        assert peer(torch.zeros(2, 3, side, side)).shape == (2, 8)
