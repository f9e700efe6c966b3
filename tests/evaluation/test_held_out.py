"""Whatever is held out is held out of everything: its labels change none of its predictions."""

import dataclasses
import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, write_folder

import zach_keras as zk
from zach_keras.evaluation.cross_validation import cross_validate
from zach_keras.learners.auto import Auto
from zach_keras.learners.linear import LinearProbe
from zach_keras.workflows.train_plan import plan_run

COUNT = 48
PROTOCOLS = {"split": {}, "folds": {"folds": 2}, "sites": {"site": "place"}}
TASKS = {
    "multiclass": {"positive_class": "b", "sensitivity": 0.7, "prevalence": 0.1},
    "ordinal": {"class_order": "a,b,c", "calibrate": True},
    "multilabel": {"specificity": 0.7},
    "regression": {},
}
TABLE = [
    ("split", "multiclass", "covariates"),
    ("split", "ordinal", "teacher"),
    ("split", "multilabel", "logreg"),
    ("split", "regression", "logreg"),
    ("folds", "multiclass", "auto"),
    ("folds", "ordinal", "logreg"),
    ("folds", "multilabel", "init"),
    ("folds", "regression", "covariates"),
    ("sites", "multiclass", "logreg"),
    ("sites", "ordinal", "init"),
    ("sites", "multilabel", "covariates"),
    ("sites", "regression", "logreg"),
    ("sites", "multiclass", "network"),
]
RECIPE = zk.RECIPES["paper"].replace(epochs=1, balanced=True, temperature=True)


def test_the_table_has_every_task_under_every_protocol():
    assert {row[:2] for row in TABLE} == set(itertools.product(PROTOCOLS, TASKS))


def labels_for(task, grades):
    if task == "regression":
        return 10.37 * grades + np.arange(len(grades)) / 70
    return np.array(["a", "b", "a|c"] if task == "multilabel" else ["a", "b", "c"])[grades]


@pytest.mark.filterwarnings("ignore:invalid value")  # The other folds are not predicted.
@pytest.mark.parametrize(("protocol", "task", "learner"), TABLE)
def test_held_out_labels_change_no_prediction(protocol, task, learner, tmp_path, monkeypatch):
    random, grades = np.random.RandomState(0), np.arange(COUNT) % 3
    is_held = np.arange(COUNT) < COUNT // 2
    images = random.randint(60, 120, (COUNT, 4, 4)) + 15 * grades[:, None, None]
    write_folder(tmp_path, images.astype("uint8"), ["x"] * COUNT)
    table = pd.DataFrame({"path": [f"x/{n:03}.png" for n in range(COUNT)]})
    table["age"] = random.normal(50 + 5 * grades).round()
    column = {"split": "split", "folds": "fold", "sites": "place"}[protocol]
    table[column] = np.where(is_held, *{"split": ("test", "train")}.get(protocol, "12"))

    def read(grades):
        table.assign(label=labels_for(task, grades)).to_csv(tmp_path / "t.csv", index=False)
        return tmp_path / "t.csv"

    flags = {"model": "logreg", "recipe": RECIPE, **PROTOCOLS[protocol], **TASKS[task]}
    if learner == "covariates":
        flags["covariates"] = "age"
    elif learner in ("init", "teacher"):
        reading = {"class_order": "a,b,c"} if task == "ordinal" else {}
        flags[learner] = zk.fit(read(grades), model="logreg", **reading).model
    elif learner == "auto":  # Its members are beside the point, and would take minutes.
        flags["model"] = "auto"
        stand_in_members(monkeypatch)
    if learner in ("network", "teacher", "auto"):  # A goal would take three more of each fit.
        flags |= {"sensitivity": None, "prevalence": None, "calibrate": False}
    if learner in ("network", "teacher"):
        flags["model"] = TINY

    def answers(grades):
        config = zk.TrainConfig.of(read(grades), tmp_path / "run", image_size=4, **flags)
        plan = plan_run(config, zk.Runtime(xla="off"))
        # The first fit holds the changed images out. The last is the one that sees all.
        first, last = plan.protocol.folds[0], plan.protocol.folds[-1]
        folds = [first] if first is last or learner == "network" else [first, last]
        fits = cross_validate(
            plan.learner, plan.signature, dataclasses.replace(plan.protocol, folds=folds)
        )
        parts = [fits, *fits.parts.values()]
        return np.hstack([np.c_[p.outputs, p.decisions][first.rows] for p in parts])

    # The mix of classes changes too, since class weights and thresholds depend on it.
    changed = np.where(is_held, random.choice(3, COUNT, p=[0.2, 0.55, 0.25]), grades)
    before = answers(grades)
    assert len(before) == is_held.sum() and np.ptp(before[:, 0]) > 0
    np.testing.assert_array_equal(answers(changed), before)


def stand_in_members(monkeypatch):
    ensemble = Auto.ensemble

    def of_linear_models(auto):
        whole = ensemble(auto)
        linear = LinearProbe(model="logreg", **auto.shared(weights=None))
        return whole.replace(members=dict.fromkeys(whole.members, linear))

    monkeypatch.setattr("zach_keras.learners.auto.probe_for", lambda weights: "logreg")
    monkeypatch.setattr(Auto, "ensemble", of_linear_models)
