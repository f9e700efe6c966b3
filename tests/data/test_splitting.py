import numpy as np
import pytest
from helpers import striped
from hypothesis import given
from hypothesis import strategies as st

import zach_keras as zk
from zach_keras.data.splitting import folds, hold_out
from zach_keras.evaluation.protocols import make_protocol

NAMES = ("a", "b", "c")


def split_of(counts, groups=None):
    labels = np.repeat(np.arange(len(counts)), counts)
    return zk.Split(np.zeros((len(labels), 1, 1, 1), "uint8"), labels, None, groups)


@given(st.lists(st.integers(2, 60), min_size=3, max_size=3), st.integers(0, 99))
def test_a_hold_out_is_stratified(counts, seed):
    split = split_of(counts)
    train, test = hold_out(split, NAMES, seed)
    assert sorted([*train, *test]) == list(range(len(split)))
    assert np.bincount(split.labels[test]).tolist() == [max(1, round(n / 5)) for n in counts]


@given(st.integers(0, 99))
def test_no_group_is_on_both_sides(seed):
    split = split_of([40, 30, 20], np.random.RandomState(seed).randint(25, size=90).astype(str))
    pairs = folds(split, NAMES, 3, seed)
    assert sorted(np.concatenate([test for _, test in pairs])) == list(range(90))
    for train, test in [*pairs, hold_out(split, NAMES, seed)]:
        assert not set(split.groups[train]) & set(split.groups[test])
        assert len(set(split.labels[train])) == 3


def test_too_small_classes_are_named():
    with pytest.raises(zk.InputError, match="'b' has 1 image"):
        hold_out(split_of([5, 1, 5]), NAMES, 0)
    with pytest.raises(zk.InputError, match="only one class"):
        hold_out(split_of([5]), NAMES[:1], 0)


def test_copies_stay_on_one_side():
    images, labels = striped(10)
    dataset = zk.Dataset("d", NAMES, "", zk.Split(images.repeat(2, 0), labels.repeat(2)))
    protocol = make_protocol(dataset, 0, None, 0.2)
    seen = {image.tobytes() for image in protocol.folds[0].train.images}
    assert not seen & {image.tobytes() for image in protocol.tested.images}
