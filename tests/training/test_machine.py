import math
import os
import sys
import warnings

import pytest
from helpers import run, striped

import zach_cli
import zach_keras as zk
from zach_keras import common
from zach_keras.training import runtime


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


def test_doctor(capfd):
    assert run("doctor") == 0
    assert capfd.readouterr().out.count(": ok, differs by") == 5


def test_the_slow_path_is_named_until_set_up_has_run(monkeypatch):
    def prepare():
        zk.prepare(zk.compact_cnn((8, 8, 3), 3, [4]), striped(2), "paper")

    if common.gpus():
        pytest.skip("needs a machine without a GPU")
    with warnings.catch_warnings(action="error", category=UserWarning):
        prepare()
    monkeypatch.delenv("TF_ENABLE_ONEDNN_OPTS")
    monkeypatch.setenv("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    with pytest.warns(UserWarning, match="Restart"):
        zach_cli.set_up()
    with pytest.warns(UserWarning, match=r"zach_cli\.set_up"):
        prepare()
    with monkeypatch.context() as before_importing:
        before_importing.delitem(sys.modules, "tensorflow")
        zach_cli.set_up()
    assert os.environ["TF_ENABLE_ONEDNN_OPTS"] == "1"


def test_the_pytorch_peer_is_the_default_model():
    torch = pytest.importorskip("torch")
    from benchmarks.contenders.torch_default import CompactCNN

    for side in (28, 112):
        ours, peer = zk.compact_cnn((side, side, 3), 8), CompactCNN(side, 8)
        trained = [p.numel() for p in peer.parameters() if p.requires_grad]
        assert trained == [math.prod(w.shape) for w in ours.trainable_weights]
        assert peer(torch.zeros(2, 3, side, side)).shape == (2, 8)
