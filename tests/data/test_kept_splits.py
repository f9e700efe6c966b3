"""The rule that extends a split, on plain arrays."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zach_keras.data.kept_splits import NEW, TRAINING, extended

HOLD_OUT, FOLDS = (0.8, 0.2), (0, 0.25, 0.25, 0.25, 0.25)


def extend(known, labels, units=None, chosen=(), shares=HOLD_OUT, seed=0):
    rows = np.arange(len(labels))
    known = np.r_[known, np.full(len(labels) - len(known), NEW)].astype(int)
    members = np.eye(max(labels) + 1, dtype=bool)[labels]
    units = rows if units is None else np.array(units)
    return extended(known, units, members, np.isin(rows, chosen), shares, seed)


@given(st.integers(0, 10_000), st.sampled_from([HOLD_OUT, FOLDS, (0.6, 0.1, 0.3)]))
def test_rounds_keep_earlier_rows_and_patients_whole_and_shares(seed, shares):
    random = np.random.RandomState(seed)
    labels = random.choice(3, 400, p=[0.7, 0.2, 0.1])
    patients = np.r_[np.arange(300) // 2, random.randint(0, 150, 100)]
    parts = np.zeros(0, int)
    for count in (100, 101, 150, 300, 400):
        before, parts = parts, extend(parts, labels[:count], patients[:count], (), shares, seed)
        assert (parts[: len(before)] == before).all()
        assert len(set(zip(patients, parts, strict=False))) == len(set(patients[:count]))
    for label in range(3):
        found = np.bincount(parts[:300][labels[:300] == label], minlength=len(shares))
        assert np.abs(found - np.multiply(shares, found.sum())).max() <= 3


def test_adding_one_image_at_a_time_still_fills_the_test_set():
    parts = np.zeros(0, int)
    for count in range(1, 51):
        parts = extend(parts, [0] * count)
    assert parts.sum() == 10


def test_a_new_class_of_two_images_lands_on_both_sides():
    assert sorted(extend([0, 0, 0, 0, 1], [0] * 5 + [1, 1])[5:]) == [0, 1]


@pytest.mark.parametrize("shares", [HOLD_OUT, FOLDS])
def test_a_chosen_image_takes_its_new_patient_to_training_and_follows_a_known_one(shares):
    parts = extend([1], [0] * 42, np.arange(42) // 2, [1, 2, *range(3, 42, 2)], shares)
    assert parts[:4].tolist() == [1, 1, TRAINING, TRAINING]
    assert set(parts[4:]) == set(np.flatnonzero(shares) if shares is FOLDS else [TRAINING])


def test_a_patient_who_now_straddles_the_split_stays_tested():
    known, patients = [1] * 4 + [0] * 16, [0, 1, 2, 3, 0, *range(5, 20)]
    assert extend(known, [0] * 20, patients).tolist() == [1] * 5 + [0] * 15


@pytest.mark.parametrize("shares", [HOLD_OUT, FOLDS])
def test_naming_the_patients_late_does_not_send_everyone_to_one_part(shares):
    labels, patients = [0] * 200, np.random.RandomState(1).permutation(200) // 10
    parts = extend(extend([], labels, shares=shares), labels, patients, shares=shares)
    assert len(set(zip(patients, parts, strict=True))) == 20
    found = np.bincount(parts) / 200
    assert np.abs(found - shares).max() <= 0.13 and (found > 0).sum() == np.count_nonzero(shares)
