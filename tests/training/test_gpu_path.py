"""The path that a GPU takes, on virtual devices."""

import numpy as np
import pytest
from helpers import TINY, striped

import zach_keras as zk
from zach_keras.training import loop, pipeline, runtime
from zach_keras.training.pipeline import Order


@pytest.mark.parametrize(
    ("recipe", "strategy"),
    [
        (zk.RECIPES["tuned"].replace(epochs=2, symmetry="all", fresh_statistics=False), "single"),
        (zk.RECIPES["mdmlp"].replace(epochs=2, batch_size=4, learning_rate=0.01), "mirrored"),
    ],
    ids=["site changes", "crops and a short batch"],
)
def test_augmenting_inside_the_step_gives_the_same_weights(recipe, strategy, monkeypatch):
    def fitted():
        options = {"dropout": 0.2, "norm": True}
        return zk.fit(
            striped(5, 24), None, TINY, recipe, options=options, runtime=zk.Runtime(strategy)
        )

    on_host = fitted()
    monkeypatch.setattr(loop, "gpus", lambda: ["GPU"])
    monkeypatch.setattr(loop, "on_host", None)
    if strategy == "mirrored":  # As if the images were too many for memory.
        monkeypatch.setattr(pipeline, "_HELD_BYTES", 0)
    on_device = fitted()
    for ours, expected in zip(
        on_device.model.get_weights(), on_host.model.get_weights(), strict=True
    ):
        np.testing.assert_allclose(ours, expected, atol=1e-4)
    assert on_device.history[-1]["loss"] == pytest.approx(on_host.history[-1]["loss"], abs=1e-4)


def test_a_short_batch_is_a_span_of_its_own():
    assert Order(4, 22).spans(1, 3) == [(6, 9), (9, 11), (11, 12)]
    assert Order(4, 8).spans(0, 3) == [(0, 2)] and Order(4, 3).spans(2, 3) == [(2, 3)]


def test_only_large_batches_are_mirrored_unasked(monkeypatch):
    monkeypatch.setattr(runtime, "gpus", lambda: ["GPU"] * 2)
    assert [zk.Runtime().for_batch(n).strategy_name() for n in (32, 128)] == ["single", "mirrored"]
    assert zk.Runtime("single").for_batch(128).strategy_name() == "single"
