import keras
import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest
import tensorflow as tf
from scans import write_nifti, write_series

import zach_keras as zk
from zach_keras.decoding.rule import Decoding
from zach_keras.inputs.reading import decode_files
from zach_keras.layers import SliceConv3D, Views
from zach_keras.training.augment import move_volume

VOLUME = np.random.RandomState(0).randint(0, 256, (6, 8, 10)).astype("int16") - 100
SPACING = (3, 1, 2)
RULE = Decoding((6, 8, 10, 1), (-100, 155), 2, high_bit_depth=True, spacing=SPACING)


def decoded(path, rule=RULE):
    return decode_files([path], rule).images[0][..., 0].astype(int)


@pytest.mark.parametrize("codes", ["RAS", "LPS", "PIL", "SRA"])
def test_nifti_in_any_orientation(codes, tmp_path):
    path = write_nifti(tmp_path / "scan.nii.gz", VOLUME, SPACING, codes)
    assert "".join(nibabel.aff2axcodes(nibabel.load(path).affine)) == codes
    np.testing.assert_array_equal(decoded(path), VOLUME + 100)


@pytest.mark.parametrize("sagittal", [False, True])
def test_a_series_is_ordered_by_position(sagittal, tmp_path):
    write_series(tmp_path, VOLUME, SPACING, sagittal)
    (tmp_path / "notes.txt").write_text("not a slice")
    np.testing.assert_array_equal(decoded(tmp_path), VOLUME + 100)


def test_a_ball_keeps_its_size_in_millimetres(tmp_path):
    rule = Decoding((24, 24, 24, 1), (0, 1000), 2, high_bit_depth=True, spacing=(2, 2, 2))
    for shape, spacing in (((12, 60, 40), (3, 0.7, 1)), ((70, 30, 30), (1, 1.5, 1.5))):
        places = (
            (i - (n - 1) / 2) * s for i, n, s in zip(np.indices(shape), shape, spacing, strict=True)
        )
        ball = 1000 * (sum(place**2 for place in places) < 14**2).astype("int16")
        found = decoded(write_nifti(tmp_path / "ball.nii", ball, spacing), rule)
        assert found.sum() / 255 * 8 == pytest.approx(4 / 3 * np.pi * 14**3, rel=0.03)
        assert [np.ptp(axis) + 1 for axis in np.nonzero(found > 127)] == [14] * 3


def change(path, **elements):
    found = pydicom.dcmread(path)
    found.update(elements)
    found.save_as(path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.unlink(), "slice is missing.*{before} and {after}"),
        (
            lambda path: change(path, ImageOrientationPatient=[0, 1, 0, 0, 0, -1]),
            "orientation.*{own}",
        ),
        (lambda path: change(path, SeriesInstanceUID="1.2.3"), "several series.*{own}"),
        (lambda path: change(path, ImagePositionPatient=[0, 0, 1]), "at one position"),
    ],
)
def test_a_faulty_series_names_its_files(damage, message, tmp_path):
    write_series(tmp_path / "well/scan 1", VOLUME)
    _, before, own, after, *_ = write_series(tmp_path / "ill/scan 2", VOLUME)
    damage(own)
    with pytest.raises(
        zk.InputError, match=message.format(before=before.name, own=own.name, after=after.name)
    ):
        zk.load_dataset(tmp_path)


def test_folders_and_tables_of_series_and_nifti_agree(tmp_path):
    for label, volume in (("a", VOLUME), ("b", VOLUME // 2)):
        write_series(tmp_path / f"dicom/{label}/ct_{label}", volume, SPACING, PatientID=label)
        write_nifti(tmp_path / f"nifti/{label}/ct_{label}.nii.gz", volume, SPACING)
        write_nifti(tmp_path / f"nifti/{label}/ct_{label}_seg.nii.gz", 0 * volume, SPACING)
    table = pd.DataFrame({"id": ["ct_a", "ct_b"], "label": ["a", "b"]})
    first = zk.load_dataset(tmp_path / "dicom")
    assert (first.image_shape, first.read_by.spacing) == ((6, 8, 10, 1), SPACING)
    assert list(first.train.paths) == ["a/ct_a", "b/ct_b"] and list(first.train.groups) == [
        "a",
        "b",
    ]
    others = [zk.load_dataset(table, image_root=tmp_path / name) for name in ("dicom", "nifti")]
    for other in (zk.load_dataset(tmp_path / "nifti"), *others):
        np.testing.assert_array_equal(other.train.images, first.train.images)
    assert len(zk.load_dataset(tmp_path / "dicom", input="image").train) == 12
    model = zk.fit(first, model="logreg").model
    assert zk.predict(model, tmp_path / "dicom").labels == ["a", "b"]
    assert zk.predict(model, tmp_path / "dicom/b/ct_b").labels == ["b"]
    assert zk.predict(model, VOLUME // 2).labels == ["b"]


def test_a_header_that_claims_too_many_voxels_is_refused(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((2000, 2000, 2000))
    (tmp_path / "huge.nii").write_bytes(header.binaryblock + bytes(100))
    with pytest.raises(zk.InputError, match="above the limit"):
        decoded(tmp_path / "huge.nii")


def test_moving_a_volume_mirrors_shifts_and_turns_it(random):
    volumes = np.repeat(random.rand(1, 5, 6, 6, 1).astype("float32"), 8, axis=0)
    still, ones, views = tf.zeros((8, 3)), tf.ones(8), tf.range(8)
    mirrored = move_volume(volumes, still, still, ones, views)
    np.testing.assert_array_equal(mirrored, Views(range(8))(volumes[:1]))
    shifted = move_volume(volumes, still + np.array([1, 0, -2]), still, ones, 0 * views)
    np.testing.assert_array_equal(shifted[:, 1:, :, :-2], volumes[:, :-1, :, 2:])
    turned = move_volume(volumes, still, still + np.array([np.pi / 2, 0, 0]), ones, 0 * views)
    np.testing.assert_array_equal(turned, np.rot90(volumes, 1, (2, 3)))


@pytest.mark.parametrize(
    ("size", "strides"), [((3, 3, 3), 1), ((3, 3, 3), 2), ((4, 3, 3), (4, 1, 2)), ((3, 4, 4), 3)]
)
@pytest.mark.parametrize("depth", [1, 7, 8])
def test_the_convolution_by_slices_is_keras_own(size, strides, depth):
    volumes = np.random.RandomState(0).randn(2, depth, 6, 7, 2).astype("float32")
    ours, plain = (kind(3, size, strides, "same") for kind in (SliceConv3D, keras.layers.Conv3D))
    found = ours(volumes)
    plain.build(volumes.shape)
    plain.set_weights(ours.get_weights())
    np.testing.assert_allclose(found, plain(volumes), atol=1e-5)
