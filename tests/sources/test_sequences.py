"""Segmentation maps beside scans, and several scans of one patient."""

import numpy as np
import pandas as pd
import pytest
from scans import write_nifti

import zach_keras as zk

MAP = (np.indices((8, 8, 8)).sum(axis=0) // 8).astype("uint8")


def scan(patient, channel):
    return np.random.RandomState(10 * patient + channel).randint(0, 900, (8, 8, 8)).astype("int16")


def write_patients(root, pattern, names, map_pattern=None):
    for n in range(6):
        for channel, name in enumerate(names):
            write_nifti(root / pattern.format(n=n, label="ab"[n % 2], name=name), scan(n, channel))
        if map_pattern:
            write_nifti(root / map_pattern.format(n=n, label="ab"[n % 2]), MAP)
    table = pd.DataFrame({"id": [f"s{n}" for n in range(6)], "label": list("ab") * 3})
    return table


@pytest.mark.parametrize(
    ("pattern", "names", "map_pattern"),
    [
        ("{label}/s{n}/s{n}_{name}.nii.gz", ["flair", "t1"], "{label}/s{n}/s{n}_seg.nii.gz"),
        ("{label}/s{n}/{name}.nii", ["ADC", "T2"], "{label}/s{n}/tumor_mask.nii"),
        ("{label}/sub-{n}_{name}.nii", ["T1w", "T2w"], None),
        ("imagesTr/s{n}_{name}.nii.gz", ["0000", "0001"], "labelsTr/s{n}.nii.gz"),
        ("imagesTr/s{n}_{name}.nii.gz", ["0000"], "labelsTr/s{n}.nii.gz"),
        ("scans/s{n}/{name}.nii.gz", ["imaging"], "scans/s{n}/segmentation.nii.gz"),
    ],
)
def test_sequences_are_channels_and_maps_are_never_scans(pattern, names, map_pattern, tmp_path):
    table = write_patients(tmp_path, pattern, names, map_pattern)
    source, options = (tmp_path, {}) if "label" in pattern else (table, {"image_root": tmp_path})
    data = zk.load_dataset(source, **options)
    assert data.train.images.shape == (6, 8, 8, 8, len(names))
    for channel in range(len(names)):
        read = data.train.images[0][..., channel]
        assert np.corrcoef(read.ravel(), scan(0, channel).ravel())[0, 1] > 0.999


def test_numbered_patients_are_not_channels(tmp_path):
    write_patients(tmp_path, "{label}/case_000{n}.nii", ["only"])
    assert zk.load_dataset(tmp_path).train.images.shape == (6, 8, 8, 8, 1)


def test_sequences_go_through_a_run_and_a_patient_who_lacks_one_is_named(tmp_path):
    write_patients(data := tmp_path / "data", "{label}/s{n}/s{n}_{name}.nii", ["t1", "t2"])
    run = zk.train(data, tmp_path / "run", options={"stem_units": [4]}, epochs=1)
    assert len(zk.predict(run.model, data).paths) == 6
    assert zk.explain(run.model, data / "a/s0", tmp_path)[0][0].picture.exists()
    (data / "a/s2/s2_t2.nii").unlink()
    for attempt in (lambda: zk.load_dataset(data), lambda: zk.predict(run.model, data)):
        with pytest.raises(zk.InputError, match=r"s2_t1.nii: t2"):
            attempt()
