"""Folds side by side, on virtual devices."""

import threading
import time

import numpy as np
import pytest
from helpers import read_csv, striped

import zach_keras as zk
from zach_keras.learners import network
from zach_keras.training import runtime
from zach_keras.training.lanes import current_lane, side_by_side

TWO = ["CPU:0", "CPU:1"]


def test_folds_on_two_devices_give_what_one_gives(tmp_path, monkeypatch):
    def trained(lanes):
        monkeypatch.setattr(zk.Runtime, "lanes", lambda *_: lanes)
        recipe = zk.RECIPES["paper"].replace(epochs=2, default_model="compact-cnn", shift=0.2)
        options = {"folds": 2, "recipe": recipe, "options": {"stem_units": [8]}}
        run = zk.train(striped(8), tmp_path / str(len(lanes)), **options)
        return run.model.get_weights(), read_csv(run.out / "predictions.csv")

    def noting_devices(stepper, *arguments):
        devices.add(stepper.network.weights[0].value.device[-5:])
        return run_epochs(stepper, *arguments)

    devices, run_epochs = set(), network.run_epochs
    monkeypatch.setattr(network, "run_epochs", noting_devices)
    (expected, table), (weights, ours) = trained([None]), trained(TWO)
    assert devices == set(TWO) and ours == table
    for first, second in zip(weights, expected, strict=True):
        np.testing.assert_array_equal(first, second)


def test_only_steps_overlap_and_progress_adds_up():
    both_stepping, building, told = threading.Barrier(2, timeout=30), [], []

    def job(tell):
        building.append(lane := current_lane())
        time.sleep(0.05)
        assert building.pop() is lane and not building
        with lane.stepping():
            both_stepping.wait()
        tell(1, 1)
        return lane.device, side_by_side([lambda _: current_lane().device] * 2, TWO)

    results = side_by_side([job] * 4, TWO, lambda done, total: told.append(done / total))
    assert sorted(results) == [(device, [device] * 2) for device in sorted(TWO * 2)]
    assert told == sorted(told) and told[-1] == 1


@pytest.mark.parametrize("fault", [zk.InputError, KeyboardInterrupt])
def test_a_failure_stops_the_other_lanes(fault):
    finished = []

    def long(tell):
        with current_lane().stepping():
            for step in range(3000):
                time.sleep(0.01)
                tell(step, 3000)
        finished.append(True)

    def failing(tell):
        raise fault("The cause.")

    with pytest.raises(fault, match="The cause"):
        side_by_side([long, failing, long], TWO)
    assert not finished


@pytest.mark.parametrize(
    ("cores", "gpus", "strategy", "is_small", "expected"),
    [
        (2, 0, "auto", True, [None]),
        (8, 0, "auto", True, [None] * 2),
        (64, 0, "auto", True, [None] * 3),
        (64, 0, "auto", False, [None]),
        (64, 1, "auto", True, ["GPU:0"]),
        (2, 2, "auto", False, ["GPU:0", "GPU:1"]),
        (2, 2, "mirrored", True, [None]),
    ],
)
def test_how_many_lanes(cores, gpus, strategy, is_small, expected, monkeypatch):
    monkeypatch.setattr(runtime, "cpu_cores", lambda: cores)
    monkeypatch.setattr(runtime, "gpus", lambda: ["GPU"] * gpus)
    assert zk.Runtime(strategy).lanes(is_small) == expected
