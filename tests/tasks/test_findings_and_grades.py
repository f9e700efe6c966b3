import numpy as np
import pandas as pd
import pytest
from helpers import striped, write_folder
from keras import ops
from sklearn import metrics

import zach_keras as zk
from zach_keras.data import splitting
from zach_keras.data.sampling import few_shot_rows
from zach_keras.tasks import TASKS
from zach_keras.tasks.scores import quadratic_kappa

ROWS = [[1, 1, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0], [0, 0, 0], [-1, -1, -1]]
FINDINGS = ("Edema", "Mass", "Pleural effusion")


def task(name, classes=3, **rule):
    return TASKS[name](tuple("abcde"[:classes]), **rule)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = write_folder(tmp_path_factory.mktemp("six"), striped(2)[0], ["x"] * 6)

    def load(columns, **options):
        pd.DataFrame({"path": range(6), **columns}).to_csv(folder / "labels.csv", index=False)
        return zk.load_dataset(folder / "labels.csv", **options)

    return load


@pytest.mark.parametrize(
    ("cells", "options"),
    [
        (["Edema|Mass", "Mass", "Pleural effusion", "Edema", "No Finding", ""], {}),
        (["mass | Edema|", "Mass", "Pleural effusion", "Edema", "none", ""], {}),
        (
            ["Edema; Mass", "Mass", "Pleural effusion", "Edema", "No Finding", "?"],
            {"ignore_label": "?"},
        ),
        (["Edema, Mass", "Mass", "Pleural effusion", "Edema", "No Finding", ""], {}),
        (["['Edema', 'Mass']", "['Mass']", "['Pleural effusion']", "['Edema']", "[]", ""], {}),
        (["Edema+Mass", "Mass", "Pleural effusion", "Edema", "none", ""], {"task": "multilabel"}),
        (
            ["Edema|Lump", "Mass|Tube", "Pleural effusion", "Edema", "No Finding", ""],
            {"rename_label": "Lump=Mass", "ignore_label": "Tube"},
        ),
    ],
)
def test_findings_in_one_cell(read, cells, options):
    found = read({"Finding Labels": cells}, **options)
    order = [found.class_names.index(name) for name in FINDINGS]
    assert (found.task, found.num_classes) == ("multilabel", 3)
    assert found.train.labels[:, order].tolist() == ROWS[: 5 + bool(cells[-1])]
    assert any("task is multilabel" in note for note in found.notes) == ("task" not in options)


@pytest.mark.parametrize(("unknown", "options"), [("", {}), ("-1.0", {"ignore_label": -1})])
def test_findings_in_columns(read, unknown, options):
    cells = np.array(["0.0", "1.0", unknown])[ROWS]
    found = read(dict(zip(FINDINGS, cells.T, strict=True)), label_columns=FINDINGS, **options)
    assert (found.class_names, found.train.labels.tolist()) == (FINDINGS, ROWS[: 5 + bool(unknown)])


def test_doubtful_findings_are_refused(read):
    with pytest.raises(zk.InputError, match="ignore_label='-1'"):
        read(dict(zip(FINDINGS, np.transpose(ROWS), strict=True)), label_columns=FINDINGS)
    with pytest.raises(zk.InputError, match="task='multilabel'"):
        read({"label": ["a+b", "a", "b"] * 2})
    with pytest.raises(zk.InputError, match="-1 means unknown"):
        zk.load_dataset((striped(2)[0], np.where(np.equal(ROWS, 1), 1, -1)))
    with pytest.raises(zk.InputError, match="write 0 where"):
        zk.fit(read({"a": ["x"] * 6, "b": ["x", "", "x"] * 2}))


def test_nan_in_an_array_is_unknown():
    rows = np.where(np.less(ROWS, 0), np.nan, ROWS)
    assert zk.load_dataset((striped(2)[0], rows)).train.labels.tolist() == ROWS


@pytest.mark.parametrize(
    ("cells", "options", "order"),
    [
        (["10", "2", "1.0"], {"task": "ordinal"}, ("1.0", "2", "10")),
        (
            ["Severe", "mild", "None"],
            {"class_order": "none, mild,moderate,severe"},
            ("None", "mild", "Severe"),
        ),
    ],
)
def test_grades_are_put_in_order(read, cells, options, order):
    found = read({"grade": cells * 2}, **options)
    assert (found.task, found.class_names) == ("ordinal", order)
    assert found.train.labels.tolist() == [2, 1, 0] * 2


def test_unknown_cells_count_in_neither_loss_nor_scores(random, medmnist_module):
    several, values = task("multilabel"), random.rand(80, 3).astype("float32")
    labels = (random.rand(80, 3) < values).astype(int)
    found = several.scores(labels, values, several.decide(values))
    official, kind = medmnist_module("evaluator"), "multi-label, binary-class"
    assert found["roc_auc"].value == pytest.approx(official.getAUC(labels, values, kind))
    assert found["accuracy"].value == pytest.approx(official.getACC(labels, values, kind))
    labels[random.rand(80, 3) < 0.3] = -1
    found = several.scores(labels, values, several.decide(values))
    known = [(y[y >= 0], p[y >= 0]) for y, p in zip(labels.T, values.T, strict=True)]
    for name, theirs in {
        "roc_auc": metrics.roc_auc_score,
        "macro_f1": lambda y, p: metrics.f1_score(y, p > 0.5),
        "balanced_accuracy": lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5),
    }.items():
        assert found[name].value == pytest.approx(np.mean([theirs(*pair) for pair in known]))
    losses = several.losses(ops.array(several.targets(labels)), ops.array(values), "sigmoid")
    summed = sum(metrics.log_loss(*pair, normalize=False) for pair in known)
    assert 3 * np.sum(losses) == pytest.approx(summed, rel=1e-4)


def test_a_far_grade_costs_more_than_a_near_one():
    guesses = ops.array(0.04 + 0.8 * np.eye(5, dtype="float32"))
    losses = task("ordinal", 5).losses(
        ops.array(np.eye(5, dtype="float32")[[0] * 5]), guesses, "softmax"
    )
    assert (np.diff(losses) > 0.1).all()


def test_a_threshold_among_grades_is_for_that_grade_or_worse():
    values = np.array([[0.7, 0.1, 0.05, 0.15], [0.05, 0.45, 0.05, 0.45]], "float32")
    assert task("ordinal", 4).decide(values).tolist() == [1, 2]
    assert task("ordinal", 4, positive_class="c", threshold=0.15).decide(values).tolist() == [2, 2]
    assert task("ordinal", 4, positive_class="c", threshold=0.6).decide(values).tolist() == [1, 1]


def test_kappa_and_its_influences_are_scikit_learns(random):
    labels = random.randint(5, size=50)
    chosen = np.clip(labels + random.randint(-2, 2, 50), 0, 4)

    def theirs(weights):
        return metrics.cohen_kappa_score(labels, chosen, weights="quadratic", sample_weight=weights)

    found, steps = quadratic_kappa(labels, chosen), 1 + 1e-6 * np.eye(50)
    assert found.value == pytest.approx(theirs(None))
    slopes = [(theirs(weights) - found.value) / 1e-6 for weights in steps]
    np.testing.assert_allclose(found.influence, slopes, atol=1e-6)


@pytest.mark.parametrize("seed", range(5))
def test_rare_findings_stay_on_both_sides(seed):
    labels = (np.random.RandomState(seed).rand(90, 4) < 0.4).astype(int)
    labels[:, 2:] = 0
    labels[[3, 40, 77], 2] = labels[[3, 9, 55], 3] = 1
    split, names = (
        zk.Split(np.zeros((90, 2, 2), "uint8"), labels, groups=np.arange(90) // 2),
        "abcd",
    )
    for sides in (splitting.hold_out(split, names, seed), *splitting.folds(split, names, 3, seed)):
        assert all(labels[rows].any(axis=0).all() for rows in sides)
        assert not set(split.groups[sides[0]]) & set(split.groups[sides[1]])
        assert 12 <= len(sides[1]) <= 36
    rows = few_shot_rows(zk.Dataset("rare", tuple(names), "", split), 3, seed)
    assert labels[rows].sum(axis=0).min() >= 3 and len(rows) <= 15


def test_findings_in_the_estimator():
    images, labels = striped(20)
    rows = np.c_[labels > 0, labels == 1].astype(int)
    np.testing.assert_array_equal(
        zk.ImageClassifier("logreg").fit(images, rows).predict(images), rows
    )


@pytest.mark.parametrize("seed", range(5))
def test_a_held_out_side_has_its_share_of_every_finding_and_is_typical(seed):
    labels = (np.random.RandomState(seed).rand(300, 6) < [0.04, 0.1, 0.2, 0.3, 0.3, 0.5]) * 1
    _, test = splitting.hold_out(zk.Split(np.zeros((300, 2, 2), "uint8"), labels), "abcdef", seed)
    np.testing.assert_allclose(labels[test].sum(axis=0), 0.2 * labels.sum(axis=0), atol=2)
    assert 54 <= len(test) <= 66
