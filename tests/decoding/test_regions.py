"""A mask is placed by its position, and its light part is the region."""

import nibabel
import numpy as np
import pytest
from image_builders import write
from scans import write_nifti, write_series

import zach_keras as zk
from zach_keras.decoding.quirks import quirks_of
from zach_keras.decoding.regions import image_box
from zach_keras.decoding.source import Source
from zach_keras.decoding.volumes import open_scan

SPACING = (3, 2, 2)
VOXELS = np.random.RandomState(0).randint(0, 1000, (16, 20, 24)).astype("int16")
LESION = np.zeros(VOXELS.shape, "uint8")
LESION[5:9, 4:8, 12:18] = 1
CROP = VOXELS[4:10, 1:11, 10:20]
"""A cube of 1.5 times the lesion's 12 mm, rounded out to whole voxels."""


def cropped(scan, mask, revision=4):
    return np.array(list(open_scan(Source(scan, mask=str(mask)), quirks_of(revision)).slices()))


def shifted(mask, voxels):
    """The same array size and spacing, with the lesion in the same place in the patient."""
    affine = mask.affine.copy()
    affine[:3, 3] += voxels * affine[:3, 0]
    return nibabel.Nifti1Image(np.roll(mask.dataobj, -voxels, axis=0), affine)


def finer(mask):
    halving = nibabel.affines.from_matvec(np.eye(3) / 2, [-0.25] * 3)
    return nibabel.Nifti1Image(
        np.kron(mask.dataobj, np.ones((2, 2, 2), "u1")), mask.affine @ halving
    )


@pytest.mark.parametrize("codes", ["LPS", "RAS", "IRP"])
@pytest.mark.parametrize(
    "change",
    [lambda mask: mask, lambda mask: shifted(mask, 3), finer, lambda mask: mask.slicer[2:, 1:, 3:]],
    ids=["same", "origin", "spacing", "extent"],
)
def test_a_mask_is_placed_by_its_position(codes, change, tmp_path):
    mask = nibabel.load(write_nifti(tmp_path / "plain.nii", LESION, SPACING, codes))
    nibabel.save(change(mask), tmp_path / "mask.nii")
    scan = write_nifti(tmp_path / "scan.nii", VOXELS, SPACING, "LPS")
    np.testing.assert_array_equal(cropped(scan, tmp_path / "mask.nii"), CROP)


def test_a_series_takes_a_nifti_or_slicer_mask(tmp_path):
    sitk = pytest.importorskip("SimpleITK")
    write_series(tmp_path / "ct", VOXELS, SPACING)
    mask = write_nifti(tmp_path / "mask.nii", LESION, SPACING)
    layers = sitk.Compose(0 * sitk.ReadImage(mask), sitk.ReadImage(mask))
    layers.SetMetaData("Segment0_Layer", "1")
    sitk.WriteImage(layers, tmp_path / "mask.seg.nrrd")
    for path in (mask, tmp_path / "mask.seg.nrrd"):
        np.testing.assert_array_equal(cropped(tmp_path / "ct", path), CROP)


def test_a_misplaced_mask_is_refused_and_an_older_model_crops_as_it_did(tmp_path):
    scan, path = write_nifti(tmp_path / "scan.nii", VOXELS, SPACING, "LPS"), tmp_path / "mask.nii"
    far = nibabel.load(scan).affine + nibabel.affines.from_matvec(np.zeros((3, 3)), [0, 0, 500])
    far[3, 3] = 1
    for affine, cause in ((np.eye(4), "no position"), (None, "no position"), (far, "outside it")):
        nibabel.save(nibabel.Nifti1Image(LESION.T, affine), path)
        with pytest.raises(zk.InputError, match=cause):
            cropped(scan, path)
    np.testing.assert_array_equal(cropped(scan, path, revision=3), CROP)


@pytest.mark.parametrize("name", ["mask.png", "mask.jpg"])
def test_a_mask_that_covers_most_of_the_border_is_not_inverted(name, tmp_path):
    mask = np.full((64, 64), 255, "uint8")
    mask[:16, :16] = 0
    path = str(write(tmp_path, name, mask))
    assert image_box(path, (64, 64))[:2] == (slice(0, 64), slice(0, 64))
    assert image_box(path, (64, 64), quirks_of(3))[:2] == (slice(0, 20), slice(0, 20))
    island = str(write(tmp_path, name, np.roll(mask, (24, 24), (0, 1))))
    assert image_box(island, (64, 64))[:2] == (slice(20, 44), slice(20, 44))
