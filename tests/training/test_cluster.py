import json
import socket

import numpy as np
import pytest
from helpers import TINY, finish, start, wait_for

import zach_keras as zk


def start_workers(arguments, outs):
    with socket.socket() as first, socket.socket() as second:
        for held in (first, second):
            held.bind(("127.0.0.1", 0))
        addresses = [f"127.0.0.1:{held.getsockname()[1]}" for held in (first, second)]
    configs = [
        {"cluster": {"worker": addresses}, "task": {"type": "worker", "index": i}} for i in (0, 1)
    ]
    return [
        start(
            "-m",
            "zach_cli",
            *arguments,
            "--out",
            out,
            env={"TF_CONFIG": json.dumps(config), "no_proxy": "127.0.0.1"},
        )
        for config, out in zip(configs, outs, strict=True)
    ]


@pytest.mark.slow
def test_two_workers_equal_one_device_even_after_one_is_killed(stripes_npz, tmp_path):
    """36 images in batches of 7 end with a batch of one."""
    flags = ["--model", TINY, "--recipe", "paper", "--epochs", 30, "--batch-size", 7, "--xla", "on"]
    arguments, outs = ["train", stripes_npz, *flags], [tmp_path / "chief", tmp_path / "other"]
    workers = start_workers(arguments, outs)
    try:
        wait_for(lambda: list(outs[0].glob("*/checkpoint-1.npz")), workers[0])
        workers[1].kill()
        workers[0].communicate(timeout=200)
        assert workers[0].returncode and not (outs[0] / "model.keras").exists()
        workers = start_workers(arguments, outs)
        printed = [finish(worker)[0] for worker in workers]
    finally:
        for worker in workers:
            worker.kill()
    assert "Macro-F1" in printed[0] and not printed[1] and not outs[1].exists()
    record = json.loads((outs[0] / "run.json").read_text())
    assert (record["runtime"]["strategy"], record["runtime"]["replicas"]) == ("multi-worker", 2)
    assert np.sum(record["confusion_matrix"]) == 21
    data, recipe = (
        zk.load_dataset(stripes_npz),
        zk.RECIPES["paper"].replace(epochs=30, batch_size=7),
    )
    single = zk.fit(data.train, data.class_names, TINY, recipe).model
    for ours, theirs in zip(
        zk.load_model(outs[0]).get_weights(), single.get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
