"""The labelling benchmark and the check of the forecast, on features that are made up."""

import numpy as np
from helpers import task_over

import zach_keras as zk
from benchmarks.measures import labelling, projection


def described():
    """One of four features separates two classes, but for a narrow overlap."""
    labels = np.arange(600) % 2
    features = np.random.RandomState(0).randn(600, 4) + np.outer(labels, [4, 0, 0, 0])
    whole = zk.Split(np.zeros((600, 1, 1, 1), "uint8"), labels, np.arange(600))
    sides = np.repeat(["train", "test"], [400, 200])
    return labelling.Described("made up", task_over(2), whole, features, sides)


def test_the_loop_adds_the_images_nearest_the_boundary_and_never_a_test_image(monkeypatch):
    data, fits, outputs = described(), [], labelling.Described.outputs
    monkeypatch.setattr(
        labelling.Described, "outputs", lambda self, rows: fits.append(rows) or outputs(self, rows)
    )
    assert min(labelling.play(data, 0)) > 0.85
    *_, chosen, at_random = fits
    assert len(set(chosen)) == len(set(at_random)) == 100 and np.concatenate(fits).max() < 400
    chosen_distance, random_distance = (
        np.abs(data.features[rows[40:], 0] - 2).mean() for rows in (chosen, at_random)
    )
    assert chosen_distance < 0.8 * random_distance


def test_planted_labels_are_found_and_a_forecast_is_near_the_real_score():
    planted, listed, found = labelling.plant(described(), 0)
    assert planted == 40 and 36 <= found <= listed <= 80
    _, _, forecast, real, *_ = projection.projection_table([described()], [0]).rows[0]
    assert abs(float(forecast) - float(real)) < 0.02 < float(real) - 0.95
